//! The cluster as the inventory asks for it.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use semver::Version;
use serde_json::{Map, Value};

use super::{
    Addons, Endpoint, EndpointMode, Helm, Host, Manifest, MetalLb, Part, PodNetwork, Runtime, Security,
    ServiceLb, Setting, Supply, TimeService, Timeouts, setting,
};
use crate::finding::{Finding, Place};
use crate::hash::{HashMap, HashSet};

#[derive(Clone, Debug)]
pub struct Spec {
    /// kubeadm's `clusterName`, and the word typed to confirm destruction.
    pub name: String,
    pub version: Version,
    /// Members of the cluster's groups only, in inventory order.
    pub hosts: Vec<Host>,
    pub network: Network,
    pub endpoint: Endpoint,
    pub etcd: Etcd,
    pub control_plane: ControlPlane,
    pub kube_proxy: KubeProxy,
    pub pod_network: PodNetwork,
    pub service_lb: ServiceLb,
    pub addons: Addons,
    /// The add-ons whose objects are left alone. Hosts are prepared for them all the same.
    pub unmanaged: BTreeSet<Part>,
    pub helm: Helm,
    pub manifests: Vec<Manifest>,
    pub security: Security,
    pub time_service: Option<TimeService>,
    /// The names in any host's `additional_sysctl`.
    pub sysctl_names: BTreeSet<String>,
    pub runtime: Runtime,
    pub supply: Supply,
    pub firewall: FirewallPolicy,
    pub timeouts: Timeouts,
    pub ignore_preflight_errors: Vec<String>,
    /// Finding ids from `keelwright_waive`.
    pub waived: BTreeSet<String>,
    /// Cluster-wide settings that the user set.
    pub set: HashMap<&'static Setting, Given>,
    /// Settings whose value was refused with a finding, so that a default stands in for it here.
    pub refused: HashSet<&'static Setting>,
    /// Settings that are set, and ignored as they are waived as unsupported.
    pub ignored: Vec<&'static Setting>,
    /// The files are those of viya4-iac-k8s.
    pub viya: bool,
}

impl Spec {
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.roles.control_plane)
    }

    /// Hosts that run a kubelet.
    pub fn nodes(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.is_node())
    }

    pub fn etcd_hosts(&self) -> impl Iterator<Item = &Host> {
        self.hosts.iter().filter(|host| host.roles.etcd)
    }

    /// Whether kube-vip or MetalLB answer ARP for an address that kube-proxy also knows.
    pub fn announces_with_arp(&self) -> bool {
        let kube_vip = &self.endpoint.kube_vip;
        let runs = self.endpoint.mode == EndpointMode::KubeVip || kube_vip.services;
        (runs && kube_vip.bgp.is_none())
            || matches!(&self.service_lb, ServiceLb::MetalLb(MetalLb { pools, .. }) if pools.iter().any(|pool| pool.layer2))
    }

    /// The cache that pods ask for names, in the place of CoreDNS.
    pub fn dns_cache(&self) -> Option<std::net::IpAddr> {
        let cache = self.addons.node_local_dns.as_ref()?;
        (cache.is_running || !self.unmanaged.contains(&Part::NodeLocalDns)).then_some(cache.address)
    }

    pub fn place(&self, setting: &Setting) -> Option<Place> {
        self.set.get(setting)?.place.clone()
    }

    /// Where the setting that the finding blames is set.
    pub fn place_of(&self, finding: &Finding) -> Option<Place> {
        self.place(setting::named(finding.setting?)?)
    }

    pub fn is_set(&self, setting: &Setting) -> bool {
        self.set.contains_key(setting)
    }
}

#[derive(Clone, Debug)]
pub struct Given {
    /// `None` for a setting given with `-e k=v`.
    pub place: Option<Place>,
    /// What an install-only setting says, which other settings may override in the spec.
    pub fixed_value: Option<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub pods: IpNet,
    pub services: IpNet,
    pub node_prefix: u8,
    pub dns_domain: String,
    /// Where CoreDNS forwards to; empty means the nodes' own resolvers.
    pub upstream_dns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EtcdMode {
    /// Static pods that kubeadm runs on every control plane. `Roles::etcd` is then set on exactly those.
    Stacked,
    /// A systemd service on the hosts of the `etcd` group.
    Service,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Etcd {
    pub mode: EtcdMode,
    /// Of the downloaded release, in `Service` mode.
    pub version: Version,
    /// Replaces kubeadm's choice, in `Stacked` mode.
    pub image_tag: Option<String>,
    /// Set by an upgrade, for a release that Kubernetes' own registry may lack.
    pub image_repo: Option<String>,
    pub data_dir: String,
    /// Flag names without dashes.
    pub extra_args: BTreeMap<String, String>,
    pub snapshots: Option<SnapshotSchedule>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SnapshotSchedule {
    pub minutes: u32,
    pub kept: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControlPlane {
    pub api_port: u16,
    pub extra_sans: Vec<String>,
    pub apiserver_args: BTreeMap<String, String>,
    pub controller_manager_args: BTreeMap<String, String>,
    pub scheduler_args: BTreeMap<String, String>,
    pub apiserver_volumes: Vec<Volume>,
    pub controller_manager_volumes: Vec<Volume>,
    pub scheduler_volumes: Vec<Volume>,
    pub patches: Vec<Patch>,
    /// The provider that encrypts Secrets at rest: `secretbox`, `aescbc` or `aesgcm`.
    pub encryption: Option<String>,
    pub audit: Option<Audit>,
    /// The systemd calendar on which certificates are renewed.
    pub renew_certificates: Option<String>,
    pub coredns_image_tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub name: String,
    pub host_path: String,
    pub mount_path: String,
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    /// `kube-apiserver`, `etcd`, `kubeletconfiguration` and so on.
    pub target: String,
    /// `strategic`, `merge` or `json`.
    pub kind: String,
    pub body: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Audit {
    pub log_dir: String,
    /// In `log_dir`, or `-` for the API server's own output.
    pub log_file: String,
    pub max_age_days: u32,
    pub max_backups: u32,
    pub max_size_mb: u32,
    /// The policy's rules, where they replace ours.
    pub rules: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeProxy {
    pub enabled: bool,
    /// `iptables`, `ipvs` or `nftables`.
    pub mode: String,
    pub strict_arp: bool,
    pub conntrack_max_per_core: Option<u32>,
    /// Further fields of `KubeProxyConfiguration`.
    pub extra: Map<String, Value>,
}

/// What to do about an active firewalld or ufw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FirewallPolicy {
    #[default]
    Leave,
    Configure,
    Disable,
}
