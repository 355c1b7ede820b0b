//! Shows that the cluster works. Nodes can be Ready while no pod has a network.

pub mod addons;
mod control_plane;
pub mod kubeconfig;
mod load_balancer;
pub mod network;
mod node;

use std::sync::Arc;

use crate::engine::{Failure, Progress};
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Target};
use crate::text;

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
            run.survey.node_of(target.name).is_none() || run.survey.awaits_test(target.name);
        target.host.is_node()
            && (!run.is_scale_out() || run.newcomers.contains(target.name) || awaits_its_test)
    })
}

/// Succeeds on a host from which an API server answers at that address.
pub fn answers_as_api(host: &str, port: u16) -> crate::ssh::Script {
    crate::ssh::script!("endpoint.sh").using(crate::kube::SHELL).arg(host).arg(port)
}

/// Waits until the API answers the target there.
pub async fn await_api(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    (host, port): (&str, u16),
) -> Result<(), Failure> {
    wait::until(run, progress, &format!("{host}:{port} to answer"), 45, || async {
        let output = target.link.run(answers_as_api(host, port)).await?;
        Ok(if output.ok() { Poll::Ready(()) } else { Poll::Not(text::tail(&output.stderr, 1).concat()) })
    })
    .await
}
