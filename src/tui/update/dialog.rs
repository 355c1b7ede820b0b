//! Keys in dialogs, and what follows from an answer.

use super::{adding, backups, editor, files, form, hosts, jobs, operations, search};
use crate::prompt::Answer;
use crate::secret::Secret;
use crate::spec::local_file;
use crate::tui::keys::Action;
use crate::tui::state::{App, Dialog, Effect, Kind, Next, Purpose, Task};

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
        (Action::Accept | Action::Move(_), Kind::Ask { input, purpose: Purpose::Search(contexts), .. }) => {
            let hits = crate::tui::state::search::hits(app, contexts, &input.text());
            match (action, dialog.cursor.of(&hits)) {
                (Action::Move(to), _) => dialog.cursor.go(to, hits.len()),
                (_, Some(hit)) => return search::choose(app, hit.clone()),
                (_, None) => {}
            }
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
            return form::entry(app, entries, selected, action);
        }
        _ => {}
    }
    app.dialogs.push(dialog);
}

pub fn cancel(app: &mut App, dialog: &Dialog) {
    if dialog.is_question() {
        jobs::answer(app, Answer::No);
    } else if !app.document.is_open() && app.dialogs.is_empty() {
        files::leave(app);
    }
}

pub fn follow(app: &mut App, next: Next) {
    match next {
        Next::Nothing => {}
        Next::Agree => jobs::answer(app, Answer::Yes),
        Next::Open(path) => app.effects.push(Effect::Open(path)),
        Next::AskForInventory => {
            let dialog = Dialog::new("Open an inventory", Kind::ask(Purpose::Inventory, ""));
            app.dialogs.push(dialog.text("The path of its file or directory."));
        }
        Next::Save(next) => {
            app.after_save = Some(*next);
            app.effects.push(Effect::Save);
        }
        Next::Start(task) => jobs::start(app, task),
        Next::Approve(questions) => {
            app.approved = questions;
            jobs::start(app, Task::APPLY);
        }
        Next::UpgradeTo(release) => operations::upgrade_to(app, &release),
        Next::Ask(question) => backups::ask(app, question),
        Next::Show(step) => super::go_to(app, step),
        Next::Launch(program) => app.effects.push(Effect::Launch(program)),
        Next::Write { path, text } => app.effects.push(Effect::Write { path, text }),
        Next::Forget(names) => hosts::forget(app, &names),
        Next::EditFile(path) => editor::open(app, &path, 1),
        Next::Quit => files::leave(app),
    }
}

fn answer(app: &mut App, purpose: &Purpose, typed: String) -> Result<(), String> {
    match purpose {
        Purpose::Secret => jobs::answer(app, Answer::Secret(Secret::new(typed))),
        Purpose::Word(word) if typed.trim() == word => jobs::answer(app, Answer::Yes),
        Purpose::Word(word) => return Err(format!("That is not {word}.")),
        Purpose::VaultPassword => files::unlock(app, Secret::new(typed)),
        Purpose::Backup(question) => backups::answer(app, question.clone(), &typed)?,
        _ if typed.trim().is_empty() => return Err("Type something, or press esc.".to_owned()),
        Purpose::Inventory => follow(app, Next::Open(Some(local_file::locate(typed.trim(), "".as_ref())))),
        Purpose::AddHosts => adding::add(app, typed)?,
        Purpose::Rename(from) => hosts::rename(app, from, typed.trim())?,
        Purpose::Search(_) => {}
    }
    Ok(())
}
