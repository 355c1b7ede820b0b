//! Has every file at hand, and checked, before the first host is touched.

use std::sync::Arc;

use futures::future::join_all;

use crate::artifacts::bundle::Bundle;
use crate::artifacts::{Artifact, Cache, Stored};
use crate::engine::{Meter, Progress, Status, StepId};
use crate::finding::{self, Finding};
use crate::ops::{Ending, Session};
use crate::phases::PREFLIGHT;
use crate::spec::Spec;
use crate::steps::{Plan, Run};
use crate::text;

impl Session {
    pub async fn download(&self, run: &Run, plan: &Plan) -> Result<(), Ending> {
        let Some((host, _)) = plan.downloads.first() else { return Ok(()) };
        let progress = self.begin_step(StepId::new(host, PREFLIGHT, "download"));
        let artifacts: Vec<&Artifact> = plan.downloads.iter().map(|(_, artifact)| artifact).collect();
        let fetched = fetch_all(&run.cache, &artifacts, &progress).await;
        self.unless_faults(&progress, run.spec(), fetched)?;
        let place = if run.scope.bundle.is_some() { "bundle" } else { "cache" };
        let message = format!("{} in the {place}, checked", text::count(artifacts.len(), "file"));
        self.reporter.status(&progress.id, Status::AlreadyDone, message);
        Ok(())
    }

    /// The step is shown on `host`, as every step is on some host.
    pub async fn verify_bundle(&self, bundle: &Arc<Bundle>, host: &str) -> Option<Finding> {
        let progress = self.begin_step(StepId::new(host, PREFLIGHT, "bundle"));
        let (meter, shared) = (Meter::new(&progress, "verifying the bundle"), bundle.clone());
        let size = bundle.size();
        let verifying = move || shared.verify(|done| meter.update("bundle", done, Some(size)));
        match tokio::task::spawn_blocking(verifying).await {
            Ok(Ok(())) => {
                let message = format!("{} is whole ({} MB)", bundle.path.display(), size >> 20);
                self.reporter.status(&progress.id, Status::AlreadyDone, message);
                None
            }
            Ok(Err(finding)) => {
                self.reporter.failed(&progress.id, finding.clone().into());
                Some(finding)
            }
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }

    pub fn begin_step(&self, id: StepId) -> Progress {
        self.reporter.status(&id, Status::Running, "");
        Progress::new(id, &self.reporter, &self.stop)
    }

    /// Fails the step and ends the operation if there are any, and reports them all.
    pub fn unless_faults<T>(
        &self,
        progress: &Progress,
        spec: &Spec,
        results: Vec<Result<T, Finding>>,
    ) -> Result<Vec<T>, Ending> {
        let faults = results.iter().filter_map(|result| result.as_ref().err().cloned()).collect();
        let faults = finding::group(place(faults, spec));
        let Some(first) = faults.first() else { return Ok(results.into_iter().flatten().collect()) };
        self.reporter.failed(&progress.id, first.clone().into());
        Err(self.refusal(&faults))
    }
}

pub async fn fetch_all(
    cache: &Cache,
    artifacts: &[&Artifact],
    progress: &Progress,
) -> Vec<Result<Stored, Finding>> {
    let meter = &Meter::new(progress, format!("downloading {}", text::count(artifacts.len(), "file")));
    let fetches = artifacts
        .iter()
        .map(|artifact| cache.fetch(artifact, move |done, size| meter.update(&artifact.id, done, size)));
    join_all(fetches.collect::<Vec<_>>()).await
}

/// Gives findings that name a setting the place where it is set.
pub fn place(findings: Vec<Finding>, spec: &Spec) -> Vec<Finding> {
    let placed = |finding: Finding| {
        let place = finding.place.clone().or_else(|| spec.place_of(&finding));
        finding.at(place)
    };
    findings.into_iter().map(placed).collect()
}
