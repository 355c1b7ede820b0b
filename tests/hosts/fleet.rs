//! What keeps a fleet fast: each file crosses the jump host's link once, and a join leaves the old workers alone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::day_two::UPGRADABLE;
use crate::support::{Apply, Lab, start_firewalls};

const BLOCK: &str = "INPUT -p tcp --dport 10250 -j DROP";

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn files_spread_past_a_firewall_and_a_dead_seed_and_a_join_logs_in_to_few_hosts() {
    Lab::up("--control-planes 1 --workers 3 --spare 3").stages(&[
        ("an install", one_host_is_pushed_to_and_so_is_one_that_no_other_reaches),
        ("a dead seed", the_others_outlive_their_seed_and_no_old_worker_but_a_neighbour_is_logged_in_to),
        ("a clone", a_clone_of_a_worker_that_would_be_spared_is_found),
        ("half an upgrade", a_join_is_refused_while_an_upgrade_is_unfinished),
    ]);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn an_upgrade_behind_configured_firewalls_pushes_each_file_once_and_leaves_no_port_open() {
    let lab = Lab::up(&format!("--control-planes 1 --workers 3 {UPGRADABLE}"));
    // A running node keeps copies only if its disk has room, and this machine's may not.
    for host in lab.hosts() {
        lab.on(&host, "mount --mkdir=700 -t tmpfs -o size=8G,mode=700 tmpfs /var/lib/keelwright");
    }
    // Two of each, so that one of each receives, whichever host is pushed to.
    start_firewalls(&lab, "cp1", "w1");
    start_firewalls(&lab, "w2", "w3");
    lab.set_variable("keelwright_firewall", "configure");
    lab.apply();
    lab.ask_for_the_upgrade();

    let upgrade = lab.keelwright(&["upgrade", "--yes", "--json"]).assert_success();

    assert_eq!(hosts_that_said(&upgrade.events(), "pushing kubelet").len(), 1, "{upgrade}");
    assert_eq!(hosts_that_said(&upgrade.events(), "taking kubelet").len(), 3, "{upgrade}");
    for (hosts, list) in [(["cp1", "w2"], "nft list table inet firewalld"), (["w1", "w3"], "iptables -S")] {
        for rules in hosts.map(|host| lab.on(host, list)) {
            assert!(rules.contains("10250") && !rules.contains("10251"), "{rules}");
        }
    }
}

/// The hosts with a line of progress that begins so.
pub fn hosts_that_said(events: &[Value], start: &str) -> Vec<String> {
    let said =
        events.iter().filter(|event| event["message"].as_str().is_some_and(|it| it.starts_with(start)));
    BTreeSet::from_iter(said.map(|event| event["host"].as_str().unwrap().to_owned())).into_iter().collect()
}

fn one_host_is_pushed_to_and_so_is_one_that_no_other_reaches(lab: &Lab) {
    lab.install_packages("w2", "iptables");
    let mut apply = Apply::start(lab);
    // The checks would refuse it.
    apply.wait_for_step("cp1", "binaries", "running");
    lab.on("w2", &format!("iptables -I {BLOCK}"));
    apply.wait_for_step("w2", "node-binaries", "changed");
    lab.on("w2", &format!("iptables -D {BLOCK}"));
    apply.assert_ends_with(0);

    assert_eq!(hosts_that_said(&apply.events, "pushing kubeadm"), ["cp1", "w2"], "{}", apply.story());
    let digest = format!("sha256:{}", lab.on("w3", "sha256sum </usr/local/bin/kubelet | cut -c 1-64"));
    assert_eq!(lab.variable("kubelet_binary_checksum"), digest);
    for host in ["cp1", "w1", "w2", "w3"] {
        lab.on(host, "test ! -e /var/lib/keelwright/shared && ! pgrep -f '^systemd-socket-activate'");
    }
}

fn logins(lab: &Lab) -> [String; 3] {
    ["w1", "w2", "w3"].map(|host| lab.on(host, "journalctl --unit ssh | grep -c Accepted"))
}

fn the_others_outlive_their_seed_and_no_old_worker_but_a_neighbour_is_logged_in_to(lab: &Lab) {
    let spares = ["spare1", "spare2"];
    spares.iter().for_each(|host| lab.add_host(host, &["kube_node"]));
    let before = logins(lab);
    // As on a cluster from a release that kept none.
    lab.on("cp1", "rm /var/lib/keelwright/archives/containerd.tar.gz");
    lab.set_link("ssh:40mbit");
    let mut apply = Apply::start(lab);
    let seed = loop {
        assert!(apply.read_event(), "{}", apply.story());
        if let Some(host) = hosts_that_said(&apply.events, "pushing containerd").pop() {
            break host;
        }
    };
    lab.stop(&seed);
    lab.set_link("off");
    let (died, other) = (Instant::now(), spares.into_iter().find(|host| *host != seed).unwrap());
    apply.wait_for_progress(other, "binaries", "pushing containerd");
    assert!(died.elapsed() < Duration::from_secs(30), "{}", apply.story());
    apply.assert_ends_with(1);

    lab.wait_for_ready_nodes(&["cp1", other, "w1", "w2", "w3"]);
    for push in ["pushing kubelet", "pushing cni-plugins"] {
        assert_eq!(hosts_that_said(&apply.events, push), [""; 0], "the control plane has it");
    }
    let after = logins(lab);
    assert!(after[..2] == before[..2] && after[2] != before[2], "{before:?} {after:?}");
    lab.remove_host(&seed);
}

fn a_clone_of_a_worker_that_would_be_spared_is_found(lab: &Lab) {
    lab.on("spare3", &format!("echo {} >/etc/machine-id", lab.on("w1", "cat /etc/machine-id")));
    lab.add_host("spare3", &["kube_node"]);
    let asked = lab.keelwright(&["apply"]).assert_status(2);
    asked.assert_mentions("w1, spare3: these hosts were cloned");
}

fn a_join_is_refused_while_an_upgrade_is_unfinished(lab: &Lab) {
    let ahead = r#"for name in kube-{apiserver,controller-manager,scheduler}; do
        ctr -n k8s.io images tag registry.k8s.io/$name:v1.34.{3,4}
        sed -i s/:v1.34.3/:v1.34.4/ /etc/kubernetes/manifests/$name.yaml
    done
    until kubectl --kubeconfig /etc/kubernetes/admin.conf get pod -n kube-system kube-apiserver-cp1 \
        -o 'jsonpath={.spec.containers[0].image} {.status.containerStatuses[0].ready}' | grep -q '4 true'; do sleep 1; done"#;
    lab.on("cp1", ahead);
    lab.on("spare3", "systemd-id128 new >/etc/machine-id");
    let before = logins(lab);
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("`keelwright upgrade` finishes it");
    assert_eq!(logins(lab)[0], before[0]);
}
