//! Settings of the built-in add-ons, and of the operator's own.

use super::Step::Addons;
use super::{Setting, live, new_hosts, next_run, rolling};
use crate::spec::Kind::{self, *};

const fn switch(name: &'static str, label: &'static str, help: &'static str) -> Setting {
    live(name, Bool, help).or("false").was_unsupported().form(Addons, label)
}

section!(
    ADDONS = [
        METRICS_SERVER_ENABLED =
            switch("metrics_server_enabled", "metrics-server", "Serves `kubectl top` and autoscalers."),
        METRICS_SERVER_VERSION = rolling("metrics_server_version", Version, "Its release.")
            .derived("0.9.0 from Kubernetes 1.34, else 0.8.1"),
        METRICS_SERVER_KUBELET_INSECURE_TLS =
            rolling("metrics_server_kubelet_insecure_tls", Bool, "It does not check kubelets' certificates.")
                .derived("on, unless `kubelet_rotate_server_certificates` is"),
        METRICS_SERVER_KUBELET_PREFERRED_ADDRESS_TYPES =
            rolling("metrics_server_kubelet_preferred_address_types", Word, "How it addresses kubelets.")
                .or("InternalIP,ExternalIP,Hostname"),
        METRICS_SERVER_METRIC_RESOLUTION =
            rolling("metrics_server_metric_resolution", Word, "How often it asks them.").or("15s"),
        METRICS_SERVER_REPLICAS =
            rolling("metrics_server_replicas", Number(1, 100), "How many pods it has.").or("1"),
        METRICS_SERVER_NODESELECTOR = rolling("metrics_server_nodeselector", Map, "Labels of its nodes."),
        ENABLE_NODELOCALDNS = rolling(
            "enable_nodelocaldns",
            Bool,
            "A DNS cache on every node, which new pods use. Unlike in Kubespray, it is off unless set."
        )
        .or("false")
        .was_unsupported()
        .form(Addons, "Node-local DNS"),
        NODELOCALDNS_VERSION = rolling("nodelocaldns_version", Version, "Its release.").or("1.26.7"),
        NODELOCALDNS_IP = rolling(
            "nodelocaldns_ip",
            Address,
            "Its address on each node. While the cache runs, a change would cut running pods off from DNS."
        )
        .or("169.254.25.10"),
        NODELOCALDNS_HEALTH_PORT =
            rolling("nodelocaldns_health_port", Kind::PORT, "The port of its health check.").or("9254"),
        NODELOCALDNS_PROMETHEUS_PORT =
            rolling("nodelocaldns_prometheus_port", Kind::PORT, "The port of its metrics.").or("9253"),
        CERT_MANAGER_ENABLED =
            switch("cert_manager_enabled", "cert-manager", "Issues and renews certificates for workloads."),
        CERT_MANAGER_VERSION = rolling("cert_manager_version", Version, "Its release.").or("1.21.1"),
        CERT_MANAGER_CONTROLLER_EXTRA_ARGS =
            rolling("cert_manager_controller_extra_args", List, "Further flags of its controller."),
        CERT_MANAGER_NODESELECTOR = rolling("cert_manager_nodeselector", Map, "Labels of its nodes."),
        LOCAL_PATH_PROVISIONER_ENABLED = switch(
            "local_path_provisioner_enabled",
            "Local volumes",
            "The local-path provisioner: each volume is a directory on one node, and is lost with it."
        ),
        LOCAL_PATH_PROVISIONER_VERSION =
            rolling("local_path_provisioner_version", Version, "Its release.").or("0.0.37"),
        LOCAL_PATH_PROVISIONER_CLAIM_ROOT =
            rolling("local_path_provisioner_claim_root", Path, "Where new volumes are made.")
                .or("/opt/local-path-provisioner")
                .form(Addons, "  Directory")
                .when(|spec| spec.addons.local_path.is_some()),
        LOCAL_PATH_PROVISIONER_STORAGE_CLASS =
            live("local_path_provisioner_storage_class", DnsName, "The name of its StorageClass.")
                .or("local-path"),
        LOCAL_PATH_PROVISIONER_IS_DEFAULT_STORAGECLASS =
            live("local_path_provisioner_is_default_storageclass", Bool, "Claims that name no class get it.")
                .or("true")
                .form(Addons, "  Default class")
                .when(|spec| spec.addons.local_path.is_some()),
        LOCAL_PATH_PROVISIONER_RECLAIM_POLICY = live(
            "local_path_provisioner_reclaim_policy",
            Choice(&["Delete", "Retain"]),
            "What becomes of a new volume when its claim is deleted."
        )
        .or("Delete"),
        GATEWAY_API_ENABLED = switch(
            "gateway_api_enabled",
            "Gateway API",
            "Gateway API's CRDs. They need a controller: Cilium's, or a release of your own."
        ),
        GATEWAY_API_VERSION = live("gateway_api_version", Version, "Their release.").or("1.6.1"),
        GATEWAY_API_CHANNEL =
            live("gateway_api_channel", Choice(&["standard", "experimental"]), "Which set of CRDs.")
                .or("standard")
                .form(Addons, "  Channel")
                .when(|spec| spec.addons.gateway_api.is_some()),
        HELM_ENABLED =
            switch("helm_enabled", "helm binary", "Put `helm` on every control plane, for your own use."),
        HELM_VERSION = new_hosts("helm_version", Version, "The release of Helm, from 3.13.").or("4.2.0"),
        KEELWRIGHT_HELM_RELEASES = live(
            "keelwright_helm_releases",
            Data,
            "Your own Helm releases: a list of `name`, `namespace`, `chart`, `repository`, `version` and `values`."
        ),
        KEELWRIGHT_MANIFESTS = live(
            "keelwright_manifests",
            Data,
            "Your own files of Kubernetes objects, or directories of them, beside the inventory."
        ),
        KEELWRIGHT_UNMANAGED_ADDONS = next_run(
            "keelwright_unmanaged_addons",
            List,
            "Add-ons that hosts are prepared for, and whose objects are left to you: `pod-network`, \
             `load-balancer`, `node-local-dns`, `metrics-server`, `cert-manager`, `local-path-provisioner`, \
             `gateway-api`."
        ),
    ]
);
