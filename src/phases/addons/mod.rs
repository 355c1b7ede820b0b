//! The pod network, DNS and the service load balancer.

pub(super) mod dns;
mod install;
mod standing;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

pub use install::{Unverified, load};

use crate::finding::{Finding, Severity};
use crate::render::addons::Part;
use crate::steps::{Plan, Run};

/// The add-ons as the spec has them, and as the cluster has them.
pub struct Addons {
    watch: Arc<watch::Watch>,
    /// The pod network, and the load balancer.
    surveyed: [Result<Option<install::Surveyed>, Finding>; 2],
}

#[derive(Default)]
pub struct AddonImages {
    pub daemon_sets: Vec<String>,
    pub deployments: Vec<String>,
}

/// Reads the manifests and the cluster's own objects.
pub async fn survey(run: &Arc<Run>) -> Addons {
    let watch = Arc::new(watch::Watch::new(run));
    let surveyed = match run.is_ours() {
        true => {
            tokio::join!(install::survey(&watch, Part::PodNetwork), install::survey(&watch, Part::ServiceLb))
                .into()
        }
        false => [Ok(None), Ok(None)],
    };
    Addons { watch, surveyed }
}

impl Addons {
    #[cfg(test)]
    pub fn none(run: &Arc<Run>) -> Self {
        Self { watch: Arc::new(watch::Watch::new(run)), surveyed: [Ok(None), Ok(None)] }
    }

    /// Those that will run on a new node.
    pub fn images(&self) -> AddonImages {
        let of_kind = |kind: &str| {
            let addons = self.surveyed.iter().flatten().flatten();
            addons.flat_map(|addon| addon.images(&self.watch.run, kind)).collect()
        };
        AddonImages { daemon_sets: of_kind("DaemonSet"), deployments: of_kind("Deployment") }
    }
}

/// Returns the load balancer, if `verify` is to try it.
pub fn plan(Addons { watch, surveyed }: &Addons, plan: &mut Plan) -> Option<Unverified> {
    let run = &watch.run;
    if !run.is_ours() {
        return None;
    }
    dns::plan(run, plan);
    let unverified = surveyed[1].iter().flatten().find_map(|balancer| balancer.unverified(run));
    for surveyed in surveyed {
        match surveyed {
            Ok(Some(addon)) => addon.plan(watch, plan),
            Ok(None) => {}
            // A join changes no add-on, so it can do without the manifest.
            Err(finding) if run.is_scale_out() => {
                plan.findings.push(Finding { severity: Severity::Warning, ..finding.clone() })
            }
            Err(finding) => {
                let place = run.spec().place_of(finding);
                plan.findings.push(finding.clone().at(place));
            }
        }
    }
    unverified
}
