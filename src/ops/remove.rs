//! Takes hosts out of a cluster that lives on.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::driver::{Completed, PlannedChange};
use super::procedure::{Locks, Procedure};
use super::session::Inputs;
use super::{Ending, Options, Session};
use crate::checks::cluster::{self, ClusterNeed};
use crate::edit::Edit;
use crate::engine::{Impact, Outcome, Summary};
use crate::facts::{Leaver, Presence, Survey};
use crate::finding::{self, Finding};
use crate::prompt::Question;
use crate::ssh::Script;
use crate::steps::{Plan, Run, drain, test_pod};
use crate::{phases, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Remove {
    /// Hosts of the inventory, or nodes and etcd members that only the cluster knows.
    pub hosts: Vec<String>,
    /// The operator has stated that the hosts that we cannot log in to are powered off.
    pub powered_off: bool,
    /// For each node.
    pub drain_limit: Duration,
    /// Offer to take the hosts out of the inventory's files. The wizard edits its own copy instead.
    pub edit_inventory: bool,
}

pub(super) struct Leaving {
    leavers: Vec<Leaver>,
    /// Has only the hosts that stay, so neither kubectl nor a snapshot ever lands on one that leaves.
    rest: Arc<Run>,
    /// What the drains destroy for good, a line each.
    losses: Vec<String>,
}

impl Remove {
    pub fn new(hosts: Vec<String>) -> Self {
        Self { hosts, powered_off: false, drain_limit: Duration::from_secs(300), edit_inventory: false }
    }

    pub(super) fn leaving(&self, run: &Run) -> Leaving {
        let leavers = Leaver::find_all(&run.survey, &self.hosts);
        Leaving { rest: run.without(&leavers), leavers, losses: Vec::new() }
    }
}

impl Procedure for Remove {
    const NAME: &str = "remove";
    const PURPOSE: &str = "Drain the selected hosts, remove and wipe them";
    const PHASES: &[&str] = &phases::remove::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::Running;
    const LOCKS: Locks = Locks::Everything;
    type Observed = Leaving;

    fn aimed_at(hosts: &[String]) -> Self {
        Self::new(hosts.to_vec())
    }

    fn adjust(&self, options: &mut Options) {
        // Shrinking etcd passes through an even number of members.
        options.waive.push("etcd-member-count".to_owned());
    }

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        self.hosts.clone()
    }

    fn guards(&self, survey: &Survey, _: &BTreeSet<String>) -> Vec<Finding> {
        cluster::removal(survey, &self.hosts)
    }

    async fn check(
        &self,
        session: &Session,
        run: &Arc<Run>,
        _: &Inputs,
        mut findings: Vec<Finding>,
    ) -> Vec<Finding> {
        let resolved = endpoint_addresses(run).await;
        let leavers = Leaver::find_all(&run.survey, &self.hosts);
        findings
            .extend(leavers.iter().filter_map(|it| cluster::named_by_endpoint(&run.survey, it, &resolved)));
        let findings = finding::group(findings);
        session.report(&findings);
        findings
    }

    async fn observe(&self, _: &Session, run: &Arc<Run>) -> Result<Leaving, Finding> {
        let mut leaving = self.leaving(run);
        for leaver in &leaving.leavers {
            let losses = drain::losses(&leaving.rest.kube, leaver).await.map_err(|error| {
                Finding::error("api-unavailable", format!("the node's pods cannot be listed: {error}"))
                    .fix("run `keelwright check`, which says why the API is down")
                    .host(&leaver.name)
            });
            leaving.losses.extend(losses?);
        }
        Ok(leaving)
    }

    fn plan(&self, run: &Arc<Run>, leaving: &Leaving) -> Plan {
        phases::remove::plan(run, &leaving.rest, &leaving.leavers, self.drain_limit)
    }

    fn questions(&self, run: &Run, leaving: &Leaving, changes: &[PlannedChange]) -> Vec<Question> {
        let leavers = &leaving.leavers;
        let mut questions = Vec::from_iter(power_question(run, leavers).filter(|_| !self.powered_off));
        let weighty = changes.iter().filter(|PlannedChange { id, change }| {
            change.impact != Impact::Safe || leavers.iter().all(|leaver| leaver.name != id.host)
        });
        let details: Vec<String> =
            weighty.map(|it| format!("{}: {}", it.id.host, it.change.summary)).collect();
        if !details.is_empty() {
            let (names, cluster) = (text::list(leavers.iter().map(|leaver| &leaver.name)), &run.spec().name);
            questions.push(Question::Typed {
                title: format!("Remove {names} from cluster {cluster}?"),
                details: [details, leaving.losses.clone()].concat(),
                word: if let [only] = &leavers[..] { &only.name } else { cluster }.clone(),
            });
        }
        questions
    }

    async fn clean_up(&self, _: &Run, leaving: &Leaving, summary: &Summary) -> Option<Finding> {
        let kube = leaving.rest.kube.impatient();
        // The next apply sweeps them otherwise.
        drop(test_pod::sweep(&kube).await);
        let is_drained = summary
            .statuses
            .iter()
            .all(|(id, status)| id.step != phases::remove::DRAIN || status.is_success());
        if is_drained {
            return None;
        }
        let error = drain::uncordon(&kube, &leaving.leavers).await.err()?;
        let message = format!("the nodes are still cordoned: {error}");
        Some(Finding::warning("tidy-failed", message).fix("`kubectl uncordon` puts them back to work"))
    }

    async fn conclude(&self, session: &Session, done: Completed<Leaving>) -> Ending {
        offer_edit(session, &done.observed.leavers, self.edit_inventory).await
    }

    fn command(&self) -> String {
        format!("keelwright remove {}", self.hosts.join(" "))
    }
}

/// As the nodes resolve the endpoint's name; the jump host may have other name servers.
async fn endpoint_addresses(run: &Run) -> Vec<IpAddr> {
    let look_up = Script::command(["getent", "ahosts", "--", &run.layout().endpoint_host]).deadline(15);
    let nodes = run.reachable().filter(|target| run.survey.is_member(target.name));
    // A control plane may lead the name to itself, so workers know best.
    let witness = nodes.min_by_key(|target| target.node.roles.control_plane);
    let Some(witness) = witness else { return Vec::new() };
    let answer = witness.ask(look_up).await.unwrap_or_default();
    answer.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn power_question(run: &Run, leavers: &[Leaver]) -> Option<Question> {
    let silent: Vec<&String> = leavers.iter().filter(|it| it.must_be_off()).map(|it| &it.name).collect();
    let why = |name: &&String| match run.survey.unreachable.get(*name) {
        Some(error) => format!("{name}: {error}"),
        None => format!("{name}: not in the inventory"),
    };
    let warning =
        "A host that still runs would keep its pods, volumes and addresses while others take them over.";
    (!silent.is_empty()).then(|| Question::Attest {
        title: format!("Is {} powered off for good?", text::list(&silent)),
        details: silent.iter().map(why).chain([warning.to_owned()]).collect(),
        word: "off".to_owned(),
        flag: "--powered-off",
    })
}

/// The hosts have left whatever the answer is.
async fn offer_edit(session: &Session, leavers: &[Leaver], edit_inventory: bool) -> Ending {
    let mut ending = Ending::new(
        Outcome::Succeeded,
        format!("removed {}", text::list(leavers.iter().map(|leaver| &leaver.name))),
    );
    for leaver in leavers.iter().filter(|it| it.must_be_off() || it.presence == Presence::Silent) {
        ending = ending.next(format!(
            "{} was not wiped: erase its disk before it is on this network again",
            leaver.name
        ));
    }
    for leaver in leavers
        .iter()
        .filter(|it| it.presence == Presence::Reached && (it.control_plane || it.member.is_some()))
    {
        ending = ending.next(format!(
            "{} still has the cluster's keys, with any etcd data, in /var/backups/keelwright: delete them before it is given away",
            leaver.name
        ));
    }
    let listed: Vec<&String> = leavers
        .iter()
        .filter(|leaver| leaver.presence != Presence::Unlisted)
        .map(|leaver| &leaver.name)
        .collect();
    if listed.is_empty() || !edit_inventory {
        return ending;
    }
    let (mut workspace, names) = (session.workspace.clone(), text::list(&listed));
    let edits: Vec<Edit> = listed.into_iter().map(|name| Edit::RemoveHost { name: name.clone() }).collect();
    let by_hand = format!("take {names} out of the inventory, or the next apply adds it again");
    let saved = match workspace.apply(&edits) {
        Ok(()) => {
            let details = workspace.diff().lines().map(str::to_owned).collect();
            if session
                .confirm(Question::Confirm { title: format!("Take {names} out of the inventory?"), details })
                .await
                .is_err()
            {
                return ending.next(by_hand);
            }
            workspace.save()
        }
        Err(finding) => Err(finding),
    };
    match saved {
        Ok(()) => Ending { message: format!("{}, also from the inventory", ending.message), ..ending },
        Err(finding) => {
            session.report(&[Finding { severity: finding::Severity::Warning, ..finding }]);
            ending.next(by_hand)
        }
    }
}
