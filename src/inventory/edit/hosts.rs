//! Edits to hosts and to groups' members.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::editor::{Change, Mention};
use super::{Done, Step, refusal, variables};
use crate::inventory::fault::quoted;
use crate::inventory::node::{Entry, Map, Name, Node};
use crate::inventory::sources::HOST_VARS;
use crate::inventory::vars_files::Folder;
use crate::inventory::{hostnames, limits};

/// Hosts that are yet to be written, by group.
#[derive(Default)]
pub struct Joining {
    groups: IndexMap<Name, Vec<(Name, Arc<Map>)>>,
    lists_all: Option<bool>,
}

fn is_builtin(group: &str) -> bool {
    matches!(group, "all" | "ungrouped")
}

impl Step {
    pub(super) fn require_host(&self, host: &str) -> Done {
        match self.before.has_host(host) {
            true => Ok(()),
            false => Err(refusal(format!("there is no host {}", quoted(host))).fix("check the name")),
        }
    }

    fn check_new_host(&self, name: &str) -> Done {
        if name.len() > limits::NAME_BYTES || name.contains('[') || !hostnames::is_address(name) {
            return Err(refusal(format!("{} is not a host's name or address", quoted(name)))
                .fix("use letters, digits, hyphens and dots"));
        }
        if self.expected.hosts.contains_key(name) || self.expected.groups.contains_key(name) {
            return Err(refusal(format!("{} is already the name of a host or a group", quoted(name)))
                .fix("choose another name")
                .at(self.before.host_place(name).or(self.before.group_place(name))));
        }
        Ok(())
    }

    fn check_group(&self, name: &str) -> Done {
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
            && name.starts_with(|c: char| c.is_alphanumeric() || c == '_');
        match self.before.has_group(name) || is_plain && !self.expected.hosts.contains_key(name) {
            true => Ok(()),
            false => Err(refusal(format!("{} cannot be a group's name", quoted(name)))
                .fix("use letters, digits and underscores, and a name that no host has")),
        }
    }

    pub(super) fn add_host(
        &mut self,
        name: &str,
        groups: &[String],
        vars: &[(String, Value)],
        joining: &mut Joining,
    ) -> Done {
        self.check_new_host(name)?;
        let groups: indexmap::IndexSet<&str> =
            groups.iter().map(String::as_str).filter(|group| !is_builtin(group)).collect();
        let lists_all = match joining.lists_all {
            Some(known) => known,
            None => {
                let mut found = false;
                self.edit_inventory(&self.home_of("all")?, |editor| {
                    found = editor.lists_all();
                    Some(())
                })?;
                *joining.lists_all.insert(found)
            }
        };
        let home = groups.first().copied().filter(|_| !lists_all).unwrap_or("all");
        let mut own = Map::default();
        for (name, value) in vars {
            let node = Node::from_json(value, 1);
            variables::check_name(name)?;
            self.guard_secrets(&self.home_of(home)?, name, &node)?;
            own.insert(name.as_str().into(), Entry::new(node));
        }
        let own = Arc::new(own);
        self.expected.hosts.insert(name.into(), own.clone());
        self.expected.new.insert(name.into());
        if home == "all" {
            joining.groups.entry(home.into()).or_default().push((name.into(), own.clone()));
        }
        for group in groups {
            self.join(name, group, if group == home { own.clone() } else { Arc::default() }, joining)?;
        }
        Ok(())
    }

    pub(super) fn add_to_group(&mut self, host: &str, group: &str, joining: &mut Joining) -> Done {
        self.require_host(host)?;
        let is_listed = self
            .expected
            .groups
            .get(group)
            .is_some_and(|group| group.hosts.iter().any(|name| **name == *host));
        if is_builtin(group) || is_listed || self.before.host_groups(host).contains(&group) {
            return Ok(());
        }
        self.join(host, group, Arc::default(), joining)
    }

    fn join(&mut self, host: &str, group: &str, vars: Arc<Map>, joining: &mut Joining) -> Done {
        self.check_group(group)?;
        self.expected.group(group).hosts.push(host.into());
        joining.groups.entry(group.into()).or_default().push((host.into(), vars));
        Ok(())
    }

    pub(super) fn write_members(&mut self, joining: Joining) -> Done {
        let model = self.model();
        for (group, hosts) in joining.groups {
            // After the group's last host, wherever that is, so that the order of the others stands.
            let last =
                model.groups.get(&group).filter(|_| !is_builtin(&group)).and_then(|group| group.hosts.last());
            let file = last.map_or_else(|| self.home_of(&group), |(_, place)| Ok(place.file.clone()))?;
            self.edit_inventory(&file, |editor| editor.add_hosts(&group, &hosts))?;
        }
        Ok(())
    }

    pub(super) fn add_child_group(&mut self, parent: &str, child: &str) -> Done {
        self.check_group(parent)?;
        self.check_group(child)?;
        if parent == child || is_builtin(child) || parent == "ungrouped" {
            return Err(refusal(format!("{} cannot be a child of {}", quoted(child), quoted(parent)))
                .fix("choose another group"));
        }
        self.expected.group(child);
        // INI wants a child declared in the same file or an earlier one.
        let file = self.home_of(if self.before.has_group(child) { child } else { parent })?;
        if !self.before.has_group(child) {
            self.edit_inventory(&file, |editor| editor.add_hosts(child, &[]))?;
        }
        if parent != "all" && self.expected.group(parent).children.insert(child.into()) {
            self.edit_inventory(&file, |editor| editor.add_child(parent, child))?;
        }
        Ok(())
    }

    /// The mentions that pass the filter, after taking the host out of any range among them.
    pub(super) fn isolated(&mut self, host: &str, filter: impl Fn(&Mention) -> bool) -> Done<Vec<Mention>> {
        let mentions = |step: &Self| step.mentions(host).into_iter().filter(&filter).collect::<Vec<_>>();
        let (ranges, alone): (Vec<_>, Vec<_>) =
            mentions(self).into_iter().partition(|mention| mention.is_range);
        if ranges.is_empty() {
            return Ok(alone);
        }
        self.edit_mentions(&ranges, Change::Isolate)?;
        Ok(mentions(self))
    }

    pub(super) fn rename_host(&mut self, from: &str, to: &str) -> Done {
        self.require_host(from)?;
        if from == to {
            return Ok(());
        }
        self.check_new_host(to)?;
        let mentions = self.isolated(from, |_| true)?;
        self.edit_mentions(&mentions, Change::Rename(to.into()))?;
        let original = self.original.clone();
        for folder in original.layout.bases.iter().map(|base| base.join(HOST_VARS)) {
            for (ending, paths) in Folder::new(&original, &folder).entries(from) {
                let (old, new) = (folder.join([from, ending].concat()), folder.join([to, ending].concat()));
                for path in paths {
                    let moved: PathBuf =
                        new.components().chain(path.components().skip(old.components().count())).collect();
                    self.move_file(path, &moved)?;
                }
            }
        }
        let vars = self.expected.hosts.remove(from).unwrap_or_default();
        self.expected.hosts.insert(to.into(), vars);
        let members = self.expected.groups.values_mut().flat_map(|group| &mut group.hosts);
        members.filter(|name| ***name == *from).for_each(|name| *name = to.into());
        Ok(())
    }

    /// Leaves the host's `host_vars`, which another inventory in the folder may use.
    pub(super) fn remove_host(&mut self, host: &str) -> Done {
        self.require_host(host)?;
        let mentions = self.isolated(host, |_| true)?;
        self.edit_mentions(&mentions, Change::Remove)?;
        self.expected.hosts.remove(host);
        self.expected.groups.values_mut().for_each(|group| group.hosts.retain(|name| **name != *host));
        Ok(())
    }

    /// The host stays in the inventory, with its variables, even if this was the line that held them.
    pub(super) fn remove_from_group(&mut self, host: &str, group: &str) -> Done {
        self.require_host(host)?;
        if is_builtin(group) {
            return Err(refusal(format!("no host can leave {}", quoted(group)))
                .fix("remove the host, or give it a group"));
        }
        let groups = self.before.host_groups(host);
        if let Some(child) =
            self.before.group_children(group).into_iter().find(|child| groups.contains(child))
        {
            return Err(refusal(format!(
                "{} is in {} through its child group {}",
                quoted(host),
                quoted(group),
                quoted(child)
            ))
            .fix(format!("take the host out of {child}, or list the hosts of {group} one by one"))
            .at(self.before.group_place(group)));
        }
        let in_group = |mention: &Mention| *mention.group == *group;
        let leaving = self.isolated(host, in_group)?;
        let Some(first) = leaving.first() else { return Ok(()) };
        let staying: Vec<Mention> =
            self.mentions(host).into_iter().filter(|mention| !in_group(mention)).collect();
        let holder = leaving.iter().find(|mention| mention.has_port || !mention.vars.is_empty());
        if (staying.is_empty() || holder.is_some()) && !staying.iter().any(|mention| &*mention.group == "all")
        {
            self.edit_mentions(std::slice::from_ref(holder.unwrap_or(first)), Change::CopyToAll)?;
        }
        let leaving = self.isolated(host, in_group)?;
        self.edit_mentions(&leaving, Change::Remove)?;
        self.expected.group(group).hosts.retain(|name| **name != *host);
        if self.postponed.is_some() {
            // Nothing is written yet. If a variable is lost, reading back refuses the bulk edit.
            return Ok(());
        }
        let actual = self.read_back()?.hosts.remove(host).unwrap_or_default();
        let expected = self.expected.hosts.get(host).cloned().unwrap_or_default();
        for (name, entry) in expected.iter().filter(|(name, entry)| actual.get(*name) != Some(entry)) {
            self.write_host_var(host, name, &entry.node)?;
        }
        Ok(())
    }
}
