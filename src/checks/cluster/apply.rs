//! What must hold before `apply` may change anything. None of these can be waived.

use std::collections::BTreeSet;

use crate::facts::{Cluster, Standing, Survey};
use crate::finding::{Finding, Severity};
use crate::spec::{EtcdMode, Host};

/// `scope` holds the hosts that the run may change.
pub fn apply(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let mut findings = reach(survey, scope);
    for host in survey.spec.nodes() {
        // Before a bootstrap, a cluster on any listed host is a reason to stop.
        if scope.contains(&host.name) || survey.live().is_none() {
            findings.extend(super::in_other_cluster(survey, host));
            findings.extend(
                membership(survey, host).map(|finding| finding.host(&host.name).at(host.place.clone())),
            );
        }
    }
    findings.extend(super::foreign::guards(survey, scope));
    findings.extend(super::endpoint_move::guards(survey, scope));
    findings.extend(super::upgrade::unfinished_upgrade(survey));
    let planes = || survey.spec.control_planes();
    if survey.live().is_none()
        && planes().next().is_some()
        && !planes().any(|host| scope.contains(&host.name))
    {
        findings.push(
            Finding::error(
                "limit-without-control-plane",
                "there is no cluster yet, and --limit leaves no control plane",
            )
            .fix("include a control plane in --limit"),
        );
    }
    findings
}

/// Nodes in `scope` that joined, have never passed the pod test, and cannot be tested now.
pub fn unverified_nodes(survey: &Survey, scope: &BTreeSet<String>) -> Option<Finding> {
    let hosts: Vec<&String> =
        survey.unreachable.keys().filter(|host| scope.contains(*host) && survey.awaits_test(host)).collect();
    (!hosts.is_empty()).then(|| {
        Finding::error(
            "node-unverified",
            "the node joined, but never passed the pod test, and is unreachable",
        )
        .fix("bring it back and run apply again, or take it out with `keelwright remove`")
        .hosts(hosts)
    })
}

/// An unreachable host is an error if the run would change it, or cannot decide without it.
fn reach(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let spec = &survey.spec;
    let joins = |host: &Host| scope.contains(&host.name) && !survey.belongs(host);
    let core_grows =
        spec.hosts.iter().any(|host| (host.roles.control_plane || host.roles.etcd) && joins(host));
    let answering = spec.control_planes().filter(|host| survey.facts.contains_key(&host.name)).count();
    let no_majority = answering <= spec.control_planes().count() / 2;

    let mut findings = Vec::new();
    let mut silent_core = Vec::new();
    for (host, error) in
        spec.hosts.iter().filter_map(|host| Some((host, survey.unreachable.get(&host.name)?)))
    {
        let at_the_core = host.roles.control_plane || host.roles.etcd;
        let needed = joins(host) || (at_the_core && (core_grows || no_majority || survey.live().is_none()));
        let severity = if needed { Severity::Error } else { Severity::Warning };
        findings.push(Finding { severity, ..error.finding(host) });
        if at_the_core && matches!(survey.cluster, Cluster::Absent) {
            silent_core.push(&host.name);
        }
    }
    if !silent_core.is_empty() && !survey.facts.is_empty() {
        findings.push(
            Finding::note(
                "bootstrap-withheld",
                "a cluster may exist on hosts that do not answer, so none is created",
            )
            .fix("every control-plane and etcd host must answer first, whatever --limit says")
            .hosts(silent_core),
        );
    }
    findings
}

fn membership(survey: &Survey, host: &Host) -> Option<Finding> {
    let (facts, node) = (survey.facts.get(&host.name)?, survey.node_of(&host.name));
    let standing = survey.standing(&host.name);
    if matches!(standing, Standing::Member | Standing::Foreign) {
        return None;
    }
    if let Some(node) = node {
        if let Some(ip) = node.ip().filter(|ip| !facts.has_address(*ip)) {
            return Some(
                Finding::error(
                    "node-name-taken",
                    format!("the cluster has a node {} already, at {ip}", node.name()),
                )
                .fix("give this host another name, or `keelwright remove` the old node first"),
            );
        }
        // Another tool's node is never verified by us, and never ours to clean away.
        let theirs = survey.live().is_some_and(|live| !live.ours) && facts.owned.is_empty();
        if standing == Standing::HalfMade && ((node.is_ready() && node.is_verified()) || theirs) {
            return Some(
                Finding::error(
                    "member-damaged",
                    "the cluster lists this node, but its files in /etc/kubernetes are missing or changed",
                )
                .fix("restore them, or `keelwright remove` the host and add it again"),
            );
        }
    }
    if let Some(live) = survey.live().filter(|_| host.roles.control_plane) {
        if live.endpoint().is_none() {
            return Some(
                Finding::error("endpoint-unstable", "the cluster was made without a controlPlaneEndpoint, so it can have only one control plane")
                    .fix("add this host as a worker, or `keelwright adopt` the cluster and give it a VIP"),
            );
        }
        if let (Err(why), EtcdMode::Stacked) = (&live.etcd, survey.spec.etcd.mode) {
            return Some(
                Finding::error(
                    "etcd-unreadable",
                    format!("etcd's members cannot be listed, so none can be added ({why})"),
                )
                .fix("fix etcd on the existing control planes first"),
            );
        }
    }
    let old_data = facts.kube.etcd_data.is_some()
        && host.roles.control_plane
        && survey.spec.etcd.mode == EtcdMode::Stacked;
    match standing {
        Standing::HalfMade if survey.live().is_none() => Some(
            Finding::note(
                "init-unfinished",
                "an earlier kubeadm run began here and never gave a working cluster",
            )
            .fix("apply offers to clear it away, keeping a copy, and to begin again"),
        ),
        Standing::HalfMade if survey.join_can_resume(&host.name) => Some(
            Finding::note(
                "join-unfinished",
                "an earlier join was cut short after the control plane had started",
            )
            .fix("apply offers to finish it"),
        ),
        Standing::HalfMade => Some(
            Finding::note("join-unfinished", "an earlier join began here and did not finish")
                .fix("apply offers to clear it away, keeping a copy, and to join again"),
        ),
        Standing::Wiped => Some(
            Finding::note("node-stale", "the cluster still lists this host, but the host has been wiped")
                .fix("apply offers to delete the old node and to join the host again"),
        ),
        _ if old_data => Some(
            Finding::note("etcd-data-left", "the host has etcd data from an earlier use")
                .fix("apply offers to move it to /var/backups/keelwright"),
        ),
        _ => None,
    }
}
