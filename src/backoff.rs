//! Growing pauses between attempts, for as long as something has moved lately.

use std::time::{Duration, Instant};

/// The longest pause is this many times the first.
const MOST_GROWTH: u32 = 16;

pub struct Backoff {
    first: Duration,
    next: Duration,
    patience: Duration,
    /// The first failure since anything moved.
    failing_since: Option<Instant>,
}

impl Backoff {
    pub fn new(first: Duration, patience: Duration) -> Self {
        Self { first, next: first, patience, failing_since: None }
    }

    /// The last attempt got further than any before it.
    pub fn moved(&mut self) {
        *self = Self::new(self.first, self.patience);
    }

    /// How long to wait after a failure, and no less than `asked`. `None` when it is time to give up.
    pub fn pause(&mut self, asked: Duration) -> Option<Duration> {
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let pause = self.next.max(asked);
        self.next = (self.next * 2).min(self.first * MOST_GROWTH);
        (failing_for.saturating_add(asked) < self.patience).then_some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn pauses_double_up_to_a_limit_and_start_again_after_progress() {
        let mut backoff = Backoff::new(SECOND, 120 * SECOND);
        let pauses: Vec<u64> = (0..6).map(|_| backoff.pause(Duration::ZERO).unwrap().as_secs()).collect();
        assert_eq!(pauses, [1, 2, 4, 8, 16, 16]);
        backoff.failing_since = Some(Instant::now() - 120 * SECOND);
        assert_eq!(backoff.pause(Duration::ZERO), None);
        backoff.moved();
        assert_eq!(backoff.pause(Duration::ZERO), Some(SECOND));
    }

    #[test]
    fn a_servers_wish_is_granted_unless_it_is_beyond_our_patience() {
        let mut backoff = Backoff::new(SECOND, 120 * SECOND);
        assert_eq!(backoff.pause(45 * SECOND), Some(45 * SECOND));
        assert_eq!(backoff.pause(Duration::MAX), None);
    }
}
