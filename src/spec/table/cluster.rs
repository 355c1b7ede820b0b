//! Settings of the cluster as a whole, its control plane and its etcd.

use super::Step::Network;
use super::fixed::{self, field};
use super::{Feed, Fixed, Setting, install, live, new_hosts, next_run, rolling};
use crate::spec::Kind::*;

section!(
    CLUSTER = [
        KUBE_VERSION = install(
            "kube_version",
            KubeVersion,
            field!(version),
            "The Kubernetes version, 1.31 to 1.37, with or without a `v`."
        )
        .upgraded()
        .viya("kubernetes_version")
        .or("1.36.4")
        .form(Network, "Kubernetes"),
        CLUSTER_NAME = install(
            "cluster_name",
            Word,
            field!(name),
            "The cluster's name. As in Kubespray, also the default DNS domain."
        )
        .viya("kubernetes_cluster_name")
        .or("cluster.local")
        .form(Network, "Cluster name"),
        KEELWRIGHT_WAIVE =
            next_run("keelwright_waive", List, "Ids of findings that are accepted and no longer stop a run."),
        KEELWRIGHT_TIMEOUT_SCALE = next_run(
            "keelwright_timeout_scale",
            Number(1, 100),
            "Multiplies every time-out, kubeadm's own included."
        )
        .or("1"),
        KUBEADM_IGNORE_PREFLIGHT_ERRORS =
            new_hosts("kubeadm_ignore_preflight_errors", List, "kubeadm's own checks that may fail."),
        KUBEADM_PATCHES =
            rolling("kubeadm_patches", Data, "A list of `target`, `type` and `patch`, or the older map."),
    ]
);

section!(
    CONTROL_PLANE = [
        KUBE_KUBEADM_APISERVER_EXTRA_ARGS =
            rolling("kube_kubeadm_apiserver_extra_args", Map, "Further flags of the API server."),
        KUBE_KUBEADM_CONTROLLER_EXTRA_ARGS =
            rolling("kube_kubeadm_controller_extra_args", Map, "Further flags of the controller manager."),
        KUBE_KUBEADM_SCHEDULER_EXTRA_ARGS =
            rolling("kube_kubeadm_scheduler_extra_args", Map, "Further flags of the scheduler."),
        APISERVER_EXTRA_VOLUMES = rolling(
            "apiserver_extra_volumes",
            Data,
            "A list of `name`, `hostPath`, `mountPath` and `readOnly`."
        ),
        CONTROLLER_MANAGER_EXTRA_VOLUMES =
            rolling("controller_manager_extra_volumes", Data, "The same, for the controller manager."),
        SCHEDULER_EXTRA_VOLUMES = rolling("scheduler_extra_volumes", Data, "The same, for the scheduler."),
        KUBE_ENCRYPTION_ALGORITHM = install(
            "kube_encryption_algorithm",
            Choice(&["secretbox", "aescbc", "aesgcm"]),
            fixed::CIPHER,
            "The cipher that encrypts Secrets."
        )
        .or("secretbox"),
        AUDIT_LOG_HOSTPATH = rolling("audit_log_hostpath", Path, "The directory of the audit log.")
            .or("/var/log/kubernetes/audit"),
        AUDIT_LOG_PATH = rolling(
            "audit_log_path",
            Text,
            "Its last part names the file there. `-` is the API server's own output."
        )
        .or("kube-apiserver-audit.log")
        .was_unsupported(),
        AUDIT_LOG_MAXAGE =
            rolling("audit_log_maxage", Number(0, 36500), "Days for which old audit logs are kept.").or("30"),
        AUDIT_LOG_MAXBACKUPS =
            rolling("audit_log_maxbackups", Number(0, 100_000), "How many old audit logs are kept.").or("10"),
        AUDIT_LOG_MAXSIZE =
            rolling("audit_log_maxsize", Number(0, 1_000_000), "Megabytes at which the log is rotated.")
                .or("100"),
        AUDIT_POLICY_CUSTOM_RULES =
            rolling("audit_policy_custom_rules", Data, "Audit rules that replace the built-in ones."),
        AUTO_RENEW_CERTIFICATES_SYSTEMD_CALENDAR =
            live("auto_renew_certificates_systemd_calendar", Text, "When certificates are renewed.")
                .or("Mon *-*-1,2,3,4,5,6,7 03:00:00"),
        KUBE_APISERVER_ENABLE_ADMISSION_PLUGINS =
            rolling("kube_apiserver_enable_admission_plugins", List, "Admission plugins to add.")
                .feeds(Feed::ApiServer, "enable-admission-plugins"),
        KUBE_APISERVER_DISABLE_ADMISSION_PLUGINS =
            rolling("kube_apiserver_disable_admission_plugins", List, "Admission plugins to leave out.")
                .feeds(Feed::ApiServer, "disable-admission-plugins"),
        KUBE_APISERVER_NODE_PORT_RANGE = rolling(
            "kube_apiserver_node_port_range",
            Word,
            "The ports of NodePort Services, as `first-last`."
        )
        .feeds(Feed::ApiServer, "service-node-port-range"),
        KUBE_API_RUNTIME_CONFIG = rolling("kube_api_runtime_config", List, "API groups to switch on or off.")
            .feeds(Feed::ApiServer, "runtime-config"),
        KUBE_APISERVER_REQUEST_TIMEOUT =
            rolling("kube_apiserver_request_timeout", Word, "The limit on one API request.")
                .feeds(Feed::ApiServer, "request-timeout"),
        EVENT_TTL_DURATION = rolling("event_ttl_duration", Word, "How long Events are kept.")
            .feeds(Feed::ApiServer, "event-ttl"),
        KUBE_CONTROLLER_NODE_MONITOR_GRACE_PERIOD = rolling(
            "kube_controller_node_monitor_grace_period",
            Word,
            "Silence after which a node is NotReady."
        )
        .feeds(Feed::ControllerManager, "node-monitor-grace-period"),
        KUBE_CONTROLLER_TERMINATED_POD_GC_THRESHOLD = rolling(
            "kube_controller_terminated_pod_gc_threshold",
            Number(0, 1 << 30),
            "Ended pods that are kept."
        )
        .feeds(Feed::ControllerManager, "terminated-pod-gc-threshold"),
        KUBE_FEATURE_GATES =
            rolling("kube_feature_gates", List, "`Name=true` or `Name=false`, for every component."),
        KUBE_APISERVER_FEATURE_GATES =
            rolling("kube_apiserver_feature_gates", List, "Replaces them for the API server.")
                .feeds(Feed::ApiServer, "feature-gates"),
        KUBE_CONTROLLER_FEATURE_GATES =
            rolling("kube_controller_feature_gates", List, "The same, for the controller manager.")
                .feeds(Feed::ControllerManager, "feature-gates"),
        KUBE_SCHEDULER_FEATURE_GATES =
            rolling("kube_scheduler_feature_gates", List, "The same, for the scheduler.")
                .feeds(Feed::Scheduler, "feature-gates"),
        KUBE_PROFILING =
            rolling("kube_profiling", Bool, "Off closes the control plane's profiling endpoints."),
        TLS_MIN_VERSION =
            rolling("tls_min_version", Word, "The oldest TLS that the control plane and kubelets accept."),
        TLS_CIPHER_SUITES = rolling("tls_cipher_suites", List, "The TLS ciphers that they accept."),
    ]
);

section!(
    ETCD = [
        ETCD_DEPLOYMENT_TYPE = install(
            "etcd_deployment_type",
            Choice(&["kubeadm", "host"]),
            fixed::ETCD_MODE,
            "`kubeadm` runs stacked etcd on the control planes, `host` external etcd on the `etcd` group.",
        )
        .also(&["docker"])
        .derived("`kubeadm` if the `etcd` group is absent or equals the control planes, else `host`")
        .form(Network, "etcd"),
        ETCD_KUBEADM_ENABLED = install(
            "etcd_kubeadm_enabled",
            Bool,
            fixed::ETCD_IS_STACKED,
            "The older way to say `etcd_deployment_type: kubeadm`."
        )
        .or("false"),
        ETCD_VERSION = install("etcd_version", Version, Fixed::OnHosts, "The release of external etcd.")
            .upgraded()
            .derived("3.6.14 from Kubernetes 1.34, else 3.5.33"),
        ETCD_IMAGE_TAG = install("etcd_image_tag", Word, fixed::ETCD_TAG, "The image tag of the etcd pods.")
            .upgraded()
            .derived("kubeadm's"),
        ETCD_DATA_DIR = install("etcd_data_dir", Path, field!(etcd.data_dir), "Where etcd keeps its data.")
            .or("/var/lib/etcd"),
        KEELWRIGHT_ETCD_SNAPSHOT_MINUTES = live(
            "keelwright_etcd_snapshot_minutes",
            Number(0, 44_640),
            "Minutes between snapshots on each etcd host. 0 takes none."
        )
        .or("0"),
        KEELWRIGHT_ETCD_SNAPSHOTS_KEPT = live(
            "keelwright_etcd_snapshots_kept",
            Number(1, 1000),
            "How many of them a host keeps, at most."
        )
        .or("24"),
        ETCD_EXTRA_VARS =
            rolling("etcd_extra_vars", Map, "Further options, as flags or as `ETCD_` variables."),
        ETCD_QUOTA_BACKEND_BYTES =
            rolling("etcd_quota_backend_bytes", Number(0, 1 << 50), "The limit on the database's size.")
                .feeds(Feed::Etcd, "quota-backend-bytes"),
        ETCD_MAX_REQUEST_BYTES =
            rolling("etcd_max_request_bytes", Number(1, 1 << 40), "The limit on one request.")
                .feeds(Feed::Etcd, "max-request-bytes"),
        ETCD_HEARTBEAT_INTERVAL =
            rolling("etcd_heartbeat_interval", Number(1, 60_000), "Milliseconds between heartbeats.")
                .feeds(Feed::Etcd, "heartbeat-interval"),
        ETCD_ELECTION_TIMEOUT = rolling(
            "etcd_election_timeout",
            Number(1, 50_000),
            "Milliseconds of silence before an election."
        )
        .feeds(Feed::Etcd, "election-timeout"),
        ETCD_COMPACTION_RETENTION = rolling("etcd_compaction_retention", Word, "How much history is kept.")
            .feeds(Feed::Etcd, "auto-compaction-retention"),
        ETCD_METRICS =
            rolling("etcd_metrics", Choice(&["basic", "extensive"]), "How detailed the metrics are.")
                .feeds(Feed::Etcd, "metrics"),
        ETCD_LISTEN_METRICS_URLS = rolling("etcd_listen_metrics_urls", Word, "Where metrics are served.")
            .feeds(Feed::Etcd, "listen-metrics-urls"),
    ]
);
