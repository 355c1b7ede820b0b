//! Settings of the kubelet and of kube-proxy.

use super::Feed::{KubeProxy, Kubelet};
use super::Step::Network;
use super::{Setting, install, rolling};
use crate::spec::Kind::{self, *};

const COUNT: Kind = Number(0, i32::MAX as u64);

const fn node(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    rolling(name, kind, help).per_host()
}

pub const KUBELET: &[Setting] = &[
    node("kubelet_custom_flags", List, "Further flags, each `--name=value`."),
    node("kubelet_node_custom_flags", List, "The same, for workers only."),
    node("kubelet_config_extra_args", Map, "Further fields of `KubeletConfiguration`."),
    node("kubelet_node_config_extra_args", Map, "The same, for workers only."),
    node("kubelet_max_pods", Number(1, 65535), "The most pods on a node.").feeds(Kubelet, "maxPods"),
    node("kubelet_fail_swap_on", Bool, "Off lets the kubelet run with swap.").feeds(Kubelet, "failSwapOn"),
    node("kubelet_logfiles_max_nr", Number(2, 10_000), "Log files kept for a container.")
        .feeds(Kubelet, "containerLogMaxFiles"),
    node("kubelet_logfiles_max_size", Word, "The size of each.").feeds(Kubelet, "containerLogMaxSize"),
    node("kubelet_shutdown_grace_period", Word, "How long a shutdown waits for pods.")
        .feeds(Kubelet, "shutdownGracePeriod"),
    node("kubelet_shutdown_grace_period_critical_pods", Word, "The part of that for critical pods.")
        .feeds(Kubelet, "shutdownGracePeriodCriticalPods"),
    node("kubelet_protect_kernel_defaults", Bool, "Refuse to start rather than change kernel settings.")
        .feeds(Kubelet, "protectKernelDefaults"),
    node("kubelet_seccomp_default", Bool, "Give every pod the runtime's seccomp profile.")
        .feeds(Kubelet, "seccompDefault"),
    node("kube_read_only_port", Number(0, 65535), "The kubelet's port without authentication.")
        .feeds(Kubelet, "readOnlyPort"),
    node("eviction_hard", Map, "Levels at which pods are evicted.").feeds(Kubelet, "evictionHard"),
    node("kube_cpu_reserved", Word, "CPU kept for Kubernetes.").feeds(Kubelet, "kubeReserved.cpu"),
    node("kube_memory_reserved", Word, "Memory kept for Kubernetes.").feeds(Kubelet, "kubeReserved.memory"),
    node("system_cpu_reserved", Word, "CPU kept for the system.").feeds(Kubelet, "systemReserved.cpu"),
    node("system_memory_reserved", Word, "Memory kept for the system.")
        .feeds(Kubelet, "systemReserved.memory"),
];

pub const KUBE_PROXY: &[Setting] = &[
    rolling("kube_proxy_mode", Choice(&["iptables", "nftables", "ipvs"]), "How kube-proxy routes Services.")
        .or("iptables")
        .form(Network, "Proxy mode")
        .when(|spec| spec.kube_proxy.enabled),
    rolling("kube_proxy_strict_arp", Bool, "Needed with `ipvs` when kube-vip or MetalLB announce with ARP.")
        .derived("on where it is needed"),
    install("kube_proxy_remove", Bool, "Install no kube-proxy, for a pod network that replaces it.")
        .or("false"),
    install("cilium_kube_proxy_replacement", Word, "With Cilium, `true` or `strict` does the same."),
    rolling(
        "kube_proxy_conntrack_max_per_core",
        COUNT,
        "Tracked connections a core; 0 leaves the limit alone.",
    ),
    rolling("kube_proxy_conntrack_min", COUNT, "The least number of tracked connections.")
        .feeds(KubeProxy, "conntrack.min"),
    rolling("kube_proxy_metrics_bind_address", Word, "Where metrics are served.")
        .feeds(KubeProxy, "metricsBindAddress"),
    rolling("kube_proxy_nodeport_addresses", List, "The ranges in which NodePorts answer.")
        .feeds(KubeProxy, "nodePortAddresses"),
    rolling("kube_proxy_scheduler", Word, "The IPVS scheduler.").feeds(KubeProxy, "ipvs.scheduler"),
    rolling("kube_proxy_exclude_cidrs", List, "Ranges whose IPVS rules are left alone.")
        .feeds(KubeProxy, "ipvs.excludeCIDRs"),
];
