//! What leaves the wizard for a moment: a shell, the user's editor, and a page for the network team.

use super::{dialog, editor, files, run};
use crate::ops;
use crate::tui::state::{App, Body, Dialog, Kind, Next, Overlay, Program, Step, Tone};

const REQUEST_FILE: &str = "network-request.txt";

pub fn open_shell(app: &mut App) {
    let host = match (&app.overlay, app.step) {
        (Overlay::Log { host, .. }, _) => Some(host.clone()),
        (_, Step::Run) => run::selected_host(app),
        _ => app.table.cursor.of(&app.host_rows()).map(|row| row.name.to_owned()),
    };
    match host.filter(|host| app.document.spec().host(host).is_some()) {
        Some(host) => dialog::follow(app, Next::Launch(Program::Shell(host))),
        None => app.say(Tone::Warning, "Only hosts in the cluster's groups are contacted."),
    }
}

/// The editor works on the file itself, so the changes here are saved first.
pub fn edit_file(app: &mut App) {
    let place = match &app.overlay {
        Overlay::Editor(editor) => Some((editor.path.clone(), editor.line())),
        _ => editor::place_here(app).map(|place| (place.file.to_path_buf(), place.line)),
    };
    let Some((path, line)) = place.filter(|(path, _)| editor::is_editable(app, path)) else { return };
    let next = Next::Launch(Program::Editor { path, line });
    if app.document.workspace().is_dirty() {
        files::offer_to_save(app, next);
    } else {
        dialog::follow(app, next);
    }
}

pub fn offer_network_request(app: &mut App) {
    let text = ops::network_request(app.document.spec(), app.bundle().is_some());
    let body = Body::Text(text.lines().map(str::to_owned).collect());
    let write = Next::Write { path: app.document.workspace().dir().join(REQUEST_FILE), text };
    app.dialogs.push(
        Dialog::new(
            format!("Write this to {REQUEST_FILE}, replacing any earlier one?"),
            Kind::Confirm(write),
        )
        .body(body),
    );
}
