//! What the command line or the wizard hands to an operation, and what every operation does with it.

mod checks;
mod connect;
mod downloads;
mod events;
mod join;
mod leases;
mod lock;
mod probes;
mod survey;

use std::sync::Arc;

pub(super) use connect::{AT_ONCE, Unreachable};
pub(super) use downloads::{fetch_all, place, probe_sites};
pub(super) use events::Inputs;
pub(super) use lock::Lock;
pub(super) use probes::{ask_binaries, endpoint_move as probe_endpoint_move};
use tokio_util::sync::CancellationToken;

use crate::engine::{Progress, Reporter, Retries, StepId, journal};
use crate::facts::Survey;
use crate::inventory::Workspace;
use crate::phases::PREFLIGHT;
use crate::prompt::Prompter;
use crate::spec::Overrides;
use crate::ssh::Pool;
use crate::steps::{Run, Scope};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub overrides: Overrides,
    /// A host pattern, as for Ansible's `--limit`.
    pub limit: Option<String>,
    /// Test pods run on every node, not only on those that are new or changed.
    pub verify_all: bool,
    pub installs_addons: bool,
    /// Static pods that were edited by hand are rewritten from the inventory, without a further question.
    pub overwrite_edits: bool,
    /// Errors in settings that say nothing of the hosts, or of the way to them, stop nothing.
    pub only_hosts_matter: bool,
    /// Finding ids.
    pub waive: Vec<String>,
    /// How many steps may run at once.
    pub forks: Option<usize>,
    pub accept_host_keys: bool,
    /// Present in a run that only joins workers: the old ones, which are not logged in to.
    pub spared: Option<std::collections::BTreeSet<String>>,
    /// Files and images come from this file alone.
    pub bundle: Option<std::path::PathBuf>,
}

impl Options {
    pub fn width(&self) -> usize {
        self.forks.unwrap_or(50).max(1)
    }
}

/// The connections, and the answers given so far. It outlives a session, so a password is asked once.
#[derive(Clone)]
pub struct Connections {
    pub pool: Pool,
    pub prompter: Prompter,
}

impl Connections {
    pub fn new(prompter: Prompter, options: &Options) -> Self {
        Self { pool: Pool::new(prompter.clone(), options.accept_host_keys), prompter }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

#[derive(Clone)]
pub struct Session {
    /// May hold edits that are not saved yet.
    pub workspace: Workspace,
    pub options: Options,
    pub connections: Connections,
    pub reporter: Reporter,
    /// Cancel it to stop at the next safe point.
    pub stop: CancellationToken,
    pub retries: Retries,
}

impl Session {
    /// The run's links start nothing once `lock` is lost.
    pub(super) fn run(&self, survey: Survey, inputs: &Inputs, lock: Option<&Lock>) -> Arc<Run> {
        let scope = Scope {
            hosts: inputs.scope.clone(),
            locked: lock.map(|lock| lock.hosts.clone()).unwrap_or_default(),
            bundle: inputs.bundle.clone(),
            verify_all: self.options.verify_all,
            overwrite_edits: self.options.overwrite_edits,
            installs_addons: self.options.installs_addons,
            is_restored: false,
            state_dir: journal::state_dir(self.workspace.dir()),
            // A check reports a site that is away; a run that holds the lock waits for it.
            retries: lock.and(inputs.spec.hosts.first()).map(|host| {
                Progress::new(StepId::new(&host.name, PREFLIGHT, "checks"), &self.reporter, &self.stop)
            }),
            rebooting: lock.map(|lock| lock.rebooting.clone()).unwrap_or_default(),
        };
        Run::new(survey, scope, |host| {
            let link = self.connections.pool.link(host);
            lock.map_or_else(|| link.clone(), |lock| link.fenced(lock.fence.clone()))
        })
    }
}
