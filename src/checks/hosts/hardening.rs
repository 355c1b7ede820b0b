//! What the inventory asks of a node's kernel, and the node cannot give.

use super::{Scope, Seen};
use crate::finding::Finding;
use crate::spec::setting;

pub fn check(_: &Scope, Seen { host, facts, .. }: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, value) in
        host.sysctls.iter().filter(|(name, value)| facts.sysctl_texts.get(name) != Some(value))
    {
        // These come with modules that `prepare` loads.
        let may_come = ["net.bridge.", "net.netfilter.", "net.nf_conntrack", "net.ipv4.vs."]
            .iter()
            .any(|it| name.starts_with(it));
        let why = match facts.sysctl_texts.contains_key(name) {
            false if !may_come => "its kernel has no such setting",
            true if facts.read_only_sysctls.contains(name) => "it is read-only there",
            _ => continue,
        };
        let finding = Finding::error("sysctl-unusable", format!("{name} cannot be set to {value}: {why}"));
        let row = setting::ADDITIONAL_SYSCTL;
        findings.push(
            finding.fix("correct it, or leave it out for this host").setting(row).at(host.place_of(row)),
        );
    }
    if host.kubelet_allowed.is_some() && !facts.cgroup_v2 {
        let finding = Finding::warning(
            "hardening-ineffective",
            "without cgroup v2, systemd may not filter kubelet's addresses",
        );
        let row = setting::KUBELET_SYSTEMD_HARDENING;
        findings.push(finding.fix("boot the host with cgroup v2").setting(row).at(host.place_of(row)));
    }
    findings
}
