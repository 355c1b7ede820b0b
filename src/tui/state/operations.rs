//! The operations that the cluster's screen lists, and whether each can run.

use jiff::Timestamp;

use super::{App, Cursor, Tone};
use crate::finding::Finding;
use crate::ops::Operation;
use crate::text;

#[derive(Default)]
pub struct Operations {
    pub cursor: Cursor,
    /// The survey and the operations that were last sent to be assessed.
    pub asked: Option<(Timestamp, Vec<Operation>)>,
    /// Each with what stands in its way.
    pub assessed: Vec<(Operation, Option<Finding>)>,
}

impl App {
    pub fn offered_operations(&self) -> Vec<Operation> {
        let is_anothers =
            self.live.survey.as_ref().and_then(|survey| survey.live()).is_some_and(|live| !live.ours);
        let mut all = Operation::all(&self.chosen_hosts());
        all.retain(|operation| is_anothers || !matches!(operation, Operation::Adopt(_)));
        all
    }

    /// What it would do, or why it cannot.
    pub fn prospect(&self, operation: &Operation) -> (Tone, String) {
        let is_apply = matches!(operation, Operation::Apply(_));
        let assessed = self.operations.assessed.iter().find(|(known, _)| known == operation);
        let assessed = assessed.filter(|_| self.live.survey.is_some()).map(|(_, obstacle)| obstacle);
        let in_files = self.document.findings().iter().find(|finding| finding.is_error());
        let of_plan = self.blockers().first().copied().filter(|_| is_apply);
        match (in_files.or(of_plan).or(assessed.and_then(Option::as_ref)), &self.plan) {
            _ if self.is_running() => (Tone::Unknown, "Cannot run: a run is under way".to_owned()),
            (Some(obstacle), _) => (Tone::Error, format!("Cannot run: {}", text::safe(&obstacle.message))),
            (None, Some(plan)) if is_apply && self.is_checked() => (Tone::Good, plan.summary()),
            (None, _) => {
                (if assessed.is_some() { Tone::Note } else { Tone::Unknown }, operation.purpose().to_owned())
            }
        }
    }
}
