use crate::spec::*;

#[test]
fn an_inventory_without_variables_gets_the_defaults() {
    let spec = fixture_with(1, 1, "");
    assert_eq!((spec.version.to_string().as_str(), spec.name.as_str()), ("1.36.4", "cluster.local"));
    assert_eq!((spec.endpoint.mode, spec.endpoint.port), (EndpointMode::Direct, 6443));
    assert_eq!(spec.network.pods.to_string(), "10.233.64.0/18");
    assert_eq!((spec.etcd.mode, spec.etcd_hosts().count()), (EtcdMode::Stacked, 1));
    assert_eq!(spec.kube_proxy.mode, "iptables");
    assert!(spec.set.is_empty());
}

fn read_texts(texts: &[(&str, &str)], overrides: &Overrides) -> Spec {
    let (spec, findings) =
        read(&crate::inventory::Workspace::from_texts(texts).inventory().unwrap(), overrides);
    assert_eq!(findings, []);
    spec
}

#[test]
fn default_versions_follow_the_kubernetes_version() {
    let versions = |vars| {
        let spec = fixture_with(1, 0, vars);
        let PodNetwork::Calico(calico) = spec.pod_network else { panic!("Calico is the default") };
        format!("{} {} {}", spec.version, calico.version, spec.etcd.version)
    };
    assert_eq!(versions("kube_version: v1.33.4"), "1.33.4 3.31.7 3.5.33");
    assert_eq!(versions("kube_version: 1.34"), "1.34.11 3.32.1 3.6.14");
}

#[test]
fn the_endpoint_mode_follows_from_kubesprays_variables() {
    let endpoint = |planes, vars| {
        let Endpoint { mode, address, name, port, .. } = fixture_with(planes, 1, vars).endpoint;
        format!("{} {address:?} {name:?} {port}", mode.word())
    };
    assert_eq!(endpoint(3, "loadbalancer_apiserver_port: 6443"), "localhost None None 6445");
    assert_eq!(
        endpoint(3, "loadbalancer_apiserver: {address: 192.0.2.9, port: 443}"),
        "external Some(192.0.2.9) None 443"
    );
    assert_eq!(
        endpoint(3, "loadbalancer_apiserver: {address: lb.example}"),
        "external None Some(\"lb.example\") 6443"
    );
    let kube_vip = "kube_vip_enabled: true\nkube_vip_controlplane_enabled: true\nkube_vip_address: 192.0.2.9\n\
                    loadbalancer_apiserver: {address: '{{ kube_vip_address }}', port: '{{ kube_apiserver_port }}'}";
    assert_eq!(endpoint(3, kube_vip), "kube-vip Some(192.0.2.9) None 6443");
    let haproxy = "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.9}";
    assert_eq!(endpoint(1, haproxy), "haproxy Some(192.0.2.9) None 8443");
}

#[test]
fn old_spellings_are_read_and_the_inventory_outranks_the_command_line() {
    let hosts = "[kube-master]\na ansible_ssh_host=192.0.2.1 ansible_ssh_user=old ansible_user=new\n[kube-node]\nb\n\
                 [etcd]\nb\n[bastion]\ngate ansible_host=192.0.2.9\n[nfs]\nc\n";
    let given = Overrides { user: Some("given".into()), ..Overrides::default() };
    let spec =
        read_texts(&[("hosts.ini", hosts), ("group_vars/k8s_cluster.yml", "kube_proxy_mode: ipvs")], &given);
    let [a, b] = &spec.hosts[..] else { panic!("only a and b belong to the cluster") };
    assert_eq!((a.access.address.as_str(), a.access.user.as_deref()), ("192.0.2.1", Some("old")));
    assert_eq!((b.access.address.as_str(), b.access.user.as_deref()), ("b", Some("given")));
    assert_eq!(b.access.bastion.as_ref().unwrap().address, "192.0.2.9");
    assert_eq!((spec.etcd.mode, a.roles.etcd, b.roles.etcd), (EtcdMode::Service, false, true));
    assert_eq!(spec.kube_proxy.mode, "ipvs");
}

#[test]
fn viyas_files_are_read() {
    let vars = "prefix: Lab\nkubernetes_cluster_name: '{{ prefix }}-oss'\nkubernetes_version: ''\n\
                kubernetes_vip_ip: 192.0.2.100\nkubernetes_loadbalancer: kube_vip\n\
                kubernetes_loadbalancer_addresses:\n- 'cidr-global: 192.0.2.200/30'\n- range-a: 192.0.2.210-192.0.2.211\n\
                node_labels: {cas: [class=cas]}\nnode_taints: {cas: ['class=cas:NoSchedule']}\n";
    let hosts = "[k8s_control_plane]\ncp\n[k8s_node]\n192.0.2.21\n";
    let spec = read_texts(&[("inventory", hosts), ("ansible-vars.yaml", vars)], &Overrides::default());
    assert_eq!((spec.name.as_str(), spec.network.dns_domain.as_str()), ("Lab-oss", "cluster.local"));
    assert!(spec.endpoint.mode == EndpointMode::KubeVip && spec.endpoint.kube_vip.services);
    assert_eq!(spec.hosts[0].node_name, None);
    let ranges: Vec<String> =
        spec.service_lb.pools().iter().map(|pool| format!("{} {}", pool.name, pool.ranges[0])).collect();
    assert_eq!(ranges, ["global 192.0.2.200-192.0.2.203", "a 192.0.2.210-192.0.2.211"]);
    let (labels, taints) = spec.hosts[1].labels_and_taints("lab-cas-1");
    assert_eq!(
        (labels["class"].as_str(), taints),
        ("cas", vec![Taint::parse("class=cas:NoSchedule").unwrap()])
    );
    assert!(spec.hosts[1].labels_and_taints("lab-compute-1").0.is_empty());
}

#[test]
fn downloads_are_evaluated_for_each_architecture() {
    let digest = "ab".repeat(32);
    let vars = format!(
        "runc_download_url: 'https://m.example/v{{{{ runc_version }}}}/runc.{{{{ image_arch }}}}'\n\
         sums: {{amd64: 'sha256:{digest}'}}\nrunc_binary_checksum: '{{{{ sums[image_arch] }}}}'"
    );
    let supply = fixture_with(1, 0, &vars).supply;
    assert_eq!(supply.urls[&(Component::Runc, Arch::Arm64)], "https://m.example/v1.4.3/runc.arm64");
    assert_eq!(supply.digests.into_iter().collect::<Vec<_>>(), [((Component::Runc, Arch::Amd64), digest)]);
}

#[test]
fn both_shapes_of_patches_are_read() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("kube-scheduler0+merge.yaml"), "metadata: {labels: {a: b}}\n").unwrap();
    let old = |on| format!("kubeadm_patches: {{enabled: {on}, source_dir: '{}'}}", folder.path().display());
    let patches = |vars: &str| fixture_with(1, 0, vars).control_plane.patches;
    let new = patches(
        "kubeadm_patches: [{target: kube-scheduler, type: merge, patch: {metadata: {labels: {a: b}}}}]",
    );
    assert_eq!((new.len(), patches(&old(true)), patches(&old(false))), (1, new, Vec::new()));
}

#[test]
fn plain_settings_reach_their_component() {
    let spec = fixture_with(
        1,
        1,
        "event_ttl_duration: 2h\nkube_feature_gates: [A=true]\nkube_kubeadm_scheduler_extra_args: {--v: 3}\n\
         etcd_extra_vars: {ETCD_LOG_LEVEL: warn}\nkubelet_max_pods: 50\nkube_cpu_reserved: 1\n\
         kubelet_node_custom_flags: ['--v=4']\nkube_proxy_scheduler: lc",
    );
    let plane = &spec.control_plane;
    assert_eq!(
        [&plane.apiserver_args["event-ttl"], &plane.scheduler_args["feature-gates"]],
        ["2h", "A=true"]
    );
    assert_eq!([&plane.scheduler_args["v"], &spec.etcd.extra_args["log-level"]], ["3", "warn"]);
    let kubelet =
        serde_json::json!({"featureGates": {"A": true}, "maxPods": 50, "kubeReserved": {"cpu": "1"}});
    assert_eq!(Some(&spec.hosts[1].kubelet_config), kubelet.as_object());
    assert_eq!((spec.hosts[0].kubelet_args.len(), spec.hosts[1].kubelet_args["v"].as_str()), (0, "4"));
    assert_eq!(spec.kube_proxy.extra["ipvs"]["scheduler"], "lc");
}

#[test]
fn templates_that_kubespray_evaluates_on_each_control_plane_may_differ_and_fail_on_workers() {
    let vars = "supplementary_addresses_in_ssl_keys: ['{{ ip }}', '{{ kube_apiserver_ip }}']\n\
                auto_renew_certificates: true\n\
                auto_renew_certificates_systemd_calendar: 'Sun 04:{{ groups.kube_control_plane.index(inventory_hostname) }}5'";
    let plane = fixture_with(3, 1, vars).control_plane;
    assert_eq!(plane.extra_sans, ["192.0.2.11", "10.233.0.1", "192.0.2.12", "192.0.2.13"]);
    assert_eq!(plane.renew_certificates.as_deref(), Some("Sun 04:05"));
}
