//! A measurement, not a test: `cargo test --release --lib key_to_frame -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use super::*;

const FLEET: usize = 1000;

fn fleet() -> Wizard {
    let host = |n: usize| {
        format!(
            "    n{n}:\n      ansible_host: 198.18.{0}.{1}\n      ip: 198.18.{0}.{1}\n",
            n / 250,
            n % 250 + 1
        )
    };
    let group = |name: &str, hosts: std::ops::Range<usize>| {
        format!("{name}:\n  hosts:\n{}", hosts.map(host).collect::<String>())
    };
    let hosts = group("kube_control_plane", 0..3) + &group("kube_node", 3..FLEET);
    let vars = format!("{VARS}kube_pods_subnet: 10.128.0.0/12\n");
    Wizard::open(Workspace::from_texts(&[("hosts.yaml", &hosts), (VARS_FILE, &vars)]), false, None)
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn key_to_frame_with_a_thousand_hosts() {
    let cases = [
        ("moving in the host table", "1", "j"),
        ("filtering the host table", "/", "n 1 backspace backspace"),
        ("typing in a cluster's field", "4 j enter", "backspace 1 backspace 2"),
        ("typing in a host's field", "enter enter", "1 backspace 2 backspace"),
        ("typing in the hosts file", "e down", "1 backspace"),
    ];
    for (what, opening, keys) in cases {
        let (mut wizard, mut terminal) = (fleet(), Terminal::new(TestBackend::new(140, 40)).unwrap());
        wizard.press(opening);
        let time = |key| {
            let began = Instant::now();
            wizard.press(key);
            terminal.draw(|frame| view::draw(&wizard.app, frame)).unwrap();
            began.elapsed()
        };
        let keys_timed = if cfg!(debug_assertions) { 12 } else { 400 };
        let mut times: Vec<Duration> = keys.split(' ').cycle().take(keys_timed).map(time).collect();
        times.sort();
        println!(
            "{what}: median {:.1?}, 99th percentile {:.1?}",
            times[keys_timed / 2],
            times[keys_timed * 99 / 100]
        );
    }
}
