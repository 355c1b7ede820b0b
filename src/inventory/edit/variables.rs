//! Edits to variables: which definitions change, and where a new one goes.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::editor::Change;
use super::{Done, Step, refusal};
use crate::edit::Scope;
use crate::hash::{IndexMap, IndexSet};
use crate::inventory::fault::quoted;
use crate::inventory::located::Definition;
use crate::inventory::model::{ALL, HostId, Layer, Model, Origin};
use crate::inventory::node::Node;
use crate::inventory::sources::GROUP_VARS;

/// Hosts outside these groups (NFS, database, jump) have no say in what is cluster-wide.
const NODE_GROUPS: [&str; 4] = ["kube_control_plane", "k8s_control_plane", "k8s_cluster", "k8s_node"];
const ETCD_GROUP: &str = "etcd";

pub fn check_name(name: &str) -> Done {
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(());
    }
    Err(refusal(format!("{} cannot be a variable's name", quoted(name)))
        .fix("use letters, digits and underscores"))
}

/// Control planes first, and how many of them all are Kubernetes nodes.
fn cluster_hosts(model: &Model) -> (IndexSet<HostId>, usize) {
    let members = |name: &str| {
        model.groups.get_index_of(name).map(|id| model.members_with_implied(id)).unwrap_or_default()
    };
    let mut hosts: IndexSet<HostId> = NODE_GROUPS.into_iter().flat_map(members).collect();
    if hosts.is_empty() {
        hosts = model.members(ALL);
    }
    let nodes = hosts.len();
    hosts.extend(members(ETCD_GROUP));
    (hosts, nodes)
}

/// A host's own definition follows a cluster-wide edit only if it agrees with the first control plane.
/// Any other is an exception that somebody made on purpose.
fn follows(definition: &Definition<'_>, first: Option<&Definition<'_>>) -> bool {
    !matches!(definition.scope, Scope::Host(_)) || first.is_some_and(|first| first.entry == definition.entry)
}

/// A scope's own layers, weakest first.
fn layers<'a>(model: &'a Model, scope: &Scope) -> Vec<&'a Layer> {
    match scope {
        Scope::Cluster => model.extra.iter().collect(),
        Scope::Host(host) => {
            model.hosts.get(host.as_str()).into_iter().flat_map(|host| &host.layers).collect()
        }
        Scope::Group(group) => {
            let group = model.groups.get(group.as_str()).into_iter();
            group
                .flat_map(|group| group.written_for(false).chain(group.files.iter().map(|(_, layer)| layer)))
                .collect()
        }
    }
}

/// What Ansible reads as a group's variable may be written on the line of a host of the same name.
fn as_written(model: &Model, scope: &Scope, name: &str) -> Scope {
    let sets_it = |layer: &Layer| layer.vars.contains_key(name);
    match scope {
        Scope::Group(group)
            if model.groups.get(group.as_str()).is_some_and(|group| group.written_for(true).any(sets_it))
                && !layers(model, scope).into_iter().any(sets_it) =>
        {
            Scope::Host(group.clone())
        }
        scope => scope.clone(),
    }
}

/// Of an owner's files, the one named after it or after the cluster, as Kubespray's are. Never a vault.
fn main_file(layers: &[&Layer], owner: &str) -> Option<Arc<Path>> {
    let plain = layers.iter().filter(|layer| layer.origin == Origin::VarsFile && !layer.encrypted);
    let is_main = |path: &Path| {
        path.file_stem().is_some_and(|stem| {
            [owner, &owner.replace('_', "-"), "main", "vars"].iter().any(|name| stem == *name)
        })
    };
    plain.filter_map(|layer| layer.file.clone()).min_by_key(|path| !is_main(path))
}

impl Step {
    pub(super) fn set_var(&mut self, scope: &Scope, name: &str, value: &Value) -> Done {
        let model = self.model();
        if !model.names.contains_key(name) {
            check_name(name)?;
        }
        let extra = model.winner(None, name).filter(|definition| definition.scope == Scope::Cluster);
        let host = match scope {
            Scope::Cluster => return self.set_for_cluster(name, value),
            Scope::Host(host) => self.require_host(host).map(|()| model.hosts.get_index_of(host.as_str()))?,
            Scope::Group(group) => {
                let id = model.groups.get_index_of(group.as_str());
                let id = id.ok_or_else(|| {
                    refusal(format!("there is no group {}", quoted(group))).fix("add a host to it first")
                })?;
                let takes_it = |host: &HostId| {
                    model.winner(Some(*host), name).is_some_and(|winner| winner.scope == *scope)
                };
                model.members_with_implied(id).into_iter().find(takes_it)
            }
        };
        if let Some(extra) = extra {
            let source = if extra.origin == Origin::Viya { "ansible-vars.yaml" } else { "-e" };
            return Err(refusal(format!(
                "{} is set for every host by {source}, which outranks hosts and groups",
                quoted(name)
            ))
            .fix("change it there, or remove it there first")
            .at(extra.place));
        }
        self.set_own(scope, name, value, host)
    }

    fn set_for_cluster(&mut self, name: &str, value: &Value) -> Done {
        let model = self.model();
        let (hosts, nodes) = cluster_hosts(&model);
        let first = model.winner(hosts.first().copied(), name);
        let mut owners: IndexMap<Scope, Option<HostId>> = IndexMap::default();
        let mut is_lacking = false;
        for (at, host) in
            hosts.iter().map(|host| Some(*host)).chain(hosts.is_empty().then_some(None)).enumerate()
        {
            match model.winner(host, name) {
                Some(winner) if follows(&winner, first.as_ref()) => {
                    owners.entry(winner.scope).or_insert(host);
                }
                Some(_) => {}
                None => is_lacking |= at < nodes.max(1),
            }
        }
        if is_lacking {
            // viya's users keep their settings in its file, but there it would outrank a host's own.
            let has_viya_file = model.extra.iter().any(|layer| layer.origin == Origin::Viya);
            let use_it = has_viya_file && !model.names.contains_key(name) && !name.starts_with("ansible_");
            owners.entry(if use_it { Scope::Cluster } else { Scope::Group("all".into()) }).or_insert(None);
        }
        owners.into_iter().try_for_each(|(scope, host)| self.set_own(&scope, name, value, host))
    }

    /// Changes the scope's own definition, or gives it one. `host` is one for which that definition wins.
    fn set_own(&mut self, scope: &Scope, name: &str, value: &Value, host: Option<HostId>) -> Done {
        let model = self.model();
        let scope = &as_written(&model, scope, name);
        let layers = layers(&model, scope);
        let holder = layers.iter().copied().rfind(|layer| layer.vars.contains_key(name));
        let old = holder.and_then(|layer| layer.vars.get(name)).map(|entry| &entry.node);
        let new = self.successor(holder, name, value, host)?;
        self.expected.set(scope, name, Some(&new));
        if old == Some(&new) {
            return Ok(());
        }
        let file = match (holder, scope) {
            (Some(layer), _) => {
                self.file_of(layer, name).map(|file| (layer.origin != Origin::Inventory).then_some(file))?
            }
            (None, Scope::Cluster) => self.original.layout.viya_vars.clone(),
            (None, Scope::Host(host)) => main_file(&layers, host),
            (None, Scope::Group(group)) if self.before.has_group(group) => main_file(&layers, group),
            (None, Scope::Group(group)) => {
                main_file(&layers, group).or_else(|| self.new_group_file(group, &layers))
            }
        };
        match (file, scope) {
            (Some(file), _) => {
                self.guard_secrets(&file, name, &new)?;
                self.edit_vars_file(&file, |editor| editor.set_top(name, old, Some(&new)))
            }
            (None, Scope::Host(host)) => self.write_host_var(host, name, &new),
            (None, Scope::Group(group)) => {
                let file = holder.map_or_else(|| self.home_of(group), |layer| self.file_of(layer, name))?;
                self.guard_secrets(&file, name, &new)?;
                self.edit_inventory(&file, |editor| editor.set_group_var(group, name, old, Some(&new)))
            }
            (None, Scope::Cluster) => Err(refusal(format!("there is no file for {}", quoted(name)))),
        }
    }

    /// A group that only Kubespray derives can have variables nowhere but in `group_vars`.
    fn new_group_file(&self, group: &str, layers: &[&Layer]) -> Option<Arc<Path>> {
        let vault = layers.iter().rev().find_map(|layer| layer.file.clone());
        vault.or_else(|| {
            Some(self.original.layout.bases.last()?.join(GROUP_VARS).join(format!("{group}.yml")).into())
        })
    }

    fn file_of(&self, layer: &Layer, name: &str) -> Done<Arc<Path>> {
        layer.file.clone().ok_or_else(|| {
            refusal(format!("{} is set with -e on the command line, which outranks every file", quoted(name)))
                .fix("start again without that -e")
        })
    }

    /// On the line that sets the variable; else on one that sets others; else where the host is first named.
    pub(super) fn write_host_var(&mut self, host: &str, name: &str, new: &Node) -> Done {
        let mentions = self.mentions(host);
        let best = mentions.iter().rfind(|mention| mention.vars.contains_key(name)).or_else(|| {
            mentions
                .iter()
                .min_by_key(|mention| (mention.is_range, mention.vars.is_empty(), &*mention.group != "all"))
        });
        let best = best.ok_or_else(|| refusal(format!("{} is in no file", quoted(host))))?;
        self.guard_secrets(&best.file, name, new)?;
        let mut alike = self.isolated(host, |other| {
            (&other.file, &other.group, &other.vars) == (&best.file, &best.group, &best.vars)
        })?;
        self.edit_mentions(alike.pop().as_slice(), Change::SetVar(name.into(), Some(new.clone())))
    }

    pub(super) fn unset_var(&mut self, scope: &Scope, name: &str) -> Done {
        let model = self.model();
        if *scope != Scope::Cluster {
            return self.unset_own(scope, name);
        }
        let (hosts, _) = cluster_hosts(&model);
        let first = model.winner(hosts.first().copied(), name);
        let mut owners = IndexSet::from_iter([Scope::Cluster]);
        let mut groups = IndexSet::from_iter([ALL]);
        for host in hosts {
            owners.extend(
                model
                    .winner(Some(host), name)
                    .filter(|winner| follows(winner, first.as_ref()))
                    .map(|winner| winner.scope),
            );
            groups.extend(&model.lineages[model.hosts[host].lineage].groups);
        }
        owners.extend(groups.into_iter().map(|group| Scope::Group(model.group_name(group).to_string())));
        owners.iter().try_for_each(|scope| self.unset_own(scope, name))
    }

    /// Removes every definition that the scope has, so that no weaker one of its own takes over.
    fn unset_own(&mut self, scope: &Scope, name: &str) -> Done {
        let model = self.model();
        let scope = &as_written(&model, scope, name);
        for layer in layers(&model, scope).into_iter().filter(|layer| layer.vars.contains_key(name)) {
            let file = self.file_of(layer, name)?;
            match (layer.origin, scope) {
                (Origin::Inventory, Scope::Group(group)) => {
                    self.edit_inventory(&file, |editor| editor.set_group_var(group, name, None, None))?;
                }
                (Origin::Inventory, _) => {}
                _ => self.edit_vars_file(&file, |editor| editor.set_top(name, None, None))?,
            }
            self.expected.set(scope, name, None);
        }
        if let Scope::Host(host) = scope {
            self.require_host(host)?;
            let is_port = name == "ansible_port";
            let mut ports = self.isolated(host, |mention| is_port && mention.has_port)?;
            ports.iter_mut().for_each(|mention| mention.has_port = false);
            self.edit_mentions(&ports, Change::Rename(host.as_str().into()))?;
            let mentions = self.isolated(host, |mention| mention.vars.contains_key(name))?;
            self.edit_mentions(&mentions, Change::SetVar(name.into(), None))?;
            self.expected.set(scope, name, None);
        }
        Ok(())
    }
}
