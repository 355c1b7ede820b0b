//! One host's part in a rollout.

use std::collections::BTreeSet;

use crate::engine::{Failure, Progress};
use crate::facts::HostFacts;
use crate::ssh::{JobKind, Output, Script, script};
use crate::steps::etcd::{self, Intent};
use crate::steps::files::Delta;
use crate::steps::run::succeeded;
use crate::steps::test_pod::{self, Proof};
use crate::steps::{Run, SERVICES_SHELL, Target, kubeadm, pulls};
use crate::{diagnose, kube};

/// What `change.sh` prints once the change has failed, and its status if the old settings then work, or do not.
const ROLLING_BACK: &str = "rolling back\n";
const ROLLED_BACK: i32 = 10;
const NOT_ROLLED_BACK: i32 = 11;

/// How its complaint begins where it declines to.
const NO_WAY_BACK: &str = "it is not rolled back";

const WORKS_AGAIN: &str = "the new settings are rolled back; the old ones are back, and work";

const STARTS_SHELL: &str = include_str!("starts.sh");
const STEP_ASIDE_SHELL: &str = include_str!("step_aside.sh");
const RENEWAL_SHELL: &str = include_str!("renewal.sh");

/// What is changed. Each kind has a shell file that starts it, and names its tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// containerd and kubelet.
    Node,
    /// A member of external etcd.
    Etcd,
    /// kubeadm's static pods, and kube-proxy.
    ControlPlane,
    /// HAProxy and keepalived.
    Balancer,
    KubeVip,
    /// Every certificate on a host of any kubeadm cluster, and what reads them.
    Certificates,
}

impl ChangeKind {
    /// Each stands on those before it. Old certificates would bring no cluster back, so they are not among these.
    const ALL: [Self; 5] = [Self::Node, Self::Etcd, Self::ControlPlane, Self::Balancer, Self::KubeVip];

    fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Etcd => "etcd",
            Self::ControlPlane => "control-plane",
            Self::Balancer => "balancer",
            Self::KubeVip => "kube-vip",
            Self::Certificates => "certificates",
        }
    }

    /// The tasks of a change that an earlier run began on the host, and neither kept nor rolled back.
    pub fn unfinished(self, facts: &HostFacts) -> Option<&BTreeSet<String>> {
        facts.unfinished_changes.get(self.name())
    }

    pub fn assume_finished(self, facts: &mut HostFacts) {
        facts.unfinished_changes.remove(self.name());
    }

    fn command(self, verb: &str, tasks: &BTreeSet<String>, target: &Target) -> Script {
        let (libraries, argument): (&[&str], &str) = match self {
            Self::Node => (&[kube::SHELL, include_str!("node.sh")], ""),
            Self::Etcd => (&[kube::etcd::SHELL, etcd::SHELL, include_str!("etcd.sh")], ""),
            Self::ControlPlane => (
                &[
                    kube::SHELL,
                    kubeadm::SHELL,
                    STARTS_SHELL,
                    STEP_ASIDE_SHELL,
                    RENEWAL_SHELL,
                    include_str!("control_plane.sh"),
                ],
                &target.node.name,
            ),
            Self::Balancer => (&[include_str!("balancer.sh")], ""),
            Self::KubeVip => {
                (&[pulls::SHELL, STARTS_SHELL, include_str!("kube_vip.sh")], diagnose::TRANSIENT)
            }
            Self::Certificates => {
                (&[kube::SHELL, STEP_ASIDE_SHELL, RENEWAL_SHELL, include_str!("certificates.sh")], "")
            }
        };
        let tasks = Vec::from_iter(tasks.iter().map(String::as_str)).join(" ");
        let script =
            libraries.iter().copied().fold(script!("change.sh").using(SERVICES_SHELL), Script::using);
        script.args([self.name(), verb, &tasks, argument])
    }
}

/// Binaries that wait in one directory of the host, and the directory in which they are to replace others.
#[derive(Clone, Debug)]
pub struct StagedBinaries {
    pub from: String,
    pub to: &'static str,
}

#[derive(Clone)]
pub struct HostChange {
    pub kind: ChangeKind,
    pub files: Delta,
    pub binaries: Vec<StagedBinaries>,
    /// With those of an unfinished change.
    pub tasks: BTreeSet<String>,
    /// It takes this host's etcd member down for a moment.
    pub restarts_etcd: bool,
    pub proof: Proof,
}

impl HostChange {
    pub fn new<'a>(
        kind: ChangeKind,
        target: &Target,
        files: Delta,
        tasks: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut all = kind.unfinished(target.facts).cloned().unwrap_or_default();
        all.extend(tasks.into_iter().map(str::to_owned));
        Self { kind, files, binaries: Vec::new(), tasks: all, restarts_etcd: false, proof: Proof::Pod }
    }

    /// Makes the facts what they will be once the change is kept.
    pub fn assume_made(&self, facts: &mut HostFacts) {
        self.files.assume_written(facts);
        self.kind.assume_finished(facts);
    }

    pub fn is_due(&self, target: &Target) -> bool {
        !self.files.is_empty() || !self.tasks.is_empty() || self.kind.unfinished(target.facts).is_some()
    }

    /// The host rolls back by itself if its services do not come up. After that come the proof and
    /// `health_test`, whose failure rolls it back too. The operator's stop waits for the outcome.
    pub async fn carry_out<F>(
        &self,
        run: &Run,
        progress: &Progress,
        health_test: impl FnOnce(Progress) -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        let target = run.target(&progress.id.host)?;
        let _turn = target.turn.lock().await;
        if self.restarts_etcd {
            etcd::gate(run, &run.etcd, progress, Intent::Restart(target.node)).await?;
            etcd::snapshot_once(run, progress).await?;
        }
        if progress.stop.is_cancelled() {
            return Err(Failure::interrupted());
        }
        let progress = &progress.unstoppable();
        self.files
            .stage(&target, &format!("/var/lib/keelwright/changes/{}.staged", self.kind.name()))
            .await?;
        let output = self.job("apply", &target, progress).await?;
        let (failure, undone) = match output.stdout.split_once(ROLLING_BACK) {
            Some((said, undoing)) => {
                let status = i32::from(output.status != ROLLED_BACK);
                let failed = succeeded(Output { stdout: said.to_owned(), stderr: String::new(), status: 1 });
                let undone = succeeded(Output { stdout: undoing.to_owned(), status, ..output.clone() });
                (failed.err().unwrap_or_default(), undone)
            }
            None if [ROLLED_BACK, NOT_ROLLED_BACK].contains(&output.status) => {
                let full = Failure::new("the change failed, and its log could not be written")
                    .id("disk-full")
                    .fix("free space under /var/lib/keelwright");
                let undone = Failure::new("the disk is probably full");
                (full, if output.status == ROLLED_BACK { Ok(String::new()) } else { Err(undone) })
            }
            None => {
                succeeded(output)?;
                let tested = async {
                    test_pod::prove(run, &target, progress, self.proof).await?;
                    health_test(progress.clone()).await
                };
                let Err(failure) = Box::pin(tested).await else {
                    return succeeded(self.job("keep", &target, progress).await?).map(drop);
                };
                progress.doing("rolling back");
                (failure, self.job("undo", &target, progress).await.and_then(succeeded))
            }
        };
        let state = match undone {
            Ok(_) if run.newcomers.contains(target.name) => return Err(failure),
            Ok(_) => WORKS_AGAIN.to_owned(),
            Err(second) if second.cause.starts_with(NO_WAY_BACK) => second.cause,
            Err(second) => format!("the rollback failed too: {}", second.cause),
        };
        Err(Failure { cause: format!("{} ({state})", failure.cause), ..failure })
    }

    async fn job(&self, verb: &str, target: &Target<'_>, progress: &Progress) -> Result<Output, Failure> {
        let show = |line: &str| match line.starts_with("waiting for ") || line == ROLLING_BACK.trim_end() {
            true => progress.doing(line),
            false => progress.log(line),
        };
        let binaries = self.binaries.iter().flat_map(|staged| [staged.from.as_str(), staged.to]);
        let command = self.kind.command(verb, &self.tasks, target).args(binaries);
        Ok(target.link.job(JobKind::Rollout, &command.words(), &show).await?)
    }
}

/// The failure is that of a change after which the host is as it was.
pub fn was_rolled_back(failure: &Failure) -> bool {
    failure.cause.contains(WORKS_AGAIN)
}

pub fn can_undo(facts: &HostFacts) -> bool {
    ChangeKind::ALL.iter().any(|kind| kind.unfinished(facts).is_some())
}

pub async fn undo_unfinished(target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    progress.doing("rolling back the change that an earlier run left unfinished");
    for kind in ChangeKind::ALL {
        if let Some(tasks) = kind.unfinished(target.facts) {
            target.job(progress, JobKind::Rollout, &kind.command("undo", tasks, target).words()).await?;
        }
    }
    Ok(())
}
