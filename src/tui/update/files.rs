//! Opening, saving and leaving the inventory.

use std::path::PathBuf;

use super::edits::changed;
use super::{go_to, jobs};
use crate::engine::Outcome;
use crate::finding::Finding;
use crate::secret::Secret;
use crate::text;
use crate::tui::state::{
    App, Body, Dialog, Effect, Kind, Next, Opened, Overlay, Proposal, Purpose, Run, Step, Task, Tone,
};

/// Offers an inventory that was found in the folder, but that nobody named.
pub fn welcome(app: &mut App, found: PathBuf) {
    let choices = vec![
        (format!("Open {}", found.display()), Next::Open(Some(found))),
        ("Open another inventory…".to_owned(), Next::AskForInventory),
        ("Quit".to_owned(), Next::Quit),
    ];
    app.dialogs.push(Dialog::new("This directory has an inventory", Kind::Menu(choices)));
}

pub fn opened(app: &mut App, opened: Result<Opened, Vec<Finding>>) {
    let Opened { workspace, is_new, last_run } = match opened {
        Ok(opened) => opened,
        Err(findings) => {
            let why = findings.into_iter().map(|finding| text::safe(&finding.message)).collect();
            let dialog = Dialog::new("Open an inventory", Kind::ask(Purpose::Inventory, ""));
            return app.dialogs.push(dialog.body(Body::Text(why)));
        }
    };
    app.document.open(workspace, is_new);
    if is_new {
        app.proposal = Some(Proposal::default());
    }
    if let Overlay::Editor(editor) = &mut app.overlay {
        editor.follow(app.document.workspace().text(&editor.path).unwrap_or_default(), &app.theme);
    }
    changed(app);
    if let Some(run) = last_run.filter(|_| app.run.is_none()) {
        recall(app, run);
    }
    resume_checking(app);
}

/// Opens on the cluster that the last run left, or offers to finish that run.
fn recall(app: &mut App, run: Run) {
    // Several inventories may share a directory, and so a journal.
    let spec = app.document.spec();
    let is_ours = app.document.locked().is_some()
        || spec.control_planes().any(|host| run.hosts.contains_key(&host.name));
    if let Some(operation) = run.unfinished() {
        let when = run.began.map(|began| began.strftime(" of %F, %R UTC").to_string()).unwrap_or_default();
        let choices = [
            ("Resume it", Next::Start(Task::Run(operation))),
            ("See that run", Next::Show(Step::Run)),
            ("Edit the inventory", Next::Nothing),
            ("Connect and show the cluster's state", Next::Start(Task::Survey)),
        ];
        let cause = run
            .rows("")
            .first()
            .and_then(|(name, host)| Some(format!("On {name}: {}", host.failure()?.cause)));
        let ending = run.ending.as_ref().map(|ending| ending.message.as_str()).unwrap_or_default();
        let lines = std::iter::once(format!("The {}{when}: {ending}", run.operation)).chain(cause).collect();
        let menu = Kind::Menu(choices.map(|(text, next)| (text.to_owned(), next)).into());
        app.dialogs.push(Dialog::new("The last run did not finish", menu).body(Body::Text(lines)));
    } else if is_ours && run.outcome() == Some(Outcome::Succeeded) && run.operation != "reset" {
        // The operator has run against these hosts from here, which is consent to look at them.
        (app.has_cluster, app.may_connect) = (true, true);
        go_to(app, Step::Cluster);
    }
    app.run = Some(run);
}

/// True if one is needed.
pub fn ask_for_vault_password(app: &mut App) -> bool {
    let dialog = |locked: &Finding| {
        Dialog::new("Vault password", Kind::ask(Purpose::VaultPassword, "")).text(&locked.message)
    };
    let dialog = app.document.locked().map(dialog);
    let needed = dialog.is_some();
    app.dialogs.extend(dialog);
    needed
}

pub fn unlock(app: &mut App, password: Secret) {
    app.document.unlock(password);
    changed(app);
    resume_checking(app);
}

/// After the files have been read, on the screens that show the hosts' answer to them.
fn resume_checking(app: &mut App) {
    if !ask_for_vault_password(app) && matches!(app.step, Step::Cluster | Step::Review) {
        jobs::check_again(app);
    }
}

pub fn offer_to_save(app: &mut App, next: Next) {
    let files = text::count(app.document.workspace().dirty_files().len(), "file");
    let then = match next {
        Next::Nothing => "",
        Next::Launch(_) => " and open the editor",
        _ => " and run",
    };
    let dialog = Dialog::new(format!("Save {files}{then}?"), Kind::Confirm(Next::Save(Box::new(next))));
    app.dialogs.push(dialog.body(Body::Diff(app.document.workspace().diff())));
}

pub fn saved(app: &mut App, saved: Result<(), Finding>) {
    let next = app.after_save.take();
    match saved {
        Ok(()) => {
            app.say(Tone::Good, "Saved.");
            super::dialog::follow(app, next.unwrap_or(Next::Nothing));
        }
        Err(finding) => {
            app.dialogs.push(Dialog::new("Not saved", Kind::Read).body(Body::Finding(Box::new(finding))))
        }
    }
}

pub fn unless_unsaved(app: &mut App, next: Next) {
    if app.document.is_unsaved() {
        let dialog = Dialog::new("These changes are not saved", Kind::Unsaved(next));
        app.dialogs.push(dialog.body(Body::Diff(app.document.workspace().diff())));
    } else {
        super::dialog::follow(app, next);
    }
}

pub fn quit(app: &mut App) {
    if app.is_running() {
        app.say(Tone::Warning, "A run is under way. Ctrl-C stops it at a safe point.");
    } else {
        unless_unsaved(app, Next::Quit);
    }
}

pub fn leave(app: &mut App) {
    app.effects.push(Effect::Quit(app.exit_status));
}
