//! A plain kubeadm cluster behind kube-vip, whose endpoint's name is in no DNS.

use serde_json::json;

use super::{KUBE_VIP, assert_is_like_its_peer, forget_node_settings, init, place_kube_vip, prepare};
use crate::support::{Lab, SharedLab, VIP, shared};

const NAME: &str = "lb-apiserver.kubernetes.local";

fn cluster() -> SharedLab {
    shared("made by kubeadm", || {
        let lab = Lab::up("--control-planes 1 --workers 0 --spare 1");
        prepare(&lab, "cp1");
        lab.on("cp1", &format!("echo '{VIP} {NAME}' >>/etc/hosts"));
        place_kube_vip(&lab);
        init(&lab, "cp1", json!({"controlPlaneEndpoint": format!("{NAME}:6443")}));
        super::wait_until_settled(&lab, &["cp1"], &[]);
        forget_node_settings(&lab);
        lab
    })
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_control_plane_gets_its_peers_kube_vip_and_can_leave_again() {
    let lab = cluster();
    let before = (lab.cluster_processes("cp1"), lab.on("cp1", &format!("cat {KUBE_VIP}")));
    lab.add_host("spare1", &["kube_control_plane", "etcd"]);
    lab.keelwright(&["apply", "--yes", "--waive", "etcd-member-count"]).assert_success();

    assert_is_like_its_peer(&lab, "spare1");
    lab.on("spare1", &format!("grep -q theirs {KUBE_VIP} && ! grep -q super-admin {KUBE_VIP}"));
    assert_eq!(lab.holders_of(VIP).len(), 1);
    assert_eq!((lab.cluster_processes("cp1"), lab.on("cp1", &format!("cat {KUBE_VIP}"))), before);
    lab.keelwright(&["reset", "--yes", "--waive", "etcd-member-count"])
        .assert_status(1)
        .assert_mentions("reset-not-ours");

    lab.keelwright(&["remove", "spare1", "--yes"]).assert_success();
    assert_eq!(crate::scale::etcd_members(&lab, "cp1").len(), 1);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn it_is_not_upgraded_but_works_again_after_its_certificates_have_expired() {
    let lab = cluster();
    lab.keelwright(&["upgrade", "--yes"]).assert_status(1).assert_mentions("cluster-not-ours");
    crate::day_two::an_expired_cluster_works_again_after_one_command(&lab, &["cp1"]);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_worker_that_cannot_resolve_or_reach_the_endpoint_is_told_why_and_then_joins() {
    let lab = cluster();
    lab.add_host("spare1", &["kube_node"]);
    lab.install_packages("spare1", "iptables");
    let rule = format!("OUTPUT -d {VIP} -p tcp --dport 6443 -j DROP");
    lab.on("spare1", &format!("iptables -A {rule}"));
    let before = lab.files("spare1");
    lab.keelwright(&["apply", "--yes"])
        .assert_status(1)
        .assert_mentions("endpoint-unreachable")
        .assert_mentions(&format!("allow TCP to {NAME}:6443"));
    lab.assert_files_unchanged("spare1", &before);

    lab.on("spare1", &format!("iptables -D {rule}"));
    assert!(!lab.try_on("spare1", &format!("getent hosts {NAME}")).succeeded());
    lab.apply().assert_mentions(&format!("/etc/hosts will lead it to {VIP}"));
    lab.wait_for_ready_nodes(&["cp1", "spare1"]);
    assert_is_like_its_peer(&lab, "spare1");
    lab.keelwright(&["remove", "spare1", "--yes"]).assert_success();
}
