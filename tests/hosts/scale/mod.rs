//! Growing and shrinking a running cluster, and the guards that keep it from harm.

mod life;

use std::collections::BTreeSet;

use crate::support::Lab;

const ETCD_PKI: &str = "/etc/kubernetes/pki/etcd";

/// Runs etcdctl on a member, whichever way etcd runs there.
pub fn etcdctl(lab: &Lab, host: &str, arguments: &str) -> String {
    if lab.try_on(host, "test -e /etc/etcd.env").succeeded() {
        return lab.on(host, &format!("export $(grep ^ETCDCTL_ /etc/etcd.env); etcdctl {arguments}"));
    }
    let tls = format!("--cacert {ETCD_PKI}/ca.crt --cert {ETCD_PKI}/peer.crt --key {ETCD_PKI}/peer.key");
    lab.on(host, &format!("nsenter --mount --root --target $(pidof etcd) etcdctl {tls} {arguments}"))
}

pub fn etcd_members(lab: &Lab, host: &str) -> Vec<String> {
    etcdctl(lab, host, "member list").lines().map(String::from).collect()
}

/// `hosts` are the Ready nodes and share one CA; etcd has a started voter for each control plane and
/// no other member; no token is left. The first of `hosts` is a control plane.
#[track_caller]
pub fn assert_one_tidy_cluster(lab: &Lab, hosts: &[&str]) {
    lab.wait_for_ready_nodes(hosts);
    let authorities: BTreeSet<String> =
        hosts.iter().map(|host| lab.on(host, "cat /etc/kubernetes/pki/ca.crt")).collect();
    assert_eq!(authorities.len(), 1, "the hosts have different CAs");
    let planes = lab.kubectl(&["get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o=name"]);
    let members = etcd_members(lab, hosts[0]);
    assert_eq!(members.len(), planes.lines().count(), "{members:#?}");
    assert!(members.iter().all(|row| row.contains(", started, ") && row.ends_with("false")), "{members:#?}");
    assert_eq!(lab.kubectl(&["get", "secrets", "-n", "kube-system", "-o=name"]), "");
}
