//! Whether the control planes' leases still add up to the lock.
//!
//! Renewals that are late, as over a dropped link or on an overloaded host, only pause a run. Another run would have
//! needed a majority of the leases, so it has not come and gone if a majority of ours turn out unbroken.

use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Lease {
    /// When we asked for the last renewal that was granted.
    pub renewed: Instant,
    /// The host's mark for the time since it last had another holder, or none.
    pub term: Option<String>,
    /// A host that we reboot comes back with our lease, so nobody else can count it meanwhile.
    pub is_rebooting: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Held,
    InDoubt,
    Lost,
}

pub struct Leases {
    majority: usize,
    trusted_for: Duration,
    doubted_for: Duration,
    /// When it began, and the leases then.
    doubt: Option<(Instant, Vec<Lease>)>,
}

impl Leases {
    pub fn new(majority: usize, trusted_for: Duration, doubted_for: Duration) -> Self {
        Self { majority, trusted_for, doubted_for, doubt: None }
    }

    /// `leases` has the same hosts in the same order at each call.
    pub fn check(&mut self, leases: Vec<Lease>, now: Instant) -> Verdict {
        let (began, before) = self.doubt.take().unwrap_or_else(|| (now, leases.clone()));
        let (mut unbroken, mut fresh) = (0, 0);
        for (lease, before) in leases.iter().zip(&before) {
            if lease.is_rebooting || lease.term == before.term {
                unbroken += 1;
                fresh += usize::from(lease.is_rebooting || now - lease.renewed < self.trusted_for);
            }
        }
        if fresh >= self.majority {
            return Verdict::Held;
        }
        self.doubt = Some((began, before));
        if unbroken < self.majority || now - began > self.doubted_for {
            Verdict::Lost
        } else {
            Verdict::InDoubt
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Held, InDoubt, Lost};
    use super::*;

    /// Each look has its second, and for three hosts the second of the last renewal and the term.
    fn verdicts(looks: &[(u64, [(u64, &str); 3])]) -> Vec<Verdict> {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut leases = Leases::new(2, Duration::from_secs(27), Duration::from_secs(60));
        let lease = |(renewed, term): (u64, &str)| Lease {
            renewed: at(renewed),
            term: Some(term.to_owned()),
            is_rebooting: term == "rebooting",
        };
        looks.iter().map(|(now, hosts)| leases.check(hosts.map(lease).into(), at(*now))).collect()
    }

    const LATE: (u64, [(u64, &str); 3]) = (28, [(0, "a"), (0, "a"), (24, "a")]);

    #[test]
    fn a_minority_may_be_late_or_have_had_another_holder() {
        assert_eq!(
            verdicts(&[(28, [(0, "a"), (24, "a"), (24, "a")]), (40, [(36, "b"), (36, "a"), (0, "a")])]),
            [Held, Held]
        );
        assert_eq!(verdicts(&[(99, [(0, "rebooting"), (0, "a"), (96, "a")])]), [Held]);
    }

    #[test]
    fn late_renewals_of_unbroken_leases_end_the_doubt() {
        let one_was_broken = (50, [(48, "b"), (0, "a"), (48, "a")]);
        let back = (80, [(78, "b"), (78, "a"), (78, "a")]);
        assert_eq!(verdicts(&[LATE, one_was_broken, back, (110, back.1)]), [InDoubt, InDoubt, Held, InDoubt]);
    }

    #[test]
    fn the_lock_is_lost_if_another_run_may_have_come_and_gone_or_the_doubt_lasts() {
        assert_eq!(verdicts(&[LATE, (50, [(48, "b"), (48, "b"), (48, "a")])]), [InDoubt, Lost]);
        assert_eq!(verdicts(&[LATE, (88, LATE.1), (89, LATE.1)]), [InDoubt, InDoubt, Lost]);
    }
}
