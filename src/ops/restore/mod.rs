//! Brings a cluster back: in time, onto blank machines, or from its last etcd member.

mod checks;
mod drill;
mod sequel;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use drill::Drill;
pub use source::Source;

use super::driver::{Completed, Locked, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::review::waive;
use super::session::Inputs;
use super::{Apply, Ending, Options, Session, apply};
use crate::checks::cluster::{self, ClusterNeed, RESTORE_TURN};
use crate::engine::{Change, Outcome, Step, Summary};
use crate::facts::Survey;
use crate::finding::{self, Finding};
use crate::phases::restore::{self, Recovery};
use crate::phases::{JOIN, verify};
use crate::prompt::Question;
use crate::spec::EtcdMode;
use crate::steps::{Plan, Run, turns};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Restore(pub Source);

pub(super) struct Observed {
    recovery: Arc<Recovery>,
    /// For the hosts that are prepared before the cluster runs.
    supplies: apply::Observed,
    /// How many pods have been made since, if the API can tell.
    later_pods: Option<usize>,
}

#[cfg(test)]
impl Restore {
    /// With the findings that depend on the source.
    pub(super) fn plan_offline(&self, run: &Arc<Run>) -> Plan {
        let recovery = Recovery::new(run, self.0.as_if_read(), &self.0.ca_of_hosts(run));
        let findings = finding::group(checks::objections(&recovery));
        if finding::any_error(&findings) {
            return Plan { findings, ..Plan::default() };
        }
        let supplies = apply::Observed::without_addons(&recovery.of_new_core());
        self.plan(run, &Observed { supplies, recovery, later_pods: None })
    }
}

impl Procedure for Restore {
    const NAME: &str = "restore";
    const PURPOSE: &str = "Bring the cluster back from a backup, a snapshot or one etcd member";
    const PHASES: &[&str] = &restore::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::AtMostOne;
    const LOCKS: Locks = Locks::Answering;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, _: &mut Options) {}

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        Vec::new()
    }

    fn guards(&self, survey: &Survey, _: &BTreeSet<String>) -> Vec<Finding> {
        let mut findings = cluster::restore(survey);
        if let Source::Member(host) = &self.0 {
            findings.extend(cluster::restore_from_member(survey, host));
        }
        findings
    }

    async fn check(
        &self,
        session: &Session,
        run: &Arc<Run>,
        _: &Inputs,
        mut findings: Vec<Finding>,
    ) -> Vec<Finding> {
        if !finding::any_error(&findings) {
            findings.extend(checks::lost_hosts_that_run(run).await);
            if let Source::Member(host) = &self.0 {
                findings.extend(checks::members_that_know_more(run, host).await);
            }
        }
        session.report(&findings);
        findings
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        let origin = self.0.read(session, run).await?;
        let later_pods = match origin.taken().filter(|_| run.survey.live().is_some()) {
            Some(taken) => count_pods_since(run, taken).await,
            None => None,
        };
        let recovery = Recovery::new(run, origin, &self.0.ca_of_hosts(run));
        let supplies = Apply::default().observe(session, &recovery.of_new_core()).await?;
        Ok(Observed { recovery, supplies, later_pods })
    }

    /// Hosts that only join later are checked then, so that they cannot keep the cluster down.
    async fn check_observed(&self, session: &Session, inputs: &Inputs, observed: &Observed) -> Vec<Finding> {
        let recovery = &observed.recovery;
        let mut findings = finding::group(checks::objections(recovery));
        findings.extend(waive(
            Vec::from_iter(checks::other_clusters_snapshot(recovery).filter(|_| findings.is_empty())),
            recovery.run.spec(),
            &session.options,
        ));
        session.report(&findings);
        if recovery.seed().is_some() && !finding::any_error(&findings) {
            let (run, too_new) = (recovery.of_others(), checks::kubelets_that_are_too_new(recovery).await);
            findings.extend(
                Apply::default()
                    .check(session, &run, &inputs.narrowed(run.spec(), &run.scope.hosts), too_new)
                    .await,
            );
        }
        findings
    }

    fn plan(&self, _: &Arc<Run>, observed: &Observed) -> Plan {
        let Observed { recovery, supplies, .. } = observed;
        let mut plan = Plan::default();
        supplies.prepare(&recovery.of_new_core(), &mut plan);
        recovery.plan(&mut plan);
        for host in recovery.survivors.others(&recovery.run.survey) {
            let summary = match recovery.seed() == Some(&host) {
                true => "then bring the hosts in line with the inventory, as apply does",
                false => "then join the restored cluster, as apply does",
            };
            plan.add(Step::new(&host, JOIN, "later").changes([Change::new(summary)]));
        }
        let losses = losses(observed).into_iter().map(|loss| Finding::warning("restore-loses", loss));
        plan.findings.extend(losses.map(|finding| finding.fix("go on only if that is so, and acceptable")));
        plan
    }

    fn questions(&self, _: &Run, observed: &Observed, _: &[PlannedChange]) -> Vec<Question> {
        let Recovery { run, origin, .. } = &*observed.recovery;
        let mut details: Vec<String> = losses(observed).iter().map(|loss| format!("Lost: {loss}.")).collect();
        details.push(match observed.recovery.seed() {
            Some(seed) => format!("No control plane is left, so {seed} becomes the first."),
            None => "The API is down until the control planes have restarted.".to_owned(),
        });
        details.push(
            "etcd's present data is kept, with its keys, in /var/backups/keelwright on its hosts.".to_owned(),
        );
        details.push("The data in volumes is not restored.".to_owned());
        let name = &run.spec().name;
        vec![Question::Typed {
            title: format!("Restore cluster {name} from {origin}?"),
            details,
            word: name.clone(),
        }]
    }

    async fn clean_up(&self, _: &Run, observed: &Observed, _: &Summary) -> Option<Finding> {
        restore::tidy(&observed.recovery).await;
        None
    }

    fn unfinished(&self, summary: &Summary) -> Ending {
        let mut ending = Ending::of_unfinished(summary, "");
        ending.next.pop();
        ending.next("the same command starts again from the same data, and finishes; until then the cluster may be down")
    }

    async fn carry_on(&self, locked: Locked<'_>, observed: &Observed) -> Result<(), Ending> {
        let run = sequel::carry_on(locked, &observed.recovery).await?;
        tokio::join!(turns::forget(&run, RESTORE_TURN), turns::forget(&run, restore::SEED_TURN));
        Ok(())
    }

    async fn conclude(
        &self,
        _: &Session,
        Completed { observed, seconds, .. }: Completed<Observed>,
    ) -> Ending {
        let Recovery { run, origin, .. } = &*observed.recovery;
        let verified = text::count(run.reachable().filter(|target| target.host.is_node()).count(), "node");
        let message = format!(
            "cluster {} works: restored from {origin}, {verified} verified, {seconds} s",
            run.spec().name
        );
        let mut ending = Ending::new(Outcome::Succeeded, message);
        let lost = lost_members(run);
        if !lost.is_empty() {
            ending = ending.next(format!(
                "keep {} off while they have the old data: reinstall them and run `keelwright apply`, or take them out of the inventory",
                text::list(lost)
            ));
        }
        ending
            .next("`keelwright plan` shows what the inventory has gained since")
            .next(format!("the administrator's kubeconfig is {}", verify::kubeconfig::path(run).display()))
    }

    fn command(&self) -> String {
        format!("keelwright restore{}", self.0.words())
    }
}

fn lost_members(run: &Run) -> Vec<&str> {
    cluster::lost_hosts(&run.survey).filter(|host| host.roles.etcd).map(|host| host.name.as_str()).collect()
}

fn losses(Observed { recovery, later_pods, .. }: &Observed) -> Vec<String> {
    let mut losses = vec![match recovery.origin.taken() {
        Some(taken) => {
            let age = text::duration(jiff::Timestamp::now().as_second() - taken.as_second());
            let pods = later_pods.map_or_else(|| "the pods".to_owned(), |pods| text::count(pods, "pod"));
            format!("every change since {} ({age} ago), and {pods} made since", taken.strftime("%F %T UTC"))
        }
        None => "any last writes that only the other etcd members had".to_owned(),
    }];
    let lost = lost_members(&recovery.run);
    if !lost.is_empty() {
        let role = if recovery.run.spec().etcd.mode == EtcdMode::Stacked {
            "control planes"
        } else {
            "etcd members"
        };
        losses.push(format!(
            "the {role} that do not answer ({}), which must never start with their old data",
            text::list(lost)
        ));
    }
    losses
}

async fn count_pods_since(run: &Run, taken: jiff::Timestamp) -> Option<usize> {
    let list = ["get", "pods", "--all-namespaces", "-o=jsonpath={.items[*].metadata.creationTimestamp}"];
    let times = run.kube.impatient().kubectl(&list).await.ok()?;
    Some(
        times
            .split_whitespace()
            .filter(|time| time.parse().is_ok_and(|made: jiff::Timestamp| made > taken))
            .count(),
    )
}
