//! What each operation tells the driver.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::driver::{Completed, Locked, PlannedChange};
use super::ending::Ending;
use super::session::Inputs;
use super::{Options, Session};
use crate::checks::cluster::ClusterNeed;
use crate::engine::Summary;
use crate::facts::Survey;
use crate::finding::Finding;
use crate::prompt::Question;
use crate::steps::{Plan, Run};

/// The hosts that an operation locks, besides a majority of the control planes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Locks {
    /// Those that `--limit` leaves.
    Limited,
    /// It may have to change any, and so refuses `--limit`.
    Everything,
    /// The same, and the majority is one of the control planes that answer: the others may be lost.
    Answering,
}

/// What is particular to one operation, in the order in which the driver asks for it.
pub(super) trait Procedure {
    const NAME: &str;
    /// In a line, for a list of operations.
    const PURPOSE: &str;
    const PHASES: &[&str];
    const CLUSTER: ClusterNeed;
    const LOCKS: Locks;
    /// Whether advice on the files' variables is worth giving.
    const TAKES_ADVICE: bool = true;
    /// Whether a run that only joins workers can do without the old ones.
    const JOINS: bool = false;
    /// What planning needs beyond the survey.
    type Observed;

    /// With its default flags, for the hosts that the operator has selected if it takes any.
    fn aimed_at(hosts: &[String]) -> Self;

    fn adjust(&self, options: &mut Options);

    /// The hosts to record in the journal, for resuming. `scope` holds those that `--limit` leaves.
    fn targets(&self, scope: &BTreeSet<String>) -> Vec<String>;

    /// Beyond those that every operation shares. They cannot be waived.
    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding>;

    /// Adds to the guards' findings those that take a question to the hosts. Reports and returns them all.
    async fn check(&self, session: &Session, _: &Arc<Run>, _: &Inputs, guards: Vec<Finding>) -> Vec<Finding> {
        session.report(&guards);
        guards
    }

    /// Changes nothing.
    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Self::Observed, Finding>;

    /// The checks that depend on what was observed. Reports and returns their findings.
    async fn check_observed(&self, _: &Session, _: &Inputs, _: &Self::Observed) -> Vec<Finding> {
        Vec::new()
    }

    /// Pure: it contacts nothing.
    fn plan(&self, run: &Arc<Run>, observed: &Self::Observed) -> Plan;

    fn questions(&self, run: &Run, observed: &Self::Observed, changes: &[PlannedChange]) -> Vec<Question>;

    /// Under the lock, however the steps ended.
    async fn clean_up(&self, _: &Run, _: &Self::Observed, _: &Summary) -> Option<Finding> {
        None
    }

    fn unfinished(&self, summary: &Summary) -> Ending {
        Ending::of_unfinished(summary, &format!("`{}`", self.command()))
    }

    /// Under the lock, after every step has succeeded: for work that can be planned only from what they have left.
    async fn carry_on(&self, _: Locked<'_>, _: &Self::Observed) -> Result<(), Ending> {
        Ok(())
    }

    /// Whether the plan is only a first part, after which the operation surveys, checks and asks once more.
    fn runs_again(&self, _: &Self::Observed) -> bool {
        false
    }

    /// After every step has succeeded, and the lock is released.
    async fn conclude(&self, session: &Session, done: Completed<Self::Observed>) -> Ending;

    /// What an operator types to carry on.
    fn command(&self) -> String {
        format!("keelwright {}", Self::NAME)
    }
}
