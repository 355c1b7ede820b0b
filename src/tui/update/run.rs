//! Keys on the plan, the grid and the log.

use super::{form, jobs};
use crate::ops::{Apply, Operation};
use crate::phases;
use crate::tui::keys::Action;
use crate::tui::state::{App, Body, Dialog, Kind, LogReader, Next, Overlay, Step, Task, Tone};

/// The operation of the run on screen, if that did not finish.
fn shown_unfinished(app: &App) -> Option<Operation> {
    app.run.as_ref().filter(|_| app.step == Step::Run)?.unfinished()
}

pub fn start_or_retry(app: &mut App) {
    jobs::start(app, shown_unfinished(app).map_or(Task::APPLY, Task::Run));
}

pub fn review(app: &mut App, action: Action) {
    let hosts: Vec<&String> =
        app.plan.iter().filter(|_| app.is_checked()).flat_map(|plan| plan.0.keys()).collect();
    match (action, app.plan_cursor.of(&hosts)) {
        (Action::Move(to), _) => app.plan_cursor.go(to, hosts.len()),
        (Action::Accept, Some(&host)) => {
            app.dialogs
                .push(Dialog::new(format!("Plan for {host}"), Kind::Read).body(Body::Plan(host.clone())));
        }
        (Action::Accept, None) => app.say(Tone::Warning, "There is no plan to read."),
        _ => {}
    }
}

pub fn selected_host(app: &App) -> Option<String> {
    app.grid.cursor.of(&app.run.as_ref()?.rows(&app.grid.filter)).map(|(name, _)| (*name).to_owned())
}

pub fn grid(app: &mut App, action: Action) {
    match action {
        Action::Move(to) => {
            let len = app.run.as_ref().map_or(0, |run| run.rows(&app.grid.filter).len());
            app.grid.cursor.go(to, len);
        }
        Action::Timeline => app.grid.timeline = !app.grid.timeline,
        Action::Filter => form::begin_filter(app),
        Action::Cancel => app.grid.filter.clear(),
        // Only an apply can begin at a phase; the others find for themselves where they stopped.
        Action::RetryFrom
            if matches!(shown_unfinished(app), Some(Operation::Remove(_) | Operation::Reset(_))) =>
        {
            start_or_retry(app)
        }
        Action::RetryFrom => offer_phases(app),
        Action::ShowLog => {
            if let Some(host) = selected_host(app) {
                app.overlay = Overlay::Log { host, reader: LogReader::default() };
            }
        }
        _ => {}
    }
}

/// Opens on the phase in which the selected host stopped.
fn offer_phases(app: &mut App) {
    let host = selected_host(app);
    let stopped = app.run.as_ref().zip(host.as_ref()).and_then(|(run, host)| {
        let step = run.hosts[host].foremost().filter(|step| !step.status.is_success())?;
        phases::ORDER.iter().position(|phase| *phase == run.phases[step.phase])
    });
    let mut choices = Vec::new();
    for host in host.map(Some).into_iter().chain([None]) {
        for phase in phases::ORDER {
            let text = format!("{phase:<10} on {}", host.as_deref().unwrap_or("all hosts"));
            choices.push((
                text,
                Next::Start(Task::Run(Operation::Apply(Apply {
                    host: host.clone(),
                    from: Some((*phase).to_owned()),
                }))),
            ));
        }
    }
    let mut dialog =
        Dialog::new("Retry from", Kind::Menu(choices)).text("What the phase depends on is confirmed first.");
    dialog.cursor.at = stopped.unwrap_or(0);
    app.dialogs.push(dialog);
}

pub fn log(app: &mut App, action: Action) {
    let Overlay::Log { host, reader } = &mut app.overlay else { return };
    let log = app.run.as_ref().and_then(|run| run.hosts.get(host)).map(|steps| &steps.log);
    match (action, log) {
        (Action::Cancel, _) | (_, None) => app.overlay = Overlay::None,
        (Action::Move(to), Some(log)) => reader.go(to, log),
        (Action::Follow, Some(log)) => reader.toggle_follow(log),
        (Action::Filter, _) => form::begin_filter(app),
        (Action::NextMatch | Action::PreviousMatch, Some(log)) => {
            let found = reader.find(log, action == Action::NextMatch);
            if !found {
                app.say(Tone::Warning, "No line matches. Press / to search.");
            }
        }
        _ => {}
    }
}
