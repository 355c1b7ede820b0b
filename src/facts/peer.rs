//! How the nodes of a cluster that we did not build are set up, so that a new one can be like them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use semver::Version;
use serde_json::{Map, Value};

use super::{HostFacts, Standing, Survey, encoded};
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
    /// Those of containerd's unit, by systemd's names.
    pub limits: BTreeMap<String, String>,
    /// `sysctl KEY=VALUE`, `module NAME` and `file PATH`.
    pub system: BTreeSet<String>,
    /// Those by which Kubespray has the host resolve the cluster's names.
    pub resolver_files: Vec<File>,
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
    /// [`Peer::system`] of each host that has yet to join.
    pub newcomers: BTreeMap<String, BTreeSet<String>>,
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
                Peer::read(survey, &host.name, &link).await.ok()
            }
        };
        let is_new = |host: &&Host| survey.facts.contains_key(&host.name) && !survey.is_member(&host.name);
        let newcomers = survey.spec.nodes().filter(is_new).map(|host| {
            let link = link(host);
            async move { Some((host.name.clone(), Peer::read(survey, &host.name, &link).await.ok()?.system)) }
        });
        let (worker, control_plane, newcomers) =
            tokio::join!(first_of(false), first_of(true), join_all(newcomers.collect::<Vec<_>>()));
        let newcomers = newcomers.into_iter().flatten().collect();
        Self { worker: worker.or_else(|| control_plane.clone()), control_plane, newcomers }
    }

    pub fn of(&self, host: &Host) -> Option<&Peer> {
        if host.roles.control_plane { self.control_plane.as_ref() } else { self.worker.as_ref() }
    }
}

impl Peer {
    pub async fn read(survey: &Survey, host: &str, link: &Link) -> Result<Self, String> {
        let (facts, items) = (&survey.facts[host], encoded::read(link, script!("peer.sh")).await?);
        let runtime =
            survey.node_of(host).map_or("", |node| &node.status.node_info.container_runtime_version);
        let mut peer = Self {
            host: host.to_owned(),
            containerd: runtime.strip_prefix("containerd://").and_then(super::version_in),
            runc: facts.versions.get("runc").cloned(),
            kubelet_server: facts.kube.kubelet_server.clone(),
            ..Self::default()
        };
        for item in items {
            let named = |rename: fn(&str) -> String| {
                item.pairs().map(|(name, value)| (rename(name), value.to_owned())).collect()
            };
            let file = || File::new(&item.name, &item.text);
            match item.kind.as_str() {
                "kubelet-flags" => peer.kubelet_flags = named(|name| name.trim_start_matches('-').to_owned()),
                "environment" => peer.environment = named(str::to_lowercase),
                "limits" => peer.limits = named(str::to_owned),
                "kubelet-config" => {
                    crate::spec::merge(
                        &mut peer.kubelet_config,
                        serde_yaml::from_str(&item.text).unwrap_or_default(),
                    );
                }
                "system" => peer.system = item.text.lines().map(crate::text::inert).collect(),
                "resolver" => peer.resolver_files.push(file()),
                "runtime" => peer.runtime_files.push(file().private()),
                "proxy" => peer.proxy_files.push(file()),
                "kube-vip" => peer.kube_vip = Some(file().private()),
                "api-flags" => peer.api_flags = item.text.lines().map(str::to_owned).collect(),
                _ => {}
            }
        }
        Ok(peer)
    }

    /// The sysctls that Kubespray sets for Kubernetes' sake beyond ours, as `KEY=VALUE`.
    pub fn network_sysctls(&self) -> impl Iterator<Item = &str> {
        let all = self.system.iter().filter_map(|line| line.strip_prefix("sysctl "));
        all.filter(|it| it.starts_with("net.ipv4.ip_local_reserved_ports=") || it.starts_with("net.bridge."))
    }

    /// The one that works on a host with these facts.
    pub fn resolver_file_for(&self, facts: &HostFacts) -> Option<&File> {
        let has_resolved = facts.active.contains("systemd-resolved");
        let is_plain = !has_resolved
            && !facts.active.contains("NetworkManager")
            && !facts.enabled.contains("resolvconf");
        self.resolver_files
            .iter()
            .find(|file| if file.path == "/etc/resolv.conf" { is_plain } else { has_resolved })
    }

    /// kubelet listens on this address alone.
    pub fn listens_on(&self, ip: std::net::IpAddr) -> bool {
        let field = self.kubelet_config.get("address").and_then(Value::as_str);
        self.kubelet_flags.get("address").map(String::as_str).or(field) == Some(&ip.to_string())
    }

    /// Whether a containerd of this version reads the peer's files: each reads older formats, and no newer.
    pub fn runtime_fits(&self, version: &Version) -> bool {
        self.containerd.as_ref().is_some_and(|own| (own.major, own.minor) <= (version.major, version.minor))
    }

    pub fn kube_vip_variables(&self) -> BTreeMap<String, String> {
        self.kube_vip_pod().as_ref().map(crate::kube::pod_variables).unwrap_or_default()
    }

    pub fn kube_vip_pod(&self) -> Option<Value> {
        serde_yaml::from_str(&self.kube_vip.as_ref()?.content).ok()
    }
}
