//! What stands in front of the API servers.

use std::collections::BTreeMap;
use std::net::IpAddr;

use semver::Version;
use serde::{Deserialize, Serialize};

use super::Roles;
use crate::secret::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    /// Workers have a proxy on their loopback address at this port, the API server's, whatever the mode.
    pub worker_proxy_port: Option<u16>,
    /// While the endpoint moves: the other one, which answers too.
    pub second: Option<ServedEndpoint>,
    /// Used when kube-vip holds the VIP, announces Services, or both.
    pub kube_vip: KubeVip,
    /// What that is in `KubeVip` mode, for a cluster that runs so although the inventory no longer says it.
    pub(super) kube_vip_for_api: KubeVip,
}

impl Endpoint {
    /// The address, where it is one that we move between control planes.
    pub fn vip(&self) -> Option<IpAddr> {
        self.address.filter(|_| self.mode.has_vip())
    }

    /// The ports of HAProxy on such a host, each with whether other hosts call it.
    pub fn haproxy_ports(&self, roles: Roles) -> BTreeMap<u16, bool> {
        let mut ports = BTreeMap::new();
        let second = self.second.iter().map(|second| (second.mode, second.port));
        for (mode, port) in second.chain([(self.mode, self.port)]) {
            if mode == EndpointMode::Haproxy && roles.control_plane {
                ports.insert(port, true);
            } else if mode == EndpointMode::Localhost && (roles.control_plane || roles.worker) {
                ports.entry(port).or_insert(false);
            }
        }
        if let Some(port) = self.worker_proxy_port.filter(|_| roles.worker && !roles.control_plane) {
            ports.insert(port, false);
        }
        ports
    }

    /// The VIPs that keepalived moves, each with its router id.
    pub fn keepalived_vips(&self) -> Vec<(IpAddr, u8)> {
        let second = self.second.iter().map(|second| (second.mode, second.address, second.router_id));
        let mut vips = Vec::new();
        for (mode, address, id) in [(self.mode, self.address, self.router_id)].into_iter().chain(second) {
            if let (EndpointMode::Haproxy, Some(vip)) = (mode, address) {
                vips.push((vip, id.unwrap_or_else(|| router_id(vip))));
            }
        }
        vips.dedup_by_key(|(vip, _)| *vip);
        vips
    }
}

/// Two clusters on one subnet have different VIPs, and so different ids.
pub fn router_id(vip: IpAddr) -> u8 {
    let last = match vip {
        IpAddr::V4(vip) => vip.octets()[3],
        IpAddr::V6(vip) => vip.octets()[15],
    };
    if last == 0 { 255 } else { last }
}

/// Where nodes reach the API, and what answers there. The cluster's record holds two during a move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServedEndpoint {
    pub mode: EndpointMode,
    pub address: Option<IpAddr>,
    /// The name or address that kubeconfigs have.
    pub host: String,
    pub port: u16,
    pub router_id: Option<u8>,
}

impl ServedEndpoint {
    pub fn url(&self) -> String {
        format!("https://{}:{}", self.host, self.port)
    }

    pub fn name(&self) -> Option<&str> {
        Some(self.host.as_str()).filter(|host| host.parse::<IpAddr>().is_err())
    }

    pub fn vip(&self) -> Option<IpAddr> {
        self.address.filter(|_| self.mode.has_vip())
    }

    /// The router id plays no part.
    pub fn is_same(&self, other: &Self) -> bool {
        *self == Self { router_id: self.router_id, ..other.clone() }
    }
}

impl std::fmt::Display for ServedEndpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let address = self.address.filter(|_| self.name().is_some());
        let at = address.map(|address| format!(" at {address}")).unwrap_or_default();
        write!(f, "{}:{} ({}{at})", self.host, self.port, self.mode.word())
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
    /// Laid over the environment variables that we give it.
    pub environment: BTreeMap<String, String>,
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
