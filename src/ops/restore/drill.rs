//! `restore --verify-only`: shows that a backup would do, and touches no cluster data.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Source;
use crate::backup::key;
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Outcome, Summary};
use crate::facts::Survey;
use crate::finding::Finding;
use crate::ops::driver::{Completed, PlannedChange};
use crate::ops::procedure::{Locks, Procedure};
use crate::ops::{Ending, Options, Session};
use crate::phases::PREFLIGHT;
use crate::phases::restore::{Origin, RESTORE, drill};
use crate::prompt::Question;
use crate::steps::{Plan, Run, scratch};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drill(pub Source);

type Observed = (Origin, drill::Report);

#[cfg(test)]
impl Drill {
    pub(in crate::ops) fn observed_offline(&self) -> Observed {
        (self.0.as_if_read(), Arc::default())
    }
}

impl Procedure for Drill {
    const NAME: &str = "drill";
    const PURPOSE: &str = "Try a backup in a scratch etcd";
    const PHASES: &[&str] = &[PREFLIGHT, RESTORE];
    const CLUSTER: ClusterNeed = ClusterNeed::AtMostOne;
    const LOCKS: Locks = Locks::Answering;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, options: &mut Options) {
        options.only_hosts_matter = true;
    }

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        Vec::new()
    }

    /// Any one control plane will do.
    fn guards(&self, survey: &Survey, _: &BTreeSet<String>) -> Vec<Finding> {
        let has_host = survey.spec.control_planes().any(|host| survey.facts.contains_key(&host.name));
        if has_host { Vec::new() } else { cluster::restore(survey) }
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        Ok((self.0.read(session, run).await?, Arc::default()))
    }

    fn plan(&self, run: &Arc<Run>, (origin, report): &Observed) -> Plan {
        let mut plan = drill::plan(run, origin, report);
        let lacks = |name: &&str| origin.backup().is_some_and(|backup| backup.key(name).is_none());
        let lacking: Vec<&str> = key::OF_KUBERNETES.into_iter().filter(lacks).collect();
        if !lacking.is_empty() {
            let message = format!(
                "the backup lacks {}, so it fits only hosts that still have their certificates",
                text::list(lacking)
            );
            plan.findings
                .push(Finding::warning("backup-incomplete", message).fix("keep those keys beside it"));
        }
        plan
    }

    fn questions(&self, _: &Run, _: &Observed, _: &[PlannedChange]) -> Vec<Question> {
        Vec::new()
    }

    async fn clean_up(&self, run: &Run, (origin, _): &Observed, _: &Summary) -> Option<Finding> {
        scratch::clear(drill::host(run, origin)?).await;
        None
    }

    async fn conclude(
        &self,
        _: &Session,
        Completed { observed: (origin, report), seconds, .. }: Completed<Observed>,
    ) -> Ending {
        let mut ending = Ending::new(Outcome::Succeeded, format!("{origin} can be restored, {seconds} s"));
        if let Some(index) = origin.backup().map(|backup| &backup.index) {
            let (cluster, nodes) = (&index.cluster, text::list(&index.nodes));
            ending = ending.next(format!(
                "it is of cluster {cluster}, with Kubernetes {} and etcd {}, on {nodes}",
                index.kubernetes, index.etcd
            ));
        }
        report.get().into_iter().flatten().fold(ending, Ending::next).next("the data in volumes is not in it")
    }

    fn command(&self) -> String {
        format!("keelwright restore --verify-only{}", self.0.words())
    }
}
