//! Where files and images come from, and the runtime that pulls them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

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
    Helm,
}

impl Component {
    pub const OF_KUBERNETES: [Self; 3] = [Self::Kubeadm, Self::Kubelet, Self::Kubectl];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    #[default]
    Amd64,
    Arm64,
}

impl Arch {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];
    /// Of this machine.
    pub const OWN: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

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
    pub helm_url: String,
    pub cilium_charts_url: String,
    /// Hosts pass downloads on to each other.
    pub is_shared: bool,
    /// Whole URLs from `*_download_url`.
    pub urls: BTreeMap<(Component, Arch), String>,
    /// The inventory's SHA-256 digests, in lower-case hex.
    pub digests: BTreeMap<(Component, Arch), String>,
    /// Those of its tables, for any version, by the release's name.
    pub digest_tables: BTreeMap<(&'static str, Arch, Version), String>,
    /// Digests of add-ons' manifests and charts that we have no pin for.
    pub manifest_digests: BTreeMap<String, String>,
    /// What stands for `registry.k8s.io`, and so on.
    pub kube_image_repo: String,
    pub docker_image_repo: String,
    pub quay_image_repo: String,
    pub github_image_repo: String,
    pub verify_image: String,
    pub proxy: Proxy,
    /// The site's own CAs, as PEM.
    pub authorities: Option<String>,
    pub bundle: Option<PathBuf>,
}

impl Supply {
    /// An upstream image's name, in the repository that stands for its registry.
    pub fn redirect(&self, image: &str) -> String {
        let (registry, path) = match image.split_once('/') {
            Some((first, rest)) if first.contains(['.', ':']) => (first, rest),
            _ => ("docker.io", image),
        };
        let registry = match registry {
            "registry.k8s.io" => &self.kube_image_repo,
            "docker.io" => &self.docker_image_repo,
            "quay.io" => &self.quay_image_repo,
            "ghcr.io" => &self.github_image_repo,
            other => other,
        };
        format!("{}/{path}", registry.trim_end_matches('/'))
    }

    /// The inventory's single digest and whole URL are for the release that it names, `from`. Another has no such
    /// digest, and has the URL only if that spells out the version.
    pub fn retarget(&mut self, components: &[Component], from: &Version, to: &Version) {
        if from == to {
            return;
        }
        self.digests.retain(|(component, _), _| !components.contains(component));
        self.urls.retain(|(component, _), url| {
            let is_usable = !components.contains(component) || url.contains(&from.to_string());
            if components.contains(component) {
                *url = url.replace(&from.to_string(), &to.to_string());
            }
            is_usable
        });
    }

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

impl Proxy {
    /// The proxy that a request would go through. `no_proxy` is read as Go reads it.
    pub fn for_url(&self, url: &url::Url, no_proxy: &str) -> Option<&str> {
        let (host, port) = (url.host_str()?.trim_matches(['[', ']']), url.port_or_known_default()?);
        let ip = host.parse::<IpAddr>().ok();
        let is_direct = host == "localhost"
            || ip.is_some_and(|ip| ip.is_loopback())
            || no_proxy.split(',').map(str::trim).any(|entry| match entry.parse::<ipnet::IpNet>() {
                Ok(net) => ip.is_some_and(|ip| net.contains(&ip)),
                Err(_) => {
                    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).to_lowercase();
                    let parent = name.trim_start_matches(['*', '.']);
                    entry == "*"
                        || host == name
                        || (!parent.is_empty() && host.ends_with(&format!(".{parent}")))
                }
            });
        if url.scheme() == "http" { &self.http } else { &self.https }.as_deref().filter(|_| !is_direct)
    }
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
