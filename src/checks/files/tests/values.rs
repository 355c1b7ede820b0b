use super::Fix::{Edits, Words};
use super::*;

#[test]
fn versions_are_supported_and_fit_each_other() {
    let finding = in_vars("version-unsupported", Edits, "kube_version: «1.30|v1.31.4»");
    assert!(finding.message.contains("1.30"), "{}", finding.message);
    in_vars("version-unsupported", Edits, "kube_version: «1.38.0|1.36.0»");
    let flannel = "kube_network_plugin: flannel\nkube_version: 1.37.3\n";
    in_vars("version-mismatch", Words, &flannel.replace("flannel", "«calico|flannel»"));
    in_vars("flag-removed", Words, &format!("{flannel}kubelet_custom_flags: [--«boot-id-file|root-dir»=/a]"));
    in_vars("version-incomplete", Edits, "kube_version: 1.34«|.3»");
    in_vars("version-unsupported", Edits, "kube_version: 1.33.4\ncontainerd_version: «1.6.9|1.7.24»");
    in_vars("version-mismatch", Edits, "calico_version: «3.29.0|3.32.0»");
    in_files("version-mismatch", Edits, &format!("{HOSTS}[etcd]\ne1\n"), "etcd_version: «3.5.16|3.5.24»");
    in_vars("proxy-mode-deprecated", Edits, "kube_proxy_mode: «ipvs|nftables»");
    let pool = "kubernetes_loadbalancer_addresses: [192.0.2.200/29]\n";
    in_vars(
        "version-known-bad",
        Edits,
        &format!("{pool}kubernetes_kube_vip_cloud_provider_version: v0.0.«9|10»"),
    );
    in_vars("version-known-bad", Edits, &format!("{pool}kube_vip_version: 1.0.«3|4»"));
    in_vars(
        "version-known-bad",
        Edits,
        "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 192.0.2.100\nkube_vip_version: 1.2.«2|3»",
    );
}

#[test]
fn labels_and_taints_are_ones_that_kubernetes_accepts() {
    in_vars("label-invalid", Words, "node_labels: {«'my zone'|zone»: a}");
    in_vars("label-invalid", Words, "node_labels: {zone: «a/b|a-b»}");
    in_vars("label-invalid", Words, "node_labels: {w: [zone«|=a»]}");
    in_vars("label-pattern-unmatched", Words, "node_labels: {«cas|w»: [zone=a]}");
    in_vars("taint-invalid", Words, "node_taints: ['a=b«|:PreferNoSchedule»']");
    in_vars("taint-invalid", Edits, "node_taints: ['a=b:«preferNoschedule|PreferNoSchedule»']");
    in_vars("taint-invalid", Words, "node_taints: ['a=b:PreferNoSchedule', '«a|c»=c:PreferNoSchedule']");
    in_vars("all-nodes-tainted", Words, "node_taints: ['a=b:«|Prefer»NoSchedule']");
}

#[test]
fn a_value_has_the_type_of_its_setting() {
    in_vars("value-invalid", Words, "kubernetes_audit: «maybe|'yes'»");
    in_vars("value-invalid", Edits, "kube_network_plugin: «callico|Calico»");
    in_vars("value-invalid", Words, "kube_apiserver_port: «70000|'6443'»");
    in_vars("value-invalid", Words, "kubeadm_patches: [{target: «kube-api|kube-apiserver», patch: {a: b}}]");
    in_vars("value-invalid", Words, "containerd_registries_mirrors: [{prefix: «../etc|docker.io»}]");
    in_vars("value-invalid", Edits, "kube_image_repo: «https://|»registry.example.com");
    in_vars("registry-retired", Edits, "kube_image_repo: «k8s.gcr.io|registry.k8s.io»");
    in_vars("runtime-unsupported", Edits, "container_manager: «crio|containerd»");
    in_vars("name-invalid", Edits, "cluster_name: «Prod_1|cluster.local»");
    in_vars("dns-domain-from-name", Edits, "cluster_name: prod«|\ndns_domain: prod»");
    in_vars(
        "dns-domain-from-name",
        Edits,
        "cluster_name: prod\ndns_domain: «'{{ cluster_name }}'|cluster.local»",
    );
    in_vars("address-expected", Words, "upstream_dns_servers: [«dns.example.com|192.0.2.53»]");
    in_vars("folder-shared", Edits, "etcd_data_dir: /var/lib«|/etcd»");
}

#[test]
fn hostile_text_is_refused() {
    in_hosts("text-unsafe", Words, "«-oProxyCommand|w3»");
    for vars in [
        "ansible_user: '«-oProxyCommand=x|ops»'",
        "ansible_user: '«$(id)|ops@example.com»'",
        "ansible_ssh_common_args: \"-J gate«\\nx|»\"",
        "kube_vip_interface: 'eth0«; id|»'",
        "http_proxy: 'http://proxy:3128«\" X=\"y|»'",
        "no_proxy: 'a«\" b|,b»'",
        "etcd_data_dir: \"/data/etcd«\\nExecStart=x|»\"",
        "kubelet_custom_flags: ['--v=2«\" X=\"y|»']",
        "etcd_extra_vars: {ETCD_LOG_LEVEL: \"info«\\nX=y|»\"}",
        "auto_renew_certificates: true\nauto_renew_certificates_systemd_calendar: \"daily«\\nUnit=x|»\"",
        "cluster_name: \"cluster.local«\\e[2J|»\"",
    ] {
        let finding = in_vars("text-unsafe", Words, vars);
        assert!(!finding.message.contains(char::is_control), "{finding:?}");
    }
}

#[test]
fn a_refused_secret_is_not_shown() {
    for vars in [
        "ansible_password: \"hunter«\\t|»two\"",
        "containerd_registry_auth: [«hunter|{registry: a.example, username: a, password: hunter}»]",
    ] {
        let found = findings(&workspace(HOSTS, &side(vars, true)));
        assert!(found.len() == 1 && !format!("{found:?}").contains("hunter"), "{found:?}");
    }
}

#[test]
fn what_is_switched_on_but_unsupported_is_reported() {
    assert!(in_vars("setting-unsupported", Edits, "kube_token_auth: «true|false»").is_error());
    assert!(in_vars("setting-unsupported", Edits, "ipv6_stack: «true|false»").is_error());
    assert!(in_vars("setting-unsupported", Edits, "cloud_provider: «external|»").is_error());
    assert!(!in_vars("setting-unsupported", Edits, "argocd_enabled: «true|false»").is_error());
    in_vars("setting-unsupported", Edits, "calico_wireguard_enabled: true\n«|kube_network_plugin: flannel»");
}

#[test]
fn one_unsupported_variable_can_be_waived_alone() {
    let vars = "kube_token_auth: true\nkeelwright_waive: ['setting-unsupported:kube_token_auth']\n«ipv6_stack: true|»";
    assert!(in_vars("setting-unsupported", Edits, vars).message.contains("ipv6_stack"));
}

#[test]
fn kubesprays_untouched_defaults_give_no_finding() {
    let vars = "bin_dir: /usr/local/bin\nkube_api_anonymous_auth: true\ndns_mode: coredns\nndots: 2\n\
                kube_ovn_enable_lb: true\ndocker_bin_dir: /usr/bin\nkube_proxy_nodeport_addresses: false\n\
                kubeadm_certificate_key: \"{{ lookup('password', 'x') }}\"\nkubeadm_patches: []\n\
                dns_domain: '{{ cluster_name }}'\nloadbalancer_apiserver_port: 6443\ncrun_version: 1.17\n";
    assert_clean(&workspace(HOSTS, vars));
}

#[test]
fn unknown_variables_are_named() {
    in_vars("variable-misspelt", Edits, "«kube_pod_subnet|kube_pods_subnet»: 10.1.0.0/16");
    in_vars("variable-misspelt", Edits, "«pod_network_cidr|kube_pods_subnet»: 10.1.0.0/16");
    in_hosts("variable-misspelt", Edits, "w3 «ansible_hots|ansible_host»=192.0.2.23");
    in_vars("variable-misspelt", Words, "loadbalancer_apiserver: {address: 192.0.2.100, «prot|port»: 443}");
    let severity = |vars| in_vars("variable-unknown", Words, vars).severity.to_string();
    assert_eq!(severity("«kube_apiserver_tracing: true|»"), "warning");
    assert_eq!(severity("my_mirror: https://mirror.example.com\n«|github_url: '{{ my_mirror }}'»"), "note");
    in_hosts("variable-unknown", Words, "«|[db]»\nd1 shared_buffers=1G");
}

#[test]
fn a_template_is_evaluated_only_where_it_is_needed() {
    assert_clean(&workspace(HOSTS, "kube_network_plugin: flannel\ncalico_mtu: '{{ nowhere }}'\n"));
    let found = findings(&workspace(HOSTS, "calico_mtu: '{{ nowhere }}'\n"));
    assert_eq!((found.len(), line(&found[0]).as_str()), (1, "group_vars/all.yml:1"));
}

#[test]
fn a_flag_that_no_supported_release_has_is_known_without_its_binary() {
    let finding = in_vars("flag-removed", Words, "kubelet_custom_flags: [«--network-plugin=cni|--v=2»]");
    assert!(finding.is_error() && finding.message.contains("--network-plugin"), "{finding:?}");
    in_vars("flag-removed", Words, "kube_kubeadm_apiserver_extra_args: {«insecure-port|v»: 0}");
}

#[test]
fn amounts_for_kubelet_are_spelled_as_kubernetes_spells_them() {
    in_vars("value-refused", Words, "kube_cpu_reserved: 100m\nkube_memory_reserved: «1GB|1Gi»");
    in_vars("value-refused", Words, "system_memory_reserved: «512mi|5e8»");
    in_vars(
        "value-refused",
        Words,
        "eviction_hard: {nodefs.available: 7.5%, memory.available: «500MB|500M»}",
    );
    in_vars("value-refused", Words, "eviction_hard: {memory.«free|available»: 500M}");
    in_vars("value-refused", Words, "kubelet_custom_flags: ['--kube-reserved=cpu=1,memory=«1GB|1Gi»']");
}

#[test]
fn a_soft_eviction_threshold_needs_a_grace_period_for_its_signal() {
    let soft = |more: &str| {
        let vars = format!("kubelet_config_extra_args:\n  evictionSoft: {{memory.available: 1Gi}}\n{more}");
        in_vars("value-refused", Words, &vars).message
    };
    assert!(soft("  evictionSoftGracePeriod: {«nodefs|memory».available: 1m}").contains("no grace period"));
    assert!(soft("  evictionSoftGracePeriod: {memory.available: '«90|90s»'}").contains("takes no \"90\""));
    soft("«|kubelet_custom_flags: ['--eviction-soft-grace-period=memory.available=1m30s']»");
    in_vars("value-refused", Words, "kubelet_custom_flags: ['--eviction-soft=pid.available<«5|0»%']");
}

#[test]
fn a_calico_pool_that_is_the_whole_pod_cidr_is_what_keelwright_does() {
    let vars =
        "kube_pods_subnet: 10.233.64.0/18\ncalico_pool_cidr: '«10.233.64.0/20|{{ kube_pods_subnet }}»'";
    in_vars("setting-unsupported", Edits, vars);
}

#[test]
fn no_proxy_must_keep_the_service_cidr_and_be_written_as_go_reads_it() {
    let proxy = "http_proxy: http://proxy.example.com:3128\nhttps_proxy: http://proxy.example.com:3128\n";
    let with = |id, vars: &str| in_vars(id, Words, &format!("{proxy}{vars}"));
    let finding = with("no-proxy-incomplete", "«|additional_»no_proxy: localhost,127.0.0.1,192.0.2.0/24");
    assert!(!finding.is_error() && finding.fix.contains("additional_no_proxy"), "{finding:?}");
    with("no-proxy-incomplete", "no_proxy: 192.0.2.0/24«|,10.0.0.0/8»");
    with("no-proxy-incomplete", "no_proxy: 10.0.0.0/8«|,.corp»\nadditional_no_proxy: [.corp]");
    for entry in ["10.0.*", "10.0.", "10.0.0.1-9", "http://mirror.example.com"] {
        let sound = "*.example.com,.corp,mirror:5000,10.1.0.0/16,10.0.0.1:80,::1";
        let finding = with("no-proxy-invalid", &format!("additional_no_proxy: '«{entry}|{sound}»'"));
        assert!(finding.message.contains(entry), "{finding:?}");
    }
    assert_clean(&workspace(HOSTS, "no_proxy: localhost"));
}

#[test]
fn a_ca_that_expires_within_a_month_is_named() {
    let ids = |days| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut file, crate::testing::expiring_in(days).pem().as_bytes()).unwrap();
        let found = findings(&workspace(HOSTS, &format!("keelwright_ca_file: {}", file.path().display())));
        found.into_iter().map(|finding| finding.id).collect::<Vec<_>>().concat()
    };
    assert_eq!([-1, 20, 40].map(ids), ["ca-expiring", "ca-expiring", ""]);
}
