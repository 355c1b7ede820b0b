//! The pod network, DNS, the service load balancer and the other built-in add-ons.

mod charted;
pub(super) mod dns;
mod install;
mod left_alone;
mod standing;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use futures::future::join_all;
pub use install::{Unverified, after_a_working_cluster, load, step_name};

use super::releases::Wanted;
use crate::addons::{self, Source};
use crate::finding::{Finding, Severity};
use crate::steps::{Plan, Run};

/// The add-ons as the spec has them, and as the cluster has them.
pub struct Addons {
    watch: Arc<watch::Watch>,
    surveyed: Vec<Result<Surveyed, Finding>>,
}

enum Surveyed {
    Objects(install::Surveyed),
    Chart(Box<Wanted>),
}

#[derive(Default)]
pub struct AddonImages {
    pub daemon_sets: Vec<String>,
    pub deployments: Vec<String>,
}

/// Reads the manifests and charts, and the cluster's own objects.
pub async fn survey(run: &Arc<Run>) -> Addons {
    let watch = Arc::new(watch::Watch::new(run));
    let each = async |addon: &dyn addons::Addon| match addon.source(run.spec()) {
        Source::Chart(release) => Ok(Surveyed::Chart(Box::new(charted::survey(run, addon, release).await?))),
        _ => install::survey(&watch, addon).await.map(Surveyed::Objects),
    };
    let mut surveys = Vec::new();
    for addon in addons::managed(run.spec()).into_iter().filter(|_| run.is_ours()) {
        surveys.push(each(addon));
    }
    let surveyed = join_all(surveys).await;
    Addons { watch, surveyed }
}

impl Addons {
    #[cfg(test)]
    pub fn none(run: &Arc<Run>) -> Self {
        Self { watch: Arc::new(watch::Watch::new(run)), surveyed: Vec::new() }
    }

    /// Those that will run on a new node.
    pub fn images(&self) -> AddonImages {
        let of_kind = |kind: &str| {
            let images = self.surveyed.iter().flatten().map(|addon| match addon {
                Surveyed::Objects(addon) => addon.images(&self.watch.run, kind),
                Surveyed::Chart(_) => Vec::new(),
            });
            images.flatten().collect()
        };
        AddonImages { daemon_sets: of_kind("DaemonSet"), deployments: of_kind("Deployment") }
    }
}

/// Returns those that `verify` is to try.
pub fn plan(Addons { watch, surveyed }: &Addons, plan: &mut Plan) -> Vec<Unverified> {
    let (run, mut unverified) = (&watch.run, Vec::new());
    if !run.is_ours() {
        return unverified;
    }
    dns::plan(run, plan);
    plan.findings.extend(left_alone::findings(run));
    for surveyed in surveyed {
        match surveyed {
            Ok(Surveyed::Objects(addon)) => {
                unverified.extend(addon.unverified(run));
                addon.plan(watch, plan);
            }
            Ok(Surveyed::Chart(wanted)) => unverified.extend(charted::plan(run, wanted, plan)),
            // A join changes no add-on, so it can do without the manifest.
            Err(finding) if run.is_scale_out() => {
                plan.findings.push(Finding { severity: Severity::Warning, ..finding.clone() })
            }
            Err(finding) => {
                let place = finding.place.clone().or_else(|| run.spec().place_of(finding));
                plan.findings.push(finding.clone().at(place));
            }
        }
    }
    unverified
}
