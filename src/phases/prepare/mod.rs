//! Takes a bare host to the point where kubeadm can run.

pub mod binaries;
pub mod firewall;
mod images;
mod packages;
pub mod runtime;
pub mod system;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::{Plan, Run};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    // The engine starts steps in this order, and everything else waits for the first control plane.
    let mut targets: Vec<_> = run.new_nodes().collect();
    targets.sort_by_key(|target| (target.name != run.first, !target.node.roles.control_plane));
    for target in &targets {
        plan.add(packages::step(run, target));
        plan.add(system::step(run, target));
        binaries::plan(run, target, plan);
        plan.add(runtime::step(run, target));
        plan.add(images::step(run, target));
    }
    for target in run.our_members() {
        plan.add_for_member(run, system::step(run, &target));
    }
    firewall::plan(run, plan);
    // A host that only runs etcd needs no more than a way to unpack it.
    for target in run.targets().filter(|target| run.is_ours() && !target.host.is_node()) {
        plan.add(packages::step(run, &target));
    }
}
