//! Every time limit that Keelwright promises. `tests/run` runs this module with no other beside it, so
//! that a limit measures the product. Each second here costs both lanes: nothing else belongs in it.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::day_two::clients::{Client, Outage, deploy_web};
use crate::day_two::{NEW, UPGRADABLE, assert_runs, leaves, order_of};
use crate::faults::check_finds;
use crate::support::{Apply, Lab, Outcome, VIP, wait_for, wait_until};

const CAUSE_IS_NAMED_WITHIN: Duration = Duration::from_secs(30);
/// 25 s of keep-alives without an answer, one new login that times out after 10 s, and some slack.
const SILENCE_IS_NAMED_WITHIN: Duration = Duration::from_secs(45);
const SECOND_CTRL_C_LEAVES_WITHIN: Duration = Duration::from_secs(3);
const VIP_MOVES_WITHIN: Duration = Duration::from_secs(15);
const API_IS_BACK_WITHIN: Duration = Duration::from_secs(5);
const SERVICE_IS_BACK_WITHIN: Duration = Duration::from_secs(2);

const HOSTS: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];

/// The host drops whatever it would send to the jump host, so nothing resets the connection.
const BLACK_HOLE: &str = "blackhole 10.77.0.1/32";
/// `kubeadm join` waits minutes for kubelet's health port.
const HIDE_KUBELET: &str = "INPUT -p tcp --dport 10248 -j REJECT";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn failures_are_named_and_outages_end_within_their_limits() {
    Lab::up(&format!("--control-planes 3 --workers 2 {UPGRADABLE}")).stages(&[
        ("a failed init and a silent host", a_failed_init_and_a_silent_host_are_named),
        ("what the failed init left", a_failed_init_is_explained_and_not_taken_for_done),
        ("a failed join", a_worker_that_cannot_reach_the_vip_is_named_and_holds_up_nobody),
        ("a second Ctrl-C", the_second_ctrl_c_leaves_at_once_and_kubeadm_carries_on),
        ("a workload", |lab| {
            lab.apply();
            deploy_web(lab);
        }),
        ("upgrade", every_api_server_is_upgraded_before_any_kubelet),
        ("renew", every_certificate_is_renewed_and_what_reads_it_restarts),
        ("reboot", every_host_is_rebooted_and_the_vips_holder_last),
        ("a power cut", losing_the_holder_of_the_vip_costs_seconds),
    ]);
}

#[track_caller]
fn assert_within(limit: Duration, what: &str, taken: Duration) {
    println!("{what}: {:.1} s of {} s", taken.as_secs_f32(), limit.as_secs());
    assert!(taken < limit, "{what} took {taken:?}");
}

fn time_of(event: &Value) -> Timestamp {
    event["time"].as_str().unwrap().parse().unwrap()
}

fn time_until(event: &Value, since: Timestamp) -> Duration {
    time_of(event).duration_since(since).try_into().expect("the event comes after its cause")
}

fn a_failed_init_and_a_silent_host_are_named(lab: &Lab) {
    lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({"no-such-flag": "0"}));
    lab.set_variable("keelwright_waive", json!(["value-refused"]));
    let mut apply = Apply::start(lab);
    apply.wait_for_step("w1", "runtime", "running");
    lab.on("w1", &format!("ip route add {BLACK_HOLE}"));
    let silent_since = Timestamp::now();
    let init = apply.wait_for_step("cp1", "init", "failed");
    // At once, as kubelet deletes the logs of a container's earlier starts.
    let first_complaint =
        lab.on("cp1", "cat /var/log/pods/*/kube-apiserver/*.log | cut -d ' ' -f 1 | sort | sed -n 1p");
    apply.assert_ends_with(1);
    lab.on("w1", &format!("ip route delete {BLACK_HOLE}"));
    lab.remove_variable("kube_kubeadm_apiserver_extra_args");
    lab.remove_variable("keelwright_waive");

    let lost = apply.events.iter().find(|event| event["host"] == "w1" && event["status"] == "failed");
    let lost = lost.unwrap_or_else(|| panic!("w1 never failed:\n{}", apply.story()));
    assert!(["ssh-lost", "ssh-unreachable"].contains(&lost["failure"]["id"].as_str().unwrap()), "{lost}");
    assert_within(SILENCE_IS_NAMED_WITHIN, "naming the silent host", time_until(lost, silent_since));

    assert_eq!(init["failure"]["id"], "component-flag-invalid", "{init}");
    assert!(init.to_string().contains("no-such-flag"), "{init}");
    assert_within(
        CAUSE_IS_NAMED_WITHIN,
        "naming the flag",
        time_until(&init, first_complaint.parse().unwrap()),
    );
    apply.wait_for_step("cp1", "token", "blocked");
}

/// It leaves kubelet's configuration behind, which must not pass for a cluster.
fn a_failed_init_is_explained_and_not_taken_for_done(lab: &Lab) {
    let explained = lab.try_jump("keelwright explain --json .keelwright/runs/*-apply.jsonl").assert_status(1);
    assert_eq!(explained.finding("component-flag-invalid")["hosts"], json!(["cp1"]));

    lab.on("cp1", "test -s /var/lib/kubelet/config.yaml");
    assert_eq!(check_finds(lab, &[]).finding("init-unfinished")["hosts"], json!(["cp1"]));
    lab.keelwright(&["apply", "--yes", "--from", "token"]).assert_status(1).assert_mentions("phase-not-done");
}

/// The VIP does not exist until the run makes it, so only the next run's checks can see this coming.
fn a_worker_that_cannot_reach_the_vip_is_named_and_holds_up_nobody(lab: &Lab) {
    let rule = format!("OUTPUT -p tcp -d {VIP} -j DROP");
    let mut apply = Apply::start(lab);
    apply.wait_for_step("cp1", "init", "running");
    lab.on("w1", &format!("iptables -I {rule}"));
    apply.assert_ends_with(1);
    assert!(apply.story().contains("init-unfinished"), "{}", apply.story());

    let began = time_of(&apply.wait_for_step("w1", "join", "running"));
    let join = apply.wait_for_step("w1", "join", "failed");
    assert_eq!(join["failure"]["id"], "endpoint-unreachable", "{join}");
    assert_within(CAUSE_IS_NAMED_WITHIN, "naming the endpoint", time_until(&join, began));
    assert_eq!(apply.steps_that_were("failed"), ["w1 join"], "{}", apply.story());
    lab.wait_for_ready_nodes(&["cp1", "cp2", "cp3", "w2"]);

    check_finds(lab, &["error endpoint-unreachable w1"]);
    lab.on("w1", &format!("iptables -D {rule}"));
}

fn the_second_ctrl_c_leaves_at_once_and_kubeadm_carries_on(lab: &Lab) {
    lab.on("w1", &format!("iptables -I {HIDE_KUBELET}"));
    let mut apply = Apply::start(lab);
    apply.wait_for_step("w1", "join", "running");
    let find = "pgrep -f '^kubeadm join --config'";
    let kubeadm = wait_for("kubeadm to start", 60, || lab.try_on("w1", find).result());

    apply.press_ctrl_c("stopping at the next safe point");
    let pressed = Instant::now();
    apply.press_ctrl_c("leaving at once");
    apply.assert_ends_with(130);
    assert_within(SECOND_CTRL_C_LEAVES_WITHIN, "leaving", pressed.elapsed());

    assert_eq!(lab.on("w1", find), kubeadm);
    lab.on("w1", &format!("iptables -D {HIDE_KUBELET}"));
    lab.wait_for_ready_nodes(&HOSTS);
}

/// Runs the product, which must succeed, while one client calls the API and another a Service.
#[track_caller]
fn with_clients(lab: &Lab, command: &[&str]) -> Outcome {
    let (api, web) = (Client::of_api(lab, &format!("{VIP}:8443")), Client::of_web(lab));
    let run = lab.keelwright(&[command, &["--yes", "--json"]].concat()).assert_success();
    let outages = [
        ("the API's", API_IS_BACK_WITHIN, api.longest_outage()),
        ("the Service's", SERVICE_IS_BACK_WITHIN, web.longest_outage()),
    ];
    for (whose, limit, Outage { length, began, failures }) in outages {
        let events = run.events();
        let last = events.iter().rfind(|it| it["kind"] == "progress" && time_of(it) <= began);
        let after = last.map_or(String::new(), |it| {
            format!(
                ", {:.1} s into {} on {}",
                began.duration_since(time_of(it)).as_secs_f32(),
                it["message"],
                it["host"]
            )
        });
        failures.iter().for_each(|failure| println!("  {failure}"));
        assert_within(limit, &format!("{whose} longest outage{after}"), length);
    }
    run
}

fn every_api_server_is_upgraded_before_any_kubelet(lab: &Lab) {
    lab.ask_for_the_upgrade();
    let run = with_clients(lab, &["upgrade"]);
    assert_runs(lab, NEW, &[]);
    let mut phases: Vec<Value> = run
        .events()
        .into_iter()
        .filter(|it| it["status"] == "changed")
        .map(|it| it["phase"].clone())
        .collect();
    phases.dedup();
    assert_eq!(phases[..4], ["prepare", "etcd", "control-plane", "nodes"]);
}

fn every_certificate_is_renewed_and_what_reads_it_restarts(lab: &Lab) {
    let readers = || {
        lab.on("cp2", "pgrep '^(etcd|kubelet|kube-(api|con|sch))'")
            .lines()
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let (old, processes, kubeconfig) = (leaves(lab), readers(), lab.read(".keelwright/kubeconfig"));
    with_clients(lab, &["certs", "renew"]);
    let new = leaves(lab);
    assert!(
        old.len() > 30 && old.iter().zip(&new).all(|(old, new)| old.0 == new.0 && old.1 < new.1),
        "{old:?}\n{new:?}"
    );
    assert!(processes.len() == 5 && readers().iter().all(|process| !processes.contains(process)));
    assert_ne!(lab.read(".keelwright/kubeconfig"), kubeconfig);
}

fn every_host_is_rebooted_and_the_vips_holder_last(lab: &Lab) {
    let boots = || HOSTS.map(|host| lab.on(host, "cat /proc/sys/kernel/random/boot_id"));
    let (before, holder) = (boots(), lab.holders_of(VIP));
    let run = with_clients(lab, &["reboot"]);
    assert_eq!(order_of(&run, "reboot").last(), holder.first());
    assert!(boots().iter().all(|boot| !before.contains(boot)));
    assert_runs(lab, NEW, &[]);
}

fn losing_the_holder_of_the_vip_costs_seconds(lab: &Lab) {
    let holder = lab.holders_of(VIP).pop().expect("a host holds the VIP");
    let cut = Instant::now();
    lab.stop(&holder);
    wait_until("the API to answer again", 60, || lab.api_answers(&format!("{VIP}:8443")));
    assert_within(VIP_MOVES_WITHIN, "the API's outage", cut.elapsed());
}
