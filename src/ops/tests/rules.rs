//! The rules under "Never harm a running cluster" in docs/architecture.md, as far as a plan shows them.

use super::*;
use crate::engine::Summary;
use crate::facts::Cluster;
use crate::ops::{Backup, Drill, Restore};
use crate::spec::{fixture, fixture_yaml};
use crate::testing::{World, new_ca};

fn every_operation() -> [Operation; 10] {
    let (backup, snapshot) = (Operation::Backup(Backup::default()), super::restore::snapshot());
    let (drill, restore) = (Operation::Drill(Drill(snapshot.clone())), Operation::Restore(Restore(snapshot)));
    [
        APPLY,
        remove("w1"),
        RESET,
        upgrade(),
        RENEW,
        reboot(),
        backup,
        drill,
        restore,
        Operation::Adopt(Default::default()),
    ]
}

/// The inventory reaches w1 by a name that now resolves to `machine`.
fn with_stale_record(machine: &str, keeps_ip: bool, is_listed: bool) -> World {
    let mut world = World::running(3, 2, HAPROXY);
    *world.host("w1") = world.facts[machine].clone();
    let w1 = world.spec.hosts.iter_mut().find(|host| host.name == "w1").unwrap();
    "w1.example.com".clone_into(&mut w1.access.address);
    w1.ip = w1.ip.filter(|_| keeps_ip);
    if !is_listed {
        world.unlist(machine);
    }
    world
}

#[test]
fn no_operation_touches_a_machine_that_is_not_the_host_meant() {
    for machine in ["cp3", "w2"] {
        for (keeps_ip, is_listed) in [(true, true), (true, false), (false, true), (false, false)] {
            let mut world = with_stale_record(machine, keeps_ip, is_listed);
            for has_node in [true, false] {
                world.live.nodes.retain(|node| has_node || node.name() != "w1");
                for operation in every_operation() {
                    let case = format!("{machine} {keeps_ip} {is_listed} {has_node} {operation:?}");
                    assert_eq!(errors(&world.plan(&operation)), ["host-mismatch w1"], "{case}");
                }
            }
            assert!(!crate::ops::Report::of(&world.survey()).healthy);
        }
    }
}

#[test]
fn a_reset_checks_identity_also_while_the_cluster_is_down() {
    let mut world = with_stale_record("w2", true, false);
    world.cluster = Some(Cluster::Down { witnesses: Vec::new(), why: String::new() });
    assert_eq!(errors(&world.plan(&RESET)), ["host-mismatch w1"]);
}

#[test]
fn no_operation_touches_a_host_with_another_role_or_ca() {
    let mut demoted = World::running(3, 2, HAPROXY);
    demoted.spec.hosts[2].roles = demoted.spec.hosts[3].roles;
    let mut stranger = World::running(3, 2, HAPROXY);
    stranger.host("w1").kube.ca_pem = new_ca();
    for operation in every_operation() {
        assert_eq!(errors(&demoted.plan(&operation)), ["role-changed cp3"], "{operation:?}");
        let plan = stranger.plan(&operation);
        // A stray worker must not cost the cluster its backups.
        if matches!(operation, Operation::Backup(_) | Operation::Drill(_)) {
            assert!(matches!(&turns(&plan)[..], [only] if only.starts_with("cp")), "{}", plan.graph);
        } else {
            assert_eq!(errors(&plan), ["host-in-other-cluster w1"], "{operation:?}");
        }
    }
}

/// cp1, and etcd1 to etcd3, which run only etcd and are reached by name.
fn with_etcd_hosts() -> World {
    let inventory = |etcd: fn(u8) -> String| {
        let hosts: String = (1..=3).map(|n| format!("    etcd{n}: {{{}}}\n", etcd(n))).collect();
        fixture(&format!("etcd:\n  hosts:\n{hosts}{}", fixture_yaml(1, 1, "kube_network_plugin: cni")))
    };
    let mut world = World::installed(inventory(|n| format!("ip: 192.0.2.3{n}")));
    world.spec = inventory(|n| format!("ansible_host: etcd{n}.example.com"));
    world
}

#[test]
fn no_operation_touches_an_etcd_host_that_is_not_the_one_meant() {
    let mut swapped = with_etcd_hosts();
    let first = swapped.facts["etcd1"].clone();
    *swapped.host("etcd1") = std::mem::replace(swapped.host("etcd2"), first);
    let mut namesake = with_etcd_hosts();
    *namesake.host("etcd1") = with_etcd_hosts().facts["etcd1"].clone();
    for operation in [APPLY, remove("etcd1"), RESET] {
        assert_eq!(errors(&with_etcd_hosts().plan(&operation)), [""; 0], "{operation:?}");
        assert_eq!(errors(&swapped.plan(&operation)), ["host-mismatch etcd1", "host-mismatch etcd2"]);
        assert_eq!(errors(&namesake.plan(&operation)), ["host-in-other-cluster etcd1"]);
    }
}

#[test]
fn a_leavers_etcd_member_is_found_also_at_another_address_or_with_none() {
    let removes_member = |world: &World, host: &str| {
        disturbances(&world.plan(&remove(host)))
            .contains(&format!("{host}: after a snapshot, remove etcd member {host}"))
    };
    let mut silent = with_etcd_hosts();
    silent.power_off("etcd3");
    assert!(removes_member(&silent, "etcd3"));

    let mut multi_homed = World::running(3, 0, EXTERNAL);
    multi_homed.host("cp3").addresses.push(("eth1".to_owned(), "198.51.100.3/24".parse().unwrap()));
    multi_homed.members()[2].peer_urls = vec!["https://198.51.100.3:2380".to_owned()];
    assert!(removes_member(&multi_homed, "cp3"));
}

#[test]
fn a_reset_of_some_members_is_refused() {
    let survey = World::running(1, 2, "").survey();
    let findings = crate::checks::cluster::reset(&survey, &["w1".to_owned()].into());
    assert!(matches!(&findings[..], [only] if only.id == "reset-partial"), "{findings:?}");
}

#[test]
fn a_node_that_an_unfinished_change_may_have_broken_must_start_a_pod() {
    let mut world = World::running(1, 1, "");
    "False".clone_into(&mut world.live.nodes[1].status.conditions[0].status);
    let must_prove = |world: &World| {
        let run = world.run();
        crate::steps::test_pod::must_prove(&run, &run.target("w1").unwrap())
    };
    assert!(!must_prove(&world));
    world.host("w1").unfinished_changes.insert("node".to_owned(), ["containerd".to_owned()].into());
    assert!(must_prove(&world));
}

#[test]
fn a_new_etcd_member_changes_nothing_else() {
    let mut world = with_etcd_hosts();
    world.members().retain(|member| member.name != "etcd3");
    world.host("etcd3").kube = Default::default();
    world.host("w1").digests.clear();
    let plan = world.plan(&APPLY);
    assert_eq!(disturbances(&plan), [""; 0]);
    assert!(plan.findings.iter().any(|finding| finding.id == "drift-deferred"));
}

#[test]
fn a_pending_vrrp_id_does_not_ride_along_when_a_control_plane_joins_or_leaves() {
    let changed = format!("{HAPROXY}keelwright_vrrp_router_id: 7");
    for (mut world, operation) in
        [(World::growing(3, 0, HAPROXY, &["cp3"]), APPLY), (World::running(3, 0, HAPROXY), remove("cp3"))]
    {
        world.set_vars(&changed);
        assert_eq!(errors(&world.plan(&operation)), ["drift-in-the-way cp1", "drift-in-the-way cp2"]);
    }
}

#[test]
fn identity_cannot_be_waived() {
    let options = crate::ops::Options { waive: vec!["address-not-on-host".to_owned()], ..Default::default() };
    let finding = crate::finding::Finding::error("address-not-on-host", "");
    assert!(crate::ops::review::waive(vec![finding], &World::bare(1, 0, "").spec, &options)[0].is_error());
}

#[test]
fn a_removal_does_not_call_a_cluster_absent_whose_control_planes_are_silent() {
    let mut world = World::running(1, 1, "");
    world.power_off("cp1");
    world.cluster = Some(Cluster::Absent);
    let plan = world.plan(&remove("w1"));
    assert!(matches!(&errors(&plan)[..], [only] if only.starts_with("ssh-")), "{:?}", plan.findings);
    assert!(!plan.findings[0].fix.contains("reset"));
}

#[test]
fn removing_the_only_worker_is_warned_of_beforehand() {
    let warns = |workers| {
        World::running(1, workers, "")
            .plan(&remove("w1"))
            .findings
            .iter()
            .any(|it| it.id == "remove-last-worker")
    };
    assert_eq!([warns(1), warns(2)], [true, false]);
}

#[test]
fn a_join_changes_nothing_else_whatever_has_drifted() {
    for vars in [HAPROXY, KUBE_VIP, EXTERNAL_ETCD, ""] {
        let mut world = World::growing(3, 2, vars, &["w2"]);
        world.set_vars(&format!("{vars}kubelet_max_pods: 9\netcd_metrics: extensive\nkube_vip_version: 1.0.0\nhttp_proxy: http://p"));
        let plan = world.plan(&APPLY);
        let elsewhere: Vec<_> =
            plan.graph.changes().filter(|(id, _)| id.host != "w2" && id.step != "token").collect();
        assert!(elsewhere.is_empty(), "{elsewhere:?}");
        assert!(plan.findings.iter().any(|finding| finding.id == "drift-deferred"));
    }
}

#[test]
fn the_members_of_anothers_cluster_are_read_only() {
    let mut world = World::running(3, 2, EXTERNAL).built_by_another();
    world.set_vars(&format!("{EXTERNAL}kubelet_max_pods: 9\nevent_ttl_duration: 2h\nnode_labels: {{a: b}}"));
    assert_eq!(world.plan(&APPLY).graph.changes().count(), 0);
    assert!(world.plan(&remove("w2")).graph.changes().all(|(id, _)| id.host == "w2"));
    assert_eq!(errors(&world.plan(&RESET)), ["reset-not-ours "]);
    for operation in [upgrade(), reboot()] {
        assert_eq!(errors(&world.plan(&operation)), ["cluster-not-ours "]);
    }
}

#[test]
fn a_host_outside_the_clusters_groups_is_in_no_spec_and_so_is_never_contacted() {
    let others = "nfs:\n  hosts:\n    files: {ansible_host: 192.0.2.99}\n";
    let spec = fixture(&format!("{others}{}", fixture_yaml(1, 1, "a: b")));
    assert_eq!(spec.hosts.iter().map(|host| host.name.as_str()).collect::<Vec<_>>(), ["cp1", "w1"]);
}

#[test]
fn a_node_that_joined_and_cannot_be_verified_is_an_error_and_a_verified_one_that_is_down_is_named() {
    let mut world = World::running(1, 2, "");
    world.power_off("w2");
    let unverified =
        |world: &World| crate::checks::cluster::unverified_nodes(&world.survey(), &world.everyone());
    assert_eq!(unverified(&world), None);
    assert_eq!(
        crate::ops::apply::success(&world.run(), &Summary::default()),
        "cluster cluster.local works: 2 nodes verified, w2 not tested, w2 unreachable and unchanged, nothing needed changing"
    );
    world.live.nodes[2].metadata.annotations.clear();
    assert_eq!(unverified(&world).unwrap().hosts, ["w2"]);
}
