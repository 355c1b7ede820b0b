//! The add-ons and kube-vip: once in an upgrade, by the steps of `apply`.

use std::sync::Arc;

use semver::Version;

use super::Planner;
use super::route::Leg;
use crate::artifacts::ImageName;
use crate::facts::{Survey, image_version};
use crate::phases::addons::{self, Addons, Unverified};
use crate::phases::endpoint;
use crate::spec::{ServiceLb, Spec, setting, versions};
use crate::steps::{Plan, Run};

pub struct AddonPass {
    pub addons: Addons,
    /// The first leg whose release the running add-ons do not support. Otherwise they follow the last.
    pub before_leg: Option<usize>,
}

/// The cluster's spec with the inventory's release of its pod network, unless that is older.
fn wanted_addons(survey: &Survey, kubernetes: &Version) -> Spec {
    let (mut spec, wanted) = (survey.spec.clone(), &survey.wanted);
    let goal = match wanted.pod_network.calico() {
        Some(_) if !wanted.is_set(setting::CALICO_VERSION) => Some(versions::calico_for(kubernetes)),
        _ => wanted.pod_network.clone().fixed_version().cloned(),
    };
    let goal = goal.filter(|_| spec.pod_network.name() == wanted.pod_network.name());
    let Some((running, goal)) = spec.pod_network.fixed_version().zip(goal) else { return spec };
    if goal > *running {
        *running = goal;
        spec.supply.manifest_digests.clone_from(&wanted.supply.manifest_digests);
    }
    spec
}

impl AddonPass {
    pub async fn survey(
        run: &Arc<Run>,
        legs: &[Leg],
        objects: Option<&crate::facts::health::Objects>,
    ) -> Self {
        let goal = legs.last().map_or(&run.spec().version, |leg| &leg.spec.version);
        let survey = Survey { spec: wanted_addons(&run.survey, goal), ..run.survey.clone() };
        let speaker = objects.and_then(|objects| objects.get("DaemonSet", "metallb-system", "speaker"));
        let metallb = speaker
            .and_then(|it| image_version(it["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?));
        let before_leg = first_unsupported(run.spec(), metallb.as_ref(), legs);
        Self { addons: addons::survey(&run.continued(survey, run.scope.clone())).await, before_leg }
    }

    pub fn images(&self) -> Vec<ImageName> {
        let images = self.addons.images();
        images.daemon_sets.iter().chain(&images.deployments).map(|name| ImageName::parse(name)).collect()
    }
}

pub(super) fn first_unsupported(running: &Spec, metallb: Option<&Version>, legs: &[Leg]) -> Option<usize> {
    let calico = running.pod_network.calico();
    let newest_for_calico =
        calico.map_or(u64::MAX, |calico| *versions::tested_with_calico(&calico.version).end());
    let is_old = matches!(running.service_lb, ServiceLb::MetalLb(_))
        && metallb.is_some_and(|it| *it < Version::new(0, 16, 1));
    // Kubernetes 1.36 refuses the schema of its BGPPeer.
    let newest = newest_for_calico.min(if is_old { 35 } else { u64::MAX });
    legs.iter().position(|leg| leg.etcd_only.is_none() && leg.spec.version.minor > newest)
}

impl Planner<'_> {
    pub(super) fn addons(&mut self) -> Vec<Unverified> {
        let mut part = Plan::default();
        let unverified = addons::plan(&self.course.addons.addons, &mut part);
        self.rollout.together(part, &mut self.plan);
        unverified
    }

    pub(super) fn kube_vip(&mut self) {
        let mut part = Plan::default();
        endpoint::kube_vip::plan(&self.run(), &mut part);
        part.graph.steps.iter_mut().for_each(|step| super::ADDONS.clone_into(&mut step.id.phase));
        self.rollout.together(part, &mut self.plan);
    }
}
