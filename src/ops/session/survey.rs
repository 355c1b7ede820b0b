//! The survey that changes start from: taken under the lock, once earlier work has ended.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::connect::Unreachable;
use super::{Inputs, Lock, Session};
use crate::checks;
use crate::checks::cluster::ClusterNeed;
use crate::engine::{Failure, Progress, Reporter, Status, StepId};
use crate::facts::{Cluster, HostFacts, Survey};
use crate::phases::PREFLIGHT;
use crate::ssh::JobKind;
use crate::steps::{Run, Target, kubeadm, rollout};

/// How long a control plane that has just been started is given before it counts as down.
const START_UP_SECONDS: u64 = 100;

impl Session {
    pub async fn survey_under_lock(
        &self,
        inputs: &Inputs,
        lock: &Lock,
        need: ClusterNeed,
        unreachable: Unreachable,
    ) -> Survey {
        let examine = || self.examine(&inputs.spec, unreachable.clone());
        let mut survey = examine().await;
        if !checks::cluster::identity(&survey).is_empty() {
            return survey;
        }
        while survey.facts.values().any(|facts| facts.jobs().next().is_some())
            && !lock.fence.closed.is_cancelled()
        {
            self.follow_jobs(&self.run(survey, inputs, Some(lock))).await;
            survey = examine().await;
        }
        if need == ClusterNeed::AtMostOne {
            return survey;
        }
        survey = self.await_start_up(survey, inputs, &unreachable).await;
        let run = self.run(survey.clone(), inputs, Some(lock));
        if matches!(survey.cluster, Cluster::Down { .. }) && self.roll_back_unfinished(&run).await {
            survey = examine().await;
        }
        survey
    }

    /// Attaches to what an earlier run left running.
    async fn follow_jobs(&self, run: &Run) {
        let mut following = Vec::new();
        for target in run.reachable() {
            following.extend(target.facts.jobs().map(|kind| self.follow_job(run, target, kind)));
        }
        join_all(following).await;
    }

    async fn follow_job(&self, run: &Run, target: Target<'_>, kind: JobKind) {
        let progress = self.begin_step(StepId::new(target.name, PREFLIGHT, &format!("earlier-{kind}")));
        progress.doing(format!("following the {kind} job of an earlier run"));
        // An earlier release ran its rolling changes under kubeadm's name, on hosts that had joined.
        let result = if kind == JobKind::Kubeadm && !target.facts.kube.built_by_us {
            kubeadm::run(run, &target, &progress, &[], |_| {}).await
        } else {
            target.job(&progress, kind, &[]).await.map(drop)
        };
        self.end_step(&progress, result, "it ended");
    }

    /// A change that was cut short before it could roll back may be why the cluster is down. True if there was any.
    async fn roll_back_unfinished(&self, run: &Run) -> bool {
        let mut undoing = Vec::new();
        for target in run.targets().filter(|target| rollout::can_undo(target.facts)) {
            undoing.push(async move {
                let progress = self.begin_step(StepId::new(target.name, PREFLIGHT, "earlier-change"));
                let result = rollout::undo_unfinished(&target, &progress).await;
                self.end_step(
                    &progress,
                    result,
                    "rolled back the change that an earlier run left unfinished",
                );
            });
        }
        !join_all(undoing).await.is_empty()
    }

    /// What earlier work left behind is for the survey to find, so its failure fails nothing here.
    fn end_step(&self, progress: &Progress, result: Result<(), Failure>, success: &str) {
        let message = match result {
            Ok(()) => success.to_owned(),
            Err(failure) => format!("it failed: {}", failure.cause),
        };
        self.reporter.status(&progress.id, Status::AlreadyDone, message);
    }

    async fn await_start_up(&self, mut survey: Survey, inputs: &Inputs, unreachable: &Unreachable) -> Survey {
        let Some(host) = starting(&survey) else { return survey };
        let progress = self.begin_step(StepId::new(host, PREFLIGHT, "start-up"));
        progress.doing("waiting for the control plane, which has only just started");
        let (began, limit) = (Instant::now(), inputs.spec.timeouts.duration(START_UP_SECONDS));
        let quiet = Self { reporter: Reporter::unheard(), ..self.clone() };
        while starting(&survey).is_some() && began.elapsed() < limit {
            tokio::time::sleep(Duration::from_secs(3)).await;
            survey = quiet.examine(&inputs.spec, unreachable.clone()).await;
        }
        self.reporter.status(&progress.id, Status::AlreadyDone, "");
        survey
    }
}

/// A control plane of a working cluster whose API server may still be on its way up.
fn starting(survey: &Survey) -> Option<&str> {
    let is_starting = |facts: &HostFacts| {
        let kube = &facts.kube;
        let has_expired = kube.api_certificate_expiry().is_some_and(|end| end < jiff::Timestamp::now());
        !has_expired
            && kube.kubelet_starting
            && kube.runs_control_plane()
            && !kube.api_ready
            && kube.once_worked()
    };
    survey.facts.iter().find(|(_, facts)| is_starting(facts)).map(|(host, _)| host.as_str())
}
