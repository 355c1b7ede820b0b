//! etcd as a service: its certificates, its members, and its clients' copies of theirs.

mod certificates;
mod clients;
mod issuer;
mod members;
mod service;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::engine::Failure;
use crate::spec::EtcdMode;
use crate::ssh::{Link, Script};
use crate::steps::run::succeeded;
use crate::steps::{Plan, Run};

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

async fn run_on(link: &Link, script: Script) -> Result<String, Failure> {
    succeeded(link.run(script.repeatable()).await?)
}
