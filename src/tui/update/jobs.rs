//! Starting and stopping a job, and what it reports.

use std::sync::Arc;

use super::{dialog, edits, files, go_to, hosts, operations, run, typing};
use crate::engine::{Event, Outcome, Status, What};
use crate::finding::{Finding, any_error};
use crate::ops::{Operation, Remove};
use crate::prompt::{Answer, Question};
use crate::text;
use crate::tui::keys::{Action, Context};
use crate::tui::state::{
    App, Dialog, Effect, Ending, Focus, Job, Kind, Live, Next, Overlay, Run, Step, Surveyed, Task, Tone,
};

const INTERRUPTED: u8 = 130;

pub fn start(app: &mut App, task: Task) {
    if app.is_running() {
        return app.say(Tone::Warning, "A run is under way.");
    }
    if files::ask_for_vault_password(app) {
        return;
    }
    if task.changes_hosts() && app.document.is_unsaved() {
        return files::offer_to_save(app, Next::Start(task));
    }
    app.may_connect = true;
    if task.changes_hosts() {
        (app.step, app.focus, app.overlay) = (Step::Run, Focus::Step, Overlay::None);
    }
    if app.job.is_some() {
        app.queued = Some(task);
        return;
    }
    if let Task::Run(operation) = &task {
        let run = app.run.as_ref().map(Run::again).unwrap_or_default();
        app.run = Some(Run { started_here: Some(operation.clone()), ..run });
        (app.grid, app.notice) = Default::default();
        // The cluster will know these hosts by the names that they have now.
        app.table.added.clear();
    } else {
        app.survey = Run::default();
        // Asking again is how the operator says that DNS or the network has been mended.
        app.probes.clear();
    }
    let reading = app.document.reading().clone();
    app.job = Some(Job { task: task.clone(), reading, stopping: false, retries: Vec::new(), asked_at: None });
    app.effects.push(Effect::Start(task));
}

/// If the operator has let us connect, and the last check is out of date.
pub fn check_again(app: &mut App) {
    let in_hand = app
        .job
        .as_ref()
        .is_some_and(|job| job.task == Task::Survey && Arc::ptr_eq(&job.reading, app.document.reading()));
    let possible =
        !app.is_running() && !any_error(app.document.findings()) && !app.document.spec().hosts.is_empty();
    if app.may_connect && possible && !app.is_checked() && !in_hand && app.queued.is_none() {
        start(app, Task::Survey);
    }
}

/// Writes a survey's news into the files, as soon as they are not under the operator's hands.
pub fn take_in_survey(app: &mut App) {
    if !app.fresh_survey || app.job.is_some() || !app.contexts().contains(&Context::Wizard) {
        return;
    }
    app.fresh_survey = false;
    let was_checked = app.is_checked();
    hosts::fill_in(app);
    if was_checked || app.step == Step::Review {
        check_again(app);
    }
}

/// A question that the operator has just answered, word for word, is not asked twice.
pub fn asked(app: &mut App, question: Question) {
    if app.is_running() && app.approved.contains(&question) {
        return app.effects.push(Effect::Answer(Answer::Yes));
    }
    if let Some(job) = &mut app.job {
        job.asked_at = Some(app.now);
    }
    app.question = Some(question);
}

pub fn answer(app: &mut App, answer: Answer) {
    let asked_at = app.job.as_mut().and_then(|job| job.asked_at.take());
    if let (true, Some(run), Some(asked_at)) = (app.is_running(), &mut app.run, asked_at) {
        run.discount(app.now.duration_since(asked_at));
    }
    app.effects.push(Effect::Answer(answer));
}

pub fn interrupt(app: &mut App) {
    let running = app.is_running();
    match &mut app.job {
        Some(job) if job.stopping && running => app.effects.push(Effect::Quit(INTERRUPTED)),
        Some(job) if !job.stopping => {
            job.stopping = true;
            (app.queued, app.awaits_plan) = (None, false);
            app.effects.push(Effect::Stop);
            drop_questions(app);
        }
        _ if matches!(app.dialogs.last(), Some(Dialog { kind: Kind::Unsaved(Next::Quit), .. })) => {
            app.effects.push(Effect::Quit(INTERRUPTED));
        }
        _ => {
            typing::finish(app, Action::Cancel);
            app.dialogs.clear();
            if app.document.is_unsaved() {
                files::quit(app);
            } else {
                app.effects.push(Effect::Quit(INTERRUPTED));
            }
        }
    }
}

fn drop_questions(app: &mut App) {
    app.question = None;
    app.dialogs.retain(|dialog| !dialog.is_question());
}

pub fn hear(app: &mut App, event: Event) {
    if let (What::Finding(finding), Some(job)) = (&event.what, &app.job)
        && job.task == Task::Survey
        && is_of_hosts(finding, job)
        && app.found_in.as_ref().is_none_or(|found_in| Arc::ptr_eq(found_in, &job.reading))
        && !app.host_findings.iter().any(|known| known.id == finding.id)
    {
        app.host_findings.push(finding.clone());
        app.collect_findings();
    }
    if !app.is_running() {
        return app.survey.take(event);
    }
    let mut is_retry = false;
    if let (What::Step { id, status: Status::Pending, .. }, Some(job)) = (&event.what, &mut app.job) {
        is_retry = job.retries.contains(&id.host);
        job.retries.retain(|host| *host != id.host);
    }
    let failure = matches!(event.what, What::Step { status: Status::Failed, .. });
    app.notice.take_if(|_| failure);
    let selected = (failure || is_retry).then(|| run::selected_host(app)).flatten();
    let Some(run) = &mut app.run else { return };
    let first = failure && run.hosts.values().all(|host| host.status() != Status::Failed);
    run.take(event);
    // Failures move to the top. The first takes the cursor with it; later ones leave it on its host.
    if let Some(selected) = selected {
        let rows = run.rows(&app.grid.filter);
        app.grid.cursor.at = rows.iter().position(|(name, _)| !first && *name == selected).unwrap_or(0);
    }
}

/// A job repeats the files' own findings, which the wizard has already and keeps current.
fn is_of_hosts(finding: &Finding, job: &Job) -> bool {
    !job.reading
        .findings
        .iter()
        .any(|known| known.id == finding.id && text::safe(&known.message) == finding.message)
}

pub fn done(app: &mut App, surveyed: Option<Surveyed>) {
    let Some(job) = app.job.take() else { return };
    drop_questions(app);
    let run = match &mut app.run {
        Some(run) if job.task.changes_hosts() => run,
        _ => &mut app.survey,
    };
    if run.ending.is_none() {
        let outcome = if job.stopping { Outcome::Interrupted } else { Outcome::Failed };
        run.end(Ending { outcome, message: "the run ended without a result".to_owned(), next: Vec::new() });
    }
    let outcome = run.outcome();
    if !matches!(job.task, Task::Preview(_)) {
        app.host_findings =
            run.findings.iter().filter(|finding| is_of_hosts(finding, &job)).cloned().collect();
        app.examined = None;
        (app.checked, app.plan, app.found_in) = (None, None, (!job.stopping).then(|| job.reading.clone()));
    }
    match (job.task, surveyed) {
        (Task::Survey | Task::Preview(_), _) if job.stopping => {
            app.say(Tone::Warning, "The check was stopped.")
        }
        (Task::Survey, None) => app.checked = Some(job.reading),
        (Task::Survey, Some(Surveyed { live, plan, sites })) => {
            (app.live, app.plan, app.sites, app.checked) = (live, plan, sites, Some(job.reading));
            app.fresh_survey = true;
            follow_the_cluster(app);
        }
        (Task::Preview(operation), surveyed) => {
            operations::previewed(app, operation, surveyed.and_then(|it| it.plan))
        }
        (Task::Run(operation), _) => {
            ran(app, &operation, outcome);
            if !job.retries.is_empty() && outcome == Some(Outcome::Failed) && !job.stopping {
                app.queued = Some(Task::Run(operation));
            }
        }
    }
    edits::changed(app);
    if let Some(task) = app.queued.take() {
        dialog::follow(app, Next::Start(task));
    }
}

/// Shows a cluster that has just been found, unless the operator is busy elsewhere, and leaves one that has gone.
fn follow_the_cluster(app: &mut App) {
    let is_there =
        app.live.down.is_some() || app.live.cluster.as_ref().is_some_and(|cluster| cluster.in_service);
    let is_silent = |name: &String| app.live.hosts.get(name).is_none_or(|seen| seen.hostname.is_empty());
    if !is_there && app.document.spec().control_planes().any(|host| is_silent(&host.name)) {
        return;
    }
    let was_there = std::mem::replace(&mut app.has_cluster, is_there);
    let is_idle = app.contexts().contains(&Context::Wizard) && app.table.added.is_empty();
    match app.step {
        Step::Hosts if is_there && !was_there && is_idle => go_to(app, Step::Cluster),
        Step::Cluster if !is_there => {
            (app.step, app.focus) = (Step::Hosts, Focus::Step);
            app.say(Tone::Warning, "These hosts no longer hold a working cluster.");
        }
        _ => {}
    }
}

fn ran(app: &mut App, operation: &Operation, outcome: Option<Outcome>) {
    (app.notice, app.approved) = Default::default();
    app.exit_status = match outcome {
        Some(Outcome::Failed) => 1,
        Some(Outcome::Interrupted) => INTERRUPTED,
        _ => 0,
    };
    if outcome != Some(Outcome::Declined) {
        app.live = Live::default();
        app.operations.assessed.clear();
        // It has saved edits of its own.
        if matches!(operation, Operation::Adopt(_)) {
            app.effects.push(Effect::Open(None));
        }
    }
    if outcome != Some(Outcome::Succeeded) {
        return;
    }
    (app.proposal, app.host_findings) = (None, Vec::new());
    app.has_cluster = !matches!(operation, Operation::Reset(_));
    if let Operation::Remove(Remove { hosts: gone, .. }) = operation {
        typing::finish(app, Action::Cancel);
        app.overlay = Overlay::None;
        hosts::forget(app, gone);
        edits::settle(app);
        if app.document.is_unsaved() {
            files::offer_to_save(app, Next::Nothing);
        }
    }
}
