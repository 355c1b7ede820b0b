//! The versions that we support, and those that fit each other.

use std::ops::RangeInclusive;

use semver::Version;

/// kubeadm's `v1beta4` configuration came with 1.31.
pub const KUBERNETES_MINORS: RangeInclusive<u64> = 31..=37;

/// The newest patch release that we know of; `minor.0` for one that we do not support.
pub fn newest_patch(major: u64, minor: u64) -> Version {
    let known = [(31, 14), (32, 12), (33, 11), (34, 11), (35, 8), (36, 4), (37, 3)];
    Version::new(major, minor, known.iter().find(|(of, _)| *of == minor).map_or(0, |(_, patch)| *patch))
}

pub fn calico_for(kubernetes: &Version) -> Version {
    if kubernetes.minor >= 34 { Version::new(3, 32, 1) } else { Version::new(3, 31, 7) }
}

pub fn etcd_for(kubernetes: &Version) -> Version {
    if kubernetes.minor >= 34 { Version::new(3, 6, 14) } else { Version::new(3, 5, 33) }
}

/// The minors of Kubernetes that Calico's documentation lists.
pub fn tested_with_calico(calico: &Version) -> RangeInclusive<u64> {
    match (calico.major, calico.minor) {
        (3, 28) => 27..=31,
        (3, 29) => 29..=32,
        (3, 30) => 31..=35,
        (3, 31) => 32..=35,
        (3, 32) => 34..=36,
        (3, 33..) => 35..=u64::MAX,
        _ => 0..=0,
    }
}

/// The oldest release that every member of etcd 3.`minor` must run before the next minor, or removed members can
/// come back; and the release by which we get there.
pub fn etcd_before_next_minor(minor: u64) -> Option<(Version, Version)> {
    let (least, newest) = [(5, (26, 33)), (6, (11, 14))].into_iter().find(|(of, _)| *of == minor)?.1;
    Some((Version::new(3, minor, least), Version::new(3, minor, newest)))
}

pub fn cilium_for(kubernetes: &Version) -> Version {
    if kubernetes.minor >= 33 { Version::new(1, 20, 0) } else { Version::new(1, 19, 6) }
}

pub fn metrics_server_for(kubernetes: &Version) -> Version {
    if kubernetes.minor >= 34 { Version::new(0, 9, 0) } else { Version::new(0, 8, 1) }
}
