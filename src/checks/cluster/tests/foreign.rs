//! Clusters that we did not build.

use semver::Version;

use super::*;
use crate::render::File;

fn theirs(new: &[&str]) -> World {
    running(3, 2, new).built_by_another()
}

#[test]
fn where_nodes_have_proxies_a_worker_joins_through_a_healthy_control_plane_and_a_control_plane_is_refused() {
    let with_proxies = |new: &[&str]| {
        let mut world = theirs(new);
        world.live.peers.worker.as_mut().unwrap().kubelet_server = Some("https://localhost:6443".to_owned());
        world
    };
    let mut world = with_proxies(&["w2"]);
    world.power_off("cp1");
    assert_eq!(world.errors(), NONE);
    assert_eq!(world.survey().layout.endpoint(), "192.0.2.12:6443");
    assert_eq!(with_proxies(&["cp3"]).errors(), ["cluster-not-ours cp3"]);
}

#[test]
fn a_control_plane_is_refused_until_kubeadm_knows_of_a_flag_that_was_added_by_hand() {
    let mut world = theirs(&["cp3"]);
    world.live.peers.control_plane.as_mut().unwrap().api_flags =
        ["etcd-servers", "encryption-provider-config"].map(String::from).into();
    assert_eq!(world.errors(), ["cluster-not-ours cp3"]);
    world.live.config["apiServer"] = json!({"extraArgs": [{"name": "encryption-provider-config"}]});
    assert_eq!(world.errors(), NONE);
}

#[test]
fn a_kubernetes_too_old_for_our_join_is_refused() {
    let mut world = theirs(&["w2"]);
    world.live.config["kubernetesVersion"] = json!("v1.29.5");
    assert_eq!(world.errors(), ["version-unsupported w2"]);
}

#[test]
fn their_damaged_node_is_never_cleaned_even_when_it_is_not_ready() {
    let mut world = theirs(&[]);
    world.host("w1").kube.files.remove("kubelet.conf");
    world.live.nodes[3].status.conditions.clear();
    assert_eq!(world.errors(), ["member-damaged w1"]);
}

#[test]
fn a_new_worker_inherits_the_runtime_and_kubelet_settings_but_not_the_peers_identity() {
    let mut world = theirs(&["w2"]);
    let peer = world.live.peers.worker.as_mut().unwrap();
    let flags =
        [("node-ip", "192.0.2.21"), ("v", "2"), ("image-credential-provider-config", "/etc/theirs.yaml")];
    peer.kubelet_flags = flags.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    peer.kubelet_config =
        serde_json::from_value(json!({"address": "192.0.2.21", "clusterDNS": ["169.254.25.10"]})).unwrap();
    peer.runtime_files =
        vec![File::new("/etc/containerd/certs.d/quay.io/hosts.toml", "[host.'https://mirror.example']")];
    let spec = world.survey().spec;
    let host = spec.host("w2").unwrap();
    assert_eq!(spec.runtime.containerd, Version::new(1, 7, 24));
    assert_eq!(
        spec.runtime.registries.iter().find(|r| r.prefix == "quay.io").unwrap().mirrors[0].url,
        "https://mirror.example"
    );
    assert_eq!(
        json!([host.kubelet_args, host.kubelet_config]),
        json!([{"v": "2"}, {"clusterDNS": ["169.254.25.10"]}])
    );
}

#[test]
fn a_new_worker_listens_on_its_own_address_only_if_its_peer_does() {
    for (address, is_bound) in [("192.0.2.21", true), ("0.0.0.0", false)] {
        let mut world = theirs(&["w2"]);
        world.live.peers.worker.as_mut().unwrap().kubelet_config.insert("address".into(), address.into());
        assert_eq!(world.survey().spec.host("w2").unwrap().kubelet_on_node_ip, is_bound);
    }
}

#[test]
fn what_a_new_worker_lacks_of_its_peers_system_and_does_not_get_is_named() {
    let mut world = theirs(&["w2"]);
    let lines = [
        "sysctl net.ipv4.ip_local_reserved_ports=30000-32767",
        "sysctl vm.max_map_count=262144",
        "module nbd",
    ];
    world.live.peers.worker.as_mut().unwrap().system = lines.map(String::from).into();
    world.live.peers.newcomers.insert("w2".into(), ["module nbd".to_owned()].into());
    let findings = crate::checks::cluster::apply(&world.survey(), &world.everyone());
    let message = &findings.iter().find(|finding| finding.id == "settings-from-peer").unwrap().message;
    assert!(message.ends_with("except for the sysctl vm.max_map_count=262144"), "{message}");
}

#[test]
fn no_advice_changes_a_variable_that_their_tool_reads() {
    use crate::checks::cluster::fit_advice;
    let edit = crate::edit::Edit::set(crate::spec::setting::KUBE_PROXY_MODE, "iptables");
    let advice = Finding::warning("some-advice", "a message").fix("change it").edit(edit);
    assert_eq!(fit_advice(&running(3, 2, &[]).survey(), advice.clone()), Some(advice.clone()));
    assert_eq!(fit_advice(&theirs(&[]).survey(), advice).unwrap().edits, []);

    let unsupported =
        Finding { setting: Some("enable_nodelocaldns"), ..Finding::warning("setting-unsupported", "") };
    assert_eq!(fit_advice(&theirs(&[]).survey(), unsupported), None);
}

#[test]
fn a_cluster_is_adopted_only_whole_and_healthy() {
    let refused = |world: &World| errors(crate::checks::cluster::adoption(&world.survey()));
    assert_eq!(refused(&on_containerd(theirs(&[]))), NONE);
    let mut world = on_containerd(theirs(&[]));
    world.unlist("w2");
    world.live.nodes[3].status.node_info.container_runtime_version = "cri-o://1.34.0".into();
    world.members()[1].healthy = false;
    assert_eq!(refused(&world), ["adopt-refused w2", "adopt-refused w1", "adopt-refused "]);
}

fn on_containerd(mut world: World) -> World {
    for node in &mut world.live.nodes {
        node.status.node_info.container_runtime_version = "containerd://1.7.24".into();
    }
    world
}
