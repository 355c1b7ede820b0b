//! A measurement, not a test: `cargo test --release --lib key_to_frame -- --ignored --nocapture`.
//!
//! The frame shows the key's effect. Reading and checking the files follows it, on another thread; that time is
//! printed too, and so is the time for which taking in its result would keep a further key waiting.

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

/// `edits` says that the keys must lead to new files that parse, and so to whole validations.
fn measure(what: &str, opening: &str, keys: &str, edits: bool, count: usize) -> Duration {
    let (mut wizard, mut terminal) = (fleet(), Terminal::new(TestBackend::new(140, 40)).unwrap());
    wizard.press(opening).reads_at_once = false;
    let (mut frames, mut checks, mut waits, mut validations) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for key in keys.split(' ').cycle().take(count) {
        let texts = |wizard: &Wizard| wizard.file("hosts.yaml") + &wizard.file(VARS_FILE);
        let old = texts(&wizard);
        let mut until_frame = |wizard: &mut Wizard, act: &dyn Fn(&mut Wizard)| {
            let began = Instant::now();
            act(wizard);
            terminal.draw(|frame| view::draw(&wizard.app, frame)).unwrap();
            began.elapsed()
        };
        frames.push(until_frame(&mut wizard, &|wizard| _ = wizard.press(key)));
        let began = Instant::now();
        wizard.app.pending.iter().for_each(|pending| drop(pending.draft.read()));
        checks.push(began.elapsed());
        waits.push(until_frame(&mut wizard, &|wizard| _ = wizard.read()));
        validations += usize::from(texts(&wizard) != old && !wizard.app.document.is_broken());
    }
    assert_eq!(validations >= count / 8, edits, "{what}:\n{}", wizard.screen());
    let [frames, checks, waits] = [frames, checks, waits].map(|mut times| {
        times.sort();
        (times[count / 2], times[count * 99 / 100])
    });
    println!("{what:32} frame {frames:.1?}  checks {checks:.1?}  their frame {waits:.1?}");
    frames.1
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn key_to_frame_with_a_thousand_hosts() {
    let count = if cfg!(debug_assertions) { 16 } else { 400 };
    println!("(median, 99th percentile)");
    // No key brings a field back to the value that it had, for which the old findings would serve.
    let kinds = [
        ("moving in the host table", "1", "j", false),
        ("filtering the host table", "/", "n 1 backspace backspace", false),
        ("searching the settings", ":", "a u d backspace backspace backspace", false),
        ("typing in a cluster's field", "2 enter x", "1 backspace 2 backspace", true),
        ("typing in a host's field", "enter enter 1", "1 backspace 2 backspace", true),
        ("typing in the hosts file", "e down end", "1 backspace", true),
        ("typing a label", "G L a a = b", "1 backspace 2 backspace", true),
        ("typing a label for all hosts", "* L a a = b", "1 backspace 2 backspace", true),
        ("changing a choice", "2 G", "right", true),
        ("toggling a host's role", "G", "W", true),
        ("toggling a role of all hosts", "1 *", "W", true),
        ("removing a host, and undoing", "G", "d u", true),
        ("adding a host, and undoing", "1", "a x enter u", true),
        ("renaming a host, and undoing", "G", "N x enter u", true),
    ];
    let worst = kinds
        .map(|(what, opening, keys, edits)| measure(what, opening, keys, edits, count))
        .into_iter()
        .max();
    println!("the worst 99th percentile to the frame is {:.1?}", worst.unwrap());
}
