//! kube-vip's cloud provider, which hands out the addresses that kube-vip announces.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use semver::Version;

use super::{Error, Objects};
use crate::spec::{AddressRange, Pool};

const NAME: &str = "kube-vip-cloud-provider";

pub fn fit(objects: &mut Objects, version: &Version, pools: &[Pool]) -> Result<(), Error> {
    // Some of upstream's manifests name the image of the release before.
    objects
        .pod("Deployment", NAME)?
        .container(NAME)?
        .set_image(format!("ghcr.io/kube-vip/{NAME}:v{version}"));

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
