use std::collections::BTreeMap;

use super::*;
use crate::spec::fixture_with;

const VIP: &str = "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 192.0.2.100";
const BGP: &str = "
kube_vip_bgp_enabled: true
kube_vip_bgp_peeraddress: 192.0.2.1
kube_vip_bgp_peerpass: a$(b)-not-real
kube_vip_bgppeers: ['192.0.2.2:64513::true']";

fn rendered(vars: &str, credentials: Credentials) -> Pod {
    let placement = Placement { interface: "ens3".to_owned(), address: [192, 0, 2, 11].into() };
    pod(&fixture_with(3, 0, vars), &placement, credentials)
}

fn variables(vars: &str) -> BTreeMap<String, String> {
    let env = rendered(vars, Credentials::Admin).spec.unwrap().containers.remove(0).env.unwrap();
    env.into_iter().map(|each| (each.name, each.value.unwrap_or_default())).collect()
}

/// A scenario on lab hosts gives this snapshot to a real API server.
#[test]
fn in_bgp_mode() {
    insta::assert_snapshot!(
        serde_yaml::to_string(&rendered(&format!("{VIP}{BGP}"), Credentials::Admin)).unwrap()
    );
}

#[test]
fn arp_elects_one_holder_on_the_hosts_own_interface() {
    let env = variables(VIP);
    let set = ["vip_arp", "vip_leaderelection", "cp_enable", "vip_interface", "address", "port"]
        .map(|name| &env[name]);
    assert_eq!(set, ["true", "true", "true", "ens3", "192.0.2.100", "6443"]);
    assert!(!env.contains_key("svc_enable") && !env.contains_key("bgp_enable"));
}

#[test]
fn variables_follow_the_version() {
    let old = variables(&format!("{VIP}{BGP}\nkube_vip_version: 0.8.10"));
    assert!(old.contains_key("vip_cidr") && !old.contains_key("vip_subnet"));
    // It cannot withdraw a dead API server's route, so only the leader may announce one.
    assert!(
        old.contains_key("vip_leaderelection") && !old.contains_key("control_plane_health_check_address")
    );
    let new = variables(&format!("{VIP}\nkube_vip_version: 0.9.0"));
    assert!(new.contains_key("vip_subnet") && !new.contains_key("vip_cidr"));
}

#[test]
fn init_mounts_the_super_admins_file_where_kube_vip_looks_for_the_admins() {
    let pod = rendered(VIP, Credentials::SuperAdmin).spec.unwrap();
    let source = pod.volumes.unwrap().remove(0).host_path.unwrap();
    assert_eq!((&*source.path, source.type_.as_deref()), ("/etc/kubernetes/super-admin.conf", Some("File")));
    assert_eq!(pod.containers[0].volume_mounts.as_ref().unwrap()[0].mount_path, ADMIN_CONF);
}

#[test]
fn beside_another_endpoint_it_announces_services_and_leaves_the_vip_alone() {
    let env = variables(
        "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.100}\n\
         kubernetes_loadbalancer_addresses: ['range-global: 192.0.2.200-192.0.2.209']",
    );
    assert_eq!([&env["svc_enable"], &env["kubernetes_addr"]], ["true", "https://kubernetes:6443"]);
    assert!(!env.contains_key("cp_enable") && !env.contains_key("address"));
}

#[test]
fn only_masquerading_is_privileged_and_it_has_an_image_of_its_own() {
    let container = |vars: &str| rendered(vars, Credentials::Admin).spec.unwrap().containers.remove(0);
    assert_eq!(container(VIP).security_context.unwrap().privileged, None);
    let vars =
        "kube_vip_lb_enable: true\nkube_vip_lb_fwdmethod: masquerade\ngithub_image_repo: mirror.example.com";
    let masquerading = container(&format!("{VIP}\n{vars}"));
    assert_eq!(masquerading.image.unwrap(), "mirror.example.com/kube-vip/kube-vip-iptables:v1.2.3");
    assert_eq!(masquerading.security_context.unwrap().privileged, Some(true));
}
