//! What a backup says of itself, in its first file.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finding::Finding;

/// The names in [`Index::keys`]. All but the last are those of kubeadm's directory of certificates.
pub mod key {
    pub const CA_CERT: &str = "ca.crt";
    pub const CA_KEY: &str = "ca.key";
    pub const FRONT_PROXY_CERT: &str = "front-proxy-ca.crt";
    pub const FRONT_PROXY_KEY: &str = "front-proxy-ca.key";
    pub const TOKEN_SIGNER: &str = "sa.key";
    pub const TOKEN_VERIFIER: &str = "sa.pub";
    pub const ETCD_CERT: &str = "etcd/ca.crt";
    pub const ETCD_KEY: &str = "etcd/ca.key";
    pub const ENCRYPTION: &str = "encryption";

    /// Without these, no host can be rebuilt.
    pub const OF_KUBERNETES: [&str; 6] =
        [CA_CERT, CA_KEY, FRONT_PROXY_CERT, FRONT_PROXY_KEY, TOKEN_SIGNER, TOKEN_VERIFIER];
}

/// Fields may be added within a format, each with a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub format: u64,
    /// The release that wrote it.
    pub keelwright: String,
    pub taken: Timestamp,
    pub cluster: String,
    pub kubernetes: Version,
    pub etcd: String,
    pub built_by_keelwright: bool,
    pub nodes: Vec<String>,
    /// kubeadm's `ClusterConfiguration`.
    pub configuration: Value,
    /// The data of some of kube-system's ConfigMaps, by name. Among them is the cluster's record, if it has one.
    pub config_maps: BTreeMap<String, BTreeMap<String, String>>,
    /// The DaemonSets of a pod network that we installed.
    pub pod_network: Vec<Value>,
    /// The workloads of the other add-ons that we installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_addons: Vec<Value>,
    /// The file of the archive that holds each key.
    pub keys: BTreeMap<String, String>,
    /// Other files and directories that the control plane's pods read, by their paths on the host.
    pub mounted: Vec<String>,
}

impl Index {
    pub const FORMAT: u64 = 1;

    pub(super) fn parse(json: &[u8], path: &Path) -> Result<Self, Finding> {
        // A later format may have any shape.
        let json: Value = serde_json::from_slice(json).map_err(|_| super::is_no_backup(path))?;
        match json["format"].as_u64() {
            Some(Self::FORMAT) => serde_json::from_value(json).map_err(|_| super::is_no_backup(path)),
            Some(format) => Err(later_format(path, &format!("format {format}"))),
            None => Err(super::is_no_backup(path)),
        }
    }
}

pub(super) fn later_format(path: &Path, format: &str) -> Finding {
    let message = format!("{} has {format}, and this release reads format {}", path.display(), Index::FORMAT);
    Finding::error("backup-format", message).fix("use the Keelwright that wrote it, or a later one")
}
