//! HAProxy: with keepalived on the control planes, or alone on every node's loopback address.

use std::sync::Arc;

use crate::engine::{Done, Failure, Progress, Step};
use crate::finding::Finding;
use crate::phases::{ENDPOINT, step, verify};
use crate::render::balancer::{self, HAPROXY_UNIT, KEEPALIVED_UNIT};
use crate::spec::EndpointMode;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::test_pod::Proof;
use crate::steps::{Plan, Run, Target};

/// `planes_change` is whether control planes are joining or leaving.
pub fn plan(run: &Arc<Run>, plan: &mut Plan, planes_change: bool) {
    if !run.is_ours() || !matches!(run.spec().endpoint.mode, EndpointMode::Haproxy | EndpointMode::Localhost)
    {
        return;
    }
    let with_vip = run.spec().endpoint.vip().is_some();
    let runs_it = |target: &Target| target.node.roles.control_plane || (!with_vip && target.host.is_node());
    // Members must learn of a new control plane whatever `--limit` says, and before it starts
    // keepalived: one that hears no holder takes the VIP as well.
    let in_scope = |target: &Target| planes_change || run.scope.hosts.contains(target.name);
    // A new list of servers is proved by the API's answer. A sick node must not hold up a replacement.
    let proof = if planes_change { Proof::None } else { Proof::Pod };
    let mut rollout = Rollout::in_batches(if planes_change && !with_vip { usize::MAX } else { 1 });
    for target in run.reachable().filter(|it| runs_it(it) && run.survey.is_member(it.name) && in_scope(it)) {
        let step = rollout.next(set_up(run, &target, proof));
        plan.findings.extend(pending_vrrp_change(run, &target).filter(|_| planes_change && run.in_service()));
        if planes_change { plan.add(step) } else { plan.add_for_member(run, step) }
    }
    for target in run.new_nodes().filter(runs_it) {
        let step = set_up(run, &target, Proof::None);
        plan.add(if with_vip { rollout.then(step) } else { step });
    }
}

/// It cannot be left for later, like other drift: hosts that disagree would each take the VIP.
fn pending_vrrp_change(run: &Run, target: &Target) -> Option<Finding> {
    let wanted =
        balancer::keepalived_files(run.spec(), run.layout(), target.node, run.spec().endpoint.vip()?)
            .remove(0);
    let held = target.facts.texts.get(&wanted.path)?;
    let is_pending = |line: &&str| {
        ["interface ", "virtual_router_id "].iter().any(|key| line.trim_start().starts_with(key))
            && !held.lines().any(|old| old == *line)
    };
    let line = wanted.content.lines().find(is_pending)?.trim();
    let message = format!(
        "keepalived's `{line}` is not applied yet, and would ride along with the new list of control planes"
    );
    Some(
        Finding::error("drift-in-the-way", message)
            .fix("apply it first, with --limit on the present members, or put the old value back for now")
            .host(target.name),
    )
}

pub fn set_up(run: &Arc<Run>, target: &Target, proof: Proof) -> Step {
    let (spec, layout, facts) = (run.spec(), run.layout(), target.facts);
    let port = layout.endpoint_port;
    let services = match spec.endpoint.vip() {
        Some(vip) => vec![
            (HAPROXY_UNIT, balancer::haproxy_files(spec, layout, &format!(":{port}"))),
            (KEEPALIVED_UNIT, balancer::keepalived_files(spec, layout, target.node, vip)),
        ],
        None => vec![(HAPROXY_UNIT, balancer::haproxy_files(spec, layout, &format!("127.0.0.1:{port}")))],
    };
    let mut step = Step::new(target.name, ENDPOINT, step::ENDPOINT);
    if run.newcomers.contains(target.name) {
        // Until `system` has made SELinux permissive, its policy keeps HAProxy off the API's ports.
        step = step.needs_each(&[step::PACKAGES, step::FIREWALL, step::SYSTEM]);
    }
    let (mut files, mut units) = (Delta::default(), Vec::new());
    for (unit, wanted) in services {
        let delta = Delta::of(facts, wanted);
        let is_unfinished = ChangeKind::Balancer.unfinished(facts).is_some_and(|units| units.contains(unit));
        if !delta.is_empty() || !facts.runs(unit) || is_unfinished {
            let action = if facts.active.contains(unit) { "reload" } else { "start" };
            step = step.changes(delta.changes(facts)).change(format!("{action} {unit}"));
            files = files.and(delta);
            units.push(unit);
        }
    }
    if units.is_empty() {
        return step;
    }
    let change = HostChange { proof, ..HostChange::new(ChangeKind::Balancer, target, files, units.clone()) };
    let run = run.clone();
    step.run(move |progress| async move {
        change.carry_out(&run, &progress, |progress| api_answers(&run, progress)).await?;
        Ok(Done::Changed(format!("{} listening on port {port}", units.join(" and "))))
    })
}

/// Through this host's own HAProxy. Before a join there may be no API server yet, or no way to ask it.
async fn api_answers(run: &Run, progress: Progress) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    let own_api_is_down = target.node.roles.control_plane && !target.facts.kube.api_ready;
    if run.newcomers.contains(target.name) || own_api_is_down {
        return Ok(());
    }
    verify::await_api(run, &target, &progress, "127.0.0.1").await
}
