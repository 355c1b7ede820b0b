//! Riding out a dropped connection, for work that can carry on afterwards.

use std::time::{Duration, Instant};

use super::{Error, Fault};
use crate::spec::Timeouts;

/// How long a link may stay down before the work fails.
const SECONDS: u64 = 45;

pub(super) struct Outage {
    limit: Duration,
    began: Option<Instant>,
}

impl Outage {
    pub fn new(timeouts: Timeouts) -> Self {
        Self { limit: timeouts.duration(SECONDS), began: None }
    }

    /// Pauses if another attempt is worth making. `has_moved` is whether the last one got anywhere.
    pub async fn wait(&mut self, error: Error, has_moved: bool, say: impl Fn(&str)) -> Result<(), Error> {
        if !error.is_silence() && error.fault != Fault::Refused {
            return Err(error);
        }
        if has_moved || self.began.is_none() {
            say("the connection dropped; reconnecting");
            self.began = Some(Instant::now());
        }
        if self.began.is_some_and(|began| began.elapsed() > self.limit) {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(())
    }
}
