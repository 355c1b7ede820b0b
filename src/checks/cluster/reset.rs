//! What must hold before a cluster is destroyed. None of these can be waived.

use std::collections::BTreeSet;

use crate::facts::{Cluster, KubeFacts, Survey};
use crate::finding::Finding;
use crate::spec::Host;

/// With no control plane's CA to match, a host that once worked may be what an unfinished reset left, or
/// part of a cluster that the inventory does not describe. Only the host can tell.
pub fn lacks_control_plane(survey: &Survey) -> bool {
    !survey
        .spec
        .control_planes()
        .any(|host| survey.facts.get(&host.name).is_some_and(|facts| facts.kube.touched()))
}

/// `sign` is what shows that.
pub fn serves_another_cluster(host: &Host, sign: &str) -> Finding {
    Finding::error(
        "host-in-other-cluster",
        format!("no control plane of the inventory shows a cluster, but {sign}"),
    )
    .fix("correct ansible_host, or list that cluster's control planes")
    .host(&host.name)
    .at(host.place.clone())
}

/// `scope` holds the hosts to be wiped.
pub fn reset(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let spec = &survey.spec;
    let targets = || spec.hosts.iter().filter(|host| scope.contains(&host.name));
    let mut findings: Vec<Finding> =
        targets().filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host))).collect();
    let ours = |kube: &KubeFacts| kube.built_by_us || kube.init_unfinished;
    let witnesses = || spec.hosts.iter().filter_map(|host| Some((host, &survey.facts.get(&host.name)?.kube)));
    let our_ca = match survey.live() {
        Some(live) => live.ours.then(|| live.ca_hash.clone()),
        None => {
            let ours = || witnesses().filter(|(_, kube)| ours(kube));
            ours()
                .find(|(host, _)| host.roles.control_plane)
                .or_else(|| ours().next())
                .and_then(|(_, kube)| kube.ca_hash())
        }
    };
    // With etcd on hosts of its own, its data is the last sign of a cluster whose reset was cut short.
    let only_our_etcd = survey
        .facts
        .values()
        .all(|facts| !facts.kube.touched() && (facts.kube.etcd_data.is_none() || !facts.owned.is_empty()));
    if our_ca.is_none() && !matches!(survey.cluster, Cluster::Absent) && !only_our_etcd {
        let fix = "use the tool that built it, or `kubeadm reset` on each host";
        findings.push(
            Finding::error(
                "reset-not-ours",
                "Keelwright did not build this cluster, so it will not destroy it",
            )
            .fix(fix),
        );
        return findings;
    }
    for (host, kube) in witnesses().filter(|(host, _)| scope.contains(&host.name)) {
        if kube.ca_hash().is_some_and(|hash| Some(hash) != our_ca) && (kube.once_worked() || kube.api_ready) {
            findings.push(
                Finding::error(
                    "host-in-other-cluster",
                    "the host's CA is not that of the cluster to be destroyed",
                )
                .fix("take the host out of this inventory")
                .host(&host.name)
                .at(host.place.clone()),
            );
        }
    }
    let partial = scope.len() < spec.hosts.len() || !survey.unlisted_nodes().is_empty();
    let in_cluster = |host: &&Host| {
        survey.is_member(&host.name)
            || survey.facts.get(&host.name).is_some_and(|facts| facts.kube.etcd_held_a_cluster)
    };
    let members: Vec<&String> = targets().filter(in_cluster).map(|host| &host.name).collect();
    if partial && !members.is_empty() {
        findings.push(
            Finding::error("reset-partial", "these hosts are members of a cluster that would live on without them")
                .fix("use `keelwright remove`, which drains them and guards etcd's quorum; to destroy it all, list every node and give no --limit")
                .hosts(members),
        );
    }
    findings
}
