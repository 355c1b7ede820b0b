//! Where files and images come from, and the runtime that pulls them.

use std::collections::BTreeMap;

use semver::Version;
use serde_json::{Map, Value};

use super::{Setting, setting};
use crate::secret::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Component {
    Kubeadm,
    Kubelet,
    Kubectl,
    Containerd,
    Runc,
    CniPlugins,
    Etcd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    #[default]
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Supply {
    pub dl_k8s_io_url: String,
    pub github_url: String,
    pub github_raw_url: String,
    /// Whole URLs from `*_download_url`.
    pub urls: BTreeMap<(Component, Arch), String>,
    /// The inventory's SHA-256 digests, in lower-case hex.
    pub digests: BTreeMap<(Component, Arch), String>,
    /// Digests of add-on manifests that we have no pin for, by `calico`, `flannel`, `metallb` or
    /// `kube-vip-cloud-provider`.
    pub manifest_digests: BTreeMap<String, String>,
    /// What stands for `registry.k8s.io`, and so on.
    pub kube_image_repo: String,
    pub docker_image_repo: String,
    pub quay_image_repo: String,
    pub github_image_repo: String,
    pub verify_image: String,
    pub proxy: Proxy,
}

impl Supply {
    pub(super) fn default_verify_image(kube_image_repo: &str) -> String {
        format!("{kube_image_repo}/e2e-test-images/busybox:1.36.1-1")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    /// Replaces the computed exceptions.
    pub no_proxy: Option<String>,
    pub additional_no_proxy: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Runtime {
    pub containerd: Version,
    pub runc: Version,
    pub cni_plugins: Version,
    pub storage_dir: String,
    pub registries: Vec<Registry>,
    pub logins: Vec<RegistryLogin>,
    /// Further keys of containerd's CRI runtime section.
    pub extra_args: Map<String, Value>,
    pub limits: Limits,
}

/// Resource limits of containerd, which its containers inherit. `None` is no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// The soft limit.
    pub pod_open_files: u64,
    /// The hard limit.
    pub open_files: Option<u64>,
    pub processes: Option<u64>,
    pub core_size: Option<u64>,
    pub locked_memory: Option<u64>,
}

impl Limits {
    pub const SETTINGS: [&Setting; 5] = [
        setting::CONTAINERD_BASE_RUNTIME_SPEC_RLIMIT_NOFILE,
        setting::CONTAINERD_LIMIT_OPEN_FILE_NUM,
        setting::CONTAINERD_LIMIT_PROC_NUM,
        setting::CONTAINERD_LIMIT_CORE,
        setting::CONTAINERD_LIMIT_MEM_LOCK,
    ];
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registry {
    /// The registry as image names spell it, or `_default`.
    pub prefix: String,
    pub server: Option<String>,
    pub mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mirror {
    pub url: String,
    pub capabilities: Vec<String>,
    pub skip_verify: bool,
    pub override_path: bool,
    /// Paths on the nodes.
    pub ca: Vec<String>,
    /// Certificate and key paths on the nodes.
    pub client: Vec<(String, String)>,
    pub headers: Vec<(String, Secret)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegistryLogin {
    pub registry: String,
    pub username: String,
    pub password: Secret,
}
