//! One machine of the cluster, and how to reach it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Setting, Timeouts};
use crate::finding::Place;
use crate::hash::HashMap;
use crate::secret::Secret;

#[derive(Clone, Debug, Default)]
pub struct Host {
    /// As the inventory spells it; every event and finding uses this name.
    pub name: String,
    /// `None` where the host's own name is to be used: viya's files, or a bare address.
    pub node_name: Option<String>,
    pub roles: Roles,
    pub access: Access,
    pub ip: Option<IpAddr>,
    pub access_ip: Option<IpAddr>,
    pub etcd_member_name: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// viya's shape of labels and taints, which can be matched only once the node's name is known.
    pub by_node_name: Vec<NodeNameRule>,
    /// Flag names without dashes.
    pub kubelet_args: BTreeMap<String, String>,
    /// Further fields of `KubeletConfiguration`, such as `maxPods`.
    pub kubelet_config: Map<String, Value>,
    pub kubelet_on_node_ip: bool,
    /// With `kubelet_systemd_hardening`: `kubelet_secure_addresses`, which may be empty.
    pub kubelet_allowed: Option<Vec<String>>,
    pub sysctls: Vec<(String, String)>,
    /// Laid over containerd's whole configuration.
    pub containerd_config: Map<String, Value>,
    /// The interface for the VIP, where the inventory names one.
    pub vip_interface: Option<String>,
    /// Where the host is first named.
    pub place: Option<Place>,
    /// Where this host's own settings are defined.
    pub places: HashMap<&'static Setting, Place>,
}

impl Host {
    pub fn is_node(&self) -> bool {
        self.roles.control_plane || self.roles.worker
    }

    /// Where `setting` is defined for this host, or else where the host is.
    pub fn place_of(&self, setting: &Setting) -> Option<Place> {
        self.places.get(setting).cloned().or_else(|| self.place.clone())
    }

    /// Labels and taints in both shapes, for the node as it is really named.
    pub fn labels_and_taints(&self, node_name: &str) -> (BTreeMap<String, String>, Vec<Taint>) {
        let (mut labels, mut taints) = (self.labels.clone(), self.taints.clone());
        for rule in self.by_node_name.iter().filter(|rule| rule.pattern.is_match(node_name)) {
            labels.extend(rule.labels.clone());
            taints.extend(rule.taints.iter().cloned());
        }
        (labels, taints)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub control_plane: bool,
    /// On a control plane, this lifts the control-plane taint.
    pub worker: bool,
    pub etcd: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access {
    /// What `ssh` is given: an address, a name, or an alias from the user's configuration.
    pub address: String,
    /// `ansible_connection: local`: the host is this machine.
    pub is_local: bool,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub password: Option<Secret>,
    pub become_password: Option<Secret>,
    /// `ansible_ssh_common_args` and `ansible_ssh_extra_args`, split into words.
    pub ssh_args: Vec<String>,
    /// Kubespray's `bastion` host.
    pub bastion: Option<Box<Access>>,
    /// `ansible_timeout`, in seconds.
    pub connect_timeout: Option<u64>,
    pub timeouts: Timeouts,
}

impl Access {
    /// `user@address:port`, without what is left to ssh.
    pub fn login(&self) -> String {
        if self.is_local {
            return "this machine".to_owned();
        }
        let user = self.user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{user}{}{port}", self.address)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: String,
}

#[derive(Clone, Debug)]
pub struct NodeNameRule {
    pub pattern: regex::Regex,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}
