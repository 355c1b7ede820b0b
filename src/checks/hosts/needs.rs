//! The one table of what a topology listens on. It drives the check for free ports, the probes from
//! host to host, and the firewall rules.

use crate::facts::probe::{Port, Protocol};
use crate::spec::{PodNetwork, Roles, ServiceLb, Spec};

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
    let tunnel = |number| need(Protocol::Udp, number, "the pod network", "", Neighbours);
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
    match &spec.pod_network {
        PodNetwork::Calico(calico) if calico.vxlan => needs.push(tunnel(4789)),
        PodNetwork::Calico(_) => needs.push(tcp(179, "Calico's BGP", "bird", Neighbours)),
        PodNetwork::Flannel { .. } => needs.push(tunnel(8472)),
        PodNetwork::Later(name) if name == "cilium" || name == "flannel" => needs.push(tunnel(8472)),
        PodNetwork::Later(_) | PodNetwork::Own => {}
    }
    if matches!(spec.service_lb, ServiceLb::MetalLb { .. }) {
        needs.push(tcp(7946, "MetalLB", "speaker", Neighbours));
        needs.push(need(Protocol::Udp, 7946, "MetalLB", "speaker", Neighbours));
    }
    needs
}

/// IP protocols without ports, by number and name, which a shell cannot send.
pub fn protocols(spec: &Spec, roles: Roles) -> Vec<(u8, &'static str)> {
    let vrrp = roles.control_plane && !spec.endpoint.keepalived_vips().is_empty();
    let ipip = (roles.control_plane || roles.worker)
        && matches!(&spec.pod_network, PodNetwork::Calico(calico) if !calico.vxlan && calico.encapsulation != "Never");
    [(112, "VRRP", vrrp), (4, "IP-in-IP", ipip)]
        .into_iter()
        .filter(|each| each.2)
        .map(|each| (each.0, each.1))
        .collect()
}
