//! The scheduler.

use std::collections::{BTreeSet, HashSet};
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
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

/// Runs at most `width` steps at once. After `stop`, running steps end but no other begins.
pub async fn run(graph: Graph, width: usize, reporter: &Reporter, stop: &CancellationToken) -> Summary {
    let mut schedule = Schedule::new(graph, reporter);
    let mut running = JoinSet::new();
    let mut failures = Vec::new();
    loop {
        while running.len() < width.max(1)
            && !stop.is_cancelled()
            && let Some(index) = schedule.ready.pop_first()
        {
            if let Some(action) = schedule.begin(index) {
                let work = action(Progress::new(schedule.steps[index].id.clone(), reporter, stop));
                running.spawn(AssertUnwindSafe(work).catch_unwind().map(move |result| (index, result)));
            }
        }
        let Some(Ok((index, result))) = running.join_next().await else { break };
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
        let (mut waiters, mut waiting_for) = (vec![Vec::new(); steps.len()], vec![0; steps.len()]);
        let mut awaiting_first = HashSet::new();
        for (index, others) in awaited.into_iter().enumerate() {
            reporter.status(&steps[index].id, Status::Pending, "");
            for (other, wait) in others {
                waiters[other].push((index, wait));
                if wait != Wait::FirstEnded || awaiting_first.insert(index) {
                    waiting_for[index] += 1;
                }
            }
        }
        let ready = (0..steps.len()).filter(|&index| waiting_for[index] == 0).collect();
        let (status, blocker) = (vec![Status::Pending; steps.len()], vec![None; steps.len()]);
        Self { steps, status, waiters, waiting_for, awaiting_first, blocker, ready, reporter }
    }

    fn begin(&mut self, index: usize) -> Option<super::graph::Action> {
        let action = self.steps[index].action.take();
        match (self.blocker[index], action) {
            (_, None) => self.end(index, Status::AlreadyDone, String::new()),
            (Some(root), _) => {
                self.end(index, Status::Blocked, format!("blocked by {}", self.steps[root].id))
            }
            (None, action) => {
                self.status[index] = Status::Running;
                self.reporter.status(&self.steps[index].id, Status::Running, "");
                return action;
            }
        }
        None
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
