//! The start of every operation that changes hosts: take the lock, let earlier work end, then look.

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Job;
use super::conduct::{Ending, Subject, refused};
use super::lock::Lock;
use crate::engine::{Progress, Status, StepId};
use crate::facts::Survey;
use crate::phases::{PREFLIGHT, kubeadm};

/// How long a control plane that has just been started is given before it counts as down.
const START_UP: Duration = Duration::from_secs(100);

/// What an operation that changes hosts starts from.
pub struct Settled {
    pub subject: Subject,
    pub survey: Survey,
    /// Cancelled when the lock is lost. Absent if too few control planes answer for it to be taken, for
    /// which the survey usually has a better reason.
    pub fence: Option<CancellationToken>,
}

impl Job {
    /// Releases the lock however `work` ends.
    pub(super) async fn under_lock<T, F>(
        &self,
        operation: &str,
        phases: &[&str],
        work: impl FnOnce(Settled) -> F,
    ) -> Result<T, Ending>
    where
        F: Future<Output = Result<T, Ending>>,
    {
        let subject = self.begin(operation, phases).map_err(|findings| refused(&findings))?;
        let (lock, survey) = self.lock_and_survey(operation, &subject).await?;
        let fence = lock.as_ref().map(|lock| lock.lost.clone());
        let result = work(Settled { subject, survey, fence }).await;
        if let Some(lock) = lock {
            lock.release().await;
        }
        result
    }

    /// The lock comes first, so that no other run can change what the survey saw.
    async fn lock_and_survey(
        &self,
        operation: &str,
        subject: &Subject,
    ) -> Result<(Option<Lock>, Survey), Ending> {
        let spec = &subject.spec;
        let unreachable = self.unless_stopped(self.connect(spec)).await?;
        let lock =
            self.unless_stopped(Lock::take(self, operation, spec, &subject.scope, &unreachable)).await?;
        let lock = lock.map_err(|finding| self.refusal(&[finding]))?;
        let settled = self.unless_stopped(async {
            let began = Instant::now();
            let mut survey = self.examine(spec, unreachable.clone()).await;
            if lock.is_some() && self.follow_jobs(&survey, subject).await {
                survey = self.examine(spec, unreachable.clone()).await;
            }
            let mut waited_for = None;
            while let Some(host) = starting(&survey).filter(|_| lock.is_some() && began.elapsed() < START_UP)
            {
                let id = StepId::new(host, PREFLIGHT, "start-up");
                if waited_for.is_none() {
                    self.reporter.status(&id, Status::Running, "");
                    Progress::new(id.clone(), &self.reporter, &self.stop)
                        .doing("waiting for the control plane, which has only just started");
                    waited_for = Some(id);
                }
                tokio::time::sleep(Duration::from_secs(3)).await;
                let quiet = Self { reporter: crate::engine::Reporter::unheard(), ..self.clone() };
                survey = quiet.examine(spec, unreachable.clone()).await;
            }
            waited_for.inspect(|id| self.reporter.status(id, Status::AlreadyDone, ""));
            survey
        });
        match settled.await {
            Ok(survey) => Ok((lock, survey)),
            Err(ending) => {
                if let Some(lock) = lock {
                    lock.release().await;
                }
                Err(ending)
            }
        }
    }

    /// Attaches to what an earlier run left running. True if there was any.
    async fn follow_jobs(&self, survey: &Survey, subject: &Subject) -> bool {
        if survey.facts.values().all(|facts| facts.jobs().next().is_none()) {
            return false;
        }
        let run = self.run(survey.clone(), subject, None);
        let run = &run;
        let jobs = run.reachable().flat_map(|target| target.facts.jobs().map(move |name| (target, name)));
        let mut following = Vec::new();
        for (target, name) in jobs {
            following.push(async move {
                let id = StepId::new(target.name, PREFLIGHT, &format!("earlier-{name}"));
                self.reporter.status(&id, Status::Running, "");
                let progress = Progress::new(id.clone(), &self.reporter, &self.stop);
                progress.doing(format!("following the {name} job of an earlier run"));
                let result = match name {
                    kubeadm::JOB => kubeadm::run(run, &target, &progress, &[], |_| {}).await,
                    _ => target
                        .link
                        .job(name, &[], 900, &|line| progress.log(line))
                        .await
                        .map(drop)
                        .map_err(Into::into),
                };
                let message = result.map_or_else(
                    |failure| format!("it failed: {}", failure.cause),
                    |()| "it ended".to_owned(),
                );
                self.reporter.status(&id, Status::AlreadyDone, message);
            });
        }
        join_all(following).await;
        true
    }
}

/// A control plane of a working cluster whose API server may still be on its way up.
fn starting(survey: &Survey) -> Option<&str> {
    let is_starting = |facts: &crate::facts::HostFacts| {
        let kube = &facts.kube;
        kube.kubelet_starting && kube.runs_control_plane() && !kube.api_ready && kube.once_worked()
    };
    survey.facts.iter().find(|(_, facts)| is_starting(facts)).map(|(host, _)| host.as_str())
}
