//! A run as its events have told it so far.

use indexmap::IndexMap;
use jiff::Timestamp;

use super::log::{Log, LogReader};
use crate::diagnose;
use crate::engine::{Event, Failure, Outcome, Status, StepId, What};
use crate::finding::{self, Finding};
use crate::ops::{Adopt, Apply, Operation, Reboot, Remove, Renew, Reset, Upgrade};

/// Shared between all hosts, for each of their two logs; the journal keeps more.
const LOG_BYTES: usize = 16 << 20;
const LOG_BYTES_A_HOST: usize = 2 << 20;

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub operation: String,
    /// The hosts that it is aimed at, unless it is an `apply`.
    pub targets: Vec<String>,
    /// With its flags, which a journal does not hold.
    pub started_here: Option<Operation>,
    pub phases: Vec<String>,
    pub hosts: IndexMap<String, HostRun>,
    pub findings: Vec<Finding>,
    pub began: Option<Timestamp>,
    /// From the first event to the latest.
    pub seconds: f64,
    pub ending: Option<Ending>,
    /// Each host's first failure in earlier attempts, as a retry often fails for a lesser reason.
    pub earlier: IndexMap<String, Failure>,
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub message: String,
    pub next: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct HostRun {
    pub steps: Vec<StepRun>,
    /// Without the lines that are known to be harmless.
    pub log: Log,
    pub whole_log: Log,
}

#[derive(Clone, Debug)]
pub struct StepRun {
    /// An index into the run's phases.
    pub phase: usize,
    pub name: String,
    pub status: Status,
    pub message: String,
    pub failure: Option<Failure>,
    /// In seconds since the run began.
    pub began: Option<f64>,
    pub ended: Option<f64>,
}

/// The status of several steps as one.
fn overall<'a>(steps: impl Iterator<Item = &'a StepRun> + Clone) -> Option<Status> {
    use Status::*;
    let worst_first = [Failed, Running, Blocked, Cancelled, Pending, Changed, AlreadyDone];
    worst_first.into_iter().find(|&status| steps.clone().any(|step| step.status == status))
}

impl HostRun {
    pub fn log_for(&self, reader: &LogReader) -> &Log {
        if reader.shows_all { &self.whole_log } else { &self.log }
    }

    fn record(&mut self, seconds: f64, status: Option<Status>, text: &str, budget: usize) {
        self.whole_log.push(seconds, status, text, budget);
        for line in text.lines().filter(|line| status.is_some() || !diagnose::is_noise(line)) {
            self.log.push(seconds, status, line, budget);
        }
    }

    /// `None` if this host has no part in the phase.
    pub fn phase(&self, phase: usize) -> Option<Status> {
        overall(self.steps.iter().filter(move |step| step.phase == phase))
    }

    /// For how long a step of the phase was running. Waiting for other hosts in between does not count.
    pub fn seconds(&self, phase: usize, now: f64) -> f64 {
        let steps = self.steps.iter().filter(|step| step.phase == phase);
        let mut spans: Vec<(f64, f64)> =
            steps.filter_map(|step| Some((step.began?, step.ended.unwrap_or(now)))).collect();
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut total, mut reached) = (0.0, 0.0_f64);
        for (began, ended) in spans {
            total += (ended - began.max(reached)).max(0.0);
            reached = reached.max(ended);
        }
        total
    }

    pub fn status(&self) -> Status {
        overall(self.steps.iter()).unwrap_or(Status::Pending)
    }

    /// The step that best says where this host stands: its first failure, if it has one.
    pub fn foremost(&self) -> Option<&StepRun> {
        let status = self.status();
        let mut steps = self.steps.iter().filter(|step| step.status == status);
        match status {
            Status::Failed => steps.min_by(|a, b| a.ended.unwrap_or(0.0).total_cmp(&b.ended.unwrap_or(0.0))),
            Status::Changed | Status::AlreadyDone => self.steps.last(),
            _ => steps.next(),
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.foremost()?.failure.as_ref()
    }
}

impl Run {
    /// The next attempt, which remembers how this one failed.
    pub fn again(&self) -> Self {
        let mut earlier = IndexMap::new();
        if self.outcome() != Some(Outcome::Succeeded) {
            earlier.clone_from(&self.earlier);
            for (name, failure) in self.hosts.iter().filter_map(|(name, host)| Some((name, host.failure()?)))
            {
                earlier.entry(name.clone()).or_insert_with(|| failure.clone());
            }
        }
        Self { earlier, ..Self::default() }
    }

    /// What finishes this run, if it failed or was stopped. A journal that names no targets cannot tell.
    pub fn unfinished(&self) -> Option<Operation> {
        if !matches!(self.outcome(), Some(Outcome::Failed | Outcome::Interrupted)) {
            return None;
        }
        match self.operation.as_str() {
            "apply" => Some(Operation::Apply(Apply::default())),
            "adopt" => Some(Operation::Adopt(Adopt::default())),
            "upgrade" | "reboot" | "backup" | "restore" | "drill" if self.started_here.is_some() => {
                self.started_here.clone()
            }
            _ if self.targets.is_empty() => None,
            "upgrade" => Some(Operation::Upgrade(Upgrade::default())),
            "certs renew" => Some(Operation::Renew(Renew)),
            "reboot" => Some(Operation::Reboot(Reboot::of(&self.targets))),
            "remove" => Some(Operation::Remove(Remove::new(self.targets.clone()))),
            "reset" => Some(Operation::Reset(Reset { limit: Some(self.targets.join(",")) })),
            _ => None,
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.ending.as_ref().map(|ending| ending.outcome)
    }

    pub fn waits_for_its_lock(&self) -> bool {
        let last = self.findings.iter().rfind(|it| it.id == "lock-renewal-late" || it.id == "lock-renewed");
        self.ending.is_none() && last.is_some_and(|it| it.id == "lock-renewal-late")
    }

    pub fn take(&mut self, event: Event) {
        let at = event.time.duration_since(*self.began.get_or_insert(event.time)).as_secs_f64().max(0.0);
        self.seconds = at;
        let budget = LOG_BYTES_A_HOST.min(LOG_BYTES / self.hosts.len().max(1));
        match event.what {
            What::Started { operation, hosts, phases, targets, .. } => {
                (self.operation, self.targets) = (operation, targets);
                for phase in &phases {
                    self.phase_index(phase);
                }
                for host in hosts {
                    self.hosts.entry(host).or_default();
                }
            }
            What::Step { id, status, message, failure } => {
                if status != Status::Pending && (status != Status::AlreadyDone || !message.is_empty()) {
                    let colon = if message.is_empty() { "" } else { ": " };
                    let text = format!("{}{colon}{message}", id.step);
                    self.hosts.entry(id.host.clone()).or_default().record(at, Some(status), &text, budget);
                }
                if let (Status::Pending, Some(failure)) = (status, self.step(&id).failure.take()) {
                    self.earlier.entry(id.host.clone()).or_insert(failure);
                }
                let step = self.step(&id);
                match status {
                    Status::Pending => (step.began, step.ended) = (None, None),
                    Status::Running => (step.began, step.ended) = (Some(at), None),
                    _ => step.ended = step.began.map(|_| at),
                }
                (step.status, step.message, step.failure) = (status, message, failure);
            }
            What::Progress { id, message } => self.step(&id).message = message,
            What::Log { id, message } => {
                self.hosts.entry(id.host).or_default().record(at, None, &message, budget)
            }
            What::Finding(finding) => self.findings.push(finding),
            What::Finished { status, message, next } => {
                self.end(Ending { outcome: status, message: without_duration(&message).to_owned(), next })
            }
        }
    }

    /// Also for a run that died without a last event.
    pub fn end(&mut self, ending: Ending) {
        self.findings = finding::group(std::mem::take(&mut self.findings));
        self.ending = Some(ending);
        for step in self.hosts.values_mut().flat_map(|host| &mut host.steps) {
            if !step.status.is_final() {
                (step.status, step.ended) = (Status::Cancelled, step.began.map(|_| self.seconds));
            }
        }
    }

    /// Takes the time for which a question waited off the clock.
    pub fn discount(&mut self, waited: jiff::SignedDuration) {
        self.began = self.began.map(|began| began + waited);
    }

    /// Seconds since the run began, which stop counting when it ends.
    pub fn clock(&self, now: Timestamp) -> f64 {
        match self.began {
            Some(began) if self.ending.is_none() => now.duration_since(began).as_secs_f64().max(self.seconds),
            _ => self.seconds,
        }
    }

    /// The share of steps that have ended. Until the checks are over the plan is unknown, so they count little.
    pub fn fraction(&self) -> f64 {
        let steps = || self.hosts.values().flat_map(|host| &host.steps);
        let share =
            steps().filter(|step| step.status.is_final()).count() as f64 / steps().count().max(1) as f64;
        if steps().all(|step| step.phase == 0) { share / 20.0 } else { share }
    }

    /// The hosts whose name or status holds `filter`, failures first.
    pub fn rows(&self, filter: &str) -> Vec<(&str, &HostRun)> {
        let filter = filter.to_lowercase();
        let mut rows: Vec<(&str, &HostRun)> = (self.hosts.iter())
            .filter(|(name, host)| {
                name.to_lowercase().contains(&filter) || word(host.status()).contains(&filter)
            })
            .map(|(name, host)| (name.as_str(), host))
            .collect();
        rows.sort_by_cached_key(|(_, host)| host.status() != Status::Failed);
        rows
    }

    fn phase_index(&mut self, phase: &str) -> usize {
        self.phases.iter().position(|known| known == phase).unwrap_or_else(|| {
            self.phases.push(phase.to_owned());
            self.phases.len() - 1
        })
    }

    fn step(&mut self, id: &StepId) -> &mut StepRun {
        let phase = self.phase_index(&id.phase);
        let steps = &mut self.hosts.entry(id.host.clone()).or_default().steps;
        let index =
            steps.iter().position(|step| step.phase == phase && step.name == id.step).unwrap_or_else(|| {
                let (name, status, message) = (id.step.clone(), Status::Pending, String::new());
                steps.push(StepRun { phase, name, status, message, failure: None, began: None, ended: None });
                steps.len() - 1
            });
        &mut steps[index]
    }
}

/// The screen has a clock of its own.
fn without_duration(message: &str) -> &str {
    let split = message.strip_suffix(" s").and_then(|rest| rest.rsplit_once(", "));
    split.filter(|(_, seconds)| seconds.parse::<u64>().is_ok()).map_or(message, |(words, _)| words)
}

pub fn word(status: Status) -> &'static str {
    match status {
        Status::Pending => "pending",
        Status::Running => "running",
        Status::AlreadyDone => "already done",
        Status::Changed => "done",
        Status::Failed => "failed",
        Status::Blocked => "blocked",
        Status::Cancelled => "stopped",
    }
}
