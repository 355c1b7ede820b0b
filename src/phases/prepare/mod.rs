//! Takes a bare host to the point where kubeadm can run.

pub mod binaries;
pub mod firewall;
mod helm;
pub mod images;
pub mod import;
pub mod kubelet;
pub mod packages;
mod pull;
pub mod runtime;
pub mod system;
#[cfg(test)]
mod tests;
mod time;

use std::sync::Arc;

use crate::steps::rollout::Rollout;
use crate::steps::{Plan, Run, Target};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let mut targets: Vec<_> = run.new_nodes().collect();
    targets.sort_by_key(|target| urgency(run, target));
    for target in &targets {
        packages::plan(run, target, plan);
        plan.add(system::step(run, target));
        binaries::plan(run, target, plan);
        plan.add(runtime::step(run, target));
    }
    let mut rollout = Rollout::one_at_a_time();
    for target in run.our_members() {
        plan.add_for_member(run, rollout.next(system::step(run, &target)));
    }
    firewall::plan(run, plan);
    time::plan(run, plan);
    helm::plan(run, plan);
    // A host that only runs etcd needs no more than a way to unpack it.
    for target in run.targets().filter(|target| run.is_ours() && !target.host.is_node()) {
        packages::plan(run, &target, plan);
    }
}

/// The engine starts steps in the plan's order, and everything else waits for the first control plane.
fn urgency(run: &Run, target: &Target) -> (bool, bool) {
    (target.name != run.first, !target.node.roles.control_plane)
}
