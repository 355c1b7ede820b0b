//! kube-vip's cloud provider, which hands out the addresses that kube-vip announces.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use semver::Version;

use super::{Addon, Check, Error, Objects, Source};
use crate::artifacts::Upstream;
use crate::spec::{AddressRange, KubeVipProvider, Part, Pool, Spec};

const NAME: &str = "kube-vip-cloud-provider";

impl Addon for KubeVipProvider {
    fn name(&self) -> &'static str {
        "kube-vip's cloud provider"
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn part(&self) -> Part {
        Part::ServiceLb
    }

    fn source(&self, spec: &Spec) -> Source {
        let upstream = Upstream::in_tree(
            NAME,
            "kube-vip/kube-vip-cloud-provider",
            "manifest/kube-vip-cloud-controller.yaml",
        );
        // The manifest is the same for every release but for the image, which we set ourselves.
        let is_chosen = spec.supply.manifest_digests.contains_key(NAME);
        Source::Manifest(
            upstream.at(spec, &if is_chosen { self.version.clone() } else { Version::new(0, 0, 12) }),
        )
    }

    fn fit(&self, objects: &mut Objects, _: &Spec) -> Result<(), Error> {
        fit(objects, &self.version, &self.pools)
    }

    fn main_image(&self) -> Option<String> {
        Some(image(&self.version))
    }

    fn test(&self, _: &Spec) -> Vec<Check> {
        Vec::from_iter((!self.pools.is_empty()).then_some(Check::BalancesLoad))
    }
}

fn image(version: &Version) -> String {
    format!("ghcr.io/kube-vip/{NAME}:v{version}")
}

fn fit(objects: &mut Objects, version: &Version, pools: &[Pool]) -> Result<(), Error> {
    // Some of upstream's manifests name the image of the release before.
    objects.pod("Deployment", NAME)?.container(NAME)?.set_image(image(version));

    let mut ranges: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for pool in pools {
        for range in &pool.ranges {
            let kind = if matches!(range, AddressRange::Cidr(_)) { "cidr" } else { "range" };
            ranges.entry(format!("{kind}-{}", pool.name)).or_default().push(range.to_string());
        }
    }
    objects.push(ConfigMap {
        metadata: ObjectMeta {
            name: Some("kubevip".to_owned()),
            namespace: Some("kube-system".to_owned()),
            ..ObjectMeta::default()
        },
        data: Some(ranges.into_iter().map(|(key, ranges)| (key, ranges.join(","))).collect()),
        ..ConfigMap::default()
    })
}
