//! The bad days of clusters that are laid out in other ways, or whose data holds an obstacle.

use serde_json::json;

use super::{RESTORE, assert_witnesses_work, back_up, back_up_with_witnesses, go_back_in_time};
use crate::scale::{assert_one_tidy_cluster, etcdctl};
use crate::support::{Apply, Lab, VIP};

const MEMBERS: [&str; 3] = ["spare1", "spare2", "spare3"];

fn install_and_back_up(lab: &Lab) {
    lab.set_variable("kube_encrypt_secret_data", true);
    lab.remove_variable("loadbalancer_apiserver");
    lab.apply();
    back_up_with_witnesses(lab);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_cluster_behind_kube_vip_comes_back() {
    let lab = Lab::up("--workers 1");
    lab.set_variable("keelwright_endpoint_mode", "kube-vip");
    lab.set_variable("kube_vip_address", VIP);
    lab.stages(&[
        ("install", install_and_back_up),
        ("back to a backup with an alarm", an_alarm_in_the_data_is_disarmed),
        ("a backup with a webhook", back_up_with_a_webhook),
        ("one survivor", |lab| restore_from_survivor(lab, "cp2", ["cp1", "cp3"])),
        ("every machine lost, with a webhook", a_rebuild_waits_for_a_webhook_that_fails_closed),
    ]);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_cluster_with_etcd_hosts_and_a_proxy_on_each_node_comes_back() {
    let lab = Lab::up("--control-planes 1 --workers 1 --spare 3");
    lab.set_variable("keelwright_endpoint_mode", "localhost");
    MEMBERS.iter().for_each(|host| lab.add_host(host, &[]));
    lab.set_group("etcd", &MEMBERS);
    lab.stages(&[
        ("install", install_and_back_up),
        ("back to the backup", |lab| go_back_in_time(lab, || lab.keelwright(&RESTORE))),
        ("one survivor", |lab| restore_from_survivor(lab, "spare2", ["spare1", "spare3"])),
        ("new members", |lab| drop(lab.apply())),
        ("the control plane lost", |lab| restore_onto_blank(lab, &["cp1"])),
        ("every machine but the worker lost", |lab| {
            restore_onto_blank(lab, &[&MEMBERS[..], &["cp1"]].concat())
        }),
    ]);
}

fn an_alarm_in_the_data_is_disarmed(lab: &Lab) {
    lab.on(
        "cp2",
        r#"cd /etc/kubernetes/pki/etcd
        ask() { curl -fsS --cacert ca.crt --cert peer.crt --key peer.key "https://127.0.0.1:2379/v3/maintenance/$1" -d "$2"; }
        [[ $(ask status {}) =~ \"member_id\":\"([0-9]+) ]]
        ask alarm "{\"action\": \"ACTIVATE\", \"alarm\": \"NOSPACE\", \"memberID\": \"${BASH_REMATCH[1]}\"}""#,
    );
    back_up(lab);
    assert!(etcdctl(lab, "cp1", "alarm disarm").contains("NOSPACE"));
    go_back_in_time(lab, || lab.keelwright(&RESTORE));
}

/// Its Service has no pod, as a policy engine has none just after a rebuild.
fn back_up_with_a_webhook(lab: &Lab) {
    lab.kubectl(&["create", "service", "clusterip", "policy", "--tcp=443"]);
    let outside_the_system =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]});
    let webhook = json!({
        "name": "policy.example.com",
        "clientConfig": {"service": {"namespace": "default", "name": "policy"}},
        "namespaceSelector": {"matchExpressions": [outside_the_system]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    lab.create(
        &json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "policy"}, "webhooks": [webhook]}),
    );
    back_up(lab);
    lab.kubectl(&["delete", "validatingwebhookconfiguration", "policy"]);
}

fn a_rebuild_waits_for_a_webhook_that_fails_closed(lab: &Lab) {
    ["cp2", "w1"].iter().for_each(|host| lab.reimage(host));
    let mut restore = Apply::follow(lab, &RESTORE);
    restore.wait_for_progress("cp1", "test-pod", "an admission webhook to answer");
    lab.kubectl(&["delete", "validatingwebhookconfiguration", "policy"]);
    restore.assert_ends_with(0);
    assert_witnesses_work(lab);
    assert_one_tidy_cluster(lab, &["cp1", "cp2", "cp3", "w1"]);
}

fn restore_from_survivor(lab: &Lab, survivor: &str, lost: [&str; 2]) {
    lost.iter().for_each(|host| lab.stop(host));
    lab.keelwright(&["restore", "--from-member", survivor, "--yes"]).assert_success();
    assert_witnesses_work(lab);
    lost.iter().for_each(|host| lab.reimage(host));
}

fn restore_onto_blank(lab: &Lab, hosts: &[&str]) {
    hosts.iter().for_each(|host| lab.reimage(host));
    lab.keelwright(&RESTORE).assert_success();
    assert_witnesses_work(lab);
    lab.apply().assert_mentions("nothing needed changing");
}
