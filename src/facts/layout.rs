//! Works out each host's node name, address and interface.

use std::net::IpAddr;

use super::{HostFacts, Live};
use crate::spec::{EndpointMode, Host, Layout, Node, Spec};

pub(super) fn resolve<'a>(
    spec: &Spec,
    facts: impl Fn(&str) -> Option<&'a HostFacts>,
    live: Option<&Live>,
) -> Layout {
    let nodes: Vec<Node> =
        spec.hosts.iter().filter_map(|host| node(spec, host, facts(&host.name), live)).collect();
    let (planned, own_port) = (planned_endpoint(spec, &nodes), spec.control_plane.api_port);
    let (endpoint_host, endpoint_port) = match live {
        None => planned,
        // A cluster made without an endpoint is reached at its one control plane. So is another's whose
        // nodes have proxies: a new node's starts only with its kubelet, and the endpoint is any one host.
        Some(live) => {
            live.endpoint().filter(|_| live.ours || !live.uses_node_proxies()).unwrap_or_else(|| {
                let only = nodes.iter().find(|node| live.healthy.contains(&node.host));
                only.map_or(planned, |node| (node.access_ip.to_string(), own_port))
            })
        }
    };
    Layout { nodes, endpoint_host, endpoint_port }
}

/// The host and port that a new cluster would get.
pub(super) fn planned_endpoint(spec: &Spec, nodes: &[Node]) -> (String, u16) {
    let first = nodes.iter().find(|node| node.roles.control_plane);
    let (address, port) = match spec.endpoint.mode {
        EndpointMode::Direct => (first.map(|node| node.access_ip), spec.control_plane.api_port),
        EndpointMode::Localhost => (Some(IpAddr::from([127, 0, 0, 1])), spec.endpoint.port),
        _ => (spec.endpoint.address, spec.endpoint.port),
    };
    let name = spec.endpoint.name.clone().filter(|_| spec.endpoint.mode != EndpointMode::Localhost);
    (name.or(address.map(|address| address.to_string())).unwrap_or_default(), port)
}

fn node(spec: &Spec, host: &Host, facts: Option<&HostFacts>, live: Option<&Live>) -> Option<Node> {
    let nodes = live.map_or(&[][..], |live| &live.nodes);
    let ssh_ip = host.access.address.parse().ok();
    // Machines behind NAT can share an address, so a joined host must also have the node's machine id.
    let is_this_host = |node: &&crate::kube::Node| match (node.ip(), facts) {
        (Some(ip), Some(facts)) => {
            facts.has_address(ip)
                && (host.ip == Some(ip) || !facts.kube.touched() || same_machine(node, facts))
        }
        (Some(ip), None) => [host.ip, ssh_ip].contains(&Some(ip)),
        // A node has no address until its cloud controller has seen it.
        (None, Some(facts)) => {
            facts.kube.touched()
                && !facts.machine_id.is_empty()
                && node.status.node_info.machine_id == facts.machine_id
        }
        (None, None) => false,
    };
    let by_address = nodes.iter().find(is_this_host);
    let own_name = host.node_name.clone().or(facts.map(|facts| facts.hostname.to_lowercase()));
    let name =
        by_address.map(|node| node.name().to_owned()).or(own_name).unwrap_or_else(|| host.name.clone());
    let joined_ip = by_address.or(nodes.iter().find(|node| facts.is_none() && node.name() == name));
    let joined_ip = joined_ip.and_then(|node| node.ip()).filter(|ip| Some(*ip) != spec.endpoint.vip());
    let ip = joined_ip.or(host.ip).or_else(|| own_address(spec, facts?, ssh_ip)).or(ssh_ip)?;

    let addresses = facts.map_or(&[][..], |facts| &facts.addresses);
    let holder = addresses.iter().find(|(_, net)| net.addr() == ip);
    let vip = spec.endpoint.vip();
    let beside_vip =
        addresses.iter().find(|(_, net)| vip.is_some_and(|vip| net.addr() != vip && net.contains(&vip)));
    Some(Node {
        host: host.name.clone(),
        name,
        roles: host.roles,
        ip,
        access_ip: host.access_ip.unwrap_or(ip),
        interface: holder.map(|(interface, _)| interface.clone()),
        subnet: holder.map(|(_, net)| net.trunc()),
        vip_interface: host
            .vip_interface
            .clone()
            .or(beside_vip.or(holder).map(|(interface, _)| interface.clone())),
        arch: facts.and_then(HostFacts::arch).unwrap_or_default(),
    })
}

fn same_machine(node: &crate::kube::Node, facts: &HostFacts) -> bool {
    let id = &node.status.node_info.machine_id;
    id.is_empty() || *id == facts.machine_id
}

/// The default route's address, as Kubespray takes it; on a host without one, the address that we
/// log in at. Never an address that moves between hosts.
fn own_address(spec: &Spec, facts: &HostFacts, ssh_ip: Option<IpAddr>) -> Option<IpAddr> {
    let moves = |ip: IpAddr| {
        Some(ip) == spec.endpoint.vip()
            || spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges).any(|range| range.contains(ip))
    };
    let own = || facts.addresses.iter().filter(|(_, net)| !moves(net.addr()));
    let routed = facts.default_route.as_ref().and_then(|route| {
        let source = own().find(|(_, net)| Some(net.addr()) == route.source);
        source.or_else(|| own().find(|(interface, _)| *interface == route.interface))
    });
    routed
        .or_else(|| own().find(|(_, net)| Some(net.addr()) == ssh_ip))
        .or_else(|| own().next())
        .map(|(_, net)| net.addr())
}
