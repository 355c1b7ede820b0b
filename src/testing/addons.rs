//! The add-ons' objects, made from the least of upstream's manifests that we need.

use serde_json::{Value, json};

use crate::render::addons::{self, Part};
use crate::spec::{PodNetwork, ServiceLb, Spec};

fn workload(kind: &str, name: &str, container: &str, image: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": container, "image": image}]}});
    json!({"kind": kind, "metadata": {"name": name}, "spec": {"template": pod}})
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn upstream(spec: &Spec, part: Part) -> Vec<Value> {
    match (part, &spec.pod_network, &spec.service_lb) {
        (Part::PodNetwork, PodNetwork::Calico(calico), _) => {
            let registry = if calico.version.minor < 30 { "docker.io" } else { "quay.io" };
            let image = format!("{registry}/calico/node:v{}", calico.version);
            vec![
                config_map("calico-config", json!({})),
                workload("DaemonSet", "calico-node", "calico-node", &image),
            ]
        }
        (Part::PodNetwork, PodNetwork::Flannel { version, .. }, _) => {
            let image = format!("ghcr.io/flannel-io/flannel:v{version}");
            vec![
                config_map("kube-flannel-cfg", json!({"net-conf.json": "{}"})),
                workload("DaemonSet", "kube-flannel-ds", "kube-flannel", &image),
            ]
        }
        (Part::ServiceLb, _, ServiceLb::KubeVip { .. }) => {
            vec![workload("Deployment", "kube-vip-cloud-provider", "kube-vip-cloud-provider", "unset")]
        }
        (Part::ServiceLb, _, ServiceLb::MetalLb { version, .. }) => {
            [("Deployment", "controller"), ("DaemonSet", "speaker")]
                .map(|(kind, name)| workload(kind, name, name, &format!("quay.io/metallb/{name}:v{version}")))
                .into()
        }
        _ => Vec::new(),
    }
}

/// What `apply` would have in the cluster for this part.
pub fn addon_objects(spec: &Spec, part: Part) -> Vec<Value> {
    let manifest: String = upstream(spec, part).iter().map(|object| format!("---\n{object}\n")).collect();
    let addon = addons::render(spec, part, &manifest).unwrap();
    addon.map(|addon| [addon.objects.0, addon.configuration.0].concat()).unwrap_or_default()
}
