//! What a face hands to an operation.

use tokio_util::sync::CancellationToken;

use crate::engine::Reporter;
use crate::inventory::Workspace;
use crate::prompt::Prompter;
use crate::spec::Overrides;
use crate::ssh::Pool;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    /// A host pattern, as for Ansible's `--limit`.
    pub limit: Option<String>,
    /// A phase id. Earlier phases must then have nothing left to do.
    pub from: Option<String>,
    /// Finding ids.
    pub waive: Vec<String>,
    /// How many steps may run at once.
    pub forks: Option<usize>,
    pub accept_host_keys: bool,
    /// Files and images come from this file alone.
    pub bundle: Option<std::path::PathBuf>,
    pub removal: super::Removal,
}

impl Options {
    pub(super) fn width(&self) -> usize {
        self.forks.unwrap_or(50).max(1)
    }
}

/// The connections, and the answers given so far. It outlives a job, so a password is asked once.
#[derive(Clone)]
pub struct Session {
    pub pool: Pool,
    pub prompter: Prompter,
}

impl Session {
    pub fn new(prompter: Prompter, options: &Options) -> Self {
        Self { pool: Pool::new(prompter.clone(), options.accept_host_keys), prompter }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

#[derive(Clone)]
pub struct Job {
    /// May hold edits that are not saved yet.
    pub workspace: Workspace,
    pub options: Options,
    pub session: Session,
    pub reporter: Reporter,
    /// Cancel it to stop at the next safe point.
    pub stop: CancellationToken,
}
