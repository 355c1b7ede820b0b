//! A change to the files that is read and checked after the frame, so that no key waits for a large inventory.

use std::sync::{Arc, OnceLock};

use super::{App, Document, Reading};
use crate::edit::Edit;
use crate::inventory::Workspace;
use crate::ops::Options;
use crate::text;

pub enum Change {
    Edits(Vec<Edit>),
    /// New texts, which need not parse.
    Files(Workspace),
}

pub struct Draft {
    base: Arc<Reading>,
    pub change: Change,
    options: Options,
    read: OnceLock<Result<Arc<Reading>, String>>,
}

type Then = Box<dyn FnOnce(&mut App, Result<(), String>)>;

pub struct Pending {
    pub draft: Arc<Draft>,
    /// Runs once the files are as the draft has them, or with the reason why they cannot be.
    pub then: Then,
}

impl Draft {
    pub fn new(document: &Document, base: &Arc<Reading>, change: Change) -> Self {
        Self { base: base.clone(), change, options: document.options.clone(), read: OnceLock::new() }
    }

    pub fn is_read(&self) -> bool {
        self.read.get().is_some()
    }

    /// Any thread may call it. The work is done once, and a second caller waits for the first.
    pub fn read(&self) -> Result<Arc<Reading>, String> {
        let read = || match &self.change {
            Change::Files(workspace) => Ok(self.base.followed_by(workspace.clone(), &self.options)),
            Change::Edits(edits) if edits.is_empty() => Ok(self.base.clone()),
            Change::Edits(_) if self.base.is_broken() => {
                Err("A file does not parse. Press e to fix it first.".to_owned())
            }
            Change::Edits(edits) => {
                let mut workspace = self.base.workspace.clone();
                let refused =
                    |why: crate::finding::Finding| text::safe(&format!("{}; {}", why.message, why.fix));
                workspace.apply(edits).map_err(refused)?;
                Ok(self.base.followed_by(workspace, &self.options))
            }
        };
        self.read.get_or_init(read).clone()
    }
}

impl App {
    /// What the screen shows as done already.
    pub fn pending_edits(&self) -> &[Edit] {
        match self.pending.as_ref().map(|pending| &pending.draft.change) {
            Some(Change::Edits(edits)) if self.typing.is_none() => edits,
            _ => &[],
        }
    }

    /// The texts with every key so far.
    pub fn latest_texts(&self) -> &Workspace {
        match self.pending.as_ref().map(|pending| &pending.draft.change) {
            Some(Change::Files(workspace)) => workspace,
            _ => self.document.workspace(),
        }
    }
}
