//! Changing the files. A key begins a change; it is read and checked in the background, and then settled.

use std::collections::HashMap;
use std::sync::Arc;

use crate::edit::Edit;
use crate::tui::keys::Action;
use crate::tui::state::{App, Change, Draft, Overlay, Pending, Reading, Tone};

/// Takes the place of any change that is not settled. If it is refused, the files are as at `base`.
pub fn begin(
    app: &mut App,
    base: &Arc<Reading>,
    change: Change,
    then: impl FnOnce(&mut App, Result<(), String>) + 'static,
) {
    let (draft, base) = (Arc::new(Draft::new(&app.document, base, change)), base.clone());
    let then = move |app: &mut App, result: Result<(), String>| {
        if result.is_err() {
            app.document.restore(base);
        }
        then(app, result);
    };
    app.pending = Some(Pending { draft, then: Box::new(then) });
}

/// Waits for the pending change, if the background has not finished with it.
pub fn settle(app: &mut App) {
    while let Some(Pending { draft, then }) = app.pending.take() {
        let result = draft.read().map(|reading| app.document.restore(reading));
        then(app, result);
    }
}

/// Carries out edits as one undo step.
pub fn attempt(app: &mut App, edits: Vec<Edit>, then: impl FnOnce(&mut App, Result<(), String>) + 'static) {
    settle(app);
    let before = app.document.reading().clone();
    begin(app, &before.clone(), Change::Edits(edits), move |app, result| {
        if !Arc::ptr_eq(&before, app.document.reading()) {
            app.document.remember(before.workspace.clone());
            changed(app);
        }
        then(app, result);
    });
}

/// The same, where a refusal only has to be shown.
pub fn edit(app: &mut App, edits: Vec<Edit>, then: impl FnOnce(&mut App) + 'static) {
    attempt(app, edits, |app, result| match result {
        Ok(()) => then(app),
        Err(why) => app.say(Tone::Error, why),
    });
}

/// Carries out edits at once, as part of the last undo step.
pub fn amend(app: &mut App, edits: Vec<Edit>) {
    if edits.is_empty() {
        return;
    }
    match Draft::new(&app.document, app.document.reading(), Change::Edits(edits)).read() {
        Ok(reading) => app.document.restore(reading),
        Err(why) => app.say(Tone::Error, why),
    }
    changed(app);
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
    let is_undo = action == Action::Undo;
    let Some(workspace) = (if is_undo { app.document.undo() } else { app.document.redo() }) else { return };
    if let Overlay::Editor(editor) = &mut app.overlay {
        match workspace.text(&editor.path) {
            Some(text) => editor.follow(text, &app.theme),
            None => app.overlay = Overlay::None,
        }
    }
    app.say(Tone::Good, if is_undo { "Undone." } else { "Redone." });
    begin(app, &app.document.reading().clone(), Change::Files(workspace), |app, _| changed(app));
}
