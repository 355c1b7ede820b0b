//! etcd as a service on one control plane and two workers.

use serde_json::Value;

use super::assert_second_apply_changes_nothing;
use super::networks::{METALLB_CONFIGURATION, assert_api_accepts};
use crate::support::{Lab, SharedLab, shared};

const SSL: &str = "/etc/ssl/etcd/ssl";

fn cluster() -> SharedLab {
    shared("etcd on workers", || {
        let lab = Lab::up("--control-planes 1 --workers 2 --spare 1");
        lab.set_group("etcd", &["cp1", "w1", "w2"]);
        lab.apply();
        lab
    })
}

fn etcdctl(lab: &Lab, host: &str, arguments: &str) -> Value {
    let script = format!("export $(grep ^ETCDCTL_ /etc/etcd.env); etcdctl {arguments} -w json");
    lab.try_on(host, &script).assert_success().json()
}

fn healthy_members(lab: &Lab) -> Vec<String> {
    let health = etcdctl(lab, "w1", "endpoint health --cluster");
    let healthy = health.as_array().unwrap().iter().filter(|member| member["health"] == true);
    let mut endpoints: Vec<String> =
        healthy.map(|member| member["endpoint"].as_str().unwrap().to_owned()).collect();
    endpoints.sort();
    endpoints
}

fn etcd_process(lab: &Lab, host: &str) -> String {
    lab.on(host, "systemctl show --property MainPID etcd")
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn three_members_are_healthy_over_tls_and_their_key_is_not_on_the_jump_host() {
    let lab = cluster();
    assert_eq!(healthy_members(&lab), [11, 21, 22].map(|n| format!("https://10.77.0.{n}:2379")));
    let anonymous = format!(
        "etcdctl --endpoints https://127.0.0.1:2379 --cacert {SSL}/ca.pem --command-timeout 2s get a"
    );
    assert!(!lab.try_on("w1", &anonymous).succeeded());
    lab.on("cp1", &format!("cmp {SSL}/node-cp1.pem /etc/kubernetes/pki/apiserver-etcd-client.crt"));

    let key = lab.on("w2", &format!("sed -n 3p {SSL}/ca-key.pem"));
    assert_eq!(lab.on("w2", &format!("stat -c %a {SSL}/ca-key.pem")), "600");
    lab.try_jump(&format!("grep -rqF -- '{key}' . \"${{XDG_CACHE_HOME:-$HOME/.cache}}\"")).assert_status(1);
    assert_second_apply_changes_nothing(&lab, &[]);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_missing_certificate_is_issued_and_a_flawed_one_is_replaced_by_restarting_only_its_member() {
    let lab = cluster();
    let before = ["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host));
    let ca = lab.on("cp1", &format!("cat {SSL}/ca.pem"));
    lab.on("cp1", &format!("rm {SSL}/admin-cp1.pem"));
    // w1's certificate does not name w2's address.
    for file in ["", "-key"] {
        let text = lab.on("w1", &format!("cat {SSL}/member-w1{file}.pem"));
        lab.on("w2", &format!("echo '{text}' >{SSL}/member-w2{file}.pem"));
    }
    lab.keelwright(&["plan"]).assert_success().assert_mentions("does not name 10.77.0.22");
    lab.apply();

    let after = ["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host));
    assert_eq!([0, 1, 2].map(|n| before[n] == after[n]), [true, true, false]);
    assert_eq!(healthy_members(&lab).len(), 3);
    assert_eq!(etcdctl(&lab, "cp1", "endpoint health")[0]["health"], true);
    assert_eq!(lab.on("w2", &format!("cat {SSL}/ca.pem")), ca);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_setting_that_etcd_refuses_stops_at_the_first_member_and_is_taken_back() {
    let lab = cluster();
    let before = ["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host));
    let refused = r#"{"etcd_extra_vars": {"ETCD_HEARTBEAT_INTERVAL": "soon"}}"#;
    lab.keelwright(&["apply", "--yes", "-e", refused])
        .assert_status(1)
        .assert_mentions("ETCD_HEARTBEAT_INTERVAL");

    let after = ["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host));
    assert_eq!((0..3).filter(|&n| before[n] != after[n]).count(), 1);
    assert_eq!(healthy_members(&lab).len(), 3);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_later_member_joins_after_a_snapshot_and_restarts_no_other() {
    let lab = cluster();
    let before = ["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host));
    lab.add_host("spare1", &["etcd"]);
    lab.keelwright(&["apply", "--yes", "--waive", "etcd-member-count"]).assert_success();

    assert_eq!(healthy_members(&lab).len(), 4);
    assert_eq!(["cp1", "w1", "w2"].map(|host| etcd_process(&lab, host)), before);
    let has_snapshot = |host| lab.try_on(host, "ls /var/backups/keelwright/etcd-*.db").succeeded();
    assert!(["cp1", "w1", "w2"].into_iter().any(has_snapshot));
    assert!(!lab.try_on("spare1", "command -v kubelet").succeeded());
    lab.on("cp1", "grep -e --etcd-servers=.*10.77.0.71 /etc/kubernetes/manifests/kube-apiserver.yaml");

    lab.keelwright(&["remove", "spare1", "--yes"]).assert_success();
    lab.remove_host("spare1");
    lab.apply();
    assert_eq!(etcdctl(&lab, "w1", "member list")["members"].as_array().unwrap().len(), 3);
}

/// Here because it needs a cluster with a pod network, and this one is at hand.
#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_api_server_accepts_metallb_and_its_pools() {
    let lab = cluster();
    let variables = r#"{"metallb_enabled": true, "metallb_ip_range": ["10.77.0.210/31"], "quay_image_repo": "quay.io/absent"}"#;
    lab.keelwright(&["apply", "--yes", "--waive", "image-unavailable", "-e", variables])
        .assert_status(1)
        .assert_mentions("cannot pull quay.io/absent/metallb/");
    lab.kubectl(&["delete", "validatingwebhookconfiguration", "metallb-webhook-configuration"]);
    assert_api_accepts(&lab, METALLB_CONFIGURATION);
    lab.kubectl(&["delete", "-n", "metallb-system", "daemonset/speaker", "deployment/controller"]);
}
