//! One cluster from an interrupted install to the replacement of its first control plane.
//!
//! The stages build on each other, as a cluster for each would cost minutes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::{fs, thread};

use serde_json::json;

use super::{assert_one_tidy_cluster, etcdctl};
use crate::support::{Apply, Lab, VIP, wait_for, wait_until};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const PLANE: [&str; 2] = ["kube_control_plane", "etcd"];
/// kubeadm waits for the scheduler, so with this it outlasts one run and the wait for that run's lock.
const HIDE_SCHEDULER: &str = "INPUT -p tcp --dport 10259 -j REJECT";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_cluster_grows_shrinks_and_outlives_its_first_control_plane() {
    let lab = Lab::up("--control-planes 1 --workers 0 --spare 3");
    lab.stages(&[
        ("one Ctrl-C", the_first_ctrl_c_lets_running_steps_end_and_starts_no_other),
        ("an abandoned init", an_init_that_outlives_its_run_is_waited_for_and_kept),
        ("a new worker", a_worker_joins_and_nothing_restarts),
        ("another inventory", a_worker_is_not_reset_from_an_inventory_whose_control_plane_is_bare),
        ("a VIP", the_direct_endpoint_moves_to_a_vip_under_a_workload),
        ("a drain", a_drain_keeps_within_the_disruption_budget),
        ("an outage", an_outage_is_never_installed_over),
        ("three control planes", one_control_plane_grows_to_three_without_an_outage),
    ]);
    lab.slow_stages(&[
        ("half a join", a_join_cut_short_is_finished_and_its_healthy_member_is_left_running),
        ("a dead control plane", the_first_control_plane_dies_and_is_removed),
        ("its replacement", a_replacement_joins_after_an_interruption_and_a_lost_lock),
        ("the VIP's holder", the_holder_of_the_vip_leaves),
    ]);
}

/// Calls `meanwhile` with the run's process id once it has begun its steps. Gives its status and events.
fn during_apply(lab: &Lab, more: &[&str], meanwhile: impl FnOnce(u32)) -> (Option<i32>, String) {
    let mut command = lab.product(&[&["apply", "--yes", "--json"], more].concat());
    let mut run = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut story: Vec<String> =
        lines.by_ref().take_while(|line| !line.contains(r#""phase":"prepare""#)).collect();
    let rest = thread::spawn(|| lines.collect::<Vec<_>>());
    meanwhile(run.id());
    story.extend(rest.join().unwrap());
    (run.wait().unwrap().code(), story.join("\n"))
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
    assert_eq!(lab.on("cp1", "systemctl list-units --no-legend 'keelwright-job-*'; dpkg --audit"), "");
    lab.on("cp1", "grep -q released /run/keelwright/lock");
}

fn an_init_that_outlives_its_run_is_waited_for_and_kept(lab: &Lab) {
    lab.on("cp1", &format!("iptables -I {HIDE_SCHEDULER}"));
    let mut apply = Apply::start(lab);
    apply.wait_for_step("cp1", "init", "running");
    let find = "pgrep -f '^kubeadm init --config'";
    let kubeadm = wait_for("kubeadm to start", 60, || lab.try_on("cp1", find).result());
    apply.press_ctrl_c("stopping at the next safe point");
    apply.press_ctrl_c("leaving at once");
    apply.assert_ends_with(130);

    let mut apply = Apply::start(lab);
    apply.wait_for_step("cp1", "earlier-kubeadm", "running");
    assert_eq!(lab.on("cp1", find), kubeadm);
    let identity = "cat /etc/kubernetes/pki/ca.crt; pidof kube-apiserver";
    let control_plane = wait_for("the API server", 60, || lab.try_on("cp1", identity).result());
    lab.on("cp1", &format!("iptables -D {HIDE_SCHEDULER}"));
    apply.assert_ends_with(0);
    assert_eq!(apply.wait_for_step("cp1", "earlier-kubeadm", "already-done")["message"], "it ended");
    assert_eq!(lab.on("cp1", identity), control_plane, "{}", apply.story());
    assert_one_tidy_cluster(lab, &["cp1"]);
    lab.kubectl(&["create", "configmap", "precious", "--from-literal=written=beforehand"]);
}

fn a_worker_joins_and_nothing_restarts(lab: &Lab) {
    fs::remove_dir_all(lab.path(".keelwright")).unwrap();
    let before = lab.cluster_processes("cp1");
    lab.add_host("spare3", &["kube_node"]);
    // A difference on the old node must not ride along.
    let drift = r#"{"kubelet_max_pods": 90}"#;
    let (status, story) = during_apply(lab, &["-e", drift], |pid| {
        lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions(&format!("pid {pid}"));
    });
    assert!(status == Some(0) && story.contains("drift-deferred"), "{story}");
    assert_eq!(lab.cluster_processes("cp1"), before);
    assert_one_tidy_cluster(lab, &["cp1", "spare3"]);
    assert!(lab.get(&["node", "spare3"])["spec"]["taints"].is_null());
}

fn a_worker_is_not_reset_from_an_inventory_whose_control_plane_is_bare(lab: &Lab) {
    let inventory = lab.read("hosts.yaml");
    lab.remove_host("cp1");
    lab.add_host("spare1", &PLANE);
    lab.keelwright(&["reset", "--yes"]).assert_status(1).assert_mentions("kubelet reaches an API server");
    lab.write("hosts.yaml", &inventory);
}

fn the_direct_endpoint_moves_to_a_vip_under_a_workload(lab: &Lab) {
    lab.set_variable("keelwright_endpoint_mode", "haproxy");
    lab.set_variable("loadbalancer_apiserver", json!({"address": VIP, "port": 8443}));
    let old = format!("{}:6443", lab.address("cp1"));
    lab.without_a_restart("spare3", || lab.without_an_outage(&old, || lab.apply()));
    lab.assert_uses_endpoint(&["cp1", "spare3"], &format!("{VIP}:8443"));
}

fn a_drain_keeps_within_the_disruption_budget(lab: &Lab) {
    let pod = lab.start_pod("spare3", "exec sleep 600");
    lab.kubectl(&["create", "pdb", "keep", &format!("--selector=run={pod}"), "--min-available=1"]);
    lab.keelwright(&["remove", "spare3", "--yes", "--drain-timeout", "3"])
        .assert_status(1)
        .assert_mentions(&pod);
    assert_eq!(lab.get(&["pod", &pod])["status"]["phase"], "Running");
    assert!(lab.get(&["node", "spare3"])["spec"]["unschedulable"].is_null());

    lab.kubectl(&["delete", "pdb", "keep"]);
    lab.keelwright(&["remove", "spare3", "--yes"]).assert_success();
    assert_eq!(lab.kubectl(&["get", "nodes", "-o=name"]), "node/cp1");
    assert_eq!(lab.cluster_processes("spare3"), [""; 0]);
    assert!(!lab.read("hosts.yaml").contains("spare3"));
    lab.keelwright(&["remove", "cp1", "--yes"]).assert_status(1).assert_mentions("remove-last-control-plane");
}

fn an_outage_is_never_installed_over(lab: &Lab) {
    for host in ["spare1", "spare2"] {
        lab.add_host(host, &PLANE);
    }
    lab.set_group("kube_control_plane", &["spare1", "spare2", "cp1"]);
    lab.on("cp1", &format!("mv {MANIFEST} /root; kill -KILL $(pidof kube-apiserver)"));
    let before = ["cp1", "spare1"].map(|host| lab.files(host));
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("cluster-down");
    lab.assert_files_unchanged("cp1", &before[0]);

    lab.on("cp1", &format!("mv /root/kube-apiserver.yaml {MANIFEST}"));
    lab.stop("cp1");
    lab.keelwright(&["apply", "--yes", "--limit", "spare1"])
        .assert_status(1)
        .assert_mentions("bootstrap-withheld");
    lab.assert_files_unchanged("spare1", &before[1]);
    lab.start("cp1");
    wait_until("the API to be back", 180, || lab.api_answers(&format!("{VIP}:8443")));
}

fn one_control_plane_grows_to_three_without_an_outage(lab: &Lab) {
    // A learner that never started, as a join that failed leaves it.
    etcdctl(
        lab,
        "cp1",
        &format!("member add never --learner --peer-urls https://{}:2380", lab.address("spare2")),
    );
    lab.without_a_restart("cp1", || lab.without_an_outage(&format!("{VIP}:8443"), || lab.apply()))
        .assert_mentions("cleared away");
    assert_one_tidy_cluster(lab, &["cp1", "spare1", "spare2"]);
    lab.on("cp1", "ls /var/backups/keelwright/etcd-*.db");
}

/// As after a power cut between the member's promotion and kubelet's first contact with the API.
fn a_join_cut_short_is_finished_and_its_healthy_member_is_left_running(lab: &Lab) {
    let member = lab.on("spare2", "pidof etcd");
    lab.on(
        "spare2",
        "systemctl stop kubelet; rm /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client*",
    );
    lab.kubectl(&["delete", "node", "spare2"]);
    lab.apply().assert_mentions("join-unfinished");
    assert_eq!(lab.on("spare2", "pidof etcd"), member);
    assert_one_tidy_cluster(lab, &["cp1", "spare1", "spare2"]);
}

fn the_first_control_plane_dies_and_is_removed(lab: &Lab) {
    lab.stop("cp1");
    // Each command below waits for it.
    lab.set_host_variable("cp1", "ansible_timeout", 1);
    wait_for("the others to carry on", 60, || {
        lab.try_kubectl(&["get", "nodes", "--request-timeout=3s"]).result()
    });
    lab.keelwright(&["remove", "spare1", "--yes"]).assert_status(1).assert_mentions("etcd-quorum");
    lab.keelwright(&["remove", "cp1", "--yes"]).assert_status(2).assert_mentions("--powered-off");
    lab.keelwright(&["remove", "cp1", "--yes", "--powered-off"]).assert_success();
    let dead = lab.address("cp1");
    lab.on(
        "spare1",
        &format!("! grep -F {dead} /etc/keelwright/haproxy.cfg /etc/keelwright/keepalived.conf"),
    );
}

fn a_replacement_joins_after_an_interruption_and_a_lost_lock(lab: &Lab) {
    lab.add_host("spare3", &PLANE);
    let (status, story) = during_apply(lab, &[], |pid| {
        assert!(Command::new("kill").args(["-INT", &pid.to_string()]).status().unwrap().success());
    });
    assert!(status == Some(130) && story.contains("stopped at a safe point"), "{story}");

    let steal = "echo \"other $(($(cut -d . -f 1 /proc/uptime) + 8)) somebody\" >/run/keelwright/lock";
    let (status, story) = during_apply(lab, &[], |_| drop(lab.on("spare1", steal)));
    assert!(status == Some(1) && story.contains("lock-lost"), "{story}");

    lab.apply();
    assert_one_tidy_cluster(lab, &["spare1", "spare2", "spare3"]);
    assert_eq!(lab.get(&["configmap", "precious"])["data"]["written"], "beforehand");
}

fn the_holder_of_the_vip_leaves(lab: &Lab) {
    let holder = lab.holders_of(VIP).remove(0);
    lab.keelwright(&["remove", &holder, "--yes"]).assert_success();
    let rest: Vec<&str> = ["spare1", "spare2", "spare3"].into_iter().filter(|host| *host != holder).collect();
    assert_one_tidy_cluster(lab, &rest);
    assert!(matches!(&lab.holders_of(VIP)[..], [now] if *now != holder));
}
