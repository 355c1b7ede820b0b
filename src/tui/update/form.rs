//! Keys in a form, and in the list that a field opens.

use super::{edits, hosts, jobs, typing};
use crate::spec::{Field, SOURCE_KIND, Setting};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{App, Cursor, Dialog, Entries, Kind, NodeNames, Step, Subject, Tone, field_edits};

pub fn cursor(app: &mut App) -> &mut Cursor {
    app.dialogs.last_mut().map_or(&mut app.form_cursor, |dialog| &mut dialog.cursor)
}

pub fn act(app: &mut App, action: Action) {
    let fields = app.fields();
    let Some(field) = cursor(app).of(&fields).cloned() else { return drop(app.dialogs.pop()) };
    let choices = field.setting.kind.choices();
    match action {
        Action::Move(to) => cursor(app).go(to, fields.len()),
        Action::Cancel => drop(app.dialogs.pop()),
        Action::Delete if field.setting == SOURCE_KIND => app.source = None,
        Action::Delete if field.value.is_none() => app.say(Tone::Note, "This field has its default already."),
        Action::Delete => set(app, &field, ""),
        Action::Accept | Action::Right | Action::Left if !choices.is_empty() => {
            let stride = if action == Action::Left { choices.len() - 1 } else { 1 };
            let now = choices.iter().position(|choice| *choice == field.effective());
            let choice = choices[now.map_or(0, |now| (now + stride) % choices.len())];
            if field.setting == SOURCE_KIND {
                app.source = Some(choice);
            } else {
                set(app, &field, choice);
            }
        }
        Action::Accept => open(app, field, app.form_host().map(str::to_owned).into_iter().collect()),
        _ => {}
    }
}

/// Opens whichever editor suits the field: a list or a line.
pub fn open(app: &mut App, field: Field, hosts: Vec<String>) {
    let of_each = || hosts.iter().filter_map(|host| app.document.field(field.setting, Some(host)));
    if field.encrypted || (hosts.len() > 1 && of_each().any(|each| each.encrypted)) {
        return app.say(Tone::Warning, "This value is in a vault; change it with ansible-vault.");
    }
    if !Entries::suit(&field) {
        return typing::begin(app, Subject::Field(Box::new(field), hosts.into_iter().next()));
    }
    let mut entries = Entries::new(field.setting, hosts);
    if Entries::goes_by_node_name(&field, app.document.spec().viya) && !entries.hosts.is_empty() {
        entries.nodes = node_names(app, &entries.hosts);
        if entries.nodes.is_none() {
            return app.say(
                Tone::Warning,
                "These files go by each machine's own name. Press c to learn the names first.",
            );
        }
    }
    let of =
        if entries.hosts.is_empty() { String::new() } else { format!(" of {}", text::list(&entries.hosts)) };
    let is_empty = entries.list(&app.document).is_empty();
    app.dialogs.push(Dialog::new(format!("{}{of}", field.setting.label), Kind::Entries(entries.clone())));
    if is_empty {
        entry(app, entries, None, Action::Add);
    }
}

/// `None` unless every node's name is known, as a pattern may match any of them.
fn node_names(app: &App, chosen: &[String]) -> Option<NodeNames> {
    let mut names = NodeNames { chosen: Vec::new(), others: Vec::new() };
    for host in app.document.spec().nodes() {
        match (chosen.contains(&host.name), app.node_name(host)) {
            (true, name) => names.chosen.push(name?.to_owned()),
            (false, Some(name)) => names.others.push(name.to_owned()),
            (false, None) if app.live.hosts.contains_key(&host.name) => {}
            (false, None) => return None,
        }
    }
    Some(names)
}

pub fn entry(app: &mut App, entries: Entries, selected: Option<String>, action: Action) {
    if action != Action::Delete {
        return typing::begin(app, Subject::Entry(entries, selected.filter(|_| action == Action::Accept)));
    }
    match entries.replace(&app.document, selected.as_deref(), None) {
        Ok(changes) => edits::edit(app, changes, move |app| decided(app, entries.setting)),
        Err(why) => app.say(Tone::Error, why),
    }
}

/// The operator has changed this setting: it is no longer proposed, and what depends on it follows.
pub fn decided(app: &mut App, setting: &'static Setting) {
    if let Some(proposal) = &mut app.proposal {
        proposal.leave_alone(setting);
    }
    hosts::propose_settings(app);
    if app.step == Step::Review || (app.step == Step::Sources && !app.lacks_source_password()) {
        jobs::check_again(app);
    }
}

fn set(app: &mut App, field: &Field, typed: &str) {
    let setting = field.setting;
    match field_edits(&app.document, field, app.form_host(), typed) {
        Ok(changes) => edits::edit(app, changes, move |app| decided(app, setting)),
        Err(why) => app.say(Tone::Error, why),
    }
}
