//! A seeded fault at a random moment of an operation. Repeating the command must finish the job, and lose no data.
//!
//! `KEELWRIGHT_FAULT_SEEDS="0 1 2"` chooses the cases. Any 30 seeds in a row meet every fault in every
//! operation. Five seeds in a row, from a multiple of five, share one cluster from its install to its reset.

mod fault;
mod restore;
mod upgrade;

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, thread};

use serde_json::{Value, json};

use self::fault::Fault;
use crate::scale::assert_one_tidy_cluster;
use crate::support::Lab;

const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];
/// In a moment: the control plane that the step reaches first.
const ANY: &str = "a control plane";
const CANARY: &str = "written-before-the-fault";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Install,
    Change,
    Remove,
    Join,
    Reset,
}

/// A host, its step, and for how many milliseconds that lasts at least.
type Moment<'a> = (&'a str, &'a str, u64);

impl Operation {
    const ALL: [Self; 5] = [Self::Install, Self::Change, Self::Remove, Self::Join, Self::Reset];

    fn command(self) -> &'static [&'static str] {
        match self {
            Self::Install | Self::Change | Self::Join => &["apply", "--yes", "--json"],
            Self::Remove => &["remove", "cp3", "--keep-inventory", "--yes", "--json"],
            Self::Reset => &["reset", "--yes", "--json"],
        }
    }

    /// A lost disk is not survived by an etcd of fewer than three, so it strikes only where the others have a quorum.
    fn moments(self, fault: Fault) -> &'static [Moment<'static>] {
        match (self, fault) {
            (Self::Install, Fault::Reimage) => &[("cp3", "test-pod", 2000)],
            (Self::Install, _) => &[
                ("cp1", "binaries", 4000),
                ("cp1", "endpoint", 800),
                ("cp1", "init", 14000),
                ("cp1", "token", 300),
                ("cp2", "join", 8000),
                ("cp3", "test-pod", 2000),
            ],
            (Self::Change, _) => &[("cp1", "reconfigure", 20000), ("cp2", "reconfigure", 20000)],
            (Self::Remove, _) => {
                &[("cp3", "drain", 1000), ("cp3", "remove-member", 1500), ("cp3", "wipe", 3000)]
            }
            (Self::Join, _) => &[("cp3", "runtime", 1000), ("cp3", "join", 12000), ("cp3", "node", 1000)],
            (Self::Reset, _) => &[("cp1", "wipe", 3000), ("cp2", "wipe", 3000)],
        }
    }

    fn assert_done(self, lab: &Lab) {
        match self {
            Self::Install => {
                drop(lab.kubectl(&["create", "configmap", "canary", &format!("--from-literal=is={CANARY}")]))
            }
            Self::Change => {
                for host in PLANES {
                    lab.on(host, "grep -qa -- --event-ttl=2h /proc/$(pidof kube-apiserver)/cmdline");
                }
            }
            Self::Remove => assert_eq!(lab.cluster_processes("cp3"), [""; 0]),
            Self::Join => {}
            Self::Reset => {
                PLANES.iter().for_each(|host| assert_eq!(lab.cluster_processes(host), [""; 0], "on {host}"));
                let with_keys = format!(
                    "cd /var/backups/keelwright; for kept in etcd-*Z; do \
                     grep -rqa {CANARY} $kept/member && test -s $kept/etc/kubernetes/pki/ca.key && exit; done; exit 1"
                );
                lab.on("cp3", &with_keys);
                return;
            }
        }
        assert_one_tidy_cluster(lab, if self == Self::Remove { &PLANES[..2] } else { &PLANES });
        assert_eq!(lab.get(&["configmap", "canary"])["data"]["is"], CANARY);
    }
}

fn scatter(seed: u64, salt: u64) -> u64 {
    (seed * 2 + salt + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// Runs the command, and has the fault strike it at a time within that moment that the seed chooses.
fn interrupt(lab: &Lab, command: &[&str], fault: Fault, (host, step, length): Moment, seed: u64) {
    let delay = Duration::from_millis(scatter(seed, 1) % length);
    let candidates = if host == ANY { PLANES.to_vec() } else { vec![host] };
    candidates.iter().for_each(|host| fault.prepare(lab, host));

    let mut product = lab.product(command).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(product.stdout.take().unwrap()).lines().map_while(Result::ok);
    let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let mut story = String::new();
    let begun = events.find(|event| {
        story += &format!("{event}\n");
        candidates.iter().any(|host| event["host"] == *host)
            && event["step"] == step
            && event["status"] == "running"
    });
    let begun = begun.unwrap_or_else(|| panic!("seed {seed}: {step} never began on {host}:\n{story}"));
    let host = begun["host"].as_str().unwrap();
    let ending = thread::spawn(|| events.last());
    thread::sleep(delay);
    fault.strike(lab, &mut product, host);
    candidates.iter().for_each(|host| fault.tidy_up(lab, host));
    let ending = ending.join().unwrap().filter(|event| event["kind"] == "finished").unwrap_or_default();
    println!(
        "seed {seed}: {fault:?} {delay:?} into {step} on {host}; {} gave {} {}",
        command[0], ending["status"], ending["message"]
    );
    let blames_a_restart = ending["message"].as_str().is_some_and(|it| it.contains("the host restarted"));
    assert!(!blames_a_restart || matches!(fault, Fault::PowerCut | Fault::Reimage), "seed {seed}: {ending}");
}

fn run_cycle(cycle: u64, seeds: &[u64]) {
    let lab = Lab::up("--control-planes 3 --workers 0");
    match cycle % 3 {
        1 => lab.set_variable("etcd_deployment_type", "host"),
        2 => {
            lab.set_variable("keelwright_endpoint_mode", "localhost");
            lab.remove_variable("loadbalancer_apiserver");
        }
        _ => {}
    }
    let is_chosen = |operation: Operation| seeds.contains(&(cycle * 5 + operation as u64));
    for operation in Operation::ALL {
        let is_needed = match operation {
            Operation::Install => true,
            Operation::Remove => is_chosen(Operation::Join),
            Operation::Join => is_chosen(Operation::Remove) && is_chosen(Operation::Reset),
            Operation::Change | Operation::Reset => false,
        };
        if !is_chosen(operation) && !is_needed {
            continue;
        }
        let (seed, began) = (cycle * 5 + operation as u64, Instant::now());
        if operation == Operation::Change {
            lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({"event-ttl": "2h"}));
        }
        if is_chosen(operation) {
            let fault = Fault::ALL[(seed % 6) as usize];
            let moments = operation.moments(fault);
            interrupt(
                &lab,
                operation.command(),
                fault,
                moments[scatter(seed, 0) as usize % moments.len()],
                seed,
            );
        }
        let again = lab.keelwright(operation.command()).assert_success();
        // A join changes nothing else, and says so.
        if again.text().contains("drift-deferred") {
            lab.apply();
        }
        operation.assert_done(&lab);
        println!("seed {seed}: {operation:?} is done after {} s", began.elapsed().as_secs());
    }
}

fn seeds() -> Vec<u64> {
    let seeds = env::var("KEELWRIGHT_FAULT_SEEDS").unwrap_or_else(|_| "0 1 2 3 4 5 6 7 8 9".to_owned());
    seeds.split_whitespace().map(|seed| seed.parse().expect("a seed is a number")).collect()
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn after_a_fault_the_same_command_finishes_the_job() {
    for cycle in seeds().chunk_by(|a, b| a / 5 == b / 5) {
        run_cycle(cycle[0] / 5, cycle);
    }
}
