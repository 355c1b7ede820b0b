//! The steps that make each etcd host a healthy member: all at once at first, and later one at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::CERTIFICATES;
use super::clients::Renewal;
use super::members::{self, Need};
use super::service::Service;
use crate::artifacts;
use crate::engine::{Change, Done, Impact, Step};
use crate::finding::Finding;
use crate::kube::etcd::Etcd;
use crate::phases::prepare::binaries;
use crate::phases::{ETCD, step};
use crate::render::File;
use crate::render::etcd::{self as render, ENVIRONMENT_PATH, UNIT_PATH};
use crate::spec::{Component, setting};
use crate::steps::delivery::Port;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::test_pod::Proof;
use crate::steps::{Plan, Run, Target};

pub const PROGRAMS: &str = "etcd-programs";
pub const LEFTOVERS: &str = "etcd-leftovers";

pub fn plan(run: &Arc<Run>, plan: &mut Plan, mut renewals: BTreeMap<String, Renewal>) {
    let survey = &run.survey;
    plan.findings.extend(objections(run));
    let holders =
        run.reachable().filter(|target| target.host.roles.etcd && members::holds_data(survey, target.name));
    let cluster = Etcd::new(holders.map(|target| (target.name.to_owned(), target.link.clone())).collect());

    let mut needs = members::needs(survey);
    needs.retain(|(member, _)| run.scope.hosts.contains(&member.host));
    // Members that are down come first, then those to restart, then new ones.
    needs.sort_by_key(|(member, need)| {
        let is_unfinished = ChangeKind::Etcd.unfinished(&survey.facts[&member.host]).is_some();
        (!matches!(need, Ok(Need::Keep { .. })), members::is_healthy(survey, &member.host), !is_unfinished)
    });
    let mut rollout = Rollout::one_at_a_time();
    for (member, need) in needs {
        let Ok(target) = run.target(&member.host) else { continue };
        let service =
            Service { run: run.clone(), member, link: target.link.clone(), cluster: cluster.clone() };
        let step = Step::new(target.name, ETCD, step::ETCD_MEMBER).needs(CERTIFICATES).needs(step::FIREWALL);
        match need {
            Err(finding) => plan.findings.push(finding),
            Ok(Need::Found { leftovers }) => {
                prepare(run, &target, leftovers, plan);
                plan.add(found(run, step, service));
            }
            Ok(Need::Join { leftovers, listed_as_voter }) => {
                prepare(run, &target, leftovers, plan);
                plan.add(rollout.next(join(step, service, listed_as_voter)));
            }
            Ok(Need::Keep { environment, .. }) if !target.facts.active.contains("etcd") => {
                // Not in turn: several may be needed for a quorum.
                let renewal = renewals.remove(target.name);
                plan.add(restart(
                    step.change("start and enable etcd"),
                    &target,
                    service,
                    environment,
                    renewal,
                ));
            }
            Ok(Need::Keep { outdated, environment, .. })
                if outdated
                    || renewals.contains_key(target.name)
                    || ChangeKind::Etcd.unfinished(target.facts).is_some() =>
            {
                let step = step.changes([Change::new("restart etcd").impact(Impact::Restart)]);
                let step = restart(step, &target, service, environment, renewals.remove(target.name));
                plan.add_for_member(run, if run.is_scale_out() { step } else { rollout.next(step) });
            }
            Ok(Need::Keep { .. } | Need::Leave) if survey.live().is_none() => {
                plan.add(step.run(|progress| async move {
                    service.until_healthy(&progress).await?;
                    Ok(Done::Already("the member is healthy".to_owned()))
                }));
            }
            Ok(Need::Keep { .. } | Need::Leave) => plan.add(step),
        }
    }
}

fn objections(run: &Run) -> Vec<Finding> {
    let (spec, mut findings) = (run.spec(), Vec::new());
    let left_out: Vec<&str> =
        spec.etcd_hosts().map(|host| &*host.name).filter(|host| !run.scope.hosts.contains(*host)).collect();
    if members::is_founding(&run.survey) && !left_out.is_empty() {
        let finding = Finding::error(
            "etcd-limited",
            "etcd's first members start together, and --limit leaves some out",
        );
        findings.push(finding.fix("add them to --limit").hosts(left_out));
    }
    if let Some(running) =
        members::version_in_use(&run.survey).filter(|running| **running != spec.etcd.version)
        && spec.is_set(setting::ETCD_VERSION)
    {
        let message = format!(
            "etcd_version is {}, but the members run {running}, and so will new ones",
            spec.etcd.version
        );
        let finding = Finding::warning("etcd-version-differs", message)
            .fix(format!("set it to {running}, or run `keelwright upgrade`"));
        findings.push(finding.setting(setting::ETCD_VERSION).at(spec.place(setting::ETCD_VERSION)));
    }
    findings
}

/// What a host needs before a member starts there from nothing.
pub fn prepare(run: &Arc<Run>, target: &Target, leftovers: bool, plan: &mut Plan) {
    let mut spec = run.spec().clone();
    if let Some(running) =
        members::version_in_use(&run.survey).filter(|running| **running != spec.etcd.version)
    {
        spec.supply.retarget(&[Component::Etcd], &spec.etcd.version, running);
        spec.etcd.version = running.clone();
    }
    if target.facts.versions.get("etcd") != Some(&spec.etcd.version)
        || !target.facts.commands.contains("etcdctl")
    {
        let artifact = artifacts::component(&spec, Component::Etcd, target.node.arch, false);
        plan.download(target.name, &artifact);
        let mut step = Step::new(target.name, ETCD, PROGRAMS)
            .after_on(target.name, step::FIREWALL)
            .change(format!("install {}", artifact.name));
        if !crate::phases::prepare::packages::can_unpack(target.facts) {
            step = step.needs(step::PACKAGES);
        }
        let run = run.clone();
        plan.add(step.run(|progress| async move {
            let target = run.target(&progress.id.host)?;
            binaries::push(&run, &target, &progress, (&artifact, Component::Etcd), Port::Spare).await?;
            Ok(Done::Changed(format!("installed {}", artifact.name)))
        }));
    }
    if let Some(folder) = target.facts.kube.etcd_data.clone().filter(|_| leftovers) {
        let summary = format!(
            "move the data of an etcd that never held a cluster from {folder} to /var/backups/keelwright"
        );
        let step =
            Step::new(target.name, ETCD, LEFTOVERS).changes([Change::new(summary).impact(Impact::Cleanup)]);
        let run = run.clone();
        plan.add(step.run(|progress| async move {
            let script = crate::ssh::script!("set_aside.sh").using(crate::steps::TEARDOWN_SHELL).arg(folder);
            run.target(&progress.id.host)?.act(&progress, script.deadline(300)).await?;
            Ok(Done::Changed("moved the earlier attempt's data aside".to_owned()))
        }));
    }
}

/// No member starts until all can, so that one host's trouble leaves no half of a cluster.
fn found(run: &Run, step: Step, service: Service) -> Step {
    let environment = render::environment(run.spec(), &service.member, &members::founding_seed(&run.survey));
    let step = step
        .change(format!("start etcd member {}", service.member.name))
        .needs_all(PROGRAMS)
        .needs_all(LEFTOVERS);
    let ready = |step: Step, host: &str| step.needs_on(host, CERTIFICATES).needs_on(host, step::FIREWALL);
    run.spec().etcd_hosts().fold(step, |step, host| ready(step, &host.name)).run(|progress| async move {
        service.start(&environment).await?;
        service.until_healthy(&progress).await?;
        Ok(Done::Changed(format!("started member {}", service.member.name)))
    })
}

fn join(step: Step, service: Service, listed_as_voter: bool) -> Step {
    let name = service.member.name.clone();
    let removal = Change::new("remove the etcd member at this address, which has lost its data")
        .impact(Impact::Cleanup);
    step.changes(listed_as_voter.then_some(removal))
        .change(format!("after a snapshot, add etcd member {name} as a learner and promote it"))
        .needs(PROGRAMS)
        .needs(LEFTOVERS)
        .run(move |progress| async move {
            service.join(listed_as_voter, &progress).await?;
            Ok(Done::Changed(format!("added member {name}")))
        })
}

pub fn files(target: &Target, environment: &str) -> Delta {
    Delta::of(
        target.facts,
        vec![File::new(ENVIRONMENT_PATH, environment), File::new(UNIT_PATH, render::UNIT)],
    )
}

fn restart(
    step: Step,
    target: &Target,
    service: Service,
    environment: String,
    renewal: Option<Renewal>,
) -> Step {
    let files = files(target, &environment);
    let running = target.facts.active.contains("etcd");
    let step = step.changes(files.changes(target.facts)).changes(renewal.iter().flat_map(Renewal::changes));
    let change = HostChange::new(ChangeKind::Etcd, target, files, []);
    // Before there is a cluster, or a quorum, there is nothing to keep up and no snapshot to be had.
    let restarts_etcd = running && service.run.survey.live().is_some();
    let proof = if running { Proof::Pod } else { Proof::None };
    let change = HostChange { restarts_etcd, proof, ..change };
    step.run(move |progress| async move {
        if let Some(renewal) = &renewal {
            renewal.carry_out(&service.run.target(&progress.id.host)?, &progress).await?;
        }
        change.carry_out(&service.run, &progress, |_| async { Ok(()) }).await?;
        Ok(Done::Changed(format!("{} etcd", if running { "restarted" } else { "started" })))
    })
}
