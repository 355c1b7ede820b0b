//! Settings of address ranges, DNS and the pod network.

use super::Step::Network;
use super::fixed::{self, field};
use super::{Setting, install, live, rolling};
use crate::spec::Kind::*;
use crate::spec::Spec;

const ENCAPSULATION: &[&str] = &["Always", "CrossSubnet", "Never"];

fn calico(spec: &Spec) -> bool {
    spec.pod_network.calico().is_some()
}

fn flannel(spec: &Spec) -> bool {
    spec.pod_network.flannel().is_some()
}

section!(
    NETWORK = [
        KUBE_NETWORK_PLUGIN = install(
            "kube_network_plugin",
            Choice(&["calico", "flannel", "cilium", "cni"]),
            fixed::POD_NETWORK,
            "The pod network. `cni` is one that is already on the hosts.",
        )
        .viya("kubernetes_cni")
        .also(&[
            "kube-ovn",
            "kube-router",
            "macvlan",
            "custom_cni",
            "weave",
            "canal",
            "contiv",
            "cloud",
            "none"
        ])
        .explained(&[
            ("calico", "Calico is installed. It enforces NetworkPolicy."),
            ("flannel", "Flannel is installed. It is simple, and does not enforce NetworkPolicy."),
            ("cilium", "Cilium is installed. It enforces NetworkPolicy, and can replace kube-proxy."),
            ("cni", "None is installed: the hosts have a CNI configuration already."),
        ])
        .or("calico")
        .form(Network, "Pod network"),
        KUBE_PODS_SUBNET = install(
            "kube_pods_subnet",
            Cidr,
            field!(network.pods),
            "Addresses of pods. Nothing else on your network may use them."
        )
        .viya("kubernetes_pod_subnet")
        .or("10.233.64.0/18")
        .form(Network, "Pod CIDR"),
        KUBE_SERVICE_ADDRESSES = install(
            "kube_service_addresses",
            Cidr,
            field!(network.services),
            "Addresses of Services. Nothing else may use them."
        )
        .viya("kubernetes_service_subnet")
        .or("10.233.0.0/18")
        .form(Network, "Service CIDR"),
        KUBE_NETWORK_NODE_PREFIX = install(
            "kube_network_node_prefix",
            Number(8, 30),
            field!(network.node_prefix),
            "The size of each node's share of the pod CIDR."
        )
        .or("24")
        .form(Network, "Node prefix"),
        DNS_DOMAIN =
            install("dns_domain", DnsName, field!(network.dns_domain), "The DNS domain inside the cluster.")
                .viya("kubernetes_dns_domain")
                .derived("`cluster_name`; `cluster.local` in viya's files")
                .form(Network, "DNS domain"),
        UPSTREAM_DNS_SERVERS =
            live("upstream_dns_servers", List, "Where the cluster's DNS sends other names.")
                .derived("the nodes' own resolvers")
                .form(Network, "Upstream DNS"),
        COREDNS_IMAGE_TAG = install(
            "coredns_image_tag",
            Word,
            field!(control_plane.coredns_image_tag),
            "The image tag of CoreDNS."
        )
        .upgraded()
        .derived("kubeadm's"),
        CALICO_VERSION = install("calico_version", Version, fixed::CALICO_RELEASE, "The Calico release.")
            .upgraded()
            .viya("kubernetes_cni_version")
            .derived("3.32.1 from Kubernetes 1.34, else 3.31.7"),
        CALICO_VXLAN_MODE = install(
            "calico_vxlan_mode",
            Choice(ENCAPSULATION),
            fixed::CALICO_VXLAN,
            "When Calico wraps packets in VXLAN."
        )
        .derived("`Always`, unless IP-in-IP or BGP is chosen")
        .form(Network, "VXLAN")
        .when(calico),
        CALICO_IPIP_MODE = install(
            "calico_ipip_mode",
            Choice(ENCAPSULATION),
            fixed::CALICO_IPIP,
            "When Calico wraps packets in IP-in-IP."
        )
        .old(&["ipip_mode"])
        .or("Never"),
        CALICO_NETWORK_BACKEND = install(
            "calico_network_backend",
            Choice(&["vxlan", "bird"]),
            fixed::CALICO_BACKEND,
            "`bird` routes with BGP."
        )
        .derived("`bird` with IP-in-IP or without VXLAN, else `vxlan`"),
        CALICO_DATASTORE = install(
            "calico_datastore",
            Choice(&["kdd", "etcd"]),
            fixed::CALICO_STORE,
            "Where Calico keeps its state."
        )
        .or("kdd"),
        CALICO_IP_AUTO_METHOD = rolling(
            "calico_ip_auto_method",
            Text,
            "How Calico finds a node's address, such as `interface=eth1`."
        )
        .derived("the node's own address"),
        CALICO_MTU = rolling("calico_mtu", Number(576, 65535), "The MTU of pods' interfaces.")
            .old(&["calico_veth_mtu"])
            .derived("found by Calico")
            .form(Network, "Pod MTU")
            .when(calico),
        FLANNEL_VERSION = install("flannel_version", Version, fixed::FLANNEL_RELEASE, "The Flannel release.")
            .upgraded()
            .or("0.28.9"),
        FLANNEL_INTERFACE =
            rolling("flannel_interface", Interface, "The interface for traffic between nodes.")
                .derived("that of the node's own address")
                .form(Network, "Interface")
                .when(flannel),
    ]
);
