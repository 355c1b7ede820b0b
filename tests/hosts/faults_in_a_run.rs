//! Faults that show only once kubeadm runs, on hosts with real firewalls. One cluster serves them all.

use serde_json::{Value, json};

use crate::faults::check_finds;
use crate::support::{Lab, Outcome, VIP};

#[test]
#[ignore = "needs the lab: run tests/run"]
fn each_failure_of_an_install_is_named_quickly_and_the_next_run_carries_on() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    lab.set_variable("keelwright_endpoint_mode", "haproxy");
    lab.set_variable("loadbalancer_apiserver", json!({"address": VIP, "port": 8443}));
    start_firewalls(&lab);
    check_finds(&lab, &["error port-blocked cp1", "error port-blocked w1"])
        .assert_mentions("firewalld blocks")
        .assert_mentions("ufw blocks");
    lab.set_variable("keelwright_firewall", "configure");
    check_finds(&lab, &[]).finding("firewall-active");

    an_api_server_that_cannot_start(&lab);
    a_worker_that_cannot_reach_the_vip(&lab);

    // Its `verify` sends pods' traffic through both firewalls.
    lab.apply();
    lab.on("cp1", "firewall-cmd --state");
    assert!(lab.on("w1", "ufw status").contains("10250/tcp"));
    check_finds(&lab, &[]);

    lab.keelwright(&["reset", "--yes"]).assert_success();
    assert!(!lab.on("cp1", "firewall-cmd --get-policies; firewall-cmd --get-zones").contains("keelwright"));
    let rules = lab.on("w1", "ufw status");
    assert!(rules.contains("22/tcp") && !rules.contains("keelwright"), "{rules}");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn firewalls_can_be_turned_off() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    start_firewalls(&lab);
    lab.set_variable("keelwright_firewall", "disable");
    // containerd refuses this, which ends the run in `prepare` and spares us a cluster.
    lab.set_variable("containerd_extra_runtime_args", json!({"enable_selinux": "perhaps"}));
    let run = lab.keelwright(&["apply", "--yes", "--json"]).assert_status(1);
    assert_eq!(failure(&run, "cp1", "runtime").0["id"], "runtime-config-invalid", "{run}");
    assert_eq!(
        lab.on("cp1", "systemctl is-active firewalld || systemctl is-enabled firewalld || true"),
        "inactive\ndisabled"
    );
    assert_eq!(lab.on("w1", "ufw status"), "Status: inactive");
}

fn start_firewalls(lab: &Lab) {
    std::thread::scope(|hosts| {
        hosts.spawn(|| {
            lab.install_packages("cp1", "firewalld");
            lab.on("cp1", "systemctl enable --now firewalld; firewall-cmd --state");
        });
        lab.install_packages("w1", "ufw");
        lab.on("w1", "ufw allow 22/tcp; ufw --force enable");
    });
}

/// The failed init leaves kubelet's configuration behind, which must not pass for a cluster.
fn an_api_server_that_cannot_start(lab: &Lab) {
    lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({"no-such-flag": "0"}));
    let run = lab.keelwright(&["apply", "--yes", "--json"]).assert_status(1);
    let (failure, failed_at) = failure(&run, "cp1", "init");
    assert_eq!(failure["id"], "component-flag-invalid", "{run}");
    let first_complaint =
        lab.on("cp1", "cat /var/log/pods/*/kube-apiserver/*.log | cut -d ' ' -f 1 | sort | sed -n 1p");
    assert_within_30_seconds(first_complaint.parse().unwrap(), failed_at);
    assert!(
        run.events().iter().any(|event| event["step"] == "token" && event["status"] == "blocked"),
        "{run}"
    );

    let explained = lab.try_jump("keelwright explain --json .keelwright/runs/*-apply.jsonl").assert_status(1);
    assert_eq!(explained.finding("component-flag-invalid")["hosts"], json!(["cp1"]));

    lab.remove_variable("kube_kubeadm_apiserver_extra_args");
    lab.on("cp1", "test -s /var/lib/kubelet/config.yaml");
    assert_eq!(check_finds(lab, &[]).finding("init-unfinished")["hosts"], json!(["cp1"]));
}

/// The VIP does not exist until the run makes it, so only the next run's checks can see this coming.
fn a_worker_that_cannot_reach_the_vip(lab: &Lab) {
    let rule = format!("OUTPUT -p tcp -d {VIP} -j DROP");
    lab.on("w1", &format!("iptables -I {rule}"));
    let run = lab.keelwright(&["apply", "--yes", "--json"]).assert_status(1);
    let (failure, failed_at) = failure(&run, "w1", "join");
    assert_eq!(failure["id"], "endpoint-unreachable", "{run}");
    assert_within_30_seconds(step_event(&run, "w1", "join", "running").1, failed_at);

    check_finds(lab, &["error endpoint-unreachable w1"]);
    lab.on("w1", &format!("iptables -D {rule}"));
}

#[track_caller]
fn step_event(run: &Outcome, host: &str, step: &str, status: &str) -> (Value, jiff::Timestamp) {
    let is_it = |event: &Value| event["host"] == host && event["step"] == step && event["status"] == status;
    let event = run
        .events()
        .into_iter()
        .find(is_it)
        .unwrap_or_else(|| panic!("expected {step} {status} on {host}: {run}"));
    let time = event["time"].as_str().unwrap().parse().unwrap();
    (event, time)
}

#[track_caller]
fn failure(run: &Outcome, host: &str, step: &str) -> (Value, jiff::Timestamp) {
    let (mut event, time) = step_event(run, host, step, "failed");
    (event["failure"].take(), time)
}

#[track_caller]
fn assert_within_30_seconds(visible: jiff::Timestamp, named: jiff::Timestamp) {
    let taken = named.duration_since(visible).as_secs_f32();
    eprintln!("named after {taken:.0} s");
    assert!(taken <= 30.0, "the cause was named {taken} s after it became visible");
}
