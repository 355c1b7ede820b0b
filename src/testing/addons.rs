//! The add-ons' objects, made from the least of upstream's manifests that we need.

use serde_json::{Value, json};

use crate::addons::{self, Addon, Source};
use crate::spec::Spec;

fn workload(kind: &str, name: &str, container: &str, image: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": container, "image": image}]}});
    json!({"kind": kind, "metadata": {"name": name}, "spec": {"template": pod}})
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn upstream(addon: &dyn Addon) -> Vec<Value> {
    let image = &addon.main_image().unwrap_or_default();
    let deployment = |name: &str| workload("Deployment", name, name, image);
    let bare = |kind: &str, name: &str| json!({"kind": kind, "metadata": {"name": name}});
    match addon.name() {
        "Calico" => vec![
            config_map("calico-config", json!({})),
            workload("DaemonSet", "calico-node", "calico-node", image),
        ],
        "Flannel" => vec![
            config_map("kube-flannel-cfg", json!({"net-conf.json": "{}"})),
            workload("DaemonSet", "kube-flannel-ds", "kube-flannel", image),
        ],
        "kube-vip's cloud provider" => vec![deployment("kube-vip-cloud-provider")],
        "MetalLB" => vec![deployment("controller"), workload("DaemonSet", "speaker", "speaker", image)],
        "metrics-server" => vec![deployment("metrics-server")],
        "cert-manager" => vec![
            workload("Deployment", "cert-manager", "cert-manager-controller", image),
            deployment("cert-manager-cainjector"),
            deployment("cert-manager-webhook"),
        ],
        "the local-path provisioner" => vec![
            bare("Namespace", "local-path-storage"),
            bare("StorageClass", "local-path"),
            config_map(
                "local-path-config",
                json!({"helperPod.yaml": "spec: {containers: [{image: busybox}]}"}),
            ),
            deployment("local-path-provisioner"),
        ],
        _ => Vec::new(),
    }
}

/// What `apply` would have in the cluster. A chart stands as one DaemonSet, and a file without workloads as its URL.
pub fn addon_objects(spec: &Spec) -> Vec<Value> {
    let objects = |addon: &dyn Addon| {
        let objects = match (addon.source(spec), upstream(addon)) {
            (Source::Chart(it), _) => {
                vec![workload("DaemonSet", &it.name, "all", &format!("{} {:?}", it.version, it.values))]
            }
            (Source::Manifest(file), none) if none.is_empty() => {
                vec![config_map(addon.name(), json!({"url": file.url}))]
            }
            (_, objects) => objects,
        };
        let manifest: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
        let rendered = addons::render(spec, addon, &manifest).unwrap();
        [rendered.objects.0, rendered.configuration.0].concat()
    };
    addons::managed(spec).into_iter().flat_map(objects).collect()
}
