//! Settings of Cilium. Most are one value of its chart.

use super::Step::Network;
use super::{Feed, Setting, fixed, install, rolling};
use crate::spec::Kind::{self, *};
use crate::spec::Spec;

fn in_use(spec: &Spec) -> bool {
    spec.pod_network.cilium().is_some()
}

const fn value(name: &'static str, kind: Kind, path: &'static str, help: &'static str) -> Setting {
    rolling(name, kind, help).feeds(Feed::Cilium, path)
}

section!(
    CILIUM = [
        CILIUM_VERSION = rolling(
            "cilium_version",
            Version,
            "The Cilium release, from 1.17. Change it one minor at a time."
        )
        .derived("1.20.0 from Kubernetes 1.33, else 1.19.6"),
        CILIUM_KUBE_PROXY_REPLACEMENT = install(
            "cilium_kube_proxy_replacement",
            Bool,
            fixed::CILIUM_REPLACES_KUBE_PROXY,
            "Cilium routes Services, and no kube-proxy is installed."
        )
        .also(&["strict", "partial", "probe", "disabled"])
        .or("false")
        .form(Network, "Replace kube-proxy")
        .when(in_use),
        CILIUM_TUNNEL_MODE = rolling(
            "cilium_tunnel_mode",
            Choice(&["vxlan", "geneve", "disabled"]),
            "How packets cross between nodes. `disabled` routes them as they are."
        )
        .or("vxlan")
        .form(Network, "Tunnel")
        .when(in_use),
        CILIUM_AUTO_DIRECT_NODE_ROUTES = value(
            "cilium_auto_direct_node_routes",
            Bool,
            "autoDirectNodeRoutes",
            "Without a tunnel, nodes on one segment route to each other's pods."
        ),
        CILIUM_NATIVE_ROUTING_CIDR = value(
            "cilium_native_routing_cidr",
            Cidr,
            "ipv4NativeRoutingCIDR",
            "What is reached without NAT."
        )
        .derived("the pod CIDR, without a tunnel"),
        CILIUM_MTU = value("cilium_mtu", Number(0, 65535), "MTU", "The MTU of the nodes' network."),
        CILIUM_IPAM_MODE = value(
            "cilium_ipam_mode",
            Choice(&["cluster-pool", "kubernetes"]),
            "ipam.mode",
            "Who divides the pod CIDR."
        )
        .or("cluster-pool"),
        CILIUM_LOADBALANCER_MODE = value(
            "cilium_loadbalancer_mode",
            Choice(&["snat", "dsr", "hybrid"]),
            "loadBalancer.mode",
            "How a Service's replies return."
        ),
        CILIUM_ENABLE_BPF_MASQUERADE =
            value("cilium_enable_bpf_masquerade", Bool, "bpf.masquerade", "NAT in eBPF, not in iptables."),
        CILIUM_ENABLE_PORTMAP =
            rolling("cilium_enable_portmap", Bool, "Host ports work through the portmap plugin.").or("false"),
        CILIUM_CNI_EXCLUSIVE =
            value("cilium_cni_exclusive", Bool, "cni.exclusive", "Other CNI configurations are set aside."),
        CILIUM_ENCRYPTION_ENABLED =
            value("cilium_encryption_enabled", Bool, "encryption.enabled", "Encrypt traffic between pods."),
        CILIUM_ENCRYPTION_TYPE = value(
            "cilium_encryption_type",
            Choice(&["ipsec", "wireguard"]),
            "encryption.type",
            "For `ipsec`, make the Secret `cilium-ipsec-keys` yourself."
        ),
        CILIUM_ENCRYPTION_NODE_ENCRYPTION = value(
            "cilium_encryption_node_encryption",
            Bool,
            "encryption.nodeEncryption",
            "Encrypt the nodes' own traffic too."
        ),
        CILIUM_ENABLE_HOST_FIREWALL = value(
            "cilium_enable_host_firewall",
            Bool,
            "hostFirewall.enabled",
            "Policies apply to hosts too."
        ),
        CILIUM_ENABLE_BANDWIDTH_MANAGER = value(
            "cilium_enable_bandwidth_manager",
            Bool,
            "bandwidthManager.enabled",
            "Limit pods' bandwidth."
        ),
        CILIUM_L2ANNOUNCEMENTS =
            value("cilium_l2announcements", Bool, "l2announcements.enabled", "Announce Services by ARP."),
        CILIUM_ENABLE_BGP_CONTROL_PLANE =
            value("cilium_enable_bgp_control_plane", Bool, "bgpControlPlane.enabled", "Speak BGP."),
        CILIUM_GATEWAY_API_ENABLED = value(
            "cilium_gateway_api_enabled",
            Bool,
            "gatewayAPI.enabled",
            "Be the controller for Gateway API."
        ),
        CILIUM_ENABLE_HUBBLE = rolling("cilium_enable_hubble", Bool, "Hubble, with its relay.").or("false"),
        CILIUM_ENABLE_HUBBLE_UI =
            value("cilium_enable_hubble_ui", Bool, "hubble.ui.enabled", "Its web page.")
                .derived("`cilium_enable_hubble`"),
        CILIUM_HUBBLE_METRICS =
            value("cilium_hubble_metrics", List, "hubble.metrics.enabled", "Its metrics."),
        CILIUM_ENABLE_PROMETHEUS =
            value("cilium_enable_prometheus", Bool, "prometheus.enabled", "Serve the agents' metrics."),
        CILIUM_OPERATOR_REPLICAS =
            value("cilium_operator_replicas", Number(1, 100), "operator.replicas", "How many operators run.")
                .derived("2, or 1 on a single node"),
        CILIUM_DEBUG = value("cilium_debug", Bool, "debug.enabled", "Log more."),
        CILIUM_CONFIG_EXTRA_VARS = value(
            "cilium_config_extra_vars",
            Map,
            "extraConfig",
            "Further keys of the ConfigMap `cilium-config`."
        ),
        CILIUM_EXTRA_VALUES =
            rolling("cilium_extra_values", Map, "Any values of the chart. They outrank the rest."),
    ]
);
