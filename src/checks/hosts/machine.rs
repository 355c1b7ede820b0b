//! System, processor, memory, disk, cgroups and kernel.

use semver::Version;

use super::{Scope, Seen};
use crate::facts::{Family, version_in};
use crate::finding::Finding;
use crate::spec::PodNetwork;

/// kubeadm's own limits for a control plane.
const CONTROL_PLANE_CPUS: u32 = 2;
const CONTROL_PLANE_MEMORY_MB: u64 = 1700;
const WORKER_MEMORY_MB: u64 = 700;
/// Programs and the cluster's own images take about this much.
const DISK_NEEDED_MB: u64 = 2048;
const DISK_COMFORTABLE_MB: u64 = 4096;

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let mut findings = Vec::from_iter(disk(seen));
    if seen.is_new {
        findings.extend(system(seen));
    }
    if seen.is_new_node() {
        findings.extend(size(scope, seen));
        findings.extend(cgroups(scope, seen));
        findings.extend(kernel(scope, seen));
    }
    findings
}

fn system(Seen { facts, .. }: Seen) -> Option<Finding> {
    let name = if facts.os_name.is_empty() { "this system" } else { &facts.os_name };
    let release: Option<u32> = facts.os_version.split('.').next().and_then(|major| major.parse().ok());
    let oldest = match (facts.os_id.as_str(), facts.family()) {
        ("ubuntu", _) => 20,
        ("debian", _) => 11,
        ("amzn" | "fedora", _) | (_, Some(Family::Debian) | None) => 0,
        (_, Some(Family::RedHat)) => 8,
    };
    let supported = "use Debian 11, Ubuntu 20.04, a member of the RHEL 8 family, or anything later";
    Some(if !facts.systemd {
        Finding::error("os-unsupported", format!("{name} was not booted with systemd")).fix(supported)
    } else if facts.arch().is_none() {
        Finding::error("architecture-unsupported", format!("Kubernetes is not built for {}", facts.machine))
            .fix("use a 64-bit system on amd64 or arm64")
    } else if facts.family().is_none() {
        Finding::error("os-unsupported", format!("Keelwright cannot install packages on {name}"))
            .fix(format!("{supported}; or install conntrack and iptables yourself, and waive this"))
    } else if release.is_some_and(|release| release < oldest) {
        Finding::error("os-unsupported", format!("{name} is too old")).fix(supported)
    } else {
        return None;
    })
}

fn size(scope: &Scope, Seen { host, facts, .. }: Seen) -> Vec<Finding> {
    let ignored = |check: &str| {
        scope
            .spec
            .ignore_preflight_errors
            .iter()
            .any(|each| each.eq_ignore_ascii_case(check) || each == "all")
    };
    let (cpus, memory) = (facts.cpus, facts.memory_mb);
    let mut findings = Vec::new();
    if host.roles.control_plane && cpus < CONTROL_PLANE_CPUS && !ignored("NumCPU") {
        let message = format!("a control plane needs {CONTROL_PLANE_CPUS} CPUs, and this host has {cpus}");
        findings.push(
            Finding::error("cpus-too-few", message)
                .fix("add a CPU, or list NumCPU in kubeadm_ignore_preflight_errors"),
        );
    }
    let fix = "add memory, or list Mem in kubeadm_ignore_preflight_errors";
    if ignored("Mem") {
        return findings;
    } else if host.roles.control_plane && memory < CONTROL_PLANE_MEMORY_MB {
        let message = format!(
            "a control plane needs {CONTROL_PLANE_MEMORY_MB} MB of memory, and this host has {memory}"
        );
        findings.push(Finding::error("memory-too-small", message).fix(fix));
    } else if memory < WORKER_MEMORY_MB {
        findings.push(
            Finding::warning("memory-too-small", format!("{memory} MB of memory leaves little for pods"))
                .fix(fix),
        );
    }
    findings
}

fn disk(seen: Seen) -> Option<Finding> {
    let free = seen.facts.disk_free_mb;
    let message = format!("only {:.1} GB is free where containerd keeps its images", free as f64 / 1024.0);
    let finding = match free {
        _ if !seen.host.is_node() => return None,
        ..DISK_NEEDED_MB => Finding::error("disk-full", message),
        DISK_NEEDED_MB..DISK_COMFORTABLE_MB if seen.is_new => Finding::warning("disk-full", message),
        _ => return None,
    };
    Some(finding.fix("free some space, or point containerd_storage_dir at a larger disk"))
}

fn cgroups(scope: &Scope, Seen { host, facts, .. }: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    let missing: Vec<&str> = ["cpu", "cpuset", "memory", "pids"]
        .into_iter()
        .filter(|name| !facts.cgroup_controllers.contains(*name))
        .collect();
    if !missing.is_empty() {
        let switches: Vec<String> = missing.iter().map(|name| format!("cgroup_enable={name}")).collect();
        findings.push(
            Finding::error(
                "cgroup-controller-missing",
                format!("cgroup controllers are off: {}", missing.join(", ")),
            )
            .fix(format!("add `{}` to the kernel's command line, and reboot", switches.join(" "))),
        );
    }
    let allowed = host.kubelet_config.get("failCgroupV1") == Some(&false.into());
    if !facts.cgroup_v2 && scope.spec.version >= Version::new(1, 35, 0) && !allowed {
        findings.push(
            Finding::error("cgroup-v1", "the host uses cgroup v1, which kubelet refuses from 1.35").fix(
                "boot with systemd.unified_cgroup_hierarchy=1; or set failCgroupV1: false in \
             kubelet_config_extra_args and list SystemVerification in kubeadm_ignore_preflight_errors",
            ),
        );
    }
    findings
}

fn kernel(scope: &Scope, Seen { facts, .. }: Seen) -> Vec<Finding> {
    let (proxy, network) = (&scope.spec.kube_proxy, &scope.spec.pod_network);
    let tunnel = match network {
        PodNetwork::Calico(calico) if calico.encapsulation != "Never" => {
            if calico.vxlan {
                "vxlan"
            } else {
                "ipip"
            }
        }
        PodNetwork::Flannel { .. } => "vxlan",
        _ => "",
    };
    let features = [
        ("overlay", "containerd", true),
        (
            "br_netfilter",
            "traffic from pods to Services",
            matches!(network, PodNetwork::Flannel { .. } | PodNetwork::Own),
        ),
        ("ip_vs", "kube_proxy_mode ipvs", proxy.enabled && proxy.mode == "ipvs"),
        (tunnel, "the pod network", !tunnel.is_empty()),
    ];
    let missing =
        features.into_iter().filter(|(name, _, needed)| *needed && !facts.capabilities.contains(*name));
    let mut findings: Vec<Finding> = missing
        .map(|(name, user, _)| {
            Finding::error(
                "kernel-feature-missing",
                format!("kernel {} has no {name}, which {user} needs", facts.kernel),
            )
            .fix("install that kernel's extra modules; after a kernel upgrade, reboot first")
        })
        .collect();
    let older_than =
        |major, minor| version_in(&facts.kernel).is_some_and(|kernel| kernel < Version::new(major, minor, 0));
    if proxy.enabled && proxy.mode == "nftables" && older_than(5, 13) {
        findings.push(
            Finding::error(
                "kernel-too-old",
                format!("kube_proxy_mode nftables needs kernel 5.13, not {}", facts.kernel),
            )
            .fix("upgrade the kernel, or use iptables"),
        );
    }
    if matches!(network, PodNetwork::Calico(calico) if calico.version >= Version::new(3, 32, 0))
        && older_than(5, 10)
    {
        findings.push(
            Finding::warning(
                "kernel-too-old",
                format!("Calico supports kernels from 5.10, not {}", facts.kernel),
            )
            .fix("upgrade the kernel, or set an earlier calico_version"),
        );
    }
    findings
}
