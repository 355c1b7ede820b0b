//! An operation's first and last events, its journal, its findings and its questions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Session;
use crate::artifacts::bundle::Bundle;
use crate::checks::{self, hosts::sites::SiteLog};
use crate::engine::journal::Journal;
use crate::engine::{Outcome, What};
use crate::finding::Finding;
use crate::ops::ending::{Ending, refused};
use crate::ops::review::{is_about_access, review};
use crate::prompt::{Answer, Question};
use crate::spec::Spec;

/// The spec, and the hosts that the operation may change.
pub struct Inputs {
    pub spec: Spec,
    pub scope: BTreeSet<String>,
    pub bundle: Option<Arc<Bundle>>,
    /// What the files showed. It has been reported.
    pub findings: Vec<Finding>,
    /// What else they showed, which waits for the survey.
    pub advice: Vec<Finding>,
    /// Filled by the checks.
    pub sites: SiteLog,
}

impl Inputs {
    /// For a part of an operation that concerns only these hosts.
    pub fn narrowed(&self, spec: &Spec, scope: &BTreeSet<String>) -> Self {
        let (spec, scope, bundle) = (spec.clone(), scope.clone(), self.bundle.clone());
        Self { spec, scope, bundle, findings: Vec::new(), advice: Vec::new(), sites: SiteLog::default() }
    }
}

impl Session {
    /// Runs `work` as a whole operation, with its events written beside the inventory.
    pub async fn journalled<F>(&self, operation: &str, work: impl FnOnce(Self) -> F) -> Outcome
    where
        F: Future<Output = Result<Ending, Ending>>,
    {
        let dir = self.workspace.dir();
        match Journal::create(dir, operation) {
            Ok(journal) => {
                let session = Self { reporter: self.reporter.with_journal(journal), ..self.clone() };
                session.end(Box::pin(work(session.clone())).await)
            }
            Err(error) => {
                let message =
                    format!("cannot write {}: {error}", crate::engine::journal::state_dir(dir).display());
                let fix = "make the inventory's directory writable: the journal and the kubeconfig go there";
                self.end(Err(self.refusal(&[Finding::error("journal-unwritable", message).fix(fix)])))
            }
        }
    }

    /// Reads the files and announces the operation. No host is contacted while the files have an error.
    pub fn begin(&self, operation: &str, phases: &[&str]) -> Result<Inputs, Vec<Finding>> {
        self.begin_on(operation, phases, |_| Vec::new()).inspect(|inputs| self.report(&inputs.advice))
    }

    /// `targets` picks, from the hosts that `--limit` leaves, what a resumed run would have to name.
    pub fn begin_on(
        &self,
        operation: &str,
        phases: &[&str],
        targets: impl FnOnce(&BTreeSet<String>) -> Vec<String>,
    ) -> Result<Inputs, Vec<Finding>> {
        let mut review = review(&self.workspace, &self.options);
        if self.options.only_hosts_matter
            && review.spec.as_ref().is_some_and(|spec| spec.control_planes().next().is_some())
        {
            review.findings.retain(|finding| finding.is_error() && is_about_access(finding));
        }
        if review
            .findings
            .iter()
            .all(|finding| !finding.is_error() || checks::cluster::depends_on_cluster(finding))
        {
            review.findings.retain(|finding| !finding.is_error());
        }
        review.findings.retain(|finding| !checks::cluster::is_for_new_cluster(finding));
        let in_files = review.spec.as_ref().and_then(|spec| spec.supply.bundle.as_deref());
        let bundle = self.options.bundle.as_deref().or(in_files).map(Bundle::open).transpose();
        review.findings.extend(bundle.as_ref().err().cloned());
        let hosts = review.spec.iter().flat_map(|spec| &spec.hosts).map(|host| host.name.clone());
        self.reporter.emit(What::Started {
            operation: operation.to_owned(),
            cluster: review.spec.as_ref().map(|spec| spec.name.clone()).unwrap_or_default(),
            hosts: hosts.collect(),
            phases: phases.iter().map(|phase| (*phase).to_owned()).collect(),
            targets: targets(&review.scope),
        });
        let goes_on = review.spec.is_some() && !crate::finding::any_error(&review.findings);
        let advice =
            review.findings.extract_if(.., |it| goes_on && checks::cluster::depends_on_builder(it)).collect();
        self.report(&review.findings);
        match review.spec {
            Some(mut spec) if goes_on => {
                spec.waived.extend(self.options.waive.iter().cloned());
                let bundle = bundle.unwrap_or_default().map(Arc::new);
                Ok(Inputs {
                    spec,
                    bundle,
                    scope: review.scope,
                    findings: review.findings,
                    advice,
                    sites: SiteLog::default(),
                })
            }
            _ => Err(review.findings),
        }
    }

    pub fn end(&self, result: Result<Ending, Ending>) -> Outcome {
        let (Ok(ending) | Err(ending)) = result;
        self.reporter.emit(What::Finished {
            status: ending.outcome,
            message: ending.message,
            next: ending.next,
        });
        ending.outcome
    }

    pub fn report(&self, findings: &[Finding]) {
        findings.iter().for_each(|finding| self.reporter.finding(finding.clone()));
    }

    /// Reports `findings`, and ends the operation because of them.
    pub fn refusal(&self, findings: &[Finding]) -> Ending {
        self.report(findings);
        refused(findings)
    }

    pub async fn confirm(&self, question: Question) -> Result<(), Ending> {
        let unanswered = match &question {
            Question::Attest { title, details, flag, .. } => {
                let message = format!("--yes does not answer this, so nothing was changed: {title}");
                let ending = details.iter().fold(Ending::new(Outcome::Unanswered, message), Ending::next);
                ending.next(format!("if the answer is yes, run again with {flag}"))
            }
            _ => Ending::new(Outcome::Unanswered, "this needs a confirmation, and there is no terminal")
                .next("read the plan with --dry-run, then run again with --yes"),
        };
        match self.stop.run_until_cancelled(self.connections.prompter.ask(question)).await {
            Some(Answer::Yes) => Ok(()),
            Some(Answer::Nobody) => Err(unanswered),
            Some(_) => Err(Ending::new(Outcome::Declined, "not confirmed; nothing was changed")),
            None => Err(Ending::interrupted()),
        }
    }

    /// For work that changes nothing, and so may be dropped at any moment.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Ending> {
        self.stop.run_until_cancelled(work).await.ok_or_else(Ending::interrupted)
    }
}
