//! Whether the inventory asks a cluster of ours for another endpoint than it has.

use super::{Cluster, Survey, layout};
use crate::render::balancer::KEEPALIVED_CONFIG;
use crate::spec::{Change, Endpoint, ServedEndpoint};

#[derive(Clone, Debug)]
pub struct EndpointMove {
    pub from: ServedEndpoint,
    pub to: ServedEndpoint,
    /// An unfinished move leads here, which is neither of the two.
    pub unfinished: Option<ServedEndpoint>,
    /// The members alone, as they are to be afterwards.
    pub after: Survey,
}

impl EndpointMove {
    /// The same, with the old endpoint still answering.
    pub fn during(&self) -> Survey {
        let mut survey = self.after.clone();
        survey.spec.endpoint.second = Some(self.from.clone());
        survey
    }
}

impl Survey {
    /// An unfinished move goes on, or back if the inventory no longer asks for it.
    pub fn endpoint_move(&self) -> Option<EndpointMove> {
        let live = self.live().filter(|live| live.ours && live.record.is_some())?;
        let differs = self.mismatches.iter().any(|it| it.setting.change == Change::EndpointMove);
        if !differs && live.endpoint_move().is_none() {
            return None;
        }
        let members = self.without(&[]);
        let wanted =
            served(&self.wanted.endpoint, layout::planned_endpoint(&self.wanted, &members.layout.nodes));
        let is_asked = differs && !self.spec.waived.contains("setting-install-only");
        let (from, to, endpoint, unfinished) = match live.endpoint_move() {
            Some([old, new]) if differs && wanted.is_same(new) => (old.clone(), wanted, &self.wanted, None),
            Some([old, new]) if is_asked => (old.clone(), wanted, &self.wanted, Some(new.clone())),
            Some([old, new]) => (new.clone(), old.clone(), &self.spec, None),
            None if is_asked => (self.served_endpoint(), wanted, &self.wanted, None),
            None => return None,
        };
        let after = members.with_endpoint(&endpoint.endpoint, &to);
        (!from.is_same(&to)).then_some(EndpointMove { from, to, unfinished, after })
    }

    pub fn served_endpoint(&self) -> ServedEndpoint {
        let id_in = |config: &String| {
            config.lines().find_map(|line| line.trim().strip_prefix("virtual_router_id ")?.parse().ok())
        };
        ServedEndpoint {
            // The inventory's may be meant for another VIP.
            router_id: self.facts.values().find_map(|facts| id_in(facts.texts.get(KEEPALIVED_CONFIG)?)),
            ..served(&self.spec.endpoint, (self.layout.endpoint_host.clone(), self.layout.endpoint_port))
        }
    }

    fn with_endpoint(mut self, endpoint: &Endpoint, served: &ServedEndpoint) -> Self {
        self.spec.endpoint = endpoint.clone();
        self.spec.endpoint.second = None;
        if let Cluster::Live(live) = &mut self.cluster {
            live.config["controlPlaneEndpoint"] = format!("{}:{}", served.host, served.port).into();
            live.record.iter_mut().flatten().for_each(|record| record.endpoint_move = None);
        }
        self.layout = layout::resolve(&self.spec, |host| self.facts.get(host), self.live());
        self
    }
}

fn served(endpoint: &Endpoint, (host, port): (String, u16)) -> ServedEndpoint {
    ServedEndpoint {
        mode: endpoint.mode,
        address: endpoint.address,
        host,
        port,
        router_id: endpoint.router_id,
    }
}
