//! Puts the statements of every file together, in the order in which Ansible does.

use std::path::Path;
use std::sync::Arc;

use super::document::Statement;
use super::fault::{Fault, quoted};
use super::model::{ALL, Group, GroupId, Host, Inventory, Layer, Model, Origin, Reach, UNGROUPED};
use super::node::{Entry, Kind, Map, Name, Node};
use super::sources::Source;
use super::workspace::Workspace;
use super::{hierarchy, hostnames, limits, vars_files};
use crate::finding::{Finding, Place};
use crate::hash::IndexMap;

const PRIORITY: &str = "ansible_group_priority";

pub fn build(workspace: &Workspace) -> Result<Inventory, Vec<Finding>> {
    let mut model =
        Model { keyring: workspace.keyring.clone(), dir: workspace.dir().to_owned(), ..Model::default() };
    for name in ["all", "ungrouped"] {
        model.groups.insert(name.into(), Group { priority: 1, ..Group::default() });
    }
    link(&mut model, ALL, UNGROUPED, None);
    let mut errors = Vec::new();
    for source in &workspace.layout.sources {
        match source {
            Source::File { path, stray } => match read_file(&mut model, workspace, path) {
                Err(fault) if *stray => model.warnings.push(skipped(&fault, path)),
                // A group may seem undefined only because the file that defines it could not be read.
                Err(fault) if !errors.is_empty() && fault.id == "inventory-group-undefined" => {}
                read => errors.extend(read.err().map(|fault| fault.error(path))),
            },
            Source::HostList(list) => {
                errors.extend(read_list(&mut model, list).err().map(|fault| fault.error(list)))
            }
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    hierarchy::settle(&mut model).map_err(|error| vec![error])?;
    vars_files::attach(&mut model, workspace)?;
    hierarchy::trace(&mut model).map_err(|error| vec![error])?;
    warn_of_clashes(&mut model);
    Ok(Inventory { model: Arc::new(model), templates: Arc::default() })
}

fn skipped(fault: &Fault, path: &Arc<Path>) -> Finding {
    let message = format!("this file is in the inventory's directory but is no inventory: {}", fault.message);
    Fault::new(
        "inventory-file-skipped",
        fault.line,
        message,
        "give -i the inventory file instead of its directory",
    )
    .warning(path)
}

fn read_file(model: &mut Model, workspace: &Workspace, path: &Arc<Path>) -> Result<(), Fault> {
    let Some(file) = workspace.files.get(path) else { return Ok(()) };
    let parsed = file.as_inventory(path, &workspace.keyring.passwords).map_err(Fault::clone)?;
    model.warnings.extend(parsed.warnings.iter().map(|warning| warning.warning(path)));
    Reader::new(model, path, file.is_encrypted()).read(&parsed.content)
}

fn read_list(model: &mut Model, list: &Arc<Path>) -> Result<(), Fault> {
    let text = list.to_string_lossy();
    let hosts = text.split(',').map(str::trim).filter(|host| !host.is_empty()).map(|host| {
        let (name, port) = hostnames::split_port(host);
        Statement::Hosts {
            group: "ungrouped".into(),
            names: vec![name.into()],
            port,
            vars: Arc::default(),
            line: 1,
        }
    });
    Reader::new(model, list, false).read(&hosts.collect::<Vec<_>>())
}

fn link(model: &mut Model, parent: GroupId, child: GroupId, place: Option<Place>) {
    if !model.groups[parent].children.contains_key(&child) {
        model.groups[parent].children.insert(child, place);
        model.groups[child].parents.push(parent);
    }
}

/// Notes that these variables exist.
pub fn index(model: &mut Model, vars: &Map, reach: Reach) {
    for name in vars.keys() {
        match model.names.get_mut(name) {
            Some(known) => *known = reach.max(*known),
            None => drop(model.names.insert(name.clone(), reach)),
        }
    }
}

/// A group that is used before it is declared.
struct Pending {
    line: usize,
    /// Empty if all that was seen is its `:vars` section.
    parents: Vec<(GroupId, usize)>,
}

struct Reader<'a> {
    model: &'a mut Model,
    file: &'a Arc<Path>,
    encrypted: bool,
    pending: IndexMap<Name, Pending>,
    /// The line that opened the current group.
    opened: IndexMap<GroupId, usize>,
}

impl<'a> Reader<'a> {
    fn new(model: &'a mut Model, file: &'a Arc<Path>, encrypted: bool) -> Self {
        Self { model, file, encrypted, pending: IndexMap::default(), opened: IndexMap::default() }
    }

    fn read(mut self, statements: &[Statement]) -> Result<(), Fault> {
        for statement in statements {
            match statement {
                Statement::Group { name, line, declares } => self.group(name, *line, *declares)?,
                Statement::Child { parent, child, line } => self.child(self.id(parent), child, *line),
                Statement::Vars { group, vars } => self.group_vars(self.id(group), vars)?,
                Statement::Hosts { group, names, port, vars, line } => {
                    let group = self.id(group);
                    self.about_to_fill(group);
                    index(self.model, vars, Reach::Host);
                    names.iter().try_for_each(|name| self.host(group, name, *port, vars, *line))?;
                }
            }
        }
        match self.pending.iter().min_by_key(|(_, pending)| pending.line) {
            Some((name, pending)) => Err(self.undefined(name, pending)),
            None => Ok(()),
        }
    }

    fn id(&self, group: &str) -> GroupId {
        self.model.groups.get_index_of(group).unwrap_or(UNGROUPED)
    }

    fn place(&self, line: usize) -> Place {
        Place { file: self.file.clone(), line: if self.encrypted { 1 } else { line } }
    }

    fn layer(&self, vars: Arc<Map>) -> Layer {
        Layer { file: Some(self.file.clone()), origin: Origin::Inventory, encrypted: self.encrypted, vars }
    }

    fn group(&mut self, name: &Name, line: usize, declares: bool) -> Result<(), Fault> {
        if !self.model.groups.contains_key(name) {
            if self.model.groups.len() >= limits::GROUPS {
                return Err(Fault::too_large(line, "there are too many groups", limits::GROUPS));
            }
            if !declares {
                self.pending.entry(name.clone()).or_insert(Pending { line, parents: Vec::new() });
            }
            self.model.groups.insert(name.clone(), Group { priority: 1, ..Group::default() });
        }
        let (id, place) = (self.id(name), self.place(line));
        self.model.groups[id].place.get_or_insert(place);
        self.opened.insert(id, line);
        if declares && let Some(pending) = self.pending.swap_remove(name) {
            for (parent, line) in pending.parents {
                link(self.model, parent, id, Some(self.place(line)));
            }
        }
        Ok(())
    }

    /// A group is best found where its members are, which may be below its first mention.
    fn about_to_fill(&mut self, id: GroupId) {
        let group = &self.model.groups[id];
        if group.hosts.is_empty()
            && group.children.is_empty()
            && let Some(line) = self.opened.get(&id)
        {
            self.model.groups[id].place = Some(self.place(*line));
        }
    }

    fn child(&mut self, parent: GroupId, child: &Name, line: usize) {
        self.about_to_fill(parent);
        match self.model.groups.get_index_of(child) {
            Some(child) => link(self.model, parent, child, Some(self.place(line))),
            None => {
                let pending =
                    self.pending.entry(child.clone()).or_insert(Pending { line, parents: Vec::new() });
                pending.parents.push((parent, line));
            }
        }
    }

    fn group_vars(&mut self, group: GroupId, vars: &Arc<Map>) -> Result<(), Fault> {
        let mut vars = vars.clone();
        if let Some(entry) = vars.get(PRIORITY) {
            let priority = match &entry.node.kind {
                Kind::Number(number, _) => number.as_i64().or(number.as_f64().map(|n| n as i64)),
                Kind::Text(text) => text.trim().parse().ok(),
                _ => None,
            };
            self.model.groups[group].priority = priority.ok_or_else(|| {
                Fault::syntax(
                    entry.line,
                    format!("{PRIORITY} is not a number"),
                    "give it a whole number, such as 10",
                )
            })?;
            Arc::make_mut(&mut vars).shift_remove(PRIORITY);
        }
        index(self.model, &vars, Reach::of_group(group));
        let layer = self.layer(vars);
        self.model.groups[group].inline.push(layer);
        Ok(())
    }

    fn host(
        &mut self,
        group: GroupId,
        name: &Name,
        port: Option<u64>,
        vars: &Arc<Map>,
        line: usize,
    ) -> Result<(), Fault> {
        let place = self.place(line);
        let id = self.model.hosts.get_index_of(name).unwrap_or(self.model.hosts.len());
        if id == self.model.hosts.len() {
            if id >= limits::HOSTS {
                return Err(Fault::too_large(line, "there are too many hosts", limits::HOSTS));
            }
            // Ansible heeds a port only at a host's first mention.
            let mut layers = Vec::new();
            if let Some(port) = port {
                let vars = Map::from_iter([(
                    "ansible_port".into(),
                    Entry::new(Node::from_json(&port.into(), line)),
                )]);
                index(self.model, &vars, Reach::Host);
                layers.push(self.layer(Arc::new(vars)));
            }
            self.model
                .hosts
                .insert(name.clone(), Host { place: place.clone(), groups: Vec::new(), layers, lineage: 0 });
        }
        if let indexmap::map::Entry::Vacant(slot) = self.model.groups[group].hosts.entry(id) {
            slot.insert(place.clone());
            self.model.hosts[id].groups.push(group);
        }
        if vars.is_empty() {
            return Ok(());
        }
        // Where a group has the host's name, Ansible gives the variables to the group.
        if let Some(namesake) = self.model.groups.get_index_of(name) {
            let group = &mut self.model.groups[namesake];
            group.of_namesake.push(group.inline.len());
            return self.group_vars(namesake, vars);
        }
        let layer = self.layer(vars.clone());
        let host = &mut self.model.hosts[id];
        if host.layers.is_empty() {
            host.place = place;
        }
        host.layers.push(layer);
        Ok(())
    }

    fn undefined(&self, name: &Name, pending: &Pending) -> Fault {
        let mut message = match pending.parents.first() {
            Some((parent, _)) => {
                format!(
                    "{} has the child {}, but no such group is defined",
                    quoted(self.model.group_name(*parent)),
                    quoted(name)
                )
            }
            None => format!("variables are set for {}, but no such group is defined", quoted(name)),
        };
        let is_near = |other: &&Name| {
            *other != name && name.len() < 64 && other.len() < 64 && strsim::osa_distance(other, name) <= 2
        };
        if self.model.hosts.contains_key(name) {
            message += "; that is a host";
        } else if let Some(near) = self.model.groups.keys().find(is_near) {
            message += &format!("; did you mean {}?", quoted(near));
        }
        Fault::new(
            "inventory-group-undefined",
            pending.line,
            message,
            "correct the name, or define the group",
        )
    }
}

/// A group's name among hosts is usually a forgotten `:children`. A host alone in a group of its own
/// name, like Kubespray's `bastion`, is meant.
fn warn_of_clashes(model: &mut Model) {
    let clashes = model.groups.iter().filter(|(_, group)| !group.implied).filter_map(|(name, group)| {
        let (id, _, host) = model.hosts.get_full(name)?;
        let is_meant = group.children.is_empty() && group.hosts.keys().eq([&id]);
        (!is_meant).then(|| {
            Finding::warning("inventory-name-clash", format!("{} is both a group and a host", quoted(name)))
                .fix("if the group is meant, list it under `children`, as in [parent:children]; otherwise rename one")
                .at(host.place.clone())
        })
    });
    let clashes: Vec<Finding> = clashes.take(limits::WARNINGS).collect();
    model.warnings.extend(clashes);
}
