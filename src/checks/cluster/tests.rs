//! The guards, on made-up surveys.

mod apply;
mod foreign;
mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::json;

use crate::facts::{Cluster, HostFacts, Live, Peers, Record, Survey};
use crate::finding::Finding;
use crate::kube::{self, etcd::Member};
use crate::spec::{Spec, fixture_with};
use crate::ssh::{Error, Fault};

static CA: LazyLock<String> = LazyLock::new(new_ca);

fn new_ca() -> String {
    rcgen::generate_simple_self_signed([]).unwrap().cert.pem()
}

struct World {
    spec: Spec,
    facts: BTreeMap<String, HostFacts>,
    live: Live,
    /// Takes the place of `live`.
    cluster: Option<Cluster>,
}

impl World {
    /// Bare hosts, and no cluster.
    fn bare(planes: u8, workers: u8) -> Self {
        let spec = fixture_with(
            planes,
            workers,
            "kube_version: 1.34.3\nloadbalancer_apiserver: {address: 192.0.2.100, port: 6443}",
        );
        let facts = |ip| HostFacts::parse(&format!("address eth0 {ip}/24"));
        let live = Live {
            healthy: Vec::new(),
            ca_pem: CA.clone(),
            ca_hash: crate::facts::KubeFacts { ca_pem: CA.clone(), ..Default::default() }.ca_hash().unwrap(),
            ours: true,
            record: Some(Record::of(&spec)),
            config: json!({"kubernetesVersion": "v1.34.3", "controlPlaneEndpoint": "192.0.2.100:6443"}),
            config_maps: BTreeMap::new(),
            nodes: Vec::new(),
            etcd: Ok(Vec::new()),
            peers: Peers::default(),
        };
        let facts = spec.hosts.iter().map(|host| (host.name.clone(), facts(host.ip.unwrap()))).collect();
        Self { spec, facts, live, cluster: Some(Cluster::Absent) }
    }

    /// A working cluster of all hosts but the `new` ones.
    fn running(planes: u8, workers: u8, new: &[&str]) -> Self {
        let mut world = Self { cluster: None, ..Self::bare(planes, workers) };
        for (id, host) in (1..).zip(world.spec.hosts.clone()).filter(|(_, host)| !new.contains(&&*host.name))
        {
            let (name, ip, plane) = (host.name, host.ip.unwrap(), host.roles.control_plane);
            let kube = &mut world.host(&name).kube;
            kube.ca_pem.clone_from(&CA);
            kube.files = ["kubelet.conf", "kubelet-client-current.pem", "ca.key"].map(String::from).into();
            let labels = if plane { json!({kube::CONTROL_PLANE: ""}) } else { json!({}) };
            if plane {
                kube.manifests.insert("kube-apiserver.yaml".to_owned());
                kube.api_ready = true;
                world.live.healthy.push(name.clone());
                let peer_urls = vec![format!("https://{ip}:2380")];
                world.members().push(Member {
                    id,
                    name: name.clone(),
                    peer_urls,
                    healthy: true,
                    ..Member::default()
                });
            }
            let node = json!({
                "metadata": {"name": name, "labels": labels, "annotations": {kube::VERIFIED: "once"}},
                "status": {"addresses": [{"type": "InternalIP", "address": ip}], "conditions": [{"type": "Ready", "status": "True"}]},
            });
            world.live.nodes.push(serde_json::from_value(node).unwrap());
        }
        world
    }

    fn host(&mut self, name: &str) -> &mut HostFacts {
        self.facts.get_mut(name).unwrap()
    }

    fn members(&mut self) -> &mut Vec<Member> {
        self.live.etcd.as_mut().unwrap()
    }

    fn power_off(&mut self, name: &str) {
        self.facts.remove(name);
        self.live.healthy.retain(|host| host != name);
        self.members()
            .iter_mut()
            .filter(|member| member.name == name)
            .for_each(|member| member.healthy = false);
        for node in self.live.nodes.iter_mut().filter(|node| node.name() == name) {
            "Unknown".clone_into(&mut node.status.conditions[0].status);
        }
    }

    fn unlist(&mut self, name: &str) {
        self.spec.hosts.retain(|host| host.name != name);
        self.facts.remove(name);
    }

    fn survey(&self) -> Survey {
        let silent = self.spec.hosts.iter().filter(|host| !self.facts.contains_key(&host.name));
        let unreachable =
            silent.map(|host| (host.name.clone(), Error::new(Fault::Refused, "no answer"))).collect();
        let cluster = self.cluster.clone().unwrap_or_else(|| Cluster::Live(Box::new(self.live.clone())));
        Survey::new(&self.spec, cluster, self.facts.clone(), unreachable)
    }

    fn everyone(&self) -> BTreeSet<String> {
        self.spec.hosts.iter().map(|host| host.name.clone()).collect()
    }

    /// What stops an `apply`.
    fn errors(&self) -> Vec<String> {
        errors(super::guards(&self.survey(), &self.everyone()))
    }
}

/// Each error as `id hosts`.
fn errors(findings: Vec<Finding>) -> Vec<String> {
    findings
        .iter()
        .filter(|finding| finding.is_error())
        .map(|f| format!("{} {}", f.id, f.hosts.join(",")))
        .collect()
}

const NONE: [&str; 0] = [];
