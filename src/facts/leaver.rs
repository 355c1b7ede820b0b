//! What the cluster knows of a host that is to leave it.

use std::net::IpAddr;

use super::{Standing, Survey};
use crate::kube::{self, etcd::Member};

#[derive(Clone, Debug)]
pub struct Leaver {
    /// The inventory's name for it, or else the cluster's.
    pub name: String,
    pub presence: Presence,
    pub node: Option<kube::Node>,
    pub member: Option<Member>,
    pub control_plane: bool,
    /// Its own, never one that moves between hosts.
    pub addresses: Vec<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// We are logged in there.
    Reached,
    /// The inventory lists it, but we cannot log in.
    Silent,
    /// Only the cluster knows it.
    Unlisted,
}

impl Leaver {
    /// By its name in the inventory, as a node, or as an etcd member.
    pub fn find(survey: &Survey, name: &str) -> Option<Self> {
        let live = survey.live()?;
        let member_at = |addresses: &[IpAddr]| {
            live.etcd_members().iter().find(|member| addresses.iter().any(|ip| member.is_at(*ip))).cloned()
        };
        let unlisted = |node: &kube::Node| {
            let addresses = Vec::from_iter(node.ip());
            Self {
                name: node.name().to_owned(),
                presence: Presence::Unlisted,
                member: member_at(&addresses),
                control_plane: node.is_control_plane(),
                node: Some(node.clone()),
                addresses,
            }
        };
        let by_member = live.etcd_members().iter().find(|member| member.label() == name);
        let by_other_name = survey.layout.nodes.iter().find(|node| {
            node.name == name
                || (live.node(name).is_none() && by_member.is_some_and(|m| m.is_at(node.access_ip)))
        });
        let Some(host) = survey.spec.host(name).or_else(|| survey.spec.host(&by_other_name?.host)) else {
            let of_member =
                || live.nodes.iter().find(|node| node.ip().zip(by_member).is_some_and(|(ip, m)| m.is_at(ip)));
            return live.node(name).or_else(of_member).map(unlisted).or_else(|| {
                Some(Self {
                    name: name.to_owned(),
                    presence: Presence::Unlisted,
                    node: None,
                    member: Some(by_member?.clone()),
                    control_plane: false,
                    addresses: Vec::new(),
                })
            });
        };
        let (facts, node) = (survey.facts.get(&host.name), survey.node_of(&host.name));
        // A new machine may have taken over the name of the node that is meant.
        if let (Some(facts), Some(node)) = (facts, node)
            && node.ip().is_some_and(|ip| !facts.has_address(ip))
            && survey.standing(&host.name) != Standing::Member
        {
            return Some(unlisted(node));
        }
        let addresses =
            survey.layout.node(&host.name).map_or_else(Vec::new, |node| vec![node.ip, node.access_ip]);
        // etcd may use another address than the Node, and a silent host may have none that we know.
        let member = member_at(&addresses).or_else(|| match facts {
            Some(facts) => member_at(&Vec::from_iter(facts.addresses.iter().map(|(_, net)| net.addr())))
                .filter(|_| facts.kube.etcd_data.is_some()),
            None => {
                let names = [Some(&*host.name), host.etcd_member_name.as_deref(), node.map(kube::Node::name)];
                let is_anothers =
                    |member: &Member| survey.layout.nodes.iter().any(|it| member.is_at(it.access_ip));
                let mut members = live.etcd_members().iter();
                members.find(|member| names.contains(&Some(&member.name)) && !is_anothers(member)).cloned()
            }
        });
        Some(Self {
            name: host.name.clone(),
            presence: if facts.is_some() { Presence::Reached } else { Presence::Silent },
            member,
            control_plane: node.is_some_and(kube::Node::is_control_plane)
                || (host.roles.control_plane && node.is_none())
                || facts.is_some_and(|facts| facts.kube.runs_control_plane()),
            node: node.cloned(),
            addresses,
        })
    }

    /// Each once, in the order of their removal. Unhealthy etcd members come first: with each one
    /// gone, fewer votes make a quorum.
    pub fn find_all(survey: &Survey, names: &[String]) -> Vec<Self> {
        let mut leavers: Vec<Self> = Vec::new();
        for leaver in names.iter().filter_map(|name| Self::find(survey, name)) {
            if leavers.iter().all(|known| known.name != leaver.name) {
                leavers.push(leaver);
            }
        }
        leavers.sort_by_key(|leaver| leaver.member.as_ref().is_some_and(|member| member.healthy));
        leavers
    }

    pub fn is_ready(&self) -> bool {
        self.node.as_ref().is_some_and(kube::Node::is_ready)
    }

    /// We cannot stop it, so it is removed only on the operator's word that it is off. Otherwise its
    /// pods would run twice. An unlisted worker that is Ready can be drained instead.
    pub fn must_be_off(&self) -> bool {
        let in_cluster = self.node.is_some() || self.member.is_some();
        match self.presence {
            Presence::Reached => false,
            Presence::Silent => in_cluster,
            Presence::Unlisted => !self.is_ready() || self.control_plane || self.member.is_some(),
        }
    }
}

impl Survey {
    /// The cluster as it will be without `leavers`. Hosts that have yet to join are left out too.
    pub fn without(&self, leavers: &[Leaver]) -> Self {
        let leaves = |host: &str| leavers.iter().any(|leaver| leaver.name == host);
        let mut rest = self.clone();
        rest.spec.hosts.retain(|host| !leaves(&host.name) && self.belongs(host));
        rest.layout.nodes.retain(|node| rest.spec.host(&node.host).is_some());
        if let super::Cluster::Live(live) = &mut rest.cluster {
            live.healthy.retain(|host| !leaves(host));
        }
        rest
    }
}
