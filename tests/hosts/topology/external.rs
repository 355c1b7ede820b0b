//! Two control planes behind the operator's own balancer, with external etcd on a control plane, a worker
//! and a host of its own.

use serde_json::{Value, json};

use super::networks::{METALLB_CONFIGURATION, assert_api_accepts};
use super::{assert_second_apply_changes_nothing, assert_worker_outlives_cp1};
use crate::support::{Lab, start_firewalls};

const SSL: &str = "/etc/ssl/etcd/ssl";
const ETCD_ONLY: &str = "spare1";
const LATER: &str = "spare2";
const BALANCER: &str = "spare3";
const PLANES: [&str; 2] = ["cp1", "cp2"];
const MEMBERS: [&str; 3] = ["cp1", "w1", ETCD_ONLY];

#[test]
#[ignore = "needs the lab, upstream's manifests, --slow: run tests/run"]
fn external_etcd_is_repaired_and_grown_and_an_external_balancer_outlives_a_control_plane() {
    let lab = Lab::up("--control-planes 2 --workers 1 --spare 3");
    lab.add_host(ETCD_ONLY, &[]);
    lab.set_group("etcd", &MEMBERS);
    lab.remove_variable("keelwright_endpoint_mode");
    lab.set_variable("loadbalancer_apiserver", json!({"address": lab.address(BALANCER), "port": 7443}));
    lab.set_variable("apiserver_loadbalancer_domain_name", "in-no-dns.lab.test");
    lab.set_variable("keelwright_write_hosts_file", true);
    lab.stages(&[
        ("the balancer", set_up_the_balancer_as_printed),
        (
            "firewalls and a bad runtime setting",
            firewalls_are_turned_off_and_a_setting_that_containerd_refuses_is_named,
        ),
        ("install", nodes_reach_the_api_by_a_name_that_is_in_no_dns),
        ("TLS and a second apply", three_members_are_healthy_over_tls_and_their_key_is_not_on_the_jump_host),
        (
            "certificates",
            a_missing_certificate_is_issued_and_a_flawed_one_is_replaced_by_restarting_only_its_member,
        ),
        ("a bad etcd setting", a_setting_that_etcd_refuses_stops_at_the_first_member_and_is_taken_back),
        ("a later member", a_later_member_joins_after_a_snapshot_and_restarts_no_other),
        ("doctor", |lab| lab.assert_doctor_finds_nothing("cp2")),
        ("MetalLB without its images", metallb_objects_are_valid_and_its_missing_image_fails_the_run),
        ("a power cut", assert_worker_outlives_cp1),
    ]);
}

fn set_up_the_balancer_as_printed(lab: &Lab) {
    let configuration = lab.keelwright(&["haproxy-config"]).output();
    lab.install_packages(BALANCER, "haproxy");
    lab.on(
        BALANCER,
        &format!("cat >/etc/haproxy/haproxy.cfg <<'END'\n{configuration}\nEND\nsystemctl restart haproxy"),
    );
}

fn firewalls_are_turned_off_and_a_setting_that_containerd_refuses_is_named(lab: &Lab) {
    start_firewalls(lab, "cp1", "w1");
    lab.set_variable("keelwright_firewall", "disable");
    let refused = r#"{"containerd_extra_runtime_args": {"enable_selinux": "perhaps"}}"#;
    let run = lab.keelwright(&["apply", "--yes", "--json", "-e", refused]).assert_status(1);
    let is_named = |event: &Value| {
        event["host"] == "cp1"
            && event["step"] == "runtime"
            && event["failure"]["id"] == "runtime-config-invalid"
    };
    assert!(run.events().iter().any(is_named), "{run}");
    assert_eq!(
        lab.on("cp1", "systemctl is-active firewalld || systemctl is-enabled firewalld || true"),
        "inactive\ndisabled"
    );
    assert_eq!(lab.on("w1", "ufw status"), "Status: inactive");
}

fn nodes_reach_the_api_by_a_name_that_is_in_no_dns(lab: &Lab) {
    lab.apply();
    let server = lab.on("w1", "grep server: /etc/kubernetes/kubelet.conf");
    assert!(server.ends_with("https://in-no-dns.lab.test:7443"), "{server}");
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

fn three_members_are_healthy_over_tls_and_their_key_is_not_on_the_jump_host(lab: &Lab) {
    assert_eq!(healthy_members(lab), [11, 21, 71].map(|n| format!("https://10.77.0.{n}:2379")));
    let anonymous = format!(
        "etcdctl --endpoints https://127.0.0.1:2379 --cacert {SSL}/ca.pem --command-timeout 2s get a"
    );
    assert!(!lab.try_on("w1", &anonymous).succeeded());
    for host in PLANES {
        lab.on(host, &format!("cmp {SSL}/node-{host}.pem /etc/kubernetes/pki/apiserver-etcd-client.crt"));
    }

    let key = lab.on(ETCD_ONLY, &format!("sed -n 3p {SSL}/ca-key.pem"));
    assert_eq!(lab.on(ETCD_ONLY, &format!("stat -c %a {SSL}/ca-key.pem")), "600");
    lab.try_jump(&format!("grep -rqF -- '{key}' . \"${{XDG_CACHE_HOME:-$HOME/.cache}}\"")).assert_status(1);
    assert_second_apply_changes_nothing(lab, &[]);
}

fn a_missing_certificate_is_issued_and_a_flawed_one_is_replaced_by_restarting_only_its_member(lab: &Lab) {
    let before = MEMBERS.map(|host| etcd_process(lab, host));
    let ca = lab.on("cp1", &format!("cat {SSL}/ca.pem"));
    lab.on("cp1", &format!("rm {SSL}/admin-cp1.pem"));
    // w1's certificate does not name the other's address.
    for file in ["", "-key"] {
        let text = lab.on("w1", &format!("cat {SSL}/member-w1{file}.pem"));
        lab.on(ETCD_ONLY, &format!("echo '{text}' >{SSL}/member-{ETCD_ONLY}{file}.pem"));
    }
    lab.keelwright(&["plan"]).assert_success().assert_mentions("does not name 10.77.0.71");
    lab.apply();

    let after = MEMBERS.map(|host| etcd_process(lab, host));
    assert_eq!([0, 1, 2].map(|n| before[n] == after[n]), [true, true, false]);
    assert_eq!(healthy_members(lab).len(), 3);
    assert_eq!(etcdctl(lab, "cp1", "endpoint health")[0]["health"], true);
    assert_eq!(lab.on(ETCD_ONLY, &format!("cat {SSL}/ca.pem")), ca);
}

fn a_setting_that_etcd_refuses_stops_at_the_first_member_and_is_taken_back(lab: &Lab) {
    let before = MEMBERS.map(|host| etcd_process(lab, host));
    let refused = r#"{"etcd_extra_vars": {"ETCD_HEARTBEAT_INTERVAL": "soon"}}"#;
    lab.keelwright(&["apply", "--yes", "-e", refused, "--waive", "value-refused"])
        .assert_status(1)
        .assert_mentions("ETCD_HEARTBEAT_INTERVAL");

    let after = MEMBERS.map(|host| etcd_process(lab, host));
    assert_eq!((0..3).filter(|&n| before[n] != after[n]).count(), 1);
    assert_eq!(healthy_members(lab).len(), 3);
}

fn a_later_member_joins_after_a_snapshot_and_restarts_no_other(lab: &Lab) {
    let before = MEMBERS.map(|host| etcd_process(lab, host));
    lab.add_host(LATER, &["etcd"]);
    let api_servers = || PLANES.map(|host| lab.on(host, "pidof kube-apiserver"));
    let serving = api_servers();
    lab.keelwright(&["apply", "--yes", "--waive", "etcd-member-count"])
        .assert_success()
        .assert_mentions("drift-deferred");

    assert_eq!(healthy_members(lab).len(), 4);
    assert_eq!(MEMBERS.map(|host| etcd_process(lab, host)), before);
    let has_snapshot = |host| lab.try_on(host, "ls /var/backups/keelwright/etcd-*.db").succeeded();
    assert!(MEMBERS.into_iter().any(has_snapshot));
    assert!(!lab.try_on(LATER, "command -v kubelet").succeeded());
    assert_eq!(api_servers(), serving);
    lab.keelwright(&["plan", "--diff", "--waive", "etcd-member-count"])
        .assert_mentions("https://10.77.0.72:2379");

    lab.keelwright(&["remove", LATER, "--yes"]).assert_success();
    assert!(!lab.read("hosts.yaml").contains(LATER));
    assert_eq!(etcdctl(lab, "w1", "member list")["members"].as_array().unwrap().len(), 3);
}

/// The lab has no MetalLB images, so this shows nothing about traffic.
fn metallb_objects_are_valid_and_its_missing_image_fails_the_run(lab: &Lab) {
    let variables = r#"{"metallb_enabled": true, "metallb_ip_range": ["10.77.0.210/31"], "quay_image_repo": "quay.io/absent"}"#;
    lab.keelwright(&["apply", "--yes", "--waive", "image-unavailable", "-e", variables])
        .assert_status(1)
        .assert_mentions("cannot pull quay.io/absent/metallb/");
    lab.kubectl(&["delete", "validatingwebhookconfiguration", "metallb-webhook-configuration"]);
    assert_api_accepts(lab, METALLB_CONFIGURATION);
    lab.kubectl(&["delete", "-n", "metallb-system", "daemonset/speaker", "deployment/controller"]);
}
