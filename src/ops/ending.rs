//! How an operation ends.

use crate::engine::{Outcome, Summary};
use crate::finding::{Finding, Severity};
use crate::text;

/// How an operation ended, in the words of its last event.
#[derive(Clone, Debug)]
pub struct Ending {
    pub outcome: Outcome,
    pub message: String,
    pub next: Vec<String>,
}

impl Ending {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), next: Vec::new() }
    }

    pub fn next(mut self, line: impl Into<String>) -> Self {
        self.next.push(line.into());
        self
    }

    pub fn interrupted() -> Self {
        Self::new(Outcome::Interrupted, "stopped before any change")
    }

    /// A first part has been carried out, so the words for an untouched cluster would be untrue.
    pub fn of_second_part(self) -> Self {
        let message = self.message.replace("nothing was changed", "nothing more was changed");
        Self { message: message.replace("before any change", "before any further change"), ..self }
    }

    /// The first failure, not its consequences.
    pub fn of_unfinished(summary: &Summary, again: &str) -> Self {
        match summary.failures.first() {
            None => Self::new(Outcome::Interrupted, "stopped at a safe point")
                .next(format!("{again} carries on from here")),
            Some((id, failure)) => {
                let more = match summary.failures.len() - 1 {
                    0 => String::new(),
                    others => format!(" ({} failed later)", text::count(others, "other step")),
                };
                let ending = Self::new(Outcome::Failed, format!("{id} failed: {}{more}", failure.cause));
                let ending = if failure.fix.is_empty() { ending } else { ending.next(&failure.fix) };
                ending.next(format!("{again} repeats only what is not done"))
            }
        }
    }
}

/// The ending for findings that have been reported already.
pub fn refused(findings: &[Finding]) -> Ending {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    Ending::new(Outcome::Failed, format!("{}; nothing was changed", text::count(errors, "error")))
}

pub fn tally(findings: &[Finding]) -> Ending {
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    let outcome = if errors == 0 { Outcome::Succeeded } else { Outcome::Failed };
    Ending::new(outcome, format!("{}, {}", text::count(errors, "error"), text::count(warnings, "warning")))
}
