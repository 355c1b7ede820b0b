//! The little of a survey and of a plan that the screens show.

use std::collections::HashMap;
use std::net::IpAddr;

use indexmap::IndexMap;
use ipnet::IpNet;
use jiff::Timestamp;

use crate::engine::{Change, Impact, StepId};
use crate::facts::{Standing, Survey};
use crate::kube;
use crate::spec::{Access, Host};

#[derive(Clone, Debug, Default)]
pub struct Live {
    pub hosts: HashMap<String, Seen>,
    pub cluster: Option<Cluster>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// How it was reached. Once the inventory gives another address, this is some other machine.
    pub access: Access,
    pub standing: Standing,
    pub hostname: String,
    pub system: String,
    pub cpus: u32,
    pub memory_mb: u64,
    pub disk_free_mb: u64,
    pub ip: Option<IpAddr>,
    pub subnet: Option<IpNet>,
    pub interface: Option<String>,
    pub vip_interface: Option<String>,
    pub addresses: Vec<(String, IpNet)>,
    pub holds_vip: bool,
    pub node: Option<Node>,
    pub etcd_healthy: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub ready: bool,
    pub version: String,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub version: String,
    pub nodes: Vec<Node>,
    /// Healthy members, and all of them.
    pub etcd: (usize, usize),
    /// Nodes that the inventory lacks.
    pub unlisted: Vec<String>,
    /// Of the API certificate that goes first.
    pub expiry: Option<Timestamp>,
}

/// The changes of each host that has any, with their phases. The most affected host comes first.
#[derive(Clone, Debug, Default)]
pub struct Plan(pub IndexMap<String, Vec<(String, Change)>>);

impl<'a> FromIterator<(&'a StepId, &'a Change)> for Plan {
    fn from_iter<I: IntoIterator<Item = (&'a StepId, &'a Change)>>(changes: I) -> Self {
        let mut plan = Self::default();
        for (id, change) in changes {
            plan.0.entry(id.host.clone()).or_default().push((id.phase.clone(), change.clone()));
        }
        let disruptive =
            |changes: &[(String, Change)]| changes.iter().any(|(_, change)| change.impact != Impact::Safe);
        plan.0.sort_by_cached_key(|_, changes| (!disruptive(changes), std::cmp::Reverse(changes.len())));
        plan
    }
}

impl From<&kube::Node> for Node {
    fn from(node: &kube::Node) -> Self {
        let version = node.status.node_info.kubelet_version.clone();
        Self { name: node.name().to_owned(), ready: node.is_ready(), version }
    }
}

impl From<&Survey> for Live {
    fn from(survey: &Survey) -> Self {
        let cluster = survey.live().map(|live| Cluster {
            version: live.version().map(|version| version.to_string()).unwrap_or_default(),
            nodes: live.nodes.iter().map(Node::from).collect(),
            etcd: (
                live.etcd_members().iter().filter(|member| member.healthy).count(),
                live.etcd_members().len(),
            ),
            unlisted: survey.unlisted_nodes().iter().map(|node| node.name().to_owned()).collect(),
            expiry: survey.facts.values().filter_map(|facts| facts.kube.api_certificate_expiry()).min(),
        });
        let asked = |host: &&Host| {
            survey.facts.contains_key(&host.name) || survey.unreachable.contains_key(&host.name)
        };
        let hosts =
            survey.spec.hosts.iter().filter(asked).map(|host| (host.name.clone(), seen(survey, host)));
        Self { hosts: hosts.collect(), cluster }
    }
}

fn seen(survey: &Survey, host: &Host) -> Seen {
    let unknown = Default::default();
    let facts = survey.facts.get(&host.name).unwrap_or(&unknown);
    let node = survey.layout.node(&host.name);
    let members = survey.live().map(|live| live.etcd_members()).unwrap_or_default();
    let member = node
        .and_then(|node| members.iter().find(|member| member.is_at(node.ip) || member.is_at(node.access_ip)));
    Seen {
        access: host.access.clone(),
        standing: survey.standing(&host.name),
        hostname: facts.hostname.clone(),
        system: format!(
            "{} {} {}",
            facts.os_id,
            facts.os_version,
            facts.arch().map_or(&*facts.machine, |arch| arch.name())
        ),
        cpus: facts.cpus,
        memory_mb: facts.memory_mb,
        disk_free_mb: facts.disk_free_mb,
        ip: node.map(|node| node.ip),
        subnet: node.and_then(|node| node.subnet),
        interface: node.and_then(|node| node.interface.clone()),
        vip_interface: node.and_then(|node| node.vip_interface.clone()),
        addresses: facts.addresses.clone(),
        holds_vip: survey.spec.endpoint.vip().is_some_and(|vip| facts.has_address(vip)),
        node: survey.node_of(&host.name).map(Node::from),
        etcd_healthy: member.map(|member| member.healthy),
    }
}
