//! HAProxy: with keepalived on the control planes, or alone on a node's loopback address.

use std::sync::Arc;

use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::Finding;
use crate::phases::prepare::packages;
use crate::phases::{ENDPOINT, step, verify};
use crate::render::balancer::{self, HAPROXY_UNIT};
use crate::spec::EndpointMode;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::test_pod::Proof;
use crate::steps::{Plan, Run, Target};
use crate::text;

/// `planes_change` is whether control planes are joining or leaving.
pub fn plan(run: &Arc<Run>, plan: &mut Plan, planes_change: bool) {
    if !run.is_ours() {
        return;
    }
    let with_vip = run.spec().endpoint.mode == EndpointMode::Haproxy;
    // Members must learn of a new control plane whatever `--limit` says, and before it starts
    // keepalived: one that hears no holder takes the VIP as well.
    let in_scope = |target: &Target| planes_change || run.scope.hosts.contains(target.name);
    // A new list of servers is proved by the API's answer. A sick node must not hold up a replacement.
    let proof = if planes_change { Proof::None } else { Proof::Pod };
    let mut rollout = Rollout::in_batches(if planes_change && !with_vip { usize::MAX } else { 1 });
    for target in
        run.reachable().filter(|it| is_concerned(run, it) && run.survey.is_member(it.name) && in_scope(it))
    {
        if planes_change || !run.is_scale_out() {
            packages::plan_balancer(run, &target, plan);
        }
        let step = rollout.next(set_up(run, &target, proof));
        plan.findings.extend(pending_vrrp_change(run, &target).filter(|_| planes_change && run.in_service()));
        if planes_change { plan.add(step) } else { plan.add_for_member(run, step) }
    }
    for target in run.new_nodes().filter(|target| is_concerned(run, target)) {
        let step = set_up(run, &target, Proof::None);
        plan.add(if with_vip { rollout.then(step) } else { step });
    }
}

/// The host is to run HAProxy, or still does.
pub fn is_concerned(run: &Run, target: &Target) -> bool {
    !run.spec().endpoint.haproxy_ports(target.node.roles).is_empty()
        || balancer::paths(HAPROXY_UNIT).iter().any(|path| target.facts.digests.contains_key(path))
        || ChangeKind::Balancer.unfinished(target.facts).is_some()
}

/// It cannot be left for later, like other drift: hosts that disagree would each take the VIP.
fn pending_vrrp_change(run: &Run, target: &Target) -> Option<Finding> {
    let [_, (_, keepalived)] = balancer::services(run.spec(), run.layout(), target.node);
    let wanted = keepalived.first()?;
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
    set_up_in_place_of(run, target, proof, Vec::new())
}

/// `manifests` are those of static pods that hold HAProxy's port.
pub fn set_up_in_place_of(run: &Arc<Run>, target: &Target, proof: Proof, manifests: Vec<String>) -> Step {
    let facts = target.facts;
    let mut step = Step::new(target.name, ENDPOINT, step::ENDPOINT);
    if run.newcomers.contains(target.name) {
        // Until `system` has made SELinux permissive, its policy keeps HAProxy off the API's ports.
        step = step.needs_each(&[step::PACKAGES, step::FIREWALL, step::SYSTEM]);
    } else if !facts.runs(HAPROXY_UNIT) {
        step = step.needs(step::PACKAGES);
    }
    let (mut files, mut units) = (Delta { write: Vec::new(), remove: manifests }, Vec::new());
    step = step.changes(files.changes(facts).into_iter().map(|change| change.impact(Impact::Restart)));
    for (unit, wanted) in balancer::services(run.spec(), run.layout(), target.node) {
        let is_unfinished = ChangeKind::Balancer.unfinished(facts).is_some_and(|units| units.contains(unit));
        if wanted.is_empty() {
            let held = balancer::paths(unit).into_iter().filter(|path| facts.digests.contains_key(path));
            let held = Delta { write: Vec::new(), remove: held.collect() };
            if !held.is_empty() || is_unfinished {
                step = step.changes([Change::new(format!("stop {unit}")).impact(Impact::Cleanup)]);
                files = files.and(held);
                units.push(unit);
            }
            continue;
        }
        let delta = Delta::of(facts, wanted);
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
    let ports: Vec<u16> = run.spec().endpoint.haproxy_ports(target.node.roles).into_keys().collect();
    let run = run.clone();
    step.run(move |progress| async move {
        change.carry_out(&run, &progress, |progress| api_answers(&run, progress, &ports)).await?;
        let units = units.join(" and ");
        Ok(Done::Changed(match text::list(ports.iter().map(u16::to_string)) {
            ports if ports.is_empty() => format!("stopped {units}"),
            ports => format!("{units} listening on port {ports}"),
        }))
    })
}

/// Through this host's own HAProxy. Before a join there may be no API server yet, or no way to ask it.
async fn api_answers(run: &Run, progress: Progress, ports: &[u16]) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    let own_api_is_down = target.node.roles.control_plane && !target.facts.kube.api_ready;
    if run.newcomers.contains(target.name) || own_api_is_down {
        return Ok(());
    }
    for port in ports {
        verify::await_api(run, &target, &progress, ("127.0.0.1", *port)).await?;
    }
    Ok(())
}
