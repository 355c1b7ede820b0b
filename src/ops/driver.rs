//! The one driver of every operation that changes hosts: lock, survey, guards, plan, questions, steps.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::ending::{Ending, refused, tally};
use super::procedure::{Locks, Procedure};
use super::review::waive;
use super::session::{Inputs, Lock, Unreachable, place};
use super::{Remove, Session};
use crate::artifacts::Artifact;
use crate::checks::cluster;
use crate::checks::hosts::sites::SiteCheck;
use crate::engine::{self, Change, Graph, Outcome, StepId, Summary};
use crate::facts::Survey;
use crate::finding::{self, Finding};
use crate::phases::PREFLIGHT;
use crate::prompt::Question;
use crate::spec::Host;
use crate::steps::{Plan, Run};
use crate::text;

/// What a further plan of the same operation is surveyed and carried out with.
#[derive(Clone, Copy)]
pub(super) struct Locked<'a> {
    pub session: &'a Session,
    pub inputs: &'a Inputs,
    pub lock: &'a Lock,
}

pub(super) struct Completed<Observed> {
    pub run: Arc<Run>,
    pub observed: Observed,
    pub summary: Summary,
    pub seconds: u64,
}

impl<Observed> Completed<Observed> {
    fn after(mut self, first: Self) -> Self {
        self.summary.statuses.extend(first.summary.statuses);
        Self { seconds: first.seconds + self.seconds, ..self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct PlannedChange {
    #[serde(flatten)]
    pub id: StepId,
    #[serde(flatten)]
    pub change: Change,
}

pub struct Preview {
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
    /// Host by host, each in the order of the phases. Empty while there is an error.
    pub changes: Vec<PlannedChange>,
    /// What a run would ask before its first change.
    pub questions: Vec<Question>,
    pub sites: Vec<SiteCheck>,
    /// Absent if the files have an error, as no host is contacted then.
    pub survey: Option<Survey>,
}

/// `name` is what the first event calls it.
pub(super) async fn preview<P: Procedure>(procedure: &P, session: &Session, name: &str) -> Preview {
    let mut session = session.clone();
    procedure.adjust(&mut session.options);
    let (mut changes, mut survey) = (Vec::new(), None);
    let (mut findings, mut questions, mut sites) = (Vec::new(), Vec::new(), Vec::new());
    let looking = async {
        let inputs = match begin(procedure, &session, name, &[PREFLIGHT]) {
            Ok(inputs) => inputs,
            Err(errors) => return findings.extend(errors),
        };
        findings.clone_from(&inputs.findings);
        let run = session.run(session.survey(&inputs.spec).await, &inputs, None);
        let planned = check_and_plan(procedure, &session, &run, &inputs, &mut findings).await;
        (survey, sites) = (Some(run.survey.clone()), inputs.sites.take());
        let Some((observed, plan)) = planned else { return };
        // Without a bundle, the checks have asked the sites.
        let lacks = |(_, artifact): &(String, Artifact)| inputs.bundle.as_ref()?.file(artifact).err();
        let missing = plan.downloads.iter().filter_map(lacks).collect();
        if record(&session, &mut findings, place(missing, run.spec())) {
            changes = list_changes(&run, &plan.graph, P::PHASES);
            questions = procedure.questions(&run, &observed, &changes);
        }
    };
    let looked = session.unless_stopped(looking).await;
    let findings = finding::group(findings);
    Preview {
        outcome: session.end(looked.map(|()| tally(&findings))),
        findings,
        changes,
        questions,
        sites,
        survey,
    }
}

pub(super) async fn run<P: Procedure>(procedure: &P, session: &Session) -> Outcome {
    let work = |mut session: Session| async move {
        procedure.adjust(&mut session.options);
        let inputs = begin(procedure, &session, P::NAME, P::PHASES).map_err(|findings| refused(&findings))?;
        let (unreachable, lock, survey) = Box::pin(open::<P>(&mut session, &inputs)).await?;
        let once = |survey: Survey| {
            let run = session.run(survey, &inputs, lock.as_ref());
            Box::pin(carry_out(procedure, &session, run, &inputs, lock.as_ref()))
        };
        let again =
            async || once(survey_for::<P>(&session, &inputs, lock.as_ref(), &unreachable).await?).await;
        let result = match async { once(survey?).await }.await {
            Ok(first) if procedure.runs_again(&first.observed) => match Box::pin(again()).await {
                Ok(second) => Ok(second.after(first)),
                Err(ending) => Err(ending.of_second_part()),
            },
            result => result,
        };
        if let Some(lock) = lock {
            lock.release().await;
        }
        Ok(procedure.conclude(&session, result?).await)
    };
    session.journalled(&P::NAME.replace(' ', "-"), work).await
}

/// Logs in, locks and surveys. A lock has to be released even if the survey was interrupted.
async fn open<P: Procedure>(
    session: &mut Session,
    inputs: &Inputs,
) -> Result<(Unreachable, Option<Lock>, Result<Survey, Ending>), Ending> {
    let mut unreachable;
    (unreachable, session.options.spared) = match P::JOINS {
        true => session.unless_stopped(session.connect_sparing_workers(inputs)).await?,
        false => (session.unless_stopped(session.connect_to(&inputs.spec.hosts)).await?, None),
    };
    loop {
        // The lock comes first, so that no other run can change what the survey saw.
        let counts = |host: &&Host| P::LOCKS != Locks::Answering || !unreachable.contains_key(&host.name);
        let majority = inputs.spec.control_planes().filter(counts).count() / 2 + 1;
        let taking = Lock::take(session, P::NAME, inputs, &unreachable, majority);
        let lock = session.unless_stopped(taking).await?.map_err(|finding| session.refusal(&[finding]))?;
        let survey = survey_for::<P>(session, inputs, lock.as_ref(), &unreachable).await;
        let is_needed = |old: &mut BTreeSet<String>| {
            survey.as_ref().is_ok_and(|it| !it.can_do_without(old, &inputs.scope))
        };
        let Some(old) = session.options.spared.take_if(is_needed) else {
            return Ok((unreachable, lock, survey));
        };
        if let Some(lock) = lock {
            lock.release().await;
        }
        let old: Vec<Host> =
            inputs.spec.hosts.iter().filter(|host| old.contains(&host.name)).cloned().collect();
        unreachable.extend(session.unless_stopped(session.connect_to(&old)).await?);
    }
}

async fn survey_for<P: Procedure>(
    session: &Session,
    inputs: &Inputs,
    lock: Option<&Lock>,
    unreachable: &Unreachable,
) -> Result<Survey, Ending> {
    let unreachable = unreachable.clone();
    match lock {
        Some(lock) => {
            session.unless_stopped(session.survey_under_lock(inputs, lock, P::CLUSTER, unreachable)).await
        }
        None => session.unless_stopped(session.examine(&inputs.spec, unreachable)).await,
    }
}

fn begin<P: Procedure>(
    procedure: &P,
    session: &Session,
    name: &str,
    phases: &[&str],
) -> Result<Inputs, Vec<Finding>> {
    let inputs = session.begin_on(name, phases, |scope| procedure.targets(scope))?;
    if P::LOCKS != Locks::Limited && session.options.limit.is_some() {
        let finding = match P::NAME {
            Remove::NAME => Finding::error(
                "remove-with-limit",
                "remove takes its hosts by name, and may have to update the others",
            ),
            name => Finding::error("limit-unusable", format!("{name} is of a whole cluster")),
        };
        let findings = vec![finding.fix("leave out --limit")];
        session.report(&findings);
        return Err(findings);
    }
    Ok(inputs)
}

/// The findings that the survey alone gives.
pub(super) fn guard<P: Procedure>(procedure: &P, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let mut findings = cluster::preconditions(survey, P::CLUSTER);
    if !finding::any_error(&findings) {
        findings.extend(procedure.guards(survey, scope));
    }
    findings
}

/// Reports `new` and adds them to `findings`. False if there is now an error.
fn record(session: &Session, findings: &mut Vec<Finding>, new: Vec<Finding>) -> bool {
    let new = finding::group(new);
    session.report(&new);
    findings.extend(new);
    !finding::any_error(findings)
}

/// `None` if `findings` has gained an error.
async fn check_and_plan<P: Procedure>(
    procedure: &P,
    session: &Session,
    run: &Arc<Run>,
    inputs: &Inputs,
    findings: &mut Vec<Finding>,
) -> Option<(P::Observed, Plan)> {
    let advice = inputs.advice.iter().filter_map(|finding| cluster::fit_advice(&run.survey, finding.clone()));
    record(session, findings, advice.filter(|_| P::TAKES_ADVICE).collect());
    // With the wrong machine or no cluster behind the survey, whatever else it shows would mislead.
    if !record(session, findings, cluster::preconditions(&run.survey, P::CLUSTER)) {
        return None;
    }
    let guards = finding::group(procedure.guards(&run.survey, &inputs.scope));
    findings.extend(Box::pin(procedure.check(session, run, inputs, guards)).await);
    if finding::any_error(findings) {
        return None;
    }
    let observed = match Box::pin(procedure.observe(session, run)).await {
        Ok(observed) => observed,
        Err(finding) => {
            record(session, findings, vec![finding]);
            return None;
        }
    };
    findings.extend(Box::pin(procedure.check_observed(session, inputs, &observed)).await);
    if finding::any_error(findings) {
        return None;
    }
    let mut plan = procedure.plan(run, &observed);
    check_plan(session, run, &mut plan, findings).then_some((observed, plan))
}

/// Moves the plan's findings to `findings`. False if there is now an error.
pub(super) fn check_plan(session: &Session, run: &Run, plan: &mut Plan, findings: &mut Vec<Finding>) -> bool {
    let mut found = waive(std::mem::take(&mut plan.findings), run.spec(), &session.options);
    found.extend(
        plan.graph.validate().err().map(|why| {
            Finding::error("plan-invalid", why).fix("this is a bug in Keelwright; please report it")
        }),
    );
    record(session, findings, found)
}

/// Without a lock, which too few control planes answered for, it only looks for the reason.
async fn carry_out<P: Procedure>(
    procedure: &P,
    session: &Session,
    run: Arc<Run>,
    inputs: &Inputs,
    lock: Option<&Lock>,
) -> Result<Completed<P::Observed>, Ending> {
    let (began, mut findings) = (Instant::now(), Vec::new());
    let planned =
        session.unless_stopped(check_and_plan(procedure, session, &run, inputs, &mut findings)).await?;
    let (observed, plan) = planned.ok_or_else(|| refused(&findings))?;
    let lock = lock.ok_or_else(|| session.refusal(&[Lock::no_majority()]))?;
    session.unless_stopped(session.download(&run, &plan)).await??;
    let changes = list_changes(&run, &plan.graph, P::PHASES);
    let before_questions = began.elapsed();
    let overwriting = overwrite_question(&changes).filter(|_| !session.options.overwrite_edits);
    for question in overwriting.into_iter().chain(procedure.questions(&run, &observed, &changes)) {
        session.confirm(question).await?;
    }

    let began = Instant::now();
    let locked = Locked { session, inputs, lock };
    let summary = locked.run_steps(plan.graph).await?;
    session.report(procedure.clean_up(&run, &observed, &summary).await.as_slice());
    if !summary.succeeded() {
        return Err(procedure.unfinished(&summary));
    }
    Box::pin(procedure.carry_on(locked, &observed)).await?;
    Ok(Completed { run, observed, summary, seconds: (before_questions + began.elapsed()).as_secs() })
}

impl Locked<'_> {
    /// Losing the lock ends every wait, as the operator's stop does.
    pub async fn run_steps(self, graph: Graph) -> Result<Summary, Ending> {
        let Self { session, lock, .. } = self;
        let stop = session.stop.child_token();
        let steps = engine::run(graph, session.options.width(), &session.reporter, &stop, &session.retries);
        let watch = async {
            lock.fence.closed.cancelled().await;
            stop.cancel();
            std::future::pending().await
        };
        let summary = tokio::select! {
            summary = steps => summary,
            never = watch => never,
        };
        if lock.fence.closed.is_cancelled() && !summary.succeeded() {
            let lost = Lock::lost_finding();
            session.report(std::slice::from_ref(&lost));
            return Err(Ending::new(Outcome::Failed, lost.message).next(lost.fix));
        }
        Ok(summary)
    }
}

pub(super) fn list_changes(run: &Run, graph: &Graph, phases: &[&str]) -> Vec<PlannedChange> {
    let mut changes: Vec<PlannedChange> = graph
        .changes()
        .map(|(id, change)| PlannedChange { id: id.clone(), change: change.clone() })
        .collect();
    changes.sort_by_cached_key(|PlannedChange { id, .. }| {
        let host = run.spec().hosts.iter().position(|host| host.name == id.host);
        (host, id.host.clone(), phases.iter().position(|phase| *phase == id.phase))
    });
    changes
}

/// Somebody has to see the difference, so `--yes` does not answer it.
pub(super) fn overwrite_question(changes: &[PlannedChange]) -> Option<Question> {
    let edited: Vec<&PlannedChange> = changes.iter().filter(|it| it.change.overwrites_edit).collect();
    let mut details = Vec::new();
    for PlannedChange { id, change } in &edited {
        details.push(format!("{}: {}", id.host, change.summary));
        details.extend(change.diff.iter().flat_map(|diff| diff.lines()).map(str::to_owned));
    }
    (!edited.is_empty()).then(|| Question::Attest {
        title: format!("Discard the edits in {}?", text::count(edited.len(), "file")),
        details,
        word: "discard".to_owned(),
        flag: "--overwrite-edits",
    })
}
