//! Adds the hosts that were typed or pasted.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::IndexSet;

use super::{edits, hosts};
use crate::edit::Edit;
use crate::spec::groups::{self, BASTION, Membership};
use crate::spec::{Role, Roles, setting};
use crate::text;
use crate::tui::state::habits::Habits;
use crate::tui::state::host_list::{self, NewHost};
use crate::tui::state::{App, Body, Dialog, Kind, Proposal, Purpose, Tone, address};

const FORMS: [&str; 4] = [
    "Type or paste them as you have them. For example:",
    "  192.0.2.11-13   ops@192.0.2.11:2222   cp[1:3]=192.0.2.11-13",
    "  w1 ansible_host=192.0.2.21   web[01:20].example.com",
    "or lines of /etc/hosts, or names from ~/.ssh/config.",
];

pub fn ask(app: &mut App, text: &str, refusal: Option<String>) {
    let mut dialog = Dialog::new("Add hosts", Kind::ask(Purpose::AddHosts, text));
    if let Kind::Ask { fault, .. } = &mut dialog.kind {
        *fault = refusal;
    }
    app.dialogs.push(dialog.body(Body::Text(FORMS.map(str::to_owned).into())));
}

fn given_roles(host: &NewHost) -> Roles {
    let has = |role| host.groups.iter().any(|group| Role::of_group(group) == Some(role));
    Roles { control_plane: has(Role::ControlPlane), worker: has(Role::Worker), etcd: has(Role::Etcd) }
}

fn is_bastion(host: &NewHost) -> bool {
    host.name.iter().chain(&host.groups).any(|name| name == BASTION)
}

/// Those that the inventory lacks, and how many it has already.
fn without_known(app: &App, mut new: Vec<NewHost>) -> Result<(Vec<NewHost>, usize), String> {
    let (mut taken, mut addresses) = (HashSet::new(), HashSet::new());
    for host in &app.document.spec().hosts {
        for address in [host.access.address.clone(), app.address_text(host)] {
            taken.insert((address.clone(), host.access.port.unwrap_or(22)));
            addresses.insert(address);
        }
    }
    let all = new.len();
    new.retain(|host| match host.port() {
        Some(port) => taken.insert((host.address.clone(), port)),
        None => addresses.insert(host.address.clone()),
    });
    let mut names: HashSet<&str> = app.document.inventory().hosts().collect();
    match new.iter().filter_map(|host| host.name.as_deref()).find(|name| !names.insert(name)) {
        _ if all == 0 => Err("There is no host in this.".to_owned()),
        _ if new.is_empty() => Err("The inventory has these hosts already.".to_owned()),
        Some(name) => Err(format!("There is a host called {name} already; give another as name=address.")),
        None => Ok((new.clone(), all - new.len())),
    }
}

/// A login that an inventory's first hosts all share is written once, and one that they inherit not at all.
fn share_login(app: &App, new: &mut [NewHost]) -> Vec<Edit> {
    let mut edits = Vec::new();
    for row in [setting::ANSIBLE_USER, setting::ANSIBLE_PORT, setting::ANSIBLE_SSH_PRIVATE_KEY_FILE] {
        let inventory = app.document.inventory();
        let Some(value) =
            new[0].var(row).cloned().filter(|value| new.iter().all(|host| host.var(row) == Some(value)))
        else {
            continue;
        };
        if inventory.hosts().len() == 0 && !row.spellings().any(|name| inventory.is_defined(name)) {
            edits.push(Edit::set(row, value));
        } else if inventory
            .var_of_all(row.name)
            .and_then(Result::ok)
            .is_none_or(|of_all| of_all.value != value)
        {
            continue;
        }
        new.iter_mut().for_each(|host| host.vars.retain(|(name, _)| setting::named(name) != Some(row)));
    }
    edits
}

pub fn add(app: &mut App, typed: String) -> Result<(), String> {
    let (mut new, known) = without_known(app, host_list::parse(&typed, &app.ssh_aliases)?)?;
    let mut changes = share_login(app, &mut new);
    let (inventory, spec) = (app.document.inventory(), app.document.spec());
    let has_roles = new.iter().any(|host| given_roles(host) != Roles::default());
    let is_open =
        spec.control_planes().next().is_none() || app.proposal.as_ref().is_some_and(|it| !it.roles_chosen);
    let propose = is_open && !has_roles;
    // A first install's roles are proposed afresh for all of its hosts.
    let mut earlier = if app.proposal.is_some() { Membership::of(inventory).hosts } else { Vec::new() };
    earlier.retain(|(host, _)| Some(*host) != groups::bastion(inventory));
    let nodes = new.iter().filter(|host| !is_bastion(host)).count();
    let total = earlier.len() + nodes;
    let mut proposed = (earlier.len()..total).map(|index| Proposal::roles(index, total));

    let mut names: BTreeSet<String> =
        inventory.hosts().map(str::to_owned).chain(new.iter().filter_map(|host| host.name.clone())).collect();
    let mut habits: HashMap<(bool, bool), (Habits, usize)> = HashMap::new();
    let (mut added, mut followed) = (Vec::new(), IndexSet::new());
    for host in new {
        let roles = match (has_roles || is_bastion(&host), propose) {
            (true, _) => given_roles(&host),
            (_, true) => proposed.next().unwrap_or_default(),
            _ => Roles { worker: true, ..Roles::default() },
        };
        let (habits, number) = habits
            .entry((roles.control_plane, roles.worker))
            .or_insert_with(|| (Habits::of(&app.document, roles), 0));
        let by_address =
            habits.named_by_address && address::is_address(&host.address) && !names.contains(&host.address);
        let name = match &host.name {
            Some(name) => name.clone(),
            None if by_address => host.address.clone(),
            None => habits.next_name(&names, number),
        };
        let inherited = habits.vars_for(&host, app.ssh_aliases.contains(&host.address));
        followed.extend(
            inherited
                .iter()
                .map(|(name, _)| name.clone())
                .chain(habits.groups.iter().map(|group| format!("group {group}"))),
        );
        let own_groups = host.groups.iter().filter(|group| {
            Role::of_group(group).is_none() && !["all", "k8s_cluster"].contains(&group.as_str())
        });
        let role_groups = Role::ALL
            .into_iter()
            .filter(|role| role.is_in(roles))
            .map(|role| role.group(inventory).to_owned());
        let groups: IndexSet<String> = role_groups.chain(own_groups.chain(&habits.groups).cloned()).collect();
        let address =
            (name != host.address).then(|| (setting::ANSIBLE_HOST.name.to_owned(), host.address.into()));
        names.insert(name.clone());
        added.push((name.clone(), host.name.is_none() && !by_address));
        let vars = address.into_iter().chain(host.vars).chain(inherited).collect();
        changes.push(Edit::AddHost { name, groups: groups.into_iter().collect(), vars });
    }
    if propose {
        for (index, (host, had)) in earlier.into_iter().enumerate() {
            let roles = Proposal::roles(index, total);
            let differing = Role::ALL.into_iter().filter(|role| role.is_in(roles) != role.is_in(had));
            changes.extend(differing.map(|role| hosts::membership(app, host, role, role.is_in(roles))));
        }
    }
    let noun = if propose || has_roles || nodes < added.len() { "host" } else { "worker" };
    let mut notice = format!("Added {}", text::count(added.len(), noun));
    notice.extend((known > 0).then(|| format!("; {known} were there already")));
    notice
        .extend((!followed.is_empty()).then(|| format!(", with {} like the others", text::list(&followed))));
    notice += if app.may_connect { ". Press c to check." } else { "." };
    edits::attempt(app, changes, move |app, result| {
        if let Err(why) = result {
            return ask(app, &typed, Some(why));
        }
        if let Some(proposal) = &mut app.proposal {
            proposal.roles_chosen |= has_roles;
        }
        hosts::propose_settings(app);
        hosts::select(app, &added[0].0);
        if !propose || known > 0 {
            app.say(Tone::Good, notice);
        }
        app.table.added.extend(added);
    });
    Ok(())
}
