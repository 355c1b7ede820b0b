//! Whether the machine that answered is the host that the inventory means. A stale DNS record, or a
//! reused address, gives a valid login on another machine.
//!
//! A machine on which nothing was ever installed is left to the host checks, unless it stands for a Node.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::facts::{HostFacts, Standing, Survey};
use crate::finding::Finding;
use crate::spec::Host;
use crate::text;

pub fn identity(survey: &Survey) -> Vec<Finding> {
    let answered = || survey.spec.hosts.iter().filter_map(|host| Some((host, survey.facts.get(&host.name)?)));
    let mut machines: HashMap<String, Vec<&str>> = HashMap::new();
    for (host, facts) in answered() {
        machines.entry(facts.fingerprint()).or_default().push(&host.name);
    }
    let mut findings = Vec::new();
    for (host, facts) in answered() {
        if !facts.is_in_use() && survey.live().is_none_or(|live| live.node(meant_name(host)).is_none()) {
            continue;
        }
        let twins = &machines[&facts.fingerprint()];
        let finding = wrong_address(host, facts)
            .or_else(|| wrong_node(survey, host, facts))
            .or_else(|| wrong_etcd_member(survey, host, facts))
            .map(|why| mismatch(host, &why))
            .or_else(|| other_etcd(survey, facts))
            .or_else(|| wrong_role(survey, host, facts))
            .or_else(|| listed_twice(survey, host, twins));
        findings.extend(finding.map(|finding| finding.host(&host.name).at(host.place.clone())));
    }
    findings
}

fn mismatch(host: &Host, why: &str) -> Finding {
    let message = format!("the machine at {} is not {}: {why}", host.access.address, host.name);
    Finding::error("host-mismatch", message).fix(
        "correct ansible_host or its DNS record; if the machine is the right one, set ip to its node address",
    )
}

fn meant_name(host: &Host) -> &str {
    host.node_name.as_deref().unwrap_or(&host.name)
}

fn wrong_address(host: &Host, facts: &HostFacts) -> Option<String> {
    let ip = host.ip.filter(|ip| !facts.has_address(*ip) && !facts.absent_commands.contains("ip"))?;
    let own = text::list(facts.addresses.iter().map(|(_, net)| net.addr().to_string()));
    Some(format!("it calls itself {}, and has {own} but not {ip}", facts.hostname))
}

/// The inventory itself gives an address for the machine, where a name could resolve to any.
fn has_known_address(host: &Host) -> bool {
    host.ip.is_some() || host.access.address.parse::<IpAddr>().is_ok()
}

fn wrong_node(survey: &Survey, host: &Host, facts: &HostFacts) -> Option<String> {
    // A host of another cluster has a finding of its own.
    if survey.live().is_some() && survey.standing(&host.name) == Standing::Foreign {
        return None;
    }
    let by_address =
        || survey.node_of(&host.name).filter(|node| node.ip().is_some_and(|ip| facts.has_address(ip)));
    let actual = facts.kube.node_name().or_else(|| Some(by_address()?.name().to_owned()))?;
    let meant = meant_name(host);
    if actual == meant {
        return None;
    }
    let meant_exists = survey.live().is_some_and(|live| live.node(meant).is_some());
    let is_anothers = survey.spec.hosts.iter().any(|other| meant_name(other) == actual);
    // We name Nodes from the inventory. Other tools may not, and a host may have been renamed there since.
    let is_unexplained = facts.kube.built_by_us && host.node_name.is_some() && !has_known_address(host);
    (meant_exists || is_anothers || is_unexplained).then(|| format!("it is the node {actual}"))
}

/// A machine that runs only etcd has no Node to go by.
fn wrong_etcd_member(survey: &Survey, host: &Host, facts: &HostFacts) -> Option<String> {
    let actual = facts.etcd_set_up_as().filter(|actual| *actual != host.name && !facts.kube.touched())?;
    let may_be_renamed = host.roles.etcd && (has_known_address(host) || facts.owned.is_empty());
    (survey.spec.host(&actual).is_some() || !may_be_renamed).then(|| format!("it is the etcd host {actual}"))
}

/// It has another CA than the cluster.
pub fn in_other_cluster(survey: &Survey, host: &Host) -> Option<Finding> {
    let facts = survey.facts.get(&host.name).filter(|_| survey.standing(&host.name) == Standing::Foreign)?;
    let server = facts.kube.kubelet_server.as_ref().map(|server| format!(" at {server}")).unwrap_or_default();
    Some(
        Finding::error("host-in-other-cluster", format!("the host belongs to another cluster{server}"))
            .fix("list that cluster's control planes, or `keelwright restore BACKUP` if they are lost; or take the host out of it and run `kubeadm reset` there")
            .host(&host.name)
            .at(host.place.clone()),
    )
}

fn other_etcd(survey: &Survey, facts: &HostFacts) -> Option<Finding> {
    let planes = survey.spec.control_planes().filter_map(|plane| survey.facts.get(&plane.name));
    let mut planes = planes.filter(|plane| plane.kube.touched() && plane.kube.once_worked()).peekable();
    (planes.peek().is_some() && planes.all(|plane| facts.is_in_other_etcd(plane))).then(|| {
        Finding::error("host-in-other-cluster", "the host's etcd has a CA that no API server here trusts")
            .fix("correct ansible_host or its DNS record, or take the host out of this inventory")
    })
}

fn wrong_role(survey: &Survey, host: &Host, facts: &HostFacts) -> Option<Finding> {
    let node = survey.node_of(&host.name);
    let members = survey.live().map_or(&[][..], |live| live.etcd_members());
    let is = if survey.standing(&host.name) == Standing::Member {
        let is_plane = node.is_some_and(|node| node.is_control_plane()) || facts.kube.runs_control_plane();
        match (is_plane, host.roles.control_plane) {
            (true, false) => "a control plane",
            // Without a Node to say so, it may be a control plane that is half wiped.
            (false, true) if node.is_some() => "a worker",
            (false, false) if node.is_some() && !host.is_node() => "a worker",
            _ => return None,
        }
    } else if !host.roles.etcd
        && !has_known_address(host)
        && facts.addresses.iter().any(|(_, net)| members.iter().any(|it| it.healthy && it.is_at(net.addr())))
    {
        "an etcd member"
    } else {
        return None;
    };
    let wanted = match (host.roles.control_plane, host.roles.worker) {
        (true, _) => "a control plane",
        (false, true) => "a worker",
        (false, false) => "only an etcd member",
    };
    let message = format!("the host is {is} of the cluster, but the inventory makes it {wanted}");
    let fix = "put it back in its group; to change its role, `keelwright remove` it and add it again";
    Some(Finding::error("role-changed", message).fix(fix))
}

/// The host that has its Node's name is taken to be the right one.
fn listed_twice(survey: &Survey, host: &Host, twins: &[&str]) -> Option<Finding> {
    let is_named = survey.node_of(&host.name).is_some_and(|node| node.name() == meant_name(host));
    (twins.len() > 1 && !is_named).then(|| {
        Finding::error("host-duplicate", format!("{}: these are one and the same machine", text::list(twins)))
            .fix("correct ansible_host, or list the machine once")
    })
}
