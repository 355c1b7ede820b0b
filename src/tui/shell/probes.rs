//! Runs a form's probes in the background, once the keys have paused.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::facts::probe::{self, Answer};
use crate::spec::Spec;
use crate::ssh::{Link, Pool};
use crate::tui::state::{Message, Probe};

const PAUSE: Duration = Duration::from_millis(350);
/// A lookup that is given up still holds a thread until the resolver answers.
const LOOKUPS: usize = 8;

pub struct Probes {
    running: JoinSet<Message>,
    lookups: Arc<Semaphore>,
}

impl Default for Probes {
    fn default() -> Self {
        Self { running: JoinSet::new(), lookups: Arc::new(Semaphore::new(LOOKUPS)) }
    }
}

impl Probes {
    pub fn replace(&mut self, probes: Vec<Probe>, spec: &Spec, pool: &Pool) {
        self.running = JoinSet::new();
        for probe in probes {
            let link = if let Probe::Free { from, .. } = &probe {
                spec.host(from).map(|host| pool.link(host))
            } else {
                None
            };
            let lookups = self.lookups.clone();
            self.running.spawn(async move {
                tokio::time::sleep(PAUSE).await;
                let found = match &probe {
                    Probe::Name { name, .. } => resolve(name.clone(), lookups).await,
                    Probe::Free { address, .. } => occupants(link, *address).await,
                };
                let verdict = probe.judge(found.as_deref());
                Message::Probed(probe, verdict)
            });
        }
    }

    pub async fn next(&mut self) -> Message {
        while let Some(ended) = self.running.join_next().await {
            if let Ok(message) = ended {
                return message;
            }
        }
        std::future::pending().await
    }
}

async fn resolve(name: String, lookups: Arc<Semaphore>) -> Option<Vec<IpAddr>> {
    let permit = lookups.acquire_owned().await.ok()?;
    // A task of its own keeps the permit when the probe is dropped.
    let lookup = tokio::spawn(async move { (probe::resolve(&name).await, permit).0 });
    match lookup.await.ok()? {
        Answer::Addresses(addresses) => Some(addresses),
        Answer::NoSuchName => Some(Vec::new()),
        _ => None,
    }
}

async fn occupants(link: Option<Link>, address: IpAddr) -> Option<Vec<IpAddr>> {
    let found = probe::occupants(&link?, &[address]).await.ok()?;
    Some(found.iter().map(|occupant| occupant.address).collect())
}
