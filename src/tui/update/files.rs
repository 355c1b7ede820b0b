//! Opening, changing, saving and leaving the inventory.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::edit::Edit;
use crate::finding::Finding;
use crate::secret::Secret;
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{
    App, Body, Dialog, Effect, Kind, Next, Opened, Overlay, Proposal, Purpose, Run, Task, Tone,
};

/// Offers an inventory that was found in the folder, but that nobody named.
pub fn welcome(app: &mut App, found: PathBuf) {
    let choices = vec![
        (format!("Open {}", found.display()), Next::Open(Some(found))),
        ("Open another inventory…".to_owned(), Next::AskForInventory),
        ("Quit".to_owned(), Next::Quit),
    ];
    app.dialogs.push(Dialog::new("This folder has an inventory", Kind::Menu(choices)));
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
    app.proposal = is_new.then(Proposal::default);
    changed(app);
    if let Some(run) = last_run.filter(|_| app.run.is_none()) {
        offer_to_resume(app, run);
    }
    ask_for_vault_password(app);
}

fn offer_to_resume(app: &mut App, run: Run) {
    let when = run.began.map(|began| began.strftime(" of %F, %R UTC").to_string()).unwrap_or_default();
    let choice = |text: &str, next| (text.to_owned(), next);
    let mut choices =
        vec![choice("See that run", Next::ShowRun), choice("Edit the inventory", Next::Nothing)];
    let title = match (run.operation.as_str(), run.unfinished()) {
        (_, Some(operation)) => {
            choices.insert(0, choice("Resume it", Next::Start(Task::Run(operation))));
            Some("The last run did not finish")
        }
        ("apply" | "remove", _) => {
            choices.insert(0, choice("Connect and show the cluster's state", Next::Start(Task::Survey)));
            Some("Welcome back")
        }
        _ => None,
    };
    if let Some(title) = title {
        let cause = run
            .rows("")
            .first()
            .and_then(|(name, host)| Some(format!("On {name}: {}", host.failure()?.cause)));
        let ending = run.ending.as_ref().map(|ending| ending.message.as_str()).unwrap_or_default();
        let lines = std::iter::once(format!("The {}{when}: {ending}", run.operation)).chain(cause).collect();
        app.dialogs.push(Dialog::new(title, Kind::Menu(choices)).body(Body::Text(lines)));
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
    ask_for_vault_password(app);
}

/// Carries out edits as one undo step.
pub fn edit(app: &mut App, edits: &[Edit]) -> Result<(), String> {
    if !edits.is_empty() {
        let before = app.document.workspace().clone();
        amend(app, edits)?;
        app.document.remember(before);
    }
    Ok(())
}

/// Carries out edits as part of the last undo step.
pub fn amend(app: &mut App, edits: &[Edit]) -> Result<(), String> {
    try_out(app, edits)?;
    changed(app);
    Ok(())
}

/// Carries out edits that the next key may take back, so nothing is forgotten on their account.
pub fn try_out(app: &mut App, edits: &[Edit]) -> Result<(), String> {
    if edits.is_empty() {
        return Ok(());
    }
    if app.document.is_broken() {
        return Err("A file does not parse. Press e to mend it first.".to_owned());
    }
    let mut workspace = app.document.workspace().clone();
    workspace.apply(edits).map_err(|refusal| text::safe(&format!("{}; {}", refusal.message, refusal.fix)))?;
    app.document.show(workspace);
    Ok(())
}

pub fn report(app: &mut App, result: Result<(), String>) {
    if let Err(why) = result {
        app.say(Tone::Error, why);
    }
}

/// Brings everything that depends on the files into step with them.
pub fn changed(app: &mut App) {
    let inventory = app.document.inventory();
    let addresses: HashMap<&str, &str> =
        app.document.spec().hosts.iter().map(|host| (&*host.name, &*host.access.address)).collect();
    app.live.hosts.retain(|name, seen| addresses.get(name.as_str()) == Some(&seen.access.address.as_str()));
    app.table.marked.retain(|host| inventory.has_host(host));
    app.host_findings.retain_mut(|finding| {
        let of_the_cluster = finding.hosts.is_empty();
        finding.hosts.retain(|host| addresses.contains_key(host.as_str()));
        of_the_cluster || !finding.hosts.is_empty()
    });
    app.collect_findings();
}

pub fn travel(app: &mut App, action: Action) {
    if action == Action::Undo {
        app.document.undo();
    } else {
        app.document.redo();
    }
    if let Overlay::Editor(editor) = &mut app.overlay {
        match app.document.workspace().text(&editor.path) {
            Some(text) => editor.follow(text, &app.theme),
            None => app.overlay = Overlay::None,
        }
    }
    changed(app);
    app.say(Tone::Good, if action == Action::Undo { "Undone." } else { "Redone." });
}

pub fn offer_to_save(app: &mut App, next: Next) {
    let files = text::count(app.document.workspace().dirty_files().len(), "file");
    let title =
        if next == Next::Nothing { format!("Save {files}?") } else { format!("Save {files} and run?") };
    let dialog = Dialog::new(title, Kind::Confirm(Next::Save(Box::new(next))));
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
