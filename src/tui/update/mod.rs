//! Messages in; a new state and a list of effects out. Nothing here does I/O.

mod dialog;
mod editor;
mod files;
mod findings;
mod form;
mod hosts;
mod jobs;
mod mouse;
mod run;

use crossterm::event::{Event, KeyEvent, KeyEventKind};

use super::keys::{self, Action, Context};
use super::state::{App, Body, Dialog, Effect, Focus, Input, Kind, Message, Next, Overlay, Step, Task, Tone};

pub use files::welcome;

pub fn update(app: &mut App, message: Message) {
    match message {
        Message::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => press(app, key),
        Message::Terminal(Event::Paste(text)) => paste(app, &text),
        Message::Terminal(Event::Mouse(mouse)) => mouse::act(app, mouse),
        Message::Terminal(_) => {}
        Message::Opened(opened) => files::opened(app, opened),
        Message::Saved(saved) => files::saved(app, saved),
        Message::Event(event) => return jobs::hear(app, event),
        Message::Asked(question) => app.question = Some(question),
        Message::Done(surveyed) => jobs::done(app, surveyed),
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
    jobs::take_in_survey(app);
    plan_probes(app);
}

fn press(app: &mut App, key: KeyEvent) {
    app.notice = None;
    let (contexts, name) = (app.contexts(), keys::name(key));
    match (keys::action(&contexts, &name), contexts[0]) {
        (Some(Action::GoToStep), _) => {
            go_to(app, Step::ALL[name.parse::<usize>().map_or(0, |digit| digit - 1)])
        }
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
        Context::Hosts => act(app, Action::Add),
        Context::Typing => {}
        _ => return,
    }
    type_with(app, |input| input.insert(text));
}

fn type_with(app: &mut App, change: impl FnOnce(&mut Input)) {
    if let Some(Kind::Ask { input, fault, .. }) = app.dialogs.last_mut().map(|dialog| &mut dialog.kind) {
        change(input);
        *fault = None;
    } else if let Some(typing) = &mut app.typing {
        change(&mut typing.input);
        form::typed(app);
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
            form::finish(app, Action::Cancel);
            app.dialogs.push(Dialog::new("Keys", Kind::Read).body(Body::Help(contexts)));
        }
        (Action::Quit, _) => files::quit(app),
        (Action::NextStep, _) => go_to(app, Step::ALL[(app.step as usize + 1).min(Step::ALL.len() - 1)]),
        (Action::PreviousStep, _) => go_to(app, Step::ALL[(app.step as usize).saturating_sub(1)]),
        (Action::NextPane, _) => {
            app.focus = if app.focus == Focus::Step { Focus::Findings } else { Focus::Step }
        }
        (Action::Connect, _) => jobs::start(app, Task::Survey),
        (Action::Start, _) => run::start_or_retry(app),
        (Action::Pictures, _) => app.overlay = Overlay::Pictures,
        (Action::EditFile, _) => editor::open_here(app),
        (Action::Undo | Action::Redo, _) => files::travel(app, action),
        (Action::Save, _) => files::offer_to_save(app, Next::Nothing),
        (Action::Reload, _) => files::unless_unsaved(app, Next::Open(None)),
        (Action::Fix, _) => findings::fix(app),
        (Action::Delete, Context::Typing) => type_with(app, |input| *input = Input::default()),
        (_, Context::Typing) if !asks => form::finish(app, action),
        (_, Context::Form) => form::act(app, action),
        _ if !app.dialogs.is_empty() => dialog::act(app, action),
        (Action::Cancel, Context::Reading) => app.overlay = Overlay::None,
        (_, Context::Editor) => editor::act(app, action),
        (_, Context::Hosts) => hosts::act(app, action),
        (_, Context::Findings) => findings::act(app, action),
        (_, Context::Review) => run::review(app, action),
        (_, Context::Run) => run::grid(app, action),
        (_, Context::Log) => run::log(app, action),
        _ => {}
    }
}

fn go_to(app: &mut App, step: Step) {
    let after_run = app.step == Step::Run && step != Step::Run && app.checked.is_none();
    if step != app.step {
        app.form_cursor.at = 0;
    }
    (app.step, app.focus, app.overlay) = (step, Focus::Step, Overlay::None);
    app.collect_findings();
    if after_run || step == Step::Review {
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
