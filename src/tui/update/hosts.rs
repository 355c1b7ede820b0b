//! Keys on the host table.

use std::collections::HashSet;

use super::{files, form};
use crate::edit::Edit;
use crate::facts::Standing;
use crate::ops::{Operation, Remove};
use crate::spec::groups::Membership;
use crate::spec::{Role, Roles, setting};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::host_list::{self, NewHost};
use crate::tui::state::{App, Body, Dialog, Kind, Next, Proposal, Purpose, Task, Tone};

pub fn act(app: &mut App, action: Action) {
    let shown: Vec<String> = app.host_rows().iter().map(|row| row.name.to_owned()).collect();
    match (action, app.table.cursor.of(&shown).cloned()) {
        (Action::Add, _) => {
            let help = [
                "Type or paste addresses or names. For example:",
                "  192.0.2.11-13   web[01:20].example.com   db1=192.0.2.30",
            ];
            let dialog = Dialog::new("Add hosts", Kind::ask(Purpose::AddHosts, ""));
            app.dialogs.push(dialog.body(Body::Text(help.map(str::to_owned).into())));
        }
        (Action::Move(to), _) => app.table.cursor.go(to, shown.len()),
        (Action::Filter, _) => form::begin_filter(app),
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
        (Action::Accept, Some(host)) => app.dialogs.push(Dialog::new(&host, Kind::Host(host.clone()))),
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

/// Those of `hosts` that the inventory has already are left out.
pub fn add(app: &mut App, typed: &str) -> Result<(), String> {
    let (inventory, spec) = (app.document.inventory(), app.document.spec());
    let mut addresses: HashSet<String> =
        spec.hosts.iter().flat_map(|host| [host.access.address.clone(), app.address_text(host)]).collect();
    let mut new: Vec<NewHost> = host_list::parse(typed)?;
    new.retain(|host| addresses.insert(host.address.clone()));
    if new.is_empty() {
        return Err("The inventory has these hosts already.".to_owned());
    }
    let mut names: HashSet<String> = inventory.hosts().map(str::to_owned).collect();
    if let Some(taken) =
        new.iter().filter_map(|host| host.name.as_ref()).find(|name| !names.insert((*name).clone()))
    {
        return Err(format!("There is a host called {taken} already; give another as name=address."));
    }
    let mut numbers = (1..).map(|n| format!("node{n}")).filter(|name| !names.contains(name));
    let propose =
        spec.control_planes().next().is_none() || app.proposal.as_ref().is_some_and(|p| !p.roles_chosen);
    let (before, total) = (spec.hosts.len(), spec.hosts.len() + new.len());
    let (mut edits, mut added) = (Vec::new(), Vec::new());
    for (index, host) in new.into_iter().enumerate() {
        let roles = match (propose, app.proposal.is_some()) {
            (true, true) => Proposal::roles(before + index, total),
            (true, false) => Proposal::roles(index, total - before),
            (false, _) => Roles { worker: true, ..Roles::default() },
        };
        let groups = Role::ALL
            .into_iter()
            .filter(|role| role.is_in(roles))
            .map(|role| role.group(inventory).to_owned());
        let numbered = host.name.is_none();
        let name = host.name.or_else(|| numbers.next()).unwrap_or_default();
        let vars =
            (name != host.address).then(|| (setting::ANSIBLE_HOST.name.to_owned(), host.address.into()));
        added.push((name.clone(), numbered));
        edits.push(Edit::AddHost { name, groups: groups.collect(), vars: vars.into_iter().collect() });
    }
    if propose && app.proposal.is_some() {
        for (index, (host, had)) in Membership::of(inventory).hosts.into_iter().enumerate() {
            let roles = Proposal::roles(index, total);
            let differing = Role::ALL.into_iter().filter(|role| role.is_in(roles) != role.is_in(had));
            edits.extend(differing.map(|role| membership(app, host, role, role.is_in(roles))));
        }
    }
    files::edit(app, &edits)?;
    propose_settings(app);
    select(app, &added[0].0);
    let next = if app.may_connect { " Press c to check the hosts again." } else { "" };
    if !propose {
        app.say(Tone::Good, format!("Added {}.{next}", text::count(added.len(), "worker")));
    }
    app.table.added.extend(added);
    Ok(())
}

pub fn rename(app: &mut App, from: &str, to: &str) -> Result<(), String> {
    if !host_list::is_host_name(to) {
        return Err(format!("{to} is not a host name."));
    }
    if from != to {
        let mut edits = vec![Edit::RenameHost { from: from.to_owned(), to: to.to_owned() }];
        // Its old name was its address, and must go on being that.
        if let Some(field) =
            app.document.field(setting::ANSIBLE_HOST, Some(from)).filter(|field| field.value.is_none())
        {
            edits.insert(0, field.set(from));
        }
        files::edit(app, &edits)?;
        let was_added = app.table.added.remove(from);
        app.table.added.extend(was_added.map(|_| (to.to_owned(), false)));
    }
    Ok(())
}

fn membership(app: &App, host: &str, role: Role, member: bool) -> Edit {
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
    let mut result = files::edit(app, &assign(app, &hosts, role, give));
    // Where etcd runs on exactly the control planes, it goes on doing so.
    if role == Role::ControlPlane && stacked {
        result = result.and_then(|()| files::amend(app, &assign(app, &hosts, Role::Etcd, give)));
    }
    if let Some(proposal) = app.proposal.as_mut().filter(|_| result.is_ok()) {
        proposal.roles_chosen = true;
        propose_settings(app);
    }
    files::report(app, result);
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
    let edits: Vec<Edit> = hosts.iter().map(|name| Edit::RemoveHost { name: name.clone() }).collect();
    match files::edit(app, &edits) {
        Ok(()) => {
            propose_settings(app);
            app.say(Tone::Good, format!("Took {} out of the inventory. Press u to undo.", text::list(hosts)));
        }
        Err(why) => app.say(Tone::Error, why),
    }
}

/// During a first install, keeps the proposed settings fit for the hosts, as part of the last undo step.
pub fn propose_settings(app: &mut App) {
    let subnets = app.node_subnets();
    if let Some(proposal) = app.proposal.as_mut().filter(|_| app.live.cluster.is_none()) {
        let edits = proposal.settings(&app.document, &app.live, &subnets);
        let result = files::amend(app, &edits);
        files::report(app, result);
    }
}

/// Writes what the hosts have told of themselves into the inventory.
pub fn fill_in(app: &mut App) {
    let edits = app.live.fill_in(&app.document, &app.table.added);
    let seen = app.live.hosts.clone();
    app.table.added.retain(|host, _| seen.get(host).is_none_or(|seen| seen.hostname.is_empty()));
    let result = files::edit(app, &edits);
    for edit in edits.iter().filter(|_| result.is_ok()) {
        if let Edit::RenameHost { from, to } = edit {
            app.live.hosts.extend(seen.get(from).map(|seen| (to.clone(), seen.clone())));
        }
    }
    files::report(app, result);
    propose_settings(app);
}
