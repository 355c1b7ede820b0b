//! Edits to many hosts in one pass over the files.
//!
//! The changes to hosts' lines are collected, and made together. Where that cannot be done or does not read
//! back, each half is tried apart, down to single edits, so the outcome is that of making them in turn.

use super::editor::{Change, Mention};
use super::{Done, Step, refusal};
use crate::edit::{Edit, Scope};
use crate::hash::HashSet;
use crate::inventory::workspace::Workspace;

/// The names that an edit concerns, if it changes only what is written of one host.
fn names(edit: &Edit) -> Option<[&str; 2]> {
    match edit {
        Edit::SetVar { scope: Scope::Host(host), .. }
        | Edit::UnsetVar { scope: Scope::Host(host), .. }
        | Edit::RemoveHost { name: host }
        | Edit::RemoveFromGroup { host, .. } => Some([host, host]),
        Edit::RenameHost { from, to } => Some([from, to]),
        _ => None,
    }
}

/// How many of the first edits concern a different host each.
pub fn independent(edits: &[Edit]) -> usize {
    let mut seen = HashSet::default();
    let is_new = |[old, new]: &[_; 2]| seen.insert(*old) && (old == new || seen.insert(*new));
    edits.iter().map_while(names).take_while(is_new).count()
}

pub fn apply(workspace: &Workspace, edits: &[Edit]) -> Done<Workspace> {
    if edits.len() == 1 {
        return Step::new(workspace)?.finish(edits);
    }
    Step { postponed: Some(Vec::new()), ..Step::new(workspace)? }.finish(edits).or_else(|_| {
        let (first, second) = edits.split_at(edits.len() / 2);
        apply(&apply(workspace, first)?, second)
    })
}

impl Step {
    pub(super) fn edit_mentions(&mut self, mentions: &[Mention], change: Change) -> Done {
        let changes: Vec<_> = mentions.iter().map(|mention| (mention.clone(), change.clone())).collect();
        match &mut self.postponed {
            // What follows needs the lines that splitting a range makes.
            Some(_) if matches!(change, Change::Isolate) && !changes.is_empty() => {
                Err(refusal("a range must be split first"))
            }
            Some(postponed) => {
                postponed.extend(changes);
                Ok(())
            }
            None => self.write_changes(&changes),
        }
    }

    pub(super) fn write_postponed(&mut self) -> Done {
        let mut changes = self.postponed.as_mut().map(std::mem::take).unwrap_or_default();
        changes.sort_by(|(a, _), (b, _)| a.file.cmp(&b.file));
        self.write_changes(&changes)
    }

    fn write_changes(&mut self, changes: &[(Mention, Change)]) -> Done {
        let together = self.postponed.is_some();
        for in_file in changes.chunk_by(|(a, _), (b, _)| a.file == b.file) {
            self.edit_inventory(&in_file[0].0.file, |editor| {
                in_file.iter().try_for_each(|(mention, change)| match change {
                    Change::Isolate => editor.isolate(mention),
                    Change::Rename(to) => editor.rename(mention, to),
                    Change::Remove => editor.remove(mention),
                    // Each would begin a list of its own.
                    Change::CopyToAll if together && !editor.lists_all() => None,
                    Change::CopyToAll => editor.copy_to_all(mention),
                    Change::SetVar(name, new) => editor.set_host_var(mention, name, new.as_ref()),
                })
            })?;
        }
        Ok(())
    }
}
