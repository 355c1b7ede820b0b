//! The one table of what a topology listens on. It drives the check for free ports, the probes from
//! host to host, and the firewall rules.

use crate::addons;
use crate::facts::probe::{Port, Protocol};
use crate::spec::{Roles, Spec};

/// Who must be able to reach a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// Only the host itself.
    Nobody,
    Nodes,
    ControlPlanes,
    EtcdClients,
    EtcdMembers,
    /// Every node talks to every other; a ring of them stands for all pairs.
    Neighbours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    pub port: Port,
    /// For people.
    pub purpose: &'static str,
    /// As `ss` shows it, cut to 15 characters; empty for a socket of the kernel's.
    pub process: &'static str,
    pub callers: Callers,
}

pub fn of(spec: &Spec, roles: Roles) -> Vec<Need> {
    use Callers::*;
    let need = |protocol, number, purpose, process, callers| Need {
        port: Port(protocol, number),
        purpose,
        process,
        callers,
    };
    let tcp = |number, purpose, process, callers| need(Protocol::Tcp, number, purpose, process, callers);
    let mut needs = Vec::new();
    if roles.etcd {
        needs.push(tcp(2379, "etcd", "etcd", EtcdClients));
        needs.push(tcp(2380, "etcd", "etcd", EtcdMembers));
    }
    if roles.control_plane {
        needs.push(tcp(spec.control_plane.api_port, "the API server", "kube-apiserver", Nodes));
        needs.push(tcp(10257, "the controller manager", "kube-controller", Nobody));
        needs.push(tcp(10259, "the scheduler", "kube-scheduler", Nobody));
    }
    for (port, is_public) in spec.endpoint.haproxy_ports(roles) {
        needs.push(match is_public {
            true => tcp(port, "the API's load balancer", "haproxy", Nodes),
            false => tcp(port, "the node's API proxy", "haproxy", Nobody),
        });
    }
    if !roles.control_plane && !roles.worker {
        return needs;
    }
    needs.push(tcp(10250, "kubelet", "kubelet", ControlPlanes));
    needs.push(tcp(10248, "kubelet", "kubelet", Nobody));
    if spec.kube_proxy.enabled {
        needs.push(tcp(10256, "kube-proxy", "kube-proxy", Nobody));
    }
    let mut ports: Vec<addons::Port> =
        addons::on_hosts(spec).flat_map(|(_, on_hosts)| on_hosts.ports).collect();
    // One that runs, and that the inventory does not describe as ours.
    if addons::pod_network(spec).is_none() && ["cilium", "flannel"].contains(&spec.pod_network.name()) {
        ports.push(addons::Port::tunnel(8472));
    }
    for port in ports {
        let protocol = if port.is_udp { Protocol::Udp } else { Protocol::Tcp };
        let callers = if port.is_between_nodes { Neighbours } else { Nobody };
        needs.push(need(protocol, port.number, port.purpose, port.process, callers));
    }
    needs
}

/// IP protocols without ports, by number and name, which a shell cannot send.
pub fn protocols(spec: &Spec, roles: Roles) -> Vec<(u8, &'static str)> {
    let vrrp = roles.control_plane && !spec.endpoint.keepalived_vips().is_empty();
    let of_addons = addons::on_hosts(spec).flat_map(|(_, on_hosts)| on_hosts.protocols);
    vrrp.then_some((112, "VRRP"))
        .into_iter()
        .chain(of_addons.filter(|_| roles.control_plane || roles.worker))
        .collect()
}
