//! The progress of transfers, as one line now and then.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Progress;

/// Each line is also a line of the journal, and of a log without a terminal.
const EVERY: Duration = Duration::from_secs(2);

/// Adds up any number of transfers that run at once.
pub struct Meter {
    progress: Progress,
    activity: String,
    state: Mutex<State>,
}

struct State {
    shown: Instant,
    last: String,
    /// The bytes so far, and the size where it is known.
    transfers: HashMap<String, (u64, Option<u64>)>,
}

impl Meter {
    pub fn new(progress: &Progress, activity: impl Into<String>) -> Self {
        let state =
            Mutex::new(State { shown: Instant::now(), last: String::new(), transfers: HashMap::new() });
        Self { progress: progress.clone(), activity: activity.into(), state }
    }

    pub fn update(&self, transfer: &str, done: u64, size: Option<u64>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.transfers.insert(transfer.to_owned(), (done, size));
        if state.shown.elapsed() >= EVERY && state.amount() != state.last {
            (state.shown, state.last) = (Instant::now(), state.amount());
            self.progress.doing(format!("{}: {}", self.activity, state.last));
        }
    }
}

impl State {
    fn amount(&self) -> String {
        let done: u64 = self.transfers.values().map(|(done, _)| done).sum();
        match self.transfers.values().map(|(_, size)| *size).sum::<Option<u64>>() {
            Some(size) => format!("{} of {} MB", done >> 20, size >> 20),
            None => format!("{} MB", done >> 20),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Reporter, StepId, What};

    #[test]
    fn transfers_are_added_up_and_shown_only_now_and_then() {
        let (reporter, mut events) = Reporter::new();
        let progress = Progress::new(StepId::new("h", "p", "s"), &reporter, &Default::default());
        let meter = Meter::new(&progress, "downloading");
        meter.update("a", 1 << 20, Some(4 << 20));
        meter.state.lock().unwrap().shown -= EVERY;
        meter.update("b", 2 << 20, Some(6 << 20));
        meter.update("b", 3 << 20, Some(6 << 20));
        let said: Vec<What> = std::iter::from_fn(|| events.try_next()).map(|event| event.what).collect();
        assert_eq!(said, [What::Progress { id: progress.id, message: "downloading: 3 of 10 MB".into() }]);
    }
}
