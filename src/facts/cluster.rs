//! Whether a cluster exists, and what it says about itself.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::host::version_in;
use crate::kube::etcd::{Etcd, Member};
use crate::kube::{self, Kube};
use crate::spec::{PodNetwork, Spec};

#[derive(Clone, Debug)]
pub enum Cluster {
    /// No host that answered shows a cluster that ever worked.
    Absent,
    /// These hosts show one, but no API server answers.
    Down {
        witnesses: Vec<String>,
        why: String,
    },
    /// The control planes run different clusters: their hosts, by CA.
    Split(Vec<Vec<String>>),
    Live(Box<Live>),
}

#[derive(Clone, Debug)]
pub struct Live {
    /// Control planes whose own API server is ready.
    pub healthy: Vec<String>,
    pub ca_pem: String,
    pub ca_hash: String,
    /// We built it, and so may change its members and add-ons.
    pub ours: bool,
    /// Absent if we did not build it, or if our `kubeadm init` did not finish.
    pub record: Option<Record>,
    /// kubeadm's `ClusterConfiguration`.
    pub config: Value,
    /// The data of kube-system's ConfigMaps `coredns`, `kube-proxy` and `kubelet-config`.
    pub config_maps: BTreeMap<String, BTreeMap<String, String>>,
    pub nodes: Vec<kube::Node>,
    /// Or why they could not be listed.
    pub etcd: Result<Vec<Member>, String>,
    pub peers: super::Peers,
}

/// The install-only choices that kubeadm does not remember, kept in the ConfigMap `keelwright`.
/// Its presence says that we built the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// Values by setting, in the form that an inventory would give them.
    pub settings: BTreeMap<String, Value>,
}

impl Record {
    pub const NAME: &str = "keelwright";
    pub const KEY: &str = "cluster.json";
    pub const FORMAT: u32 = 1;

    pub fn of(spec: &Spec) -> Self {
        let plugin = match &spec.pod_network {
            PodNetwork::Calico(_) => "calico",
            PodNetwork::Flannel { .. } => "flannel",
            PodNetwork::Own => "cni",
            PodNetwork::Later(name) => name,
        };
        let settings = [
            ("keelwright_endpoint_mode", spec.endpoint.mode.word().into()),
            ("endpoint_address", spec.endpoint.address.map(|address| address.to_string()).into()),
            ("kube_apiserver_port", spec.control_plane.api_port.into()),
            ("kube_network_plugin", plugin.into()),
            ("kube_network_node_prefix", spec.network.node_prefix.into()),
            ("kube_proxy_mode", spec.kube_proxy.mode.clone().into()),
            ("kube_proxy_remove", (!spec.kube_proxy.enabled).into()),
            ("kube_encrypt_secret_data", spec.control_plane.encryption.is_some().into()),
            ("etcd_data_dir", spec.etcd.data_dir.clone().into()),
            ("containerd_storage_dir", spec.runtime.storage_dir.clone().into()),
        ];
        Self {
            format: Self::FORMAT,
            settings: settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        }
    }
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: kube::Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Live {
    /// `kube` holds only control planes with this CA.
    pub(super) async fn read(
        kube: &Kube,
        etcd: &Etcd,
        healthy: Vec<String>,
        witness: &super::KubeFacts,
    ) -> Result<Self, String> {
        let names =
            ["-n", "kube-system", "configmap", "kubeadm-config", "kubelet-config", "kube-proxy", "coredns"];
        let names = [&names[..], &[Record::NAME]].concat();
        let (maps, nodes, members) =
            tokio::join!(kube.list::<ConfigMap>(&names), kube.nodes(), etcd.members());
        let mut config_maps: BTreeMap<_, _> = maps
            .map_err(|error| error.to_string())?
            .into_iter()
            .map(|map| (map.metadata.name, map.data))
            .collect();
        let mut take = |name: &str, key: &str| config_maps.remove(name).and_then(|mut data| data.remove(key));
        let config = take("kubeadm-config", "ClusterConfiguration")
            .and_then(|text| serde_yaml::from_str(&text).ok())
            .ok_or("the API answers, but kube-system has no readable ConfigMap kubeadm-config")?;
        let record: Option<Record> =
            take(Record::NAME, Record::KEY).and_then(|text| serde_json::from_str(&text).ok());
        Ok(Self {
            healthy,
            ca_pem: witness.ca_pem.clone(),
            ca_hash: witness.ca_hash().unwrap_or_default(),
            ours: record.is_some() || witness.init_unfinished || witness.built_by_us,
            record,
            config,
            config_maps,
            nodes: nodes.map_err(|error| error.to_string())?,
            etcd: members.map_err(|error| error.to_string()),
            peers: super::Peers::default(),
        })
    }

    /// A text in the `ClusterConfiguration`, by JSON pointer.
    pub fn setting(&self, pointer: &str) -> Option<&str> {
        self.config.pointer(pointer)?.as_str()
    }

    pub fn version(&self) -> Option<Version> {
        version_in(self.setting("/kubernetesVersion")?)
    }

    /// `None` for a cluster that was made without a `controlPlaneEndpoint`.
    pub fn endpoint(&self) -> Option<(String, u16)> {
        let endpoint = self.setting("/controlPlaneEndpoint").filter(|endpoint| !endpoint.is_empty())?;
        Some(match endpoint.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))) {
            Some((host, port)) => (host.to_owned(), port),
            None => (endpoint.to_owned(), 6443),
        })
    }

    /// Every node reaches the API through a proxy on its own loopback address.
    pub fn uses_node_proxies(&self) -> bool {
        self.node_proxy().is_some()
    }

    /// The URL of that proxy.
    pub fn node_proxy(&self) -> Option<String> {
        let kubeconfig = self.config_maps.get("kube-proxy").and_then(|data| data.get("kubeconfig.conf"));
        let of_kube_proxy =
            kubeconfig.and_then(|text| text.lines().find_map(|line| line.trim().strip_prefix("server: ")));
        // A control plane's kubelet may use its own API server in any cluster, but a worker's cannot.
        let worker = self.peers.worker.as_ref().filter(|peer| peer.api_flags.is_empty());
        let of_kubelet = worker.and_then(|peer| peer.kubelet_server.as_deref());
        let is_own =
            |url: &&str| ["https://127.0.0.1:", "https://localhost:"].iter().any(|own| url.starts_with(own));
        of_kubelet.into_iter().chain(of_kube_proxy).find(is_own).map(str::to_owned)
    }

    /// Where the certificates are, if not in kubeadm's usual folder.
    pub fn certificate_folder(&self) -> Option<&str> {
        self.setting("/certificatesDir")
            .filter(|folder| folder.trim_end_matches('/') != "/etc/kubernetes/pki")
    }

    pub fn node(&self, name: &str) -> Option<&kube::Node> {
        self.nodes.iter().find(|node| node.name() == name)
    }

    pub fn etcd_members(&self) -> &[Member] {
        self.etcd.as_deref().unwrap_or_default()
    }

    /// It has been seen to work, so it may be carrying real load.
    pub fn in_service(&self) -> bool {
        !self.ours || self.nodes.iter().any(kube::Node::is_verified)
    }
}
