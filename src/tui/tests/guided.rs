//! What a first install proposes.

use super::*;
use crate::spec::EndpointMode;
use crate::tui::state::Task;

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
    assert_eq!(wizard.effects(), [Effect::Start(Task::Survey)], "the new names are checked");
    assert_eq!(wizard.surveyed(Plan::default(), |_| String::new()).effects(), []);
}

#[test]
fn a_host_added_to_an_existing_inventory_is_a_worker_and_nothing_else_changes() {
    let mut wizard = Wizard::with("");
    wizard.paste("w3=192.0.2.23 192.0.2.21").press("enter").shows("Added 1 worker");
    assert_eq!((wizard.group("kube_node"), wizard.file(VARS_FILE)), ("w1 w2 w3".to_owned(), VARS.to_owned()));
}
