//! containerd, runc, the CNI plugins and Kubernetes' own binaries.

use std::sync::Arc;

use futures::future::join_all;
use semver::Version;

use crate::artifacts::{self, Artifact};
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::HostFacts;
use crate::phases::{PREPARE, step};
use crate::spec::{Component, Roles, Spec};
use crate::ssh::script;
use crate::steps::delivery::{Parcel, Port, deliver, expects_compressed_push};
use crate::steps::{Plan, Run, Target};

/// containerd's ordinary build needs the first of these C libraries, and is advised from the second.
const GLIBC_NEEDED: Version = Version::new(2, 34, 0);
const GLIBC_ADVISED: Version = Version::new(2, 35, 0);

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

impl Install {
    pub fn of(component: Component) -> Self {
        match component {
            Component::Containerd | Component::Etcd | Component::Helm => Self::Unpack("/usr/local/bin"),
            Component::Runc => Self::Program("/usr/local/sbin/runc"),
            Component::CniPlugins => Self::Complete("/opt/cni/bin"),
            Component::Kubeadm => Self::Program("/usr/local/bin/kubeadm"),
            Component::Kubelet => Self::Program("/usr/local/bin/kubelet"),
            Component::Kubectl => Self::Program("/usr/local/bin/kubectl"),
        }
    }

    fn binary(self) -> Option<&'static str> {
        if let Self::Program(path) = self { Some(path) } else { None }
    }

    pub fn directory(self) -> &'static str {
        match self {
            Self::Program(path) => path.rsplit_once('/').map_or(path, |(directory, _)| directory),
            Self::Unpack(directory) | Self::Complete(directory) => directory,
        }
    }
}

fn missing(spec: &Spec, roles: Roles, facts: &HostFacts) -> Vec<Component> {
    let lacks = |name: &str, version: &Version| facts.versions.get(name) != Some(version);
    let lacks_plugins =
        ["loopback", "bridge", "host-local", "portmap"].iter().any(|name| !facts.cni_plugins.contains(*name));
    let lacks_containerd = lacks("containerd", &spec.runtime.containerd)
        || ["ctr", "containerd-shim-runc-v2"].iter().any(|name| !facts.commands.contains(*name));
    let all = [
        (Component::Containerd, lacks_containerd),
        (Component::Runc, lacks("runc", &spec.runtime.runc)),
        (Component::CniPlugins, lacks_plugins),
        (Component::Kubeadm, lacks("kubeadm", &spec.version)),
        (Component::Kubelet, lacks("kubelet", &spec.version)),
        (Component::Kubectl, roles.control_plane && lacks("kubectl", &spec.version)),
    ];
    all.into_iter().filter(|(_, missing)| *missing).map(|(component, _)| component).collect()
}

/// Where both builds run, one that the operator has chosen by digest, URL or bundle stays.
pub fn takes_static_containerd(run: &Run, target: &Target) -> bool {
    let (spec, arch) = (run.spec(), target.node.arch);
    let Some(glibc) = target.facts.glibc.as_ref().filter(|glibc| **glibc >= GLIBC_NEEDED) else {
        return true;
    };
    let key = (Component::Containerd, arch);
    let artifact = artifacts::component(spec, Component::Containerd, arch, true);
    let is_chosen = spec.supply.digests.contains_key(&key)
        || spec.supply.urls.contains_key(&key)
        || run.scope.bundle.as_ref().is_some_and(|bundle| bundle.file(&artifact).is_err());
    *glibc < GLIBC_ADVISED && !is_chosen
}

pub fn plan(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    let mut for_pulls = vec![Component::Containerd, Component::Runc];
    for_pulls.extend(super::images::need_kubeadm(run, target).then_some(Component::Kubeadm));
    let (early, late) = missing(run.spec(), target.host.roles, target.facts)
        .into_iter()
        .partition(|component| for_pulls.contains(component));
    let mut first = Step::new(target.name, PREPARE, step::BINARIES).needs(step::CLEANUP);
    if !super::packages::can_unpack(target.facts) {
        first = first.needs(step::PACKAGES);
    }
    if target.name != run.first {
        first = first.after_on(target.name, step::FIREWALL);
    }
    // Every join waits for the host that runs init, and firewalls let that one reach all the others.
    if run.survey.live().is_none() && target.name != run.first {
        first = first.after_on(&run.first, step::NODE_BINARIES);
    }
    let second = Step::new(target.name, PREPARE, step::NODE_BINARIES).needs(step::BINARIES);
    plan_pushes(run, target, plan, first, early);
    plan_pushes(run, target, plan, second, late);
}

fn plan_pushes(run: &Arc<Run>, target: &Target, plan: &mut Plan, mut step: Step, missing: Vec<Component>) {
    let is_static = takes_static_containerd(run, target);
    let artifact = |component| artifacts::component(run.spec(), component, target.node.arch, is_static);
    let wanted: Vec<(Artifact, Component)> =
        missing.into_iter().map(|component| (artifact(component), component)).collect();
    for (artifact, component) in &wanted {
        plan.download(target.name, artifact);
        let is_compressed =
            Install::of(*component).binary().is_some() && expects_compressed_push(run, target);
        if is_compressed && !plan.to_compress.contains(artifact) {
            plan.to_compress.push(artifact.clone());
        }
        step = step.change(format!("install {}", artifact.name));
    }
    let run = run.clone();
    plan.add(if wanted.is_empty() {
        step
    } else {
        step.run(|progress| async move {
            let target = run.target(&progress.id.host)?;
            // In a join they come from the control planes, and one is unpacked while the next arrives.
            for together in wanted.chunks(if run.in_service() { wanted.len() } else { 1 }) {
                let mut pushes = Vec::new();
                for (artifact, component) in together {
                    pushes.push(push(&run, &target, &progress, (artifact, *component), Port::Kubelets));
                }
                join_all(pushes).await.into_iter().collect::<Result<(), _>>()?;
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
    (artifact, component): (&Artifact, Component),
    port: Port,
) -> Result<(), Failure> {
    let (how, parcel) = (Install::of(component), parcel(run, artifact, component).await?);
    let (kind, path) = match how {
        Install::Program(path) => ("program", path),
        Install::Unpack(folder) => ("unpack", folder),
        Install::Complete(folder) => ("complete", folder),
    };
    let script = script!("install.sh").args([kind, path, copy_to_keep(target, component)]);
    deliver(run, target, progress, (&parcel, port), script).await
}

/// As [`push`], but into a directory of its own, unless that has it already. Nothing runs from there.
pub async fn stage(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    (artifact, component): (&Artifact, Component),
    directory: &str,
) -> Result<(), Failure> {
    let (how, parcel) = (Install::of(component), parcel(run, artifact, component).await?);
    let held = target.link.read(&format!("{directory}/.sha256")).await?;
    if held.is_some_and(|held| held.trim() == parcel.sha256()) {
        return Ok(());
    }
    let (kind, path) = match how {
        Install::Program(path) => ("program", path.replacen(how.directory(), directory, 1)),
        Install::Unpack(_) | Install::Complete(_) => ("unpack", directory.to_owned()),
    };
    let script = script!("install.sh").args([kind, &path, copy_to_keep(target, component), "staged"]);
    deliver(run, target, progress, (&parcel, Port::Spare), script).await
}

async fn parcel<'a>(run: &Run, artifact: &'a Artifact, component: Component) -> Result<Parcel<'a>, Failure> {
    let parcel = Parcel::of_download(run, artifact).await?;
    Ok(match Install::of(component).binary() {
        Some(path) => parcel.compressing(artifact).on_control_planes_at(Some(path)),
        None => parcel.on_control_planes_at(kept_archive(component)),
    })
}

/// Control planes keep the archives that every node needs, for the hosts that join later.
fn kept_archive(component: Component) -> Option<&'static str> {
    match component {
        Component::Containerd => Some("/var/lib/keelwright/archives/containerd.tar.gz"),
        Component::CniPlugins => Some("/var/lib/keelwright/archives/cni-plugins.tgz"),
        _ => None,
    }
}

fn copy_to_keep(target: &Target, component: Component) -> &'static str {
    kept_archive(component).filter(|_| target.node.roles.control_plane).unwrap_or_default()
}
