//! Everything that is so now, in one value: hosts, cluster, and where each host stands.

use std::collections::BTreeMap;

use super::{Cluster, HostFacts, Live, Mismatch, install_only, layout};
use crate::kube::etcd::Etcd;
use crate::kube::{self, Kube};
use crate::spec::{EtcdMode, Host, Layout, Spec};
use crate::ssh::{self, Link};

#[derive(Clone, Debug)]
pub struct Survey {
    /// The inventory's spec, with a running cluster's own install-only settings in place.
    pub spec: Spec,
    /// The inventory's spec as it was read.
    pub wanted: Spec,
    pub mismatches: Vec<Mismatch>,
    pub layout: Layout,
    pub cluster: Cluster,
    pub facts: BTreeMap<String, HostFacts>,
    pub unreachable: BTreeMap<String, ssh::Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unreachable,
    /// kubeadm has never run here.
    Bare,
    /// kubeadm began here and did not finish.
    HalfMade,
    /// The cluster still lists it, but the host has been wiped.
    Wiped,
    Member,
    /// It belongs, or belonged, to a cluster other than the live one.
    Foreign,
}

impl Survey {
    /// Finds the cluster behind the hosts' facts. The order of the hosts plays no part.
    pub async fn complete(
        spec: &Spec,
        facts: BTreeMap<String, HostFacts>,
        unreachable: BTreeMap<String, ssh::Error>,
        link: impl Fn(&Host) -> Link,
    ) -> Self {
        let cluster = find_cluster(spec, &facts, &link).await;
        let mut survey = Self::new(spec, cluster, facts, unreachable);
        let peers = super::Peers::read(&survey, link).await;
        match &mut survey.cluster {
            Cluster::Live(live) if !live.ours => live.peers = peers,
            _ => return survey,
        }
        Self::new(spec, survey.cluster, survey.facts, survey.unreachable)
    }

    pub fn new(
        spec: &Spec,
        cluster: Cluster,
        facts: BTreeMap<String, HostFacts>,
        unreachable: BTreeMap<String, ssh::Error>,
    ) -> Self {
        let live = if let Cluster::Live(live) = &cluster { Some(&**live) } else { None };
        let wanted = spec.clone();
        let (mut spec, mismatches) = match live {
            Some(live) => install_only::running_spec(&wanted, live, &facts),
            None => (wanted.clone(), Vec::new()),
        };
        live.iter().for_each(|live| live.fit_addons(&mut spec));
        let layout = layout::resolve(&spec, |host| facts.get(host), live);
        let mut survey = Self { spec, wanted, mismatches, layout, cluster, facts, unreachable };
        survey.mismatches.extend(install_only::renamed_nodes(&survey));
        survey
    }

    pub fn live(&self) -> Option<&Live> {
        if let Cluster::Live(live) = &self.cluster { Some(live) } else { None }
    }

    /// The cluster's Node for a host of the inventory.
    pub fn node_of(&self, host: &str) -> Option<&kube::Node> {
        self.live()?.node(&self.layout.node(host)?.name)
    }

    /// Nodes of the cluster that no host of the inventory accounts for.
    pub fn unlisted_nodes(&self) -> Vec<&kube::Node> {
        let nodes = self.live().into_iter().flat_map(|live| &live.nodes);
        nodes.filter(|node| !self.layout.nodes.iter().any(|known| known.name == node.name())).collect()
    }

    /// As a Kubernetes node; a host that only runs etcd is `Bare`.
    pub fn standing(&self, host: &str) -> Standing {
        let Some(facts) = self.facts.get(host).map(|facts| &facts.kube) else { return Standing::Unreachable };
        let node = self.node_of(host);
        let Some(live) = self.live() else {
            return match (facts.touched(), &self.cluster) {
                (false, _) => Standing::Bare,
                (true, Cluster::Absent) if facts.once_worked() => Standing::Foreign,
                (true, Cluster::Absent) => Standing::HalfMade,
                (true, _) => Standing::Member,
            };
        };
        match (facts.ca_hash(), node) {
            _ if self.join_can_resume(host) => Standing::HalfMade,
            (Some(hash), _) if hash != live.ca_hash && (facts.once_worked() || facts.api_ready) => {
                Standing::Foreign
            }
            // A control plane's label is the last thing that its join sets.
            (Some(hash), Some(node)) if hash == live.ca_hash && facts.files.contains("kubelet.conf") => {
                let finished = node.is_control_plane() || !facts.runs_control_plane() || facts.api_ready;
                if finished { Standing::Member } else { Standing::HalfMade }
            }
            // However it got there, a host that serves this cluster's API is not to be cleaned away.
            _ if facts.api_ready && live.healthy.iter().any(|healthy| healthy == host) => Standing::Member,
            _ if facts.touched() => Standing::HalfMade,
            (_, Some(_)) => Standing::Wiped,
            (_, None) => Standing::Bare,
        }
    }

    /// Our join of this control plane was cut short after its etcd member or API server came to life.
    /// Those must not be cleaned away, so the join is run again over them.
    pub fn join_can_resume(&self, host: &str) -> bool {
        let (Some(live), Some(facts), Some(own)) =
            (self.live(), self.facts.get(host), self.layout.node(host))
        else {
            return false;
        };
        let votes = self.spec.etcd.mode == EtcdMode::Stacked
            && live.etcd_members().iter().any(|member| member.healthy && member.is_at(own.ip));
        (facts.kube.api_ready || votes)
            && facts.owned.contains(crate::render::kubeadm::JOIN)
            && !facts.kube.init_unfinished
            && self.node_of(host).is_none_or(|node| !node.is_control_plane() && !node.is_verified())
            && live
                .healthy
                .iter()
                .any(|other| other != host && self.node_of(other).is_some_and(kube::Node::is_control_plane))
            && facts.kube.ca_hash().as_ref() == Some(&live.ca_hash)
    }

    /// A member, or a host that we cannot reach but that the cluster lists.
    pub fn is_member(&self, host: &str) -> bool {
        match self.standing(host) {
            Standing::Member => true,
            Standing::Unreachable => self.node_of(host).is_some(),
            _ => false,
        }
    }

    /// It joined at our hands, and no pod there has yet been seen to reach a Service.
    pub fn awaits_test(&self, host: &str) -> bool {
        let is_ours = self.live().is_some_and(|live| live.ours);
        self.node_of(host)
            .is_some_and(|node| node.has_taint(kube::UNVERIFIED) || (is_ours && !node.is_verified()))
    }

    /// A member as a node or, if it only runs etcd, of that.
    pub fn belongs(&self, host: &Host) -> bool {
        if host.is_node() {
            return self.is_member(&host.name);
        }
        let members = self.live().map_or(&[][..], |live| live.etcd_members());
        self.layout
            .node(&host.name)
            .is_some_and(|node| members.iter().any(|member| member.is_at(node.access_ip)))
    }
}

async fn find_cluster(
    spec: &Spec,
    facts: &BTreeMap<String, HostFacts>,
    link: impl Fn(&Host) -> Link,
) -> Cluster {
    let known = || spec.hosts.iter().filter_map(|host| Some((host, &facts.get(&host.name)?.kube)));
    let mut by_ca: BTreeMap<Option<String>, Vec<&Host>> = BTreeMap::new();
    for (host, kube) in known().filter(|(host, kube)| host.roles.control_plane && kube.api_ready) {
        by_ca.entry(kube.ca_hash()).or_default().push(host);
    }
    let names = |hosts: &[&Host]| hosts.iter().map(|host| host.name.clone()).collect::<Vec<_>>();
    if by_ca.len() > 1 {
        return Cluster::Split(by_ca.values().map(|hosts| names(hosts)).collect());
    }
    let mut why = "no control plane's API server is ready".to_owned();
    if let Some(healthy) = by_ca.values().next() {
        let witness = &facts[&healthy[0].name].kube;
        let linked =
            |hosts: Vec<&Host>| hosts.into_iter().map(|host| (host.name.clone(), link(host))).collect();
        // A host of another cluster must never be asked about this one's etcd.
        let in_etcd = known().filter(|(_, kube)| kube.etcd_data.is_some());
        let mut in_etcd: Vec<_> = in_etcd
            .filter(|(_, kube)| kube.ca_pem.is_empty() || kube.ca_hash() == witness.ca_hash())
            .filter(|(host, _)| !facts[&host.name].is_in_other_etcd(&facts[&healthy[0].name]))
            .collect();
        in_etcd.sort_by_key(|(_, kube)| (!kube.etcd_held_a_cluster, !kube.api_ready));
        let etcd = Etcd::new(linked(in_etcd.into_iter().map(|(host, _)| host).collect()));
        let kube = Kube::new(linked(healthy.clone())).impatient();
        match Live::read(&kube, &etcd, names(healthy), witness).await {
            Ok(mut live) => match live.read_wanted(&kube, spec).await {
                Ok(()) => return Cluster::Live(Box::new(live)),
                Err(error) => why = error.to_string(),
            },
            Err(error) => why = error,
        }
    }
    let at_the_core = known().filter(|(host, _)| host.roles.control_plane || host.roles.etcd);
    let witnesses: Vec<String> =
        at_the_core.filter(|(_, kube)| kube.once_worked()).map(|(host, _)| host.name.clone()).collect();
    if witnesses.is_empty() { Cluster::Absent } else { Cluster::Down { witnesses, why } }
}
