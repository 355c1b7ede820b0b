//! An add-on that comes as a Helm chart.

use std::sync::Arc;

use super::install::{Unverified, after_its_ground, step_name};
use crate::addons::{self, Addon, Key, Source};
use crate::engine::Step;
use crate::facts::version_in;
use crate::finding::Finding;
use crate::kube::VERIFIED;
use crate::phases::ADDONS;
use crate::phases::releases::{self, Owner, Wanted};
use crate::spec::Release;
use crate::steps::{Plan, Run};

pub async fn survey(run: &Run, addon: &dyn Addon, mut release: Release) -> Result<Wanted, Finding> {
    addon.fit_release(&mut release, run.spec(), run.layout());
    let installed = releases::installed(run).await?;
    let mut wanted = releases::survey_each(run, vec![release], Owner::Addon, &installed).await;
    let wanted = wanted.remove(0)?;
    let running = wanted.running_version().and_then(version_in);
    match running.filter(|running| running.minor.abs_diff(addon.version().minor) > 1) {
        Some(running) => {
            let message = format!(
                "{} runs, and can be upgraded only one minor at a time, not to {}",
                running,
                addon.title()
            );
            Err(wanted.release.blame(
                Finding::error("version-mismatch", message).fix("set its version to the minor between"),
            ))
        }
        None => Ok(wanted),
    }
}

pub fn plan(run: &Arc<Run>, wanted: &Wanted, plan: &mut Plan) -> Option<Unverified> {
    let is_it = |addon: &&dyn Addon| matches!(addon.source(run.spec()), Source::Chart(it) if it.name == wanted.release.name);
    let addon = addons::managed(run.spec()).into_iter().find(is_it)?;
    let step = after_its_ground(run, addon.part(), Step::new(&run.first, ADDONS, step_name(addon.part())));
    // A new cluster's other nodes have yet to join, and `verify` waits for each one's pod. Helm would wait for a
    // node that is down too.
    let all_report =
        run.survey.live().is_some_and(|live| !live.nodes.iter().any(crate::kube::Node::is_silent));
    let is_changed = wanted.plan(run, step, run.in_service() && all_report, plan);

    let mark = Key {
        kind: "DaemonSet".into(),
        namespace: wanted.release.namespace.clone(),
        name: wanted.release.name.clone(),
    };
    let workloads = run.survey.live().into_iter().flat_map(|live| live.workloads_of(addon.part()));
    let digest = addon.version().to_string();
    let has_passed =
        workloads.into_iter().any(|workload| workload["metadata"]["annotations"][VERIFIED] == digest);
    let is_due = (is_changed || !has_passed || run.scope.verify_all) && !run.is_scale_out();
    is_due.then(|| Unverified {
        part: addon.part(),
        name: addon.title(),
        checks: addon.test(run.spec()),
        mark,
        digest,
    })
}
