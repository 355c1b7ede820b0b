//! Variables from outside the inventory files: `group_vars`, `host_vars`, viya's file and `-e`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use super::build::index;
use super::fault::{Fault, quoted};
use super::model::{Layer, Model, Origin, Reach};
use super::sources::{Extra, GROUP_VARS, HOST_VARS};
use super::workspace::Workspace;
use crate::finding::Finding;

/// Ansible reads only the first of these that exists for a name.
const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

/// The files of one `group_vars` or `host_vars` folder, by the entry at its top that holds them.
pub struct Folder<'a>(BTreeMap<&'a str, Vec<&'a Arc<Path>>>);

impl<'a> Folder<'a> {
    pub fn new(workspace: &'a Workspace, folder: &Path) -> Self {
        let top = |path: &'a Path| path.strip_prefix(folder).ok()?.iter().next();
        let mut entries: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for name in workspace.layout.vars_folders.iter().filter_map(|path| top(path)?.to_str()) {
            entries.entry(name).or_default();
        }
        let paths = workspace.files.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        for (name, path) in paths.map_while(|(path, _)| Some((top(path)?, path))) {
            entries.entry(name.to_str().unwrap_or_default()).or_default().push(path);
        }
        Self(entries)
    }

    /// Every entry for a host or group, as its ending and its files. Only the first counts.
    pub fn entries(&self, owner: &str) -> impl Iterator<Item = (&'static str, &[&'a Arc<Path>])> {
        let endings = if self.0.is_empty() { &[][..] } else { &ENDINGS };
        endings.iter().filter_map(move |ending| Some((*ending, &**self.0.get(&*[owner, ending].concat())?)))
    }
}

pub fn attach(model: &mut Model, workspace: &Workspace) -> Result<(), Vec<Finding>> {
    let mut reader = Reader { model, workspace, errors: Vec::new() };
    for (position, base) in workspace.layout.bases.iter().enumerate() {
        let folder = Folder::new(workspace, &base.join(GROUP_VARS));
        for id in 0..reader.model.groups.len() {
            let layers = reader.owned_by(&folder, &reader.model.group_name(id).clone(), Reach::of_group(id));
            reader.model.groups[id].files.extend(layers.into_iter().map(|layer| (position, layer)));
        }
        reader.warn_of_misspelt(&folder);
        let folder = Folder::new(workspace, &base.join(HOST_VARS));
        for id in 0..reader.model.hosts.len() {
            let layers = reader.owned_by(&folder, &reader.model.host_name(id).clone(), Reach::Host);
            reader.model.hosts[id].layers.extend(layers);
        }
    }
    reader.extra();
    if reader.errors.is_empty() { Ok(()) } else { Err(reader.errors) }
}

struct Reader<'a> {
    model: &'a mut Model,
    workspace: &'a Workspace,
    errors: Vec<Finding>,
}

impl Reader<'_> {
    fn owned_by(&mut self, folder: &Folder<'_>, owner: &str, reach: Reach) -> Vec<Layer> {
        let mut entries = folder.entries(owner);
        let Some((ending, paths)) = entries.next() else { return Vec::new() };
        for path in entries.flat_map(|(_, hidden)| hidden) {
            let message = format!("this file is never read, because `{owner}{ending}` beside it comes first");
            self.ignored(path, message, "move its variables there");
        }
        paths.iter().filter_map(|path| self.layer(path, Origin::VarsFile, reach)).collect()
    }

    /// Variables of a group that this inventory lacks are normal, unless the name is nearly a group's.
    fn warn_of_misspelt(&mut self, folder: &Folder<'_>) {
        for (entry, paths) in &folder.0 {
            let name = ENDINGS[1..].iter().find_map(|ending| entry.strip_suffix(ending)).unwrap_or(entry);
            if self.model.groups.contains_key(name) {
                continue;
            }
            let lower = name.to_lowercase();
            let stem = lower.rsplit_once('.').filter(|(_, ending)| ["ini", "yml", "yaml"].contains(ending));
            let stem = stem.map_or(&*lower, |(stem, _)| stem);
            let near = [stem.replace('-', "_"), stem.replace('_', "-")]
                .into_iter()
                .find(|near| self.model.groups.get(&**near).is_some_and(|group| group.files.is_empty()));
            if let (Some(near), Some(path)) = (near, paths.first()) {
                let message =
                    format!("{} is never read, because the group is named {}", quoted(entry), quoted(&near));
                self.ignored(path, message, "name the file or folder after the group");
            }
        }
    }

    fn ignored(&mut self, path: &Arc<Path>, message: String, fix: &'static str) {
        self.model.warnings.push(Fault::new("vars-file-ignored", 1, message, fix).warning(path));
    }

    fn extra(&mut self) {
        let is_viya = self.model.groups.contains_key("k8s_control_plane")
            || self.workspace.source_files().any(|path| path.ends_with("inventory"));
        if let Some(path) = self.workspace.layout.viya_vars.as_ref().filter(|_| is_viya) {
            let layer = self.layer(path, Origin::Viya, Reach::Everyone);
            self.model.extra.extend(layer);
        }
        for extra in &self.workspace.layout.extra {
            let layer = match extra {
                Extra::File(path) => self.layer(path, Origin::Extra, Reach::Everyone),
                Extra::Given(vars) => {
                    index(self.model, vars, Reach::Everyone);
                    Some(Layer { file: None, origin: Origin::Extra, encrypted: false, vars: vars.clone() })
                }
            };
            self.model.extra.extend(layer);
        }
    }

    fn layer(&mut self, path: &Arc<Path>, origin: Origin, reach: Reach) -> Option<Layer> {
        let file = self.workspace.files.get(path)?;
        let parsed = file
            .as_vars(&self.workspace.keyring.passwords)
            .map_err(|fault| self.errors.push(fault.error(path)))
            .ok()?;
        self.model.warnings.extend(parsed.warnings.iter().map(|warning| warning.warning(path)));
        index(self.model, &parsed.content, reach);
        Some(Layer {
            file: Some(path.clone()),
            origin,
            encrypted: file.is_encrypted(),
            vars: parsed.content.clone(),
        })
    }
}
