//! Steps, what each would change, and what each waits for.

use futures::future::BoxFuture;

use super::{Failure, Progress, StepId};

/// How a step ended well.
#[derive(Clone, Debug, PartialEq)]
pub enum Done {
    /// Nothing needed changing; the text, if any, says what was confirmed.
    Already(String),
    Changed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    /// Disturbs nothing that is in use.
    Safe,
    /// Restarts something that is in use.
    Restart,
    /// Clears away something that is there.
    Cleanup,
}

/// One line of a plan.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Change {
    pub summary: String,
    pub impact: Impact,
    /// A unified diff, for a file that holds no secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Change {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), impact: Impact::Safe, diff: None }
    }

    pub fn impact(mut self, impact: Impact) -> Self {
        self.impact = impact;
        self
    }
}

pub(super) type Action = Box<dyn FnOnce(Progress) -> BoxFuture<'static, Result<Done, Failure>> + Send + Sync>;

/// Names steps by their name, on one host or on all. Naming none is no fault: a plan holds only
/// the steps that its cluster calls for.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub host: Option<String>,
    pub step: &'static str,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wait {
    AllSucceeded,
    AllEnded,
    FirstEnded,
}

pub struct Step {
    pub id: StepId,
    pub changes: Vec<Change>,
    pub(super) edges: Vec<Edge>,
    pub(super) action: Option<Action>,
}

impl Step {
    /// Without [`Self::run`], a step is already done. `name` is unique on its host.
    pub fn new(host: &str, phase: &str, name: &'static str) -> Self {
        Self { id: StepId::new(host, phase, name), changes: Vec::new(), edges: Vec::new(), action: None }
    }

    pub fn change(mut self, summary: impl Into<String>) -> Self {
        self.changes.push(Change::new(summary));
        self
    }

    pub fn changes(mut self, changes: impl IntoIterator<Item = Change>) -> Self {
        self.changes.extend(changes);
        self
    }

    /// Runs only if this host's `step` succeeded.
    pub fn needs(self, step: &'static str) -> Self {
        let host = self.id.host.clone();
        self.needs_on(&host, step)
    }

    pub fn needs_each(self, steps: &[&'static str]) -> Self {
        steps.iter().fold(self, |step, needed| step.needs(needed))
    }

    pub fn needs_on(self, host: &str, step: &'static str) -> Self {
        self.edge(Some(host), step, Wait::AllSucceeded)
    }

    /// Runs only if `step` succeeded on every host that has it.
    pub fn needs_all(self, step: &'static str) -> Self {
        self.edge(None, step, Wait::AllSucceeded)
    }

    /// Waits until `step` has ended on `host`, however it ended.
    pub fn after_on(self, host: &str, step: &'static str) -> Self {
        self.edge(Some(host), step, Wait::AllEnded)
    }

    /// Waits until `step` has ended on every host, however it ended.
    pub fn after_all(self, step: &'static str) -> Self {
        self.edge(None, step, Wait::AllEnded)
    }

    /// Waits until `step` has ended on any one host, however it ended. A step can have one such edge.
    pub fn after_any(self, step: &'static str) -> Self {
        self.edge(None, step, Wait::FirstEnded)
    }

    pub fn run<F>(mut self, action: impl FnOnce(Progress) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Done, Failure>> + Send + 'static,
    {
        self.action = Some(Box::new(|progress| Box::pin(action(progress))));
        self
    }

    fn edge(mut self, host: Option<&str>, step: &'static str, wait: Wait) -> Self {
        self.edges.push(Edge { host: host.map(str::to_owned), step, wait });
        self
    }
}

#[derive(Default)]
pub struct Graph {
    pub steps: Vec<Step>,
}

impl Graph {
    pub fn add(&mut self, step: Step) {
        self.steps.push(step);
    }

    pub fn changes(&self) -> impl Iterator<Item = (&StepId, &Change)> {
        self.steps.iter().flat_map(|step| step.changes.iter().map(|change| (&step.id, change)))
    }
}
