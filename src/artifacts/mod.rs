//! Pinned downloads, images, their cache, and bundles of them.

use crate::spec::Setting;
mod binary;
pub mod bundle;
mod cache;
mod catalog;
pub mod chart;
mod chart_directory;
mod download;
mod http;
mod image;
mod kubeadm;
mod pins;
pub mod registry;
mod sandbox;
mod stored;
mod sums;
#[cfg(test)]
mod tests;

pub use binary::{Binary, Call, Output};
pub use cache::Cache;
pub use catalog::{Upstream, component, known_tags};
pub use http::{OnRetry, site, site_of};
pub use image::{Document, ImageName, MANIFEST_TYPES, Origin};
pub use kubeadm::kubeadm_tags;
pub use pins::manifest as pinned_digest;
pub use stored::{Piece, Stored, digest_of};
pub use sums::sha256_hex;

/// One file to download.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Artifact {
    /// Its key in a bundle, and so never to be reworded: `kubeadm/1.34.3/amd64`.
    pub id: String,
    /// For people: `kubeadm 1.34.3 (amd64)`.
    pub name: String,
    /// May hold a login, so show [`Artifact::shown_url`] instead.
    pub url: String,
    pub digest: Digest,
    /// The inventory variable that gives this file's digest.
    pub digest_setting: &'static Setting,
    /// The inventory variable that says where it comes from.
    pub url_setting: &'static Setting,
}

/// Who vouches for a file. Digests are SHA-256 in lower-case hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Digest {
    Inventory(String),
    Pinned(String),
    /// Upstream's checksum file, and the file's name in it. Never the mirror's: it cannot vouch for itself.
    Published {
        url: String,
        file: String,
    },
    Unknown,
}

impl Artifact {
    pub fn shown_url(&self) -> String {
        http::shown(&self.url)
    }
}

impl std::fmt::Debug for Artifact {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} from {}", self.name, self.shown_url())
    }
}
