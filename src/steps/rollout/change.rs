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

const STARTS_SHELL: &str = include_str!("starts.sh");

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
}

impl ChangeKind {
    /// Each stands on those before it.
    const ALL: [Self; 5] = [Self::Node, Self::Etcd, Self::ControlPlane, Self::Balancer, Self::KubeVip];

    fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Etcd => "etcd",
            Self::ControlPlane => "control-plane",
            Self::Balancer => "balancer",
            Self::KubeVip => "kube-vip",
        }
    }

    /// The tasks of a change that an earlier run began on the host, and neither kept nor rolled back.
    pub fn unfinished(self, facts: &HostFacts) -> Option<&BTreeSet<String>> {
        facts.unfinished_changes.get(self.name())
    }

    fn command(self, verb: &str, tasks: &BTreeSet<String>, target: &Target) -> Vec<String> {
        let (libraries, argument): (&[&str], &str) = match self {
            Self::Node => (&[include_str!("node.sh")], ""),
            Self::Etcd => (&[kube::etcd::SHELL, etcd::SHELL, include_str!("etcd.sh")], ""),
            Self::ControlPlane => (
                &[kube::SHELL, kubeadm::SHELL, STARTS_SHELL, include_str!("control_plane.sh")],
                &target.node.name,
            ),
            Self::Balancer => (&[include_str!("balancer.sh")], ""),
            Self::KubeVip => {
                (&[pulls::SHELL, STARTS_SHELL, include_str!("kube_vip.sh")], diagnose::TRANSIENT)
            }
        };
        let tasks = Vec::from_iter(tasks.iter().map(String::as_str)).join(" ");
        let script =
            libraries.iter().copied().fold(script!("change.sh").using(SERVICES_SHELL), Script::using);
        script.args([self.name(), verb, &tasks, argument]).words()
    }
}

#[derive(Clone)]
pub struct HostChange {
    pub kind: ChangeKind,
    pub files: Delta,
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
        Self { kind, files, tasks: all, restarts_etcd: false, proof: Proof::Pod }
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
            run.restart_snapshot.get_or_try_init(|| etcd::snapshot(&run.etcd, progress)).await?;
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
            Ok(_) => "the new settings are rolled back; the old ones are back, and work".to_owned(),
            Err(second) => format!("the rollback failed too: {}", second.cause),
        };
        Err(Failure { cause: format!("{} ({state})", failure.cause), ..failure })
    }

    async fn job(&self, verb: &str, target: &Target<'_>, progress: &Progress) -> Result<Output, Failure> {
        let show = |line: &str| match line.starts_with("waiting for ") || line == ROLLING_BACK.trim_end() {
            true => progress.doing(line),
            false => progress.log(line),
        };
        Ok(target.link.job(JobKind::Rollout, &self.kind.command(verb, &self.tasks, target), &show).await?)
    }
}

pub async fn undo_unfinished(target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    progress.doing("rolling back the change that an earlier run left unfinished");
    for kind in ChangeKind::ALL {
        if let Some(tasks) = kind.unfinished(target.facts) {
            target.job(progress, JobKind::Rollout, &kind.command("undo", tasks, target)).await?;
        }
    }
    Ok(())
}
