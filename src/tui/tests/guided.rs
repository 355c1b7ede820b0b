//! What a first install proposes.

use std::net::IpAddr;

use super::scenes::{create_question, plan};
use super::*;
use crate::prompt::{Answer, Question};
use crate::spec::EndpointMode;
use crate::tui::state::{Task, vip_candidates};

#[test]
fn three_pasted_addresses_are_a_cluster_that_can_be_run() {
    let mut wizard = Wizard::guided();
    wizard.paste("192.0.2.11\r\n192.0.2.12\n192.0.2.13\n").press("enter");
    for group in ["kube_control_plane", "etcd", "kube_node"] {
        assert_eq!(wizard.group(group), "node1 node2 node3");
    }
    assert_eq!(wizard.app.blockers(), [] as [&crate::finding::Finding; 0]);
    assert!(wizard.file(VARS_FILE).contains("keelwright_endpoint_mode: localhost"));
    assert_eq!(wizard.effects(), []);
}

#[test]
fn a_bastion_gets_no_role_and_does_not_count_towards_three_control_planes() {
    for line in ["bastion ansible_host=192.0.2.9", "[bastion]\ngate ansible_host=192.0.2.9"] {
        let mut wizard = Wizard::guided();
        wizard.paste(line).press("enter").shows("the way in").paste("192.0.2.11-12").press("enter");
        assert_eq!((wizard.group("etcd"), wizard.group("kube_node")), ("node1".into(), "node1 node2".into()));
        let access = &wizard.app.document.spec().host("node2").unwrap().access;
        assert_eq!(access.bastion.as_ref().unwrap().address, "192.0.2.9");
    }
}

#[test]
fn leaving_an_untouched_new_inventory_asks_nothing() {
    assert_eq!(Wizard::guided().press("q").effects(), [Effect::Quit(0)]);
}

#[test]
fn proposals_follow_the_hosts_until_the_operator_decides() {
    let mut wizard = Wizard::guided();
    wizard.paste("192.0.2.11").press("enter");
    assert_eq!(wizard.app.document.spec().endpoint.mode, EndpointMode::Direct);
    wizard.paste("192.0.2.12-15").press("enter");
    assert_eq!(wizard.group("kube_node"), "node4 node5");
    assert_eq!(wizard.app.document.spec().endpoint.mode, EndpointMode::Localhost);
    wizard.press("4 right 1 g W").paste("192.0.2.16").press("enter");
    assert_eq!(wizard.group("kube_node"), "node4 node5 node1 node6");
    assert_eq!(wizard.app.document.spec().endpoint.mode, EndpointMode::Direct);
}

#[test]
fn connecting_fills_in_names_and_addresses_and_moves_ranges_out_of_the_way() {
    let mut wizard = Wizard::guided();
    wizard.paste("192.0.2.11-13, db=192.0.2.14").press("enter c").effects();
    let names = ["Alpha.example.com", "clone", "clone", "delta"];
    wizard
        .surveyed(Plan::default(), |n| format!("hostname {}\naddress eth1 10.233.70.{n}/24\n", names[n - 1]));
    let spec = wizard.app.document.spec();
    assert_eq!(
        spec.hosts.iter().map(|host| &*host.name).collect::<Vec<_>>(),
        ["alpha", "node2", "node3", "db"]
    );
    assert_eq!(spec.hosts[0].ip, "192.0.2.11".parse().ok());
    assert_eq!(spec.network.pods.to_string(), "10.244.0.0/16");
    assert_eq!(wizard.actions(), [Effect::Start(Task::Survey)], "the new names are checked");
    assert_eq!(wizard.surveyed(Plan::default(), |_| String::new()).effects(), []);
}

#[test]
fn a_host_added_to_an_existing_inventory_is_a_worker_and_nothing_else_changes() {
    let mut wizard = Wizard::with("");
    wizard.paste("w3=192.0.2.23 192.0.2.21").press("enter").shows("Added 1 worker");
    assert_eq!((wizard.group("kube_node"), wizard.file(VARS_FILE)), ("w1 w2 w3".to_owned(), VARS.to_owned()));
}

#[test]
fn naming_the_cluster_leaves_its_dns_domain_alone_and_what_is_regretted_later_is_on() {
    let mut wizard = Wizard::guided();
    wizard.paste("192.0.2.11").press("enter 3 j enter").write("prod").press("enter");
    let spec = wizard.app.document.spec();
    assert_eq!((&*spec.name, &*spec.network.dns_domain), ("prod", "cluster.local"));
    let plane = &spec.control_plane;
    assert!(plane.encryption.is_some() && plane.audit.is_some() && plane.renew_certificates.is_some());
    wizard
        .shows("3 Network✔")
        .shows("4 Endpoint  5")
        .press("6")
        .shows("Permanent")
        .shows("Secrets encrypted");
}

#[test]
fn several_control_planes_get_a_free_address_as_their_vip_for_as_long_as_the_mode_wants_one() {
    let mut wizard = Wizard::guided();
    wizard.paste("192.0.2.5-7").press("enter").connect();
    let live = wizard.app.live.clone();
    let candidates = vip_candidates(live.survey.as_ref().unwrap());
    assert_eq!(
        candidates[..3],
        ["192.0.2.4", "192.0.2.8", "192.0.2.9"].map(|it| it.parse::<IpAddr>().unwrap())
    );
    wizard.saw(Live { free_address: Some(candidates[1]), ..live }, Plan::default());
    let vip = |wizard: &Wizard| wizard.app.document.spec().endpoint.vip();
    assert_eq!(vip(wizard.press("4").shows("keepalived").hides("Your own load")), Some(candidates[1]));
    assert_eq!(vip(wizard.press("right").shows("announced by ARP")), Some(candidates[1]));
    assert!(!wizard.press("right right").file(VARS_FILE).contains("192.0.2.8"));
    assert_eq!(wizard.app.document.findings(), []);
}

#[test]
fn one_confirmation_saves_and_starts_and_a_different_question_is_still_asked() {
    let mut wizard = Wizard::guided();
    wizard.paste("a=192.0.2.11").press("enter 6 r").surveyed(plan(), |_| String::new());
    wizard.hides("Create cluster").surveyed(plan(), |_| String::new()).shows("Create cluster").effects();
    assert_eq!(wizard.press("y").effects(), [Effect::Save]);

    let mut wizard = Wizard::with("");
    wizard.press("6 c").surveyed(plan(), |_| String::new()).press("r").shows("Permanent").effects();
    assert_eq!(wizard.press("y").actions(), [Effect::Start(Task::APPLY)]);
    assert_eq!(wizard.send(Message::Asked(create_question())).effects(), [Effect::Answer(Answer::Yes)]);
    let other = Question::Confirm { title: "Create cluster prod?".into(), details: vec!["wipe cp1".into()] };
    assert_eq!(wizard.send(Message::Asked(other)).shows("wipe cp1").effects(), []);
}
