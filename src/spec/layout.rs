//! The spec's hosts with everything that only the hosts themselves can tell.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Arch, Roles};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// In inventory order. A host whose address could not be learnt is left out.
    pub nodes: Vec<Node>,
    /// The name or address at which nodes reach the API.
    pub endpoint_host: String,
    pub endpoint_port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// The inventory's name for it.
    pub host: String,
    /// Kubernetes' name for it.
    pub name: String,
    pub roles: Roles,
    /// What its services bind to and advertise; never the VIP.
    pub ip: IpAddr,
    /// What its peers dial.
    pub access_ip: IpAddr,
    /// The interface and subnet that hold `ip`, if the host answered and has that address.
    pub interface: Option<String>,
    pub subnet: Option<IpNet>,
    /// The inventory's choice, else the interface in the VIP's subnet, else `interface`.
    pub vip_interface: Option<String>,
    pub arch: Arch,
}

impl Layout {
    pub fn node(&self, host: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.host == host)
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.roles.control_plane)
    }

    pub fn etcd_members(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.roles.etcd)
    }

    /// `host:port`.
    pub fn endpoint(&self) -> String {
        format!("{}:{}", self.endpoint_host, self.endpoint_port)
    }
}
