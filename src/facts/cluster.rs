//! Whether a cluster exists, and what it says about itself.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::Record;
use super::host::version_in;
use crate::addons::PART_LABEL;
use crate::kube::etcd::{Etcd, Member};
use crate::kube::{self, Kube};
use crate::render::api_server::ENCRYPTION_DIR;
use crate::render::kubelet_requests;
use crate::spec::{Part, ServedEndpoint, setting};
use crate::ssh::Script;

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
    /// Absent if we did not build it, or if our `kubeadm init` did not finish. The error says why it
    /// cannot be read.
    pub record: Option<Result<Record, String>>,
    /// kubeadm's `ClusterConfiguration`.
    pub config: Value,
    /// The data of kube-system's ConfigMaps `coredns`, `kube-proxy` and `kubelet-config`, and of ours for kubelets.
    pub config_maps: BTreeMap<String, BTreeMap<String, String>>,
    /// The DaemonSets and Deployments of the add-ons that we installed.
    pub addons: Vec<Value>,
    /// The add-ons that the inventory asks for, and that somebody else has installed.
    pub others_addons: BTreeSet<Part>,
    /// Anybody may read `cluster-info`. Looked at only where the inventory forbids that.
    pub shows_cluster_info: bool,
    /// A default node selector would hold for `kube-system`. Looked at only where the inventory has one.
    pub confines_system_pods: bool,
    /// The address of CoreDNS's Service. Looked at only for a DNS cache.
    pub dns_address: Option<std::net::IpAddr>,
    /// The provider with which a cluster of ours encrypts Secrets.
    pub cipher: Option<String>,
    pub nodes: Vec<kube::Node>,
    /// Or why they could not be listed.
    pub etcd: Result<Vec<Member>, String>,
    pub peers: super::Peers,
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: kube::Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

/// Only the name of the first provider leaves the host, as the file holds the key.
async fn read_cipher(kube: &Kube) -> Option<String> {
    let ciphers = setting::KUBE_ENCRYPTION_ALGORITHM.kind.choices().join("|");
    let grep = Script::command(["grep", "-m1", "-owE", &ciphers, &format!("{ENCRYPTION_DIR}/config.yaml")]);
    kube.script(grep).await.ok()?.lines().next().map(str::to_owned)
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
        let names = [&names[..], &[Record::NAME, kubelet_requests::CONFIG_MAP]].concat();
        let workloads = ["daemonsets,deployments", "--all-namespaces", "-l", PART_LABEL];
        let (maps, nodes, addons, members) =
            tokio::join!(kube.list::<ConfigMap>(&names), kube.nodes(), kube.list(&workloads), etcd.members());
        let mut config_maps: BTreeMap<_, _> = maps
            .map_err(|error| error.to_string())?
            .into_iter()
            .map(|map| (map.metadata.name, map.data))
            .collect();
        let config: Value = config_maps
            .remove("kubeadm-config")
            .and_then(|data| serde_yaml::from_str(data.get("ClusterConfiguration")?).ok())
            .ok_or("the API answers, but kube-system has no readable ConfigMap kubeadm-config")?;
        let record = config_maps.remove(Record::NAME).map(|data| Record::parse(&data));
        let ours = record.is_some() || witness.init_unfinished || witness.built_by_us;
        let encrypts = ours && config.to_string().contains(ENCRYPTION_DIR);
        Ok(Self {
            healthy,
            ca_pem: witness.ca_pem.clone(),
            ca_hash: witness.ca_hash().unwrap_or_default(),
            ours,
            record,
            config,
            config_maps,
            addons: addons.map_err(|error| error.to_string())?,
            others_addons: BTreeSet::new(),
            shows_cluster_info: false,
            confines_system_pods: false,
            dns_address: None,
            cipher: if encrypts { read_cipher(kube).await } else { None },
            nodes: nodes.map_err(|error| error.to_string())?,
            etcd: members.map_err(|error| error.to_string()),
            peers: super::Peers::default(),
        })
    }

    /// A text in the `ClusterConfiguration`, by JSON pointer.
    pub fn setting(&self, pointer: &str) -> Option<&str> {
        self.config.pointer(pointer)?.as_str()
    }

    /// An extra flag of the API servers.
    pub fn api_flag(&self, name: &str) -> Option<&str> {
        kube::items(&self.config["apiServer"]["extraArgs"]).find(|flag| flag["name"] == name)?["value"]
            .as_str()
    }

    pub fn workloads_of(&self, part: Part) -> impl Iterator<Item = &Value> {
        self.addons.iter().filter(move |workload| workload["metadata"]["labels"][PART_LABEL] == part.name())
    }

    pub fn version(&self) -> Option<Version> {
        version_in(self.setting("/kubernetesVersion")?)
    }

    /// The old endpoint and the new one, while a move is unfinished.
    pub fn endpoint_move(&self) -> Option<&[ServedEndpoint; 2]> {
        self.record.as_ref()?.as_ref().ok()?.endpoint_move.as_ref()
    }

    /// `None` for a cluster that was made without a `controlPlaneEndpoint`. The old one until a move has ended.
    pub fn endpoint(&self) -> Option<(String, u16)> {
        if let Some([old, _]) = self.endpoint_move() {
            return Some((old.host.clone(), old.port));
        }
        let endpoint = self.setting("/controlPlaneEndpoint").filter(|endpoint| !endpoint.is_empty())?;
        Some(match endpoint.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))) {
            Some((host, port)) => (host.to_owned(), port),
            None => (endpoint.to_owned(), 6443),
        })
    }

    pub fn kube_proxy_mode(&self) -> Option<String> {
        let config: Value =
            serde_yaml::from_str(self.config_maps.get("kube-proxy")?.get("config.conf")?).ok()?;
        Some(config["mode"].as_str().filter(|mode| !mode.is_empty()).unwrap_or("iptables").to_owned())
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
