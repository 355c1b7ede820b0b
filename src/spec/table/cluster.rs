//! Settings of the cluster as a whole, its control plane and its etcd.

use super::Step::Network;
use super::{Feed, Setting, install, live, rolling};
use crate::spec::Kind::*;

pub const CLUSTER: &[Setting] = &[
    install("kube_version", KubeVersion, "The Kubernetes version, 1.31 to 1.36, with or without a `v`.")
        .viya("kubernetes_version")
        .or("1.36.4")
        .form(Network, "Kubernetes"),
    install("cluster_name", Word, "The cluster's name. As in Kubespray, also the default DNS domain.")
        .viya("kubernetes_cluster_name")
        .or("cluster.local")
        .form(Network, "Cluster name"),
    live("keelwright_waive", List, "Ids of findings that are accepted and no longer stop a run."),
    live("kubeadm_ignore_preflight_errors", List, "kubeadm's own checks that may fail."),
    rolling("kubeadm_patches", Data, "A list of `target`, `type` and `patch`, or the older map."),
];

pub const CONTROL_PLANE: &[Setting] = &[
    rolling("kube_kubeadm_apiserver_extra_args", Map, "Further flags of the API server."),
    rolling("kube_kubeadm_controller_extra_args", Map, "Further flags of the controller manager."),
    rolling("kube_kubeadm_scheduler_extra_args", Map, "Further flags of the scheduler."),
    rolling("apiserver_extra_volumes", Data, "A list of `name`, `hostPath`, `mountPath` and `readOnly`."),
    install("kube_encrypt_secret_data", Bool, "Encrypt Secrets in etcd.").or("false"),
    install("kube_encryption_algorithm", Choice(&["secretbox", "aescbc", "aesgcm"]), "The cipher for that.")
        .or("secretbox"),
    rolling("kubernetes_audit", Bool, "Write an audit log on each control plane.").or("false"),
    rolling("audit_log_hostpath", Path, "The folder of the audit log.").or("/var/log/kubernetes/audit"),
    rolling("audit_log_maxage", Number(0, 36500), "Days for which old audit logs are kept.").or("30"),
    rolling("audit_log_maxbackups", Number(0, 100_000), "How many old audit logs are kept.").or("10"),
    rolling("audit_log_maxsize", Number(0, 1_000_000), "Megabytes at which the log is rotated.").or("100"),
    rolling("audit_policy_custom_rules", Data, "Audit rules that replace the built-in ones."),
    live("auto_renew_certificates", Bool, "Renew the control plane's certificates on a timer.").or("false"),
    live("auto_renew_certificates_systemd_calendar", Text, "When that timer fires.")
        .or("Mon *-*-1,2,3,4,5,6,7 03:00:00"),
    rolling("kube_apiserver_enable_admission_plugins", List, "Admission plugins to add.")
        .feeds(Feed::ApiServer, "enable-admission-plugins"),
    rolling("kube_apiserver_disable_admission_plugins", List, "Admission plugins to leave out.")
        .feeds(Feed::ApiServer, "disable-admission-plugins"),
    rolling("kube_apiserver_node_port_range", Word, "The ports of NodePort Services, as `first-last`.")
        .feeds(Feed::ApiServer, "service-node-port-range"),
    rolling("kube_api_runtime_config", List, "API groups to switch on or off.")
        .feeds(Feed::ApiServer, "runtime-config"),
    rolling("kube_apiserver_request_timeout", Word, "The limit on one API request.")
        .feeds(Feed::ApiServer, "request-timeout"),
    rolling("event_ttl_duration", Word, "How long Events are kept.").feeds(Feed::ApiServer, "event-ttl"),
    rolling("kube_controller_node_monitor_grace_period", Word, "Silence after which a node is NotReady.")
        .feeds(Feed::ControllerManager, "node-monitor-grace-period"),
    rolling("kube_controller_terminated_pod_gc_threshold", Number(0, 1 << 30), "Ended pods that are kept.")
        .feeds(Feed::ControllerManager, "terminated-pod-gc-threshold"),
    rolling("kube_feature_gates", List, "`Name=true` or `Name=false`, for every component."),
    rolling("kube_profiling", Bool, "Off closes the control plane's profiling endpoints."),
    rolling("tls_min_version", Word, "The oldest TLS that the control plane and kubelets accept."),
    rolling("tls_cipher_suites", List, "The TLS ciphers that they accept."),
];

pub const ETCD: &[Setting] = &[
    install(
        "etcd_deployment_type",
        Choice(&["kubeadm", "host"]),
        "`kubeadm` runs etcd as pods on the control planes, `host` as a service on the `etcd` group.",
    )
    .also(&["docker"])
    .derived("`kubeadm` if the `etcd` group is absent or equals the control planes, else `host`")
    .form(Network, "etcd"),
    install("etcd_kubeadm_enabled", Bool, "The older way to say `etcd_deployment_type: kubeadm`.")
        .or("false"),
    install("etcd_version", Version, "The release that runs as a service.")
        .derived("3.6.14 from Kubernetes 1.34, else 3.5.33"),
    install("etcd_image_tag", Word, "The image tag of the etcd pods.").derived("kubeadm's"),
    install("etcd_data_dir", Path, "Where etcd keeps its data.").or("/var/lib/etcd"),
    rolling("etcd_extra_vars", Map, "Further options, as flags or as `ETCD_` variables."),
    rolling("etcd_quota_backend_bytes", Number(0, 1 << 50), "The limit on the database's size.")
        .feeds(Feed::Etcd, "quota-backend-bytes"),
    rolling("etcd_max_request_bytes", Number(1, 1 << 40), "The limit on one request.")
        .feeds(Feed::Etcd, "max-request-bytes"),
    rolling("etcd_heartbeat_interval", Number(1, 60_000), "Milliseconds between heartbeats.")
        .feeds(Feed::Etcd, "heartbeat-interval"),
    rolling("etcd_election_timeout", Number(1, 50_000), "Milliseconds of silence before an election.")
        .feeds(Feed::Etcd, "election-timeout"),
    rolling("etcd_compaction_retention", Word, "How much history is kept.")
        .feeds(Feed::Etcd, "auto-compaction-retention"),
    rolling("etcd_metrics", Choice(&["basic", "extensive"]), "How detailed the metrics are.")
        .feeds(Feed::Etcd, "metrics"),
    rolling("etcd_listen_metrics_urls", Word, "Where metrics are served.")
        .feeds(Feed::Etcd, "listen-metrics-urls"),
];
