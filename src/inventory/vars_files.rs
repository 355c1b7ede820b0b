//! Variables from outside the inventory files: `group_vars`, `host_vars`, viya's file and `-e`.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::index;
use super::fault::{Fault, quoted};
use super::model::{Layer, Model, Origin, Reach};
use super::sources::{Extra, GROUP_VARS, HOST_VARS};
use super::workspace::Workspace;
use crate::finding::Finding;

/// Ansible reads only the first of these that exists for a name.
const ENDINGS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

fn owner_of(entry: &str) -> &str {
    ENDINGS[1..].iter().find_map(|ending| entry.strip_suffix(ending)).unwrap_or(entry)
}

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
    reader.warn_of_playbook_vars();
    reader.extra();
    if reader.errors.is_empty() { Ok(()) } else { Err(once_for_all_vaults(reader.errors)) }
}

/// One password opens them all, so its lack is one fault however many files there are.
fn once_for_all_vaults(errors: Vec<Finding>) -> Vec<Finding> {
    let (locked, mut errors): (Vec<_>, Vec<_>) =
        errors.into_iter().partition(|error| error.id == "vault-password-needed");
    let count = locked.len();
    errors.extend(locked.into_iter().next().map(|mut first| {
        if count > 1 {
            first.message =
                format!("{count} files are encrypted with Ansible Vault, and no password was given");
        }
        first
    }));
    errors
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
            let name = owner_of(entry);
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
                self.ignored(path, message, "name the file or directory after the group");
            }
        }
    }

    /// A playbook gets the variables beside it too, so their owner expects them to count.
    fn warn_of_playbook_vars(&mut self) {
        for kind in [GROUP_VARS, HOST_VARS] {
            let applies = |path: &&PathBuf| {
                let entry = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
                let name = owner_of(entry);
                path.parent().is_some_and(|folder| folder.ends_with(kind))
                    && if kind == GROUP_VARS {
                        self.model.groups.contains_key(name)
                    } else {
                        self.model.hosts.contains_key(name)
                    }
            };
            let first = self.workspace.layout.playbook_vars.iter().find(applies);
            if let Some(folder) = first.and_then(|path| path.parent()) {
                let message =
                    format!("{} is not read, because it is not beside the inventory", folder.display());
                let fix =
                    format!("move or link its files into {}", self.workspace.dir().join(kind).display());
                self.model.warnings.push(Finding::warning("vars-file-ignored", message).fix(fix));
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
