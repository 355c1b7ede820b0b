//! A measurement, not a test: `cargo test --release --lib key_to_frame -- --ignored --nocapture`.
//!
//! Each time covers the key's edit, reading and checking the files again, and drawing the frame.

use std::time::{Duration, Instant};

use super::*;

const FLEET: usize = 1000;

const NODE_VARS: &str = "\
kubelet_max_pods: 60
node_labels:
  example.com/pool: general
  topology.kubernetes.io/region: north
";

/// Laid out as Kubespray's inventory builder does, with three addresses a host.
fn fleet() -> Wizard {
    let host = |n: usize| {
        let address = format!("198.18.{}.{}", n / 250, n % 250 + 1);
        format!("    n{n}:\n      ansible_host: {address}\n      ip: {address}\n      access_ip: {address}\n")
    };
    let group = |name: &str, hosts: std::ops::Range<usize>| {
        format!(
            "    {name}:\n      hosts:\n{}",
            hosts.map(|n| format!("        n{n}:\n")).collect::<String>()
        )
    };
    let hosts = format!(
        "all:\n  hosts:\n{}  children:\n{}{}{}",
        (0..FLEET).map(host).collect::<String>(),
        group("kube_control_plane", 0..3),
        group("etcd", 0..3),
        group("kube_node", 3..FLEET)
    );
    let vars = format!("{VARS}kube_pods_subnet: 10.128.0.0/12\n");
    let texts = [("hosts.yaml", &*hosts), (VARS_FILE, &vars), ("group_vars/kube_node.yml", NODE_VARS)];
    Wizard::open(Workspace::from_texts(&texts), false, None)
}

/// `edits` says that every key must lead to new files that parse, and so to a whole validation.
fn measure(what: &str, opening: &str, keys: &str, edits: bool, count: usize) {
    let (mut wizard, mut terminal) = (fleet(), Terminal::new(TestBackend::new(140, 40)).unwrap());
    wizard.press(opening);
    let time = |key| {
        let texts = |wizard: &Wizard| wizard.file("hosts.yaml") + &wizard.file(VARS_FILE);
        let old = texts(&wizard);
        let began = Instant::now();
        wizard.press(key);
        terminal.draw(|frame| view::draw(&wizard.app, frame)).unwrap();
        let took = began.elapsed();
        let validated = texts(&wizard) != old && !wizard.app.document.is_broken();
        assert_eq!(validated, edits, "{what}, {key}:\n{}", wizard.screen());
        took
    };
    let mut times: Vec<Duration> = keys.split(' ').cycle().take(count).map(time).collect();
    times.sort();
    println!("{what}: median {:.1?}, 99th percentile {:.1?}", times[count / 2], times[count * 99 / 100]);
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn key_to_frame_with_a_thousand_hosts() {
    let count = if cfg!(debug_assertions) { 12 } else { 400 };
    // No key brings a field back to the value that it had, for which the old findings would serve.
    for (what, opening, keys, edits) in [
        ("moving in the host table", "1", "j", false),
        ("filtering the host table", "/", "n 1 backspace backspace", false),
        ("typing in a cluster's field", "2 enter x", "1 backspace 2 backspace", true),
        ("typing in a host's field", "enter enter 1", "1 backspace 2 backspace", true),
        ("typing in the hosts file", "e down end", "1 backspace", true),
    ] {
        measure(what, opening, keys, edits, count);
    }
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn a_role_for_a_thousand_hosts_at_once() {
    measure("giving and taking the worker role", "1 *", "W", true, 10);
}
