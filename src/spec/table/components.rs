//! Settings of the kubelet and of kube-proxy.

use super::Feed::{KubeProxy, Kubelet};
use super::Step::Network;
use super::{Setting, fixed, install, rolling};
use crate::spec::Kind::{self, *};

const COUNT: Kind = Number(0, i32::MAX as u64);

const fn node(name: &'static str, kind: Kind, help: &'static str) -> Setting {
    rolling(name, kind, help).per_host()
}

section!(
    KUBELET = [
        KUBELET_CUSTOM_FLAGS = node("kubelet_custom_flags", List, "Further flags, each `--name=value`."),
        KUBELET_NODE_CUSTOM_FLAGS = node("kubelet_node_custom_flags", List, "The same, for workers only."),
        KUBELET_CONFIG_EXTRA_ARGS =
            node("kubelet_config_extra_args", Map, "Further fields of `KubeletConfiguration`."),
        KUBELET_NODE_CONFIG_EXTRA_ARGS =
            node("kubelet_node_config_extra_args", Map, "The same, for workers only."),
        KEELWRIGHT_KUBELET_ON_NODE_IP =
            node("keelwright_kubelet_on_node_ip", Bool, "kubelet listens on the node's address, not on all.")
                .or("false"),
        KUBELET_MAX_PODS =
            node("kubelet_max_pods", Number(1, 65535), "The most pods on a node.").feeds(Kubelet, "maxPods"),
        KUBELET_FAIL_SWAP_ON = node("kubelet_fail_swap_on", Bool, "Off lets the kubelet run with swap.")
            .feeds(Kubelet, "failSwapOn"),
        KUBELET_LOGFILES_MAX_NR =
            node("kubelet_logfiles_max_nr", Number(2, 10_000), "Log files kept for a container.")
                .feeds(Kubelet, "containerLogMaxFiles"),
        KUBELET_LOGFILES_MAX_SIZE = node("kubelet_logfiles_max_size", Word, "The size of each.")
            .feeds(Kubelet, "containerLogMaxSize"),
        KUBELET_SHUTDOWN_GRACE_PERIOD =
            node("kubelet_shutdown_grace_period", Word, "How long a shutdown waits for pods.")
                .feeds(Kubelet, "shutdownGracePeriod"),
        KUBELET_SHUTDOWN_GRACE_PERIOD_CRITICAL_PODS =
            node("kubelet_shutdown_grace_period_critical_pods", Word, "The part of that for critical pods.")
                .feeds(Kubelet, "shutdownGracePeriodCriticalPods"),
        KUBELET_PROTECT_KERNEL_DEFAULTS = node(
            "kubelet_protect_kernel_defaults",
            Bool,
            "Refuse to start rather than change kernel settings."
        )
        .feeds(Kubelet, "protectKernelDefaults"),
        KUBELET_SECCOMP_DEFAULT =
            node("kubelet_seccomp_default", Bool, "Give every pod the runtime's seccomp profile.")
                .feeds(Kubelet, "seccompDefault"),
        KUBELET_FEATURE_GATES =
            node("kubelet_feature_gates", List, "Replaces `kube_feature_gates` for kubelet."),
        KUBELET_EVENT_RECORD_QPS = node("kubelet_event_record_qps", COUNT, "The most Events a second.")
            .feeds(Kubelet, "eventRecordQPS"),
        KUBELET_STREAMING_CONNECTION_IDLE_TIMEOUT =
            node("kubelet_streaming_connection_idle_timeout", Word, "When an idle `kubectl exec` is ended.")
                .feeds(Kubelet, "streamingConnectionIdleTimeout"),
        KUBELET_MAKE_IPTABLES_UTIL_CHAINS =
            node("kubelet_make_iptables_util_chains", Bool, "kubelet keeps its own iptables chains.")
                .feeds(Kubelet, "makeIPTablesUtilChains"),
        KUBELET_STATIC_POD_PATH = node(
            "kubelet_static_pod_path",
            Word,
            "Where a worker's static pods are. Empty or `none` turns them off. Control planes keep kubeadm's."
        ),
        KUBE_READ_ONLY_PORT =
            node("kube_read_only_port", Number(0, 65535), "The kubelet's port without authentication.")
                .feeds(Kubelet, "readOnlyPort"),
        EVICTION_HARD =
            node("eviction_hard", Map, "Levels at which pods are evicted.").feeds(Kubelet, "evictionHard"),
        KUBE_CPU_RESERVED =
            node("kube_cpu_reserved", Word, "CPU kept for Kubernetes.").feeds(Kubelet, "kubeReserved.cpu"),
        KUBE_MEMORY_RESERVED = node("kube_memory_reserved", Word, "Memory kept for Kubernetes.")
            .feeds(Kubelet, "kubeReserved.memory"),
        SYSTEM_CPU_RESERVED = node("system_cpu_reserved", Word, "CPU kept for the system.")
            .feeds(Kubelet, "systemReserved.cpu"),
        SYSTEM_MEMORY_RESERVED = node("system_memory_reserved", Word, "Memory kept for the system.")
            .feeds(Kubelet, "systemReserved.memory"),
    ]
);

section!(
    KUBE_PROXY = [
        KUBE_PROXY_MODE = install(
            "kube_proxy_mode",
            Choice(&["iptables", "nftables", "ipvs"]),
            fixed::PROXY_MODE,
            "How kube-proxy routes Services."
        )
        .or("iptables")
        .form(Network, "Proxy mode")
        .when(|spec| spec.kube_proxy.enabled),
        KUBE_PROXY_STRICT_ARP = rolling(
            "kube_proxy_strict_arp",
            Bool,
            "Needed with `ipvs` when kube-vip or MetalLB announce with ARP."
        )
        .derived("on where it is needed"),
        KUBE_PROXY_REMOVE = install(
            "kube_proxy_remove",
            Bool,
            fixed::NO_KUBE_PROXY,
            "Install no kube-proxy, for a pod network that replaces it."
        )
        .or("false"),
        KUBE_PROXY_FEATURE_GATES =
            rolling("kube_proxy_feature_gates", List, "Replaces `kube_feature_gates` for kube-proxy."),
        KUBE_PROXY_CONNTRACK_MAX_PER_CORE = rolling(
            "kube_proxy_conntrack_max_per_core",
            COUNT,
            "Tracked connections a core; 0 leaves the limit alone.",
        ),
        KUBE_PROXY_CONNTRACK_MIN =
            rolling("kube_proxy_conntrack_min", COUNT, "The least number of tracked connections.")
                .feeds(KubeProxy, "conntrack.min"),
        KUBE_PROXY_METRICS_BIND_ADDRESS =
            rolling("kube_proxy_metrics_bind_address", Word, "Where metrics are served.")
                .feeds(KubeProxy, "metricsBindAddress"),
        KUBE_PROXY_NODEPORT_ADDRESSES =
            rolling("kube_proxy_nodeport_addresses", List, "The ranges in which NodePorts answer.")
                .feeds(KubeProxy, "nodePortAddresses"),
        KUBE_PROXY_SCHEDULER =
            rolling("kube_proxy_scheduler", Word, "The IPVS scheduler.").feeds(KubeProxy, "ipvs.scheduler"),
        KUBE_PROXY_EXCLUDE_CIDRS =
            rolling("kube_proxy_exclude_cidrs", List, "Ranges whose IPVS rules are left alone.")
                .feeds(KubeProxy, "ipvs.excludeCIDRs"),
        KEELWRIGHT_KUBE_PROXY_CONFIG =
            rolling("keelwright_kube_proxy_config", Map, "Further fields of `KubeProxyConfiguration`."),
    ]
);
