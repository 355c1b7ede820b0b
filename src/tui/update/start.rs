//! From `r` to a run, with one question on the way.

use super::jobs;
use crate::ops::Operation;
use crate::prompt::Question;
use crate::text;
use crate::tui::keys::Context;
use crate::tui::state::{App, Body, Dialog, Effect, Kind, Next, Step, Task};

/// The operation of the run on screen, if that did not finish.
pub fn shown_unfinished(app: &App) -> Option<Operation> {
    app.run.as_ref().filter(|_| app.step == Step::Run)?.unfinished()
}

pub fn start_or_retry(app: &mut App) {
    if let Some(host) = app.host_to_retry().filter(|_| app.is_running()).map(str::to_owned) {
        if let Some(job) = app.job.as_mut().filter(|job| !job.retries.contains(&host)) {
            job.retries.push(host.clone());
        }
        return app.effects.push(Effect::Retry(host));
    }
    let task = shown_unfinished(app).map_or(Task::APPLY, Task::Run);
    let has_plan = app.is_checked() && app.plan.is_some() && app.step != Step::Run;
    // With nothing to save and no plan to show, the run's own question is the one.
    if task != Task::APPLY
        || app.document.locked().is_some()
        || !(has_plan || app.is_surveying() || app.document.is_unsaved())
    {
        return jobs::start(app, task);
    }
    app.may_connect = true;
    if !has_plan {
        app.checked = None;
    }
    super::go_to(app, Step::Review);
    app.awaits_plan = true;
}

/// Asks the run's question, with the changes to save, as soon as there is a plan for the files as they are.
pub fn once_planned(app: &mut App) {
    if !app.awaits_plan || app.job.is_some() || !app.contexts().contains(&Context::Wizard) {
        return;
    }
    app.awaits_plan = false;
    let Some(plan) = app.plan.as_ref().filter(|_| app.is_checked() && app.blockers().is_empty()) else {
        return;
    };
    let [Question::Confirm { title, details }] = &plan.questions[..] else {
        return jobs::start(app, Task::APPLY);
    };
    let start = Next::Approve(plan.questions.clone());
    let (next, diff) = match app.document.is_unsaved() {
        true => (Next::Save(Box::new(start)), app.document.workspace().diff()),
        false => (start, String::new()),
    };
    let body = Body::Start { details: details.iter().map(|line| text::safe(line)).collect(), diff };
    app.dialogs.push(Dialog::new(text::safe(title), Kind::Confirm(next)).body(body));
}
