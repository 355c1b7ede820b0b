//! Connects to the hosts and finds out what is so. Changes nothing.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::future::BoxFuture;

use crate::engine::{Status, StepId, What};
use crate::facts::{HostFacts, Survey};
use crate::ops::Session;
use crate::phases::PREFLIGHT;
use crate::spec::{Host, Spec};
use crate::ssh;

pub type Unreachable = BTreeMap<String, ssh::Error>;

/// A bastion's key, and then the hosts' behind it.
const KEY_ROUNDS: usize = 2;
/// Each host being asked costs four file descriptors, and the usual limit is 1,024.
pub const AT_ONCE: usize = 128;

pub(super) fn connect_step(host: &str) -> StepId {
    StepId::new(host, PREFLIGHT, "connect")
}

impl Session {
    pub async fn survey(&self, spec: &Spec) -> Survey {
        let unreachable = self.connect_to(&spec.hosts).await;
        self.examine(spec, unreachable).await
    }

    /// `earlier` as it is now. Workers that answered are not asked again, as the API tells of them; nor is a
    /// host that refused the login, which could lock the account.
    pub async fn refresh(&self, earlier: &Survey) -> Survey {
        let (spec, pool) = (&earlier.wanted, &self.connections.pool);
        let (mut facts, mut unreachable) = (earlier.facts.clone(), earlier.unreachable.clone());
        let is_due = |host: &&Host| match unreachable.get(&host.name) {
            Some(error) => error.is_silence() || error.fault == ssh::Fault::Lost,
            None => host.roles.control_plane || host.roles.etcd,
        };
        let due: Vec<&Host> = spec.hosts.iter().filter(is_due).collect();
        let gathered =
            on_each(&due, |host| Box::pin(async move { HostFacts::gather(&pool.link(host), spec).await }));
        for (name, result) in gathered.await {
            facts.remove(&name);
            unreachable.remove(&name);
            match result {
                Ok(found) => drop(facts.insert(name, found)),
                Err(error) => drop(unreachable.insert(name, error)),
            }
        }
        Survey::complete(spec, facts, unreachable, |host| pool.link(host)).await
    }

    /// Logs in everywhere, asking once about all unknown host keys.
    pub async fn connect_to(&self, hosts: &[Host]) -> Unreachable {
        let unreachable = self.log_in(&Vec::from_iter(hosts), &|_| {}).await;
        self.offer_unknown_keys(hosts, unreachable).await
    }

    pub(super) async fn log_in<'a>(
        &self,
        hosts: &[&'a Host],
        on_success: &(dyn Fn(&'a Host) + Sync),
    ) -> Unreachable {
        hosts.iter().for_each(|host| self.reporter.status(&connect_step(&host.name), Status::Running, ""));
        let mut logins = Vec::new();
        for &host in hosts {
            let show = move |notice: &str| {
                self.reporter
                    .emit(What::Progress { id: connect_step(&host.name), message: notice.to_owned() });
            };
            logins.push(async move {
                let result = Box::pin(self.connections.pool.link(host).connect(&show)).await;
                Some((host.name.clone(), result.inspect(|()| on_success(host)).err()?))
            });
        }
        let failures: Vec<_> = futures::stream::iter(logins).buffer_unordered(AT_ONCE).collect().await;
        failures.into_iter().flatten().collect()
    }

    /// Tries those again whose keys are accepted.
    pub(super) async fn offer_unknown_keys(
        &self,
        hosts: &[Host],
        mut unreachable: Unreachable,
    ) -> Unreachable {
        let pool = &self.connections.pool;
        for _ in 0..KEY_ROUNDS {
            if !pool.offer_unknown_keys(&unreachable.values().collect::<Vec<_>>()).await {
                break;
            }
            let has_unknown_key = |error: &ssh::Error| matches!(error.fault, ssh::Fault::UnknownKey { .. });
            let pending =
                hosts.iter().filter(|host| unreachable.get(&host.name).is_some_and(has_unknown_key));
            let still = self.log_in(&Vec::from_iter(pending), &|_| {}).await;
            unreachable.retain(|_, error| !has_unknown_key(error));
            unreachable.extend(still);
        }
        pool.forget_refused_secrets(&unreachable.values().collect::<Vec<_>>()).await;
        unreachable
    }

    pub(super) fn spares(&self, host: &Host) -> bool {
        self.options.spared.as_ref().is_some_and(|old| old.contains(&host.name))
    }

    /// Gathers the facts of every host but the `unreachable`, and finds the cluster behind them.
    pub async fn examine(&self, spec: &Spec, mut unreachable: Unreachable) -> Survey {
        let pool = &self.connections.pool;
        let reachable =
            spec.hosts.iter().filter(|host| !unreachable.contains_key(&host.name) && !self.spares(host));
        let reachable: Vec<&Host> = reachable.collect();
        let script = &HostFacts::script(spec, self.options.spared.is_none());
        let results = on_each(&reachable, |host| {
            Box::pin(async move {
                let facts = HostFacts::gather_by(&pool.link(host), script.clone()).await?;
                self.reporter.status(&connect_step(&host.name), Status::AlreadyDone, &facts.os_name);
                Ok(facts)
            })
        });
        let mut facts = BTreeMap::new();
        for (name, result) in results.await {
            match result {
                Ok(found) => drop(facts.insert(name, found)),
                Err(error) => drop(unreachable.insert(name, error)),
            }
        }
        for (name, error) in &unreachable {
            self.reporter.failed(&connect_step(name), error.clone().into());
        }
        Survey::complete(spec, facts, unreachable, |host| pool.link(host)).await
    }
}

async fn on_each<'a, T>(
    hosts: &[&'a Host],
    work: impl Fn(&'a Host) -> BoxFuture<'a, Result<T, ssh::Error>>,
) -> Vec<(String, Result<T, ssh::Error>)> {
    let mut named = Vec::new();
    for host in hosts {
        named.push(futures::future::join(std::future::ready(host.name.clone()), work(host)));
    }
    futures::stream::iter(named).buffer_unordered(AT_ONCE).collect().await
}
