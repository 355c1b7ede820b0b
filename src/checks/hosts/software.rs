//! What is installed or left over, and what `prepare` will fix.

use super::{APPLY_FIXES, Scope, Seen};
use crate::addons;
use crate::edit::Edit;
use crate::finding::Finding;
use crate::render::{File, containerd, kubelet, system};
use crate::spec::{Limits, setting};
use crate::text;

const OTHER_KUBERNETES: [&str; 7] = [
    "k3s",
    "k3s-agent",
    "rke2-server",
    "rke2-agent",
    "k0scontroller",
    "k0sworker",
    "snap.microk8s.daemon-kubelite",
];

/// As long as `prepare` waits.
const LOCK_PATIENCE_SECONDS: u64 = 600;

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let facts = seen.facts;
    let mut findings = Vec::new();
    if !seen.host.is_node() {
        return findings;
    }
    findings.extend(swap(scope, seen));
    if !seen.is_new && containerd::keeps_unit(scope.spec, facts.texts.get(containerd::UNIT)) {
        findings.push(open_files(scope));
    }
    if seen.is_new {
        findings.extend(packages(seen));
        findings.extend(runtime(seen));
        findings.extend(pod_network(scope, seen));
        if facts.selinux_enforcing {
            findings.push(
                Finding::note("selinux-enforcing", "SELinux is enforcing; it will be made permissive")
                    .fix(APPLY_FIXES),
            );
        }
    }
    findings
}

fn open_files(scope: &Scope) -> Finding {
    let (setting, limit) = (Limits::SETTINGS[0], scope.spec.runtime.limits.pod_open_files);
    Finding::note(
        "open-files-low",
        format!("pods get systemd's soft limit of 1024 open files, and on new nodes {limit}"),
    )
    .fix(format!("set {setting} to {limit}; apply then restarts containerd, host by host"))
    .setting(setting)
    .edit(Edit::set(setting, limit))
}

fn swap(scope: &Scope, Seen { host, facts, is_new, .. }: Seen) -> Option<Finding> {
    let has = |file: &File| facts.digests.contains_key(&file.path);
    let units: Vec<&String> =
        facts.swap_units.iter().filter(|unit| !has(&system::swap_off_in(unit))).collect();
    if kubelet::runs_with_swap(scope.spec, host)
        || (facts.swap.is_empty() && !facts.swap_at_boot && units.is_empty())
    {
        return None;
    }
    let by = if units.is_empty() { String::new() } else { format!(" by {}", text::list(units)) };
    let state = format!("swap is on, or comes on at boot{by}");
    if is_new {
        return Some(
            Finding::note("swap-on", format!("{state}; it will be turned off for good")).fix(APPLY_FIXES),
        );
    }
    scope.survey.live().filter(|live| live.ours)?;
    Some(
        Finding::warning("swap-on", format!("{state}, and kubelet does not start with it"))
            .fix("run apply, which turns it off"),
    )
}

fn packages(Seen { facts, .. }: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    if facts.package_lock {
        findings.push(match &facts.package_lock_holder {
            Some((name, seconds)) if *seconds > LOCK_PATIENCE_SECONDS => Finding::warning(
                "package-lock-held",
                format!("{name} holds the package manager's lock, and has run for {} min", seconds / 60),
            )
            .fix("see whether it hangs or waits for an answer; the run waits ten minutes for it"),
            holder => {
                let name = holder.as_ref().map_or("another process", |(name, _)| name);
                let message = format!("{name} holds the package manager's lock; the run will wait for it");
                Finding::note("package-lock-held", message).fix(APPLY_FIXES)
            }
        });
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
            .fix(APPLY_FIXES)
    } else {
        return None;
    })
}

/// containerd uses the first file in /etc/cni/net.d, whoever put it there.
fn pod_network(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let first = facts.cni_configs.iter().min();
    let ours = match addons::pod_network(scope.spec) {
        Some(network) => network.on_hosts(scope.spec).cni_config?,
        None if scope.spec.pod_network.name() == "cni" && first.is_none() && scope.is_first_install() => {
            let finding = Finding::warning(
                "pod-network-missing",
                "kube_network_plugin is cni, and /etc/cni/net.d has no configuration",
            )
            .fix("put yours there, or choose calico or flannel; without one the node never becomes Ready");
            return Some(scope.blame(finding, &[setting::KUBE_NETWORK_PLUGIN]));
        }
        None => return None,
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
