//! Logging in for a run that may only be a join, which has no need of the old workers.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use super::connect::{Unreachable, connect_step};
use super::{Inputs, Session};
use crate::engine::Status;
use crate::facts::probe::{self, Answer};
use crate::facts::{is_only_a_worker, old_workers};
use crate::kube::Kube;
use crate::spec::Host;

const LOOKUPS_AT_ONCE: usize = 32;

impl Session {
    /// As [`Self::connect_to`], but the first control plane to answer is asked which workers can be spared.
    pub async fn connect_sparing_workers(&self, inputs: &Inputs) -> (Unreachable, Option<BTreeSet<String>>) {
        let (mut workers, core): (Vec<&Host>, Vec<&Host>) =
            inputs.spec.hosts.iter().partition(|host| is_only_a_worker(host));
        let (answered, mut hosts) = mpsc::unbounded_channel::<&Host>();
        let to_core = async move {
            let tell = |host| {
                let _ = answered.send(host);
            };
            self.log_in(&core, &tell).await
        };
        let to_workers = async {
            let mut spared = None;
            while let Some(host) = hosts.recv().await.filter(|_| !workers.is_empty()) {
                if host.roles.control_plane {
                    spared = self.old_workers(inputs, host).await;
                    break;
                }
            }
            let is_spared = |host: &mut &Host| spared.as_ref().is_some_and(|old| old.contains(&host.name));
            for host in workers.extract_if(.., is_spared) {
                self.reporter.status(
                    &connect_step(&host.name),
                    Status::AlreadyDone,
                    "Ready, as the API says",
                );
            }
            (self.log_in(&workers, &|_| {}).await, spared)
        };
        let (mut unreachable, (of_workers, spared)) = tokio::join!(to_core, to_workers);
        unreachable.extend(of_workers);
        (self.offer_unknown_keys(&inputs.spec.hosts, unreachable).await, spared)
    }

    async fn old_workers(
        &self,
        Inputs { spec, scope, .. }: &Inputs,
        plane: &Host,
    ) -> Option<BTreeSet<String>> {
        let kube = Kube::new(vec![(plane.name.clone(), self.connections.pool.link(plane))]).impatient();
        let nodes = kube.nodes().await.ok()?;
        // Only a join is worth the look-ups.
        old_workers(spec, scope, &nodes, &HashMap::new())?;
        let mut lookups = Vec::new();
        for host in spec.hosts.iter().filter(|host| is_only_a_worker(host)) {
            lookups.push(async move {
                match probe::resolve(&host.access.address).await {
                    Answer::Addresses(addresses) => (host.name.as_str(), addresses),
                    _ => (host.name.as_str(), Vec::new()),
                }
            });
        }
        let addresses = stream::iter(lookups).buffer_unordered(LOOKUPS_AT_ONCE).collect().await;
        old_workers(spec, scope, &nodes, &addresses)
    }
}
