use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::artifacts::{Digest, sha256_hex};
use crate::spec::{MetalLb, fixture_with};

const CALICO: &str = "calico/v3.32.1/calico-vxlan.yaml";
const FLANNEL: &str = "flannel/v0.28.9/kube-flannel.yml";
const METALLB: &str = "metallb/v0.16.1/metallb-native.yaml";
const PROVIDER: &str = "kube-vip-cloud-provider/v0.0.12/kube-vip-cloud-controller.yaml";

const METALLB_BOTH_WAYS: &str = "
metallb_enabled: true
metallb_config:
  address_pools:
    near: {ip_range: [192.0.2.200-192.0.2.209]}
    routed: {ip_range: [198.51.100.0/24], auto_assign: false, avoid_buggy_ips: true}
  layer2: [near]
  layer3:
    metallb_peers:
      router: {peer_address: 192.0.2.1, peer_asn: 64512, my_asn: 4200000000, peer_port: 1179, multihop: true, password: not-a-real-one}";

/// Renders upstream's file, having made sure that it is the one that the spec would download.
fn rendered(file: &str, part: Part, workers: u8, vars: &str) -> Rendered {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    let path =
        std::env::var_os("KEELWRIGHT_TEST_DATA").map_or(default, PathBuf::from).join("manifests").join(file);
    let upstream =
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let spec = fixture_with(1, workers, vars);
    let addon = wanted(&spec).into_iter().find(|addon| addon.part() == part).unwrap();
    let Source::Manifest(artifact) = addon.source(&spec) else { panic!("{file} is no manifest") };
    assert_eq!(artifact.digest, Digest::Pinned(sha256_hex(upstream.as_bytes())));
    render(&spec, addon, &upstream).unwrap()
}

fn container(addon: &mut Rendered, kind: &str, name: &str) -> Value {
    addon.objects.find(kind, name).unwrap()["spec"]["template"]["spec"]["containers"][0].clone()
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let named: Vec<_> =
        container["env"].as_array().unwrap().iter().filter(|each| each["name"] == name).collect();
    assert_eq!(named.len(), 1, "{name}");
    &named[0]["value"]
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn calico_gets_the_pod_range_and_the_nodes_own_address() {
    let mut addon = rendered(CALICO, Part::PodNetwork, 1, "kube_pods_subnet: 10.8.0.0/16");
    let node = container(&mut addon, "DaemonSet", "calico-node");
    assert_eq!(variable(&node, "CALICO_IPV4POOL_CIDR"), "10.8.0.0/16");
    assert_eq!(variable(&node, "IP_AUTODETECTION_METHOD"), "kubernetes-internal-ip");
    assert_eq!(variable(&node, "CALICO_IPV4POOL_VXLAN"), "Always");
    assert_eq!(variable(&node, "CALICO_IPV4POOL_IPIP"), "Never");
    assert_eq!(addon.objects.0.len(), 38);
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn an_older_kubernetes_gets_the_calico_that_fits_it_and_ip_in_ip_its_own_manifest() {
    let vars = "kube_version: 1.32.3\ncalico_network_backend: bird\ncalico_ipip_mode: CrossSubnet\ncalico_vxlan_mode: Never";
    let mut addon = rendered("calico/v3.31.7/calico.yaml", Part::PodNetwork, 1, vars);
    let node = container(&mut addon, "DaemonSet", "calico-node");
    assert_eq!(variable(&node, "CALICO_IPV4POOL_IPIP"), "CrossSubnet");
    assert_eq!(variable(&node, "CALICO_IPV4POOL_VXLAN"), "Never");
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn every_image_goes_to_the_private_registry_those_of_init_containers_too() {
    let addon = rendered(CALICO, Part::PodNetwork, 1, "quay_image_repo: registry.example.com:5000/quay");
    let expected = ["cni", "node", "kube-controllers"]
        .map(|name| format!("registry.example.com:5000/quay/calico/{name}:v3.32.1"));
    assert_eq!(addon.objects.images(), expected);
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn a_changed_setting_changes_the_digests_of_its_config_map_and_its_readers_only() {
    let before = rendered(CALICO, Part::PodNetwork, 1, "calico_mtu: 1400");
    let after = rendered(CALICO, Part::PodNetwork, 5, "calico_mtu: 1380");
    let digest = |object: &Value| object["metadata"]["annotations"][DIGEST_ANNOTATION].clone();
    let pairs = before.objects.0.iter().zip(&after.objects.0);
    let changed: Vec<_> =
        pairs.filter(|(a, b)| digest(a) != digest(b)).map(|(a, _)| Key::of(a).to_string()).collect();
    assert_eq!(changed, ["ConfigMap calico-config", "DaemonSet calico-node"]);
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn flannel_gets_the_pod_range_and_an_interface() {
    let vars = "kube_network_plugin: flannel\nkube_pods_subnet: 10.8.0.0/16";
    let mut addon = rendered(FLANNEL, Part::PodNetwork, 1, vars);
    let text = addon.objects.find("ConfigMap", "kube-flannel-cfg").unwrap()["data"]["net-conf.json"].clone();
    assert_eq!(
        serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap(),
        json!({"Network": "10.8.0.0/16", "EnableNFTables": false, "Backend": {"Type": "vxlan"}})
    );
    assert_eq!(container(&mut addon, "DaemonSet", "kube-flannel-ds")["args"][3], "--iface=$(NODE_IP)");

    let mut named = rendered(FLANNEL, Part::PodNetwork, 1, &format!("{vars}\nflannel_interface: bond0"));
    assert_eq!(container(&mut named, "DaemonSet", "kube-flannel-ds")["args"][3], "--iface=bond0");
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn the_provider_runs_the_chosen_release_with_pools_by_namespace() {
    let vars = "
kubernetes_loadbalancer: kube_vip
kubernetes_kube_vip_cloud_provider_version: v0.0.8
kubernetes_loadbalancer_addresses: ['cidr-global: 192.0.2.200/30,192.0.2.208/30', 'cidr-shop: 192.0.2.224/29']";
    let mut addon = rendered(PROVIDER, Part::ServiceLb, 1, vars);
    let provider = container(&mut addon, "Deployment", "kube-vip-cloud-provider");
    assert_eq!(provider["image"], "ghcr.io/kube-vip/kube-vip-cloud-provider:v0.0.8");
    assert_eq!(provider["imagePullPolicy"], "IfNotPresent");
    assert_eq!(
        addon.objects.find("ConfigMap", "kubevip").unwrap()["data"],
        json!({"cidr-global": "192.0.2.200/30,192.0.2.208/30", "cidr-shop": "192.0.2.224/29"})
    );
}

#[test]
#[ignore = "needs upstream's manifests: run tests/run"]
fn metallb_announces_from_control_planes_only_where_there_is_no_other_node() {
    for (workers, announces) in [(0, true), (1, false)] {
        let mut addon = rendered(METALLB, Part::ServiceLb, workers, METALLB_BOTH_WAYS);
        let args = container(&mut addon, "DaemonSet", "speaker")["args"].clone();
        assert_eq!(args.as_array().unwrap().contains(&"--ignore-exclude-lb".into()), announces);
    }
}

/// A scenario on lab hosts gives this snapshot to a real API server.
#[test]
fn metallb_pools_and_peers() {
    let ServiceLb::MetalLb(MetalLb { pools, peers, .. }) = fixture_with(1, 1, METALLB_BOTH_WAYS).service_lb
    else {
        panic!()
    };
    let objects = metallb::configuration(&pools, &peers).unwrap().0;
    let documents: Vec<_> = objects.iter().map(|object| serde_yaml::to_string(object).unwrap()).collect();
    insta::assert_snapshot!(documents.join("---\n"));
}

#[test]
fn a_metallb_pool_goes_to_the_peers_that_list_it_and_may_be_in_layer_2_as_well() {
    let vars = format!(
        "{METALLB_BOTH_WAYS}\n      edge: {{peer_address: 192.0.2.2, peer_asn: 1, my_asn: 2, address_pool: [near]}}"
    );
    let ServiceLb::MetalLb(MetalLb { pools, peers, .. }) = fixture_with(1, 1, &vars).service_lb else {
        panic!()
    };
    let objects = serde_json::json!(metallb::configuration(&pools, &peers).unwrap().0);
    let announced = objects.as_array().unwrap().iter().filter_map(|object| {
        let way = object["kind"].as_str()?.strip_suffix("Advertisement")?;
        Some(format!("{way} {}", object["spec"]))
    });
    assert_eq!(
        announced.collect::<Vec<_>>(),
        [
            r#"L2 {"ipAddressPools":["near"]}"#,
            r#"BGP {"ipAddressPools":["near"]}"#,
            r#"BGP {"ipAddressPools":["routed"],"peers":["router"]}"#
        ]
    );
}

#[test]
fn a_manifest_of_another_shape_is_refused_with_what_it_lacks() {
    let spec = fixture_with(1, 1, "kube_network_plugin: flannel");
    let error = |text| render(&spec, pod_network(&spec).unwrap(), text).err().unwrap().to_string();
    assert_eq!(
        error("kind: ConfigMap\nmetadata: {name: other}"),
        "its manifest has no ConfigMap kube-flannel-cfg"
    );
    assert_eq!(error("<html>"), "its manifest is not valid: document 1 is not an object");
    assert!(error("a: [").starts_with("its manifest is not valid"));
}

#[test]
fn ciliums_extra_values_outrank_what_follows_from_the_inventory() {
    let vars = "kube_network_plugin: cilium\ncilium_kube_proxy_replacement: strict\ncilium_tunnel_mode: disabled\n\
        kube_pods_subnet: 10.8.0.0/16\nquay_image_repo: registry.example.com/quay\n\
        cilium_extra_values: {operator: {replicas: 5}, encryption: {enabled: true, type: wireguard}}";
    let spec = fixture_with(1, 1, vars);
    let values = Value::Object(releases(&spec).remove(0).values.map);
    assert!(!spec.kube_proxy.enabled && values["kubeProxyReplacement"] == true);
    assert_eq!([&values["routingMode"], &values["ipv4NativeRoutingCIDR"]], ["native", "10.8.0.0/16"]);
    let image = json!({"repository": "registry.example.com/quay/cilium/operator"});
    assert_eq!(values["operator"], json!({"rollOutPods": true, "replicas": 5, "image": image}));
    let ports = pod_network(&spec).unwrap().on_hosts(&spec).ports;
    assert_eq!(Vec::from_iter(ports.iter().map(|port| port.number)), [51871, 4240]);
}
