//! Brings members in line with the inventory, one host at a time.

pub(super) mod control_plane;
pub(super) mod node;

use std::sync::Arc;

pub use control_plane::discarded_edit;

use super::{JOIN, PREPARE, step};
use crate::engine::{Change, Done, Progress, Step};
use crate::render::api_server;
use crate::ssh::Script;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::{Plan, Run, Target, timer};

const RENEWAL: &str = "renewal";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    plan_adapted(run, plan, &|_, _| Vec::new());
}

/// `adapt` may add to each change, and gives the plan's lines for that.
pub fn plan_adapted(
    run: &Arc<Run>,
    plan: &mut Plan,
    adapt: &dyn Fn(&Target, &mut HostChange) -> Vec<Change>,
) {
    for target in run.new_nodes().filter(|target| target.node.roles.control_plane && run.is_ours()) {
        plan.add(renewal(run, &target).needs(step::JOIN).needs(step::INIT));
    }
    let mut rollout = Rollout::one_at_a_time();
    for target in in_order(run) {
        plan.add_for_member(run, start_services(run, &target));
        let mut changes = vec![node::change(&node::spec_for(run, &target), run, &target)];
        if target.node.roles.control_plane {
            plan.add_for_member(run, renewal(run, &target));
            changes.push(control_plane::change(run, &target, &[]));
        }
        let added: Vec<Change> = changes.iter_mut().flat_map(|change| adapt(&target, change)).collect();
        if let Some(step) = reconfigure(run, &target, changes) {
            plan.add_for_member(run, rollout.next(step.changes(added)));
        }
    }
}

/// Only their static pods, for when etcd's members change.
pub fn plan_control_planes(run: &Arc<Run>, plan: &mut Plan) {
    let mut rollout = Rollout::one_at_a_time();
    for target in in_order(run).iter().filter(|target| target.node.roles.control_plane) {
        if let Some(step) = reconfigure(run, target, vec![control_plane::change(run, target, &[])]) {
            plan.add(rollout.next(step));
        }
    }
}

/// A change that was cut short goes first. Then come control planes, and among them one that is ailing:
/// fixing it costs no availability.
fn in_order(run: &Run) -> Vec<Target<'_>> {
    let mut members: Vec<Target> = run.our_members().collect();
    members.sort_by_key(|target| {
        (
            target.facts.unfinished_changes.is_empty(),
            !target.node.roles.control_plane,
            target.facts.kube.api_ready,
        )
    });
    members
}

fn start_services(run: &Arc<Run>, target: &Target) -> Step {
    let stopped: Vec<&str> =
        ["containerd", "kubelet"].into_iter().filter(|unit| !target.facts.runs(unit)).collect();
    let step = Step::new(target.name, PREPARE, step::RUNTIME);
    if stopped.is_empty() {
        return step;
    }
    let run = run.clone();
    let step = stopped.iter().fold(step, |step, unit| step.change(format!("start and enable {unit}")));
    step.run(|progress| async move {
        // One that its settings keep from starting must not block the change that fixes them.
        let start = ["systemctl", "enable", "--now", "--no-block", "--quiet", "containerd", "kubelet"];
        run.target(&progress.id.host)?.act(&progress, Script::command(start)).await?;
        Ok(Done::Changed(format!("started {}", stopped.join(" and "))))
    })
}

fn renewal(run: &Arc<Run>, target: &Target) -> Step {
    let files = run.spec().control_plane.renew_certificates.as_deref().map(api_server::renewal);
    timer::step(run, target, (JOIN, RENEWAL), (api_server::RENEWAL_TIMER, "certificate renewal"), files)
}

/// The changes are made and proved in turn, so that no static pod restarts on a runtime that starts none.
fn reconfigure(run: &Arc<Run>, target: &Target, mut changes: Vec<HostChange>) -> Option<Step> {
    changes.retain(|change| change.is_due(target));
    if changes.is_empty() {
        return None;
    }
    let mut step = Step::new(target.name, JOIN, step::RECONFIGURE)
        .needs(step::RUNTIME)
        .needs_each(step::PREPARED)
        .needs(step::INIT);
    // Other rollouts end first, so that only one host is ever in the middle of a change.
    for other in [step::SYSTEM, step::FIREWALL, step::ENDPOINT, step::ETCD_CLIENT] {
        step = if run.newcomers.is_empty() { step.needs_all(other) } else { step.needs(other) };
    }
    // A kubelet that is told to use these must find them there.
    step = step.needs_all(step::NODE_LOCAL_DNS).needs_all(step::KUBELET_REQUESTS);
    step = step.needs_all(step::PLACEMENT);
    for change in &changes {
        if change.kind.unfinished(target.facts).is_some() {
            step = step.change("finish the change that an earlier run began");
        }
        step = step.changes(change.files.changes(target.facts)).changes(match change.kind {
            ChangeKind::ControlPlane => control_plane::restarts(change, target.facts),
            _ => node::restarts(change),
        });
    }
    let run = run.clone();
    Some(step.needs_all(step::ETCD_MEMBER).run(|progress| async move {
        for change in &changes {
            progress.doing("applying the new settings");
            let run = &run;
            if change.tasks.contains("kubelet-patches") {
                node::name_runtime(run, &run.target(&progress.id.host)?).await?;
            }
            let health_test = |progress: Progress| async move {
                match change.kind {
                    ChangeKind::ControlPlane => control_plane::runs_as_written(run, change, &progress).await,
                    _ => Ok(()),
                }
            };
            change.carry_out(run, &progress, health_test).await?;
        }
        Ok(Done::Changed("runs with the new settings".to_owned()))
    }))
}
