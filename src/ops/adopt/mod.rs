//! Takes over a cluster that another tool built. Afterwards it is ours like any other.

mod compare;
mod discover;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

pub use discover::discover_hosts;

use super::driver::{Completed, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::session::Inputs;
use super::{Ending, Options, Session};
use crate::backup::Encryption;
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Change, Done, Failure, Impact, Outcome, Step, Summary};
use crate::facts::Survey;
use crate::finding::{self, Finding};
use crate::inventory::Workspace;
use crate::phases::adopt::{self, Conversion};
use crate::phases::backup::{self, BACKUP, Order};
use crate::prompt::Question;
use crate::secret::Secret;
use crate::steps::{Plan, Run, scratch, test_pod};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Adopt {
    /// The backup; by default a new file in `.keelwright/`.
    pub output: Option<PathBuf>,
    /// By default a new key, which is written beside the backup.
    pub encryption: Option<Encryption>,
}

/// Absent if the cluster is ours already.
pub(super) type Observed = Option<Adoption>;

pub(super) struct Adoption {
    compared: compare::Compared,
    backup: Order,
    new_key: Option<(PathBuf, Secret)>,
}

impl Procedure for Adopt {
    const NAME: &str = "adopt";
    const PURPOSE: &str = "Take the cluster over from the tool that built it";
    const PHASES: &[&str] = &adopt::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::Running;
    const LOCKS: Locks = Locks::Everything;
    /// The comparison goes by what runs.
    const TAKES_ADVICE: bool = false;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, _: &mut Options) {}

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        Vec::new()
    }

    fn guards(&self, survey: &Survey, _: &BTreeSet<String>) -> Vec<Finding> {
        cluster::adoption(survey)
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        if run.is_ours() {
            return Ok(None);
        }
        if let Some(output) = &self.output {
            backup::file_beside(output).map_err(|error| backup::unwritable(output, &error))?;
        }
        let compared = Box::pin(compare::compare(session, run)).await?;
        let now = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let output = match &self.output {
            // That of a run that was cut short is the only one from before.
            Some(held) if held.exists() || held.with_added_extension("key").exists() => {
                held.with_added_extension(now)
            }
            Some(output) => output.clone(),
            None => run.scope.state_dir.join(format!("before-adoption-{now}.tar.age")),
        };
        let (encryption, new_key) = match &self.encryption {
            Some(encryption) => (encryption.clone(), None),
            None => {
                let (encryption, key) = Encryption::to_new_key();
                (encryption, Some((output.with_added_extension("key"), key)))
            }
        };
        let inventory = super::backup::inventory_files(&compared.workspace);
        Ok(Some(Adoption { compared, backup: Order { output, encryption, inventory }, new_key }))
    }

    async fn check_observed(&self, session: &Session, _: &Inputs, observed: &Observed) -> Vec<Finding> {
        let Some(Adoption { compared, .. }) = observed else { return Vec::new() };
        let mut findings = compared.findings.clone();
        if !finding::any_error(&findings) {
            let old_tool = Finding::warning("adopt-one-way", "an adoption cannot be undone");
            findings.push(old_tool.fix(what_not_to_run(&compared.conversion)));
        }
        let findings = finding::group(findings);
        session.report(&findings);
        findings
    }

    fn plan(&self, run: &Arc<Run>, observed: &Observed) -> Plan {
        let Some(Adoption { compared, backup, new_key }) = observed else {
            let mut plan = Plan::default();
            adopt::plan_marks(&run.of_members(), &mut plan);
            return plan;
        };
        let mut first = backup::plan(run, backup.clone());
        first.graph.steps = first.graph.steps.into_iter().map(|step| step.needs_all(KEY)).collect();
        first.graph.steps.extend(new_key.clone().map(|(path, key)| save_key(run, path, key)));
        first.add(save_inventory(run, &compared.workspace).needs_all(BACKUP));
        adopt::plan(&compared.conversion, first)
    }

    fn questions(&self, _: &Run, observed: &Observed, changes: &[PlannedChange]) -> Vec<Question> {
        let Some(Adoption { compared, backup, .. }) = observed else { return Vec::new() };
        let name = &compared.conversion.run.spec().name;
        let mut details = vec![format!("This cannot be undone: {}.", what_not_to_run(&compared.conversion))];
        let mut restarts = indexmap::IndexMap::<&str, Vec<&str>>::new();
        for planned in changes.iter().filter(|planned| planned.change.impact != Impact::Safe) {
            restarts.entry(&planned.change.summary).or_default().push(&planned.id.host);
        }
        details.extend(restarts.iter().map(|(summary, hosts)| format!("{}: {summary}", text::list(hosts))));
        let remarks = compared.findings.iter().filter(|finding| finding.id != "adopt-edit").cloned();
        details.extend(finding::group(remarks.collect()).into_iter().map(|it| match it.hosts.is_empty() {
            true => it.message,
            false => format!("{}: {}", text::list(&it.hosts), it.message),
        }));
        details.extend(compared.workspace.diff().lines().map(str::to_owned));
        details.push(format!("A backup goes to {} first. No workload is stopped.", backup.output.display()));
        vec![Question::Typed { title: format!("Adopt cluster {name}?"), details, word: name.clone() }]
    }

    async fn clean_up(&self, run: &Run, observed: &Observed, _: &Summary) -> Option<Finding> {
        observed.as_ref()?;
        // The next apply sweeps them otherwise.
        drop(test_pod::sweep(&run.kube.impatient()).await);
        scratch::clear(backup::member(run)?).await;
        None
    }

    async fn conclude(&self, _: &Session, done: Completed<Observed>) -> Ending {
        let Some(Adoption { compared, backup, new_key }) = done.observed else {
            return Ending::new(
                Outcome::Succeeded,
                format!("cluster {} is Keelwright's already", done.run.spec().name),
            );
        };
        let run = &compared.conversion.run;
        let nodes = text::count(run.spec().nodes().count(), "node");
        let message =
            format!("cluster {} works: adopted, {nodes} verified, {} s", run.spec().name, done.seconds);
        let key = new_key.map(|(path, _)| format!(", and {} opens it", path.display())).unwrap_or_default();
        Ending::new(Outcome::Succeeded, message)
            .next(what_not_to_run(&compared.conversion))
            .next(format!("the backup from before is {}{key}", backup.output.display()))
    }
}

const KEY: &str = "backup-key";

fn save_key(run: &Run, path: PathBuf, key: Secret) -> Step {
    let summary = format!("write a new key for the backup to {}", path.display());
    Step::new(&run.first, BACKUP, KEY).change(summary).run(|_| async move {
        let write = || {
            let mut options = std::fs::File::options();
            let mut file =
                std::os::unix::fs::OpenOptionsExt::mode(options.write(true).create_new(true), 0o600)
                    .open(&path)?;
            writeln!(file, "{}", key.expose())?;
            file.sync_all()
        };
        write().map_err(|error| Failure::from(backup::unwritable(&path, &error)))?;
        Ok(Done::Changed(format!("wrote {}", path.display())))
    })
}

/// Before any host changes: a converted host no longer shows what it had.
fn save_inventory(run: &Run, workspace: &Workspace) -> Step {
    let step = Step::new(&run.first, BACKUP, "inventory");
    if !workspace.is_dirty() {
        return step;
    }
    let files = text::all(workspace.dirty_files().iter().map(|path| path.display().to_string()));
    let change =
        Change { diff: Some(workspace.diff()), ..Change::new(format!("save the inventory: {files}")) };
    let workspace = workspace.clone();
    step.changes([change]).run(|_| async move {
        workspace.save()?;
        Ok(Done::Changed(format!("saved {files}")))
    })
}

fn what_not_to_run(Conversion { run, found, .. }: &Conversion) -> &'static str {
    if found.setups.values().any(|setup| !setup.certificate_aliases.is_empty()) {
        "never run Kubespray on these hosts again, to install, scale, upgrade, remove a node or reset; \
         look after its add-ons with kubectl or Helm"
    } else if run.spec().viya {
        "never run viya4-iac-k8s on the cluster's hosts again, to install, update or uninstall; \
         it may still look after the NFS and database hosts"
    } else {
        "never again run `kubeadm upgrade`, `join` or `reset` on these hosts, or the tool that ran them for you"
    }
}
