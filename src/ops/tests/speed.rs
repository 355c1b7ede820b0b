//! A measurement, not a test: `cargo test --release --lib thousand_nodes -- --ignored --nocapture`.
//!
//! It times what `plan` and `status` do between the hosts' answers and the output. The facts are one lab host's, as an
//! install would leave them on each node.

use std::time::Instant;

use super::APPLY;
use crate::checks::{cluster, hosts};
use crate::ops::Report;
use crate::ops::driver::list_changes;
use crate::spec::{Spec, fixture};
use crate::testing::World;

const NODES: usize = 1000;

fn fleet(vars: &str) -> Spec {
    let group = |hosts: std::ops::Range<usize>| -> String {
        hosts
            .map(|n| {
                format!(
                    "    n{n}: {{ansible_host: {0}, ip: {0}}}\n",
                    format_args!("198.18.{}.{}", n / 250, n % 250 + 1)
                )
            })
            .collect()
    };
    let vars = format!(
        "{{kube_version: 1.34.3, kube_network_plugin: cni, kube_pods_subnet: 100.64.0.0/12, \
         loadbalancer_apiserver: {{address: 198.19.0.1}}, {vars}}}"
    );
    fixture(&format!(
        "kube_control_plane:\n  hosts:\n{}kube_node:\n  hosts:\n{}all:\n  vars: {vars}",
        group(0..3),
        group(3..NODES)
    ))
}

fn peak_megabytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!(
        "{what:<40} {:>5} ms, and {} MB at the most so far",
        began.elapsed().as_millis(),
        peak_megabytes()
    );
    result
}

fn plan(world: &World) -> usize {
    let run = world.run();
    let checked = hosts::check(&hosts::Scope::new(&run.survey, Some(&run.scope.hosts)));
    let drift = [
        cluster::drift(&run.survey),
        cluster::edited_static_pods(&run.survey),
        cluster::honoured(&run.survey),
    ];
    std::hint::black_box((checked, drift));
    let plan = APPLY.plan_offline(&run);
    plan.graph.validate().unwrap();
    list_changes(&run, &plan.graph, &crate::phases::ORDER).len()
}

#[test]
#[ignore = "a measurement: run it with --release"]
fn plan_and_status_for_a_thousand_nodes() {
    let mut world = World::installed(fleet(""));
    assert_eq!(timed("status", || Report::of(&world.survey())).hosts.len(), NODES);
    assert_eq!(timed("plan, with nothing to change", || plan(&world)), 0);
    world.spec = fleet("kubelet_max_pods: 90");
    assert_eq!(timed("plan, with a change on every node", || plan(&world)), 2 * NODES);
}
