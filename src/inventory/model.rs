//! Hosts, groups, and the layers of variables that apply to them.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use super::node::{Map, Name};
use super::template::Templates;
use super::vault::Keyring;
use crate::finding::{Finding, Place};
use crate::hash::{HashMap, IndexMap, IndexSet};

pub type HostId = usize;
pub type GroupId = usize;

pub const ALL: GroupId = 0;
pub const UNGROUPED: GroupId = 1;

/// The kind of place in which a variable is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An inventory file itself.
    Inventory,
    /// A file under `group_vars` or `host_vars`.
    VarsFile,
    /// viya4-iac-k8s's `ansible-vars.yaml`, which outranks the inventory.
    Viya,
    /// `-e`, which outranks everything.
    Extra,
}

/// How far a value is bound to be the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reach {
    #[default]
    Everyone,
    Lineage,
    Host,
}

impl Reach {
    pub fn of_group(group: GroupId) -> Self {
        if group == ALL { Self::Everyone } else { Self::Lineage }
    }
}

/// Variables that are written together.
#[derive(Clone)]
pub struct Layer {
    /// `None` on the command line.
    pub file: Option<Arc<Path>>,
    pub origin: Origin,
    /// The whole file is a vault.
    pub encrypted: bool,
    pub vars: Arc<Map>,
}

impl Layer {
    pub fn place(&self, line: usize) -> Option<Place> {
        Some(Place { file: self.file.clone()?, line: if self.encrypted { 1 } else { line } })
    }
}

pub struct Host {
    pub place: Place,
    /// The groups that list it directly.
    pub groups: Vec<GroupId>,
    /// Weakest first.
    pub layers: Vec<Layer>,
    pub lineage: usize,
}

#[derive(Default)]
pub struct Group {
    /// `None` for `all` and `ungrouped` until a file names them.
    pub place: Option<Place>,
    /// Written in no file: Kubespray would derive it when it runs.
    pub implied: bool,
    pub hosts: IndexMap<HostId, Place>,
    pub children: IndexMap<GroupId, Option<Place>>,
    pub parents: Vec<GroupId>,
    pub depth: usize,
    pub priority: i64,
    /// From inventory files, weakest first.
    pub inline: Vec<Layer>,
    /// Positions in `inline` of what was written for a host of the same name, which Ansible gives to the group.
    pub of_namesake: Vec<usize>,
    /// From `group_vars`, with the position of the folder among the sources.
    pub files: Vec<(usize, Layer)>,
}

impl Group {
    /// The inline layers that were written for the host of the same name, or else those that were not.
    pub fn written_for(&self, namesake: bool) -> impl Iterator<Item = &Layer> {
        let layers = self.inline.iter().enumerate();
        layers
            .filter(move |(at, _)| self.of_namesake.binary_search(at).is_ok() == namesake)
            .map(|(_, layer)| layer)
    }
}

/// What all hosts with the same groups have in common, so that group variables are never copied per host.
#[derive(Default)]
pub struct Lineage {
    /// With ancestors, weakest first, as the files have it.
    pub written: Vec<GroupId>,
    /// The same, with the groups that Kubespray derives.
    pub groups: Vec<GroupId>,
    /// Of `groups`, weakest first.
    pub layers: Vec<(GroupId, Layer)>,
    pub hosts: Vec<HostId>,
    /// Each name's winner among `layers`, kept only where many hosts will ask.
    pub winners: OnceLock<HashMap<Name, usize>>,
}

#[derive(Default)]
pub struct Model {
    pub hosts: IndexMap<Name, Host>,
    pub groups: IndexMap<Name, Group>,
    pub lineages: Vec<Lineage>,
    /// Weakest first.
    pub extra: Vec<Layer>,
    /// Every variable that is defined, and the narrowest reach of its definitions.
    pub names: HashMap<Name, Reach>,
    pub warnings: Vec<Finding>,
    pub keyring: Keyring,
    /// Of the first inventory.
    pub dir: std::path::PathBuf,
}

/// Ids are positions in these maps, which never shrink, so there is always a key.
fn key_at<T>(map: &IndexMap<Name, T>, id: usize) -> &Name {
    static NONE: LazyLock<Name> = LazyLock::new(Name::default);
    map.get_index(id).map_or_else(|| &*NONE, |(name, _)| name)
}

impl Model {
    pub fn host_name(&self, host: HostId) -> &Name {
        key_at(&self.hosts, host)
    }

    pub fn group_name(&self, group: GroupId) -> &Name {
        key_at(&self.groups, group)
    }

    /// In Ansible's order: the group's own hosts, then its children's, level by level.
    pub fn members(&self, group: GroupId) -> IndexSet<HostId> {
        let mut hosts = IndexSet::default();
        let mut seen = IndexSet::from_iter([group]);
        let mut queue = VecDeque::from([group]);
        while let Some(group) = queue.pop_front() {
            hosts.extend(self.groups[group].hosts.keys());
            queue.extend(self.groups[group].children.keys().filter(|child| seen.insert(**child)));
        }
        hosts
    }

    /// `members`, then the hosts that Kubespray would add.
    pub fn members_with_implied(&self, group: GroupId) -> IndexSet<HostId> {
        let mut hosts = self.members(group);
        for source in super::hierarchy::implied_by(self, group) {
            hosts.extend(self.members_with_implied(source));
        }
        hosts
    }
}

/// What the files say. Cheap to clone.
#[derive(Clone)]
pub struct Inventory {
    pub(super) model: Arc<Model>,
    pub(super) templates: Arc<Templates>,
}

impl std::fmt::Debug for Inventory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.hosts()).finish()
    }
}

impl Inventory {
    pub fn dir(&self) -> &std::path::Path {
        &self.model.dir
    }

    /// What was read, but probably not as it was meant.
    pub fn warnings(&self) -> &[Finding] {
        &self.model.warnings
    }

    /// In the order of their first mention.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.model.hosts.keys().map(|name| &**name)
    }

    /// The groups in the files, after `all` and `ungrouped`.
    pub fn groups(&self) -> impl Iterator<Item = &str> + Clone {
        self.model.groups.iter().filter(|(_, group)| !group.implied).map(|(name, _)| &**name)
    }

    pub fn has_host(&self, host: &str) -> bool {
        self.model.hosts.contains_key(host)
    }

    pub fn has_group(&self, group: &str) -> bool {
        self.model.groups.get(group).is_some_and(|group| !group.implied)
    }

    /// With the hosts of its children, in Ansible's order. Empty if there is no such group.
    pub fn group_hosts(&self, group: &str) -> Vec<&str> {
        let members = self.model.groups.get_index_of(group).map(|group| self.model.members(group));
        members.into_iter().flatten().map(|host| &**self.model.host_name(host)).collect()
    }

    pub fn group_children(&self, group: &str) -> Vec<&str> {
        let children = self.model.groups.get(group).into_iter().flat_map(|group| group.children.keys());
        children.map(|child| &**self.model.group_name(*child)).collect()
    }

    /// The host's groups and their ancestors, without `all`, sorted: Ansible's `group_names`.
    pub fn host_groups(&self, host: &str) -> Vec<&str> {
        let groups = self
            .model
            .hosts
            .get(host)
            .into_iter()
            .flat_map(|host| &self.model.lineages[host.lineage].written);
        let mut names: Vec<&str> =
            groups.filter(|id| **id != ALL).map(|id| &**self.model.group_name(*id)).collect();
        names.sort_unstable();
        names
    }

    /// Where the host is first given variables in an inventory file, or else first mentioned.
    pub fn host_place(&self, host: &str) -> Option<Place> {
        self.model.hosts.get(host).map(|host| host.place.clone())
    }

    /// Where the group's hosts or children are first listed, or else where it is first mentioned.
    pub fn group_place(&self, group: &str) -> Option<Place> {
        self.model.groups.get(group)?.place.clone()
    }

    /// The line that puts the host in the group, or in one of the group's descendants.
    pub fn membership_place(&self, host: &str, group: &str) -> Option<Place> {
        let (id, _, host) = self.model.hosts.get_full(host)?;
        let group = self.model.groups.get_index_of(group)?;
        let leads_there =
            |direct: &&GroupId| super::hierarchy::ancestry(&self.model, [**direct]).contains(&group);
        let direct = host
            .groups
            .iter()
            .find(|direct| **direct == group)
            .or_else(|| host.groups.iter().find(leads_there))?;
        self.model.groups[*direct].hosts.get(&id).cloned()
    }
}
