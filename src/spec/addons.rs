//! The pod network and the service load balancer.

use std::net::IpAddr;

use ipnet::IpNet;
use semver::Version;

use super::BgpPeer;

/// The add-ons whose objects are the operator's. Hosts are prepared for them all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unmanaged {
    pub pod_network: bool,
    pub service_lb: bool,
}

impl Unmanaged {
    /// As `keelwright_unmanaged_addons` spells them.
    pub const POD_NETWORK: &str = "pod-network";
    pub const SERVICE_LB: &str = "load-balancer";
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodNetwork {
    Calico(Calico),
    Flannel {
        version: Version,
        interface: Option<String>,
    },
    /// `cni`: the operator has put a configuration on the hosts.
    Own,
    /// One that the operator installs after us, such as Cilium.
    Later(String),
}

impl PodNetwork {
    /// As `kube_network_plugin` spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Calico(_) => "calico",
            Self::Flannel { .. } => "flannel",
            Self::Own => "cni",
            Self::Later(name) => name,
        }
    }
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
    KubeVip {
        provider_version: Version,
        pools: Vec<Pool>,
    },
    MetalLb {
        version: Version,
        pools: Vec<Pool>,
        peers: Vec<MetalLbPeer>,
    },
}

impl ServiceLb {
    pub fn pools(&self) -> &[Pool] {
        match self {
            Self::None => &[],
            Self::KubeVip { pools, .. } | Self::MetalLb { pools, .. } => pools,
        }
    }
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
