//! Taking hosts out.

use super::super::{named_by_endpoint, removal};
use super::*;
use crate::facts::{Leaver, Presence};

fn removing(world: &World, names: &[&str]) -> Vec<String> {
    errors(removal(&world.survey(), &names.iter().map(ToString::to_string).collect::<Vec<_>>()))
}

#[test]
fn control_planes_may_leave_down_to_the_last() {
    let world = running(3, 1, &[]);
    assert_eq!(removing(&world, &["cp1", "cp2", "w1"]), NONE);
    assert_eq!(removing(&world, &["cp1", "cp2", "cp3"]), ["remove-last-control-plane cp1,cp2,cp3"]);
}

#[test]
fn with_one_of_three_dead_it_must_go_before_a_healthy_one() {
    let mut world = running(3, 1, &[]);
    world.power_off("cp1");
    assert_eq!(removing(&world, &["cp2"]), ["etcd-quorum cp2"]);
    assert_eq!(removing(&world, &["cp1", "cp2"]), NONE);
    assert_eq!(removing(&world, &["w1"]), NONE);
}

#[test]
fn the_host_that_the_endpoint_names_stays() {
    let mut world = running(3, 0, &[]);
    world.live.config["controlPlaneEndpoint"] = json!("192.0.2.11:6443");
    assert_eq!(removing(&world, &["cp1"]), ["remove-endpoint-host cp1"]);
    assert_eq!(removing(&world, &["cp2"]), NONE);

    world.live.config["controlPlaneEndpoint"] = json!("api.example.com:6443");
    let survey = world.survey();
    let leaver = Leaver::find(&survey, "cp2").unwrap();
    assert_eq!(named_by_endpoint(&survey, &leaver, &[[192, 0, 2, 12].into()]).unwrap().hosts, ["cp2"]);
}

#[test]
fn a_host_with_another_ca_is_not_wiped() {
    let mut world = running(1, 1, &[]);
    world.host("w1").kube.ca_pem = new_ca();
    assert_eq!(removing(&world, &["w1"]), ["host-in-other-cluster w1"]);
}

#[test]
fn a_silent_host_must_be_off_and_is_not_believed_to_be_while_its_member_answers() {
    let mut world = running(3, 1, &[]);
    world.facts.remove("cp1");
    world.power_off("w1");
    assert!(Leaver::find(&world.survey(), "w1").unwrap().must_be_off());
    assert_eq!(removing(&world, &["cp1"]), ["remove-host-alive cp1"]);
}

#[test]
fn a_node_or_member_that_only_the_cluster_knows_can_be_named() {
    let mut world = running(3, 1, &[]);
    world.power_off("cp3");
    world.live.nodes.remove(2);
    for host in ["cp3", "w1"] {
        world.unlist(host);
    }
    let found =
        |name| Leaver::find(&world.survey(), name).map(|leaver| (leaver.presence, leaver.must_be_off()));
    assert_eq!(found("w1"), Some((Presence::Unlisted, false)));
    assert_eq!(found("cp3"), Some((Presence::Unlisted, true)));
    assert_eq!(found("w9"), None);
}

#[test]
fn a_new_machine_with_an_old_nodes_name_is_not_the_one_that_is_removed() {
    let mut world = running(1, 1, &[]);
    world.power_off("w1");
    world.spec.hosts[1].ip = Some([192, 0, 2, 99].into());
    world.facts.insert("w1".to_owned(), HostFacts::parse("address eth0 192.0.2.99/24"));
    assert_eq!(Leaver::find(&world.survey(), "w1").unwrap().presence, Presence::Unlisted);
}

#[test]
fn anothers_control_plane_stays_where_its_etcd_is_a_service() {
    let mut world = running(3, 1, &[]);
    world.live.ours = false;
    world.live.config["etcd"] = json!({"external": {}});
    assert_eq!(removing(&world, &["cp3", "w1"]), ["remove-not-ours cp3"]);
}
