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

/// History only, so a journal that cannot be read is passed over.
fn last_run(dir: &Path) -> Option<Run> {
    let replay = |path: &PathBuf| {
        let mut run = Run::default();
        journal::read(path).ok()?.into_iter().for_each(|event| run.take(event));
        if run.ending.is_none() {
            let message = "it was cut short, or is still under way in another terminal".to_owned();
            run.end(Ending { outcome: Outcome::Interrupted, message, next: Vec::new() });
        }
        let acted = !matches!(run.outcome(), Some(Outcome::Declined | Outcome::Unanswered));
        (acted && ["apply", "remove", "reset"].contains(&run.operation.as_str())).then_some(run)
    };
    journal::list(dir).iter().rev().take(20).find_map(replay)
}
