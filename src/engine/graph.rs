//! Steps, what each would change, and what each waits for.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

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
    /// It discards what somebody edited by hand, which `diff` shows.
    #[serde(skip)]
    pub overwrites_edit: bool,
}

impl Change {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), impact: Impact::Safe, diff: None, overwrites_edit: false }
    }

    pub fn impact(mut self, impact: Impact) -> Self {
        self.impact = impact;
        self
    }
}

pub(super) type Action = Box<dyn Fn(Progress) -> BoxFuture<'static, Result<Done, Failure>> + Send + Sync>;

/// Names steps by their name, on one host or on all. Naming none is no fault: a plan holds only
/// the steps that its cluster calls for.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub host: Option<String>,
    pub step: String,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// After a failure it can be run again, from the same plan and beside the other steps.
    pub can_retry: bool,
}

impl Step {
    /// Without [`Self::run`], a step is already done. `name` is unique on its host.
    pub fn new(host: &str, phase: &str, name: &str) -> Self {
        let id = StepId::new(host, phase, name);
        Self { id, changes: Vec::new(), edges: Vec::new(), action: None, can_retry: false }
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
    pub fn needs(self, step: &str) -> Self {
        let host = self.id.host.clone();
        self.needs_on(&host, step)
    }

    pub fn needs_each(self, steps: &[&'static str]) -> Self {
        steps.iter().fold(self, |step, needed| step.needs(needed))
    }

    pub fn needs_on(self, host: &str, step: &str) -> Self {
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

    pub fn run<F>(mut self, action: impl FnOnce(Progress) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Done, Failure>> + Send + 'static,
    {
        self.action = Some(Box::new(move |progress| Box::pin(action.clone()(progress))));
        self
    }

    pub fn has_work(&self) -> bool {
        self.action.is_some()
    }

    fn edge(mut self, host: Option<&str>, step: &str, wait: Wait) -> Self {
        self.edges.push(Edge { host: host.map(str::to_owned), step: step.to_owned(), wait });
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

    /// Whether `step` on `host` runs only if `needed` succeeded there.
    #[cfg(test)]
    pub fn needs(&self, host: &str, step: &str, needed: &str) -> bool {
        let mut edges =
            self.steps.iter().filter(|it| it.id.host == host && it.id.step == step).flat_map(|it| &it.edges);
        edges.any(|edge| {
            edge.step == needed && edge.wait == Wait::AllSucceeded && edge.host.as_deref() == Some(host)
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = (&StepId, &Change)> {
        self.steps.iter().flat_map(|step| step.changes.iter().map(|change| (&step.id, change)))
    }

    /// The indices of the steps that each edge could name.
    fn named(&self) -> HashMap<(Option<&str>, &str), Vec<usize>> {
        let mut named: HashMap<(Option<&str>, &str), Vec<usize>> = HashMap::new();
        for (index, Step { id, .. }) in self.steps.iter().enumerate() {
            named.entry((None, &id.step)).or_default().push(index);
            named.entry((Some(&id.host), &id.step)).or_default().push(index);
        }
        named
    }

    /// For each step, the indices of those that it waits for, and how.
    pub(super) fn awaited(&self) -> Vec<Vec<(usize, Wait)>> {
        let named = self.named();
        let mut awaited = vec![Vec::new(); self.steps.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for edge in &step.edges {
                let others = named.get(&(edge.host.as_deref(), &edge.step)).into_iter().flatten();
                awaited[index]
                    .extend(others.filter(|&&other| other != index).map(|&other| (other, edge.wait)));
            }
        }
        awaited
    }

    /// Refuses a step that is there twice, which would make edges ambiguous, and a cycle.
    pub fn validate(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        if let Some(step) = self.steps.iter().find(|step| !seen.insert((&step.id.host, &step.id.step))) {
            return Err(format!("the plan has {} twice", step.id));
        }
        // After the steps comes a stand-in for each set of them, or a fleet would have an edge for each pair of hosts.
        let (named, mut stand_ins) = (self.named(), HashMap::new());
        let mut awaited: Vec<Vec<usize>> = vec![Vec::new(); self.steps.len()];
        for (index, step) in self.steps.iter().enumerate() {
            for key in step.edges.iter().map(|edge| (edge.host.as_deref(), edge.step.as_str())) {
                let Some(others) = named.get(&key) else { continue };
                if others.binary_search(&index).is_ok() {
                    awaited[index].extend(others.iter().filter(|other| **other != index));
                    continue;
                }
                let stand_in = *stand_ins.entry(key).or_insert_with(|| {
                    awaited.push(others.clone());
                    awaited.len() - 1
                });
                awaited[index].push(stand_in);
            }
        }
        let mut waiters = vec![Vec::new(); awaited.len()];
        for (index, others) in awaited.iter().enumerate() {
            others.iter().for_each(|&other| waiters[other].push(index));
        }
        let mut waiting_for: Vec<usize> = awaited.iter().map(Vec::len).collect();
        let mut ready: Vec<usize> = (0..awaited.len()).filter(|&index| waiting_for[index] == 0).collect();
        while let Some(index) = ready.pop() {
            for &waiter in &waiters[index] {
                waiting_for[waiter] -= 1;
                if waiting_for[waiter] == 0 {
                    ready.push(waiter);
                }
            }
        }
        match waiting_for.iter().position(|&count| count > 0) {
            Some(index) => Err(format!("the plan has a cycle, which {} waits for", self.steps[index].id)),
            None => Ok(()),
        }
    }
}

/// Each step that has work, with its changes and the steps with work that it waits for, directly or through
/// steps that have none. `!` marks a restart or a cleanup.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let awaited = self.awaited();
        for (index, step) in self.steps.iter().enumerate().filter(|(_, step)| step.has_work()) {
            let (mut edges, mut open) = (BTreeSet::new(), awaited[index].clone());
            let mut passed = HashSet::new();
            while let Some((other, wait)) = open.pop() {
                if self.steps[other].has_work() {
                    edges.insert((wait, other));
                } else if passed.insert((other, wait)) {
                    open.extend(awaited[other].iter().map(|&(next, further)| (next, wait.max(further))));
                }
            }
            write!(f, "{} {}/{}", step.id.host, step.id.phase, step.id.step)?;
            let mut last = None;
            for (wait, other) in edges {
                if last.replace(wait) != Some(wait) {
                    f.write_str(match wait {
                        Wait::AllSucceeded => " | needs",
                        Wait::AllEnded => " | after",
                        Wait::FirstEnded => " | after any of",
                    })?;
                }
                match &self.steps[other].id {
                    id if id.host == step.id.host => write!(f, " {}", id.step)?,
                    id => write!(f, " {}:{}", id.host, id.step)?,
                }
            }
            writeln!(f)?;
            for change in &step.changes {
                writeln!(
                    f,
                    "    {}{}",
                    if change.impact == Impact::Safe { "" } else { "! " },
                    change.summary
                )?;
            }
        }
        Ok(())
    }
}
