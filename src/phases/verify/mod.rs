//! Shows that the cluster works. Nodes can be Ready while no pod has a network.

mod control_plane;
pub mod kubeconfig;
pub mod load_balancer;
pub mod network;
mod node;

use std::sync::Arc;

use super::run::Target;
use super::{Plan, Run};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    plan.add(kubeconfig::step(run));
    for target in nodes(run) {
        plan.add(node::step(run, &target));
    }
    control_plane::plan(run, plan);
    network::plan(run, plan);
}

/// While hosts join a cluster in service, an old node's trouble is a finding, and fails nothing.
fn nodes(run: &Run) -> impl Iterator<Item = Target<'_>> {
    run.targets().filter(|target| {
        let awaits_its_test =
            run.survey.node_of(target.name).is_none_or(|node| node.has_taint(crate::kube::UNVERIFIED));
        target.host.is_node()
            && (!run.is_scale_out() || run.newcomers.contains(target.name) || awaits_its_test)
    })
}

/// Succeeds on a host from which an API server answers at that address.
pub fn answers_as_api(host: &str, port: u16) -> crate::ssh::Script {
    crate::ssh::script!("endpoint.sh").using(crate::kube::SHELL).arg(host).arg(port)
}
