//! Takes hosts out of a cluster. Nothing is destroyed until every one of them is drained or shown to be off.

use std::sync::Arc;
use std::time::Duration;

use super::{ENDPOINT, ETCD, PREFLIGHT, VERIFY, endpoint, reconfigure, step, verify, wipe};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::facts::{Leaver, Presence};
use crate::kube::etcd::Member;
use crate::spec::EtcdMode;
use crate::ssh::script;
use crate::steps::drain::{self, Drain};
use crate::steps::rollout::Rollout;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, SERVICES_SHELL, etcd};
use crate::text;

/// A phase, and its step.
pub const DRAIN: &str = "drain";
const WIPE: &str = "wipe";
pub const ORDER: [&str; 6] = [PREFLIGHT, DRAIN, ENDPOINT, ETCD, WIPE, VERIFY];

const CORDON: &str = "cordon";
const REMOVE_MEMBER: &str = "remove-member";
const RELEASE_VIP: &str = "release-vip";
const DELETE_NODE: &str = "delete-node";

/// `before` has the whole cluster, and `after` only the hosts that stay.
pub fn plan(before: &Arc<Run>, after: &Arc<Run>, leavers: &[Leaver], drain_limit: Duration) -> Plan {
    let mut plan = Plan::default();
    plan_drains(after, leavers, drain_limit, &mut plan);
    let once_drained = |step: Step| step.needs_all(DRAIN).needs_all(RELEASE_VIP);
    let telling = tell_the_others(after, leavers);
    plan.findings.extend(telling.findings);
    for step in telling.graph.steps {
        plan.add(once_drained(step));
    }
    let once_forgotten = |step: Step| {
        once_drained(step).needs_all(step::ENDPOINT).needs_all(step::RECONFIGURE).needs(REMOVE_MEMBER)
    };
    let mut members = Rollout::one_at_a_time();
    for leaver in leavers {
        if let Some(member) = &leaver.member {
            plan.add(members.next(once_forgotten(remove_member(after, &leaver.name, member))));
        }
        if let (Ok(target), Presence::Reached) = (before.target(&leaver.name), leaver.presence) {
            if leaver.control_plane {
                plan.add(release_vip(before, &leaver.name).needs_all(DRAIN));
            }
            let step = once_forgotten(wipe::step(before, &target, WIPE));
            // Its API server must be gone before the next member's is cut off.
            plan.add(if leaver.member.is_some() { members.next(step) } else { step });
        }
        // Last, as a kubelet that still ran could register again.
        if let Some(node) = &leaver.node {
            plan.add(once_forgotten(delete_node(after, &leaver.name, node.name())).needs(wipe::STEP));
        }
    }
    let (run, leavers) = (after.clone(), leavers.to_vec());
    let last = Step::new(&after.first, VERIFY, "cluster")
        .needs_all(REMOVE_MEMBER)
        .needs_all(wipe::STEP)
        .needs_all(DELETE_NODE);
    plan.add(last.run(|progress| async move { confirm(&run, &progress, &leavers).await }));
    plan
}

fn plan_drains(run: &Arc<Run>, leavers: &[Leaver], limit: Duration, plan: &mut Plan) {
    let mut rollout = Rollout::one_at_a_time();
    for leaver in leavers {
        let Some(node) = leaver.node.clone() else { continue };
        if leaver.must_be_off() {
            let (run, step) = (run.clone(), Step::new(&leaver.name, DRAIN, DRAIN));
            plan.add(
                step.run(|progress| async move { drain::confirm_silence(&run, &progress, &node).await }),
            );
            continue;
        }
        // All are cordoned first, so that no pod moves to a node that is about to leave too.
        let (kube, object) = (run.kube.clone(), format!("node/{}", node.name()));
        plan.add(Step::new(&leaver.name, DRAIN, CORDON).run(|_| async move {
            kube.kubectl(&["cordon", &object]).await?;
            Ok(Done::Changed("takes no new pods".to_owned()))
        }));
        // A host that has been wiped has no kubelet to end its pods, whatever the Node still says.
        let wiped = leaver.presence == Presence::Reached
            && run.survey.facts.get(&leaver.name).is_some_and(|facts| !facts.active.contains("kubelet"));
        let drain = Drain { node: node.name().to_owned(), is_responsive: node.is_ready() && !wiped, limit };
        plan.add(rollout.drain(run, Step::new(&leaver.name, DRAIN, DRAIN).needs_all(CORDON), drain));
    }
}

/// The balancers and API servers that name a leaver.
fn tell_the_others(after: &Arc<Run>, leavers: &[Leaver]) -> Plan {
    let mut plan = Plan::default();
    if leavers.iter().any(|leaver| leaver.control_plane) {
        endpoint::haproxy::plan(after, &mut plan, true);
    }
    if after.spec().etcd.mode == EtcdMode::Service && leavers.iter().any(|leaver| leaver.member.is_some()) {
        reconfigure::plan_control_planes(after, &mut plan);
    }
    plan.graph.steps.iter_mut().for_each(|step| ENDPOINT.clone_into(&mut step.id.phase));
    plan
}

fn remove_member(run: &Arc<Run>, host: &str, member: &Member) -> Step {
    let change = Change::new(format!("after a snapshot, remove etcd member {}", member.label()));
    let (run, member) = (run.clone(), member.clone());
    Step::new(host, ETCD, REMOVE_MEMBER).changes([change.impact(Impact::Cleanup)]).run(
        |progress| async move {
            let snapshot = etcd::remove_member(&run, &run.etcd, &progress, &member).await?;
            Ok(Done::Changed(format!("removed member {}; the snapshot is at {snapshot}", member.label())))
        },
    )
}

/// Before the others stop speaking to its keepalived, which would then take the VIP as well.
fn release_vip(run: &Arc<Run>, host: &str) -> Step {
    let run = run.clone();
    Step::new(host, ENDPOINT, RELEASE_VIP).run(|progress| async move {
        let stopped = run
            .target(&progress.id.host)?
            .ask(script!("release_vip.sh").using(SERVICES_SHELL).deadline(90))
            .await?;
        Ok(match stopped.trim() {
            "" => Done::Already("nothing here moves an address".to_owned()),
            program => Done::Changed(format!("stopped {program}, leaving its addresses to the others")),
        })
    })
}

fn delete_node(run: &Arc<Run>, host: &str, node: &str) -> Step {
    let change = Change::new(format!("delete Node {node}")).impact(Impact::Cleanup);
    let (run, node) = (run.clone(), node.to_owned());
    Step::new(host, WIPE, DELETE_NODE).changes([change]).run(|_| async move {
        let timeout = format!("--timeout={}s", run.spec().timeouts.seconds(60));
        run.kube.kubectl(&["delete", "--ignore-not-found", &timeout, &format!("node/{node}")]).await?;
        Ok(Done::Changed(format!("deleted Node {node}")))
    })
}

async fn confirm(run: &Run, progress: &Progress, leavers: &[Leaver]) -> Result<Done, Failure> {
    let (layout, witness) = (run.layout(), run.target(&run.first)?);
    let nodes = wait::until(run, progress, "the rest of the cluster to answer", 90, || async {
        let answer =
            witness.link.run(verify::answers_as_api(&layout.endpoint_host, layout.endpoint_port)).await?;
        if !answer.ok() {
            return Ok(Poll::Not(text::tail(&answer.stderr, 1).concat()));
        }
        let nodes = run.kube.nodes().await?;
        let mut gone = leavers.iter().filter_map(|leaver| leaver.node.as_ref());
        Ok(match gone.find(|gone| nodes.iter().any(|node| node.name() == gone.name())) {
            Some(node) => Poll::Not(format!("Node {} has registered again", node.name())),
            None => Poll::Ready(nodes.len()),
        })
    });
    Ok(Done::Already(format!("{} answers, with {}", layout.endpoint(), text::count(nodes.await?, "node"))))
}
