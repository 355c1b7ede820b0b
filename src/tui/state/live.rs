//! The little of a survey and of a plan that the screens show.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use indexmap::IndexMap;
use ipnet::IpNet;
use jiff::Timestamp;

use crate::checks::hosts::sites::SiteCheck;
use crate::engine::{Change, Impact, StepId};
use crate::facts::{self, Standing, Survey};
use crate::kube;
use crate::prompt::Question;
use crate::spec::{Access, Host};
use crate::text::count;

pub struct Surveyed {
    pub live: Live,
    /// Absent if an error stood in the way.
    pub plan: Option<Plan>,
    pub sites: Vec<SiteCheck>,
}

#[derive(Clone, Debug, Default)]
pub struct Live {
    pub hosts: HashMap<String, Seen>,
    pub cluster: Option<Cluster>,
    /// Why a cluster that once worked does not answer.
    pub down: Option<String>,
    /// An address beside the control planes that nothing answers on.
    pub free_address: Option<IpAddr>,
    /// All of it, for the work that is done in the background.
    pub survey: Option<Arc<Survey>>,
    pub seen_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// How it was reached. Once the inventory gives another address, this is some other machine.
    pub access: Access,
    pub standing: Standing,
    pub hostname: String,
    /// The name that its Node has, or will have.
    pub node_name: Option<String>,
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
    /// False until an install has been seen to work.
    pub in_service: bool,
    /// Healthy members, and all of them.
    pub etcd: (usize, usize),
    /// Nodes that the inventory lacks.
    pub unlisted: Vec<String>,
    /// Of the API certificate that goes first.
    pub expiry: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The changes of each host that has any, with their phases. The most affected host comes first.
    pub hosts: IndexMap<String, Vec<(String, Change)>>,
    /// What a run will ask before it begins.
    pub questions: Vec<Question>,
}

impl Plan {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.hosts.values().flatten().map(|(_, change)| change)
    }

    pub fn summary(&self) -> String {
        match self.changes().count() {
            0 => "Nothing to change: the cluster matches the inventory".to_owned(),
            changes => format!("{} on {}", count(changes, "change"), count(self.hosts.len(), "host")),
        }
    }
}

impl<'a> FromIterator<(&'a StepId, &'a Change)> for Plan {
    fn from_iter<I: IntoIterator<Item = (&'a StepId, &'a Change)>>(changes: I) -> Self {
        let mut plan = Self::default();
        for (id, change) in changes {
            plan.hosts.entry(id.host.clone()).or_default().push((id.phase.clone(), change.clone()));
        }
        let disruptive =
            |changes: &[(String, Change)]| changes.iter().any(|(_, change)| change.impact != Impact::Safe);
        plan.hosts.sort_by_cached_key(|_, changes| (!disruptive(changes), std::cmp::Reverse(changes.len())));
        plan
    }
}

impl From<&kube::Node> for Node {
    fn from(node: &kube::Node) -> Self {
        let version = node.status.node_info.kubelet_version.clone();
        Self { name: node.name().to_owned(), ready: node.is_ready(), version }
    }
}

impl Live {
    pub fn new(whole: Survey, seen_at: Timestamp) -> Self {
        let survey = &whole;
        let cluster = survey.live().map(|live| Cluster {
            version: live.version().map(|version| version.to_string()).unwrap_or_default(),
            in_service: live.in_service(),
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
        let down =
            if let facts::Cluster::Down { why, .. } = &survey.cluster { Some(why.clone()) } else { None };
        Self {
            hosts: hosts.collect(),
            cluster,
            down,
            free_address: None,
            survey: Some(Arc::new(whole)),
            seen_at,
        }
    }
}

fn seen(survey: &Survey, host: &Host) -> Seen {
    let unknown = Default::default();
    let facts = survey.facts.get(&host.name).unwrap_or(&unknown);
    let node = survey.layout.node(&host.name);
    let members = survey.live().map(|live| live.etcd_members()).unwrap_or_default();
    let member = node.and_then(|node| members.iter().find(|member| member.is_on(node)));
    Seen {
        access: host.access.clone(),
        standing: survey.standing(&host.name),
        hostname: facts.hostname.clone(),
        node_name: node.filter(|_| !facts.hostname.is_empty()).map(|node| node.name.clone()),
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
