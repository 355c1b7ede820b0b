//! Messages in; a new state and a list of effects out. Nothing here does I/O.

mod adding;
mod backups;
mod dialog;
mod editor;
mod edits;
mod files;
mod findings;
mod form;
mod hosts;
mod jobs;
mod mouse;
mod operations;
mod outside;
mod run;
mod search;
mod start;
mod typing;

use crossterm::event::{Event, KeyEvent, KeyEventKind};

use super::keys::{self, Action, Context};
use super::state::{
    App, Body, Dialog, Effect, Focus, Input, Kind, Message, Next, Overlay, Purpose, Step, Task, Tone,
};

pub use files::welcome;

pub fn update(app: &mut App, message: Message) {
    match message {
        Message::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => press(app, key),
        Message::Terminal(Event::Paste(text)) => paste(app, &text),
        Message::Terminal(Event::Mouse(mouse)) => {
            edits::settle(app);
            mouse::act(app, mouse);
        }
        Message::Terminal(_) => {}
        Message::Read if app.pending.as_ref().is_some_and(|pending| pending.draft.is_read()) => {
            edits::settle(app)
        }
        Message::Read => {}
        Message::Opened(opened) => files::opened(app, opened),
        Message::Saved(saved) => files::saved(app, saved),
        Message::Event(event) => return jobs::hear(app, event),
        Message::Asked(question) => jobs::asked(app, question),
        Message::Done(surveyed) => {
            edits::settle(app);
            jobs::done(app, surveyed.map(|boxed| *boxed));
        }
        Message::Refreshed(live) => operations::refreshed(app, *live),
        Message::Examined(findings) => operations::examined(app, findings),
        Message::Assessed(assessed) => app.operations.assessed = assessed,
        Message::Completed(candidates) => typing::completed(app, &candidates),
        Message::Finished(Ok(text)) => app.say(Tone::Good, text),
        Message::Finished(Err(why)) => app.say(Tone::Error, why),
        Message::Probed(probe, verdict) => {
            if let Some((_, slot)) = app.probes.iter_mut().find(|(wanted, _)| *wanted == probe) {
                *slot = Some(verdict);
                app.collect_findings();
            }
        }
    }
    if !matches!(app.contexts()[0], Context::Typing | Context::Editor)
        && let Some(question) = app.question.take()
    {
        app.dialogs.push(question.into());
    }
    if app.pending.is_none() {
        jobs::take_in_survey(app);
        start::once_planned(app);
        operations::assess(app);
        plan_probes(app);
    }
    app.follow_field();
}

fn press(app: &mut App, key: KeyEvent) {
    let name = keys::name(key);
    let contexts = app.contexts();
    // Typing does not depend on what the last key is still doing to the files. Moving among rows does.
    let can_overtake = matches!(
        (keys::action(&contexts, &name), contexts[0]),
        (None, Context::Typing | Context::Editor) | (Some(Action::Move(_)), Context::Editor)
    );
    if !can_overtake {
        edits::settle(app);
    }
    app.notice = None;
    let contexts = app.contexts();
    match (keys::action(&contexts, &name), contexts[0]) {
        (Some(Action::GoToStep), _) => match Step::ALL.into_iter().find(|step| step.key() == name) {
            Some(Step::Cluster) if !app.has_cluster => {
                app.say(Tone::Warning, "No running cluster is known. Press c to look for one.")
            }
            step => go_to(app, step.unwrap_or(app.step)),
        },
        (Some(action), _) => act(app, action),
        (None, Context::Typing) => type_with(app, |input| input.key(key)),
        (None, Context::Editor) => editor::key(app, key),
        (None, _) => {}
    }
}

/// Pasted text is never read as keys, which could answer a question by accident.
fn paste(app: &mut App, text: &str) {
    match app.contexts()[0] {
        Context::Editor => return editor::paste(app, text),
        Context::Hosts => {
            edits::settle(app);
            act(app, Action::Add);
        }
        Context::Typing => {}
        _ => return,
    }
    type_with(app, |input| input.insert(text));
}

fn type_with(app: &mut App, change: impl FnOnce(&mut Input)) {
    if let Some(Dialog { kind: Kind::Ask { input, fault, .. }, cursor, .. }) = app.dialogs.last_mut() {
        change(input);
        (*fault, cursor.at) = (None, 0);
    } else if let Some(typing) = &mut app.typing {
        change(&mut typing.input);
        typing::typed(app);
    }
}

fn act(app: &mut App, action: Action) {
    if let Some(why) = app.refusal(action) {
        return app.say(Tone::Warning, why);
    }
    let contexts = app.contexts();
    let asks = matches!(app.dialogs.last(), Some(Dialog { kind: Kind::Ask { .. }, .. }));
    match (action, contexts[0]) {
        (Action::Interrupt, _) => jobs::interrupt(app),
        (Action::Redraw, _) => app.effects.push(Effect::Redraw),
        (Action::Help, Context::Reading) => {}
        (Action::Help, _) => {
            typing::finish(app, Action::Cancel);
            app.dialogs.push(Dialog::new("Keys", Kind::Read).body(Body::Help(contexts)));
        }
        (Action::Search, _) => {
            app.dialogs
                .push(Dialog::new("Find a setting or an action", Kind::ask(Purpose::Search(contexts), "")));
        }
        (Action::Quit, _) => files::quit(app),
        (Action::NextStep | Action::PreviousStep, _) => {
            let steps = app.steps();
            let at = steps.iter().position(|step| *step == app.step).unwrap_or(0);
            let to = if action == Action::NextStep { at + 1 } else { at.saturating_sub(1) };
            go_to(app, steps[to.min(steps.len() - 1)]);
        }
        (Action::NextPane, _) => next_pane(app),
        (Action::Connect, _) => jobs::start(app, Task::Survey),
        (Action::GoToReview, _) => go_to(app, Step::Review),
        (Action::Start, _) => start::start_or_retry(app),
        (Action::Pictures, _) => app.overlay = Overlay::Pictures,
        (Action::EditFile, _) => editor::open_here(app),
        (Action::ExternalEditor, _) => outside::edit_file(app),
        (Action::Shell, _) => outside::open_shell(app),
        (Action::NetworkRequest, _) => outside::offer_network_request(app),
        (Action::Undo | Action::Redo, _) => edits::travel(app, action),
        (Action::Save, _) => files::offer_to_save(app, Next::Nothing),
        (Action::Reload, _) => files::unless_unsaved(app, Next::Open(None)),
        (Action::Fix, _) => findings::fix(app),
        (Action::Complete, _) => typing::complete(app),
        (Action::Delete, Context::Typing) => type_with(app, |input| input.replace("")),
        (_, Context::Typing) if !asks => typing::finish(app, action),
        (_, Context::Form) => form::act(app, action),
        _ if !app.dialogs.is_empty() => dialog::act(app, action),
        (Action::Cancel, Context::Reading) => app.overlay = Overlay::None,
        (_, Context::Editor) => editor::act(app, action),
        (_, Context::Hosts) => hosts::act(app, action),
        (_, Context::Findings) => findings::act(app, action),
        (_, Context::Operations) => operations::act(app, action),
        (_, Context::Review) => run::review(app, action),
        (_, Context::Run) => run::grid(app, action),
        (_, Context::Log) => run::log(app, action),
        _ => {}
    }
}

fn next_pane(app: &mut App) {
    app.focus = match app.focus {
        Focus::Step if app.step == Step::Cluster => Focus::Operations,
        Focus::Step | Focus::Operations if !app.findings.is_empty() => Focus::Findings,
        _ => Focus::Step,
    };
}

fn go_to(app: &mut App, step: Step) {
    let after_run = app.step == Step::Run && step != Step::Run && app.checked.is_none();
    if step != app.step {
        (app.form_cursor.at, app.awaits_plan) = (0, false);
    }
    (app.step, app.focus, app.overlay) = (step, Focus::Step, Overlay::None);
    app.visited.insert(step);
    app.collect_findings();
    let is_untested = step == Step::Sources && !app.is_tested(step) && !app.lacks_source_password();
    if after_run || is_untested || matches!(step, Step::Review | Step::Cluster) {
        jobs::check_again(app);
    }
}

/// Keeps the answers that still apply, and asks for the others.
fn plan_probes(app: &mut App) {
    let wanted = app.wanted_probes();
    if app.probes.iter().map(|(probe, _)| probe).eq(&wanted) {
        return;
    }
    let known =
        |probe: &_| app.probes.iter().find(|(old, _)| old == probe).and_then(|(_, verdict)| verdict.clone());
    app.probes = wanted.into_iter().map(|probe| (probe.clone(), known(&probe))).collect();
    let pending = app.probes.iter().filter(|(_, verdict)| verdict.is_none()).map(|(probe, _)| probe.clone());
    app.effects.push(Effect::Probe(pending.collect()));
    app.collect_findings();
}
