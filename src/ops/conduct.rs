//! The frame around an operation: its first and last events, its journal, and its questions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Job, review};
use crate::artifacts::bundle::Bundle;
use crate::engine::journal::Journal;
use crate::engine::{Outcome, Summary, What};
use crate::finding::Finding;
use crate::prompt::{Answer, Question};
use crate::spec::Spec;
use crate::{checks, text};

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

/// The spec, and the hosts that the operation may change.
pub struct Subject {
    pub spec: Spec,
    pub scope: BTreeSet<String>,
    pub bundle: Option<Arc<Bundle>>,
    /// What the files showed. It has been reported.
    pub findings: Vec<Finding>,
}

impl Job {
    /// Runs `work` as a whole operation, with its events written beside the inventory.
    pub(super) async fn journalled<F>(&self, operation: &str, work: impl FnOnce(Self) -> F) -> Outcome
    where
        F: Future<Output = Result<Ending, Ending>>,
    {
        let dir = self.workspace.dir();
        match Journal::create(dir, operation) {
            Ok(journal) => {
                let job = Self { reporter: self.reporter.with_journal(journal), ..self.clone() };
                job.end(Box::pin(work(job.clone())).await)
            }
            Err(error) => {
                let message =
                    format!("cannot write {}: {error}", crate::engine::journal::state_dir(dir).display());
                let fix = "make the inventory's folder writable: the journal and the kubeconfig go there";
                self.end(Err(self.refusal(&[Finding::error("journal-unwritable", message).fix(fix)])))
            }
        }
    }

    /// Reads the files and announces the operation. No host is contacted while the files have an error.
    pub(super) fn begin(&self, operation: &str, phases: &[&str]) -> Result<Subject, Vec<Finding>> {
        let mut review = review(&self.workspace, &self.options);
        if review
            .findings
            .iter()
            .all(|finding| !finding.is_error() || checks::cluster::depends_on_cluster(finding))
        {
            review.findings.retain(|finding| !finding.is_error());
        }
        let bundle = self.options.bundle.as_deref().map(Bundle::open).transpose();
        review.findings.extend(bundle.as_ref().err().cloned());
        let hosts = review.spec.iter().flat_map(|spec| &spec.hosts).map(|host| host.name.clone());
        self.reporter.emit(What::Started {
            operation: operation.to_owned(),
            cluster: review.spec.as_ref().map(|spec| spec.name.clone()).unwrap_or_default(),
            hosts: hosts.collect(),
            phases: phases.iter().map(|phase| (*phase).to_owned()).collect(),
        });
        self.report(&review.findings);
        match review.spec {
            Some(spec) if !crate::finding::any_error(&review.findings) => {
                let bundle = bundle.unwrap_or_default().map(Arc::new);
                Ok(Subject { spec, bundle, scope: review.scope, findings: review.findings })
            }
            _ => Err(review.findings),
        }
    }

    pub(super) fn end(&self, result: Result<Ending, Ending>) -> Outcome {
        let (Ok(ending) | Err(ending)) = result;
        self.reporter.emit(What::Finished {
            status: ending.outcome,
            message: ending.message,
            next: ending.next,
        });
        ending.outcome
    }

    pub(super) fn report(&self, findings: &[Finding]) {
        findings.iter().for_each(|finding| self.reporter.finding(finding.clone()));
    }

    /// Reports `findings`, and ends the operation because of them.
    pub(super) fn refusal(&self, findings: &[Finding]) -> Ending {
        self.report(findings);
        refused(findings)
    }

    pub(super) async fn confirm(&self, question: Question) -> Result<(), Ending> {
        match self.stop.run_until_cancelled(self.session.prompter.ask(question)).await {
            Some(Answer::Yes) => Ok(()),
            Some(Answer::Nobody) => {
                Err(Ending::new(Outcome::Unanswered, "this needs a confirmation, and there is no terminal")
                    .next("read `keelwright plan`, then run again with --yes"))
            }
            Some(_) => Err(Ending::new(Outcome::Declined, "not confirmed; nothing was changed")),
            None => Err(Ending::interrupted()),
        }
    }

    /// For work that changes nothing, and so may be dropped at any moment.
    pub(super) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        self.stop.run_until_cancelled(work).await.ok_or_else(Ending::interrupted)
    }
}

/// The ending for findings that have been reported already.
pub fn refused(findings: &[Finding]) -> Ending {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    Ending::new(Outcome::Failed, format!("{}; nothing was changed", text::count(errors, "error")))
}
