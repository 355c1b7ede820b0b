//! One cluster from a failed first init to the replacement of its first control plane.
//!
//! The stages build on each other, as a cluster for each would cost minutes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use super::{assert_one_tidy_cluster, etcdctl};
use crate::support::{Lab, VIP, wait_for, wait_until};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const PLANE: [&str; 2] = ["kube_control_plane", "etcd"];

type Stage = fn(&Lab);

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_cluster_grows_shrinks_and_outlives_its_first_control_plane() {
    let lab = Lab::up("--control-planes 1 --workers 0 --spare 3");
    lab.set_variable("keelwright_endpoint_mode", "haproxy");
    lab.set_variable("loadbalancer_apiserver", json!({"address": VIP, "port": 8443}));
    let stages: [(&str, Stage); 9] = [
        ("a failed init", a_failed_init_is_not_taken_for_done),
        ("a new worker", a_worker_joins_and_nothing_restarts),
        ("a drain", a_drain_keeps_within_the_disruption_budget),
        ("an outage", an_outage_is_never_installed_over),
        ("three control planes", one_control_plane_grows_to_three_without_an_outage),
        ("half a join", a_join_cut_short_is_finished_and_its_healthy_member_is_left_running),
        ("a dead control plane", the_first_control_plane_dies_and_is_removed),
        ("its replacement", a_replacement_joins_after_an_interruption_and_a_lost_lock),
        ("the VIP's holder", the_holder_of_the_vip_leaves),
    ];
    for (name, stage) in stages {
        let began = Instant::now();
        stage(&lab);
        println!("{name}: {} s", began.elapsed().as_secs());
    }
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

fn a_failed_init_is_not_taken_for_done(lab: &Lab) {
    let broken = r#"{"kube_kubeadm_apiserver_extra_args": {"no-such-flag": "1"}}"#;
    lab.keelwright(&["apply", "--yes", "-e", broken]).assert_status(1).assert_mentions("no-such-flag");
    lab.on("cp1", "test -e /var/lib/kubelet/config.yaml");
    lab.keelwright(&["apply", "--yes", "--from", "token"]).assert_status(1).assert_mentions("phase-not-done");
    lab.apply().assert_mentions("init-unfinished");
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
    let done = AtomicBool::new(false);
    let (applied, longest_gap) = thread::scope(|scope| {
        let client = scope.spawn(|| {
            let (mut failing_since, mut longest) = (None, Duration::ZERO);
            while !done.load(Ordering::Relaxed) {
                let asked = Instant::now();
                if lab.try_jump(&format!("curl -fsk --max-time 10 https://{VIP}:8443/livez")).succeeded() {
                    failing_since = None;
                } else {
                    longest = longest.max(failing_since.get_or_insert(asked).elapsed());
                }
                thread::sleep(Duration::from_millis(500));
            }
            longest
        });
        let applied = lab.keelwright(&["apply", "--yes"]);
        done.store(true, Ordering::Relaxed);
        (applied, client.join().unwrap())
    });
    applied.assert_success().assert_mentions("cleared away");
    assert_eq!(longest_gap, Duration::ZERO);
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
