//! Renews every certificate of a kubeadm cluster, whoever built it, and also after they have expired.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::driver::{Completed, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::{Ending, Options, Session};
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Impact, Outcome, Summary};
use crate::facts::Survey;
use crate::facts::health::Examination;
use crate::finding::{Finding, Severity};
use crate::phases::renew;
use crate::prompt::Question;
use crate::steps::{Plan, Run, test_pod, turns};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Renew;

impl Procedure for Renew {
    const NAME: &str = "certs renew";
    const PURPOSE: &str = "Renew every certificate, one host at a time";
    const PHASES: &[&str] = &renew::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::RunningOrDown;
    const LOCKS: Locks = Locks::Limited;
    type Observed = Examination;

    fn aimed_at(_: &[String]) -> Self {
        Self
    }

    /// It installs nothing, and the clusters whose certificates expire are the old ones.
    fn adjust(&self, options: &mut Options) {
        options.only_hosts_matter = true;
    }

    fn targets(&self, scope: &BTreeSet<String>) -> Vec<String> {
        scope.iter().cloned().collect()
    }

    /// A host that is away must not keep the others from being revived.
    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
        let hosts = survey.spec.hosts.iter().filter(|host| scope.contains(&host.name));
        let silent = hosts.clone().filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host)));
        let silent = silent.map(|finding| Finding { severity: Severity::Warning, ..finding });
        silent.chain(hosts.filter_map(|host| cluster::in_other_cluster(survey, host))).collect()
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Examination, Finding> {
        let is_ours =
            |host: &&crate::spec::Host| run.survey.standing(&host.name) != crate::facts::Standing::Foreign;
        let hosts: Vec<_> = run.reachable().map(|target| target.host).filter(is_ours).cloned().collect();
        let exam = session.read_members(&hosts, Default::default()).await;
        let silent =
            exam.members.iter().find_map(|member| Some(member.health.as_ref().err()?.finding(&member.host)));
        silent.map_or(Ok(exam), Err)
    }

    fn plan(&self, run: &Arc<Run>, exam: &Examination) -> Plan {
        let mut plan = renew::plan(run, exam, &cluster::stopped_hosts(&run.survey, exam));
        plan.findings.extend(cluster::renewal(&run.survey, &run.scope.hosts, exam));
        plan.findings.extend(cluster::outages(&run.survey, run.targets().map(|target| target.name)));
        plan
    }

    fn questions(&self, run: &Run, _: &Examination, changes: &[PlannedChange]) -> Vec<Question> {
        let (restarts, renewals): (Vec<_>, Vec<_>) =
            changes.iter().partition(|it| it.change.impact == Impact::Restart);
        let details: Vec<String> =
            restarts.iter().map(|it| format!("{}: {}", it.id.host, it.change.summary)).collect();
        let title =
            format!("Renew {} of cluster {}?", text::count(renewals.len(), "certificate"), run.spec().name);
        Vec::from_iter((!changes.is_empty()).then_some(Question::Confirm { title, details }))
    }

    async fn clean_up(&self, run: &Run, _: &Examination, summary: &Summary) -> Option<Finding> {
        // The next run sweeps them otherwise.
        drop(test_pod::sweep(&run.kube.impatient()).await);
        if summary.succeeded() {
            turns::forget(run, renew::RENEW).await;
        }
        None
    }

    async fn conclude(&self, _: &Session, done: Completed<Examination>) -> Ending {
        let Completed { run, observed, seconds, .. } = done;
        let mut renewed = observed.certificates();
        renewed.retain(|certificate| certificate.renewable && run.scope.hosts.contains(&certificate.host));
        let hosts: BTreeSet<&String> = renewed.iter().map(|certificate| &certificate.host).collect();
        let message = format!(
            "renewed {} on {}",
            text::count(renewed.len(), "certificate"),
            text::count(hosts.len(), "host")
        );
        let silent: Vec<&String> =
            run.survey.unreachable.keys().filter(|host| run.scope.hosts.contains(*host)).collect();
        let ending = if silent.is_empty() {
            let message = match run.is_unproven.load(Ordering::Relaxed) {
                true => format!("{message}, but no test pod has shown that the cluster works"),
                false => format!("cluster {} works: {message}", run.spec().name),
            };
            Ending::new(Outcome::Succeeded, format!("{message}, {seconds} s"))
        } else {
            let limit = silent.iter().map(|host| host.as_str()).collect::<Vec<_>>().join(",");
            Ending::new(
                Outcome::Failed,
                format!("{message}, but none on {}, which cannot be reached", text::list(&silent)),
            )
            .next(format!("when they are back, `keelwright certs renew --limit {limit}`"))
        };
        ending
            .next("other copies of admin.conf keep their old date; `keelwright kubeconfig` prints a new one")
    }
}
