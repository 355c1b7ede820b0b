//! containerd running and serving the CRI; kubelet ready for kubeadm to start.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::phases::{PREPARE, step};
use crate::render::{File, containerd};
use crate::spec::Spec;
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::{Run, SERVICES_SHELL, Target};

/// The files that containerd reads as it starts, on a node that has joined and keeps its version.
pub fn member_files(spec: &Spec, target: &Target) -> Vec<File> {
    let installed = target.facts.versions.get("containerd").unwrap_or(&spec.runtime.containerd);
    let mut files = containerd::service_files(spec, target.host, target.node, installed);
    if containerd::keeps_unit(spec, target.facts.texts.get(containerd::UNIT)) {
        files.retain(|file| file.path != containerd::UNIT);
    }
    files
}

pub fn step(run: &Arc<Run>, target: &Target) -> Step {
    let (spec, facts) = (run.spec(), target.facts);
    let ours = [
        containerd::service_files(spec, target.host, target.node, &spec.runtime.containerd),
        containerd::registry_files(spec),
    ];
    let runtime = crate::phases::foreign::runtime_files(&run.survey, target.host, ours.concat());
    let files = Delta::exactly(facts, runtime, containerd::REGISTRIES)
        .and(super::kubelet::delta(target, super::kubelet::files(spec, run, target)));
    let step = Step::new(target.name, PREPARE, step::RUNTIME).needs(step::BINARIES).needs(step::SYSTEM);
    let current = facts.versions.get("containerd") == Some(&spec.runtime.containerd);
    if files.is_empty()
        && current
        && facts.cri
        && facts.runs("containerd")
        && facts.enabled.contains("kubelet")
    {
        return step;
    }
    let run = run.clone();
    step.changes(files.changes(facts)).change("start containerd, and enable kubelet").run(
        |progress| async move {
            let target = run.target(&progress.id.host)?;
            files.apply(&target).await?;
            let script = script!("runtime.sh")
                .using(SERVICES_SHELL)
                .arg(&run.spec().runtime.storage_dir)
                .deadline(150);
            target.act(&progress, script).await?;
            Ok(Done::Changed(format!("containerd {} serves the CRI", run.spec().runtime.containerd)))
        },
    )
}
