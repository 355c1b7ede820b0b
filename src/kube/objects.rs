//! The few fields of Kubernetes' objects that we read, lenient across versions.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::spec::Taint;

/// On control planes, as a label and as a taint.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
/// An annotation on a node where DNS and a Service have been seen to work from a pod.
pub const VERIFIED: &str = "keelwright/verified";
/// A taint that keeps ordinary pods off a new node until then.
pub const UNVERIFIED: &str = "keelwright/unverified";

/// An annotation on a node that we have cordoned, and have yet to uncordon.
pub const CORDONED: &str = "keelwright/cordoned";
/// The namespace and selector of its pods.
pub const COREDNS: (&str, &str) = ("kube-system", "k8s-app=kube-dns");

#[derive(Clone, Debug, Deserialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

fn is_ready(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.kind == "Ready" && condition.status == "True")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    /// Whole, so that writing them back loses no field.
    pub taints: Vec<Value>,
    pub unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub addresses: Vec<NodeAddress>,
    pub conditions: Vec<Condition>,
    pub node_info: NodeInfo,
    pub allocatable: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeInfo {
    pub kubelet_version: String,
    pub container_runtime_version: String,
    #[serde(rename = "machineID")]
    pub machine_id: String,
    #[serde(rename = "systemUUID")]
    pub system_uuid: String,
    #[serde(rename = "bootID")]
    pub boot_id: String,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.status.addresses.iter().filter(|a| a.kind == "InternalIP").find_map(|a| a.address.parse().ok())
    }

    pub fn is_ready(&self) -> bool {
        is_ready(&self.status.conditions)
    }

    /// The cluster has stopped hearing from its kubelet.
    pub fn is_silent(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.kind == "Ready" && condition.status == "Unknown")
    }

    /// The kubelet's own reason for not being Ready.
    pub fn complaint(&self) -> String {
        let ready = self.status.conditions.iter().find(|condition| condition.kind == "Ready");
        ready.map(|condition| condition.message.clone()).unwrap_or_default()
    }

    pub fn is_control_plane(&self) -> bool {
        self.metadata.labels.contains_key(CONTROL_PLANE)
    }

    pub fn is_verified(&self) -> bool {
        self.metadata.annotations.contains_key(VERIFIED)
    }

    pub fn is_cordoned_by_us(&self) -> bool {
        self.metadata.annotations.contains_key(CORDONED)
    }

    pub fn taints(&self) -> Vec<Taint> {
        self.spec.taints.iter().filter_map(|taint| Taint::deserialize(taint).ok()).collect()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint["key"] == key)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub image: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    /// Why kubelet refused the pod.
    pub message: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    pub ready: bool,
    pub restart_count: u32,
    /// One of `waiting`, `running` and `terminated`, with its details.
    pub state: Value,
    pub last_state: Value,
}

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && is_ready(&self.status.conditions)
    }

    /// By its node's clock.
    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self.status.conditions.iter().find(|condition| condition.kind == "Ready");
        ready.filter(|_| self.is_ready())?.last_transition_time
    }

    /// It is the API's copy of a pod that a node runs from a file.
    pub fn is_static(&self) -> bool {
        self.metadata.annotations.contains_key("kubernetes.io/config.mirror")
    }

    pub fn daemon_set(&self) -> Option<&str> {
        let owner = self.metadata.owner_references.iter().find(|owner| owner.kind == "DaemonSet");
        owner.map(|owner| owner.name.as_str())
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }
}

/// The items of a JSON list, and none if it is absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Those of a pod's first container that have a value of their own.
pub fn pod_variables(pod: &Value) -> BTreeMap<String, String> {
    let pair = |it: &Value| Some((it["name"].as_str()?.to_owned(), it["value"].as_str()?.to_owned()));
    items(&pod["spec"]["containers"][0]["env"])
        .filter_map(pair)
        .filter(|(_, value)| !value.is_empty())
        .collect()
}
