//! What must hold before hosts are taken out of a cluster. None of these can be waived.

use std::net::IpAddr;

use crate::facts::{Leaver, Live, Presence, Standing, Survey};
use crate::finding::Finding;
use crate::kube::etcd::{Member, keeps_quorum};
use crate::kube::{CONTROL_PLANE, Node};
use crate::spec::{EndpointMode, EtcdMode, names};
use crate::{pki, text};

/// `names` are hosts of the inventory, or nodes and etcd members that only the cluster knows.
pub fn removal(survey: &Survey, names: &[String]) -> Vec<Finding> {
    let Some(live) = survey.live() else { return Vec::new() };
    let unknown = names.iter().filter(|name| Leaver::find(survey, name).is_none());
    let mut findings: Vec<Finding> = unknown.map(|name| unknown_host(survey, live, name)).collect();
    let leavers = &Leaver::find_all(survey, names);
    findings.extend(last_worker(live, leavers));
    for leaver in leavers {
        let objection = other_cluster(survey, leaver)
            .or_else(|| not_ours(survey, live, leaver))
            .or_else(|| still_running(leaver));
        findings.extend(objection.into_iter().chain(remark(survey, leaver)).map(|f| f.host(&leaver.name)));
        findings.extend(named_by_endpoint(survey, leaver, &[]));
    }
    if survey.without(leavers).live().is_some_and(|rest| rest.healthy.is_empty()) {
        findings.push(
            Finding::error(
                "remove-last-control-plane",
                "no control plane with a healthy API server would be left",
            )
            .fix("add or fix another control plane first; `keelwright reset` destroys the whole cluster")
            .hosts(&live.healthy),
        );
    } else {
        findings.extend(quorum(survey, live, leavers));
    }
    findings
}

fn unknown_host(survey: &Survey, live: &Live, name: &str) -> Finding {
    let known = survey.spec.hosts.iter().map(|host| &*host.name).chain(live.nodes.iter().map(Node::name));
    let fix = match names::nearest(name, known) {
        Some(near) => format!("did you mean {near}?"),
        None => "`keelwright status` lists them".to_owned(),
    };
    Finding::error("host-unknown", format!("neither the inventory nor the cluster has a host {name}"))
        .fix(fix)
}

fn last_worker(live: &Live, leavers: &[Leaver]) -> Option<Finding> {
    let leaves = |node: &Node| leavers.iter().flat_map(|it| &it.node).any(|it| it.name() == node.name());
    let mut workers = live.nodes.iter().filter(|node| !node.has_taint(CONTROL_PLANE)).peekable();
    (workers.peek().is_some() && workers.all(leaves)).then(|| {
        Finding::warning("remove-last-worker", "no node that takes ordinary pods would be left")
            .fix("add a worker first, or put a control plane in kube_node and run apply")
            .hosts(leavers.iter().map(|leaver| &leaver.name))
    })
}

fn other_cluster(survey: &Survey, leaver: &Leaver) -> Option<Finding> {
    let facts = survey.facts.get(&leaver.name).filter(|_| leaver.presence == Presence::Reached)?;
    // A host that only runs etcd has no cluster CA, so etcd's own has to match.
    let ours = survey.layout.etcd_members().filter(|node| node.host != leaver.name).any(|node| {
        let ca = survey.facts.get(&node.host).and_then(|other| other.etcd_files.get(pki::CA_CERT));
        ca.is_some() && ca == facts.etcd_files.get(pki::CA_CERT)
    });
    let strange_data =
        facts.kube.etcd_held_a_cluster && facts.kube.ca_hash().is_none() && leaver.member.is_none() && !ours;
    (strange_data || survey.standing(&leaver.name) == Standing::Foreign).then(|| {
        Finding::error(
            "host-in-other-cluster",
            "the host's CA is not that of this cluster, so it is not wiped",
        )
        .fix("check its address, or take the host out of this inventory")
    })
}

/// `resolved` is what the endpoint's name resolves to on the nodes.
pub fn named_by_endpoint(survey: &Survey, leaver: &Leaver, resolved: &[IpAddr]) -> Option<Finding> {
    let endpoint = &survey.layout.endpoint_host;
    let named = resolved
        .iter()
        .copied()
        .chain(endpoint.parse().ok())
        .chain(survey.hosts_file_entry().map(|entry| entry.1));
    let by_address = named.into_iter().any(|ip| leaver.addresses.contains(&ip));
    (by_address || leaver.node.as_ref().is_some_and(|node| node.name() == endpoint)).then(|| {
        let message =
            format!("every node reaches the API at {}, which is this host", survey.layout.endpoint());
        Finding::error("remove-endpoint-host", message)
            .fix("first give the inventory another endpoint and run apply, or point the name at another control plane")
            .host(&leaver.name)
    })
}

/// Another tool's proxies and etcd settings name its control planes, and they are not ours to rewrite.
fn not_ours(survey: &Survey, live: &Live, leaver: &Leaver) -> Option<Finding> {
    let facts = survey.facts.get(&leaver.name).filter(|_| leaver.presence == Presence::Reached);
    let runtime = leaver.node.as_ref().map_or("", |node| &node.status.node_info.container_runtime_version);
    let why = if live.ours {
        return None;
    } else if survey.spec.etcd.mode == EtcdMode::Service && (leaver.control_plane || leaver.member.is_some())
    {
        "the other hosts' etcd settings name this host"
    } else if leaver.control_plane && live.uses_node_proxies() {
        "every node's API proxy names this host"
    } else if leaver.control_plane && facts.is_some_and(|facts| facts.active.contains("keepalived")) {
        "this host runs a keepalived that would go on holding its address"
    } else if facts.is_some() && !runtime.is_empty() && !runtime.starts_with("containerd") {
        "only containerd's containers can be cleaned away"
    } else {
        return None;
    };
    let message = format!("Keelwright did not build this cluster, and {why}");
    Some(
        Finding::error("remove-not-ours", message)
            .fix("remove the host with the tool that built the cluster, or `keelwright adopt` it first"),
    )
}

fn still_running(leaver: &Leaver) -> Option<Finding> {
    leaver.member.as_ref().filter(|member| member.healthy && leaver.must_be_off()).map(|_| {
        Finding::error("remove-host-alive", "the host's etcd member answers, so it is not powered off")
            .fix("list the host in the inventory and make it reachable over SSH, or power it off")
    })
}

fn remark(survey: &Survey, leaver: &Leaver) -> Option<Finding> {
    if leaver.presence == Presence::Unlisted && !leaver.must_be_off() {
        return Some(
            Finding::warning("remove-not-wiped", "the inventory does not list this host, so it cannot be wiped")
                .fix("list it first, or run `kubeadm reset` there afterwards; else it joins again when it restarts"),
        );
    }
    (leaver.control_plane && survey.spec.endpoint.mode == EndpointMode::External).then(|| {
        Finding::note("remove-from-balancer", "your load balancer may still send API traffic to this host")
            .fix("take it out there; `keelwright haproxy-config` prints the new configuration")
    })
}

/// Members leave one at a time, and each state on the way needs a quorum.
fn quorum(survey: &Survey, live: &Live, leavers: &[Leaver]) -> Option<Finding> {
    let members = match &live.etcd {
        Ok(members) => members,
        Err(why) => {
            let stacked = survey.spec.etcd.mode == EtcdMode::Stacked;
            let runs_etcd = |leaver: &&Leaver| {
                (stacked && leaver.control_plane)
                    || survey.spec.host(&leaver.name).is_some_and(|host| host.roles.etcd)
            };
            return leavers.iter().find(runs_etcd).map(|leaver| {
                Finding::error(
                    "etcd-unreadable",
                    format!("etcd's members cannot be listed, so none can be removed ({why})"),
                )
                .fix("fix etcd on the other hosts first")
                .host(&leaver.name)
            });
        }
    };
    let mut gone = Vec::new();
    for (leaver, member) in leavers.iter().filter_map(|leaver| Some((leaver, leaver.member.as_ref()?))) {
        gone.push(member.id);
        if !keeps_quorum(members, |other| gone.contains(&other.id)) {
            let sick: Vec<String> =
                members.iter().filter(|m| !m.healthy && !m.learner).map(Member::label).collect();
            let fix = match sick.is_empty() {
                true => "add another member first".to_owned(),
                false => format!("first bring back or remove {}", text::list(sick)),
            };
            let message = "removing this member would break etcd's quorum";
            return Some(Finding::error("etcd-quorum", message).fix(fix).host(&leaver.name));
        }
    }
    let left = members.iter().filter(|member| !member.learner && !gone.contains(&member.id)).count();
    (!gone.is_empty() && left == 2).then(|| {
        Finding::warning(
            "etcd-member-count",
            "etcd will have 2 members, so losing either one stops the cluster",
        )
        .fix("add a third soon")
    })
}
