//! Which hosts are in which groups.

use std::net::IpAddr;

use super::{Files, etcd, mapping};
use crate::edit::Edit;
use crate::finding::Finding;
use crate::hash::{HashMap, HashSet, IndexSet};
use crate::secret::MASK;
use crate::spec::groups::{self, Membership};
use crate::spec::{Role, names, setting};
use crate::text::list;

/// Groups whose hosts are meant for the cluster, but which give no role.
const UMBRELLAS: [&str; 3] = ["k8s_cluster", "k8s-cluster", "k8s"];

const UNSUPPORTED: [(&str, &str); 4] = [
    ("calico_rr", "Calico's route reflectors are not set up"),
    ("calico-rr", "Calico's route reflectors are not set up"),
    ("broken_etcd", "Kubespray's recovery is not carried out"),
    ("broken_kube_control_plane", "Kubespray's recovery is not carried out"),
];

/// Returns the entries that are not hosts at all, about which nothing more need be said.
pub fn check<'a>(files: &mut Files<'a>) -> HashSet<&'a str> {
    let members = Membership::of(files.inventory);
    let false_hosts = false_hosts(files, &members);
    for (group, effect) in UNSUPPORTED {
        let hosts = files.inventory.group_hosts(group);
        if !hosts.is_empty() {
            let finding =
                Finding::error("group-unsupported", format!("the group {group} has hosts, but {effect}"));
            files.report(finding.fix("empty the group").hosts(hosts).at(files.inventory.group_place(group)));
        }
    }
    // Roles cannot be counted while an entry stands for other hosts, or a group is not recognised.
    if !false_hosts.is_empty() || mapping::check(files, &members) {
        return false_hosts;
    }
    if members.with(Role::ControlPlane).next().is_none() {
        no_control_plane(files, &members);
    } else {
        etcd::check(files, &members);
        if !without_role(files, &members) && members.with(Role::Worker).next().is_none() {
            no_workers(files, &members);
        }
    }
    false_hosts
}

fn false_hosts<'a>(files: &mut Files<'a>, members: &Membership<'a>) -> HashSet<&'a str> {
    let inventory = files.inventory;
    let mut owners: Option<HashMap<String, &str>> = None;
    let mut found = HashSet::default();
    for &(name, roles) in &members.hosts {
        let bare = || address_variables().all(|var| inventory.definition(name, var).is_none());
        let listed_in = || {
            let groups = Role::ALL.into_iter().filter(move |role| role.is_in(roles)).flat_map(Role::groups);
            groups
                .filter(|group| inventory.membership_place(name, group).is_some())
                .map(|group| group.to_string())
        };
        let remove = || Edit::RemoveHost { name: name.to_owned() };
        let finding = if names::is_placeholder(name) {
            Finding::error("placeholder-left", format!("the host {name:?} is a placeholder"))
                .fix("put a real host in its place")
        } else if (name.contains('=') || name.ends_with(MASK)) && bare() {
            let message =
                format!("{name:?} sets a variable, but is listed as a host of {}", list(listed_in()));
            Finding::error("variable-listed-as-host", message)
                .fix("move it to its host's line or under `[GROUP:vars]`; in YAML, write `name: value` under `vars:`")
        } else if name.contains(' ') && name.split(' ').all(|host| inventory.has_host(host)) {
            let message =
                format!("{name:?} is read as one host, because YAML joins lines that have no colon");
            let mut finding = Finding::error("hosts-run-together", message).edit(remove());
            finding
                .edits
                .extend(listed_in().flat_map(|group| name.split(' ').map(move |host| add(host, &group))));
            finding.fix("end each host's line with a colon")
        } else if inventory.has_group(name) && bare() && !inventory.group_hosts(name).contains(&name) {
            let message = format!("{name} is a group, but is listed as a host of {}", list(listed_in()));
            let mut finding = Finding::error("group-listed-as-host", message).edit(remove());
            finding
                .edits
                .extend(listed_in().map(|parent| Edit::AddChildGroup { parent, child: name.to_owned() }));
            finding.fix("list it among the children, as `[GROUP:children]` does in an INI file")
        } else if name.parse::<IpAddr>().is_ok()
            && bare()
            && let Some(owner) = owners.get_or_insert_with(|| address_owners(files)).get(name)
        {
            let message = format!("{name} is the address of {owner}, but is listed as another host");
            let mut finding =
                Finding::error("address-listed-as-host", message).fix(format!("list {owner} instead"));
            finding
                .edits
                .extend(listed_in().map(|group| Edit::AddToGroup { host: owner.to_string(), group }));
            finding.edit(remove())
        } else {
            continue;
        };
        files.report(finding.host(name).at(inventory.host_place(name)));
        found.insert(name);
    }
    found
}

fn address_variables() -> impl Iterator<Item = &'static str> {
    setting::ANSIBLE_HOST.spellings().chain(setting::IP.spellings())
}

/// Hosts of other groups are left out: one machine may well be a node and a database server.
fn address_owners<'a>(files: &Files<'a>) -> HashMap<String, &'a str> {
    let inventory = files.inventory;
    let hosts =
        files.spec.hosts.iter().map(|host| host.name.as_str()).chain(inventory.group_hosts("ungrouped"));
    let mut owners = HashMap::default();
    for host in hosts {
        let addresses = address_variables().map(|var| inventory.var(host, var)?.ok()?.text());
        owners.extend(addresses.flatten().filter(|address| address != host).map(|address| (address, host)));
    }
    owners
}

fn no_control_plane(files: &mut Files, members: &Membership) {
    let inventory = files.inventory;
    let group = Role::ControlPlane.group(inventory);
    let anywhere = || inventory.hosts().next().and_then(|host| inventory.host_place(host));
    let mut finding = Finding::error(
        "control-plane-missing",
        format!("no host is in {group}, so there is no control plane"),
    )
    .fix(format!("put one host, or three, in {group}, and the workers in {}", Role::Worker.group(inventory)))
    .at(inventory.group_place(group).or_else(anywhere).or_else(|| inventory.group_place("all")));
    finding.edits.extend(members.with(Role::Etcd).map(|host| add(host, group)));
    files.report(finding);
}

fn without_role(files: &mut Files, members: &Membership) -> bool {
    let inventory = files.inventory;
    let known: HashSet<&str> =
        members.hosts.iter().map(|(host, _)| *host).chain(groups::bastion(inventory)).collect();
    let meant =
        |group: &&str| *group == "ungrouped" || UMBRELLAS.contains(group) || mapping::guess(group).is_some();
    let mut idle: IndexSet<&str> =
        inventory.groups().filter(meant).flat_map(|group| inventory.group_hosts(group)).collect();
    let reflectors: HashSet<&str> =
        UNSUPPORTED.iter().flat_map(|(group, _)| inventory.group_hosts(group)).collect();
    idle.retain(|host| !known.contains(host) && !reflectors.contains(host) && *host != "localhost");
    for header in idle.iter().filter(|host| host.ends_with(']')) {
        let finding = Finding::warning("host-without-role", format!("{header:?} is read as a host"));
        files.report(
            finding.fix("begin a section's line with `[`").host(*header).at(inventory.host_place(header)),
        );
    }
    idle.retain(|host| !host.ends_with(']'));
    let Some(first) = idle.first() else { return false };
    let group = Role::Worker.group(inventory);
    let verb = if idle.len() == 1 { "is" } else { "are" };
    let mut finding = Finding::warning(
        "host-without-role",
        format!("{} {verb} in none of the cluster's groups", list(&idle)),
    )
    .fix(format!("list workers in {group}, and other hosts in a group of their own"))
    .at(inventory.host_place(first));
    finding.edits.extend(idle.iter().map(|host| add(host, group)));
    files.report(finding.hosts(idle));
    true
}

fn no_workers(files: &mut Files, members: &Membership) {
    let inventory = files.inventory;
    let group = Role::Worker.group(inventory);
    let place =
        inventory.group_place(group).or_else(|| inventory.group_place(Role::ControlPlane.group(inventory)));
    let mut finding = Finding::warning(
        "workers-missing",
        format!("no host is in {group}, so ordinary pods have nowhere to run"),
    )
    .fix(format!("add workers, or list the control planes in {group} too"))
    .at(place);
    finding.edits.extend(members.with(Role::ControlPlane).map(|host| add(host, group)));
    files.report(finding);
}

pub fn add(host: &str, group: &str) -> Edit {
    Edit::AddToGroup { host: host.to_owned(), group: group.to_owned() }
}
