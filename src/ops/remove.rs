//! Takes hosts out of a cluster that lives on.

use std::net::IpAddr;
use std::time::Duration;

use super::Job;
use super::conduct::{Ending, refused};
use super::lock::Lock;
use super::settle::Settled;
use crate::edit::Edit;
use crate::engine::{self, Failure, Graph, Impact, Outcome};
use crate::facts::{Leaver, Presence, Survey};
use crate::finding::{self, Finding};
use crate::phases::Run;
use crate::phases::remove::{self as steps, drain};
use crate::prompt::Question;
use crate::ssh::Script;
use crate::{checks, spec, text};

const OPERATION: &str = "remove";

#[derive(Clone, Debug)]
pub struct Removal {
    /// The operator has stated that the hosts that we cannot log in to are powered off.
    pub powered_off: bool,
    /// For each node.
    pub drain_limit: Duration,
    /// Offer to take the hosts out of the inventory's files. The wizard edits its own copy instead.
    pub edit_inventory: bool,
}

impl Default for Removal {
    fn default() -> Self {
        Self { powered_off: false, drain_limit: Duration::from_secs(300), edit_inventory: false }
    }
}

/// `names` are hosts of the inventory, or nodes and etcd members that only the cluster knows.
pub async fn remove(job: &Job, names: &[String]) -> Outcome {
    let work = |mut job: Job| async move {
        // Shrinking etcd passes through an even number of members.
        job.options.waive.push("etcd-member-count".to_owned());
        if job.options.limit.is_some() {
            let finding = Finding::error(
                "remove-with-limit",
                "remove takes its hosts by name, and may have to update the others",
            );
            return Err(job.refusal(&[finding.fix("leave out --limit")]));
        }
        let leavers =
            job.under_lock(OPERATION, &steps::ORDER, |settled| locked(&job, settled, names)).await?;
        Ok(offer_edit(&job, &leavers).await)
    };
    job.journalled(OPERATION, work).await
}

async fn locked(job: &Job, settled: Settled, names: &[String]) -> Result<Vec<Leaver>, Ending> {
    let (subject, survey, fence) = (&settled.subject, settled.survey, settled.fence.as_ref());
    let leavers = identify(&survey, names).map_err(|findings| job.refusal(&findings))?;
    let after = job.run(survey.without(&leavers), subject, fence);
    let before = job.run(survey, subject, fence);
    let findings = finding::group(checks::cluster::removal(
        &before.survey,
        &leavers,
        &endpoint_addresses(&before).await,
    ));
    job.report(&findings);
    if finding::any_error(&findings) {
        return Err(refused(&findings));
    }
    fence.ok_or_else(|| job.refusal(&[Lock::no_majority()]))?;
    let graph = steps::plan(&before, &after, &leavers, job.options.removal.drain_limit);
    confirm(job, &after, &leavers, &graph).await?;

    let summary = engine::run(graph, job.options.width(), &job.reporter, &job.stop).await;
    if summary.succeeded() {
        return Ok(leavers);
    }
    let ending = Ending::of_unfinished(&summary, &format!("`keelwright remove {}`", names.join(" ")));
    let drained = summary.statuses.iter().all(|(id, status)| id.step != drain::STEP || status.is_success());
    Err(match drained || drain::uncordon(&after.kube.impatient(), &leavers).await.is_ok() {
        true => ending,
        false => ending.next("the nodes are still cordoned; `kubectl uncordon` puts them back to work"),
    })
}

/// Unhealthy etcd members come first: with each one gone, fewer votes make a quorum.
fn identify(survey: &Survey, names: &[String]) -> Result<Vec<Leaver>, Vec<Finding>> {
    let Some(live) = survey.live() else {
        let absent = || {
            Finding::error("cluster-absent", "no control plane that answers runs a cluster")
                .fix("`keelwright reset --limit HOST` wipes a host that is in none")
        };
        let silent = survey
            .spec
            .control_planes()
            .filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host)));
        return Err(silent.chain([checks::cluster::existence(survey).unwrap_or_else(absent)]).collect());
    };
    let (mut leavers, mut unknown): (Vec<Leaver>, _) = (Vec::new(), Vec::new());
    for name in names {
        match Leaver::find(survey, name) {
            Some(leaver) if leavers.iter().any(|known| known.name == leaver.name) => {}
            Some(leaver) => leavers.push(leaver),
            None => {
                let known = survey
                    .spec
                    .hosts
                    .iter()
                    .map(|host| &*host.name)
                    .chain(live.nodes.iter().map(|node| node.name()));
                let fix = spec::names::nearest(name, known).map_or_else(
                    || "`keelwright status` lists them".to_owned(),
                    |near| format!("did you mean {near}?"),
                );
                unknown.push(
                    Finding::error(
                        "host-unknown",
                        format!("neither the inventory nor the cluster has a host {name}"),
                    )
                    .fix(fix),
                );
            }
        }
    }
    leavers.sort_by_key(|leaver| leaver.member.as_ref().is_some_and(|member| member.healthy));
    if unknown.is_empty() { Ok(leavers) } else { Err(unknown) }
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

async fn confirm(job: &Job, run: &Run, leavers: &[Leaver], graph: &Graph) -> Result<(), Ending> {
    let silent: Vec<&Leaver> = leavers.iter().filter(|leaver| leaver.must_be_off()).collect();
    if !silent.is_empty() && !job.options.removal.powered_off {
        let names = text::list(silent.iter().map(|leaver| &leaver.name));
        let why = |leaver: &&Leaver| match run.survey.unreachable.get(&leaver.name) {
            Some(error) => format!("{}: {error}", leaver.name),
            None => format!("{}: not in the inventory", leaver.name),
        };
        let warning =
            "A host that still runs would keep its pods, volumes and addresses while others take them over.";
        let details = silent.iter().map(why).chain([warning.to_owned()]).collect();
        let question = Question::Attest {
            title: format!("Is {names} powered off for good?"),
            details,
            word: "off".to_owned(),
        };
        job.confirm(question).await.map_err(|ending| match ending.outcome {
            Outcome::Unanswered => Ending::new(
                ending.outcome,
                format!(
                    "{names} cannot be reached, and --yes does not say that it is off; nothing was changed"
                ),
            )
            .next("power it off for good, then run again with --powered-off"),
            _ => ending,
        })?;
    }
    let weighty = graph
        .changes()
        .filter(|(id, change)| change.impact != Impact::Safe || leavers.iter().all(|l| l.name != id.host));
    let mut details: Vec<String> =
        weighty.map(|(id, change)| format!("{}: {}", id.host, change.summary)).collect();
    if details.is_empty() {
        return Ok(());
    }
    for leaver in leavers {
        let losses = job.unless_stopped(drain::losses(&run.kube, leaver)).await?;
        details.extend(losses.map_err(|error| Ending::new(Outcome::Failed, Failure::from(error).cause))?);
    }
    let (names, cluster) = (text::list(leavers.iter().map(|leaver| &leaver.name)), &run.spec().name);
    let word = if let [only] = leavers { &only.name } else { cluster };
    job.confirm(Question::Typed {
        title: format!("Remove {names} from cluster {cluster}?"),
        details,
        word: word.clone(),
    })
    .await
}

/// The hosts have left whatever the answer is.
async fn offer_edit(job: &Job, leavers: &[Leaver]) -> Ending {
    let mut ending = Ending::new(
        Outcome::Succeeded,
        format!("removed {}", text::list(leavers.iter().map(|leaver| &leaver.name))),
    );
    for leaver in leavers.iter().filter(|leaver| leaver.must_be_off()) {
        ending = ending.next(format!(
            "{} was not wiped: erase its disk before it is on this network again",
            leaver.name
        ));
    }
    let listed: Vec<&String> = leavers
        .iter()
        .filter(|leaver| leaver.presence != Presence::Unlisted)
        .map(|leaver| &leaver.name)
        .collect();
    if listed.is_empty() || !job.options.removal.edit_inventory {
        return ending;
    }
    let (mut workspace, names) = (job.workspace.clone(), text::list(&listed));
    let edits: Vec<Edit> = listed.into_iter().map(|name| Edit::RemoveHost { name: name.clone() }).collect();
    let by_hand = format!("take {names} out of the inventory, or the next apply adds it again");
    let saved = match workspace.apply(&edits) {
        Ok(()) => {
            let details = workspace.diff().lines().map(str::to_owned).collect();
            if job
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
            job.report(&[Finding { severity: finding::Severity::Warning, ..finding }]);
            ending.next(by_hand)
        }
    }
}
