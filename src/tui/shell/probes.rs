//! Runs a form's probes in the background, those over the network once the keys have paused.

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
                let pause = tokio::time::sleep(PAUSE);
                let verdict = match probe.clone() {
                    Probe::Name { name, .. } => {
                        pause.await;
                        probe.judge(resolve(name, lookups).await.as_deref())
                    }
                    Probe::Free { address, .. } => {
                        pause.await;
                        probe.judge(occupants(link, address).await.as_deref())
                    }
                    Probe::File { path, setting } => {
                        let fault =
                            tokio::task::spawn_blocking(move || super::local::fault(&path, setting)).await;
                        fault.map_or_else(|_| probe.judge(None), |fault| probe.judge_file(fault))
                    }
                };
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
