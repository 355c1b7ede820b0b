//! Bootstrap and joins.

use super::super::{apply, drift, weigh_unsupported};
use super::*;
use crate::facts::Standing;

#[test]
fn no_cluster_is_created_while_a_control_plane_is_silent_whatever_the_limit() {
    let mut world = bare(3, 1);
    assert_eq!(world.errors(), NONE);
    world.power_off("cp3");
    let findings = apply(&world.survey(), &["cp1".to_owned()].into());
    assert!(findings.iter().any(|finding| finding.is_error() && finding.hosts == ["cp3"]));
    assert!(findings.iter().any(|finding| finding.id == "bootstrap-withheld"));
}

#[test]
fn a_worker_that_once_worked_stops_a_bootstrap_even_outside_the_limit() {
    let mut world = running(1, 1, &["cp1"]);
    world.cluster = Some(Cluster::Absent);
    assert_eq!(errors(apply(&world.survey(), &["cp1".to_owned()].into())), ["host-in-other-cluster w1"]);
}

#[test]
fn an_outage_is_not_half_an_init() {
    let mut world = running(1, 0, &[]);
    world.host("cp1").kube.api_ready = false;
    assert!(world.host("cp1").kube.once_worked());
    world.cluster = Some(Cluster::Down { witnesses: vec!["cp1".to_owned()], why: String::new() });
    assert_eq!(world.errors(), ["cluster-down cp1"]);
    assert_eq!(world.survey().standing("cp1"), Standing::Member);
}

#[test]
fn an_init_that_stored_nothing_may_be_done_again_and_one_that_stored_a_cluster_may_not() {
    let mut world = running(1, 0, &[]);
    world.cluster = Some(Cluster::Absent);
    world.host("cp1").kube.init_unfinished = true;
    world.host("cp1").kube.etcd_held_a_cluster = false;
    assert_eq!(world.survey().standing("cp1"), Standing::HalfMade);
    world.host("cp1").kube.etcd_held_a_cluster = true;
    assert_eq!(world.errors(), ["host-in-other-cluster cp1"]);
}

#[test]
fn a_dead_worker_and_one_dead_control_plane_of_three_do_not_block_a_new_worker() {
    let mut world = running(3, 2, &["w2"]);
    world.power_off("w1");
    world.power_off("cp1");
    assert_eq!(world.errors(), NONE);
    world.power_off("cp2");
    assert_eq!(world.errors().len(), 2);
}

#[test]
fn a_dead_control_plane_blocks_a_new_one() {
    let mut world = running(5, 0, &["cp4", "cp5"]);
    world.power_off("cp1");
    assert!(world.errors().iter().any(|error| error.ends_with(" cp1")));
}

#[test]
fn a_host_with_another_ca_is_neither_joined_nor_cleaned() {
    let mut world = running(1, 1, &[]);
    world.host("w1").kube.ca_pem = new_ca();
    assert_eq!(world.errors(), ["host-in-other-cluster w1"]);
}

#[test]
fn a_working_node_that_lost_its_files_is_not_cleaned_away() {
    let mut world = running(1, 1, &[]);
    world.host("w1").kube.files.remove("kubelet.conf");
    assert_eq!(world.errors(), ["member-damaged w1"]);
}

#[test]
fn a_join_cut_short_is_finished_if_its_member_votes_and_otherwise_done_afresh() {
    let mut world = running(3, 0, &[]);
    world.live.nodes.remove(1);
    world.host("cp2").owned.insert(crate::render::kubeadm::JOIN.to_owned());
    let state = |world: &World| (world.survey().standing("cp2"), world.survey().join_can_resume("cp2"));
    assert_eq!(state(&world), (Standing::HalfMade, true));
    world.host("cp2").kube.api_ready = false;
    world.members()[1].healthy = false;
    assert_eq!(state(&world), (Standing::HalfMade, false));
}

#[test]
fn a_member_is_known_by_its_address_whatever_the_inventory_calls_it() {
    let mut world = running(1, 1, &[]);
    "w1.example.com".clone_into(&mut world.live.nodes[1].metadata.name);
    assert_eq!(world.survey().standing("w1"), Standing::Member);
    assert!(world.survey().unlisted_nodes().is_empty());
}

#[test]
fn an_install_only_setting_that_differs_is_an_error_and_the_clusters_value_is_used() {
    let mut world = running(1, 1, &["w1"]);
    world.live.config["kubernetesVersion"] = json!("v1.33.4");
    let survey = world.survey();
    assert_eq!(errors(drift(&survey)), ["setting-install-only "]);
    assert_eq!(survey.spec.version.minor, 33);
}

#[test]
fn a_node_that_the_inventory_lacks_is_only_reported() {
    let mut world = running(1, 2, &[]);
    world.unlist("w2");
    let findings = drift(&world.survey());
    assert!(findings.iter().any(|finding| finding.id == "node-not-in-inventory" && finding.hosts == ["w2"]));
    assert_eq!([errors(findings), world.errors()].concat(), NONE);
}

#[test]
fn an_unsupported_add_on_stops_everything_but_a_workers_join() {
    let stops = |world: World| {
        let row = crate::spec::foreign::unsupported("kube_network_plugin_multus").unwrap();
        let multus = Finding::error("setting-unsupported", "").setting(row);
        !errors(weigh_unsupported(&world.survey(), &world.everyone(), vec![multus])).is_empty()
    };
    assert!(stops(bare(1, 1)));
    assert!(stops(running(3, 1, &["cp2", "cp3"])));
    assert!(!stops(running(1, 1, &["w1"])));
}
