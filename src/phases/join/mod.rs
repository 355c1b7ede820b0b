//! Joins control planes and workers, and gives nodes their labels and taints.

pub mod labels;
mod mounts;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{JOIN, step};
use crate::engine::{Done, Failure, Progress, Step};
use crate::kube::UNVERIFIED;
use crate::render;
use crate::spec::{EtcdMode, Taint};
use crate::ssh::script;
use crate::steps::etcd::{self, Intent};
use crate::steps::rollout::Rollout;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Target, kubeadm, token};

/// What kubeadm says once it has promoted the learner. If it never does, the turn ends with the join.
const ETCD_MEMBER_VOTES: &str = "[etcd] Waiting for the new etcd member to join";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let mut planes = Rollout::one_at_a_time();
    for target in run.new_nodes().filter(|target| target.name != run.first) {
        let mut step = Step::new(target.name, JOIN, step::JOIN)
            .needs_each(step::PREPARED)
            .needs(step::LAYOUT)
            .needs(step::PEERS_SYSTEM)
            .needs(step::HOSTS_FILE)
            .needs(step::ENDPOINT)
            .needs(step::ETCD_CLIENT)
            .needs_on(&run.first, step::TOKEN);
        if !target.node.roles.control_plane {
            step = step.change(format!("join as worker {}", target.node.name));
        } else {
            // etcd takes one learner at a time, and an earlier attempt may have left one.
            step =
                step.change(format!("join as control plane {}", target.node.name)).after_all(step::CLEANUP);
        }
        let (shared, was_tried) = (run.clone(), Arc::new(AtomicBool::new(false)));
        let step = step.run(|progress| async move {
            if was_tried.swap(true, Ordering::Relaxed) {
                super::cleanup::after_failed_join(&shared, &progress).await?;
            }
            join(&shared, &progress).await
        });
        // With data at stake, etcd's members change one at a time.
        plan.add(if run.in_service() && target.node.roles.control_plane { planes.next(step) } else { step });
    }
    labels::plan(run, plan);
}

async fn join(run: &Run, progress: &Progress) -> Result<Done, Failure> {
    let (spec, target) = (run.spec(), run.target(&progress.id.host)?);
    let plane = target.node.roles.control_plane;
    let mut taints = target.host.labels_and_taints(&target.node.name).1;
    // After a restore, a webhook that the test pod has to pass may have no other node to run on.
    if run.in_service() && !run.scope.is_restored {
        taints.push(Taint { key: UNVERIFIED.to_owned(), value: None, effect: "NoSchedule".to_owned() });
    }
    let mut lenient = spec.clone();
    if run.survey.join_can_resume(target.name) {
        // Its ports, files and etcd data are those of this very join.
        lenient.ignore_preflight_errors = vec!["all".to_owned()];
    }
    // What the API servers run with may be stricter than the inventory.
    lenient.security.restricts_anonymous |= run.survey.live().is_some_and(|live| {
        live.api_flag("authentication-config").is_some() || live.api_flag("anonymous-auth") == Some("false")
    });
    lenient.ignore_preflight_errors =
        super::etcd_directory::ignored_checks(run, &lenient, &target, false).await?;
    let mut files = Vec::new();
    if plane {
        if run.in_service() && spec.etcd.mode == EtcdMode::Stacked {
            etcd::gate(run, &run.etcd, progress, Intent::Add(target.node)).await?;
            etcd::snapshot(&run.etcd, progress).await?;
        }
        mounts::copy(run, &target, progress).await?;
        files.push(render::kubeadm::node_file(spec, target.node));
    } else {
        files.extend(render::kubeadm::patches(spec));
    }
    let turn = Mutex::new(etcd_turn(run, &target, progress).await?);
    let pass_turn = |line: &str| {
        if let (true, Ok(mut turn)) = (line.starts_with(ETCD_MEMBER_VOTES), turn.lock()) {
            *turn = None;
        }
    };
    let (credentials, endpoint) = (token::credentials(run, progress).await?, run.layout().endpoint());
    files.extend(render::kubeadm::join_files(&lenient, target.node, &endpoint, &taints, &credentials));
    target.put(files).await?;
    progress.doing("running kubeadm join");
    let script = script!("join.sh").using(kubeadm::SHELL).using(crate::kube::SHELL).arg(if run.is_ours() {
        "ours"
    } else {
        "theirs"
    });
    if let Err(failure) = kubeadm::run(run, &target, progress, &script.words(), pass_turn).await {
        let has_turn = turn.lock().is_ok_and(|turn| turn.is_some());
        // Where the link was lost or the run stopped, kubeadm may still be at work.
        let has_ended = !failure.is_interruption()
            && !failure.id.as_ref().is_some_and(|id| id.starts_with("ssh-") || id == "lock-lost");
        if has_turn
            && has_ended
            && let Err(why) = super::cleanup::remove_learner(run, progress, &target).await
        {
            progress.log(&format!("its etcd learner could not be removed: {}", why.cause));
        }
        return Err(failure);
    }
    await_node(run, &target, progress).await?;
    Ok(Done::Changed(format!("joined as {}", if plane { "a control plane" } else { "a worker" })))
}

/// etcd takes one learner at a time. kubeadm would wait for that by itself, but with the API server
/// already started, which backs off for longer and longer and then exits.
async fn etcd_turn<'a>(
    run: &'a Run,
    target: &Target<'_>,
    progress: &Progress,
) -> Result<Option<tokio::sync::MutexGuard<'a, ()>>, Failure> {
    if !target.node.roles.control_plane || run.spec().etcd.mode != EtcdMode::Stacked {
        return Ok(None);
    }
    if let Ok(turn) = run.etcd_turn.try_lock() {
        return Ok(Some(turn));
    }
    progress.doing("waiting for another control plane's etcd member to join");
    progress.stop.run_until_cancelled(run.etcd_turn.lock()).await.map(Some).ok_or_else(Failure::interrupted)
}

/// The Node may not exist yet when kubeadm returns.
async fn await_node(run: &Run, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    let registered = wait::until(run, progress, "the node to register", 90, || async {
        let node = run.kube.node(&target.node.name).await?;
        Ok(node.map_or_else(|| Poll::Not("kubelet has not registered it".to_owned()), |_| Poll::Ready(())))
    });
    kubeadm::or_diagnose(run, target, registered.await).await
}
