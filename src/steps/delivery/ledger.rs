//! Who has which file, and so where a host should get one from.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// How many hosts one host sends to at once.
const SENDS_AT_ONCE: usize = 3;
/// A host that this many others have failed to reach is pushed to.
const MISSES_OF_A_HOST: usize = 2;
/// With this many misses and no success, the hosts are taken not to reach each other.
const MISSES_OF_A_SITE: usize = 3;
/// One case may be chance: a stall that is the receiver's fault, a dead seed, a host with a full disk.
const A_PATTERN: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub host: String,
    pub is_control_plane: bool,
    /// Where an earlier run has left a file that may be the one wanted. `None` for a copy that this run has checked.
    pub installed_at: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub enum Source {
    Host(Holder),
    JumpHost,
    /// Another host will soon have it, or have time.
    Wait,
}

/// Why a host did not get a file from another.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Miss {
    #[error("this host cannot listen for it")]
    CannotListen,
    #[error("that host cannot reach this one")]
    NotReached,
    #[error("its copy has another digest")]
    WrongBytes,
    #[error("it stalled on the way")]
    Stalled,
    #[error("that host has stopped answering")]
    SenderGone,
}

struct Transfer {
    file: String,
    /// `None` is the jump host.
    from: Option<String>,
    to: String,
    moved: Instant,
}

#[derive(Default)]
pub struct Ledger {
    holders: HashMap<String, Vec<Holder>>,
    transfers: Vec<Transfer>,
    gone: HashSet<String>,
    /// For each host, those that could not give it a file.
    missed: HashMap<String, HashSet<String>>,
    /// For each sender, how many of its transfers have stalled.
    stalls: HashMap<String, usize>,
    /// For each file, how many hosts have had it and kept no copy.
    not_kept: HashMap<String, usize>,
    cannot_listen: HashSet<String>,
    any_passed: bool,
}

impl Ledger {
    /// The first call for a file names those that may have it already.
    pub fn introduce(&mut self, file: &str, holders: impl FnOnce() -> Vec<Holder>) {
        self.holders.entry(file.to_owned()).or_insert_with(holders);
    }

    /// Unless it is `Wait`, the transfer has begun. A push that has not moved for `patience` is waited for no longer.
    pub fn choose(&mut self, file: &str, to: &str, now: Instant, patience: Duration) -> Source {
        let source = self.best(file, to, now, patience);
        let from = match &source {
            Source::Host(holder) => Some(holder.host.clone()),
            Source::JumpHost => None,
            Source::Wait => return source,
        };
        self.transfers.push(Transfer { file: file.to_owned(), from, to: to.to_owned(), moved: now });
        source
    }

    fn best(&self, file: &str, to: &str, now: Instant, patience: Duration) -> Source {
        let nobody = HashSet::new();
        let missed = self.missed.get(to).unwrap_or(&nobody);
        if self.is_hopeless() || missed.len() >= MISSES_OF_A_HOST || self.cannot_listen.contains(to) {
            return Source::JumpHost;
        }
        let may_send = |host: &str| host != to && !self.gone.contains(host) && !missed.contains(host);
        let mut holders: Vec<&Holder> =
            self.holders.get(file).into_iter().flatten().filter(|holder| may_send(&holder.host)).collect();
        // A firewall may admit only the control planes to kubelet's port.
        if !missed.is_empty() && holders.iter().any(|holder| holder.is_control_plane) {
            holders.retain(|holder| holder.is_control_plane);
        }
        let sends = |holder: &Holder| {
            self.transfers.iter().filter(|it| it.from.as_ref() == Some(&holder.host)).count()
        };
        if let Some(holder) = holders.into_iter().min_by_key(|holder| sends(holder)) {
            let is_port_taken = self.transfers.iter().any(|it| it.to == to && it.from.is_some());
            let is_free = sends(holder) < SENDS_AT_ONCE && !is_port_taken;
            return if is_free { Source::Host(holder.clone()) } else { Source::Wait };
        }
        let is_coming = |it: &Transfer| it.file == file && may_send(&it.to) && now - it.moved < patience;
        let may_be_kept = self.not_kept.get(file).is_none_or(|hosts| *hosts < A_PATTERN);
        if may_be_kept && self.transfers.iter().any(is_coming) { Source::Wait } else { Source::JumpHost }
    }

    fn is_hopeless(&self) -> bool {
        let of_the_living = self.missed.values().flatten().filter(|sender| !self.gone.contains(*sender));
        !self.any_passed && (self.gone.len() >= A_PATTERN || of_the_living.count() >= MISSES_OF_A_SITE)
    }

    pub fn moved(&mut self, file: &str, to: &str, now: Instant) {
        self.transfers.iter_mut().filter(|it| it.file == file && it.to == to).for_each(|it| it.moved = now);
    }

    /// `kept` describes the host if it has kept a copy for others.
    pub fn arrived(&mut self, file: &str, to: &str, kept: Option<Holder>) {
        self.any_passed |=
            self.transfers.iter().any(|it| it.file == file && it.to == to && it.from.is_some());
        *self.not_kept.entry(file.to_owned()).or_default() += usize::from(kept.is_none());
        self.holders.entry(file.to_owned()).or_default().extend(kept);
        self.end(file, to);
    }

    pub fn end(&mut self, file: &str, to: &str) {
        self.transfers.retain(|it| it.file != file || it.to != to);
    }

    pub fn missed(&mut self, file: &str, to: &str, from: &Holder, miss: Miss) {
        self.end(file, to);
        let holders = self.holders.entry(file.to_owned()).or_default();
        match miss {
            Miss::CannotListen => drop(self.cannot_listen.insert(to.to_owned())),
            Miss::SenderGone => drop(self.gone.insert(from.host.clone())),
            // The other control planes have the same release.
            Miss::WrongBytes if from.installed_at.is_some() => holders.retain(|it| it.installed_at.is_none()),
            Miss::WrongBytes => holders.retain(|holder| holder != from),
            Miss::NotReached | Miss::Stalled => {
                let missed = self.missed.entry(to.to_owned()).or_default();
                let stalls = self.stalls.entry(from.host.clone()).or_default();
                *stalls += usize::from(missed.insert(from.host.clone()) && miss == Miss::Stalled);
                self.gone.extend((*stalls >= A_PATTERN).then(|| from.host.clone()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(10);

    fn holder(host: &str) -> Holder {
        Holder { host: host.to_owned(), is_control_plane: host.starts_with("cp"), installed_at: None }
    }

    /// Every host asks in each round, and each transfer takes one. Gives the pushes and the rounds.
    fn spread(workers: usize, reaches: impl Fn(&str, &str) -> Option<Miss>) -> (usize, usize) {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        let mut lacking: Vec<String> =
            ["cp1".to_owned()].into_iter().chain((1..=workers).map(|n| format!("w{n}"))).collect();
        let (mut pushes, mut rounds) = (0, 0);
        while !lacking.is_empty() {
            rounds += 1;
            assert!(rounds < 100, "{lacking:?} wait for ever");
            let sources: Vec<Source> =
                lacking.iter().map(|host| ledger.choose("f", host, now, PATIENCE)).collect();
            for (host, source) in std::mem::take(&mut lacking).into_iter().zip(sources) {
                pushes += usize::from(source == Source::JumpHost);
                match source {
                    Source::Wait => lacking.push(host),
                    Source::Host(from) if let Some(miss) = reaches(&from.host, &host) => {
                        ledger.missed("f", &host, &from, miss);
                        lacking.push(host);
                    }
                    _ => ledger.arrived("f", &host, Some(holder(&host))),
                }
            }
        }
        (pushes, rounds)
    }

    #[test]
    fn one_push_serves_a_fleet_in_few_rounds() {
        assert_eq!(spread(63, |_, _| None), (1, 4));
    }

    #[test]
    fn hosts_that_cannot_reach_each_other_are_pushed_to_after_one_try() {
        assert_eq!(spread(50, |_, _| Some(Miss::NotReached)), (51, 3));
    }

    #[test]
    fn transfers_that_stall_cost_few_rounds_whether_one_receiver_or_the_whole_network_is_at_fault() {
        assert_eq!(spread(50, |_, to| (to == "w1").then_some(Miss::Stalled)), (2, 5));
        assert_eq!(spread(50, |_, _| Some(Miss::Stalled)), (51, 5));
    }

    #[test]
    fn a_file_that_hosts_do_not_keep_is_pushed_to_all_at_once() {
        let (mut ledger, now) = (Ledger::default(), Instant::now());
        for host in ["w1", "w2"] {
            assert_eq!(ledger.choose("f", host, now, PATIENCE), Source::JumpHost);
            assert_eq!(ledger.choose("f", "w9", now, PATIENCE), Source::Wait);
            ledger.arrived("f", host, None);
        }
        assert!(["w3", "w4"].iter().all(|host| ledger.choose("f", host, now, PATIENCE) == Source::JumpHost));
    }

    #[test]
    fn a_firewall_that_admits_only_control_planes_costs_no_push() {
        assert_eq!(spread(20, |from, _| (from != "cp1").then_some(Miss::NotReached)).0, 1);
    }

    #[test]
    fn a_seed_that_dies_or_has_a_damaged_copy_is_replaced_by_one_other() {
        for miss in [Miss::SenderGone, Miss::Stalled, Miss::WrongBytes] {
            let (pushes, rounds) = spread(15, |from, _| (from == "cp1").then_some(miss));
            assert!(pushes == 2 && rounds <= 5, "{miss:?}: {pushes} pushes in {rounds} rounds");
        }
    }

    #[test]
    fn a_push_is_waited_for_only_while_it_moves() {
        let (mut ledger, began) = (Ledger::default(), Instant::now());
        let mut ask = |host: &str, seconds: u64| {
            ledger.moved("f", "cp1", began + Duration::from_secs(seconds.min(60)));
            ledger.choose("f", host, began + Duration::from_secs(seconds), PATIENCE)
        };
        let answers = [ask("cp1", 0), ask("w1", 69), ask("w1", 70), ask("w2", 70)];
        assert_eq!(answers, [Source::JumpHost, Source::Wait, Source::JumpHost, Source::Wait]);
    }
}
