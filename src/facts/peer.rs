//! How the nodes of a cluster that we did not build are set up, so that a new one can be like them.

use std::collections::BTreeMap;

use base64::Engine;
use semver::Version;
use serde_json::{Map, Value};

use super::{Standing, Survey};
use crate::render::File;
use crate::spec::Host;
use crate::ssh::{Link, script};

#[derive(Clone, Default)]
pub struct Peer {
    pub host: String,
    /// Absent if the node has another runtime.
    pub containerd: Option<Version>,
    pub runc: Option<Version>,
    /// All of `/etc/containerd`.
    pub runtime_files: Vec<File>,
    /// containerd's proxy variables, by their names in lower case.
    pub environment: BTreeMap<String, String>,
    /// Names without dashes.
    pub kubelet_flags: BTreeMap<String, String>,
    pub kubelet_config: Map<String, Value>,
    pub kubelet_server: Option<String>,
    /// The static pod through which it reaches the API servers, and that pod's configuration.
    pub proxy_files: Vec<File>,
    pub kube_vip: Option<File>,
    /// Names without dashes.
    pub api_flags: Vec<String>,
}

/// The files hold passwords.
impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Peer({})", self.host)
    }
}

/// Both are absent on a cluster of ours, where the inventory decides.
#[derive(Clone, Debug, Default)]
pub struct Peers {
    /// A control plane stands in where no worker answers.
    pub worker: Option<Peer>,
    pub control_plane: Option<Peer>,
}

impl Peers {
    pub(super) async fn read(survey: &Survey, link: impl Fn(&Host) -> Link) -> Self {
        let Some(live) = survey.live().filter(|live| !live.ours) else { return Self::default() };
        let first_of = |control_plane: bool| {
            let is_healthy = |host: &Host| {
                survey.node_of(&host.name).is_some_and(|node| node.is_ready())
                    || live.healthy.contains(&host.name)
            };
            // A worker that is NotReady just now is still more like a new one than a control plane is.
            let is_model = |host: &&Host| {
                host.roles.control_plane == control_plane
                    && survey.standing(&host.name) == Standing::Member
                    && (is_healthy(host) || survey.facts[&host.name].active.contains("kubelet"))
            };
            // A node that we added is only a copy, and the order of the hosts must not matter.
            let host = survey.spec.nodes().filter(is_model).min_by_key(|host| {
                (!is_healthy(host), !survey.facts[&host.name].owned.is_empty(), &host.name)
            });
            let host = host.map(|host| (host, link(host)));
            async move {
                let (host, link) = host?;
                let output = link.run(script!("peer.sh")).await.ok()?;
                Peer::parse(survey, &host.name, output.stdout.strip_suffix("complete\n")?)
            }
        };
        let (worker, control_plane) = tokio::join!(first_of(false), first_of(true));
        Self { worker: worker.or_else(|| control_plane.clone()), control_plane }
    }

    pub fn of(&self, host: &Host) -> Option<&Peer> {
        if host.roles.control_plane { self.control_plane.as_ref() } else { self.worker.as_ref() }
    }
}

impl Peer {
    fn parse(survey: &Survey, host: &str, output: &str) -> Option<Self> {
        let facts = survey.facts.get(host)?;
        let runtime =
            survey.node_of(host).map_or("", |node| &node.status.node_info.container_runtime_version);
        let mut peer = Self {
            host: host.to_owned(),
            containerd: runtime.strip_prefix("containerd://").and_then(super::version_in),
            runc: facts.versions.get("runc").cloned(),
            kubelet_server: facts.kube.kubelet_server.clone(),
            ..Self::default()
        };
        for line in output.lines() {
            let [kind, path, encoded] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
            // Whatever is not text is no setting.
            let Ok(text) = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(encoded).ok()?)
            else {
                continue;
            };
            let pairs = || {
                text.lines()
                    .filter(|line| !line.is_empty())
                    .map(|line| line.split_once('=').unwrap_or((line, "true")))
            };
            match kind {
                "kubelet-flags" => {
                    peer.kubelet_flags = pairs()
                        .map(|(name, value)| (name.trim_start_matches('-').to_owned(), value.to_owned()))
                        .collect();
                }
                "environment" => {
                    peer.environment =
                        pairs().map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect()
                }
                "kubelet-config" => peer
                    .kubelet_config
                    .extend(serde_yaml::from_str::<Map<String, Value>>(&text).unwrap_or_default()),
                "runtime" => peer.runtime_files.push(File::new(path, text).private()),
                "proxy" => peer.proxy_files.push(File::new(path, text)),
                "kube-vip" => peer.kube_vip = Some(File::new(path, text).private()),
                "api-flags" => peer.api_flags = text.lines().map(str::to_owned).collect(),
                _ => {}
            }
        }
        Some(peer)
    }

    /// Whether a containerd of this version reads the peer's files: each reads older formats, and no newer.
    pub fn runtime_fits(&self, version: &Version) -> bool {
        self.containerd.as_ref().is_some_and(|own| (own.major, own.minor) <= (version.major, version.minor))
    }

    pub fn kube_vip_pod(&self) -> Option<Value> {
        serde_yaml::from_str(&self.kube_vip.as_ref()?.content).ok()
    }
}
