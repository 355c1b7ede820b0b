//! Which definition of a variable wins for a host, and what its value is.

use std::sync::Arc;

use serde_json::Value;

use super::located::{Definition, Located};
use super::model::{GroupId, HostId, Inventory, Layer, Lineage, Model, Reach};
use super::template::{self, Templates};
use crate::edit::Scope;
use crate::finding::Finding;
use crate::hash::IndexMap;

/// From this many hosts on, a table of a lineage's winners costs less than searching its layers.
const WORTH_A_TABLE: usize = 16;

/// Hosts sorted once by the groups that they share, for [`Inventory::var_across`].
#[derive(Clone, Debug, Default)]
pub struct HostSet(Vec<Vec<String>>);

/// What a variable is for some hosts.
#[derive(Debug)]
pub struct Reading<'a> {
    /// Never empty.
    pub hosts: &'a [String],
    pub value: Option<Result<Located, Finding>>,
}

fn defined<'a>(layer: &'a Layer, name: &str, scope: impl FnOnce() -> Scope) -> Option<Definition<'a>> {
    let (name, entry) = layer.vars.get_key_value(name)?;
    Some(Definition::new(name, scope(), layer, entry))
}

fn all_defined(layer: &Layer, scope: Scope) -> impl Iterator<Item = Definition<'_>> {
    layer.vars.iter().map(move |(name, entry)| Definition::new(name, scope.clone(), layer, entry))
}

impl Lineage {
    fn winner(&self, name: &str) -> Option<&(GroupId, Layer)> {
        if self.hosts.len() < WORTH_A_TABLE {
            return self.layers.iter().rfind(|(_, layer)| layer.vars.contains_key(name));
        }
        let winners = self.winners.get_or_init(|| {
            let layers = self.layers.iter().enumerate();
            layers
                .flat_map(|(at, (_, layer))| layer.vars.keys().map(move |name| (name.clone(), at)))
                .collect()
        });
        self.layers.get(*winners.get(name)?)
    }
}

impl Model {
    /// With no host, only what applies to all of them counts.
    pub fn winner(&self, host: Option<HostId>, name: &str) -> Option<Definition<'_>> {
        let per_host = *self.names.get(name)? == Reach::Host;
        if let Some(extra) = self.extra.iter().rev().find_map(|layer| defined(layer, name, || Scope::Cluster))
        {
            return Some(extra);
        }
        let Some(host) = host else {
            let all = &self.groups[super::model::ALL];
            let layers = all.inline.iter().chain(all.files.iter().map(|(_, layer)| layer));
            return layers.rev().find_map(|layer| defined(layer, name, || Scope::Group("all".into())));
        };
        let own_layers = if per_host { &self.hosts[host].layers[..] } else { &[] };
        let scope = || Scope::Host(self.host_name(host).to_string());
        own_layers.iter().rev().find_map(|layer| defined(layer, name, scope)).or_else(|| {
            let (group, layer) = self.lineages[self.hosts[host].lineage].winner(name)?;
            defined(layer, name, || Scope::Group(self.group_name(*group).to_string()))
        })
    }
}

impl Inventory {
    /// Gives templates a value for names that the inventory leaves unset, as a role's defaults would.
    /// Text in such a value is itself a template. `var` still answers `None` for those names.
    pub fn with_defaults(&self, defaults: impl Fn(&str) -> Option<Value> + Send + Sync + 'static) -> Self {
        Self { model: self.model.clone(), templates: Arc::new(Templates::with_defaults(Box::new(defaults))) }
    }

    /// Whether any host, group or `-e` sets the name.
    pub fn is_defined(&self, name: &str) -> bool {
        self.model.names.contains_key(name)
    }

    /// The name of every variable that is set anywhere, in no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.model.names.keys().map(|name| &**name)
    }

    /// `None` if the variable is not set for the host, or if there is no such host.
    pub fn var(&self, host: &str, name: &str) -> Option<Result<Located, Finding>> {
        self.model.names.get(name)?;
        template::evaluate(self, Some(self.model.hosts.get_index_of(host)?), name).0
    }

    /// As [`Self::var`], and whether the answer holds for every host of the same [`Self::group_set`].
    pub fn var_of_group_set(&self, host: &str, name: &str) -> (Option<Result<Located, Finding>>, bool) {
        if !self.is_defined(name) {
            return (None, true);
        }
        let Some(host) = self.model.hosts.get_index_of(host) else { return (None, false) };
        let (value, reach) = template::evaluate(self, Some(host), name);
        (value, reach < Reach::Host)
    }

    /// The same number for hosts that are in the same groups.
    pub fn group_set(&self, host: &str) -> Option<usize> {
        Some(self.model.hosts.get(host)?.lineage)
    }

    /// The variable as `all` and `-e` have it, for an inventory that has no hosts yet.
    pub fn var_of_all(&self, name: &str) -> Option<Result<Located, Finding>> {
        template::evaluate(self, None, name).0
    }

    /// The definition that wins for the host, not evaluated.
    pub fn definition(&self, host: &str, name: &str) -> Option<Definition<'_>> {
        self.model.winner(Some(self.model.hosts.get_index_of(host)?), name)
    }

    /// Names that are not hosts are left out.
    pub fn host_set<S: AsRef<str>>(&self, hosts: impl IntoIterator<Item = S>) -> HostSet {
        let mut by_lineage: IndexMap<usize, Vec<String>> = IndexMap::default();
        for name in hosts {
            if let Some(host) = self.model.hosts.get(name.as_ref()) {
                by_lineage.entry(host.lineage).or_default().push(name.as_ref().to_owned());
            }
        }
        HostSet(by_lineage.into_values().collect())
    }

    /// The variable for every host of the set, starting with its first. Hosts that are bound to have the
    /// same value share one reading, so a cluster-wide setting costs the same for 5 hosts as for 5,000.
    /// Different readings may still hold equal values.
    pub fn var_across<'a>(&self, hosts: &'a HostSet, name: &str) -> Vec<Reading<'a>> {
        let mut readings = Vec::new();
        for alike in &hosts.0 {
            for (at, host) in alike.iter().enumerate() {
                let (value, reach) = template::evaluate(self, self.model.hosts.get_index_of(&**host), name);
                let shared = at == 0 && reach < Reach::Host;
                readings.push(Reading { hosts: if shared { alike } else { &alike[at..=at] }, value });
                if shared {
                    break;
                }
            }
        }
        readings
    }

    /// Every definition in force: those of groups, then of hosts, then of viya's file and `-e`.
    pub fn definitions(&self) -> impl Iterator<Item = Definition<'_>> {
        let groups = self.model.groups.iter().flat_map(|(name, group)| {
            let layers = group.inline.iter().chain(group.files.iter().map(|(_, layer)| layer));
            layers.flat_map(|layer| all_defined(layer, Scope::Group(name.to_string())))
        });
        let hosts = self.model.hosts.iter().flat_map(|(name, host)| {
            host.layers.iter().flat_map(|layer| all_defined(layer, Scope::Host(name.to_string())))
        });
        groups
            .chain(hosts)
            .chain(self.model.extra.iter().flat_map(|layer| all_defined(layer, Scope::Cluster)))
    }
}
