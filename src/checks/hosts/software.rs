//! What is installed or left over, and what `prepare` will mend.

use super::{Scope, Seen};
use crate::finding::Finding;
use crate::spec::PodNetwork;

const PREPARE: &str = "nothing to do: `prepare` sees to it";
const OTHER_KUBERNETES: [&str; 7] = [
    "k3s",
    "k3s-agent",
    "rke2-server",
    "rke2-agent",
    "k0scontroller",
    "k0sworker",
    "snap.microk8s.daemon-kubelite",
];

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let facts = seen.facts;
    let mut findings = Vec::new();
    if !seen.host.is_node() {
        return findings;
    }
    let swap_is_meant = seen.host.kubelet_config.get("failSwapOn") == Some(&false.into());
    if (!facts.swap.is_empty() || facts.swap_at_boot) && !swap_is_meant {
        findings.push(if seen.is_new {
            Finding::note("swap-on", "swap is on, or comes on at boot; it will be turned off for good")
                .fix(PREPARE)
        } else if scope.survey.live().is_some_and(|live| live.ours) {
            Finding::warning(
                "swap-on",
                "swap is on, or comes on at boot, and kubelet will not start again with it",
            )
            .fix("run `swapoff -a`, and take it out of /etc/fstab")
        } else {
            return findings;
        });
    }
    if seen.is_new {
        findings.extend(packages(seen));
        findings.extend(runtime(seen));
        findings.extend(pod_network(scope, seen));
        if facts.selinux_enforcing {
            findings.push(
                Finding::note("selinux-enforcing", "SELinux is enforcing; it will be made permissive")
                    .fix(PREPARE),
            );
        }
    }
    findings
}

fn packages(Seen { facts, .. }: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    if facts.package_lock {
        findings.push(
            Finding::note("package-lock-held", "another process holds dpkg's lock; the run will wait for it")
                .fix(PREPARE),
        );
    }
    findings.extend(facts.retired_repositories.iter().map(|file| {
        Finding::warning(
            "package-repository-retired",
            format!("{file} names Kubernetes' retired package repository, which fails every update"),
        )
        .fix("remove that entry; Keelwright needs no Kubernetes repository")
    }));
    findings
}

fn runtime(Seen { facts, .. }: Seen) -> Option<Finding> {
    let active = |unit: &str| facts.active.contains(unit);
    Some(if let Some(unit) = OTHER_KUBERNETES.into_iter().find(|unit| active(unit)) {
        Finding::error("other-kubernetes", format!("the host runs another Kubernetes, as the service {unit}"))
            .fix("uninstall it, or use another host")
    } else if active("crio") {
        Finding::warning("runtime-ambiguous", "CRI-O runs here, and the node will use containerd")
            .fix("stop and disable crio, so that the two do not share the pod network's files")
    } else if active("containerd") && !facts.cri && active("docker") {
        Finding::warning(
            "runtime-no-cri",
            "Docker's containerd does not serve CRI; it will be reconfigured and restarted",
        )
        .fix("move Docker's containers elsewhere first if they must not be disturbed")
    } else if active("containerd") && !facts.cri {
        Finding::note("runtime-no-cri", "containerd runs but does not serve CRI; it will be reconfigured")
            .fix(PREPARE)
    } else {
        return None;
    })
}

/// containerd uses the first file in /etc/cni/net.d, whoever put it there.
fn pod_network(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let first = facts.cni_configs.iter().min();
    let ours = match &scope.spec.pod_network {
        PodNetwork::Calico(_) => "10-calico.conflist",
        PodNetwork::Flannel { .. } => "10-flannel.conflist",
        PodNetwork::Own if first.is_none() && scope.is_first_install() => {
            let finding = Finding::warning(
                "pod-network-missing",
                "kube_network_plugin is cni, and /etc/cni/net.d has no configuration",
            )
            .fix("put yours there, or choose calico or flannel; without one the node never becomes Ready");
            return Some(scope.blame(finding, &["kube_network_plugin"]));
        }
        PodNetwork::Own | PodNetwork::Later(_) => return None,
    };
    first.filter(|first| first.as_str() < ours && scope.survey.live().is_none_or(|live| live.ours)).map(
        |first| {
            Finding::error(
                "pod-network-leftover",
                format!("/etc/cni/net.d/{first} would be used instead of {ours}"),
            )
            .fix("remove that file")
        },
    )
}
