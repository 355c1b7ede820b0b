//! Moving a running cluster to another endpoint.

use super::*;
use crate::testing::World;

const OTHER_VIP: &str = "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.101}\n";
const LOCALHOST: &str = "keelwright_endpoint_mode: localhost\n";

fn moving(planes: u8, from: &str, to: &str) -> World {
    let mut world = World::running(planes, 1, from);
    world.set_vars(to);
    world
}

/// Its first step has run.
fn begun(mut world: World) -> World {
    let planned = world.survey().endpoint_move().unwrap();
    world.live.record.as_mut().unwrap().as_mut().unwrap().endpoint_move = Some([planned.from, planned.to]);
    world
}

#[test]
fn plans() {
    let cases =
        [(1, "", HAPROXY), (2, HAPROXY, OTHER_VIP), (2, LOCALHOST, KUBE_VIP), (2, KUBE_VIP, LOCALHOST)];
    let plan = |(planes, from, to)| format!("==\n{}\n", moving(planes, from, to).plan(&APPLY).graph);
    insta::assert_snapshot!("endpoint_moves", cases.map(plan).concat());
}

#[test]
fn the_old_endpoint_goes_only_after_every_node_and_kube_proxy_have_left_it() {
    let steps = turns(&moving(3, HAPROXY, OTHER_VIP).plan(&APPLY));
    let last_to_leave = steps.iter().rposition(|step| step.contains(" repoint")).unwrap();
    let first_to_go = steps.iter().position(|step| step.ends_with(" old-endpoint")).unwrap();
    assert!(last_to_leave < first_to_go, "{steps:?}");
}

#[test]
fn every_node_has_to_take_part() {
    let mut world = moving(1, "", HAPROXY);
    let mut unlisted = world.clone();
    unlisted.unlist("w1");
    world.power_off("w1");
    for world in [world, unlisted] {
        assert_eq!(errors(&world.plan(&APPLY)), ["endpoint-move-blocked w1"]);
    }
}

#[test]
fn two_endpoints_that_cannot_answer_side_by_side_are_refused() {
    let other_kube_vip = KUBE_VIP.replace(".100", ".101");
    for (from, to) in [(HAPROXY, KUBE_VIP), (KUBE_VIP, &other_kube_vip)] {
        assert_eq!(errors(&moving(3, from, to).plan(&APPLY)), ["endpoint-move-clash "]);
    }
}

#[test]
fn an_unfinished_move_goes_on_or_back_and_stops_an_upgrade() {
    let mut world = begun(moving(3, HAPROXY, OTHER_VIP));
    let direction = |world: &World| {
        let planned = world.survey().endpoint_move().unwrap();
        [planned.from.host, planned.to.host]
    };
    assert_eq!(direction(&world), ["192.0.2.100", "192.0.2.101"]);
    for operation in [upgrade(), reboot()] {
        assert!(
            errors(&world.plan(&operation)).contains(&"endpoint-move-unfinished ".to_owned()),
            "{operation:?}"
        );
    }
    world.set_vars(HAPROXY);
    assert_eq!(direction(&world), ["192.0.2.101", "192.0.2.100"]);
    world.set_vars(LOCALHOST);
    assert_eq!(errors(&world.plan(&APPLY)), ["endpoint-move-unfinished "]);
}

#[test]
fn whoever_has_waived_the_difference_keeps_the_running_endpoint() {
    let waived = format!("{OTHER_VIP}keelwright_waive: [setting-install-only]");
    assert_eq!(turns(&moving(3, HAPROXY, &waived).plan(&APPLY)), [""; 0]);
}
