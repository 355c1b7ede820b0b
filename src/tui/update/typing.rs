//! The line being typed: a value, which is tried on the files at each key, or a filter.

use std::sync::Arc;

use super::{edits, form};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{
    App, Change, Dialog, Effect, Input, Kind, Overlay, Purpose, Reading, Step, Subject, Tone, Typed, Typing,
};

pub fn begin(app: &mut App, subject: Subject) {
    let input = Input::new(subject.initial_text());
    app.typing = Some(Typing {
        input,
        what: Typed::Value { subject, before: app.document.reading().clone(), fault: None },
    });
}

pub fn begin_filter(app: &mut App) {
    app.typing = Some(Typing { input: Input::default(), what: Typed::Filter });
    typed(app);
}

/// After each change to the line being typed.
pub fn typed(app: &mut App) {
    let Some(Typing { input, what }) = &mut app.typing else { return };
    match what {
        Typed::Filter => {
            let text = input.text();
            filter(app, text);
        }
        // Each beginning of a secret would be masked wherever it stands.
        Typed::Value { subject, fault, .. } if subject.is_masked() => *fault = None,
        Typed::Value { .. } => try_out(app),
    }
}

fn try_out(app: &mut App) {
    let Some(Typing { input, what: Typed::Value { subject, before, .. } }) = &app.typing else { return };
    let (before, now) = (before.clone(), app.document.reading().clone());
    let (subject, text) = (subject.clone(), input.text());
    app.document.restore(before.clone());
    let edits = subject.edits(&app.document, &text);
    // The last value that fitted stays on the screen until this one has been read.
    app.document.restore(now);
    let misfit = edits.as_ref().err().cloned();
    edits::begin(app, &before, Change::Edits(edits.unwrap_or_default()), |app, result| {
        if let Some(Typing { what: Typed::Value { fault, .. }, .. }) = &mut app.typing {
            *fault = misfit.or(result.err());
        }
        app.collect_findings();
    });
}

fn filter(app: &mut App, text: String) {
    match (&mut app.overlay, app.step) {
        (Overlay::Log { host, reader }, _) => {
            (reader.search, reader.found) = (text, None);
            if let Some(steps) = app.run.as_ref().and_then(|run| run.hosts.get(host)) {
                reader.find(steps.log_for(reader), false);
            }
        }
        (_, Step::Run) => (app.grid.filter, app.grid.cursor.at) = (text, 0),
        _ => (app.table.filter, app.table.cursor.at) = (text, 0),
    }
}

pub fn finish(app: &mut App, action: Action) {
    let is_masked =
        |typing: &Typing| matches!(&typing.what, Typed::Value { subject, .. } if subject.is_masked());
    if action != Action::Cancel && app.typing.as_ref().is_some_and(is_masked) {
        try_out(app);
    }
    edits::settle(app);
    let Some(typing) = app.typing.take() else { return };
    match (&typing.what, action) {
        (Typed::Filter, Action::Cancel) => filter(app, String::new()),
        (Typed::Filter, _) => {}
        (Typed::Value { before, .. }, Action::Cancel) => {
            app.document.restore(before.clone());
            app.collect_findings();
        }
        (Typed::Value { fault: Some(_), .. }, _) => {
            app.say(Tone::Error, "Correct the value, or press esc to keep the old one.");
            app.typing = Some(typing);
            return;
        }
        (Typed::Value { subject, before, .. }, _) => keep(app, subject, before),
    }
    if let Action::Move(_) = action {
        super::act(app, action);
    }
}

fn keep(app: &mut App, subject: &Subject, before: &Arc<Reading>) {
    if !Arc::ptr_eq(before, app.document.reading()) {
        app.document.remember(before.workspace.clone());
        edits::changed(app);
        form::decided(app, subject.setting());
    }
}

/// Tab. Names are at hand, and files have to be looked for.
pub fn complete(app: &mut App) {
    let (typed, base) = match (app.dialogs.last(), &app.typing) {
        (Some(Dialog { kind: Kind::Ask { input, purpose: Purpose::AddHosts, .. }, .. }), _) => {
            let text = input.text();
            let (head, word) = text.split_at(text.rfind([' ', ',', '\n', '@', '=']).map_or(0, |at| at + 1));
            let names = app.ssh_aliases.iter().filter(|alias| alias.starts_with(word));
            return completed(app, &names.map(|alias| format!("{head}{alias}")).collect::<Vec<_>>());
        }
        (Some(Dialog { kind: Kind::Ask { input, .. }, .. }), _) => (input.text(), Default::default()),
        (_, Some(Typing { input, what: Typed::Value { subject, .. } })) => {
            (input.text(), app.base_of(subject.setting()).to_owned())
        }
        _ => return,
    };
    app.effects.push(Effect::Complete { typed, base });
}

/// Types what all candidates share, and lists them if there are several.
pub fn completed(app: &mut App, candidates: &[String]) {
    let Some(first) = candidates.first() else { return app.say(Tone::Warning, "Nothing begins like this.") };
    let differs = |(at, c): &(usize, char)| {
        !candidates.iter().all(|other| other.get(*at..).is_some_and(|rest| rest.starts_with(*c)))
    };
    let shared = &first[..first.char_indices().find(differs).map_or(first.len(), |(at, _)| at)];
    super::type_with(app, |input| input.replace(shared));
    if candidates.len() > 1 {
        let start = shared.rfind(['/', ' ', ',', '\n']).map_or(0, |at| at + 1);
        app.say(Tone::Note, text::inert(&text::list(candidates.iter().map(|candidate| &candidate[start..]))));
    }
}
