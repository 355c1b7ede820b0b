//! Settings of what stands in front of the API servers, and of Services.

use super::Step::{Endpoint, LoadBalancers};
use super::{Setting, install, live, rolling};
use crate::spec::Kind::{self, *};
use crate::spec::{EndpointMode as Mode, ServiceLb, Spec};

const ASN: Kind = Number(1, u32::MAX as u64);

fn kube_vip(spec: &Spec) -> bool {
    spec.endpoint.mode == Mode::KubeVip
}

fn balanced(spec: &Spec) -> bool {
    matches!(spec.endpoint.mode, Mode::Haproxy | Mode::External)
}

fn bgp(spec: &Spec) -> bool {
    kube_vip(spec) && spec.endpoint.kube_vip.bgp.is_some()
}

fn metallb_config(spec: &Spec) -> bool {
    matches!(spec.service_lb, ServiceLb::MetalLb { .. }) && spec.is_set("metallb_config")
}

pub const ENDPOINT: &[Setting] = &[
    install(
        "keelwright_endpoint_mode",
        Choice(&["direct", "haproxy", "kube-vip", "external", "localhost"]),
        "How the API is reached: at one control plane, at a VIP held by HAProxy with keepalived or by \
         kube-vip, through your own load balancer, or through a proxy on each node.",
    )
    .derived(
        "`kube-vip` if its variables are on; else `external` with `loadbalancer_apiserver`; else `direct` \
         for one control plane and `localhost` for several",
    )
    .form(Endpoint, "Mode"),
    install("kube_vip_address", Address, "The VIP: a free address in the control planes' subnet.")
        .viya("kubernetes_vip_ip")
        .derived("`loadbalancer_apiserver.address`")
        .form(Endpoint, "VIP")
        .when(kube_vip),
    install("loadbalancer_apiserver.address", Word, "The VIP for HAProxy, or your load balancer's address.")
        .form(Endpoint, "Address")
        .when(balanced),
    install("loadbalancer_apiserver.port", Kind::PORT, "The port on that address.")
        .derived("8443 for `haproxy`, else the API server's")
        .form(Endpoint, "Port")
        .when(balanced),
    install(
        "apiserver_loadbalancer_domain_name",
        DnsName,
        "The name that nodes and kubectl use for the API.",
    )
    .viya("kubernetes_vip_fqdn")
    .derived("none: the address is used")
    .form(Endpoint, "Name")
    .when(|spec| spec.endpoint.mode != Mode::Localhost),
    live("keelwright_write_hosts_file", Bool, "Write that name to `/etc/hosts` on every node.")
        .old(&["populate_loadbalancer_apiserver_to_hosts_file"])
        .or("false")
        .form(Endpoint, "In /etc/hosts")
        .when(|spec| spec.endpoint.name.is_some()),
    rolling("kube_vip_interface", Interface, "The interface that carries the VIP, for keepalived too.")
        .viya("kubernetes_vip_interface")
        .derived("found on each host")
        .per_host()
        .form(Endpoint, "Interface")
        .when(|spec| matches!(spec.endpoint.mode, Mode::KubeVip | Mode::Haproxy)),
    rolling("kube_vip_bgp_enabled", Bool, "Announce the VIP over BGP instead of ARP.")
        .or("false")
        .form(Endpoint, "BGP")
        .when(kube_vip),
    rolling("kube_vip_local_as", ASN, "The cluster's AS number.")
        .or("65000")
        .form(Endpoint, "Local AS")
        .when(bgp),
    rolling("kube_vip_bgp_peeraddress", Address, "The router to peer with.").form(Endpoint, "Peer").when(bgp),
    rolling("kube_vip_bgp_peeras", ASN, "Its AS number.").or("65000").form(Endpoint, "Peer AS").when(bgp),
    rolling("kube_vip_bgp_peerpass", Text, "Its password.").secret(),
    rolling("kube_vip_bgppeers", List, "Further peers, each `address:AS:password:multihop`.").secret(),
    install("kube_apiserver_port", Kind::PORT, "The port that each API server listens on.")
        .or("6443")
        .form(Endpoint, "API port"),
    rolling(
        "supplementary_addresses_in_ssl_keys",
        List,
        "Further names and addresses in the API's certificate.",
    )
    .form(Endpoint, "Extra names"),
    install("loadbalancer_apiserver_localhost", Bool, "On chooses `localhost` mode, off rules it out."),
    install("loadbalancer_apiserver_port", Kind::PORT, "The port of the proxy on each node.")
        .old(&["nginx_kube_apiserver_port"])
        .derived("6445, also where it is set to the API server's port"),
    rolling("keelwright_vrrp_router_id", Number(1, 255), "keepalived's router id, unique on the subnet.")
        .derived("taken from the VIP"),
    install("kube_vip_enabled", Bool, "Run kube-vip.").or("false"),
    install("kube_vip_controlplane_enabled", Bool, "Let kube-vip hold the API's VIP.").or("false"),
    rolling("kube_vip_arp_enabled", Bool, "Announce with ARP.").derived("on, unless BGP is"),
    rolling("kube_vip_version", Version, "The kube-vip release.")
        .old(&["kube_vip_image_tag"])
        .viya("kubernetes_vip_version")
        .or("1.2.3"),
    rolling("kube_vip_image_repo", Word, "Replaces kube-vip's image name, up to the tag."),
    rolling("kube_vip_lb_enable", Bool, "Let kube-vip spread API traffic over the control planes.")
        .or("false"),
    rolling(
        "kube_vip_lb_fwdmethod",
        Choice(&["local", "masquerade", "tunnel", "directroute", "bypass"]),
        "How it forwards that traffic.",
    )
    .or("local"),
];

pub const SERVICES: &[Setting] = &[
    live(
        "kubernetes_loadbalancer",
        Choice(&["none", "kube_vip", "metallb"]),
        "What gives addresses to Services of type LoadBalancer.",
    )
    .derived("`metallb` with `metallb_enabled`; else `kube_vip` if there are addresses; else `none`")
    .form(LoadBalancers, "Provider"),
    live(
        "kubernetes_loadbalancer_addresses",
        List,
        "Free addresses, each a CIDR or `first-last`. For kube-vip, `range-NAMESPACE: ` or \
         `cidr-NAMESPACE: ` in front keeps them for one namespace.",
    )
    .old(&["metallb_ip_range"])
    .form(LoadBalancers, "Addresses")
    .when(|spec| spec.service_lb != ServiceLb::None && !metallb_config(spec)),
    rolling("kube_vip_services_enabled", Bool, "Let kube-vip announce Services' addresses.")
        .derived("on with `kubernetes_loadbalancer: kube_vip`"),
    rolling("kube_vip_services_interface", Interface, "The interface for those addresses.")
        .derived("the VIP's")
        .form(LoadBalancers, "Interface")
        .when(|spec| matches!(spec.service_lb, ServiceLb::KubeVip { .. })),
    live("kubernetes_kube_vip_cloud_provider_version", Version, "The release of kube-vip's cloud provider.")
        .or("0.0.12"),
    live("metallb_enabled", Bool, "Install MetalLB.").or("false"),
    live(
        "metallb_config",
        Map,
        "MetalLB's `address_pools`, and the `layer2` and `layer3` that announce them.",
    )
    .form(LoadBalancers, "Pools")
    .when(metallb_config),
    live("metallb_version", Version, "The MetalLB release.").or("0.16.1"),
    live("metallb_protocol", Choice(&["layer2", "bgp"]), "How a plain list of addresses is announced.")
        .also(&["layer3"])
        .or("layer2"),
    live("metallb_peers", Data, "Routers for that list: `peer_address`, `peer_asn` and `my_asn` each."),
];
