//! A cluster laid out as Kubespray does it, which stays Kubespray's.

use super::assert_is_like_its_peer;
use super::kubespray_layout::{ETCD_SSL, NODE_LOCAL_DNS, cluster};
use crate::support::Lab;

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_worker_gets_the_proxy_the_folder_and_an_etcd_certificate_but_a_control_plane_is_refused() {
    let lab = cluster("");
    lab.set_variable("kube_network_plugin", "calico");
    lab.set_variable("etcd_deployment_type", "host");
    lab.set_variable("calico_datastore", "etcd");
    for unsupported in ["kube_network_plugin_multus", "argocd_enabled"] {
        lab.set_variable(unsupported, true);
    }
    let before = ["cp1", "w1"].map(|host| lab.cluster_processes(host));

    lab.stage("a backup", super::a_backup_has_every_key_and_is_not_restored_onto_their_hosts);
    lab.add_host("spare1", &["kube_control_plane"]);
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("cluster-not-ours");
    lab.remove_host("spare1");

    lab.add_host("spare1", &["kube_node", "add_worker"]);
    lab.set_variable("enable_nodelocaldns", true);
    let said = lab.keelwright(&["apply", "--yes", "--limit", "add_worker"]).assert_success().text();
    assert!(
        !said.contains("enable_nodelocaldns: false") && !said.contains("set enable_nodelocaldns"),
        "{said}"
    );
    assert_has_its_peers_host_settings(&lab, "spare1");
    assert_is_like_its_peer(&lab, "spare1");
    assert_eq!(lab.on("spare1", "readlink /etc/kubernetes/pki"), "/etc/kubernetes/ssl");
    assert_uses_its_peers_proxy(&lab, "spare1");
    let tls = format!(
        "--cacert {ETCD_SSL}/ca.pem --cert {ETCD_SSL}/node-spare1.pem --key {ETCD_SSL}/node-spare1-key.pem"
    );
    lab.on("spare1", &format!("curl -fsS {tls} https://{}:2379/health", lab.address("cp1")));
    assert_eq!(["cp1", "w1"].map(|host| lab.cluster_processes(host)), before);
    lab.apply().assert_mentions("nothing needed changing");

    lab.stage("a removed worker joins again, while its only peer is NotReady", |lab| {
        lab.keelwright(&["remove", "spare1", "--yes", "--keep-inventory"]).assert_success();
        assert_eq!(lab.on("spare1", "find /etc -path '/etc/kubernetes/*' ! -type d"), "");
        lab.on("w1", "rm /etc/cni/net.d/*");
        lab.kubectl(&["wait", "--for=condition=Ready=false", "--timeout=120s", "node/w1"]);
        lab.apply();
        assert_is_like_its_peer(lab, "spare1");
        assert_uses_its_peers_proxy(lab, "spare1");
    });
}

#[track_caller]
fn assert_uses_its_peers_proxy(lab: &Lab, host: &str) {
    let server = lab.on(host, "grep -o 'server: .*' /etc/kubernetes/kubelet.conf");
    assert_eq!(server, "server: https://localhost:6443");
    lab.on(host, "ls /etc/kubernetes/manifests/nginx-proxy.yml");
}

#[track_caller]
fn assert_has_its_peers_host_settings(lab: &Lab, host: &str) {
    let listens = lab.on(host, "ss -Hltn 'sport = :10250' | awk '{ print $4 }'");
    assert_eq!(listens, format!("{}:10250", lab.address(host)));
    let settings = "sysctl -n net.ipv4.ip_local_reserved_ports; systemctl show -P LimitNOFILE containerd
        grep -m 1 ^nameserver /etc/resolv.conf";
    assert_eq!(lab.on(host, settings), format!("30000-32767\n8192\nnameserver {NODE_LOCAL_DNS}"));
}
