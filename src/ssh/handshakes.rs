//! How many logins may be under way at once, and which goes first through a bastion.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::Error;
use super::route::{Hop, Route};
use crate::spec::Access;

/// sshd starts dropping at ten unauthenticated connections, and each of ours is one on the bastion.
const THROUGH_BASTIONS: usize = 8;
const IN_ALL: usize = 48;
/// How long one host's failure at a bastion stands for the others.
const FAILURE_STANDS: Duration = Duration::from_secs(5);

#[derive(Default)]
enum Bastion {
    #[default]
    Untried,
    Passed,
    Failed(Instant, Error),
}

pub(super) struct Handshakes {
    through_bastions: Semaphore,
    in_all: Semaphore,
    bastions: Mutex<HashMap<Hop, Arc<tokio::sync::Mutex<Bastion>>>>,
}

impl Handshakes {
    pub fn new() -> Self {
        Self {
            through_bastions: Semaphore::new(THROUGH_BASTIONS),
            in_all: Semaphore::new(IN_ALL),
            bastions: Mutex::default(),
        }
    }

    /// Finding out the way to a host costs a process too.
    pub async fn route(&self, access: &Access) -> Route {
        let _turn = self.in_all.acquire().await;
        Route::to(access).await
    }

    /// The first login through a bastion goes alone. sshd holds each refused one against our address,
    /// and after a few refuses the correct login too.
    pub async fn in_turn<T>(
        &self,
        route: &Route,
        log_in: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let Some(hop) = &route.hop else {
            let _turn = self.in_all.acquire().await;
            return log_in.await;
        };
        let bastion = self
            .bastions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(hop.clone())
            .or_default()
            .clone();
        let mut state = bastion.lock().await;
        match &*state {
            Bastion::Failed(at, error) if at.elapsed() < FAILURE_STANDS => Err(error.clone()),
            Bastion::Passed => {
                drop(state);
                let _turn = self.through_bastions.acquire().await;
                log_in.await
            }
            Bastion::Untried | Bastion::Failed(..) => {
                let result = log_in.await;
                *state = match &result {
                    Err(error) if error.at_bastion => Bastion::Failed(Instant::now(), error.clone()),
                    _ => Bastion::Passed,
                };
                result
            }
        }
    }

    /// For when the operator may have put right what a bastion refused.
    pub fn forget_bastions(&self) {
        self.bastions.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::ssh::Fault;

    async fn logins_of_ten_hosts(at_bastion: bool) -> usize {
        let (handshakes, logins) = (Handshakes::new(), AtomicUsize::new(0));
        let route = Route { hop: Some(Hop::Jump("gate".into())), ..Route::default() };
        let refused = async || {
            logins.fetch_add(1, Ordering::Relaxed);
            tokio::task::yield_now().await;
            Err::<(), _>(Error { at_bastion, ..Error::new(Fault::Denied, "no") })
        };
        let results = futures::future::join_all((0..10).map(|_| handshakes.in_turn(&route, refused()))).await;
        assert!(results.iter().all(Result::is_err));
        logins.into_inner()
    }

    #[tokio::test]
    async fn a_bastions_refusal_is_earned_once_and_a_hosts_stops_no_other() {
        assert_eq!((logins_of_ten_hosts(true).await, logins_of_ten_hosts(false).await), (1, 10));
    }
}
