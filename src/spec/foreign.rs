//! Variables of Kubespray, viya4-iac-k8s and Ansible that are not among our settings.

use std::sync::LazyLock;

use serde_json::Value;

use super::kind::{is_blank, scalar, truth};

/// The values of a variable that ask for something.
#[derive(Clone, Copy, Debug)]
enum Asks {
    On,
    Off,
    /// Any value.
    Set,
    /// Any value but these.
    Unless(&'static [&'static str]),
}

/// Something that an inventory can ask for and that we do not do.
#[derive(Clone, Copy, Debug)]
pub struct Unsupported {
    pub name: &'static str,
    asks: Asks,
    /// Ignoring it would weaken security or change the cluster's shape.
    pub is_error: bool,
    /// What happens instead.
    pub effect: &'static str,
    /// The add-on that it belongs to, if it means nothing without.
    pub plugin: Option<&'static str>,
}

impl crate::edit::Variable for Unsupported {
    fn name(&self) -> &'static str {
        self.name
    }
}

const fn error(name: &'static str, asks: Asks, effect: &'static str) -> Unsupported {
    Unsupported { name, asks, is_error: true, effect, plugin: None }
}

const fn warning(name: &'static str, asks: Asks, effect: &'static str) -> Unsupported {
    Unsupported { name, asks, is_error: false, effect, plugin: None }
}

const fn addon(name: &'static str) -> Unsupported {
    warning(name, On, "the add-on is not installed")
}

const fn of(plugin: &'static str, row: Unsupported) -> Unsupported {
    Unsupported { plugin: Some(plugin), ..row }
}

use Asks::{Off, On, Set, Unless};

const IPV4_ONLY: &str = "the cluster would be IPv4 only";
const NO_SIGN_IN: &str = "the API server would not have this way of signing in";
const ONLY_RUNC: &str = "runc is the only runtime";
const OWN_PATHS: &str = "kubeadm's own paths are used";
const OWN_COREFILE: &str = "CoreDNS keeps kubeadm's configuration";
const OWN_NAMESPACE: &str = "the add-on goes in upstream's namespace";
const KUBELET_ASKS: &str = "kubelets ask the API server who may call them";
const RESOLVER: &str = "the hosts' resolvers are left as they are";

pub const UNSUPPORTED: &[Unsupported] = &[
    error("ipv6_stack", On, IPV4_ONLY),
    error("enable_dual_stack_networks", On, IPV4_ONLY),
    error("ipv4_stack", Off, IPV4_ONLY),
    error("ansible_become_user", Unless(&["root"]), "commands would run as root"),
    error("cloud_provider", Unless(&["undefined"]), "nodes would not be tied to the cloud"),
    error("external_cloud_provider", Set, "no cloud controller would run"),
    error("etcd_events_cluster_enabled", On, "Events would share the main etcd"),
    error("etcd_events_cluster_setup", On, "Events would share the main etcd"),
    error("kube_network_plugin_multus", On, "pods would have one network"),
    error("kube_external_ca_mode", On, "kubeadm would make a CA of its own"),
    error("cert_management", Unless(&["script"]), "certificates would be issued all the same"),
    error("dns_mode", Unless(&["coredns", "coredns_dual"]), "CoreDNS would be installed all the same"),
    error("kube_token_auth", On, NO_SIGN_IN),
    error("kube_basic_auth", On, NO_SIGN_IN),
    error("kube_webhook_token_auth", On, NO_SIGN_IN),
    error("kube_webhook_authorization", On, "only Node and RBAC authorisation would apply"),
    error("kube_apiserver_use_authorization_config_file", On, "only Node and RBAC authorisation would apply"),
    error(
        "authorization_modes",
        Unless(&["Node,RBAC", "RBAC,Node"]),
        "Node and RBAC authorisation would apply",
    ),
    error("podsecuritypolicy_enabled", On, "Kubernetes no longer has PodSecurityPolicy"),
    error("kubernetes_audit_webhook", On, "audit events would not be sent"),
    error("kube_encryption_resources", Unless(&["secrets"]), "only Secrets would be encrypted"),
    error("kube_apiserver_bind_address", Unless(&["0.0.0.0", "::"]), "the API would listen on every address"),
    error("kata_containers_enabled", On, ONLY_RUNC),
    error("gvisor_enabled", On, ONLY_RUNC),
    error("containerd_default_runtime", Unless(&["runc"]), ONLY_RUNC),
    of("calico", error("calico_wireguard_enabled", On, "traffic between pods would not be encrypted")),
    of("calico", error("calico_bpf_enabled", On, "Calico would use iptables")),
    of("calico", error("peer_with_router", On, "Calico would not peer with your routers")),
    of("calico", error("nat_outgoing", Off, "pods' traffic would leave with the nodes' addresses")),
    of("flannel", error("flannel_backend_type", Unless(&["vxlan"]), "Flannel would use plain VXLAN")),
    of("calico", warning("calico_pool_cidr", Set, "Calico uses the whole pod CIDR")),
    of("calico", warning("calico_pool_blocksize", Unless(&["26"]), "Calico uses blocks of /26")),
    of("calico", warning("calico_vxlan_port", Unless(&["4789"]), "Calico uses UDP 4789")),
    of("calico", warning("calico_advertise_cluster_ips", On, "Services are not announced by Calico")),
    of("calico", addon("calico_apiserver_enabled")),
    of("calico", addon("typha_enabled")),
    of(
        "flannel",
        warning("flannel_interface_regexp", Set, "flannel_interface or the node's address decides"),
    ),
    of("cilium", error("cilium_enable_ipv6", On, IPV4_ONLY)),
    of("nodelocaldns", addon("enable_nodelocaldns_secondary")),
    of("nodelocaldns", warning("nodelocaldns_external_zones", Set, "other zones go to the upstream servers")),
    of("cert_manager", warning("cert_manager_namespace", Unless(&["cert-manager"]), OWN_NAMESPACE)),
    of(
        "local_path_provisioner",
        warning("local_path_provisioner_namespace", Unless(&["local-path-storage"]), OWN_NAMESPACE),
    ),
    of("ntp", warning("ntp_timezone", Set, "the hosts keep their time zones")),
    of("ntp", warning("ntp_force_sync_immediately", On, "clocks have to agree before an install")),
    warning("kubelet_authentication_token_webhook", Off, KUBELET_ASKS),
    warning("kubelet_authorization_mode_webhook", Off, KUBELET_ASKS),
    warning("kubelet_rotate_certificates", Off, "kubelets renew their client certificates"),
    warning("enable_coredns_k8s_external", On, OWN_COREFILE),
    warning("enable_coredns_k8s_endpoint_pod_names", On, OWN_COREFILE),
    warning("coredns_external_zones", Set, OWN_COREFILE),
    warning("dns_etchosts", Set, OWN_COREFILE),
    warning("dns_upstream_forward_extra_opts", Set, OWN_COREFILE),
    warning("kubernetes_cluster_dns", Set, "the service CIDR's tenth address is used"),
    warning("searchdomains", Set, RESOLVER),
    warning("nameservers", Set, RESOLVER),
    warning("ansible_ssh_args", Set, "ssh gets only ansible_ssh_common_args and ansible_ssh_extra_args"),
    warning("https_proxy_cert_file", Set, "the hosts' own trust store is used"),
    warning("bin_dir", Unless(&["/usr/local/bin"]), "binaries go in /usr/local/bin"),
    warning("kube_config_dir", Unless(&["/etc/kubernetes"]), OWN_PATHS),
    warning("kube_cert_validity_period", Unless(&["8760h"]), "certificates last one year"),
    warning("kube_reserved", On, "only the amounts that you set are reserved, without a cgroup of their own"),
    warning(
        "system_reserved",
        On,
        "only the amounts that you set are reserved, without a cgroup of their own",
    ),
    warning("containerd_additional_runtimes", Set, ONLY_RUNC),
    warning("containerd_snapshotter", Unless(&["overlayfs"]), "containerd uses overlayfs"),
    warning("crun_enabled", On, ONLY_RUNC),
    warning("youki_enabled", On, ONLY_RUNC),
    of(
        "metallb",
        warning("metallb_additional_address_pools", Set, "only the pools of metallb_config are made"),
    ),
    of(
        "metallb",
        warning("metallb_namespace", Unless(&["metallb-system"]), "MetalLB goes in metallb-system"),
    ),
    addon("argocd_enabled"),
    addon("aws_ebs_csi_enabled"),
    addon("azure_csi_enabled"),
    addon("cephfs_provisioner_enabled"),
    addon("cinder_csi_enabled"),
    addon("csi_snapshot_controller_enabled"),
    addon("dashboard_enabled"),
    addon("deploy_netchecker"),
    addon("gcp_pd_csi_enabled"),
    addon("ingress_alb_enabled"),
    addon("ingress_ambassador_enabled"),
    warning(
        "ingress_nginx_enabled",
        On,
        "ingress-nginx was retired in March 2026, so list another controller in keelwright_helm_releases",
    ),
    addon("krew_enabled"),
    addon("local_volume_provisioner_enabled"),
    addon("node_feature_discovery_enabled"),
    addon("nvidia_accelerator_enabled"),
    addon("persistent_volumes_enabled"),
    addon("rbd_provisioner_enabled"),
    addon("registry_enabled"),
    addon("vsphere_csi_enabled"),
];

/// Names without effect here: they tune Ansible's own run, belong to hosts that we never contact, or are
/// details of something above that is reported when it is switched on. A `*` stands for any ending.
const HARMLESS: &str = "\
    ansible_* allow_unsupported_distribution_setup credentials_dir download_* ignore_assert_errors \
    local_release_dir ping_access_ip retry_stagger skip_* unsafe_show_logs kubeconfig_localhost* \
    kubectl_localhost populate_* no_proxy_exclude_workers force_certificate_regeneration \
    kubeadm_certificate_key kubeadm_control_plane kubeadm_enabled kubeadm_patches_dir \
    kube_owner kube_cert_dir kube_cert_group kube_manifest_dir kube_script_dir kube_token_dir kube_users* \
    kube_api_pwd kube_log_level kube_apiserver_ip kube_apiserver_insecure_port k8s_image_pull_policy \
    kubelet_deployment_type default_kubelet_config_dir dynamic_kubelet_configuration* \
    kube_pods_subnet_ipv6 kube_service_addresses_ipv6 kube_network_node_prefix_ipv6 ip6 access_ip6 \
    ndots resolvconf_mode skydns_server* dnsmasq_* coredns_k8s_external_zone nodelocaldns_* \
    nodelocaldns_second_health_port nodelocaldns_secondary_skew_seconds \
    loadbalancer_apiserver_healthcheck_port loadbalancer_apiserver_type \
    calico_cni_name calico_pool_name calico_ip6_auto_method metallb_speaker_enabled \
    cilium_hubble_install cilium_hubble_tls_generate cilium_enable_hubble_metrics gateway_api_* \
    kube_apiserver_admission_plugins_needs_configuration \
    kubelet_csr_approver_* kube_oidc_* kube_webhook_* audit_webhook_* kube_pod_security_* ntp_* gcr_image_repo \
    cilium_* kube_ovn_* kube_router_* macvlan_* enable_nat_default_gateway weave_* custom_cni_* \
    docker_* crio_* argocd_* cert_manager_* helm_* ingress_* krew_* local_path_provisioner_* \
    local_volume_provisioner_* metrics_server_* node_feature_discovery_* nvidia_* registry_* \
    volume_cross_zone_attachment crun_* youki_* kata_containers_* gvisor_* runc_enabled etcd_retries \
    kube_pods_subnets kube_service_subnets kubelet_load_modules cinder_csi_* external_openstack_* \
    prefix deployment_type vm_os vm_arch enable_cgroup_v2 system_ssh_keys_dir control_plane_ssh_key_name \
    kubernetes_arch kubernetes_upgrade_allowed jump_ip nfs_ip cr_ip postgres_* V4_CFG_*";

pub fn is_harmless(name: &str) -> bool {
    harmless().any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}

pub fn is_named_harmless(name: &str) -> bool {
    harmless().any(|known| known == name)
}

fn harmless() -> impl Iterator<Item = &'static str> {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| HARMLESS.split_whitespace().collect());
    NAMES.iter().copied()
}

pub fn unsupported(name: &str) -> Option<&'static Unsupported> {
    UNSUPPORTED.iter().find(|row| row.name == name)
}

impl Unsupported {
    pub fn is_asked_by(&self, value: &Value) -> bool {
        let text = match value {
            Value::Array(items) => items.iter().filter_map(scalar).collect::<Vec<_>>().join(","),
            other => scalar(other).unwrap_or_default(),
        };
        !is_blank(value)
            && match self.asks {
                On => truth(&text) != Some(false),
                Off => truth(&text) == Some(false),
                Set => true,
                Unless(fine) => !fine.contains(&text.as_str()),
            }
    }

    /// The value that asks for nothing, where it is not simply unset.
    pub fn neutral(&self) -> Option<Value> {
        match self.asks {
            On => Some(false.into()),
            Off => Some(true.into()),
            Set | Unless(_) => None,
        }
    }
}
