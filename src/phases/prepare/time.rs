//! `ntp_enabled`: every host runs a time service.

use std::sync::Arc;

use super::packages;
use crate::engine::{Done, Step};
use crate::facts::Family;
use crate::phases::{PREPARE, step};
use crate::render::system;
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::{Plan, Run, Target};

const PACKAGE: &str = "time-package";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let Some(service) = &run.spec().time_service else { return };
    for target in run.targets().filter(|target| run.is_ours() || run.newcomers.contains(target.name)) {
        if !service.servers.is_empty()
            || !system::TIME_SERVICES.iter().any(|unit| target.facts.active.contains(*unit))
        {
            plan_chrony(run, &target, &service.servers, plan);
        }
    }
}

fn plan_chrony(run: &Arc<Run>, target: &Target, servers: &[String], plan: &mut Plan) {
    let facts = target.facts;
    let (unit, path) = match facts.family() {
        Some(Family::RedHat) => ("chronyd", "/etc/chrony.conf"),
        _ => ("chrony", "/etc/chrony/chrony.conf"),
    };
    if !facts.commands.contains("chronyd") {
        let step = packages::one(run, target, PACKAGE, ("chronyd", "chrony"), plan);
        plan.add_for_host(run, target, step.needs(step::PACKAGES));
    }
    let files =
        Delta::of(facts, Vec::from_iter((!servers.is_empty()).then(|| system::chrony(path, servers))));
    if files.is_empty() && facts.runs(unit) && !facts.started_before(unit, path) {
        return;
    }
    let step = Step::new(target.name, PREPARE, "time").needs(PACKAGE).changes(files.changes(facts));
    let shared = run.clone();
    let step = step.change("start chrony, also at boot").run(move |progress| async move {
        let target = shared.target(&progress.id.host)?;
        files.apply(&target).await?;
        target.act(&progress, script!("time.sh").arg(unit)).await?;
        Ok(Done::Changed("chrony runs".to_owned()))
    });
    plan.add_for_host(run, target, step);
}
