//! What a new host's siblings all have in common, and so what it gets too.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::Document;
use super::address::is_address;
use super::host_list::NewHost;
use crate::edit::Scope;
use crate::hash::HashMap;
use crate::spec::{Host, Role, Roles, setting};

#[derive(Default)]
pub struct Habits {
    /// Variables that each has for itself, with one value.
    same: Vec<(String, Value)>,
    /// Variables that repeat each one's address.
    own_address: Vec<String>,
    /// Groups that list each of them, besides those of the roles.
    pub groups: Vec<String>,
    pub named_by_address: bool,
    /// What comes before the number in their names, and how many digits that has.
    numbering: Option<(String, usize)>,
}

impl Habits {
    /// Of the hosts with these very roles, or else of all.
    pub fn of(document: &Document, roles: Roles) -> Self {
        let (inventory, hosts) = (document.inventory(), &document.spec().hosts);
        let is_alike = |host: &&Host| {
            (host.roles.control_plane, host.is_node())
                == (roles.control_plane, roles.control_plane || roles.worker)
        };
        let has_alike = hosts.iter().any(|host| is_alike(&host));
        let siblings: Vec<&Host> = hosts.iter().filter(|host| !has_alike || is_alike(host)).collect();
        let Some(first) = siblings.first() else { return Self::default() };
        // One host's label or group is no habit, but its login is the best guess that there is.
        let is_pattern = has_alike && siblings.len() > 1;

        let by_name: HashMap<&str, &Host> = siblings.iter().map(|host| (&*host.name, *host)).collect();
        let mut values: IndexMap<&str, HashMap<&str, Value>> = IndexMap::new();
        for definition in inventory.definitions().filter(|definition| !definition.is_encrypted()) {
            if let Scope::Host(name) = &definition.scope
                && let Some(host) = by_name.get(name.as_str())
            {
                values.entry(definition.name).or_default().insert(&host.name, definition.raw());
            }
        }
        let mut habits =
            Self { named_by_address: siblings.iter().all(|host| is_address(&host.name)), ..Self::default() };
        for (name, of_hosts) in values.into_iter().filter(|(_, of_hosts)| of_hosts.len() == siblings.len()) {
            let (row, value) = (setting::named(name), &of_hosts[&*first.name]);
            if row == Some(setting::ANSIBLE_HOST) {
                continue;
            }
            if of_hosts.iter().all(|(host, value)| *value == by_name[host].access.address) {
                habits.own_address.push(name.to_owned());
            } else if (is_pattern || name.starts_with("ansible_"))
                && of_hosts.values().all(|other| other == value)
            {
                habits.same.push((name.to_owned(), value.clone()));
            }
        }
        let is_implied =
            |group: &str| ["all", "ungrouped"].contains(&group) || Role::of_group(group).is_some();
        let lists_all = |group: &&str| {
            siblings.iter().all(|host| inventory.membership_place(&host.name, group).is_some())
        };
        let groups =
            inventory.host_groups(&first.name).into_iter().filter(|group| is_pattern && !is_implied(group));
        habits.groups = groups.filter(lists_all).map(str::to_owned).collect();

        let stem = |host: &Host| host.name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
        let is_numbered = siblings.iter().all(|host| stem(host) == stem(first) && stem(host) != host.name);
        habits.numbering = (has_alike && is_numbered && !habits.named_by_address)
            .then(|| (stem(first), first.name.len() - stem(first).len()));
        habits
    }

    /// The first name of their series that is not `taken`.
    pub fn next_name(&self, taken: &BTreeSet<String>, from: &mut usize) -> String {
        let (stem, digits) = self.numbering.as_ref().map_or(("node", 1), |(stem, digits)| (stem, *digits));
        loop {
            *from += 1;
            let name = format!("{stem}{from:0digits$}");
            if !taken.contains(&name) {
                return name;
            }
        }
    }

    /// The variables that `host` lacks. ssh has its own login for a name from its configuration.
    pub fn vars_for(&self, host: &NewHost, is_alias: bool) -> Vec<(String, Value)> {
        let own = self.own_address.iter().filter(|_| is_address(&host.address));
        let own = own.map(|name| (name.clone(), host.address.as_str().into()));
        let has = |name: &str| match setting::named(name) {
            Some(row) => host.var(row).is_some(),
            None => host.vars.iter().any(|(given, _)| given == name),
        };
        let is_wanted =
            |(name, _): &(String, Value)| !(has(name) || is_alias && name.starts_with("ansible_"));
        own.chain(self.same.iter().cloned()).filter(is_wanted).collect()
    }
}
