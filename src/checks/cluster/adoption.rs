//! What must hold before another tool's cluster is even compared with the inventory. None of these can be waived.

use crate::checks::adoption::refusal;
use crate::facts::Survey;
use crate::finding::Finding;
use crate::render::kubeadm;
use crate::spec::versions;

pub fn adoption(survey: &Survey) -> Vec<Finding> {
    let mut findings =
        super::maintenance::members(survey, &survey.spec.hosts.iter().map(|it| it.name.clone()).collect());
    let Some(live) = survey.live().filter(|live| !live.ours) else { return findings };
    let (version, minors) = (&survey.spec.version, versions::KUBERNETES_MINORS);
    if !minors.contains(&version.minor) {
        let why = format!("it runs Kubernetes {version}, and not 1.{} to 1.{}", minors.start(), minors.end());
        findings.push(refusal(why).fix("upgrade it with the tool that built it"));
    }
    if ["/networking/podSubnet", "/networking/serviceSubnet"]
        .iter()
        .any(|it| live.setting(it).is_some_and(|it| it.contains(':')))
    {
        findings.push(refusal("it has IPv6 addresses").fix("stay with the tool that built it"));
    }
    for node in survey.unlisted_nodes() {
        let finding = refusal("every node has to be converted, and the inventory does not list this one");
        findings.push(finding.fix("list it, or take it out with `keelwright remove`").host(node.name()));
    }
    for host in survey.spec.nodes().filter(|host| survey.facts.contains_key(&host.name)) {
        let Some(node) = survey.node_of(&host.name) else { continue };
        let runtime = &node.status.node_info.container_runtime_version;
        let finding = if !survey.is_member(&host.name) {
            refusal("the cluster lists this node, and the host has lost its files")
                .fix("take it out with `keelwright remove`")
        } else if !node.is_ready() && survey.facts[&host.name].unfinished_changes.is_empty() {
            refusal(format!("the node is not Ready: {}", node.complaint()))
                .fix("`keelwright doctor` names the cause")
        } else if !runtime.starts_with("containerd") {
            refusal(format!("the node's runtime is {runtime}")).fix("move it to containerd first")
        } else {
            continue;
        };
        findings.push(finding.host(&host.name));
    }
    if let Err(why) = &live.etcd {
        findings.push(
            refusal(format!("etcd's members cannot be listed ({why})"))
                .fix("list its hosts in the group etcd"),
        );
    }
    for member in live.etcd_members() {
        let host = survey.layout.nodes.iter().find(|node| member.is_on(node));
        let is_ours_to_fix = host
            .and_then(|it| survey.facts.get(&it.host))
            .is_some_and(|it| !it.unfinished_changes.is_empty());
        if host.is_none_or(|node| !node.roles.etcd) {
            let why =
                format!("etcd member {} is at the address of no host in the group etcd", member.label());
            findings.push(refusal(why).fix("list its host there, with the address as `ip`"));
        } else if !member.healthy && !is_ours_to_fix {
            let why = format!("etcd member {} is unhealthy", member.label());
            findings.push(refusal(why).fix("`keelwright doctor` names the cause"));
        }
    }
    findings
}

/// A host that we have only added to the cluster never gets the cluster's configuration.
pub(super) fn unfinished_adoption(survey: &Survey) -> Option<Finding> {
    let has_begun = survey.facts.values().any(|facts| facts.digests.contains_key(kubeadm::CLUSTER));
    has_begun.then(|| {
        Finding::error("adopt-unfinished", "an adoption has converted only a part of this cluster")
            .fix("run `keelwright adopt` again, which finishes it")
    })
}
