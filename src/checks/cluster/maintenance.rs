//! What must hold before the hosts of a running cluster are taken out of service in turn.

use std::collections::BTreeSet;

use crate::facts::Survey;
use crate::finding::{Finding, Severity};
use crate::render::{balancer, kubelet};
use crate::spec::{EndpointMode, EtcdMode};
use crate::text;

/// Guards of `upgrade` and `reboot`, which cannot be waived.
pub fn maintenance(survey: &Survey, scope: &BTreeSet<String>, operation: &str) -> Vec<Finding> {
    if survey.live().is_some_and(|live| !live.ours) {
        let message = format!("Keelwright did not build this cluster, so it will not {operation} its hosts");
        return vec![
            Finding::error("cluster-not-ours", message)
                .fix("use the tool that built it, or `keelwright adopt`"),
        ];
    }
    super::endpoint_move::unfinished_move(survey).into_iter().chain(members(survey, scope)).collect()
}

/// Every member that is needed answers, and is of this cluster.
pub(super) fn members(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for host in &survey.spec.hosts {
        let is_needed = scope.contains(&host.name) || host.roles.control_plane || host.roles.etcd;
        if let Some(finding) = super::in_other_cluster(survey, host).filter(|_| is_needed) {
            findings.push(finding);
            continue;
        }
        match survey.unreachable.get(&host.name) {
            Some(error) if is_needed && survey.belongs(host) => findings.push(error.finding(host)),
            _ if scope.contains(&host.name) && !survey.belongs(host) => findings.push(
                Finding::warning("host-not-member", "the host has not joined, so it is left alone")
                    .fix("`keelwright apply` adds it")
                    .host(&host.name),
            ),
            _ => {}
        }
    }
    findings
}

/// The hosts that an earlier run left in the middle of their turn.
pub fn in_our_hands(survey: &Survey) -> BTreeSet<&str> {
    let hosts = survey.facts.iter().filter(|(host, facts)| {
        !facts.unfinished_changes.is_empty()
            || survey.node_of(host).is_some_and(|node| node.is_cordoned_by_us())
    });
    hosts.map(|(host, _)| host.as_str()).collect()
}

/// `doctor`'s errors. One on `excused` hosts alone is a warning, as their turn may be the cure.
pub fn unhealthy(mut findings: Vec<Finding>, excused: &BTreeSet<&str>) -> Vec<Finding> {
    findings.retain(Finding::is_error);
    for finding in &mut findings {
        // The drains' own checks weigh what a cordon leaves.
        if finding.id == "node-cordoned"
            || !finding.hosts.is_empty() && finding.hosts.iter().all(|host| excused.contains(host.as_str()))
        {
            finding.severity = Severity::Warning;
        }
    }
    findings
}

/// Where restarting the control plane or etcd on one of `hosts` takes the API away.
pub fn outages<'a>(survey: &Survey, hosts: impl IntoIterator<Item = &'a str>) -> Vec<Finding> {
    let Some(live) = survey.live() else { return Vec::new() };
    let voters = live.etcd_members().iter().filter(|member| !member.learner).count();
    let mut findings = Vec::new();
    for node in hosts.into_iter().filter_map(|host| survey.layout.node(host)) {
        let is_endpoint = survey.spec.endpoint.mode == EndpointMode::Direct
            && [node.ip, node.access_ip].iter().any(|ip| ip.to_string() == survey.layout.endpoint_host);
        let why = if node.roles.control_plane && live.healthy.iter().all(|other| *other == node.host) {
            "it is the only control plane".to_owned()
        } else if node.roles.etcd && (1..3).contains(&voters) {
            format!("etcd has only {}", text::count(voters, "member"))
        } else if node.roles.control_plane && is_endpoint {
            "it is the cluster's endpoint".to_owned()
        } else {
            continue;
        };
        let message =
            format!("the API is down during this host's turn, as {why}; pods on other nodes keep running");
        findings
            .push(Finding::warning("outage-expected", message).fix("choose a quiet hour").host(&node.host));
    }
    findings
}

/// What runs today, and would not after a reboot.
pub fn would_not_return(survey: &Survey, host: &str) -> Vec<Finding> {
    let Some((facts, own)) = survey.facts.get(host).zip(survey.spec.host(host)) else { return Vec::new() };
    let units = [
        ("containerd", own.is_node()),
        ("kubelet", own.is_node()),
        ("etcd", own.roles.etcd && survey.spec.etcd.mode == EtcdMode::Service),
        (balancer::HAPROXY_UNIT, facts.active.contains(balancer::HAPROXY_UNIT)),
        (balancer::KEEPALIVED_UNIT, facts.active.contains(balancer::KEEPALIVED_UNIT)),
    ];
    let disabled = units.into_iter().filter(|(unit, is_needed)| *is_needed && !facts.enabled.contains(*unit));
    let mut faults: Vec<String> = disabled.map(|(unit, _)| format!("{unit} is not enabled")).collect();
    if own.is_node() && facts.swap_at_boot && !kubelet::runs_with_swap(&survey.spec, own) {
        faults.push("/etc/fstab turns swap on, which kubelet refuses".to_owned());
    }
    let finding = |fault: String| {
        Finding::error(
            "reboot-would-not-return",
            format!("the host would not rejoin after a reboot: {fault}"),
        )
        .fix("`keelwright apply` fixes this")
        .host(host)
    };
    faults.into_iter().map(finding).collect()
}
