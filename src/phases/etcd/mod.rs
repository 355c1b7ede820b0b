//! etcd as a service: its certificates, its members, and its clients' copies of theirs.

mod certificates;
mod clients;
mod issuer;
mod members;
pub mod restored;
mod service;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::engine::Failure;
use crate::spec::EtcdMode;
use crate::ssh::{Link, Script};
use crate::steps::files::Delta;
use crate::steps::run::succeeded;
use crate::steps::{Plan, Run, Target};

const CERTIFICATES: &str = "etcd-certificates";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    if run.spec().etcd.mode != EtcdMode::Service {
        return;
    }
    match clients::plan(run, plan) {
        Ok(renewals) if run.is_ours() => steps::plan(run, plan, renewals),
        Ok(_) => {}
        Err(finding) => plan.findings.push(finding),
    }
}

/// What a member's settings and unit lack of the inventory. Nothing for one that we did not set up.
pub fn outdated_files(run: &Run, target: &Target) -> Delta {
    let own = members::needs(&run.survey).into_iter().find(|(member, _)| member.host == target.name);
    match own {
        Some((_, Ok(members::Need::Keep { environment, .. }))) => steps::files(target, &environment),
        _ => Delta::default(),
    }
}

async fn run_on(link: &Link, script: Script) -> Result<String, Failure> {
    succeeded(link.run(script.repeatable()).await?)
}
