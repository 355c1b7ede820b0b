//! Settings of what stands in front of the API servers, and of Services.

use super::Step::{Endpoint, LoadBalancers};
use super::fixed::{self, field};
use super::{Setting, endpoint_move, install, live, rolling};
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
    matches!(spec.service_lb, ServiceLb::MetalLb(_)) && spec.is_set(METALLB_CONFIG)
}

section!(
    ENDPOINT = [
        KEELWRIGHT_ENDPOINT_MODE = endpoint_move(
            "keelwright_endpoint_mode",
            Choice(&["direct", "haproxy", "kube-vip", "external", "localhost"]),
            fixed::ENDPOINT_MODE,
            "How the API is reached: at one control plane, at a VIP held by HAProxy with keepalived or by \
             kube-vip, through your own load balancer, or through a proxy on each node.",
        )
        .derived(
            "`kube-vip` if its variables are on; else `external` with `loadbalancer_apiserver`; else \
             `direct` for one control plane and `localhost` for several",
        )
        .explained(&[
            ("direct", "Nodes and kubectl use the first control plane's own address. It cannot fail over."),
            (
                "haproxy",
                "A VIP moves between the control planes (keepalived), and HAProxy spreads the load. \
                         It needs one spare address in their subnet; most clouds do not allow that."
            ),
            (
                "kube-vip",
                "A VIP moves between the control planes, held by a pod and announced by ARP or BGP. \
                          It needs one spare address, and can serve LoadBalancer Services too."
            ),
            ("external", "Your own load balancer passes TCP to the control planes. It must exist first."),
            (
                "localhost",
                "Each node has its own proxy to all control planes. It needs no spare address, \
                           but kubectl outside the cluster is tied to one control plane."
            ),
        ])
        .form(Endpoint, "Mode"),
        KUBE_VIP_ADDRESS = endpoint_move(
            "kube_vip_address",
            Address,
            fixed::VIP,
            "The VIP: a free address in the control planes' subnet."
        )
        .viya("kubernetes_vip_ip")
        .derived("`loadbalancer_apiserver.address`")
        .form(Endpoint, "VIP")
        .when(kube_vip),
        LOADBALANCER_ADDRESS = endpoint_move(
            "loadbalancer_apiserver.address",
            Word,
            fixed::BALANCER_ADDRESS,
            "The VIP for HAProxy, or your load balancer's address."
        )
        .form(Endpoint, "Address")
        .when(balanced),
        LOADBALANCER_PORT = endpoint_move(
            "loadbalancer_apiserver.port",
            Kind::PORT,
            fixed::BALANCER_PORT,
            "The port on that address."
        )
        .derived("8443 for `haproxy`, else the API server's")
        .form(Endpoint, "Port")
        .when(balanced),
        APISERVER_LOADBALANCER_DOMAIN_NAME = endpoint_move(
            "apiserver_loadbalancer_domain_name",
            DnsName,
            field!(endpoint.name),
            "The name that nodes and kubectl use for the API.",
        )
        .viya("kubernetes_vip_fqdn")
        .derived("none: the address is used")
        .form(Endpoint, "Name")
        .when(|spec| spec.endpoint.mode != Mode::Localhost),
        KEELWRIGHT_WRITE_HOSTS_FILE =
            live("keelwright_write_hosts_file", Bool, "Write that name to `/etc/hosts` on every node.")
                .old(&["populate_loadbalancer_apiserver_to_hosts_file"])
                .or("false")
                .form(Endpoint, "In /etc/hosts")
                .when(|spec| spec.endpoint.name.is_some()),
        KUBE_VIP_INTERFACE = rolling(
            "kube_vip_interface",
            Interface,
            "The interface that carries the VIP, for keepalived too."
        )
        .viya("kubernetes_vip_interface")
        .derived("found on each host")
        .per_host()
        .form(Endpoint, "Interface")
        .when(|spec| matches!(spec.endpoint.mode, Mode::KubeVip | Mode::Haproxy)),
        KUBE_VIP_BGP_ENABLED =
            rolling("kube_vip_bgp_enabled", Bool, "Announce the VIP over BGP instead of ARP.")
                .or("false")
                .form(Endpoint, "BGP")
                .when(kube_vip),
        KUBE_VIP_LOCAL_AS = rolling("kube_vip_local_as", ASN, "The cluster's AS number.")
            .or("65000")
            .form(Endpoint, "Local AS")
            .when(bgp),
        KUBE_VIP_BGP_PEERADDRESS = rolling("kube_vip_bgp_peeraddress", Address, "The router to peer with.")
            .form(Endpoint, "Peer")
            .when(bgp),
        KUBE_VIP_BGP_PEERAS = rolling("kube_vip_bgp_peeras", ASN, "Its AS number.")
            .or("65000")
            .form(Endpoint, "Peer AS")
            .when(bgp),
        KUBE_VIP_BGP_PEERPASS = rolling("kube_vip_bgp_peerpass", Text, "Its password.").secret(),
        KUBE_VIP_BGPPEERS =
            rolling("kube_vip_bgppeers", List, "Further peers, each `address:AS:password:multihop`.")
                .secret(),
        KUBE_APISERVER_PORT = install(
            "kube_apiserver_port",
            Kind::PORT,
            field!(control_plane.api_port),
            "The port that each API server listens on."
        )
        .or("6443")
        .form(Endpoint, "API port"),
        SUPPLEMENTARY_ADDRESSES_IN_SSL_KEYS = rolling(
            "supplementary_addresses_in_ssl_keys",
            List,
            "Further names and addresses in the API's certificate.",
        )
        .form(Endpoint, "Extra names"),
        LOADBALANCER_APISERVER_LOCALHOST = endpoint_move(
            "loadbalancer_apiserver_localhost",
            Bool,
            fixed::USES_LOCALHOST,
            "On chooses `localhost` mode, off rules it out."
        ),
        LOADBALANCER_APISERVER_PORT = endpoint_move(
            "loadbalancer_apiserver_port",
            Kind::PORT,
            fixed::LOCAL_PROXY_PORT,
            "The port of the proxy on each node."
        )
        .old(&["nginx_kube_apiserver_port"])
        .derived("6445, also where it is set to the API server's port"),
        KEELWRIGHT_WORKER_API_PROXY = live(
            "keelwright_worker_api_proxy",
            Bool,
            "Give workers a proxy on 127.0.0.1 at the API server's own port, in any mode. Kubespray's Calico and \
             Cilium reach the API there."
        )
        .or("false"),
        KEELWRIGHT_VRRP_ROUTER_ID = live(
            "keelwright_vrrp_router_id",
            Number(1, 255),
            "keepalived's router id, unique on the subnet."
        )
        .derived("taken from the VIP"),
        KUBE_VIP_ENABLED =
            endpoint_move("kube_vip_enabled", Bool, fixed::USES_KUBE_VIP, "Run kube-vip.").or("false"),
        KUBE_VIP_CONTROLPLANE_ENABLED = endpoint_move(
            "kube_vip_controlplane_enabled",
            Bool,
            fixed::USES_KUBE_VIP,
            "Let kube-vip hold the API's VIP."
        )
        .or("false"),
        KUBE_VIP_ARP_ENABLED =
            rolling("kube_vip_arp_enabled", Bool, "Announce with ARP.").derived("on, unless BGP is"),
        KUBE_VIP_VERSION = rolling("kube_vip_version", Version, "The kube-vip release.")
            .old(&["kube_vip_image_tag"])
            .viya("kubernetes_vip_version")
            .or("1.2.3"),
        KUBE_VIP_IMAGE_REPO =
            rolling("kube_vip_image_repo", Word, "Replaces kube-vip's image name, up to the tag."),
        KUBE_VIP_LB_ENABLE =
            rolling("kube_vip_lb_enable", Bool, "Let kube-vip spread API traffic over the control planes.")
                .or("false"),
        KUBE_VIP_LB_FWDMETHOD = rolling(
            "kube_vip_lb_fwdmethod",
            Choice(&["local", "masquerade", "tunnel", "directroute", "bypass"]),
            "How it forwards that traffic.",
        )
        .or("local"),
        KEELWRIGHT_KUBE_VIP_ENV =
            rolling("keelwright_kube_vip_env", Map, "Further environment variables of kube-vip."),
    ]
);

section!(
    SERVICES = [
        KUBERNETES_LOADBALANCER = rolling(
            "kubernetes_loadbalancer",
            Choice(&["none", "kube_vip", "metallb"]),
            "What gives addresses to Services of type LoadBalancer.",
        )
        .derived("`metallb` with `metallb_enabled`; else `kube_vip` if there are addresses; else `none`")
        .explained(&[
            ("none", "Services of type LoadBalancer get no address. A provider can be added later."),
            ("kube_vip", "kube-vip gives Services of type LoadBalancer addresses from your pool."),
            ("metallb", "MetalLB gives Services of type LoadBalancer addresses from your pools."),
        ])
        .form(LoadBalancers, "Provider"),
        KUBERNETES_LOADBALANCER_ADDRESSES = live(
            "kubernetes_loadbalancer_addresses",
            List,
            "Free addresses for Services, each a CIDR or `first-last`.",
        )
        .old(&["metallb_ip_range"])
        .form(LoadBalancers, "Addresses")
        .when(|spec| spec.service_lb != ServiceLb::None && !metallb_config(spec)),
        KUBE_VIP_SERVICES_ENABLED =
            rolling("kube_vip_services_enabled", Bool, "Let kube-vip announce Services' addresses.")
                .derived("on with `kubernetes_loadbalancer: kube_vip`"),
        KUBE_VIP_SERVICES_INTERFACE =
            rolling("kube_vip_services_interface", Interface, "The interface for those addresses.")
                .derived("the VIP's")
                .form(LoadBalancers, "Interface")
                .when(|spec| matches!(spec.service_lb, ServiceLb::KubeVip(_))),
        KUBERNETES_KUBE_VIP_CLOUD_PROVIDER_VERSION = rolling(
            "kubernetes_kube_vip_cloud_provider_version",
            Version,
            "The release of kube-vip's cloud provider."
        )
        .or("0.0.12"),
        METALLB_ENABLED = live("metallb_enabled", Bool, "Install MetalLB.").or("false"),
        METALLB_CONFIG = live(
            "metallb_config",
            Map,
            "MetalLB's address pools, and the `layer2` and `layer3` that announce them.",
        )
        .form(LoadBalancers, "Pools")
        .when(metallb_config),
        METALLB_VERSION = rolling("metallb_version", Version, "The MetalLB release.").or("0.16.1"),
        METALLB_PROTOCOL = live(
            "metallb_protocol",
            Choice(&["layer2", "bgp"]),
            "How a plain list of addresses is announced."
        )
        .also(&["layer3"])
        .or("layer2"),
        METALLB_PEERS = live(
            "metallb_peers",
            Data,
            "Routers for that list: `peer_address`, `peer_asn` and `my_asn` each."
        ),
    ]
);
