//! The scheduler.

use std::collections::{BTreeSet, HashSet};
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::graph::Wait;
use super::{Done, Failure, Graph, Progress, Reporter, Status, Step, StepId};

#[derive(Debug, Default)]
pub struct Summary {
    pub statuses: Vec<(StepId, Status)>,
    /// In the order in which they happened.
    pub failures: Vec<(StepId, Failure)>,
}

impl Summary {
    pub fn succeeded(&self) -> bool {
        self.statuses.iter().all(|(_, status)| status.is_success())
    }

    pub fn count(&self, wanted: Status) -> usize {
        self.statuses.iter().filter(|(_, status)| *status == wanted).count()
    }
}

struct Schedule<'a> {
    steps: Vec<Step>,
    status: Vec<Status>,
    /// For each step, those that it waits for, and how.
    awaited: Vec<Vec<(usize, Wait)>>,
    /// For each step, those that wait for it, and how.
    waiters: Vec<Vec<(usize, Wait)>>,
    waiting_for: Vec<usize>,
    /// The steps that still wait for the first of several.
    awaiting_first: HashSet<usize>,
    /// The failed step at the root of the chain that blocks each step.
    blocker: Vec<Option<usize>>,
    /// Ordered, so that steps listed first get the free slots.
    ready: BTreeSet<usize>,
    reporter: &'a Reporter,
}

/// Names hosts whose failed steps are to run again while the others carry on.
#[derive(Clone)]
pub struct Retries(broadcast::Sender<String>);

impl Default for Retries {
    fn default() -> Self {
        Self(broadcast::Sender::new(1024))
    }
}

impl Retries {
    /// The host's steps are announced as pending again if the request is taken up.
    pub fn ask(&self, host: &str) {
        // No graph may be running.
        drop(self.0.send(host.to_owned()));
    }
}

/// Runs at most `width` steps at once. After `stop`, running steps end but no other begins.
pub async fn run(
    graph: Graph,
    width: usize,
    reporter: &Reporter,
    stop: &CancellationToken,
    retries: &Retries,
) -> Summary {
    let mut retries = retries.0.subscribe();
    let mut schedule = Schedule::new(graph, reporter);
    let mut running = JoinSet::new();
    let mut failures: Vec<(StepId, Failure)> = Vec::new();
    loop {
        while running.len() < width.max(1)
            && !stop.is_cancelled()
            && let Some(index) = schedule.ready.pop_first()
        {
            if schedule.begin(index)
                && let Step { id, action: Some(action), .. } = &schedule.steps[index]
            {
                let work = action(Progress::new(id.clone(), reporter, stop));
                running.spawn(AssertUnwindSafe(work).catch_unwind().map(move |result| (index, result)));
            }
        }
        let ended = tokio::select! {
            biased;
            Ok(host) = retries.recv() => {
                if !stop.is_cancelled() && schedule.retry(&host) {
                    failures.retain(|(id, _)| id.host != host);
                }
                continue;
            }
            ended = running.join_next() => ended,
        };
        let Some(Ok((index, result))) = ended else { break };
        let bug =
            |_| Err(Failure::new("this step crashed").fix("this is a bug in Keelwright; please report it"));
        match result.unwrap_or_else(bug) {
            Ok(Done::Already(message)) => schedule.end(index, Status::AlreadyDone, message),
            Ok(Done::Changed(message)) => schedule.end(index, Status::Changed, message),
            Err(failure) if failure.is_interruption() => {
                schedule.end(index, Status::Cancelled, String::new())
            }
            Err(failure) => {
                let id = schedule.steps[index].id.clone();
                reporter.failed(&id, failure.clone());
                failures.push((id, failure));
                schedule.release(index, Status::Failed);
            }
        }
    }
    let why = if stop.is_cancelled() { "" } else { "waits for a step that never ran" };
    for (step, status) in schedule.steps.iter().zip(&mut schedule.status).filter(|(_, s)| !s.is_final()) {
        *status = Status::Cancelled;
        reporter.status(&step.id, Status::Cancelled, why);
    }
    Summary {
        statuses: schedule.steps.into_iter().map(|step| step.id).zip(schedule.status).collect(),
        failures,
    }
}

impl<'a> Schedule<'a> {
    fn new(graph: Graph, reporter: &'a Reporter) -> Self {
        let (awaited, steps) = (graph.awaited(), graph.steps);
        steps.iter().for_each(|step| reporter.status(&step.id, Status::Pending, ""));
        let mut schedule = Self {
            status: vec![Status::Pending; steps.len()],
            blocker: vec![None; steps.len()],
            waiters: Vec::new(),
            waiting_for: Vec::new(),
            awaiting_first: HashSet::new(),
            ready: BTreeSet::new(),
            awaited,
            steps,
            reporter,
        };
        schedule.link();
        schedule
    }

    /// Works out what each pending step still waits for.
    fn link(&mut self) {
        let len = self.steps.len();
        (self.waiters, self.waiting_for) = (vec![Vec::new(); len], vec![0; len]);
        self.awaiting_first.clear();
        self.ready.clear();
        for index in (0..len).filter(|&index| self.status[index] == Status::Pending) {
            self.blocker[index] = None;
            for &(other, wait) in &self.awaited[index] {
                self.waiters[other].push((index, wait));
                if wait != Wait::FirstEnded || self.awaiting_first.insert(index) {
                    self.waiting_for[index] += 1;
                }
            }
            self.ready.extend((self.waiting_for[index] == 0).then_some(index));
        }
        for index in 0..len {
            if self.status[index].is_final() {
                self.release(index, self.status[index]);
            }
        }
    }

    /// Makes the host's failed steps pending again, with all that they blocked. False if one of them forbids it.
    fn retry(&mut self, host: &str) -> bool {
        let failed: Vec<usize> = (0..self.steps.len())
            .filter(|&index| self.status[index] == Status::Failed && self.steps[index].id.host == host)
            .collect();
        if failed.is_empty() || !failed.iter().all(|&index| self.steps[index].can_retry) {
            return false;
        }
        for (index, step) in self.steps.iter().enumerate() {
            if self.status[index].is_final() && failed.contains(&self.blocker[index].unwrap_or(index)) {
                self.status[index] = Status::Pending;
                self.reporter.status(&step.id, Status::Pending, "");
            }
        }
        self.link();
        true
    }

    /// True if the step's action is to run.
    fn begin(&mut self, index: usize) -> bool {
        match (self.blocker[index], self.steps[index].has_work()) {
            (_, false) => self.end(index, Status::AlreadyDone, String::new()),
            (Some(root), _) => {
                self.end(index, Status::Blocked, format!("blocked by {}", self.steps[root].id))
            }
            (None, true) => {
                self.status[index] = Status::Running;
                self.reporter.status(&self.steps[index].id, Status::Running, "");
                return true;
            }
        }
        false
    }

    fn end(&mut self, index: usize, status: Status, message: String) {
        self.reporter.status(&self.steps[index].id, status, message);
        self.release(index, status);
    }

    fn release(&mut self, index: usize, status: Status) {
        self.status[index] = status;
        // A step that had nothing to do still passes on what blocks it.
        let root = self.blocker[index].or((!status.is_success()).then_some(index));
        for (waiter, wait) in std::mem::take(&mut self.waiters[index]) {
            if wait == Wait::FirstEnded && !self.awaiting_first.remove(&waiter) {
                continue;
            }
            if wait == Wait::AllSucceeded && self.blocker[waiter].is_none() {
                self.blocker[waiter] = root;
            }
            self.waiting_for[waiter] -= 1;
            if self.waiting_for[waiter] == 0 {
                self.ready.insert(waiter);
            }
        }
    }
}
