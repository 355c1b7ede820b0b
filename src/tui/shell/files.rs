//! Opens the inventory, and the journal of its last run.

use std::path::{Path, PathBuf};

use crate::engine::{Outcome, journal};
use crate::finding::Finding;
use crate::inventory::{self, Sources, Workspace};
use crate::tui::state::{Ending, Opened, Run};

pub struct Files {
    sources: Sources,
}

impl Files {
    pub fn new(sources: Sources) -> Self {
        Self { sources }
    }

    pub fn open(&mut self, path: Option<PathBuf>) -> Result<Opened, Vec<Finding>> {
        let mut sources = self.sources.clone();
        match path {
            Some(path) => sources.inventories = vec![path],
            // A first install has one from its first save on.
            None if sources.inventories.is_empty() => {
                sources.inventories.extend(inventory::discover(".".as_ref()))
            }
            None => {}
        }
        let is_new = sources.inventories.is_empty();
        let workspace = if is_new {
            Workspace::new_with(".", &sources).map_err(|finding| vec![finding])?
        } else {
            Workspace::open(&sources)?
        };
        self.sources = sources;
        let last_run = if is_new { None } else { last_run(workspace.dir()) };
        Ok(Opened { workspace, is_new, last_run })
    }
}

pub fn has_journal(inventory: &Path) -> bool {
    let beside = inventory.parent().filter(|_| !inventory.is_dir()).unwrap_or(inventory);
    !journal::list(&Path::new(".").join(beside)).is_empty()
}

/// What to say of it, either way.
pub fn write(path: &Path, text: &str) -> Result<String, String> {
    let name = crate::text::inert(&path.strip_prefix(".").unwrap_or(path).display().to_string());
    std::fs::write(path, text)
        .map(|()| format!("Wrote {name}."))
        .map_err(|error| format!("{name} cannot be written: {error}"))
}

/// History only, so a journal that cannot be read is passed over.
fn last_run(dir: &Path) -> Option<Run> {
    let replay = |path: &PathBuf| {
        let mut run = Run::default();
        journal::read(path).ok()?.into_iter().for_each(|event| run.take(event));
        if run.ending.is_none() {
            let message = "it was cut short, or is still under way in another terminal".to_owned();
            run.end(Ending { outcome: Outcome::Interrupted, message, next: Vec::new() });
        }
        (!matches!(run.outcome(), Some(Outcome::Declined | Outcome::Unanswered))).then_some(run)
    };
    journal::list(dir).iter().rev().take(20).find_map(replay)
}
