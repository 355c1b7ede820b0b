//! Writes one encrypted file from which a cluster can be brought back, whoever built it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::driver::{Completed, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::{Ending, Options, Session};
use crate::backup::{Encryption, File, Files, INVENTORY};
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Outcome, Summary};
use crate::facts::Survey;
use crate::finding::Finding;
use crate::inventory::Workspace;
use crate::phases::backup::{self, Order};
use crate::prompt::Question;
use crate::steps::{Plan, Run, scratch};

#[derive(Clone, Debug, PartialEq)]
pub struct Backup {
    pub output: PathBuf,
    pub encryption: Encryption,
}

impl Default for Backup {
    /// Only fit for a preview.
    fn default() -> Self {
        Self { output: PathBuf::new(), encryption: Encryption::Recipients(Vec::new()) }
    }
}

/// By their paths from the inventory's directory, or from the root for those outside it.
pub(super) fn inventory_files(workspace: &Workspace) -> Files {
    let mut files = Files::new();
    for path in workspace.files() {
        let inside = path.strip_prefix(workspace.dir()).unwrap_or(path);
        let parts = inside.components().filter(|part| matches!(part, std::path::Component::Normal(_)));
        let bytes = workspace.text(path).unwrap_or_default().into();
        files.insert(
            format!("{INVENTORY}/{}", parts.collect::<PathBuf>().display()),
            File { mode: 0o600, bytes },
        );
    }
    files
}

impl Procedure for Backup {
    const NAME: &str = "backup";
    const PURPOSE: &str = "Write etcd's data and the cluster's keys to one encrypted file";
    const PHASES: &[&str] = &backup::ORDER;
    /// It must not wait for a cluster that is down, or roll anything back there; its guard asks for one that runs.
    const CLUSTER: ClusterNeed = ClusterNeed::AtMostOne;
    const LOCKS: Locks = Locks::Answering;
    type Observed = Files;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, options: &mut Options) {
        options.only_hosts_matter = true;
    }

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        Vec::new()
    }

    fn guards(&self, survey: &Survey, _: &BTreeSet<String>) -> Vec<Finding> {
        cluster::preconditions(survey, ClusterNeed::Running)
    }

    async fn observe(&self, session: &Session, _: &Arc<Run>) -> Result<Files, Finding> {
        backup::file_beside(&self.output).map_err(|error| backup::unwritable(&self.output, &error))?;
        Ok(inventory_files(&session.workspace))
    }

    fn plan(&self, run: &Arc<Run>, inventory: &Files) -> Plan {
        let Self { output, encryption } = self.clone();
        backup::plan(run, Order { output, encryption, inventory: inventory.clone() })
    }

    fn questions(&self, _: &Run, _: &Files, _: &[PlannedChange]) -> Vec<Question> {
        Vec::new()
    }

    async fn clean_up(&self, run: &Run, _: &Files, _: &Summary) -> Option<Finding> {
        scratch::clear(backup::member(run)?).await;
        None
    }

    async fn conclude(&self, _: &Session, Completed { run, seconds, .. }: Completed<Files>) -> Ending {
        let (path, size) =
            (self.output.display().to_string(), self.output.metadata().map_or(0, |it| it.len()));
        let message = format!(
            "backed up cluster {} to {path} ({} MB), {seconds} s",
            run.spec().name,
            size.div_ceil(1 << 20)
        );
        let drill =
            format!("keelwright restore --verify-only {}", shlex::try_quote(&path).unwrap_or_default());
        Ending::new(Outcome::Succeeded, message)
            .next("the data in volumes is not in it: back that up separately")
            .next("keep the file, and what opens it, away from the cluster's machines")
            .next(format!("`{drill}` tries it without touching the cluster"))
    }
}
