//! Faults that the lab cannot stage, or not cheaply, on recorded facts.

mod facts;
mod probes;
mod registries;
mod storage;
mod systems;
mod time;
mod values;

use std::collections::BTreeMap;

use super::Scope;
use crate::facts::{Cluster, HostFacts, Live, Survey};
use crate::finding::{Finding, Severity};
use crate::spec::{self, Spec};

/// What `host.sh` prints on a healthy Ubuntu machine, with `NAME` and `ADDRESS` to be filled in.
const HEALTHY: &str = "\
time 1000.000000000\nos_id ubuntu\nos_like debian\nos_version 24.04\nos_name Ubuntu 24.04.3 LTS\nhostname NAME
kernel 6.8.0-79-generic\nmachine x86_64\nmachine_id id-of-NAME\nproduct_uuid uuid-of-NAME\ncpus 2\nmemory_kb 4005000
disk_free_kb 30000000\nflag systemd\nflag cgroup-v2\ncontroller cpu\ncontroller cpuset\ncontroller memory\ncontroller pids
resolver /etc/resolv.conf\t127.0.0.53\nresolver /run/systemd/resolve/resolv.conf\t192.0.2.1\nactive systemd-resolved
capability br_netfilter\ncapability overlay\ncapability vxlan\ncapability ipip
address ens3 ADDRESS/24\nlink ens3 1500\nmac mac-of-NAME\ndefault_route default via 192.0.2.1 dev ens3
listening tcp 0.0.0.0:22 users:((\"sshd\",pid=1,fd=3))\ncommand conntrack\ncommand iptables\n";

struct World {
    spec: Spec,
    facts: BTreeMap<String, HostFacts>,
    cluster: Cluster,
}

impl World {
    fn new(control_planes: u8, workers: u8, variables: &str) -> Self {
        let spec = spec::fixture_with(control_planes, workers, variables);
        let facts = spec.hosts.iter().map(|host| {
            let facts = HostFacts::parse(
                &HEALTHY.replace("NAME", &host.name).replace("ADDRESS", &host.access.address),
            );
            (host.name.clone(), HostFacts { asked_between_ms: (999_900, 1_000_100), ..facts })
        });
        Self { facts: facts.collect(), spec, cluster: Cluster::Absent }
    }

    fn with(mut self, host: &str, change: impl FnOnce(&mut HostFacts)) -> Self {
        change(self.facts.get_mut(host).unwrap());
        self
    }

    /// `lines` are more of what `host.sh` prints.
    fn saying(self, host: &str, lines: &str) -> Self {
        let address = &self.spec.hosts.iter().find(|each| each.name == host).unwrap().access.address;
        let printed = format!("{HEALTHY}{lines}").replace("NAME", host).replace("ADDRESS", address);
        self.with(host, |facts| {
            *facts = HostFacts { asked_between_ms: facts.asked_between_ms, ..HostFacts::parse(&printed) };
        })
    }

    /// Makes these hosts the members of a running cluster that somebody else built.
    fn running(mut self, members: &[&str], endpoint: &str) -> Self {
        let ca_pem = rcgen::generate_simple_self_signed(["ca".into()]).unwrap().cert.pem();
        let mut nodes = Vec::new();
        for &name in members {
            let facts = self.facts.get_mut(name).unwrap();
            facts.kube.ca_pem.clone_from(&ca_pem);
            facts.kube.files.insert("kubelet.conf".into());
            let address = serde_json::json!({"type": "InternalIP", "address": facts.addresses[0].1.addr()});
            let node = serde_json::json!({"metadata": {"name": name}, "status": {"addresses": [address]}});
            nodes.push(serde_json::from_value(node).unwrap());
        }
        self.cluster = Cluster::Live(Box::new(Live {
            peers: Default::default(),
            healthy: vec![members[0].to_owned()],
            ca_hash: self.facts[members[0]].kube.ca_hash().unwrap(),
            ca_pem,
            ours: false,
            record: None,
            addons: Vec::new(),
            others_addons: Default::default(),
            shows_cluster_info: false,
            confines_system_pods: false,
            dns_address: None,
            cipher: None,
            config: serde_json::json!({"controlPlaneEndpoint": endpoint}),
            config_maps: BTreeMap::new(),
            nodes,
            etcd: Ok(Vec::new()),
        }));
        self
    }

    fn judged<T>(&self, judge: impl FnOnce(&Scope) -> T) -> T {
        let survey = Survey::new(&self.spec, self.cluster.clone(), self.facts.clone(), BTreeMap::new());
        judge(&Scope::new(&survey, None))
    }

    fn findings(&self) -> Vec<String> {
        self.judged(|scope| brief(&super::check(scope)))
    }
}

/// `error id host,host` for each finding that is more than a note.
fn brief(findings: &[Finding]) -> Vec<String> {
    let serious = findings.iter().filter(|finding| finding.severity > Severity::Note);
    serious
        .map(|finding| format!("{} {} {}", finding.severity, finding.id, finding.hosts.join(",")))
        .collect()
}
