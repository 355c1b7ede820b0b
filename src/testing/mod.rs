//! The one made-up cluster that guards and plans are tested on.

mod addons;
mod backed_up;
mod examined;
mod installed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use serde_json::json;

pub use self::addons::addon_objects;
pub use self::backed_up::snapshot_with;
pub use self::examined::examination;
use crate::facts::{Cluster, HostFacts, Live, Peer, Peers, Record, Survey};
use crate::kube::etcd::Member;
use crate::ops::Operation;
use crate::prompt::Prompter;
use crate::spec::{Host, Spec, fixture, fixture_yaml};
use crate::ssh::{Error, Fault, Pool};
use crate::steps::{Plan, Run, Scope};

const BARE_HOST: &str = include_str!("../../tests/fixtures/facts/debian-13-bare.txt");
const DEFAULTS: [(&str, &str); 2] = [("kube_version", "1.34.3"), ("kube_network_plugin", "cni")];

static CA: LazyLock<String> = LazyLock::new(new_ca);

pub fn new_ca() -> String {
    rcgen::generate_simple_self_signed([]).unwrap().cert.pem()
}

/// A certificate that was issued for 90 days.
pub fn expiring_in(days: i64) -> rcgen::Certificate {
    let mut wanted = rcgen::CertificateParams::new(["mirror.example.com".into()]).unwrap();
    wanted.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(days);
    wanted.not_before = wanted.not_after - time::Duration::days(90);
    wanted.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap()
}

/// Control planes `cp1`.. at 192.0.2.11.., and workers `w1`.. at 192.0.2.21..
#[derive(Clone)]
pub struct World {
    /// What the inventory asks for.
    pub spec: Spec,
    /// A host that has none is unreachable.
    pub facts: BTreeMap<String, HostFacts>,
    pub live: Live,
    /// Takes the place of `live`.
    pub cluster: Option<Cluster>,
    pub overwrite_edits: bool,
    size: (u8, u8),
}

fn spec_of((planes, workers): (u8, u8), vars: &str) -> Spec {
    let is_unset =
        |(name, _): &&(&str, &str)| !vars.lines().any(|line| line.starts_with(&format!("{name}:")));
    let defaults: String =
        DEFAULTS.iter().filter(is_unset).map(|(name, value)| format!("{name}: {value}\n")).collect();
    let etcd = if vars.contains("etcd_deployment_type: host") {
        "etcd: {children: {kube_control_plane: }}\n"
    } else {
        ""
    };
    fixture(&format!("{etcd}{}", fixture_yaml(planes, workers, &format!("{defaults}{vars}"))))
}

fn bare_facts(host: &Host) -> HostFacts {
    let own = BARE_HOST.replace("10.77.0.11", &host.ip.unwrap().to_string()).replace("cp1", &host.name);
    HostFacts { machine_id: host.name.clone(), ..HostFacts::parse(&own.replace("10.77.0.", "192.0.2.")) }
}

impl World {
    /// Bare hosts, and no cluster. `vars` is YAML for all hosts. External etcd runs on the control planes.
    pub fn bare(planes: u8, workers: u8, vars: &str) -> Self {
        Self::bare_of(spec_of((planes, workers), vars))
    }

    fn bare_of(spec: Spec) -> Self {
        let planes = spec.control_planes().count() as u8;
        let workers = u8::try_from(spec.hosts.len() - usize::from(planes)).unwrap_or(u8::MAX);
        let live = Live {
            healthy: Vec::new(),
            ca_pem: CA.clone(),
            ca_hash: crate::pki::ca_hash(&CA).unwrap(),
            ours: true,
            record: Some(Ok(Record::of(&spec))),
            config: json!({}),
            config_maps: BTreeMap::new(),
            addons: Vec::new(),
            others_addons: Default::default(),
            shows_cluster_info: true,
            confines_system_pods: false,
            dns_address: None,
            cipher: None,
            nodes: Vec::new(),
            etcd: Ok(Vec::new()),
            peers: Peers::default(),
        };
        let facts = spec.hosts.iter().map(|host| (host.name.clone(), bare_facts(host))).collect();
        let cluster = Some(Cluster::Absent);
        Self { spec, facts, live, cluster, overwrite_edits: false, size: (planes, workers) }
    }

    /// As a finished install leaves it, with nothing to change.
    pub fn running(planes: u8, workers: u8, vars: &str) -> Self {
        Self::growing(planes, workers, vars, &[])
    }

    /// A running cluster of all hosts but the `new` ones, which are bare.
    pub fn growing(planes: u8, workers: u8, vars: &str, new: &[&str]) -> Self {
        Self::growing_of(spec_of((planes, workers), vars), new)
    }

    /// As [`Self::running`], for an inventory of the test's own.
    pub fn installed(spec: Spec) -> Self {
        Self::growing_of(spec, &[])
    }

    fn growing_of(spec: Spec, new: &[&str]) -> Self {
        let mut world = Self::bare_of(spec);
        let mut installed = world.spec.clone();
        installed.hosts.retain(|host| !new.contains(&host.name.as_str()));
        let survey = Survey::new(&installed, Cluster::Absent, world.facts.clone(), BTreeMap::new());
        installed::install(&mut world, &survey);
        Self { cluster: None, ..world }
    }

    /// The same cluster, as if another tool had built it.
    pub fn built_by_another(mut self) -> Self {
        (self.live.ours, self.live.record) = (false, None);
        self.live.nodes.iter_mut().for_each(|node| node.metadata.annotations.clear());
        for facts in self.facts.values_mut() {
            facts.kube.built_by_us = false;
            (facts.owned, facts.digests, facts.static_pods) = Default::default();
        }
        let containerd = Some(semver::Version::new(1, 7, 24));
        let peer = |host: &str| {
            Some(Peer { host: host.to_owned(), containerd: containerd.clone(), ..Peer::default() })
        };
        self.live.peers = Peers { worker: peer("w1"), control_plane: peer("cp1"), ..Peers::default() };
        self
    }

    /// The operator rewrites the inventory's variables; the hosts stay as they are.
    pub fn set_vars(&mut self, vars: &str) {
        self.spec = spec_of(self.size, vars);
    }

    pub fn host(&mut self, name: &str) -> &mut HostFacts {
        self.facts.get_mut(name).unwrap()
    }

    pub fn members(&mut self) -> &mut Vec<Member> {
        self.live.etcd.as_mut().unwrap()
    }

    pub fn power_off(&mut self, name: &str) {
        self.facts.remove(name);
        self.live.healthy.retain(|host| host != name);
        for member in self.members().iter_mut().filter(|member| member.name == name) {
            member.healthy = false;
        }
        for node in self.live.nodes.iter_mut().filter(|node| node.name() == name) {
            "Unknown".clone_into(&mut node.status.conditions[0].status);
        }
    }

    pub fn unlist(&mut self, name: &str) {
        self.spec.hosts.retain(|host| host.name != name);
        self.facts.remove(name);
    }

    pub fn survey(&self) -> Survey {
        let silent = self.spec.hosts.iter().filter(|host| !self.facts.contains_key(&host.name));
        let unreachable =
            silent.map(|host| (host.name.clone(), Error::new(Fault::Refused, "no answer"))).collect();
        let cluster = self.cluster.clone().unwrap_or_else(|| Cluster::Live(Box::new(self.live.clone())));
        Survey::new(&self.spec, cluster, self.facts.clone(), unreachable)
    }

    pub fn everyone(&self) -> BTreeSet<String> {
        self.spec.hosts.iter().map(|host| host.name.clone()).collect()
    }

    /// Its links lead nowhere: planning opens none.
    pub fn run(&self) -> Arc<Run> {
        let pool = Pool::new(Prompter::new().0, false);
        let scope = Scope {
            hosts: self.everyone(),
            overwrite_edits: self.overwrite_edits,
            installs_addons: true,
            ..Scope::default()
        };
        Run::new(self.survey(), scope, |host| pool.link(host))
    }

    /// With the guards' findings, but without the host checks, `checks::cluster::drift` and the add-ons.
    pub fn plan(&self, operation: &Operation) -> Plan {
        let plan = operation.plan_offline(&self.run());
        plan.graph.validate().unwrap();
        plan
    }
}
