//! Keys in a file's text. Each change goes straight to the inventory, so that forms stay in step.

use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::TextArea;

use super::{edits, jobs};
use crate::finding::Place;
use crate::tui::keys::Action;
use crate::tui::state::{App, Change, Dialog, Editor, Focus, Kind, Next, Overlay, Step, Tone};

/// Says why not, if it is not.
pub fn is_editable(app: &mut App, path: &Path) -> bool {
    let (workspace, name) = (app.document.workspace(), app.document.short_path(path));
    let why = match workspace.text(path) {
        _ if workspace.is_encrypted(path) => format!("{name} is a vault; use ansible-vault edit."),
        None => format!("{name} cannot be edited here."),
        Some(_) => return true,
    };
    app.say(Tone::Warning, why);
    false
}

pub fn open(app: &mut App, path: &Path, line: usize) {
    if is_editable(app, path) {
        let text = app.document.workspace().text(path).unwrap_or_default();
        app.overlay = Overlay::Editor(Box::new(Editor::new(path, text, line, &app.theme)));
        app.focus = Focus::Step;
        app.collect_findings();
        select_finding(app);
    }
}

pub fn open_here(app: &mut App) {
    match place_here(app) {
        Some(place) => open(app, &place.file, place.line),
        None => app.say(Tone::Warning, "This inventory has no file."),
    }
}

/// The line of whatever is selected.
pub fn place_here(app: &App) -> Option<Place> {
    let of_finding = || app.selected_finding()?.place.clone();
    let of_host = |host: &str| app.document.inventory().host_place(host);
    let place = match app.step {
        _ if app.focus == Focus::Findings || app.document.is_broken() => of_finding(),
        Step::Cluster | Step::Hosts => {
            app.table.cursor.of(&app.host_rows()).and_then(|row| of_host(row.name))
        }
        Step::Review => of_finding(),
        Step::Run => of_finding().or_else(|| of_host(&super::run::selected_host(app)?)),
        _ => {
            let fields = app.fields();
            app.form_cursor.of(&fields).into_iter().chain(&fields).find_map(|field| field.place.clone())
        }
    };
    let first = || Some(Place { file: (*app.document.workspace().files().first()?).into(), line: 1 });
    place.or_else(first)
}

pub fn act(app: &mut App, action: Action) {
    let Overlay::Editor(editor) = &mut app.overlay else { return };
    match action {
        Action::Cancel => {
            app.overlay = Overlay::None;
            edits::changed(app);
            if app.step == Step::Review {
                jobs::check_again(app);
            }
        }
        Action::Move(to) => {
            editor.go(to);
            select_finding(app);
        }
        Action::NextFile => {
            let paths = app.document.workspace().files();
            let choices =
                paths.iter().map(|path| (app.document.short_path(path), Next::EditFile(path.into())));
            let mut dialog = Dialog::new("Open a file", Kind::Menu(choices.collect()));
            dialog.cursor.at =
                paths.iter().position(|path| *path == editor.path).map_or(0, |at| (at + 1) % paths.len());
            app.dialogs.push(dialog);
        }
        Action::NextMatch => {
            let placed = app.findings.iter().filter_map(|finding| finding.place.as_ref());
            let next = placed.min_by_key(|place| {
                ((&*place.file, place.line) <= (&*editor.path, editor.line()), &place.file, place.line)
            });
            match next.cloned() {
                Some(place) => open(app, &place.file, place.line),
                None => app.say(Tone::Good, "No finding has a line."),
            }
        }
        _ => {}
    }
}

pub fn key(app: &mut App, key: KeyEvent) {
    let is_letter =
        matches!(key.code, KeyCode::Char(c) if c != ' ') && !key.modifiers.contains(KeyModifiers::CONTROL);
    change(app, is_letter, |area| match key.code {
        KeyCode::Enter => {
            let (row, column) = (area.cursor().0, area.cursor().1);
            let indent: String = area.lines()[row].chars().take(column).take_while(|&c| c == ' ').collect();
            area.insert_str(format!("\n{indent}"))
        }
        _ => area.input(key),
    });
}

pub fn paste(app: &mut App, text: &str) {
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "");
    change(app, false, |area| area.insert_str(text));
}

fn change(app: &mut App, is_letter: bool, apply: impl FnOnce(&mut TextArea<'static>) -> bool) {
    let Overlay::Editor(editor) = &mut app.overlay else { return };
    let joins = std::mem::replace(&mut editor.in_word, is_letter) && is_letter && !app.document.can_redo();
    if apply(&mut editor.area) {
        let (path, text) = (editor.path.clone(), editor.text());
        let mut workspace = app.latest_texts().clone();
        if !joins {
            app.document.remember(workspace.clone());
        }
        workspace.set_text(&path, text);
        edits::begin(app, &app.document.reading().clone(), Change::Files(workspace), |app, _| {
            app.collect_findings();
            select_finding(app);
        });
    }
    select_finding(app);
}

/// The findings pane follows the cursor.
pub fn select_finding(app: &mut App) {
    let Overlay::Editor(editor) = &app.overlay else { return };
    let is_here = |place: &Place| *place.file == *editor.path && place.line == editor.line();
    if let Some(index) = app.findings.iter().position(|finding| finding.place.as_ref().is_some_and(is_here)) {
        app.finding_cursor.at = index;
    }
}
