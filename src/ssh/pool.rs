//! All connections of one process.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::askpass::Keyring;
use super::handshakes::Handshakes;
use super::{Error, Fault, Link};
use crate::prompt::{Answer, Prompter, Question};
use crate::spec::Host;

#[derive(Clone)]
pub struct Pool {
    keyring: Arc<Keyring>,
    handshakes: Arc<Handshakes>,
    links: Arc<Mutex<HashMap<String, Link>>>,
}

impl Pool {
    pub fn new(prompter: Prompter, accept_unknown_keys: bool) -> Self {
        Self {
            keyring: Arc::new(Keyring::new(prompter, accept_unknown_keys)),
            handshakes: Arc::new(Handshakes::new()),
            links: Arc::default(),
        }
    }

    /// Opens nothing by itself. A host whose access settings were edited gets a new link.
    pub fn link(&self, host: &Host) -> Link {
        let mut links = self.links.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(link) = links.get(&host.name).filter(|link| *link.access() == host.access) {
            return link.clone();
        }
        let link = Link::new(host.access.clone(), self.keyring.clone(), self.handshakes.clone());
        links.insert(host.name.clone(), link.clone());
        link
    }

    /// Asks once about all the unknown keys among `errors`. True if they were accepted.
    pub async fn offer_unknown_keys(&self, errors: &[&Error]) -> bool {
        let keys: BTreeSet<(&String, &String)> = errors
            .iter()
            .filter_map(|error| match &error.fault {
                Fault::UnknownKey { of, fingerprint } => Some((of, fingerprint.as_ref()?)),
                _ => None,
            })
            .collect();
        let details = keys.iter().map(|(host, key)| format!("{host}  {key}")).collect();
        if keys.is_empty() || self.keyring.prompter.ask(Question::HostKeys { details }).await != Answer::Yes {
            return false;
        }
        keys.iter().for_each(|(_, key)| self.keyring.accept(key));
        self.handshakes.forget_bastions();
        true
    }

    /// Makes the next attempt ask again for whatever may have been mistyped.
    pub async fn forget_refused_secrets(&self, errors: &[&Error]) {
        self.handshakes.forget_bastions();
        let refused = [Fault::Denied, Fault::SudoNeedsPassword, Fault::SudoWrongPassword];
        if errors.iter().any(|error| refused.contains(&error.fault)) {
            self.keyring.forget_secrets().await;
        }
    }

    pub async fn close(&self) {
        let links = std::mem::take(&mut *self.links.lock().unwrap_or_else(PoisonError::into_inner));
        futures::future::join_all(links.values().map(Link::close)).await;
    }
}
