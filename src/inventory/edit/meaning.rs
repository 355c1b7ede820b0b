//! What an inventory says, without where it says it: the yardstick for an edit.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::edit::Scope;
use crate::hash::{HashMap, HashSet};
use crate::inventory::fault::quoted;
use crate::inventory::model::{ALL, Layer, Model, UNGROUPED};
use crate::inventory::node::{Entry, Map, Name, Node};

#[derive(Default)]
pub struct Meaning {
    /// Each host's own variables.
    pub hosts: HashMap<Name, Arc<Map>>,
    pub groups: HashMap<Name, Group>,
    extra: Arc<Map>,
    /// Hosts and groups that the edit creates. Files of variables may have been waiting for them.
    pub new: HashSet<Name>,
}

#[derive(Default)]
pub struct Group {
    /// In order, because the first control plane has duties. Empty for `all` and `ungrouped`.
    pub hosts: Vec<Name>,
    pub children: BTreeSet<Name>,
    vars: Arc<Map>,
    priority: i64,
}

fn merged<'a>(layers: impl IntoIterator<Item = &'a Layer>, empty: &Arc<Map>) -> Arc<Map> {
    let mut layers = layers.into_iter();
    let mut vars = layers.next().map_or(empty, |layer| &layer.vars).clone();
    for layer in layers {
        Arc::make_mut(&mut vars).extend(layer.vars.iter().map(|(name, entry)| (name.clone(), entry.clone())));
    }
    vars
}

impl Meaning {
    pub fn of(model: &Model) -> Self {
        let empty = Arc::default();
        let mut hosts: HashMap<_, _> =
            model.hosts.iter().map(|(name, host)| (name.clone(), merged(&host.layers, &empty))).collect();
        let mut groups = HashMap::default();
        for (id, (name, group)) in model.groups.iter().enumerate() {
            // Ansible gives the variables on such a host's line to the group, but they are edited as the host's.
            if let Some(host) = model.hosts.get(name) {
                hosts.insert(name.clone(), merged(group.written_for(true).chain(&host.layers), &empty));
            }
            let meaning = Group {
                hosts: group
                    .hosts
                    .keys()
                    .filter(|_| id > UNGROUPED)
                    .map(|host| model.host_name(*host).clone())
                    .collect(),
                children: group
                    .children
                    .keys()
                    .filter(|_| id != ALL)
                    .map(|id| model.group_name(*id).clone())
                    .collect(),
                vars: merged(
                    group.written_for(false).chain(group.files.iter().map(|(_, layer)| layer)),
                    &empty,
                ),
                priority: group.priority,
            };
            groups.insert(name.clone(), meaning);
        }
        Self { hosts, groups, extra: merged(&model.extra, &empty), new: HashSet::default() }
    }

    pub fn group(&mut self, name: &str) -> &mut Group {
        if !self.groups.contains_key(name) {
            self.new.insert(name.into());
        }
        self.groups.entry(name.into()).or_insert_with(|| Group { priority: 1, ..Group::default() })
    }

    /// `Scope::Cluster` stands for `-e` and viya's file.
    pub fn set(&mut self, scope: &Scope, name: &str, node: Option<&Node>) {
        let vars = Arc::make_mut(match scope {
            Scope::Cluster => &mut self.extra,
            Scope::Group(group) => &mut self.group(group).vars,
            Scope::Host(host) => self.hosts.entry(host.as_str().into()).or_default(),
        });
        match node {
            Some(node) => vars.insert(name.into(), Entry::new(node.clone())),
            None => vars.swap_remove(name),
        };
    }

    /// Something in which `actual` is not as expected.
    pub fn difference(&self, actual: &Self) -> Option<String> {
        let variable = |owner: &str, expected: &Arc<Map>, actual: &Arc<Map>| {
            if Arc::ptr_eq(expected, actual) {
                return None;
            }
            let changed = expected.iter().find(|(name, entry)| actual.get(*name) != Some(entry));
            let is_larger = actual.len() > expected.len() && !self.new.contains(owner);
            let added = || actual.iter().find(|(name, _)| is_larger && !expected.contains_key(*name));
            changed.or_else(added).map(|(name, _)| format!("{} of {}", quoted(name), quoted(owner)))
        };
        let host = |name: &Name| match (self.hosts.get(name), actual.hosts.get(name)) {
            (Some(expected), Some(actual)) => variable(name, expected, actual),
            _ => Some(format!("the host {}", quoted(name))),
        };
        let group = |name: &Name| match (self.groups.get(name), actual.groups.get(name)) {
            (Some(a), Some(b))
                if (&a.hosts, &a.children, a.priority) == (&b.hosts, &b.children, b.priority) =>
            {
                variable(name, &a.vars, &b.vars)
            }
            // A group that Kubespray derives comes into being with the first of its sources.
            (None, Some(new)) if new.hosts.is_empty() && new.children.is_empty() => None,
            _ => Some(format!("the group {}", quoted(name))),
        };
        let unexpected_hosts = actual.hosts.keys().filter(|name| !self.hosts.contains_key(*name));
        (self.hosts.keys().chain(unexpected_hosts).filter_map(host).min())
            .or_else(|| self.groups.keys().chain(actual.groups.keys()).filter_map(group).min())
            .or_else(|| variable("-e", &self.extra, &actual.extra))
    }
}
