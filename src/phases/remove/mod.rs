//! Takes hosts out of a cluster. Nothing is destroyed until every one of them is drained or shown to be off.

pub mod drain;
mod etcd;

use std::sync::Arc;
use std::time::Duration;

use super::wait::{self, Poll};
use super::{ENDPOINT, ETCD, PREFLIGHT, Plan, Run, VERIFY, endpoint, reconfigure, step, verify, wipe};
use crate::engine::{Change, Done, Failure, Graph, Impact, Progress, Step};
use crate::facts::{Leaver, Presence};
use crate::spec::EtcdMode;
use crate::ssh::script;
use crate::text;

const DRAIN: &str = "drain";
const WIPE: &str = "wipe";
pub const ORDER: [&str; 6] = [PREFLIGHT, DRAIN, ENDPOINT, ETCD, WIPE, VERIFY];

const RELEASE_VIP: &str = "release-vip";
const DELETE_NODE: &str = "delete-node";

/// `before` has the whole cluster. `after` has only the hosts that stay, so neither kubectl nor a
/// snapshot ever lands on one that leaves.
pub fn plan(before: &Arc<Run>, after: &Arc<Run>, leavers: &[Leaver], drain_limit: Duration) -> Graph {
    let mut graph = Graph::default();
    drain::plan(after, leavers, drain_limit, &mut graph);
    for step in tell_the_others(after, leavers) {
        graph.add(step.needs_all(drain::STEP).needs_all(RELEASE_VIP));
    }
    let mut previous: Option<&str> = None;
    for leaver in leavers {
        let in_turn = |step: Step| {
            let others = step.needs_all(drain::STEP).needs_all(RELEASE_VIP).needs_all(step::ENDPOINT);
            others.needs_all(step::RECONFIGURE).needs(etcd::STEP)
        };
        if let Some(member) = &leaver.member {
            let step = in_turn(etcd::step(after, &leaver.name, member));
            graph.add(
                previous
                    .replace(&leaver.name)
                    .into_iter()
                    .fold(step, |step, host| step.needs_on(host, wipe::STEP).needs_on(host, etcd::STEP)),
            );
        }
        if let (Ok(target), Presence::Reached) = (before.target(&leaver.name), leaver.presence) {
            if leaver.control_plane {
                graph.add(release_vip(before, &leaver.name).needs_all(drain::STEP));
            }
            graph.add(in_turn(wipe::step(before, &target, WIPE)));
        }
        // Last, as a kubelet that still ran could register again.
        if let Some(node) = &leaver.node {
            graph.add(in_turn(delete_node(after, &leaver.name, node.name())).needs(wipe::STEP));
        }
    }
    let (run, leavers) = (after.clone(), leavers.to_vec());
    let last = Step::new(&after.first, VERIFY, "cluster")
        .needs_all(etcd::STEP)
        .needs_all(wipe::STEP)
        .needs_all(DELETE_NODE);
    graph.add(last.run(|progress| async move { confirm(&run, &progress, &leavers).await }));
    graph
}

/// The balancers and API servers that name a leaver, one host at a time.
fn tell_the_others(after: &Arc<Run>, leavers: &[Leaver]) -> Vec<Step> {
    let mut plan = Plan::default();
    let mut wanted = Vec::new();
    if leavers.iter().any(|leaver| leaver.control_plane) {
        endpoint::plan(after, &mut plan);
        wanted.push(step::ENDPOINT);
    }
    if after.spec().etcd.mode == EtcdMode::Service && leavers.iter().any(|leaver| leaver.member.is_some()) {
        reconfigure::plan(after, &mut plan);
        wanted.push(step::RECONFIGURE);
    }
    let is_plane = |step: &Step| after.spec().control_planes().any(|host| host.name == step.id.host);
    let mut steps = plan.graph.steps;
    steps.retain(|step| {
        wanted.contains(&&*step.id.step) && (step.id.step == step::ENDPOINT || is_plane(step))
    });
    steps.iter_mut().for_each(|step| ENDPOINT.clone_into(&mut step.id.phase));
    steps
}

/// Before the others stop speaking to its keepalived, which would then take the VIP as well.
fn release_vip(run: &Arc<Run>, host: &str) -> Step {
    let run = run.clone();
    Step::new(host, ENDPOINT, RELEASE_VIP).run(|progress| async move {
        let stopped = run.target(&progress.id.host)?.ask(script!("release_vip.sh").deadline(90)).await?;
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
        run.kube.kubectl(&["delete", "--ignore-not-found", "--timeout=60s", &format!("node/{node}")]).await?;
        Ok(Done::Changed(format!("deleted Node {node}")))
    })
}

async fn confirm(run: &Run, progress: &Progress, leavers: &[Leaver]) -> Result<Done, Failure> {
    let (layout, witness) = (run.layout(), run.target(&run.first)?);
    let nodes = wait::until(progress, "the rest of the cluster to answer", 90, || async {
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
