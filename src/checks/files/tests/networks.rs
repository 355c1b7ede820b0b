use super::Fix::{Edits, Words};
use super::*;

const KUBE_VIP: &str = "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 192.0.2.100\n";

#[track_caller]
fn with_kube_vip(id: &str, fix: Fix, vars: &str) -> Finding {
    in_vars(id, fix, &format!("{KUBE_VIP}{vars}\n"))
}

#[test]
fn the_cluster_ranges_overlap_nothing() {
    in_vars("range-overlap", Edits, "kube_pods_subnet: «10.233.0.0/16|10.234.0.0/16»");
    let finding = in_vars("range-overlap", Edits, "kube_service_addresses: «10.233.0.0/16|10.234.0.0/16»");
    assert_eq!(finding.setting, Some("kube_service_addresses"));
    assert_eq!(
        in_vars("range-overlap", Edits, "kube_pods_subnet: «192.0.0.0/16|10.1.0.0/16»").hosts.len(),
        5
    );
    in_vars("range-overlap", Edits, "kube_pods_subnet: «169.254.0.0/16|10.1.0.0/16»");
    in_hosts("range-overlap", Edits, "w3 ip=10.«233|234».64.9");
    in_vars(
        "range-overlap",
        Edits,
        "kube_service_addresses: 10.«9|8».0.0/16\nupstream_dns_servers: [10.9.0.53]",
    );
}

#[test]
fn a_range_that_holds_the_hosts_is_not_blamed_again_for_the_vip_and_the_pool() {
    let vars =
        "kubernetes_loadbalancer_addresses: [192.0.2.200/29]\nkube_pods_subnet: «192.0.0.0/16|10.1.0.0/16»";
    with_kube_vip("range-overlap", Edits, vars);
}

#[test]
fn the_cluster_ranges_have_a_size_that_works() {
    in_vars("range-too-small", Edits, "kube_pods_subnet: 10.1.0.0/«22|21»");
    let many = format!("{HOSTS}n[1:«60|59»]\n");
    assert!(!in_files("range-too-small", Edits, &many, "").is_error());
    assert!(in_files("range-too-small", Edits, &many, "kube_network_plugin: flannel").is_error());
    in_vars("range-too-small", Edits, "kube_network_node_prefix: «16|24»");
    in_vars("range-too-small", Edits, "kube_service_addresses: 10.1.0.0/«29|28»");
    in_vars("range-too-large", Edits, "kube_service_addresses: 10.96.0.0/«11|12»");
    in_vars("node-range-too-small", Edits, "kube_network_plugin: flannel\nkube_network_node_prefix: «26|25»");
    in_vars("ipv6-unsupported", Words, "kube_pods_subnet: 10.1.0.0/16«,fd00::/56|»");
    in_vars("value-invalid", Words, "kube_pods_subnet: 10.1.0.0«|/16»");
}

#[test]
fn the_vip_is_a_free_address() {
    let vip = |address: &str| {
        format!("keelwright_endpoint_mode: kube-vip\nkube_vip_address: «{address}|192.0.2.100»")
    };
    in_vars("endpoint-address-missing", Words, &vip(""));
    assert_eq!(in_vars("vip-is-host", Words, &vip("192.0.2.12")).hosts, ["cp2"]);
    in_vars("address-expected", Words, &vip("api.example.com"));
    in_vars("address-unusable", Words, &vip("127.0.0.1"));
    in_vars("range-overlap", Words, &vip("10.233.0.100"));
    in_vars(
        "endpoint-address-missing",
        Words,
        "keelwright_endpoint_mode: external\n«|loadbalancer_apiserver: {address: lb.example.com}»",
    );
    in_vars(
        "vip-unused",
        Edits,
        "kube_vip_enabled: true\nkube_vip_address: 192.0.2.100\n«|kube_vip_controlplane_enabled: true»",
    );
}

#[test]
fn the_endpoint_has_a_name_of_its_own() {
    with_kube_vip("name-invalid", Words, "apiserver_loadbalancer_domain_name: «https://|»api.example.com");
    with_kube_vip("endpoint-name-is-host", Words, "apiserver_loadbalancer_domain_name: «cp1|api»");
    with_kube_vip(
        "endpoint-name-local",
        Edits,
        "apiserver_loadbalancer_domain_name: «lb-apiserver.kubernetes.local|api»",
    );
    in_vars("endpoint-single-point", Edits, "keelwright_endpoint_mode: «direct|localhost»");
    in_vars(
        "endpoint-single-point",
        Words,
        "loadbalancer_apiserver: {address: 192.0.2.11, port: «6443|8443»}",
    );
}

#[test]
fn ports_do_not_clash() {
    let haproxy = "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver:\n  address: 192.0.2.100\n  port: «6443|8443»\n";
    assert_eq!(line(&in_vars("port-clash", Edits, haproxy)), "group_vars/all.yml:4");
    in_vars("port-clash", Edits, "kube_apiserver_port: «2379|443»");
    in_vars("port-clash", Edits, "loadbalancer_apiserver_port: «10250|6443»");
    with_kube_vip(
        "endpoint-port-mismatch",
        Edits,
        "loadbalancer_apiserver: {address: 192.0.2.100, port: «8443|6443»}",
    );
    in_vars("range-reversed", Edits, "kube_apiserver_node_port_range: «32767-30000|30000-32767»");
}

#[test]
fn settings_of_kube_vip_agree_with_the_rest() {
    with_kube_vip("settings-contradict", Edits, "loadbalancer_apiserver: {address: 192.0.2.«101|100»}");
    with_kube_vip("settings-contradict", Edits, "kube_vip_arp_enabled: «false|true»");
    let bgp = "kube_vip_bgp_enabled: true\nkube_vip_bgp_peeraddress: 192.0.2.1\n";
    with_kube_vip("settings-contradict", Edits, &format!("{bgp}kube_vip_arp_enabled: «true|false»"));
    with_kube_vip(
        "bgp-peer-missing",
        Words,
        "kube_vip_bgp_enabled: true\nkube_vip_bgppeers: [«|'192.0.2.1:65001::false'»]",
    );
    let metallb = "metallb_enabled: true\nmetallb_ip_range: [192.0.2.200/29]\n";
    with_kube_vip("settings-contradict", Edits, &format!("{metallb}kube_vip_services_enabled: «true|false»"));
    in_vars("bgp-peer-missing", Words, &format!("{metallb}metallb_protocol: «bgp|layer2»"));
}

#[test]
fn strict_arp_is_needed_only_where_kube_proxy_runs_ipvs() {
    let old = "kube_version: 1.34.3\nkube_proxy_strict_arp: false\n";
    with_kube_vip("strict-arp-needed", Edits, &format!("{old}kube_proxy_mode: «ipvs|iptables»"));
    let replaced =
        format!("{KUBE_VIP}{old}kube_proxy_mode: ipvs\nkube_network_plugin: cni\nkube_proxy_remove: true\n");
    assert_clean(&workspace(HOSTS, &replaced));
}

#[test]
fn pools_hold_free_addresses() {
    let pool = |range: &str| {
        format!(
            "kubernetes_loadbalancer_addresses:\n- 'range-a: 192.0.2.230-192.0.2.239'\n- 'range-global: «{range}|192.0.2.200-192.0.2.209»'"
        )
    };
    with_kube_vip("range-reversed", Edits, &pool("192.0.2.209-192.0.2.200"));
    assert_eq!(with_kube_vip("pool-overlap", Words, &pool("192.0.2.20-192.0.2.21")).hosts, ["w1"]);
    for range in ["192.0.2.100-192.0.2.110", "192.0.2.200-192.0.2.230", "10.233.64.1-10.233.64.9"] {
        with_kube_vip("pool-overlap", Words, &pool(range));
    }
    assert_eq!(
        line(&with_kube_vip("value-invalid", Words, &pool("192.0.2.200-209"))),
        "group_vars/all.yml:5"
    );
    in_vars(
        "name-invalid",
        Words,
        "kubernetes_loadbalancer_addresses: ['cidr-«My_Team|team»: 192.0.2.200/29']",
    );
    in_vars("pool-missing", Words, "metallb_enabled: «true|false»");
    let config = "metallb_enabled: true\nmetallb_config:\n  address_pools: {a: {ip_range: [192.0.2.200/29]}}\n  layer2: [«b|a»]";
    in_vars("pool-unknown", Words, config);
    let peer = "{peer_address: 192.0.2.1, peer_asn: 65001, my_asn: 65000«, communities: [a]|»}";
    in_vars(
        "setting-unsupported",
        Words,
        &config.replace("layer2: [«b|a»]", &format!("layer3: {{metallb_peers: {{r: {peer}}}}}")),
    );
}

#[test]
fn the_pod_network_fits_the_rest() {
    in_vars("pod-network-later", Words, "kube_network_plugin: «kube-ovn|cilium»");
    in_vars("settings-contradict", Edits, "kube_proxy_remove: «true|false»");
    in_vars("settings-contradict", Edits, "calico_vxlan_mode: «Always|Never»\ncalico_ipip_mode: Always");
    in_vars(
        "settings-contradict",
        Words,
        "kube_kubeadm_controller_extra_args: {cluster-cidr: 10.«1.0|233.64».0/18}",
    );
    in_vars("settings-contradict", Words, "kubelet_config_extra_args: {cgroupDriver: «cgroupfs|systemd»}");
}

#[test]
fn a_dns_address_that_is_written_out_must_be_the_one_that_is_used() {
    in_vars("setting-unsupported", Fix::Edits, "skydns_server: 10.233.0.«3|10»\n");
    assert_clean(&workspace(HOSTS, "skydns_server: '{{ kube_service_addresses | nthhost(3) }}'\n"));
}
