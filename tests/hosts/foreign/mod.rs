//! Clusters that were made without Keelwright, by kubeadm alone, and adding hosts to them.

mod kubeadm;
mod kubespray;
pub mod kubespray_layout;

use serde_json::{Value, json};

use crate::support::{Lab, VIP};

const KUBEADM: &str = "kubeadm.k8s.io/v1beta4";
const KUBE_VIP: &str = "/etc/kubernetes/manifests/kube-vip.yaml";

fn setting(lab: &Lab, name: &str) -> String {
    lab.variable(name).as_str().unwrap().to_owned()
}

fn run_script(lab: &Lab, host: &str, script: &str, arguments: &[&str]) {
    lab.run_on(host, &[&["bash", "-c", script, "script"], arguments].concat()).assert_success();
}

fn write(lab: &Lab, host: &str, path: &str, text: &str) {
    run_script(lab, host, r#"mkdir -p "${1%/*}" && printf '%s\n' "$2" >"$1""#, &[path, text]);
}

pub fn prepare(lab: &Lab, host: &str) {
    lab.install_packages(host, "iptables conntrack");
    let versions =
        ["kube_version", "containerd_version", "runc_version", "cni_version"].map(|name| setting(lab, name));
    run_script(lab, host, include_str!("node.sh"), &versions.each_ref().map(String::as_str));
}

pub fn move_into_packages(lab: &Lab, host: &str) {
    run_script(lab, host, include_str!("packages.sh"), &[]);
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// On `cp1`, as the node `name`. `cluster` holds further fields of its configuration.
pub fn init(lab: &Lab, name: &str, cluster: Value) {
    let usual = json!({
        "apiVersion": KUBEADM,
        "kind": "ClusterConfiguration",
        "clusterName": "theirs",
        "kubernetesVersion": setting(lab, "kube_version"),
        "networking": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/16"},
        "etcd": {"local": {"imageTag": setting(lab, "etcd_image_tag")}},
    });
    let kind = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
    let documents = [
        json!({
            "apiVersion": KUBEADM,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": lab.address("cp1")},
            "nodeRegistration": {"name": name, "taints": [], "ignorePreflightErrors": ["all"]},
        }),
        with(usual, cluster),
        with(kind, lab.variable("kubelet_config_extra_args")),
        json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "conntrack": {"maxPerCore": 0}}),
    ];
    write(
        lab,
        "cp1",
        "/root/init.yaml",
        &documents.map(|each| serde_yaml::to_string(&each).unwrap()).join("---\n"),
    );
    lab.on("cp1", "kubeadm init --config /root/init.yaml");
}

pub fn place_kube_vip(lab: &Lab) {
    let variables = [
        ("vip_arp", "true"),
        ("cp_enable", "true"),
        ("vip_leaderelection", "true"),
        ("port", "6443"),
        ("address", VIP),
        ("vip_subnet", "32"),
        ("vip_leasename", "theirs"),
    ];
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kube-vip", "namespace": "kube-system"}, "spec": {
        "hostNetwork": true,
        "hostAliases": [{"ip": "127.0.0.1", "hostnames": ["kubernetes"]}],
        "containers": [{
            "name": "kube-vip",
            "image": "ghcr.io/kube-vip/kube-vip:v1.2.3",
            "args": ["manager"],
            "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
            "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
            "volumeMounts": [{"name": "kubeconfig", "mountPath": "/etc/kubernetes/admin.conf"}],
        }],
        "volumes": [{"name": "kubeconfig", "hostPath": {"path": "/etc/kubernetes/super-admin.conf"}}],
    }});
    write(lab, "cp1", KUBE_VIP, &pod.to_string());
}

/// Until then, processes are still starting.
pub fn wait_until_settled(lab: &Lab, nodes: &[&str], more: &[&str]) {
    lab.wait_for_ready_nodes(nodes);
    for workload in ["daemonset/kube-proxy", "deployment/coredns"].iter().chain(more) {
        lab.kubectl(&["rollout", "status", "-n", "kube-system", "--timeout=180s", workload]);
    }
    lab.assert_doctor_finds_nothing("cp1");
}

/// What a node needs in the lab can then come only from its peers.
pub fn forget_node_settings(lab: &Lab) {
    let names = [
        "containerd_version",
        "runc_version",
        "containerd_registries_mirrors",
        "containerd_extra_runtime_args",
    ];
    for name in
        names.into_iter().chain(["kube_version", "kubelet_config_extra_args", "keelwright_endpoint_mode"])
    {
        lab.remove_variable(name);
    }
}

#[track_caller]
fn assert_is_like_its_peer(lab: &Lab, host: &str) {
    assert_eq!(lab.get(&["node", host])["status"]["capacity"]["pods"], "77");
    lab.on(host, "grep -q 'Their own' /etc/containerd/config.toml");
}

fn a_backup_has_every_key_and_is_not_restored_onto_their_hosts(lab: &Lab) {
    lab.write("passphrase", "\u{feff}as Notepad saves it\r\n");
    let run = |words: &[&str]| {
        lab.keelwright(&[words, &["theirs.age", "--passphrase-file", "passphrase"]].concat())
    };
    let said = run(&["backup", "-o"]).assert_success().text();
    assert!(!said.contains("backup-incomplete"), "{said}");
    run(&["restore", "--verify-only"]).assert_success().assert_mentions("2 Nodes");
    run(&["restore", "--yes"]).assert_status(1).assert_mentions("cluster-not-ours");
}
