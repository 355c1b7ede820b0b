//! Takes a whole cluster of ours off its hosts.

use std::collections::BTreeSet;

use super::Job;
use super::conduct::Ending;
use super::lock::Lock;
use super::settle::Settled;
use crate::engine::{self, Graph, Outcome};
use crate::facts::{Cluster, Survey};
use crate::finding::{self, Finding};
use crate::phases::{PREFLIGHT, verify, wipe};
use crate::prompt::Question;
use crate::{checks, text};

const PHASE: &str = "reset";

pub async fn reset(job: &Job) -> Outcome {
    let work = |job: Job| async move {
        job.under_lock(PHASE, &[PREFLIGHT, PHASE], |settled| locked(&job, settled)).await
    };
    job.journalled(PHASE, work).await
}

async fn locked(job: &Job, Settled { subject, survey, fence }: Settled) -> Result<Ending, Ending> {
    let findings = finding::group(guards(&survey, &subject.scope));
    if !findings.is_empty() {
        return Err(job.refusal(&findings));
    }
    let fence = fence.ok_or_else(|| job.refusal(&[Lock::no_majority()]))?;
    let run = job.run(survey, &subject, Some(&fence));
    let graph = Graph { steps: run.targets().map(|target| wipe::step(&run, &target, PHASE)).collect() };
    let hosts: Vec<String> = graph.changes().map(|(id, _)| id.host.clone()).collect();
    let name = &run.spec().name;
    if hosts.is_empty() {
        return Ok(Ending::new(Outcome::Succeeded, "these hosts hold nothing of ours"));
    }
    let details = vec![
        format!("Every pod on {} is ended, and Kubernetes is removed.", text::list(&hosts)),
        "etcd's data is moved to /var/backups/keelwright on its hosts.".to_owned(),
    ];
    let whole = subject.scope.len() == run.spec().hosts.len();
    let title =
        if whole { format!("Destroy cluster {name}?") } else { format!("Wipe {}?", text::list(&hosts)) };
    job.confirm(Question::Typed { title, details, word: name.clone() }).await?;
    let summary = engine::run(graph, job.options.width(), &job.reporter, &job.stop).await;
    if !summary.succeeded() {
        return Err(Ending::of_unfinished(&summary, "`keelwright reset`"));
    }
    if whole {
        // It opens nothing any more, and there may have been none.
        drop(std::fs::remove_file(verify::kubeconfig::path(&run)));
    }
    Ok(Ending::new(Outcome::Succeeded, format!("wiped {}", text::count(hosts.len(), "host")))
        .next("`keelwright apply` builds a new cluster"))
}

fn guards(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let spec = &survey.spec;
    let targets = || spec.hosts.iter().filter(|host| scope.contains(&host.name));
    let mut findings: Vec<Finding> =
        targets().filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host))).collect();
    if matches!(survey.cluster, Cluster::Split(_)) {
        findings.extend(checks::cluster::existence(survey));
        return findings;
    }
    let ours = |kube: &crate::facts::KubeFacts| kube.built_by_us || kube.init_unfinished;
    let witnesses = || spec.hosts.iter().filter_map(|host| Some((host, &survey.facts.get(&host.name)?.kube)));
    let our_ca = match survey.live() {
        Some(live) => live.ours.then(|| live.ca_hash.clone()),
        None => {
            let ours = || witnesses().filter(|(_, kube)| ours(kube));
            ours()
                .find(|(host, _)| host.roles.control_plane)
                .or_else(|| ours().next())
                .and_then(|(_, kube)| kube.ca_hash())
        }
    };
    // With etcd on hosts of its own, its data is the last sign of a cluster whose reset was cut short.
    let only_our_etcd = survey
        .facts
        .values()
        .all(|facts| !facts.kube.touched() && (facts.kube.etcd_data.is_none() || !facts.owned.is_empty()));
    if our_ca.is_none() && !matches!(survey.cluster, Cluster::Absent) && !only_our_etcd {
        let fix = "use the tool that built it, or `kubeadm reset` on each host";
        findings.push(
            Finding::error(
                "reset-not-ours",
                "Keelwright did not build this cluster, so it will not destroy it",
            )
            .fix(fix),
        );
        return findings;
    }
    for (host, kube) in witnesses().filter(|(host, _)| scope.contains(&host.name)) {
        if kube.ca_hash().is_some_and(|hash| Some(hash) != our_ca) && (kube.once_worked() || kube.api_ready) {
            findings.push(
                Finding::error(
                    "host-in-other-cluster",
                    "the host's CA is not that of the cluster to be destroyed",
                )
                .fix("take the host out of this inventory")
                .host(&host.name)
                .at(host.place.clone()),
            );
        }
    }
    let partial = scope.len() < spec.hosts.len() || !survey.unlisted_nodes().is_empty();
    let in_cluster = |host: &&crate::spec::Host| {
        survey.is_member(&host.name)
            || survey.facts.get(&host.name).is_some_and(|facts| facts.kube.etcd_held_a_cluster)
    };
    let members: Vec<&String> = targets().filter(in_cluster).map(|host| &host.name).collect();
    if partial && !members.is_empty() {
        findings.push(
            Finding::error("reset-partial", "these hosts are members of a cluster that would live on without them")
                .fix("use `keelwright remove`, which drains them and guards etcd's quorum; to destroy it all, list every node and give no --limit")
                .hosts(members),
        );
    }
    findings
}
