//! What stands in front of the API servers.

use std::net::IpAddr;

use semver::Version;

use crate::secret::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointMode {
    /// One control plane's own address.
    Direct,
    /// HAProxy on every control plane, behind a VIP that keepalived moves.
    Haproxy,
    KubeVip,
    /// A load balancer that the operator runs.
    External,
    /// A proxy on every node's loopback address.
    Localhost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub mode: EndpointMode,
    /// The VIP, or the external load balancer's address.
    pub address: Option<IpAddr>,
    /// The name that nodes and kubectl use instead of `address`.
    pub name: Option<String>,
    /// In `Localhost` mode this is never the API server's own port, as the proxy runs beside it.
    pub port: u16,
    /// Whether `name` goes into a marked block of every node's `/etc/hosts`.
    pub write_hosts_file: bool,
    /// Replaces the VRRP router id that is derived from the VIP.
    pub router_id: Option<u8>,
    /// Used when kube-vip holds the VIP, announces Services, or both.
    pub kube_vip: KubeVip,
    /// What that is in `KubeVip` mode, for a cluster that runs so although the inventory no longer says it.
    pub(super) kube_vip_for_api: KubeVip,
}

impl Endpoint {
    /// The address, where it is one that we move between control planes.
    pub fn vip(&self) -> Option<IpAddr> {
        self.address.filter(|_| matches!(self.mode, EndpointMode::Haproxy | EndpointMode::KubeVip))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KubeVip {
    pub version: Version,
    /// Replaces the repository part of the image name.
    pub image_repo: Option<String>,
    /// ARP is used where this is `None`.
    pub bgp: Option<Bgp>,
    /// Announce the addresses of LoadBalancer Services.
    pub services: bool,
    pub services_interface: Option<String>,
    /// The forwarding method, where kube-vip also balances API traffic.
    pub balance: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bgp {
    pub local_as: u32,
    pub peers: Vec<BgpPeer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BgpPeer {
    pub address: IpAddr,
    pub asn: u32,
    pub password: Option<Secret>,
    pub multihop: bool,
}
