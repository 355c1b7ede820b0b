//! The operator's own Helm releases and manifests.

use std::path::PathBuf;
use std::sync::Arc;

use semver::Version;
use serde_json::{Map, Value};

use super::Setting;
use crate::finding::{Finding, Place};

#[derive(Clone, Debug, PartialEq)]
pub struct Helm {
    pub version: Version,
    /// `helm_enabled`: the binary is on every control plane's path.
    pub is_installed: bool,
    /// In the order in which they are installed.
    pub releases: Vec<Release>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub chart: Chart,
    /// Empty for a local chart that is taken as it is.
    pub version: String,
    /// The SHA-256 of the chart's archive, where it is known beforehand.
    pub digest: Option<String>,
    pub values: Values,
    /// For its pods to be Ready, before scaling.
    pub timeout_seconds: u64,
    /// Those that its pods' templates do not name, for a bundle.
    pub images: Vec<String>,
    pub setting: &'static Setting,
    pub place: Option<Place>,
}

impl Release {
    pub const TIMEOUT_SECONDS: u64 = 600;

    pub fn blame(&self, finding: Finding) -> Finding {
        finding.setting(self.setting).at(self.place.clone())
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "release {}/{}", self.namespace, self.name)
    }
}

/// URLs may hold a login.
#[derive(Clone, Debug, PartialEq)]
pub enum Chart {
    Repository {
        url: String,
        name: String,
    },
    /// The URL of an archive.
    Archive(String),
    /// What follows `oci://`.
    Registry(String),
    /// A directory or an archive on this machine.
    Local(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values {
    pub map: Map<String, Value>,
    /// Some of them may have come out of a vault.
    pub has_secrets: bool,
}

/// One file of `keelwright_manifests`.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub path: PathBuf,
    /// kubectl gets this, and not `objects`: it reads `0644` and `on` as YAML 1.1 does.
    pub text: Arc<str>,
    /// Each with the line at which it begins.
    pub objects: Arc<[(usize, Value)]>,
    pub before_releases: bool,
}
