//! The pod network, the service load balancer and the other built-in add-ons.

use std::net::IpAddr;

use ipnet::IpNet;
use semver::Version;
use serde_json::{Map, Value};

use super::{BgpPeer, Setting, setting};

/// The job that an add-on does. A cluster has at most one for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    PodNetwork,
    ServiceLb,
    NodeLocalDns,
    MetricsServer,
    CertManager,
    LocalPath,
    GatewayApi,
}

impl Part {
    pub const ALL: [Self; 7] = [
        Self::PodNetwork,
        Self::ServiceLb,
        Self::NodeLocalDns,
        Self::MetricsServer,
        Self::CertManager,
        Self::LocalPath,
        Self::GatewayApi,
    ];
    /// As `keelwright_unmanaged_addons` and the label on their objects spell them.
    pub const NAMES: &[&str] = &[
        "pod-network",
        "load-balancer",
        "node-local-dns",
        "metrics-server",
        "cert-manager",
        "local-path-provisioner",
        "gateway-api",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// The setting that asks for it.
    pub fn setting(self) -> &'static Setting {
        match self {
            Self::PodNetwork => setting::KUBE_NETWORK_PLUGIN,
            Self::ServiceLb => setting::KUBERNETES_LOADBALANCER,
            Self::NodeLocalDns => setting::ENABLE_NODELOCALDNS,
            Self::MetricsServer => setting::METRICS_SERVER_ENABLED,
            Self::CertManager => setting::CERT_MANAGER_ENABLED,
            Self::LocalPath => setting::LOCAL_PATH_PROVISIONER_ENABLED,
            Self::GatewayApi => setting::GATEWAY_API_ENABLED,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodNetwork {
    Calico(Calico),
    Flannel(Flannel),
    Cilium(Cilium),
    /// `cni`: the operator has put a configuration on the hosts.
    Own,
    /// One that the operator installs after us, such as kube-router.
    Later(String),
}

impl PodNetwork {
    /// As `kube_network_plugin` spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Calico(_) => "calico",
            Self::Flannel(_) => "flannel",
            Self::Cilium(_) => "cilium",
            Self::Own => "cni",
            Self::Later(name) => name,
        }
    }

    pub fn calico(&self) -> Option<&Calico> {
        if let Self::Calico(calico) = self { Some(calico) } else { None }
    }

    pub fn flannel(&self) -> Option<&Flannel> {
        if let Self::Flannel(flannel) = self { Some(flannel) } else { None }
    }

    pub fn cilium(&self) -> Option<&Cilium> {
        if let Self::Cilium(cilium) = self { Some(cilium) } else { None }
    }

    /// Of one that is fixed at install, and changed by `upgrade`.
    pub fn fixed_version(&mut self) -> Option<&mut Version> {
        match self {
            Self::Calico(Calico { version, .. }) | Self::Flannel(Flannel { version, .. }) => Some(version),
            _ => None,
        }
    }

    /// Every node then needs a client certificate for etcd.
    pub fn uses_etcd(&self) -> bool {
        self.calico().is_some_and(|calico| calico.etcd_datastore)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flannel {
    pub version: Version,
    pub interface: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cilium {
    pub version: Version,
    /// The chart's values that the inventory sets, `cilium_extra_values` among them.
    pub values: super::Values,
}

/// Those that are switched on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addons {
    pub node_local_dns: Option<NodeLocalDns>,
    pub metrics_server: Option<MetricsServer>,
    pub cert_manager: Option<CertManager>,
    pub local_path: Option<LocalPath>,
    pub gateway_api: Option<GatewayApi>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeLocalDns {
    /// These two come from a running cluster: the address of CoreDNS's Service, and whether it has our cache.
    pub upstream: Option<std::net::IpAddr>,
    pub is_running: bool,
    pub version: Version,
    pub address: IpAddr,
    pub health_port: u16,
    pub metrics_port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetricsServer {
    pub version: Version,
    /// Unset, it follows from whether kubelets have certificates from the cluster's CA.
    pub insecure_tls: Option<bool>,
    pub resolution: String,
    pub address_types: String,
    pub replicas: u32,
    pub node_selector: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CertManager {
    pub version: Version,
    pub controller_args: Vec<String>,
    pub node_selector: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LocalPath {
    pub version: Version,
    pub root: String,
    pub storage_class: String,
    pub is_default: bool,
    pub reclaim_policy: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GatewayApi {
    pub version: Version,
    /// `standard` or `experimental`.
    pub channel: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Calico {
    pub version: Version,
    /// IP-in-IP with BGP where false.
    pub vxlan: bool,
    /// `Always`, `CrossSubnet` or `Never`.
    pub encapsulation: String,
    /// Replaces detection by the node's own address.
    pub ip_auto_method: Option<String>,
    pub mtu: Option<u32>,
    /// `calico_datastore: etcd`, for which every node needs an etcd client certificate.
    pub etcd_datastore: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceLb {
    None,
    /// kube-vip announces the addresses that its cloud provider allocates.
    KubeVip(KubeVipProvider),
    MetalLb(MetalLb),
}

impl ServiceLb {
    pub fn pools(&self) -> &[Pool] {
        match self {
            Self::None => &[],
            Self::KubeVip(KubeVipProvider { pools, .. }) | Self::MetalLb(MetalLb { pools, .. }) => pools,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KubeVipProvider {
    pub version: Version,
    pub pools: Vec<Pool>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetalLb {
    pub version: Version,
    pub pools: Vec<Pool>,
    pub peers: Vec<MetalLbPeer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    /// For kube-vip, a namespace or `global`; for MetalLB, the pool's name.
    pub name: String,
    /// For kube-vip, all of one kind.
    pub ranges: Vec<AddressRange>,
    /// MetalLB: announced by ARP.
    pub layer2: bool,
    /// MetalLB: announced over BGP, instead or as well.
    pub bgp: bool,
    /// MetalLB: the peers that are told of it, where that is not all of them.
    pub only_to: Vec<String>,
    /// MetalLB: given to Services that ask for no pool.
    pub auto_assign: bool,
    /// MetalLB: addresses that end in .0 or .255 are skipped.
    pub avoid_buggy_ips: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressRange {
    Cidr(IpNet),
    Span(IpAddr, IpAddr),
}

impl AddressRange {
    pub fn first(&self) -> IpAddr {
        match self {
            Self::Cidr(net) => net.network(),
            Self::Span(first, _) => *first,
        }
    }

    pub fn last(&self) -> IpAddr {
        match self {
            Self::Cidr(net) => net.broadcast(),
            Self::Span(_, last) => *last,
        }
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        (self.first()..=self.last()).contains(&address)
    }
}

impl std::fmt::Display for AddressRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cidr(net) => write!(f, "{net}"),
            Self::Span(first, last) => write!(f, "{first}-{last}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MetalLbPeer {
    pub name: String,
    pub local_as: u32,
    pub port: Option<u16>,
    pub peer: BgpPeer,
}
