//! Runs that are cut short by the operator or by the network. One cluster serves them all.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::scale::assert_one_tidy_cluster;
use crate::support::{Lab, wait_for};

/// 25 s of keep-alives without an answer, one new login that times out after 10 s, and some slack.
const SILENCE_IS_NAMED_WITHIN: Duration = Duration::from_secs(45);
/// The host drops whatever it would send to the jump host, so nothing resets the connection.
const BLACK_HOLE: &str = "blackhole 10.77.0.1/32";
/// kubeadm waits for the scheduler, so with this it outlasts one run and the wait for that run's lock.
const HIDE_SCHEDULER: &str = "INPUT -p tcp --dport 10259 -j REJECT";

/// An `apply` that is under way.
struct Apply {
    process: Child,
    output: std::io::Lines<BufReader<ChildStdout>>,
    events: Vec<Value>,
}

impl Apply {
    fn start(lab: &Lab) -> Self {
        let mut command = lab.product(&["apply", "--yes", "--json"]);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        Self { process, output, events: Vec::new() }
    }

    /// The event, which may have come already.
    #[track_caller]
    fn wait_for_step(&mut self, host: &str, step: &str, status: &str) -> Value {
        let is_it =
            |event: &&Value| event["host"] == host && event["step"] == step && event["status"] == status;
        loop {
            if let Some(event) = self.events.iter().find(is_it) {
                return event.clone();
            }
            assert!(self.read_event(), "expected {step} {status} on {host}:\n{}", self.story());
        }
    }

    fn read_event(&mut self) -> bool {
        let event = self.output.next().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        event.map(|event| self.events.push(event)).is_some()
    }

    /// Waits for the answer, as two signals that come together count as one.
    #[track_caller]
    fn press_ctrl_c(&mut self, answer: &str) {
        kill_process(Pid::from_child(&self.process), Signal::INT).unwrap();
        let mut said = BufReader::new(self.process.stderr.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains(answer)), "expected {answer:?}");
    }

    #[track_caller]
    fn assert_ends_with(&mut self, status: i32) {
        while self.read_event() {}
        assert_eq!(self.process.wait().unwrap().code(), Some(status), "{}", self.story());
    }

    fn steps_that_were(&self, status: &str) -> Vec<String> {
        let events = self.events.iter().filter(|event| event["kind"] == "step" && event["status"] == status);
        events.map(|event| format!("{} {}", event["host"], event["step"]).replace('"', "")).collect()
    }

    fn story(&self) -> String {
        self.events.iter().map(|event| format!("{event}\n")).collect()
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn an_install_outlives_ctrl_c_and_a_silent_link_and_an_unlisted_node_can_be_removed() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    the_first_ctrl_c_lets_running_steps_end_and_starts_no_other(&lab);

    lab.on("cp1", &format!("iptables -I {HIDE_SCHEDULER}"));
    let mut apply = Apply::start(&lab);
    apply.wait_for_step("w1", "runtime", "running");
    lab.on("w1", &format!("ip route add {BLACK_HOLE}"));
    let silent_since = jiff::Timestamp::now();
    apply.wait_for_step("cp1", "init", "running");
    let find = "pgrep -f '^kubeadm init --config'";
    let kubeadm = wait_for("kubeadm to start", 30, || lab.try_on("cp1", find).result());
    the_silent_host_is_named(&mut apply, silent_since);
    lab.on("w1", &format!("ip route delete {BLACK_HOLE}"));
    the_second_ctrl_c_leaves_at_once(apply);

    let mut apply = Apply::start(&lab);
    apply.wait_for_step("cp1", "earlier-kubeadm", "running");
    assert_eq!(lab.on("cp1", find), kubeadm);
    let identity = "cat /etc/kubernetes/pki/ca.crt; pidof kube-apiserver";
    let control_plane = wait_for("the API server", 60, || lab.try_on("cp1", identity).result());
    lab.on("cp1", &format!("iptables -D {HIDE_SCHEDULER}"));
    apply.assert_ends_with(0);
    assert_eq!(apply.wait_for_step("cp1", "earlier-kubeadm", "already-done")["message"], "it ended");
    assert_eq!(lab.on("cp1", identity), control_plane, "{}", apply.story());
    assert_one_tidy_cluster(&lab, &["cp1", "w1"]);

    a_node_that_the_inventory_no_longer_lists_is_left_alone_until_it_is_removed(&lab);
}

fn the_first_ctrl_c_lets_running_steps_end_and_starts_no_other(lab: &Lab) {
    let mut apply = Apply::start(lab);
    apply.wait_for_step("cp1", "binaries", "running");
    apply.press_ctrl_c("stopping at the next safe point");
    apply.assert_ends_with(130);
    let (changed, story) = (apply.steps_that_were("changed"), apply.story());
    assert!(changed.contains(&"cp1 packages".to_owned()), "{story}");
    assert!(apply.steps_that_were("cancelled").contains(&"cp1 init".to_owned()), "{story}");
    assert_eq!(apply.steps_that_were("failed"), [""; 0], "{story}");
    assert_eq!(apply.events.last().unwrap()["status"], "interrupted");
    for host in ["cp1", "w1"] {
        assert_eq!(lab.on(host, "systemctl list-units --no-legend 'keelwright-job-*'; dpkg --audit"), "");
        lab.on(host, "grep -q released /run/keelwright/lock");
    }
}

fn the_silent_host_is_named(apply: &mut Apply, since: jiff::Timestamp) {
    let is_failure = |event: &&Value| event["status"] == "failed";
    while !apply.events.iter().any(|event| is_failure(&event)) {
        assert!(apply.read_event(), "{}", apply.story());
    }
    let event = apply.events.iter().find(is_failure).unwrap();
    let id = event["failure"]["id"].as_str().unwrap();
    assert!(event["host"] == "w1" && ["ssh-lost", "ssh-unreachable"].contains(&id), "{event}");
    let taken = event["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().duration_since(since);
    eprintln!("{id} after {taken:#}");
    assert!(taken.unsigned_abs() < SILENCE_IS_NAMED_WITHIN, "named after {taken:#}");
}

fn the_second_ctrl_c_leaves_at_once(mut apply: Apply) {
    apply.press_ctrl_c("stopping at the next safe point");
    let pressed = Instant::now();
    apply.press_ctrl_c("leaving at once");
    apply.assert_ends_with(130);
    assert!(pressed.elapsed() < Duration::from_secs(3), "left after {:?}", pressed.elapsed());
}

fn a_node_that_the_inventory_no_longer_lists_is_left_alone_until_it_is_removed(lab: &Lab) {
    lab.remove_host("w1");
    lab.set_group("kube_node", &["cp1"]);
    let (inventory, logins) = (lab.read("hosts.yaml"), "journalctl --unit ssh | grep -c Accepted");
    let logins_before = lab.on("w1", logins);
    lab.apply().assert_mentions("node-not-in-inventory");
    lab.wait_for_ready_nodes(&["cp1", "w1"]);

    let pod = lab.start_pod("w1", "exec sleep 600");
    lab.keelwright(&["remove", "w1", "--yes"]).assert_success().assert_mentions("removed w1");
    assert_eq!(lab.kubectl(&["get", "nodes", "-o=name"]), "node/cp1");
    assert_eq!(lab.kubectl(&["get", "pod", &pod, "--ignore-not-found"]), "");
    assert_eq!((lab.read("hosts.yaml"), lab.on("w1", logins)), (inventory, logins_before));
}
