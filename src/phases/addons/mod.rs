//! The pod network, DNS and the service load balancer.

mod dns;
mod install;
mod standing;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

pub use install::{Unverified, load};

use super::{Plan, Run};
use crate::finding::{Finding, Severity};
use crate::render::addons::Part;

/// Reads the manifests and the cluster's own objects. Returns the load balancer, if `verify` is to try it.
pub async fn plan(run: &Arc<Run>, plan: &mut Plan) -> Option<Unverified> {
    if !run.is_ours() {
        return None;
    }
    dns::plan(run, plan);
    let watch = Arc::new(watch::Watch::new(run));
    let (network, balancer) =
        tokio::join!(install::survey(&watch, Part::PodNetwork), install::survey(&watch, Part::ServiceLb));
    let unverified = balancer.iter().flatten().find_map(|balancer| balancer.unverified(run));
    for surveyed in [network, balancer] {
        match surveyed {
            Ok(Some(addon)) => addon.plan(&watch, plan),
            Ok(None) => {}
            // A join changes no add-on, so it can do without the manifest.
            Err(finding) if run.is_scale_out() => {
                plan.findings.push(Finding { severity: Severity::Warning, ..finding })
            }
            Err(finding) => {
                let place = finding.setting.and_then(|setting| run.spec().place(setting));
                plan.findings.push(finding.at(place));
            }
        }
    }
    unverified
}
