//! What has to change in a member's containerd and kubelet.

use std::borrow::Cow;

use crate::artifacts::ImageName;
use crate::engine::{Change, Failure, Impact};
use crate::phases::prepare;
use crate::render::{containerd, kubeadm};
use crate::spec::Spec;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange};
use crate::steps::test_pod::Proof;
use crate::steps::{Run, Target};

/// What kubeadm's patches for kubelet begin with.
pub(super) fn kubelet_patches() -> String {
    format!("{}/kubeletconfiguration", kubeadm::PATCHES)
}

/// For a node that an upgrade has left behind, that of its own release.
pub(super) fn spec_for<'a>(run: &'a Run, target: &Target) -> Cow<'a, Spec> {
    match run.survey.kubelet_release(target.name).filter(|release| release.minor < run.spec().version.minor) {
        Some(version) => Cow::Owned(Spec { version, ..run.spec().clone() }),
        None => Cow::Borrowed(run.spec()),
    }
}

pub fn change(spec: &Spec, run: &Run, target: &Target) -> HostChange {
    let facts = target.facts;
    let (mut files, mut tasks) = (Delta::default(), Vec::new());
    let units = [
        ("containerd", prepare::runtime::member_files(spec, target)),
        ("kubelet", prepare::kubelet::files(spec, run, target)),
    ];
    for (unit, wanted) in units {
        let is_stale = wanted.iter().any(|file| facts.started_before(unit, &file.path));
        let delta = if unit == "kubelet" {
            prepare::kubelet::delta(target, wanted)
        } else {
            Delta::of(facts, wanted)
        };
        tasks.extend((is_stale || !delta.is_empty()).then_some(unit));
        files = files.and(delta);
    }
    let patches = Delta::exactly(facts, kubeadm::patches(spec), kubeadm::PATCHES).only(&kubelet_patches());
    tasks.extend((!patches.is_empty()).then_some("kubelet-patches"));

    let registries = Delta::exactly(facts, containerd::registry_files(spec), containerd::REGISTRIES);
    let serves_test_image = [&ImageName::parse(&spec.supply.verify_image).registry, "_default"]
        .iter()
        .any(|registry| registries.touches(&format!("{}/{registry}/", containerd::REGISTRIES)));
    let proof =
        if serves_test_image && run.image_bundle().is_none() { Proof::PodAndPull } else { Proof::Pod };
    HostChange {
        proof,
        ..HostChange::new(ChangeKind::Node, target, files.and(patches).and(registries), tasks)
    }
}

pub fn restarts(change: &HostChange) -> Vec<Change> {
    let summaries = [
        ("containerd", "restart containerd (containers keep running)"),
        ("kubelet-patches", "restart kubelet with its patches"),
        ("kubelet", "restart kubelet"),
    ];
    let is_said = |task: &str| task == "kubelet-patches" && change.tasks.contains("kubelet");
    let due = summaries.into_iter().filter(|(task, _)| change.tasks.contains(*task) && !is_said(task));
    due.map(|(_, summary)| Change::new(summary).impact(Impact::Restart)).collect()
}

/// kubeadm 1.34 moves the runtime's socket from this annotation to a file, and needs one of the two. A rollback takes
/// the file away again.
pub async fn name_runtime(run: &Run, target: &Target<'_>) -> Result<(), Failure> {
    if (34..=35).contains(&run.spec().version.minor) {
        let (node, socket) = (format!("node/{}", target.node.name), containerd::SOCKET);
        run.kube
            .kubectl(&[
                "annotate",
                "--overwrite",
                &node,
                &format!("kubeadm.alpha.kubernetes.io/cri-socket={socket}"),
            ])
            .await?;
    }
    Ok(())
}
