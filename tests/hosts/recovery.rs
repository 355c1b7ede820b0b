//! The rarer ways in which a change goes wrong, on a cluster with one control plane and so nothing to fall back on.

use std::process::Stdio;
use std::time::Instant;

use rustix::process::Signal;

use crate::running_cluster::changes::{API_SERVER, BAD_FLAG, freeze_job_once};
use crate::support::{Apply, Lab, wait_until};

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_small_cluster_recovers_from_changes_that_go_wrong() {
    Lab::up("--control-planes 1 --workers 1").stages(&[
        ("a suspended run", a_run_that_was_suspended_for_longer_than_its_lease_changes_nothing_more),
        ("a run in between", a_paused_run_ends_if_another_has_come_and_gone),
        ("late renewals", an_install_pauses_for_late_renewals_and_resumes),
        ("a bad kube-proxy", a_kube_proxy_that_crashes_is_rolled_back_before_the_others_restart),
        ("an outage by our change", a_change_that_took_the_api_down_is_rolled_back_by_the_next_run),
        ("an unverified node", a_node_that_joined_and_cannot_be_verified_fails_the_run),
        ("a power cut in a wipe", a_wipe_that_loses_power_is_named_as_such_and_finished),
        ("no renewals", a_pause_ends_after_a_minute_and_the_next_run_finishes_the_join),
    ]);
}

fn a_run_that_was_suspended_for_longer_than_its_lease_changes_nothing_more(lab: &Lab) {
    let mut apply = Apply::start(lab);
    apply.wait_for_step("cp1", "binaries", "running");
    apply.signal(Signal::STOP);
    let has_expired = "read -r _ until _ </run/keelwright/lock; (($(cut -d . -f 1 /proc/uptime) > until))";
    wait_until("the lease to run out", 90, || lab.try_on("cp1", has_expired).succeeded());
    apply.signal(Signal::CONT);

    apply.assert_ends_with(1);
    assert!(apply.story().contains("lock-lost"), "{}", apply.story());
    lab.on("cp1", "test ! -e /etc/kubernetes/pki/ca.key");
}

/// An `apply` whose renewals cannot get at the lease, and which has paused before kubeadm has ended on that host.
fn paused_apply(lab: &Lab, host: &str) -> Apply {
    let wrapper = r#"case $1 in init | join) flock /run/hold true ;; esac; exec /usr/local/bin/kubeadm "$@""#;
    lab.on(
        host,
        &format!("printf '#!/bin/sh\\n%s\\n' '{wrapper}' | install /dev/stdin /usr/local/sbin/kubeadm"),
    );
    lab.on(host, "systemd-run --quiet --collect --unit hold flock /run/hold sleep infinity");
    let mut apply = Apply::start(lab);
    let is_running = || lab.try_on(host, "systemctl is-active keelwright-job-kubeadm").succeeded();
    apply.wait_for_step(host, if host == "cp1" { "init" } else { "join" }, "running");
    wait_until("kubeadm to start", 60, is_running);
    lab.on("cp1", "systemd-run --quiet --collect --unit blocker flock /run/keelwright/lock sleep infinity");
    while !apply.story().contains("lock-renewal-late") {
        assert!(apply.read_event(), "{}", apply.story());
    }
    lab.on(host, "systemctl stop hold");
    wait_until("kubeadm to end", 50, || !is_running());
    lab.on(host, "rm /usr/local/sbin/kubeadm");
    apply
}

fn a_paused_run_ends_if_another_has_come_and_gone(lab: &Lab) {
    let mut apply = paused_apply(lab, "cp1");
    lab.on("cp1", "echo 'other 0 released' >/run/keelwright/lock; systemctl stop blocker");
    apply.assert_ends_with(1);
    assert!(apply.story().contains("lock-lost"), "{}", apply.story());
    lab.on("cp1", "test -e /etc/kubernetes/admin.conf");
    assert_eq!(
        lab.kubectl(&["get", "configmap", "-A", "--field-selector=metadata.name=keelwright", "-o", "name"]),
        ""
    );
}

fn an_install_pauses_for_late_renewals_and_resumes(lab: &Lab) {
    let mut apply = paused_apply(lab, "w1");
    lab.on("cp1", "systemctl stop blocker");
    apply.assert_ends_with(0);
    assert_eq!(apply.story().matches("lock-renewed").count(), 1, "{}", apply.story());
}

fn a_kube_proxy_that_crashes_is_rolled_back_before_the_others_restart(lab: &Lab) {
    let settings = || lab.get(&["-n", "kube-system", "configmap", "kube-proxy"])["data"].clone();
    let (before, on_the_worker) = (settings(), lab.on("w1", "pidof kube-proxy"));

    let bad = r#"{"kube_proxy_metrics_bind_address": "nowhere:10249"}"#;
    let run = lab.keelwright(&["apply", "--yes", "-e", bad, "--waive", "value-refused"]).assert_status(1);

    run.assert_mentions("nowhere").assert_mentions("the old ones are back, and work");
    assert_eq!((settings(), lab.on("w1", "pidof kube-proxy")), (before, on_the_worker));
    lab.assert_pod_reaches_service("cp1", "w1");
    lab.keelwright(&["plan"]).assert_success().assert_mentions("nothing to change");
}

fn a_change_that_took_the_api_down_is_rolled_back_by_the_next_run(lab: &Lab) {
    let manifest = lab.on("cp1", &format!("cat {API_SERVER}"));
    let mut first = lab.product(&["apply", "--yes", "-e", BAD_FLAG]).stdout(Stdio::null()).spawn().unwrap();
    freeze_job_once(lab, API_SERVER, "no-such-flag");
    lab.stop("cp1");
    lab.start("cp1");
    assert_eq!(first.wait().unwrap().code(), Some(1));

    lab.apply().assert_mentions("rolled back the change that an earlier run left unfinished");

    assert_eq!(lab.on("cp1", &format!("cat {API_SERVER}")), manifest);
    lab.assert_pod_reaches_service("w1", "cp1");
}

fn a_node_that_joined_and_cannot_be_verified_fails_the_run(lab: &Lab) {
    lab.kubectl(&["annotate", "node", "w1", "keelwright/verified-"]);
    lab.stop("w1");
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("w1 joined, but cannot be verified");
    lab.start("w1");
    lab.apply().assert_mentions("2 nodes verified");
}

fn a_wipe_that_loses_power_is_named_as_such_and_finished(lab: &Lab) {
    let remove = ["remove", "w1", "--yes"];
    let first = lab.product(&remove).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    lab.on("w1", "until systemctl kill --signal STOP keelwright-job-wipe 2>/dev/null; do sleep 0.01; done");
    lab.stop("w1");
    lab.start("w1");
    let first = first.wait_with_output().unwrap();
    let said = String::from_utf8([first.stdout, first.stderr].concat()).unwrap();
    assert!(first.status.code() == Some(1) && said.contains("the wipe job was cut short"), "{said}");
    assert!(!said.contains("kubeadm"), "{said}");

    lab.keelwright(&remove).assert_success();
    assert_eq!(lab.cluster_processes("w1"), [""; 0]);
    assert_eq!(lab.kubectl(&["get", "nodes", "-o=name"]), "node/cp1");
}

fn a_pause_ends_after_a_minute_and_the_next_run_finishes_the_join(lab: &Lab) {
    lab.add_host("w1", &["kube_node"]);
    let mut apply = paused_apply(lab, "w1");
    let paused = Instant::now();
    apply.assert_ends_with(1);
    let seconds = paused.elapsed().as_secs();
    assert!(
        apply.story().contains("lock-lost") && (45..75).contains(&seconds),
        "{seconds} s: {}",
        apply.story()
    );
    assert!(!lab.get(&["node", "w1"]).to_string().contains("keelwright/verified"));

    lab.on("cp1", "systemctl stop blocker");
    lab.apply().assert_mentions("2 nodes verified");
}
