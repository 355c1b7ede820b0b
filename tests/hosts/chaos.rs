//! A seeded fault at a random moment of an install. One more `apply` must give a verified cluster.
//!
//! `KEELWRIGHT_FAULT_SEEDS="0 1 2"` chooses the cases. Any 21 seeds in a row meet every fault in every phase.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::Value;

use crate::scale::assert_one_tidy_cluster;
use crate::support::Lab;

/// Each phase, with how many milliseconds it lasts at least.
const PHASES: [(&str, u64); 7] = [
    ("prepare", 6000),
    ("etcd", 2000),
    ("endpoint", 1000),
    ("bootstrap", 14000),
    ("token", 300),
    ("join", 5000),
    ("verify", 4000),
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    CutSsh,
    Reboot,
}

#[derive(Debug)]
struct Case {
    phase: &'static str,
    fault: Fault,
    delay: Duration,
}

impl Case {
    fn of(seed: u64) -> Self {
        let (phase, length) = PHASES[(seed % 7) as usize];
        let fault = [Fault::Kill, Fault::CutSsh, Fault::Reboot][(seed % 3) as usize];
        let scattered = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        Self { phase, fault, delay: Duration::from_millis(scattered % length) }
    }

    /// The smallest cluster that has the phase. Only a control plane's join can leave a stray etcd member.
    fn lab(&self) -> Lab {
        let lab = Lab::up(match self.phase {
            "join" => "--control-planes 3 --workers 0",
            _ => "--control-planes 1 --workers 1",
        });
        match self.phase {
            "etcd" => lab.set_variable("etcd_deployment_type", "host"),
            "endpoint" => lab.set_variable("keelwright_endpoint_mode", "localhost"),
            _ => {}
        }
        lab
    }

    fn strike(&self, lab: &Lab, product: &mut Child, host: &str) {
        match self.fault {
            Fault::Kill => product.kill().unwrap(),
            Fault::CutSsh => {
                let sessions = "ps -e -o pid=,comm= | awk '$2 ~ /^sshd-session/ { print $1 }'";
                lab.on(host, &format!("{sessions} | xargs -r kill -KILL || true"));
            }
            Fault::Reboot => {
                lab.stop(host);
                lab.start(host);
            }
        }
    }
}

fn run(seed: u64) {
    let case = Case::of(seed);
    let lab = case.lab();
    let mut product = lab.product(&["apply", "--yes", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(product.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let mut story = Vec::new();
    let begins = |event: &Value| {
        story.push(event.to_string());
        // Labels belong to the join phase too, and come long before any join.
        event["phase"] == case.phase
            && event["status"] == "running"
            && (case.phase != "join" || event["step"] == "join")
    };
    let begun = events.find(begins).unwrap_or_else(|| panic!("{case:?} never began:\n{}", story.join("\n")));
    let host = begun["host"].as_str().unwrap();
    let ending = thread::spawn(|| events.last());
    thread::sleep(case.delay);
    case.strike(&lab, &mut product, host);
    product.wait().unwrap();
    let ending = ending.join().unwrap().filter(|event| event["kind"] == "finished").unwrap_or_default();
    println!("seed {seed}: {case:?} on {host}; the first run: {} {}", ending["status"], ending["message"]);

    let began = Instant::now();
    lab.apply().assert_mentions("nodes verified");
    println!("seed {seed}: the second run took {} s", began.elapsed().as_secs());
    assert_one_tidy_cluster(&lab, &lab.hosts().iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn after_a_fault_one_more_apply_gives_a_verified_cluster() {
    // A reboot during bootstrap, and a kill while the token is made.
    let seeds = env::var("KEELWRIGHT_FAULT_SEEDS").unwrap_or_else(|_| "38 18".to_owned());
    seeds.split_whitespace().for_each(|seed| run(seed.parse().expect("a seed is a number")));
}
