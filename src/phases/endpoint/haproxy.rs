//! HAProxy: with keepalived on the control planes, or alone on every node's loopback address.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::phases::files::Delta;
use crate::phases::run::Target;
use crate::phases::{ENDPOINT, Plan, Run, step};
use crate::render::balancer::{self, HAPROXY_UNIT, KEEPALIVED_UNIT};
use crate::ssh::script;

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let with_vip = run.spec().endpoint.vip().is_some();
    let runs_it = |target: &Target| target.node.roles.control_plane || (!with_vip && target.host.is_node());
    let planes_join = run.new_nodes().any(|target| target.node.roles.control_plane);
    // Members must learn of a new control plane whatever `--limit` says, and before it starts
    // keepalived: one that hears no holder takes the VIP as well.
    let in_scope = |target: &Target| planes_join || run.scope.hosts.contains(target.name);
    let members: Vec<Target> =
        run.reachable().filter(|t| runs_it(t) && run.survey.is_member(t.name) && in_scope(t)).collect();
    let mut previous: Option<&str> = None;
    for target in &members {
        let mut step = set_up(run, target);
        if with_vip {
            step = previous
                .replace(target.name)
                .into_iter()
                .fold(step, |step, host| step.needs_on(host, step::ENDPOINT));
        }
        if planes_join { plan.add(step) } else { plan.add_for_member(run, step) }
    }
    for target in run.new_nodes().filter(runs_it) {
        let step = set_up(run, &target).needs(step::PACKAGES).needs(step::FIREWALL);
        plan.add(previous.into_iter().fold(step, |step, host| step.needs_on(host, step::ENDPOINT)));
    }
}

pub fn set_up(run: &Arc<Run>, target: &Target) -> Step {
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
    let (mut files, mut units) = (Delta::default(), Vec::new());
    for (unit, wanted) in services {
        let delta = Delta::of(facts, wanted);
        if !delta.is_empty() || !facts.runs(unit) {
            let action = if facts.active.contains(unit) { "reload" } else { "start" };
            step = step.changes(delta.changes(facts)).change(format!("{action} {unit}"));
            files = files.and(delta);
            units.push(unit);
        }
    }
    if units.is_empty() {
        return step;
    }
    let run = run.clone();
    step.run(move |progress| async move {
        let target = run.target(&progress.id.host)?;
        // Staged, so that a run cut short here never leaves new files beside a daemon that has not read them.
        files.apply_under(&target, crate::phases::files::STAGE).await?;
        let script = script!("haproxy.sh").using(crate::phases::files::SHELL).arg(port).args(&units);
        let output = target.link.job("endpoint", &script.words(), 120, &|line| progress.log(line)).await?;
        crate::phases::run::succeeded(output)?;
        Ok(Done::Changed(format!("{} listening on port {port}", units.join(" and "))))
    })
}
