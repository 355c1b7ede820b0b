//! Forms, and the line being typed: a field, which is validated at each key, or a filter.

use std::sync::Arc;

use super::{dialog, editor, files};
use crate::spec::{Field, Setting};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{App, Cursor, Dialog, Entries, Input, Kind, Overlay, Step, Tone, Typed, Typing};

pub fn cursor(app: &mut App) -> &mut Cursor {
    app.dialogs.last_mut().map_or(&mut app.form_cursor, |dialog| &mut dialog.cursor)
}

pub fn act(app: &mut App, action: Action) {
    let fields = app.fields();
    let Some(field) = cursor(app).of(&fields).cloned() else { return };
    let choices = field.setting.kind.choices();
    match action {
        Action::Move(to) => cursor(app).go(to, fields.len()),
        Action::Cancel => drop(app.dialogs.pop()),
        Action::Delete if field.value.is_none() => app.say(Tone::Note, "This field has its default already."),
        Action::Delete => set(app, &field, ""),
        Action::Accept | Action::Right | Action::Left if !choices.is_empty() => {
            let stride = if action == Action::Left { choices.len() - 1 } else { 1 };
            let now = choices.iter().position(|choice| *choice == field.effective());
            set(app, &field, choices[now.map_or(0, |now| (now + stride) % choices.len())]);
        }
        Action::Accept => {
            let hosts = app.dialogs.iter().filter_map(Dialog::host).map(str::to_owned).collect();
            open(app, field, hosts);
        }
        _ => {}
    }
}

/// Opens whichever editor suits the field: a list, a line, or the file itself.
pub fn open(app: &mut App, field: Field, hosts: Vec<String>) {
    let entries = Entries { setting: field.setting, hosts };
    let unsuited = entries.fields(&app.document).into_iter().find(|field| !Entries::suit(field));
    match unsuited {
        None => {
            let of = if entries.hosts.is_empty() {
                String::new()
            } else {
                format!(" of {}", text::list(&entries.hosts))
            };
            let is_empty = entries.list(&app.document).is_empty();
            app.dialogs
                .push(Dialog::new(format!("{}{of}", field.setting.label), Kind::Entries(entries.clone())));
            if is_empty {
                dialog::entry(app, &entries, None, Action::Add);
            }
        }
        Some(other) if other.secret => {
            app.say(Tone::Warning, "This value is secret; change it with ansible-vault.")
        }
        Some(Field { place: Some(place), value: Some(value), .. }) if value.starts_with(['{', '[']) => {
            app.dialogs.clear();
            editor::open(app, &place.file, place.line);
        }
        Some(_) => {
            let input = Input::new(field.value.as_deref().unwrap_or_default());
            let what =
                Typed::Field { field: Box::new(field), before: app.document.reading().clone(), fault: None };
            app.typing = Some(Typing { input, what });
        }
    }
}

/// The operator has decided this setting: what was proposed for it or found about it is out of date.
pub fn touch(app: &mut App, setting: &'static Setting) {
    app.host_findings.retain(|finding| finding.setting != Some(setting.name));
    if let Some(proposal) = &mut app.proposal {
        proposal.leave_alone(setting);
    }
}

fn set(app: &mut App, field: &Field, typed: &str) {
    touch(app, field.setting);
    let result = field.parse(typed).and_then(|edit| files::edit(app, &[edit]));
    files::report(app, result);
}

pub fn begin_filter(app: &mut App) {
    app.typing = Some(Typing { input: Input::default(), what: Typed::Filter });
    typed(app);
}

/// After each change to the line being typed.
pub fn typed(app: &mut App) {
    let Some(mut typing) = app.typing.take() else { return };
    let text = typing.input.text();
    match &mut typing.what {
        Typed::Filter => filter(app, text),
        Typed::Field { field, before, fault } => {
            app.document.restore(before.clone());
            let same = text == field.value.as_deref().unwrap_or_default();
            let edit = if same { Ok(None) } else { field.parse(&text).map(Some) };
            *fault = edit.and_then(|edit| files::try_out(app, edit.as_slice())).err();
            app.collect_findings();
        }
    }
    app.typing = Some(typing);
}

fn filter(app: &mut App, text: String) {
    match (&mut app.overlay, app.step) {
        (Overlay::Log { host, reader }, _) => {
            (reader.search, reader.found) = (text, None);
            if let Some(steps) = app.run.as_ref().and_then(|run| run.hosts.get(host)) {
                reader.find(&steps.log, false);
            }
        }
        (_, Step::Run) => (app.grid.filter, app.grid.cursor.at) = (text, 0),
        _ => (app.table.filter, app.table.cursor.at) = (text, 0),
    }
}

pub fn finish(app: &mut App, action: Action) {
    let Some(typing) = app.typing.take() else { return };
    match (&typing.what, action) {
        (Typed::Filter, Action::Cancel) => filter(app, String::new()),
        (Typed::Filter, _) => {}
        (Typed::Field { before, .. }, Action::Cancel) => {
            app.document.restore(before.clone());
            app.collect_findings();
        }
        (Typed::Field { fault: Some(_), .. }, _) => {
            app.say(Tone::Error, "Correct the value, or press esc to keep the old one.");
            app.typing = Some(typing);
            return;
        }
        (Typed::Field { field, before, .. }, _) if !Arc::ptr_eq(before, app.document.reading()) => {
            app.document.remember(before.workspace.clone());
            touch(app, field.setting);
            files::changed(app);
        }
        (Typed::Field { .. }, _) => {}
    }
    if let Action::Move(_) = action {
        super::act(app, action);
    }
}
