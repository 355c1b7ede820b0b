//! kube-vip as a static pod on each control plane, for the API's address, the Services', or both.

use std::sync::Arc;

use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::phases::{ENDPOINT, reconfigure, step};
use crate::render::File;
use crate::render::kube_vip::{self as render, Credentials, PATH, Placement};
use crate::ssh::Script;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Target};
use crate::text;

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let spec = run.spec();
    // Another's control planes may get it from a DaemonSet, and then so will a new one.
    let peers_have_it =
        run.survey.live().and_then(|live| live.peers.control_plane.as_ref()?.kube_vip.as_ref()).is_some();
    if (render::is_wanted(spec) && run.is_ours()) || peers_have_it {
        for target in run.new_nodes().filter(|target| target.node.roles.control_plane) {
            plan_newcomer(run, &target, plan);
        }
    }
    let mut members: Vec<Target> =
        run.our_members().filter(|target| target.node.roles.control_plane).collect();
    members.sort_by_key(|target| ChangeKind::KubeVip.unfinished(target.facts).is_none());
    let mut rollout = Rollout::one_at_a_time();
    for target in members {
        let (held, pod) = (target.facts.digests.get(PATH), target.facts.static_pods.get("kube-vip"));
        let wanted = manifest(run, &target, Credentials::Admin);
        let is_current = match pod.filter(|pod| pod.is_edited()) {
            Some(pod) => pod.known.contains(&wanted.content) && !run.scope.overwrite_edits,
            None => held == Some(&wanted.sha256()) && ChangeKind::KubeVip.unfinished(target.facts).is_none(),
        };
        let step = match (render::is_wanted(spec), held) {
            (true, _) if is_current => continue,
            (true, Some(held)) if *held == manifest(run, &target, Credentials::SuperAdmin).sha256() => {
                plan.add(hand_over(run, &target));
                continue;
            }
            (true, None) if !target.facts.kube.manifests.iter().any(|name| name.starts_with("kube-vip.")) => {
                start(run, &target, step::ENDPOINT_AFTER_JOIN).change("start kube-vip")
            }
            (true, _) => {
                let restart = Change::new("restart kube-vip, which moves any address that it holds");
                let restart = Change { diff: pod.map(|pod| pod.diff_to(&wanted.content)), ..restart };
                start(run, &target, step::ENDPOINT_AFTER_JOIN).changes([restart.impact(Impact::Restart)])
            }
            (false, Some(_)) => stop(run, &target),
            (false, None) => continue,
        };
        let step = step
            .changes(pod.and_then(|pod| reconfigure::discarded_edit("kube-vip", pod)))
            .needs(step::IMAGES)
            .needs_all(step::HAND_OVER)
            .needs_all(step::RECONFIGURE);
        plan.add_for_member(run, rollout.next(step));
    }
}

fn plan_newcomer(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    if target.name != run.first || !render::holds_api(run.spec()) {
        // Its kubeconfig comes with the join.
        let step = start(run, target, step::ENDPOINT_AFTER_JOIN).change("start kube-vip");
        return plan.add(step.needs(step::JOIN).needs(step::INIT));
    }
    let file = manifest(run, target, Credentials::SuperAdmin);
    let step =
        Step::new(target.name, ENDPOINT, step::KUBE_VIP).change(format!("write {PATH}")).needs(step::CLEANUP);
    let shared = run.clone();
    plan.add(step.run(|progress| async move {
        shared.target(&progress.id.host)?.put([file]).await?;
        Ok(Done::Changed("kube-vip will start with the control plane".to_owned()))
    }));
    plan.add(hand_over(run, target));
}

fn hand_over(run: &Arc<Run>, target: &Target) -> Step {
    start(run, target, step::HAND_OVER)
        .change("move kube-vip from super-admin.conf to admin.conf")
        .needs(step::INIT)
}

fn manifest(run: &Run, target: &Target, credentials: Credentials) -> File {
    let placement = Placement {
        interface: target.node.vip_interface.clone().unwrap_or_default(),
        address: target.node.ip,
    };
    File::yaml(PATH, &[&render::pod(run.spec(), &placement, credentials)]).private()
}

fn start(run: &Arc<Run>, target: &Target, name: &'static str) -> Step {
    let copy = crate::phases::foreign::kube_vip(&run.survey, target.node);
    let file = copy.unwrap_or_else(|| manifest(run, target, Credentials::Admin));
    // On a new node, the facts are from before this run's own steps.
    let files = match run.newcomers.contains(target.name) {
        true => Delta { write: vec![file], remove: Vec::new() },
        false => {
            // As Kubespray names it.
            let other = target.facts.kube.manifests.get("kube-vip.yml");
            let remove = Vec::from_iter(other.map(|name| format!("/etc/kubernetes/manifests/{name}")));
            Delta { remove, ..Delta::of(target.facts, vec![file]) }
        }
    };
    let change = HostChange::new(ChangeKind::KubeVip, target, files, []);
    let run = run.clone();
    Step::new(target.name, ENDPOINT, name).run(|progress| async move {
        change.carry_out(&run, &progress, |progress| vip_answers(&run, progress)).await?;
        Ok(Done::Changed("kube-vip runs".to_owned()))
    })
}

/// The address goes down with the pod that held it, until some pod has the lease again.
async fn vip_answers(run: &Run, progress: Progress) -> Result<(), Failure> {
    if !render::holds_api(run.spec()) {
        return Ok(());
    }
    let target = run.target(&progress.id.host)?;
    let timeout = format!("--request-timeout={}s", run.spec().timeouts.seconds(2));
    let ask = ["kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf", "get", "--raw", "/readyz", &timeout];
    let what = format!("{} to answer", run.layout().endpoint());
    let answered = wait::until(run, &progress, &what, 90, || async {
        let output = target.link.run(Script::command(ask)).await?;
        Ok(if output.ok() { Poll::Ready(()) } else { Poll::Not(text::tail(&output.stderr, 1).concat()) })
    });
    answered.await.map_err(|failure| {
        wait::advise(failure, "read kube-vip's log, under /var/log/pods on the control planes")
    })
}

fn stop(run: &Arc<Run>, target: &Target) -> Step {
    let change = Change::new("stop kube-vip, which then announces no Service").impact(Impact::Cleanup);
    let run = run.clone();
    Step::new(target.name, ENDPOINT, step::ENDPOINT_AFTER_JOIN).changes([change]).run(|progress| async move {
        Delta { write: Vec::new(), remove: vec![PATH.to_owned()] }
            .apply(&run.target(&progress.id.host)?)
            .await?;
        Ok(Done::Changed("stopped kube-vip".to_owned()))
    })
}
