//! `helm_enabled`: the binary on each control plane, for the operator's own use.

use std::sync::Arc;

use super::binaries;
use crate::artifacts;
use crate::engine::{Done, Step};
use crate::phases::{PREPARE, step};
use crate::spec::Component;
use crate::steps::delivery::Port;
use crate::steps::{Plan, Run};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let planes =
        run.targets().filter(|target| target.node.roles.control_plane && run.spec().helm.is_installed);
    // One that is there already may be the operator's own.
    for target in planes.filter(|target| run.is_ours() && !target.facts.versions.contains_key("helm")) {
        let artifact = artifacts::component(run.spec(), Component::Helm, target.node.arch, false);
        if !run.is_scale_out() || run.newcomers.contains(target.name) {
            plan.download(target.name, &artifact);
        }
        let step = Step::new(target.name, PREPARE, "helm").needs(step::NODE_BINARIES).needs(step::PACKAGES);
        let shared = run.clone();
        let step = step.change(format!("install {}", artifact.name)).run(|progress| async move {
            let target = shared.target(&progress.id.host)?;
            binaries::push(&shared, &target, &progress, (&artifact, Component::Helm), Port::Spare).await?;
            Ok(Done::Changed(format!("installed {}", artifact.name)))
        });
        plan.add_for_host(run, &target, step);
    }
}
