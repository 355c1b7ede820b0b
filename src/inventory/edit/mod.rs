//! Edits that change only the bytes that they must.
//!
//! An edit is made twice: to the text, and to a plain record of what the inventory means. The text is
//! then read back, and the edit is refused unless the two agree.

mod bulk;
mod editor;
mod flow;
mod hosts;
mod ini;
mod meaning;
mod values;
mod variables;
mod yaml;
mod yaml_inventory;
mod yaml_text;

use std::path::Path;
use std::sync::Arc;

use self::editor::{Change, InventoryEditor, Mention, Splices};
use self::meaning::Meaning;
use super::document::{File, Format, Statement};
use super::fault::quoted;
use super::model::{Inventory, Model};
use super::sources::Source;
use super::vault;
use super::workspace::Workspace;
use crate::edit::Edit;
use crate::finding::{Finding, Place};

type Done<T = ()> = Result<T, Finding>;

const BY_HAND: &str = "make this change in the file itself";

pub fn apply(workspace: &Workspace, mut edits: &[Edit]) -> Done<Workspace> {
    let mut workspace = workspace.clone();
    // Hosts that are added together cost one pass over the files, however many they are.
    let together = |a: &Edit, b: &Edit| {
        matches!(
            (a, b),
            (Edit::AddHost { .. }, Edit::AddHost { .. }) | (Edit::AddToGroup { .. }, Edit::AddToGroup { .. })
        )
    };
    while let Some(batch) = edits.chunk_by(together).next() {
        let independent = bulk::independent(edits);
        workspace = match independent {
            0 => Step::new(&workspace)?.finish(batch)?,
            _ => bulk::apply(&workspace, &edits[..independent])?,
        };
        edits = &edits[independent.max(batch.len())..];
    }
    Ok(workspace)
}

fn first(findings: Vec<Finding>) -> Finding {
    findings.into_iter().next().unwrap_or_else(|| refusal("the inventory cannot be read"))
}

fn refusal(message: impl Into<String>) -> Finding {
    Finding::error("edit-refused", message).fix(BY_HAND)
}

/// One edit under way.
struct Step {
    original: Workspace,
    before: Inventory,
    after: Workspace,
    expected: Meaning,
    /// The last place that was edited, to which a refusal points.
    touched: Option<Place>,
    /// In a bulk edit, the changes to hosts' lines that are yet to be written.
    postponed: Option<Vec<(Mention, Change)>>,
}

impl Step {
    fn new(workspace: &Workspace) -> Done<Self> {
        let before = workspace.inventory().map_err(first)?;
        Ok(Self {
            expected: Meaning::of(&before.model),
            before,
            after: workspace.clone(),
            original: workspace.clone(),
            touched: None,
            postponed: None,
        })
    }

    fn model(&self) -> Arc<Model> {
        self.before.model.clone()
    }

    fn finish(mut self, batch: &[Edit]) -> Done<Workspace> {
        let mut joining = hosts::Joining::default();
        for edit in batch {
            match edit {
                Edit::SetVar { scope, name, value } => self.set_var(scope, name, value)?,
                Edit::UnsetVar { scope, name } => self.unset_var(scope, name)?,
                Edit::AddHost { name, groups, vars } => self.add_host(name, groups, vars, &mut joining)?,
                Edit::AddToGroup { host, group } => self.add_to_group(host, group, &mut joining)?,
                Edit::RenameHost { from, to } => self.rename_host(from, to)?,
                Edit::RemoveHost { name } => self.remove_host(name)?,
                Edit::RemoveFromGroup { host, group } => self.remove_from_group(host, group)?,
                Edit::AddChildGroup { parent, child } => self.add_child_group(parent, child)?,
            }
        }
        self.write_postponed()?;
        self.write_members(joining)?;
        self.verify()
    }

    fn read_back(&self) -> Done<Meaning> {
        let after = self.after.inventory().map_err(|findings| {
            let cause = first(findings);
            Finding {
                id: "edit-refused".into(),
                message: format!("after this change, {}", cause.message),
                ..cause
            }
        })?;
        Ok(Meaning::of(&after.model))
    }

    fn verify(self) -> Done<Workspace> {
        let duplicates = |inventory: &Inventory| {
            inventory.warnings().iter().filter(|warning| warning.id == "inventory-duplicate-key").count()
        };
        let repeats_key =
            self.after.inventory().is_ok_and(|after| duplicates(&after) > duplicates(&self.before));
        match self.expected.difference(&self.read_back()?).or(repeats_key.then(|| "a repeated key".into())) {
            None => Ok(self.after),
            Some(what) => Err(refusal(format!(
                "this change would leave {what} wrong, so nothing was changed"
            ))
            .fix("make it in the file itself: an anchor, an alias or a second definition is in the way")
            .at(self.touched)),
        }
    }

    /// The inventory files that were read, with their format.
    fn inventory_files(&self) -> impl Iterator<Item = (&Arc<Path>, Format)> {
        self.original.layout.sources.iter().filter_map(|source| {
            let Source::File { path, .. } = source else { return None };
            let parsed =
                self.original.files.get(path)?.as_inventory(path, &self.original.keyring.passwords).ok()?;
            Some((path, parsed.format))
        })
    }

    /// Every line that names the host now, in Ansible's order.
    fn mentions(&self, host: &str) -> Vec<Mention> {
        let mut mentions = Vec::new();
        for (path, _) in self.inventory_files() {
            let parsed = self
                .after
                .files
                .get(path)
                .and_then(|file| file.as_inventory(path, &self.after.keyring.passwords).ok());
            for statement in parsed.iter().flat_map(|parsed| &parsed.content) {
                if let Statement::Hosts { group, names, port, vars, line } = statement
                    && let Some(host) = names.iter().find(|name| ***name == *host)
                {
                    mentions.push(Mention {
                        file: path.clone(),
                        line: *line,
                        group: group.clone(),
                        host: host.clone(),
                        is_range: names.len() > 1,
                        has_port: port.is_some(),
                        vars: vars.clone(),
                    });
                }
            }
        }
        mentions
    }

    /// The file that has the group's members, or else the first that is meant as an inventory.
    fn home_of(&self, group: &str) -> Done<Arc<Path>> {
        let is_stray =
            |path: &Arc<Path>| {
                self.original.layout.sources.iter().any(
                    |source| matches!(source, Source::File { path: other, stray: true } if other == path),
                )
            };
        let known = self.before.group_place(group).map(|place| place.file);
        let files = self.inventory_files().map(|(path, _)| path);
        let best = files.min_by_key(|path| (Some(*path) != known.as_ref(), is_stray(path)));
        best.cloned().ok_or_else(|| refusal("there is no inventory file to write to").fix("name one with -i"))
    }

    fn edit_inventory(
        &mut self,
        path: &Arc<Path>,
        change: impl FnOnce(&mut dyn InventoryEditor) -> Option<()>,
    ) -> Done {
        let format = self.inventory_files().find(|(other, _)| *other == path).map(|(_, format)| format);
        self.rewrite(path, |text| match format? {
            Format::Ini => {
                let mut editor = ini::Editor::new(text)?;
                change(&mut editor).map(|()| editor.splices)
            }
            Format::Yaml => {
                let root = super::yaml::syntax::parse(text).ok()?;
                let mut editor = yaml::Editor::new(text, root.as_ref());
                change(&mut editor).map(|()| editor.splices)
            }
        })
    }

    fn edit_vars_file(
        &mut self,
        path: &Arc<Path>,
        change: impl FnOnce(&mut yaml::Editor<'_>) -> Option<()>,
    ) -> Done {
        self.rewrite(path, |text| {
            let root = super::yaml::syntax::parse(text).ok()?;
            let mut editor = yaml::Editor::new(text, root.as_ref());
            change(&mut editor).map(|()| editor.splices)
        })
    }

    /// Opens a vault only in memory, and seals it again with the password that opened it.
    fn rewrite(&mut self, path: &Arc<Path>, change: impl FnOnce(&str) -> Option<Splices>) -> Done {
        let stored = self.after.text(path).unwrap_or_default();
        let opened = match self.after.is_encrypted(path) {
            true => Some(
                vault::decrypt(stored, &self.after.keyring.passwords, 1)
                    .map_err(|fault| fault.error(path))?,
            ),
            false => None,
        };
        let old = opened.as_ref().map_or(stored, |opened| &opened.text);
        let unable = || {
            refusal(format!(
                "this change cannot be written into {} as it is laid out",
                quoted(&path.to_string_lossy())
            ))
            .at(Place { file: path.clone(), line: 1 })
        };
        let splices = change(old)
            .filter(|splices| self.postponed.is_none() || !splices.overlap())
            .ok_or_else(unable)?;
        let line = if opened.is_some() { 1 } else { splices.first_line(old) };
        let new = splices.apply(old).ok_or_else(unable)?;
        if new != old {
            let new = match &opened {
                Some(opened) => opened.seal(&new).ok_or_else(unable)?,
                None => new,
            };
            self.after.set_text(path, new);
        }
        self.touched = Some(Place { file: path.clone(), line });
        Ok(())
    }

    fn move_file(&mut self, from: &Path, to: &Path) -> Done {
        let files = self.after.files_mut();
        if files.contains_key(to) {
            return Err(
                refusal(format!("{} exists already", to.display())).fix("remove it, or choose another name")
            );
        }
        let file: Option<Arc<File>> = files.remove(from);
        files.extend(file.map(|file| (to.into(), file)));
        Ok(())
    }
}
