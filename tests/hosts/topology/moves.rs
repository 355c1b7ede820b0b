//! One cluster through every kind of endpoint, with a workload that must not notice.

use rustix::process::Signal;
use serde_json::json;

use super::assert_second_apply_changes_nothing;
use crate::support::{Apply, Lab, VIP};

const NODES: [&str; 4] = ["cp1", "spare1", "spare2", "w1"];
const SECOND_VIP: &str = "10.77.0.200";

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_single_control_plane_grows_to_three_behind_a_vip_and_the_endpoint_moves_on() {
    let lab = Lab::up("--control-planes 1 --workers 1 --spare 2");
    lab.apply();
    lab.without_a_restart("w1", || {
        lab.stages(&[
            ("a VIP and two control planes at once", one_apply_moves_and_grows),
            ("a move that is killed, and taken back", a_killed_move_is_undone_by_the_old_inventory),
            ("another VIP", the_old_vip_is_given_up_last),
            ("a proxy on each node", |lab| {
                lab.remove_variable("loadbalancer_apiserver");
                move_to(lab, "localhost", "127.0.0.1:6445");
                assert_eq!(lab.holders_of(SECOND_VIP), [""; 0]);
            }),
            ("kube-vip", |lab| {
                lab.set_variable("kube_vip_address", VIP);
                move_to(lab, "kube-vip", &format!("{VIP}:6443"));
                assert!(!lab.try_on("w1", "pidof haproxy").succeeded());
            }),
            ("away from kube-vip", |lab| {
                lab.remove_variable("kube_vip_address");
                ask_for_haproxy(lab, SECOND_VIP);
                move_to(lab, "haproxy", &format!("{SECOND_VIP}:8443"));
                assert_eq!(lab.holders_of(VIP), [""; 0]);
            }),
        ]);
    });
}

fn ask_for_haproxy(lab: &Lab, vip: &str) {
    lab.set_variable("keelwright_endpoint_mode", "haproxy");
    lab.set_variable("loadbalancer_apiserver", json!({"address": vip, "port": 8443}));
}

fn move_to(lab: &Lab, mode: &str, endpoint: &str) {
    lab.set_variable("keelwright_endpoint_mode", mode);
    lab.apply();
    lab.assert_uses_endpoint(&NODES, endpoint);
    assert_second_apply_changes_nothing(lab, &[]);
}

fn one_apply_moves_and_grows(lab: &Lab) {
    ask_for_haproxy(lab, VIP);
    ["spare1", "spare2"].iter().for_each(|host| lab.add_host(host, &["kube_control_plane", "etcd"]));
    lab.without_an_outage("10.77.0.11:6443", || move_to(lab, "haproxy", &format!("{VIP}:8443")));
    crate::scale::assert_one_tidy_cluster(lab, &NODES);
}

fn a_killed_move_is_undone_by_the_old_inventory(lab: &Lab) {
    ask_for_haproxy(lab, SECOND_VIP);
    lab.without_an_outage(&format!("{VIP}:8443"), || {
        let mut apply = Apply::start(lab);
        apply.wait_for_step("spare1", "repoint", "changed");
        apply.signal(Signal::KILL);
        while apply.read_event() {}
        lab.keelwright(&["reboot", "--yes"]).assert_status(1).assert_mentions("endpoint-move-unfinished");
        ask_for_haproxy(lab, VIP);
        move_to(lab, "haproxy", &format!("{VIP}:8443"));
    });
    assert_eq!(lab.holders_of(SECOND_VIP), [""; 0]);
}

fn the_old_vip_is_given_up_last(lab: &Lab) {
    ask_for_haproxy(lab, SECOND_VIP);
    let mut apply = Apply::start(lab);
    lab.without_an_outage(&format!("{VIP}:8443"), || apply.wait_for_step("w1", "repoint", "changed"));
    apply.assert_ends_with(0);
    lab.assert_uses_endpoint(&NODES, &format!("{SECOND_VIP}:8443"));
    assert_eq!((lab.holders_of(VIP).len(), lab.holders_of(SECOND_VIP).len()), (0, 1));
}
