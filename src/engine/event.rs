//! The one stream that feeds the wizard, plain text, JSON and the journal.
//!
//! The serialised form is a promise: fields and kinds may be added, never changed.

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum What {
    Started {
        operation: String,
        cluster: String,
        hosts: Vec<String>,
        phases: Vec<String>,
        /// The hosts that a removal or a reset is aimed at.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        targets: Vec<String>,
    },
    /// A step's new status. Each step is announced as pending before any of its graph runs.
    Step {
        #[serde(flatten)]
        id: StepId,
        status: Status,
        /// What changed, the cause of a failure, or the step that blocks this one.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        message: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        failure: Option<Failure>,
    },
    /// What a running step is now doing or waiting for.
    Progress {
        #[serde(flatten)]
        id: StepId,
        message: String,
    },
    /// A line that a command printed.
    Log {
        #[serde(flatten)]
        id: StepId,
        message: String,
    },
    Finding(Finding),
    /// Always the last event of a run.
    Finished {
        status: Outcome,
        message: String,
        /// What the operator can do now, a line each.
        next: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StepId {
    pub host: String,
    pub phase: String,
    pub step: String,
}

impl StepId {
    pub fn new(host: &str, phase: &str, step: &str) -> Self {
        Self { host: host.to_owned(), phase: phase.to_owned(), step: step.to_owned() }
    }
}

impl std::fmt::Display for StepId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{} on {}", self.phase, self.step, self.host)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Pending,
    Running,
    AlreadyDone,
    Changed,
    Failed,
    Blocked,
    /// The run was stopped before this step began, or while it was only waiting.
    Cancelled,
}

impl Status {
    pub fn is_success(self) -> bool {
        matches!(self, Self::AlreadyDone | Self::Changed)
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    Failed,
    Interrupted,
    /// The operator answered no.
    Declined,
    /// There was a question, and nobody to ask.
    Unanswered,
}

/// Why a step failed, and what to do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The finding or diagnosis, where one fits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub cause: String,
    pub fix: String,
    pub evidence: Vec<String>,
}

impl Failure {
    const INTERRUPTED: &str = "interrupted";

    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    /// Ends a step that was only waiting when the operator stopped the run.
    pub fn interrupted() -> Self {
        Self::new("stopped by the operator").id(Self::INTERRUPTED)
    }

    pub fn is_interruption(&self) -> bool {
        self.id.as_deref() == Some(Self::INTERRUPTED)
    }

    pub fn id(mut self, id: &str) -> Self {
        self.id = Some(id.to_owned());
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.fix = fix.into();
        self
    }

    pub fn evidence(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }
}

impl From<Finding> for Failure {
    fn from(finding: Finding) -> Self {
        Self::new(finding.message).id(&finding.id).fix(finding.fix)
    }
}

impl From<crate::ssh::Error> for Failure {
    fn from(error: crate::ssh::Error) -> Self {
        let (id, _, fix) = error.advice();
        Self::new(error.to_string()).id(id).fix(fix)
    }
}

impl What {
    /// Every event passes through here, so no consumer has to think of secrets or escape codes.
    pub(super) fn make_safe(&mut self) {
        let texts: Vec<&mut String> = match self {
            Self::Started { .. } => Vec::new(),
            Self::Step { message, failure: None, .. }
            | Self::Progress { message, .. }
            | Self::Log { message, .. } => {
                vec![message]
            }
            Self::Step { message, failure: Some(Failure { cause, fix, evidence, .. }), .. } => {
                [message, cause, fix].into_iter().chain(evidence).collect()
            }
            Self::Finding(finding) => vec![&mut finding.message, &mut finding.fix],
            Self::Finished { message, next, .. } => std::iter::once(message).chain(next).collect(),
        };
        for each in texts {
            *each = text::safe(each);
        }
    }
}
