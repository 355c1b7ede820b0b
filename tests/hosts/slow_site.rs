//! An install over a poor link, from a registry that comes and goes, on hosts that allow one SSH session.
//!
//! The site has no VIP either, so each node has a proxy. With etcd on the worker, a control plane can be lost.

use std::time::{Duration, Instant};

use crate::support::{Apply, Lab};
use crate::topology::assert_worker_outlives_cp1;

const NODES: [&str; 3] = ["cp1", "cp2", "w1"];
/// Longer than a pull may stall, and than a lease on the lock lasts.
const A_WHILE: Duration = Duration::from_secs(65);
const REGISTRY_AWAY: &str = "OUTPUT -p tcp --dport 5000 -j REJECT --reject-with tcp-reset";

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_cluster_is_installed_over_a_poor_link_and_its_node_proxies_outlive_a_control_plane() {
    let lab = Lab::up("--control-planes 2 --workers 1 --link 1gbit");
    lab.set_group("etcd", &["w1"]);
    lab.remove_variable("keelwright_endpoint_mode");
    lab.remove_variable("loadbalancer_apiserver");
    lab.stages(&[
        ("install", an_install_outlasts_a_cut_upload_and_a_registry_that_is_slow_or_away_with_max_sessions_1),
        ("doctor", |lab| lab.assert_doctor_finds_nothing("cp1")),
        ("a power cut", a_proxy_on_each_node_outlives_a_control_plane),
    ]);
}

fn an_install_outlasts_a_cut_upload_and_a_registry_that_is_slow_or_away_with_max_sessions_1(lab: &Lab) {
    for host in NODES {
        lab.on(host, "echo 'MaxSessions 1' >/etc/ssh/sshd_config.d/strict.conf && systemctl reload ssh");
    }
    lab.install_packages("cp1", "iptables");
    lab.set_link("40mbit");
    // Holds up the scripts that run beside the upload, so that they are cut off too.
    lab.on(
        "cp1",
        "install -d -m 700 /run/keelwright; systemd-run --unit hold flock /run/keelwright sleep inf",
    );
    let mut apply = Apply::start(lab);

    apply.wait_for_progress("cp1", "binaries", " of ");
    // As after a connection that went silent, the old attempt keeps its file open.
    lab.on("cp1", "pkill -STOP -f '^tee -a .*/uploads/'");
    lab.on(
        "cp1",
        &format!("iptables -I {REGISTRY_AWAY}; until pgrep -f '^flock --shared'; do sleep 0.1; done"),
    );
    lab.on("cp1", r"ss -Htnp state established 'sport = :22' | grep -oP 'pid=\K[0-9]+' | xargs kill -KILL");
    apply.wait_for_progress("cp1", "binaries", "resuming after");
    lab.on(
        "cp1",
        "systemctl stop hold; ls -l /proc/$(pgrep -x --runstates T tee)/fd | grep 'uploads/.*deleted'",
    );
    lab.set_link("300mbit");

    apply.wait_for_step("w1", "binaries", "changed");
    lab.set_link("2mbit");
    apply.wait_for_progress("cp1", "images", "trying again");
    apply.wait_for_progress("w1", "images", " MB");
    let since = Instant::now();
    while since.elapsed() < A_WHILE {
        apply.wait_for_progress("w1", "images", " MB");
    }
    lab.on("cp1", &format!("iptables -D {REGISTRY_AWAY}"));
    lab.set_link("off");

    apply.assert_ends_with(0);
    let story = apply.story();
    let retries = |host: &str| {
        let on_host = story.lines().filter(|event| event.contains(&format!(r#""host":"{host}""#)));
        Vec::from_iter(on_host.filter(|event| event.contains("trying again")))
    };
    assert!((5..12).contains(&retries("cp1").len()), "{story}");
    // We never give up a pull that moves. The registry's kernel may, when the link's queue stays full.
    let cut_off = retries("w1");
    assert!(cut_off.len() <= 2 && cut_off.iter().all(|event| event.contains("reset by peer")), "{story}");
    assert_eq!(lab.on("cp1", "ls /var/lib/keelwright/uploads"), "");
    lab.wait_for_ready_nodes(&NODES);
    assert_eq!(lab.kubectl(&["get", "secrets", "-n", "kube-system", "-o=name"]), "", "a token is left");
}

fn a_proxy_on_each_node_outlives_a_control_plane(lab: &Lab) {
    assert!(lab.on("w1", "grep server: /etc/kubernetes/kubelet.conf").contains("https://127.0.0.1:"));
    assert_worker_outlives_cp1(lab);
}
