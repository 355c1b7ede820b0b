//! Takes a whole cluster of ours off its hosts.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;

use super::driver::{Completed, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::session::Inputs;
use super::{Ending, Options, Session};
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Outcome, Status};
use crate::facts::Survey;
use crate::finding::Finding;
use crate::phases::{PREFLIGHT, verify, wipe};
use crate::prompt::Question;
use crate::ssh::script;
use crate::steps::{Plan, Run, Target};
use crate::{kube, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reset {
    /// Takes the place of `--limit`.
    pub limit: Option<String>,
}

fn is_whole(run: &Run) -> bool {
    run.scope.hosts.len() == run.spec().hosts.len()
}

async fn still_in_use(target: Target<'_>) -> Option<Finding> {
    let server = target.facts.kube.kubelet_server.as_deref().unwrap_or_default();
    match target.link.run(script!("in_use.sh").using(kube::SHELL).arg(server).deadline(30)).await {
        Ok(said) if said.ok() && said.stdout.trim().is_empty() => None,
        Ok(said) => Some(cluster::serves_another_cluster(
            target.host,
            &text::inert((said.stdout + &said.stderr).trim()),
        )),
        Err(error) => Some(error.finding(target.host)),
    }
}

impl Procedure for Reset {
    const NAME: &str = "reset";
    const PURPOSE: &str = "Destroy the cluster, and wipe every host";
    const PHASES: &[&str] = &[PREFLIGHT, Self::NAME];
    const CLUSTER: ClusterNeed = ClusterNeed::AtMostOne;
    const LOCKS: Locks = Locks::Limited;
    type Observed = ();

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, options: &mut Options) {
        options.limit = self.limit.clone().or(options.limit.take());
    }

    fn targets(&self, scope: &BTreeSet<String>) -> Vec<String> {
        scope.iter().cloned().collect()
    }

    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
        cluster::reset(survey, scope)
    }

    async fn check(
        &self,
        session: &Session,
        run: &Arc<Run>,
        _: &Inputs,
        mut findings: Vec<Finding>,
    ) -> Vec<Finding> {
        if findings.is_empty() && cluster::lacks_control_plane(&run.survey) {
            let asked = run.targets().filter(|target| target.facts.kube.once_worked()).map(still_in_use);
            findings.extend(join_all(asked).await.into_iter().flatten());
        }
        session.report(&findings);
        findings
    }

    async fn observe(&self, _: &Session, _: &Arc<Run>) -> Result<(), Finding> {
        Ok(())
    }

    fn plan(&self, run: &Arc<Run>, (): &()) -> Plan {
        let mut plan = Plan::default();
        for target in run.targets() {
            plan.add(wipe::step(run, &target, Self::NAME));
        }
        plan
    }

    fn questions(&self, run: &Run, (): &(), changes: &[PlannedChange]) -> Vec<Question> {
        if changes.is_empty() {
            return Vec::new();
        }
        let hosts = text::list(changes.iter().map(|change| &change.id.host));
        let details = vec![
            format!("Every pod on {hosts} is ended, and Kubernetes is removed."),
            "etcd's data and the cluster's keys are moved to /var/backups/keelwright on their hosts."
                .to_owned(),
        ];
        let name = &run.spec().name;
        let title = if is_whole(run) { format!("Destroy cluster {name}?") } else { format!("Wipe {hosts}?") };
        vec![Question::Typed { title, details, word: name.clone() }]
    }

    async fn conclude(&self, _: &Session, done: Completed<()>) -> Ending {
        let wiped = done.summary.count(Status::Changed);
        if wiped == 0 {
            return Ending::new(Outcome::Succeeded, "these hosts hold nothing of ours");
        }
        if is_whole(&done.run) {
            // It opens nothing any more, and there may have been none.
            drop(std::fs::remove_file(verify::kubeconfig::path(&done.run)));
        }
        Ending::new(Outcome::Succeeded, format!("wiped {}", text::count(wiped, "host")))
            .next("etcd's data and the keys to it are in /var/backups/keelwright on the hosts that held them")
            .next("`keelwright apply` builds a new cluster")
    }
}
