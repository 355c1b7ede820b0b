//! Reboots a cluster's hosts in turn, each drained before and proved by a pod after.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;

use super::driver::{Completed, PlannedChange};
use super::maintenance::Fitness;
use super::procedure::{Locks, Procedure};
use super::{Ending, Options, Session};
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Outcome, Status, Summary};
use crate::facts::{RebootFacts, Survey};
use crate::finding::Finding;
use crate::phases::reboot::{self, Round};
use crate::prompt::Question;
use crate::steps::{Plan, Run, test_pod, turns};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reboot {
    /// Takes the place of `--limit`.
    pub limit: Option<String>,
    pub round: Round,
}

impl Reboot {
    pub fn of(hosts: &[String]) -> Self {
        Self { limit: Some(hosts.join(",")), round: Round::default() }
    }

    pub fn if_needed() -> Self {
        Self { limit: None, round: Round { if_needed: true, ..Round::default() } }
    }
}

pub(super) struct Observed {
    fitness: Fitness,
    hosts: BTreeMap<String, RebootFacts>,
    /// That of the machine that we run on.
    own_boot_id: String,
}

#[cfg(test)]
impl Observed {
    pub fn healthy(run: &Run) -> Self {
        let mut fitness = Fitness::default();
        fitness.exam = crate::testing::examination(&run.survey);
        Self { fitness, hosts: BTreeMap::new(), own_boot_id: String::new() }
    }
}

impl Procedure for Reboot {
    const NAME: &str = "reboot";
    const PURPOSE: &str = "Drain, reboot and test hosts, in turn";
    const PHASES: &[&str] = &reboot::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::Running;
    const LOCKS: Locks = Locks::Limited;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, options: &mut Options) {
        options.limit = self.limit.clone().or(options.limit.take());
    }

    /// The journal does not hold the flags, so only a plain round can be taken up from it.
    fn targets(&self, scope: &BTreeSet<String>) -> Vec<String> {
        scope.iter().filter(|_| self.round == Round::default()).cloned().collect()
    }

    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
        cluster::maintenance(survey, scope, Self::NAME)
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        let mut excused = cluster::in_our_hands(&run.survey);
        let is_resumed = !excused.is_empty() || run.targets().any(|target| !target.facts.turns.is_empty());
        // A host that is singled out may be so for its fault.
        excused.extend(run.scope.hosts.first().filter(|_| run.scope.hosts.len() == 1).map(String::as_str));
        let fitness = Fitness::read(session, run, &excused, is_resumed).await?;
        let mut asking = Vec::new();
        for (target, health) in
            run.targets().filter_map(|target| Some((target, fitness.exam.health(target.name)?)))
        {
            asking.push(async move {
                let facts = RebootFacts::gather(target.link, health).await;
                facts.map(|facts| (target.name.to_owned(), facts)).map_err(|error| error.finding(target.host))
            });
        }
        let hosts = join_all(asking).await.into_iter().collect::<Result<_, _>>()?;
        let own_boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Ok(Observed { fitness, hosts, own_boot_id: own_boot_id.trim().to_owned() })
    }

    fn plan(&self, run: &Arc<Run>, observed: &Observed) -> Plan {
        let run = run.of_members();
        let (mut plan, batches) = reboot::plan(&run, &self.round, &observed.hosts, &observed.fitness.exam);
        if plan.graph.changes().next().is_none() {
            return plan;
        }
        let rebooted = || batches.iter().flatten().map(String::as_str);
        plan.findings.extend(observed.fitness.findings(&run, self.round.pace, &batches));
        plan.findings.extend(cluster::outages(&run.survey, rebooted()));
        for host in rebooted() {
            plan.findings.extend(cluster::would_not_return(&run.survey, host));
            if observed.hosts.get(host).is_some_and(|facts| facts.boot_id == observed.own_boot_id) {
                let finding =
                    Finding::error("reboot-own-host", "Keelwright runs on this host, and would end with it");
                plan.findings.push(
                    finding
                        .fix(format!(
                            "run it from another machine, or leave the host out with --limit '!{host}'"
                        ))
                        .host(host),
                );
            }
        }
        plan
    }

    fn questions(&self, run: &Run, observed: &Observed, changes: &[PlannedChange]) -> Vec<Question> {
        let mut hosts: Vec<&str> = changes.iter().map(|change| change.id.host.as_str()).collect();
        hosts.dedup();
        if hosts.is_empty() {
            return Vec::new();
        }
        let mut details = Vec::from_iter(
            self.round.command.iter().map(|it| format!("Each first runs `{}`.", text::safe(it))),
        );
        details.push(format!(
            "Workers go {} at a time, and control planes one by one.",
            self.round.pace.batch_size(run)
        ));
        details.extend(observed.fitness.losses(run, self.round.pace, changes));
        vec![Question::Confirm {
            title: format!("Reboot {} of cluster {}?", text::list(hosts), run.spec().name),
            details,
        }]
    }

    async fn clean_up(&self, run: &Run, _: &Observed, summary: &Summary) -> Option<Finding> {
        let kube = run.kube.impatient();
        // The next apply sweeps them otherwise.
        drop(test_pod::sweep(&kube).await);
        if summary.succeeded() {
            let run = run.of_members();
            turns::forget(&run, &self.round.id(&run)).await;
            return None;
        }
        let nodes = kube.nodes().await.ok()?;
        let cordoned: Vec<&str> =
            nodes.iter().filter(|node| node.is_cordoned_by_us()).map(|node| node.name()).collect();
        (!cordoned.is_empty()).then(|| {
            Finding::warning("node-cordoned", "the node stays cordoned, as its turn did not end")
                .fix("the same command takes it up first")
                .hosts(cordoned)
        })
    }

    async fn conclude(&self, _: &Session, done: Completed<Observed>) -> Ending {
        let Completed { run, summary, seconds, .. } = done;
        let message = match summary.count(Status::Changed) {
            0 => "no host is left that needs a reboot".to_owned(),
            turns => format!(
                "cluster {} works: {} back in service, {seconds} s",
                run.spec().name,
                text::count(turns, "host")
            ),
        };
        Ending::new(Outcome::Succeeded, message)
    }

    fn command(&self) -> String {
        let Round { if_needed, command, pace } = &self.round;
        let mut words =
            format!("keelwright reboot{}{}", if *if_needed { " --if-needed" } else { "" }, pace.flags());
        for (flag, value) in [("--run", command), ("--limit", &self.limit)] {
            words.extend(
                value.iter().map(|value| format!(" {flag} {}", shlex::try_quote(value).unwrap_or_default())),
            );
        }
        words
    }
}
