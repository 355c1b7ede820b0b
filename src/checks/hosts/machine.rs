//! System, processor and memory.

use std::collections::BTreeSet;

use semver::Version;

use super::{Scope, Seen};
use crate::facts::Family;
use crate::finding::Finding;
use crate::spec::setting;
use crate::text;

/// kubeadm's own limits for a control plane.
const CONTROL_PLANE_CPUS: u32 = 2;
const CONTROL_PLANE_MEMORY_MB: u64 = 1700;
const WORKER_MEMORY_MB: u64 = 700;
/// What x86-64-v2 adds to the first 64-bit processors, as `/proc/cpuinfo` names it; `pni` is SSE3.
const X86_64_V2: [&str; 7] = ["cx16", "lahf_lm", "pni", "popcnt", "sse4_1", "sse4_2", "ssse3"];
/// The first that is built with `GOAMD64=v2` on UBI 9. Its arm64 build asks for no more than ARMv8.0.
const CALICO_NEEDING_V2: Version = Version::new(3, 31, 0);

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    if seen.is_new {
        findings.extend(system(seen));
        findings.extend(base_commands(seen));
    }
    if seen.is_new_node() {
        findings.extend(size(scope, seen));
        findings.extend(instruction_set(scope, seen));
    }
    findings
}

fn system(Seen { facts, .. }: Seen) -> Option<Finding> {
    let name = if facts.os_name.is_empty() { "this system" } else { &facts.os_name };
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
            .fix(format!("{supported}; or install the packages that `plan` names yourself, and waive this"))
    } else if facts.release().is_some_and(|release| release < oldest) {
        Finding::error("os-unsupported", format!("{name} is too old")).fix(supported)
    } else {
        return None;
    })
}

fn base_commands(Seen { facts, .. }: Seen) -> Option<Finding> {
    if facts.absent_commands.is_empty() {
        return None;
    }
    let package = |command: &String| match (command.as_str(), facts.family()) {
        ("awk", _) => "gawk",
        (_, Some(Family::RedHat)) => "iproute",
        _ => "iproute2",
    };
    let packages: BTreeSet<&str> = facts.absent_commands.iter().map(package).collect();
    let message = format!("the host cannot be checked without {}", text::list(&facts.absent_commands));
    Some(Finding::error("program-missing", message).fix(format!("install {}", text::list(packages))))
}

fn size(scope: &Scope, Seen { host, facts, .. }: Seen) -> Vec<Finding> {
    let (cpus, memory) = (facts.cpus, facts.memory_mb);
    let mut findings = Vec::new();
    if host.roles.control_plane && cpus < CONTROL_PLANE_CPUS && !scope.kubeadm_ignores("NumCPU") {
        let message = format!("a control plane needs {CONTROL_PLANE_CPUS} CPUs, and this host has {cpus}");
        findings.push(
            Finding::error("cpus-too-few", message)
                .fix("add a CPU, or list NumCPU in kubeadm_ignore_preflight_errors"),
        );
    }
    let fix = "add memory, or list Mem in kubeadm_ignore_preflight_errors";
    if scope.kubeadm_ignores("Mem") {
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

fn instruction_set(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let lacking: Vec<&str> = X86_64_V2.into_iter().filter(|flag| !facts.cpu_flags.contains(*flag)).collect();
    if facts.cpu_flags.is_empty() || lacking.is_empty() {
        return None;
    }
    let fact = format!("the CPU is below x86-64-v2 (it lacks {})", text::list(lacking));
    let fix = "give the virtual machine the CPU model `host`, or x86-64-v2 or later";
    Some(match scope.spec.pod_network.calico() {
        // On another tool's cluster, the inventory need not name the version that runs.
        Some(calico)
            if calico.version >= CALICO_NEEDING_V2 && scope.survey.live().is_none_or(|live| live.ours) =>
        {
            let message = format!("{fact}, so the images of Calico {} do not start", calico.version);
            let finding = Finding::error("cpu-too-old", message)
                .fix(format!("{fix}; on such hardware, use flannel or Calico 3.30"));
            scope.blame(finding, &[setting::CALICO_VERSION, setting::KUBE_NETWORK_PLUGIN])
        }
        _ => Finding::warning(
            "cpu-too-old",
            format!("{fact}, so images built on RHEL 9, such as Calico's from 3.31, do not start"),
        )
        .fix(fix),
    })
}
