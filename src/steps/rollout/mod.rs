//! The one way to change hosts that are in use: in turn, each proving the change before the next gets it.
//!
//! [`Rollout`] gives the order. [`HostChange`] is one host's part: gate, change, health test, undo.

mod change;

pub use change::{ChangeKind, HostChange, StagedBinaries, can_undo, undo_unfinished, was_rolled_back};

use super::drain::{self, Drain};
use super::{Plan, Run};
use crate::engine::{Change, Impact, Step, StepId};

/// A step that fails blocks every later one.
pub struct Rollout {
    batch: usize,
    /// For how many more steps the current turn has room.
    room: usize,
    has_begun: bool,
    previous: Vec<StepId>,
    current: Vec<StepId>,
}

impl Rollout {
    pub fn one_at_a_time() -> Self {
        Self::in_batches(1)
    }

    /// The first host always goes alone.
    pub fn in_batches(batch: usize) -> Self {
        Self { batch, room: 0, has_begun: false, previous: Vec::new(), current: Vec::new() }
    }

    /// The hosts that would go together, for checks that weigh what is out of service at once.
    pub fn batches<'a>(hosts: impl Iterator<Item = &'a str>, batch: usize) -> Vec<Vec<String>> {
        let hosts: Vec<String> = hosts.map(str::to_owned).collect();
        let (first, rest) = hosts.split_at(hosts.len().min(1));
        first.chunks(1).chain(rest.chunks(batch)).map(<[String]>::to_vec).collect()
    }

    /// Makes `step` wait for its turn. One with nothing to do takes none.
    pub fn next(&mut self, step: Step) -> Step {
        if !step.has_work() {
            return step;
        }
        if self.room == 0 {
            self.previous = std::mem::take(&mut self.current);
            self.room = if self.has_begun { self.batch } else { 1 };
            self.has_begun = true;
        }
        self.room -= 1;
        self.current.push(step.id.clone());
        needing(step, &self.previous)
    }

    /// What follows waits for every turn so far, and then begins again with one host alone.
    pub fn then_in_batches(&mut self, batch: usize) {
        (self.batch, self.room) = (batch, 0);
        self.has_begun = false;
    }

    /// Makes all of `part` one turn, within which its steps keep their own order.
    pub fn together(&mut self, part: Plan, plan: &mut Plan) {
        plan.findings.extend(part.findings);
        part.downloads.iter().for_each(|(host, artifact)| plan.download(host, artifact));
        if part.graph.steps.iter().any(Step::has_work) {
            self.previous = std::mem::take(&mut self.current);
            self.room = 0;
        }
        for step in part.graph.steps {
            if step.has_work() {
                self.current.push(step.id.clone());
                plan.add(needing(step, &self.previous));
            } else {
                plan.add(step);
            }
        }
    }

    /// Makes `step` a turn in which a node's pods are evicted. The node stays cordoned.
    pub fn drain(&mut self, run: &Run, step: Step, drain: Drain) -> Step {
        let change = Change::new("evict its pods, within their disruption budgets").impact(Impact::Restart);
        let kube = run.kube.clone();
        self.next(
            step.changes([change]).run(|progress| async move { drain::evict(&kube, &progress, drain).await }),
        )
    }

    /// Makes `step` wait for every turn so far.
    pub fn then(&self, step: Step) -> Step {
        needing(step, &self.current)
    }
}

fn needing(step: Step, others: &[StepId]) -> Step {
    others.iter().fold(step, |step, other| step.needs_on(&other.host, &other.step))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{Done, Graph};

    #[test]
    fn one_host_goes_first_and_each_batch_waits_for_the_one_before() {
        let (mut rollout, mut graph) = (Rollout::in_batches(2), Graph::default());
        for host in ["idle", "a", "b", "c", "d"] {
            let step = Step::new(host, "p", "s");
            let step =
                if host == "idle" { step } else { step.run(|_| async { Ok(Done::Already(String::new())) }) };
            graph.add(rollout.next(step));
        }
        assert_eq!(graph.to_string(), "a p/s\nb p/s | needs a:s\nc p/s | needs a:s\nd p/s | needs b:s c:s\n");
        assert_eq!(Rollout::batches(["a", "b", "c", "d"].into_iter(), 2), [&["a"][..], &["b", "c"], &["d"]]);
    }
}
