//! Another tool's cluster as if it were ours, so that the usual plans bring it to the inventory.

use super::{Cluster, Record, Survey, layout};
use crate::kube::VERIFIED;
use crate::render::etcd::ENVIRONMENT_PATH;
use crate::spec::Spec;

impl Survey {
    /// With its members alone, and the endpoint that `wanted` asks for.
    pub fn as_ours(&self, wanted: &Spec) -> Self {
        let mut wanted = wanted.clone();
        wanted.hosts.retain(|host| self.spec.host(&host.name).is_some_and(|host| self.belongs(host)));
        let (mut cluster, mut facts) = (self.cluster.clone(), self.facts.clone());
        if let Cluster::Live(live) = &mut cluster {
            let mut nodes = self.layout.nodes.clone();
            let endpoint = live.endpoint().map(|(host, _)| host);
            nodes.sort_by_key(|node| Some(node.access_ip.to_string()) != endpoint);
            nodes.retain(|node| wanted.host(&node.host).is_some());
            let (host, port) = layout::planned_endpoint(&wanted, &nodes);
            live.config["controlPlaneEndpoint"] = format!("{host}:{port}").into();
            (live.ours, live.record) = (true, Some(Ok(Record::of(&wanted))));
            live.peers = Default::default();
            // They carry real load.
            for node in &mut live.nodes {
                node.metadata.annotations.entry(VERIFIED.to_owned()).or_default();
            }
        }
        for facts in facts.values_mut().filter(|facts| facts.etcd_files.contains_key(ENVIRONMENT_PATH)) {
            facts.owned.insert(ENVIRONMENT_PATH.to_owned());
        }
        Self::new(&wanted, cluster, facts, self.unreachable.clone())
    }
}
