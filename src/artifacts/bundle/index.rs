//! The list of what a bundle holds. Its JSON is a stored format: fields may be added, never changed.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::artifacts::image::Descriptor;

pub const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub format: u64,
    pub made_by: String,
    pub kubernetes: String,
    pub kubeadm_tags: KubeadmTags,
    /// The other releases of Kubernetes that it holds, for an upgrade across several minors.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_releases: BTreeMap<String, KubeadmTags>,
    pub files: Vec<FileEntry>,
    pub images: Vec<ImageEntry>,
    /// The images that Helm charts and the operator's manifests name, and those that add-ons start later. Absent if
    /// it was made before Keelwright had charts and optional add-ons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_images: Option<Vec<String>>,
    /// By host, the OS packages that it must have already, under Debian's names.
    pub packages: BTreeMap<String, Vec<String>>,
}

/// The images whose tags only kubeadm itself knows, as they change between its patch releases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KubeadmTags {
    pub etcd: String,
    pub coredns: String,
    pub pause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileEntry {
    /// See [`crate::artifacts::Artifact::id`].
    pub id: String,
    pub sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageEntry {
    pub name: String,
    pub arch: String,
    pub top: Descriptor,
    /// The SHA-256 of every manifest, configuration and layer that the architecture needs.
    pub blobs: Vec<String>,
}

impl Index {
    pub fn predates_addons(&self) -> bool {
        self.chart_images.is_none()
    }

    /// Every release of Kubernetes that it holds.
    pub fn releases(&self) -> BTreeMap<Version, KubeadmTags> {
        let all = self.earlier_releases.iter().chain([(&self.kubernetes, &self.kubeadm_tags)]);
        all.filter_map(|(version, tags)| Some((version.parse().ok()?, tags.clone()))).collect()
    }

    /// With repeats, as images share layers.
    pub(super) fn blobs(&self) -> impl Iterator<Item = &String> {
        let files = self.files.iter().map(|file| &file.sha256);
        files.chain(self.images.iter().flat_map(|image| &image.blobs))
    }
}
