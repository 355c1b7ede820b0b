//! Clears away half an init or join, so that it can be done again.

use std::sync::Arc;

use super::{PREPARE, step};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::facts::{HostFacts, Standing};
use crate::kube::etcd::Member;
use crate::spec::EtcdMode;
use crate::ssh::script;
use crate::steps::rollout::Rollout;
use crate::steps::{Plan, Run, TEARDOWN_SHELL, Target, etcd};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let mut rollout = Rollout::one_at_a_time();
    for target in run.new_nodes() {
        if run.survey.join_can_resume(target.name) {
            plan.add(make_way(run, &target));
            continue;
        }
        let stacked = run.spec().etcd.mode == EtcdMode::Stacked;
        let half_made = run.survey.standing(target.name) == Standing::HalfMade;
        let old_data =
            target.facts.kube.etcd_data.clone().filter(|_| stacked && target.node.roles.control_plane);
        let members = run.survey.live().map_or(&[][..], |live| live.etcd_members());
        let member = members.iter().find(|member| stacked && member.is_at(target.node.ip)).cloned();
        let stale_node = run
            .survey
            .node_of(target.name)
            .filter(|_| !run.scope.is_restored)
            .map(|node| node.name().to_owned());

        let mut work = Vec::new();
        work.extend(member.iter().map(|member| format!("remove the dead etcd member {}", member.label())));
        work.extend(stale_node.iter().map(|name| format!("delete the stale Node {name}")));
        work.extend(
            half_made.then(|| "clear away an unfinished kubeadm run, keeping a copy of its files".to_owned()),
        );
        work.extend(
            old_data.iter().map(|dir| format!("move the etcd data in {dir} to /var/backups/keelwright")),
        );
        if work.is_empty() {
            continue;
        }
        let changes = work.into_iter().map(|summary| Change::new(summary).impact(Impact::Cleanup));
        let step = Step::new(target.name, PREPARE, step::CLEANUP).changes(changes);
        let (run, changes_etcd) = (run.clone(), member.is_some());
        let step = step.run(move |progress| async move {
            let target = run.target(&progress.id.host)?;
            if let Some(member) = &member {
                remove_dead_member(&run, &progress, member).await?;
            }
            clear(&run, &target, &progress, old_data.as_deref()).await?;
            if let Some(name) = &stale_node {
                run.kube.kubectl(&["delete", "--ignore-not-found", &format!("node/{name}")]).await?;
            }
            Ok(Done::Changed("cleared away the earlier attempt".to_owned()))
        });
        plan.add(if changes_etcd { rollout.next(step) } else { step });
    }
}

/// Before a join is tried again within one run. Clears away what the first attempt left, unless that is alive.
pub async fn after_failed_join(run: &Run, progress: &Progress) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    let left = HostFacts::gather(target.link, run.spec()).await?.kube;
    if !left.touched() {
        return Ok(());
    }
    let too_far = || {
        Failure::new(format!("the first join of {} got too far to be cleared away", target.name))
            .fix("retry once this run has ended: the next one finishes that join")
    };
    if left.api_ready || (target.node.roles.control_plane && run.survey.join_can_resume(target.name)) {
        return Err(too_far());
    }
    progress.doing("clearing away the first attempt");
    let has_member = target.node.roles.control_plane && run.spec().etcd.mode == EtcdMode::Stacked;
    if has_member && !remove_learner(run, progress, &target).await? {
        return Err(too_far());
    }
    clear(run, &target, progress, has_member.then_some(&run.spec().etcd.data_dir)).await?;
    run.kube.kubectl(&["delete", "--ignore-not-found", &format!("node/{}", target.node.name)]).await?;
    Ok(())
}

/// Takes out the etcd learner that a failed join of this run left, which would keep every other control plane
/// from joining. False if the host's member votes already.
pub async fn remove_learner(run: &Run, progress: &Progress, target: &Target<'_>) -> Result<bool, Failure> {
    match run.etcd.members().await?.iter().find(|member| member.is_at(target.node.ip)) {
        Some(member) if member.learner => {
            etcd::remove_member(run, &run.etcd, progress, member).await.map(|_| true)
        }
        member => Ok(member.is_none()),
    }
}

/// kubeadm refuses to join as a Node that is Ready. The host's pods, its etcd member among them, run on.
fn make_way(run: &Arc<Run>, target: &Target) -> Step {
    let change = Change::new("stop kubelet and delete its unfinished Node, to run the join again")
        .impact(Impact::Cleanup);
    let run = run.clone();
    Step::new(target.name, PREPARE, step::CLEANUP).changes([change]).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        target.act(&progress, crate::ssh::Script::command(["systemctl", "stop", "kubelet"])).await?;
        run.kube.kubectl(&["delete", "--ignore-not-found", &format!("node/{}", target.node.name)]).await?;
        Ok(Done::Changed("made way for the rest of the join".to_owned()))
    })
}

/// Looks again first: the member may have come to life since the plan was made.
async fn remove_dead_member(run: &Run, progress: &Progress, planned: &Member) -> Result<(), Failure> {
    let members = run.etcd.members().await?;
    let Some(member) = members.iter().find(|member| member.id == planned.id) else { return Ok(()) };
    if member.healthy {
        return Err(Failure::new(format!("etcd member {} has come to life", member.label()))
            .id("etcd-quorum")
            .fix("run apply again; if this stays, `remove` the host first"));
    }
    etcd::remove_member(run, &run.etcd, progress, member).await.map(drop)
}

async fn clear(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    etcd_data: Option<&str>,
) -> Result<(), Failure> {
    let etcd = if run.spec().etcd.mode == EtcdMode::Stacked { "stacked" } else { "service" };
    let script =
        script!("cleanup.sh").using(TEARDOWN_SHELL).args([etcd, etcd_data.unwrap_or_default()]).deadline(300);
    target.act(progress, script).await.map(drop)
}
