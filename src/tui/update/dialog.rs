//! Keys in dialogs, and what follows from an answer.

use super::{editor, files, hosts, jobs};
use crate::prompt::Answer;
use crate::secret::Secret;
use crate::tui::keys::Action;
use crate::tui::state::{App, Dialog, Effect, Entries, Kind, Next, Purpose, Step};

pub fn act(app: &mut App, action: Action) {
    let Some(mut dialog) = app.dialogs.pop() else { return };
    match (action, &mut dialog.kind) {
        (Action::Cancel, _) => return cancel(app, &dialog),
        (Action::Yes, Kind::Confirm(next)) | (Action::Discard, Kind::Unsaved(next)) => {
            return follow(app, next.clone());
        }
        (Action::Yes, Kind::Unsaved(next)) => return follow(app, Next::Save(Box::new(next.clone()))),
        (Action::Accept, Kind::Menu(choices)) => {
            return follow(app, dialog.cursor.of(choices).map_or(Next::Nothing, |(_, next)| next.clone()));
        }
        (Action::Accept, Kind::Ask { input, purpose, fault }) => match answer(app, purpose, input.text()) {
            Ok(()) => return,
            Err(why) => *fault = Some(why),
        },
        (Action::Move(to), Kind::Menu(choices)) => dialog.cursor.go(to, choices.len()),
        (Action::Move(to), Kind::Entries(entries)) => dialog.cursor.go(to, entries.list(&app.document).len()),
        (Action::Move(to), _) => dialog.scroll.go(to),
        (_, Kind::Entries(entries)) => {
            let entries = entries.clone();
            let selected = dialog.cursor.of(&entries.list(&app.document)).map(|(entry, _)| entry.clone());
            app.dialogs.push(dialog);
            return entry(app, &entries, selected, action);
        }
        _ => {}
    }
    app.dialogs.push(dialog);
}

pub fn cancel(app: &mut App, dialog: &Dialog) {
    if dialog.is_question() {
        app.effects.push(Effect::Answer(Answer::No));
    } else if !app.document.is_open() && app.dialogs.is_empty() {
        files::leave(app);
    }
}

pub fn follow(app: &mut App, next: Next) {
    match next {
        Next::Nothing => {}
        Next::Agree => app.effects.push(Effect::Answer(Answer::Yes)),
        Next::Open(path) => app.effects.push(Effect::Open(path)),
        Next::AskForInventory => {
            let dialog = Dialog::new("Open an inventory", Kind::ask(Purpose::Inventory, ""));
            app.dialogs.push(dialog.text("The path of its file or folder."));
        }
        Next::Save(next) => {
            app.after_save = Some(*next);
            app.effects.push(Effect::Save);
        }
        Next::Start(task) => jobs::start(app, task),
        Next::ShowRun => super::go_to(app, Step::Run),
        Next::Forget(names) => hosts::forget(app, &names),
        Next::EditFile(path) => editor::open(app, &path, 1),
        Next::Quit => files::leave(app),
    }
}

fn answer(app: &mut App, purpose: &Purpose, typed: String) -> Result<(), String> {
    match purpose {
        Purpose::Secret => app.effects.push(Effect::Answer(Answer::Secret(Secret::new(typed)))),
        Purpose::Word(word) if typed.trim() == word => app.effects.push(Effect::Answer(Answer::Yes)),
        Purpose::Word(word) => return Err(format!("That is not {word}.")),
        Purpose::VaultPassword => files::unlock(app, Secret::new(typed)),
        _ if typed.trim().is_empty() => return Err("Type something, or press esc.".to_owned()),
        Purpose::Inventory => follow(app, Next::Open(Some(typed.trim().into()))),
        Purpose::AddHosts => hosts::add(app, &typed)?,
        Purpose::Rename(from) => hosts::rename(app, from, typed.trim())?,
        Purpose::Entry(old) => {
            if let Some(Kind::Entries(entries)) = app.dialogs.last().map(|dialog| &dialog.kind) {
                replace(app, &entries.clone(), old.as_deref(), Some(typed.trim()))?;
            }
        }
    }
    Ok(())
}

pub fn entry(app: &mut App, entries: &Entries, selected: Option<String>, action: Action) {
    if action == Action::Delete {
        let deleted = replace(app, entries, selected.as_deref(), None);
        return files::report(app, deleted);
    }
    let old = selected.filter(|_| action == Action::Accept);
    let title = if old.is_some() { "Edit the entry" } else { "New entry" };
    let kind = Kind::ask(Purpose::Entry(old.clone()), &old.unwrap_or_default());
    app.dialogs.push(Dialog::new(title, kind).text(entries.example()));
}

fn replace(app: &mut App, entries: &Entries, old: Option<&str>, new: Option<&str>) -> Result<(), String> {
    let edits = entries.replace(&app.document, old, new)?;
    super::form::touch(app, entries.setting);
    files::edit(app, &edits)
}
