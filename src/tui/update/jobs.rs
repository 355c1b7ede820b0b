//! Starting and stopping a job, and what it reports.

use super::{dialog, files, form, hosts, run};
use crate::engine::{Event, Outcome, Status, What};
use crate::finding::{Finding, any_error};
use crate::ops::{Operation, Remove};
use crate::text;
use crate::tui::keys::{Action, Context};
use crate::tui::state::{
    App, Dialog, Effect, Ending, Focus, Job, Kind, Live, Next, Overlay, Plan, Run, Step, Task, Tone,
};

const INTERRUPTED: u8 = 130;

pub fn start(app: &mut App, task: Task) {
    if app.is_running() {
        return app.say(Tone::Warning, "A run is under way.");
    }
    if files::ask_for_vault_password(app) {
        return;
    }
    if task != Task::Survey && app.document.is_unsaved() {
        return files::offer_to_save(app, Next::Start(task));
    }
    app.may_connect = true;
    if task != Task::Survey {
        (app.step, app.focus, app.overlay) = (Step::Run, Focus::Step, Overlay::None);
    }
    if app.job.is_some() {
        app.queued = Some(task);
        return;
    }
    if task == Task::Survey {
        app.survey = Run::default();
        // Asking again is how the operator says that DNS or the network has been mended.
        app.probes.clear();
    } else {
        app.run = Some(app.run.as_ref().map(Run::again).unwrap_or_default());
        (app.grid, app.notice) = Default::default();
        // The cluster will know these hosts by the names that they have now.
        app.table.added.clear();
    }
    app.job = Some(Job { task: task.clone(), reading: app.document.reading().clone(), stopping: false });
    app.effects.push(Effect::Start(task));
}

/// If the operator has let us connect, and the last check is out of date.
pub fn check_again(app: &mut App) {
    let in_hand =
        app.job.as_ref().is_some_and(|job| std::sync::Arc::ptr_eq(&job.reading, app.document.reading()));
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

pub fn interrupt(app: &mut App) {
    let running = app.is_running();
    match &mut app.job {
        Some(job) if job.stopping && running => app.effects.push(Effect::Quit(INTERRUPTED)),
        Some(job) if !job.stopping => {
            job.stopping = true;
            app.queued = None;
            app.effects.push(Effect::Stop);
            drop_questions(app);
        }
        _ if matches!(app.dialogs.last(), Some(Dialog { kind: Kind::Unsaved(Next::Quit), .. })) => {
            app.effects.push(Effect::Quit(INTERRUPTED));
        }
        _ => {
            form::finish(app, Action::Cancel);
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
        && !app.host_findings.iter().any(|known| known.id == finding.id)
    {
        app.host_findings.push(finding.clone());
        app.collect_findings();
    }
    if !app.is_running() {
        return app.survey.take(event);
    }
    let failure = matches!(event.what, What::Step { status: Status::Failed, .. });
    let selected = failure.then(|| run::selected_host(app)).flatten();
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

pub fn done(app: &mut App, surveyed: Option<(Live, Option<Plan>)>) {
    let Some(job) = app.job.take() else { return };
    drop_questions(app);
    let run = match &mut app.run {
        Some(run) if job.task != Task::Survey => run,
        _ => &mut app.survey,
    };
    if run.ending.is_none() {
        let outcome = if job.stopping { Outcome::Interrupted } else { Outcome::Failed };
        run.end(Ending { outcome, message: "the run ended without a result".to_owned(), next: Vec::new() });
    }
    let outcome = run.outcome();
    let succeeded = outcome == Some(Outcome::Succeeded);
    app.host_findings = run.findings.iter().filter(|finding| is_of_hosts(finding, &job)).cloned().collect();
    (app.checked, app.plan) = (None, None);
    match (job.task, surveyed) {
        (Task::Survey, _) if job.stopping => app.say(Tone::Warning, "The check was stopped."),
        (Task::Survey, None) => app.checked = Some(job.reading),
        (Task::Survey, Some((live, plan))) => {
            (app.live, app.plan, app.checked) = (live, plan, Some(job.reading));
            app.fresh_survey = true;
        }
        (task, _) => {
            app.notice = None;
            app.exit_status = match outcome {
                Some(Outcome::Failed) => 1,
                Some(Outcome::Interrupted) => INTERRUPTED,
                _ => 0,
            };
            if outcome != Some(Outcome::Declined) {
                app.live = Live::default();
            }
            if succeeded {
                (app.proposal, app.host_findings) = (None, Vec::new());
            }
            if let (Task::Run(Operation::Remove(Remove { hosts: gone, .. })), true) = (task, succeeded) {
                form::finish(app, Action::Cancel);
                app.overlay = Overlay::None;
                hosts::forget(app, &gone);
                if app.document.is_unsaved() {
                    files::offer_to_save(app, Next::Nothing);
                }
            }
        }
    }
    files::changed(app);
    if let Some(task) = app.queued.take() {
        dialog::follow(app, Next::Start(task));
    }
}
