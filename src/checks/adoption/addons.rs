//! The add-ons, which stay the operator's.

use serde_json::Value;

use super::Comparison;
use crate::addons;
use crate::finding::Finding;
use crate::spec::setting;

/// How the name of a pod network's DaemonSet begins, and the network's name in `kube_network_plugin`.
const POD_NETWORKS: [(&str, &str); 5] = [
    ("calico-node", "calico"),
    ("kube-flannel", "flannel"),
    ("cilium", "cilium"),
    ("kube-ovn-cni", "kube-ovn"),
    ("kube-router", "kube-router"),
];
/// Where the installers put add-ons. A Deployment elsewhere is taken for a workload.
const NAMESPACES: &str = "kube-system calico-system calico-apiserver tigera-operator metallb-system ingress-nginx \
    cert-manager argocd local-path-storage kubernetes-dashboard node-feature-discovery";
const OUR_PODS: &str =
    "etcd kube-apiserver kube-controller-manager kube-scheduler kube-vip nginx-proxy haproxy";

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn compare(c: &mut Comparison) {
    let (spec, objects) = (c.spec, &c.found.objects);
    let runs = |start: &str| {
        objects.iter().any(|it| it["kind"] == "DaemonSet" && text(it, "/metadata/name").starts_with(start))
    };
    let network = POD_NETWORKS.into_iter().find(|(start, _)| runs(start)).map(|(_, name)| name);
    let is_managed = addons::pod_network(spec).is_some();
    if network.map_or(is_managed, |name| name != spec.pod_network.name()) {
        return c.offer(setting::KUBE_NETWORK_PLUGIN, None, network.unwrap_or("cni"));
    }
    let parts = addons::managed(spec).into_iter().map(|addon| addon.part().name().into());
    c.offer_items(setting::KEELWRIGHT_UNMANAGED_ADDONS, None, parts.collect());
    encapsulation(c);

    let is_addon = |object: &&Value| {
        let (space, name) = (text(object, "/metadata/namespace"), text(object, "/metadata/name"));
        let is_kubeadms = space == "kube-system" && ["coredns", "kube-proxy"].contains(&name);
        !is_kubeadms && (object["kind"] == "DaemonSet" || NAMESPACES.split(' ').any(|listed| listed == space))
    };
    let name = |it: &Value| {
        format!("{} {}/{}", text(it, "/kind"), text(it, "/metadata/namespace"), text(it, "/metadata/name"))
    };
    let yours = |what: String| {
        Finding::note("adopt-addon", format!("{what} stays as it is, and is yours"))
            .fix("keep it current yourself, with kubectl or Helm: Keelwright neither changes nor upgrades it")
    };
    c.findings.extend(objects.iter().filter(is_addon).map(name).map(yours));
    for member in c.nodes() {
        let is_ours = |file: &&String| {
            OUR_PODS.split(' ').any(|pod| [".yaml", ".yml"].iter().any(|end| **file == format!("{pod}{end}")))
        };
        let others = member.setup.effective.manifests.keys().filter(|file| !is_ours(file));
        c.findings.extend(others.map(|file| yours(format!("the static pod {file}")).host(member.name)));
        if member.facts.active.contains("keepalived") {
            c.findings.push(yours("the service keepalived".to_owned()).host(member.name));
        }
    }
}

/// It decides which ports and modules new hosts need.
fn encapsulation(c: &mut Comparison) {
    let Some(calico) = c.spec.pod_network.calico() else { return };
    let Some(pool) = c.found.objects.iter().find(|object| object["kind"] == "IPPool") else { return };
    let mode = |pointer: &str| Some(text(pool, pointer)).filter(|it| !it.is_empty()).unwrap_or("Never");
    let (vxlan, ipip) = (mode("/spec/vxlanMode"), mode("/spec/ipipMode"));
    if calico.vxlan != (vxlan != "Never") || calico.encapsulation != if calico.vxlan { vxlan } else { ipip } {
        c.offer(setting::CALICO_VXLAN_MODE, None, vxlan);
        c.offer(setting::CALICO_IPIP_MODE, None, ipip);
        c.offer(setting::CALICO_NETWORK_BACKEND, None, if vxlan == "Never" { "bird" } else { "vxlan" });
    }
}
