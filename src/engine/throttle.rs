//! Holds back a step's log when it comes faster than anyone could read it, and keeps its end.

use std::time::{Duration, Instant};

use super::tail::{self, Tail};

/// A step may log this many bytes in each period.
const ALLOWANCE: usize = 1 << 20;
const PERIOD: Duration = Duration::from_secs(1);

pub struct Throttle {
    since: Instant,
    spent: usize,
    held: Tail<String>,
}

impl Throttle {
    pub fn new(now: Instant) -> Self {
        Self { since: now, spent: 0, held: Tail::default() }
    }

    /// The lines to pass on now. While the reader is `behind`, there are none.
    pub fn take(&mut self, line: &str, now: Instant, behind: bool) -> Vec<String> {
        if now.duration_since(self.since) >= PERIOD {
            (self.since, self.spent) = (now, 0);
        }
        let cost = tail::cost(line);
        self.spent = self.spent.saturating_add(cost);
        if behind || self.spent > ALLOWANCE {
            self.held.push(line.to_owned(), cost);
            return Vec::new();
        }
        let mut lines = self.release();
        lines.push(line.to_owned());
        lines
    }

    /// What was held back, after a line that counts what is lost.
    pub fn release(&mut self) -> Vec<String> {
        let held = std::mem::take(&mut self.held);
        let notice = (held.left_out > 0).then(|| {
            format!("[{} left out: the output came too fast]", crate::text::count(held.left_out, "line"))
        });
        notice.into_iter().chain(held.into_lines()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_passed_on_again_in_the_next_period_with_every_line_accounted_for() {
        let began = Instant::now();
        let mut throttle = Throttle::new(began);
        let first: Vec<_> = (0..50_000).flat_map(|n| throttle.take(&n.to_string(), began, false)).collect();
        assert!(first.iter().map(|line| tail::cost(line)).sum::<usize>() <= ALLOWANCE);

        let next = throttle.take("last", began + PERIOD, false);
        let left_out = 50_000 - first.len() - (next.len() - 2);
        assert_eq!(next[0], format!("[{left_out} lines left out: the output came too fast]"));
        assert_eq!(next[next.len() - 2..], ["49999", "last"]);
    }
}
