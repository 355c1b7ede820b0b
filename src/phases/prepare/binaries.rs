//! containerd, runc, the CNI plugins and Kubernetes' own programs, pushed from the jump host's cache.

use std::sync::Arc;

use semver::Version;

use crate::artifacts::{self, Artifact, Piece};
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::HostFacts;
use crate::phases::run::Target;
use crate::phases::{PREPARE, Plan, Run, step};
use crate::spec::{Component, Roles, Spec};
use crate::ssh::script;

/// containerd's ordinary builds need this C library.
const NEWEST_GLIBC_NEEDED: Version = Version::new(2, 34, 0);

/// How a download goes onto a host.
#[derive(Clone, Copy)]
pub enum Install {
    /// As this one program.
    Program(&'static str),
    /// Every program in the archive, into this folder.
    Unpack(&'static str),
    /// The same, but leaving alone those that the folder has.
    Complete(&'static str),
}

pub fn missing(spec: &Spec, roles: Roles, facts: &HostFacts) -> Vec<(Component, Install)> {
    let lacks = |name: &str, version: &Version| facts.versions.get(name) != Some(version);
    let lacks_plugins =
        ["loopback", "bridge", "host-local", "portmap"].iter().any(|name| !facts.cni_plugins.contains(*name));
    let lacks_containerd = lacks("containerd", &spec.runtime.containerd)
        || ["ctr", "containerd-shim-runc-v2"].iter().any(|name| !facts.commands.contains(*name));
    let all = [
        (Component::Containerd, Install::Unpack("/usr/local/bin"), lacks_containerd),
        (Component::Runc, Install::Program("/usr/local/sbin/runc"), lacks("runc", &spec.runtime.runc)),
        (Component::CniPlugins, Install::Complete("/opt/cni/bin"), lacks_plugins),
        (Component::Kubeadm, Install::Program("/usr/local/bin/kubeadm"), lacks("kubeadm", &spec.version)),
        (Component::Kubelet, Install::Program("/usr/local/bin/kubelet"), lacks("kubelet", &spec.version)),
        (
            Component::Kubectl,
            Install::Program("/usr/local/bin/kubectl"),
            roles.control_plane && lacks("kubectl", &spec.version),
        ),
    ];
    all.into_iter()
        .filter(|(_, _, missing)| *missing)
        .map(|(component, install, _)| (component, install))
        .collect()
}

pub fn needs_static_containerd(facts: &HostFacts) -> bool {
    facts.glibc.as_ref().is_none_or(|glibc| *glibc < NEWEST_GLIBC_NEEDED)
}

pub fn plan(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    let for_pulls = [Component::Containerd, Component::Runc, Component::Kubeadm];
    let (early, late) = missing(run.spec(), target.host.roles, target.facts)
        .into_iter()
        .partition(|(component, _)| for_pulls.contains(component));
    let mut first = Step::new(target.name, PREPARE, step::BINARIES).needs(step::CLEANUP);
    if !["tar", "gzip"].iter().all(|name| target.facts.commands.contains(*name)) {
        first = first.needs(step::PACKAGES);
    }
    // All pushes share this machine's link, and every join waits for the host that runs init.
    if run.survey.live().is_none() && target.name != run.first {
        first = first.after_on(&run.first, step::BINARIES);
    }
    let second = Step::new(target.name, PREPARE, step::NODE_BINARIES).needs(step::BINARIES);
    plan_pushes(run, target, plan, first, early);
    plan_pushes(run, target, plan, second, late);
}

fn plan_pushes(
    run: &Arc<Run>,
    target: &Target,
    plan: &mut Plan,
    mut step: Step,
    missing: Vec<(Component, Install)>,
) {
    let artifact = |component| {
        artifacts::component(run.spec(), component, target.node.arch, needs_static_containerd(target.facts))
    };
    let wanted: Vec<(Artifact, Install)> =
        missing.into_iter().map(|(component, how)| (artifact(component), how)).collect();
    for (artifact, _) in &wanted {
        plan.download(target.name, artifact);
        step = step.change(format!("install {}", artifact.name));
    }
    let run = run.clone();
    plan.add(if wanted.is_empty() {
        step
    } else {
        step.run(|progress| async move {
            let target = run.target(&progress.id.host)?;
            for (artifact, how) in &wanted {
                push(&run, &target, &progress, artifact, *how).await?;
            }
            Ok(Done::Changed(format!("installed {}", crate::text::count(wanted.len(), "download"))))
        })
    });
}

/// The host checks the digest again before it puts anything in place.
pub async fn push(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    artifact: &Artifact,
    how: Install,
) -> Result<(), Failure> {
    if progress.stop.is_cancelled() {
        return Err(Failure::interrupted());
    }
    let cached = run.cache.fetch(artifact, |_, _| {}).await?;

    let (kind, path) = match how {
        Install::Program(path) => ("program", path),
        Install::Unpack(folder) => ("unpack", folder),
        Install::Complete(folder) => ("complete", folder),
    };
    let script = script!("install.sh").args([kind, path, &cached.sha256]);
    target.upload(progress, &artifact.name, script, vec![Piece::Stored(cached)]).await
}
