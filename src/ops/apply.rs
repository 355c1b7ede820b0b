//! Install, scale-out and retry are this one operation: bring the hosts to what the inventory says.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::conduct::{Ending, Subject, refused};
use super::lock::Lock;
use super::settle::Settled;
use super::{Job, Options, preflight};
use crate::engine::{self, Change, Impact, Outcome, Status, StepId, Summary, journal};
use crate::facts::Survey;
use crate::finding::{self, Finding};
use crate::phases::{self, ORDER, PREFLIGHT, Plan, Run};
use crate::prompt::Question;
use crate::text;

pub(super) async fn make_plan(run: &Arc<Run>, options: &Options) -> Plan {
    let mut plan = Plan::default();
    phases::cleanup::plan(run, &mut plan);
    phases::prepare::plan(run, &mut plan);
    phases::prepare::import::plan(run, &mut plan).await;
    phases::etcd::plan(run, &mut plan);
    phases::endpoint::plan(run, &mut plan);
    phases::foreign::plan(run, &mut plan);
    phases::bootstrap::plan(run, &mut plan);
    phases::token::plan(run, &mut plan);
    phases::join::plan(run, &mut plan);
    phases::reconfigure::plan(run, &mut plan);
    let load_balancer = phases::addons::plan(run, &mut plan).await;
    phases::verify::plan(run, &mut plan);
    phases::verify::load_balancer::plan(run, &mut plan, load_balancer);
    plan.findings = super::review::waive(std::mem::take(&mut plan.findings), run.spec(), options);
    plan.findings.extend(options.from.iter().flat_map(|from| skipped_work(&plan.graph, from)));
    plan.findings = finding::group(std::mem::take(&mut plan.findings));
    plan
}

/// Starting from a phase first confirms what it depends on. A token is always made afresh.
fn skipped_work(graph: &engine::Graph, from: &str) -> Vec<Finding> {
    let earlier = ORDER.iter().take_while(|phase| **phase != from).filter(|phase| **phase != phases::TOKEN);
    let undone = |phase: &&str| {
        graph
            .changes()
            .filter(|(id, change)| id.phase == *phase && change.impact != Impact::Cleanup)
            .collect::<Vec<_>>()
    };
    let Some(work) = earlier.map(undone).find(|work| !work.is_empty()) else { return Vec::new() };
    let (id, change) = work[0];
    let message = format!("{from} depends on {}, which still has to {}", id.phase, change.summary);
    vec![
        Finding::error("phase-not-done", message)
            .fix(format!("start from {}", id.phase))
            .hosts(work.iter().map(|(id, _)| &id.host)),
    ]
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedChange {
    #[serde(flatten)]
    pub id: StepId,
    #[serde(flatten)]
    pub change: Change,
}

pub struct Planned {
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
    /// Host by host, each in the order of the phases. Empty while there is an error.
    pub changes: Vec<PlannedChange>,
    pub survey: Option<Survey>,
}

/// What [`apply`] would change.
pub async fn plan(job: &Job) -> Planned {
    let (findings, changes, survey) = match job.begin("plan", &[PREFLIGHT]) {
        Err(findings) => (findings, Vec::new(), None),
        Ok(subject) => match job.unless_stopped(job.look(&subject)).await {
            Ok((findings, run, plan)) => {
                (findings, plan.map(|plan| listed(&run, &plan)).unwrap_or_default(), Some(run.survey.clone()))
            }
            Err(ending) => {
                return Planned {
                    outcome: job.end(Err(ending)),
                    findings: subject.findings,
                    changes: Vec::new(),
                    survey: None,
                };
            }
        },
    };
    Planned { outcome: job.end(Ok(preflight::tally(&findings))), findings, changes, survey }
}

fn listed(run: &Run, plan: &Plan) -> Vec<PlannedChange> {
    let mut changes: Vec<PlannedChange> = plan
        .graph
        .changes()
        .map(|(id, change)| PlannedChange { id: id.clone(), change: change.clone() })
        .collect();
    changes.sort_by_cached_key(|PlannedChange { id, .. }| {
        (
            run.spec().hosts.iter().position(|host| host.name == id.host),
            ORDER.iter().position(|phase| *phase == id.phase),
        )
    });
    changes
}

pub async fn apply(job: &Job) -> Outcome {
    let work =
        |job: Job| async move { job.under_lock("apply", &ORDER, |settled| locked(&job, settled)).await };
    job.journalled("apply", work).await
}

async fn locked(job: &Job, Settled { subject, survey, fence }: Settled) -> Result<Ending, Ending> {
    let began = Instant::now();
    job.refuse_on_error(&survey, &subject).await?;
    let fence = fence.ok_or_else(|| job.refusal(&[Lock::no_majority()]))?;
    let run = job.run(survey, &subject, Some(&fence));
    let plan = job.unless_stopped(make_plan(&run, &job.options)).await?;
    job.report(&plan.findings);
    if finding::any_error(&plan.findings) {
        return Err(refused(&plan.findings));
    }
    job.unless_stopped(job.download(&run, &plan)).await??;
    if let Some(question) = question(&run, &plan) {
        job.confirm(question).await?;
    }

    let summary = engine::run(plan.graph, job.options.width(), &job.reporter, &job.stop).await;
    let api_exists = run.survey.live().is_some()
        || summary.statuses.iter().any(|(id, s)| id.phase == phases::BOOTSTRAP && s.is_success());
    if api_exists {
        tidy(job, &run).await;
    }
    if !summary.succeeded() {
        return Err(Ending::of_unfinished(&summary, "`keelwright apply`"));
    }
    Ok(success(&run, &summary, began))
}

/// Names every restart and cleanup; the rest is counted.
fn question(run: &Run, plan: &Plan) -> Option<Question> {
    let changes = listed(run, plan);
    let mut hosts: Vec<&str> = changes.iter().map(|change| change.id.host.as_str()).collect();
    hosts.dedup();
    let (spec, new) = (run.spec(), text::list(&run.newcomers));
    let title = match (run.survey.live(), run.newcomers.len()) {
        _ if changes.is_empty() => return None,
        (None, _) => format!("Create cluster {} (Kubernetes {}) on {new}?", spec.name, spec.version),
        (Some(_), 0) => format!("Change cluster {} on {}?", spec.name, text::list(&hosts)),
        (Some(_), _) => format!("Add {new} to cluster {}?", spec.name),
    };
    let weighty = changes.iter().filter(|planned| planned.change.impact != Impact::Safe);
    let mut details: Vec<String> =
        weighty.map(|planned| format!("{}: {}", planned.id.host, planned.change.summary)).collect();
    details.push(format!(
        "{} on {} in all",
        text::count(changes.len(), "change"),
        text::count(hosts.len(), "host")
    ));
    Some(Question::Confirm { title, details })
}

/// Revokes our tokens and removes test objects, those of a run that died included.
async fn tidy(job: &Job, run: &Run) {
    let kube = run.kube.impatient();
    let (revoked, swept) = tokio::join!(phases::token::revoke(&kube), phases::verify::network::sweep(&kube));
    if let Some(error) = revoked.err().or(swept.err()) {
        let message = format!("this run's join token or test pods may be left in the cluster: {error}");
        job.report(&[Finding::warning("tidy-failed", message)
            .fix("the next apply removes them; the token expires within an hour")]);
    }
}

fn success(run: &Run, summary: &Summary, began: Instant) -> Ending {
    let spec = run.spec();
    let verified = summary.statuses.iter().filter(|(id, _)| id.step == phases::step::NODE_READY).count();
    let nodes = match spec.nodes().count() {
        all if all == verified => text::count(all, "node"),
        all => format!("{verified} of {all} nodes"),
    };
    let work = match summary.count(Status::Changed) {
        0 => "nothing needed changing".to_owned(),
        steps => format!("{} changed", text::count(steps, "step")),
    };
    let message =
        format!("cluster {} works: {nodes} verified, {work}, {} s", spec.name, began.elapsed().as_secs());
    let kubeconfig = phases::verify::kubeconfig::path(run);
    let kubeconfig = std::path::absolute(&kubeconfig).unwrap_or(kubeconfig).display().to_string();
    let export = format!("export KUBECONFIG={}", shlex::try_quote(&kubeconfig).unwrap_or_default());
    Ending::new(Outcome::Succeeded, message).next(export).next("kubectl get nodes")
}

impl Job {
    /// The run's links start nothing once `fence` is cancelled.
    pub(super) fn run(
        &self,
        survey: Survey,
        subject: &Subject,
        fence: Option<&CancellationToken>,
    ) -> Arc<Run> {
        let scope = phases::Scope {
            hosts: subject.scope.clone(),
            bundle: subject.bundle.clone(),
            verify_all: self.options.from.is_some(),
            state_dir: journal::state_dir(self.workspace.dir()),
        };
        Run::new(survey, scope, |host| {
            let link = self.session.pool.link(host);
            fence.map_or_else(|| link.clone(), |fence| link.fenced(fence.clone()))
        })
    }
}
