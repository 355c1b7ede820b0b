//! Has every file at hand, and checked, before the first host is touched.

use std::sync::Arc;

use futures::future::join_all;

use crate::artifacts::bundle::Bundle;
use crate::artifacts::{self, Artifact, Cache, Stored};
use crate::checks::hosts::sites::{Reply, SiteCheck, SiteLog};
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
        join_all(Vec::from_iter(plan.to_compress.iter().map(|binary| run.cache.compressed(binary)))).await;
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
        let faults = place(faults, spec);
        let Some(first) = faults.first() else { return Ok(results.into_iter().flatten().collect()) };
        self.reporter.failed(&progress.id, first.clone().into());
        Err(self.refusal(&faults))
    }
}

/// Asks every site at once for the files that are not in the cache.
pub async fn probe_sites(spec: &Spec, artifacts: &[Artifact], sites: &SiteLog) -> Vec<Finding> {
    let cache = &Cache::open(spec, None, None);
    let probes = artifacts.iter().map(|artifact| async move {
        let result = match cache.has(artifact).await {
            Ok(true) => Ok(Reply::Cached),
            Ok(false) => cache.probe(artifact).await.map(|()| Reply::Serves),
            Err(finding) => Err(finding),
        };
        let reply = *result.as_ref().unwrap_or(&Reply::Fails);
        sites.add([SiteCheck { site: artifacts::site_of(&artifact.url), node: None, reply }]);
        result.err()
    });
    place(join_all(probes.collect::<Vec<_>>()).await.into_iter().flatten().collect(), spec)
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

/// Merges the findings about one site, and gives each the place of the setting that it names.
pub fn place(findings: Vec<Finding>, spec: &Spec) -> Vec<Finding> {
    let placed = |finding: Finding| {
        let place = finding.place.clone().or_else(|| spec.place_of(&finding));
        finding.at(place)
    };
    finding::merge_sites(findings.into_iter().map(placed).collect())
}
