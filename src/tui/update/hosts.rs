//! Keys on the host table.

use std::collections::HashSet;

use super::{adding, edits, form, typing};
use crate::edit::Edit;
use crate::facts::Standing;
use crate::ops::{Operation, Remove};
use crate::spec::groups::Membership;
use crate::spec::{Role, setting};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{App, Dialog, Kind, Next, Purpose, Task, Tone, address};

pub fn act(app: &mut App, action: Action) {
    let shown: Vec<String> = app.host_rows().iter().map(|row| row.name.to_owned()).collect();
    match (action, app.table.cursor.of(&shown).cloned()) {
        (Action::Add, _) => adding::ask(app, "", None),
        (Action::Move(to), _) => app.table.cursor.go(to, shown.len()),
        (Action::Filter, _) => typing::begin_filter(app),
        (Action::Sort, _) => app.table.order = app.table.order.next(),
        (Action::Cancel, _) if app.table.marked.is_empty() => app.table.filter.clear(),
        (Action::Cancel, _) => app.table.marked.clear(),
        (Action::MarkAll, _) if shown.iter().all(|host| app.table.marked.contains(host)) => {
            app.table.marked.clear()
        }
        (Action::MarkAll, _) => app.table.marked.extend(shown),
        (_, None) => {}
        (Action::Mark, Some(host)) => {
            if !app.table.marked.remove(&host) {
                app.table.marked.insert(host);
            }
            app.table.cursor.at = app.table.cursor.index(shown.len()) + 1;
        }
        (Action::Accept, Some(host)) => app.dialogs.push(Dialog::host_form(&host)),
        (Action::Rename, Some(host)) => {
            app.dialogs
                .push(Dialog::new(format!("Rename {host}"), Kind::ask(Purpose::Rename(host.clone()), &host)));
        }
        (Action::ToggleControlPlane, _) => toggle(app, Role::ControlPlane),
        (Action::ToggleWorker, _) => toggle(app, Role::Worker),
        (Action::ToggleEtcd, _) => toggle(app, Role::Etcd),
        (Action::Labels | Action::Taints, Some(host)) => {
            let name = if action == Action::Labels { setting::NODE_LABELS } else { setting::NODE_TAINTS };
            if let Some(field) = app.document.field(name, Some(&host)) {
                form::open(app, field, app.chosen_hosts());
            }
        }
        (Action::Delete, _) => remove(app),
        _ => {}
    }
}

pub fn select(app: &mut App, host: &str) {
    app.table.filter.clear();
    app.table.cursor.at = app.host_rows().iter().position(|row| row.name == host).unwrap_or(0);
}

pub fn rename(app: &mut App, from: &str, to: &str) -> Result<(), String> {
    if !address::is_host_name(to) {
        return Err(format!("{to} is not a host name."));
    }
    if from != to && app.document.inventory().has_host(to) {
        return Err(format!("There is a host called {to} already."));
    }
    if from != to {
        let mut edits = vec![Edit::RenameHost { from: from.to_owned(), to: to.to_owned() }];
        // Its old name was its address, and must go on being that.
        if let Some(field) =
            app.document.field(setting::ANSIBLE_HOST, Some(from)).filter(|field| field.value.is_none())
        {
            edits.insert(0, field.set(from));
        }
        let (from, to) = (from.to_owned(), to.to_owned());
        edits::edit(app, edits, move |app| {
            let was_added = app.table.added.remove(&from);
            app.table.added.extend(was_added.map(|_| (to, false)));
        });
    }
    Ok(())
}

pub fn membership(app: &App, host: &str, role: Role, member: bool) -> Edit {
    let (host, group) = (host.to_owned(), role.group(app.document.inventory()).to_owned());
    if member { Edit::AddToGroup { host, group } } else { Edit::RemoveFromGroup { host, group } }
}

/// The edits that give `hosts` a role or take it away, for those that need one.
fn assign(app: &App, hosts: &[String], role: Role, member: bool) -> Vec<Edit> {
    let having: HashSet<&str> = Membership::of(app.document.inventory()).with(role).collect();
    let differing = hosts.iter().filter(|host| having.contains(host.as_str()) != member);
    differing.map(|host| membership(app, host, role, member)).collect()
}

fn toggle(app: &mut App, role: Role) {
    let hosts = app.chosen_hosts();
    let inventory = app.document.inventory();
    let members = Membership::of(inventory);
    let stacked =
        inventory.has_group("etcd") && members.with(Role::ControlPlane).eq(members.with(Role::Etcd));
    let give = !assign(app, &hosts, role, true).is_empty();
    let mut changes = assign(app, &hosts, role, give);
    // Where etcd runs on exactly the control planes, it goes on doing so.
    if role == Role::ControlPlane && stacked {
        changes.extend(assign(app, &hosts, Role::Etcd, give));
    }
    edits::edit(app, changes, |app| {
        if let Some(proposal) = &mut app.proposal {
            proposal.roles_chosen = true;
        }
        propose_settings(app);
    });
}

fn remove(app: &mut App) {
    let hosts = app.chosen_hosts();
    let joined = |host: &String| {
        let seen = app.live.hosts.get(host);
        seen.is_some_and(|seen| {
            seen.standing == Standing::Member || seen.node.is_some() || seen.etcd_healthy.is_some()
        })
    };
    let unknown = app.run.is_some()
        && hosts.iter().any(|host| !app.live.hosts.contains_key(host) && !app.table.added.contains_key(host));
    if !unknown && !hosts.iter().any(joined) {
        return forget(app, &hosts);
    }
    let choices = vec![
        (
            "From the cluster: drain, delete the node and clean the host".to_owned(),
            Next::Start(Task::Run(Operation::Remove(Remove::new(hosts.clone())))),
        ),
        ("From the inventory only; the cluster stays as it is".to_owned(), Next::Forget(hosts.clone())),
    ];
    app.dialogs.push(Dialog::new(format!("Remove {}", text::list(&hosts)), Kind::Menu(choices)));
}

pub fn forget(app: &mut App, hosts: &[String]) {
    let notice = format!("Took {} out of the inventory. Press u to undo.", text::list(hosts));
    edits::edit(app, hosts.iter().map(|name| Edit::RemoveHost { name: name.clone() }).collect(), |app| {
        propose_settings(app);
        app.say(Tone::Good, notice);
    });
}

/// During a first install, keeps the proposed settings fit for the hosts, as part of the last undo step.
pub fn propose_settings(app: &mut App) {
    if app.proposal.is_none() || app.live.cluster.is_some() || app.document.spec().hosts.is_empty() {
        return;
    }
    let subnets = app.node_subnets();
    let changes = app.proposal.as_mut().map(|proposal| proposal.settings(&app.document, &app.live, &subnets));
    edits::amend(app, changes.unwrap_or_default());
}

/// Writes what the hosts have told of themselves into the inventory.
pub fn fill_in(app: &mut App) {
    let changes = app.live.fill_in(&app.document, &app.table.added);
    let live = &app.live;
    app.table.added.retain(|host, _| live.hosts.get(host).is_none_or(|seen| seen.hostname.is_empty()));
    let renamed = |edit: &Edit| match edit {
        Edit::RenameHost { from, to } => Some((to.clone(), live.hosts.get(from)?.clone())),
        _ => None,
    };
    let renamed: Vec<_> = changes.iter().filter_map(renamed).collect();
    edits::edit(app, changes, |app| app.live.hosts.extend(renamed));
    edits::settle(app);
    propose_settings(app);
}
