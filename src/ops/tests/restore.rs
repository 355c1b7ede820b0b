//! What a restore plans on each of the bad days, and what stops it.

use std::fmt::Write;

use super::*;
use crate::checks::cluster::{self, ClusterNeed};
use crate::ops::{Backup, Drill, Restore, Source};
use crate::testing::{World, new_ca};

fn restore(source: &Source) -> Operation {
    Operation::Restore(Restore(source.clone()))
}

fn from_member(host: &str) -> Operation {
    restore(&Source::Member(host.to_owned()))
}

pub(super) fn snapshot() -> Source {
    Source::on_host("cp2:/var/backups/keelwright/etcd.db").unwrap()
}

fn without(world: &World, reimaged: &[&str], off: &[&str]) -> World {
    let mut world = world.clone();
    reimaged.iter().for_each(|host| world.reimage(host));
    off.iter().for_each(|host| world.power_off(host));
    world.go_down();
    world
}

#[test]
fn each_bad_day_on_each_kind_of_etcd() {
    for (name, vars) in [("restore_stacked", KUBE_VIP), ("restore_external", EXTERNAL_ETCD)] {
        let world = World::running(3, 1, vars);
        let (_file, backup) = world.backup();
        let mut text = String::new();
        for (day, plan) in [
            (
                "backup",
                world.plan(&Operation::Backup(Backup { output: "b.age".into(), ..Backup::default() })),
            ),
            ("drill", world.plan(&Operation::Drill(Drill(backup.clone())))),
            ("back in time", world.plan(&restore(&backup))),
            (
                "to a snapshot, with one host reinstalled",
                without(&world, &["cp3"], &[]).plan(&restore(&snapshot())),
            ),
            ("blank control planes", without(&world, &["cp1", "cp2", "cp3"], &[]).plan(&restore(&backup))),
            ("one survivor", without(&world, &[], &["cp1", "cp3"]).plan(&from_member("cp2"))),
        ] {
            assert_eq!(errors(&plan), [""; 0], "{day}");
            writeln!(text, "== {day}\n{}", plan.graph).unwrap();
        }
        insta::assert_snapshot!(name, text);
    }
}

#[test]
fn another_clusters_hosts_and_another_tools_are_refused() {
    let world = World::running(3, 1, HAPROXY);
    let (_file, backup) = world.backup();
    let mut stranger = world.clone();
    stranger.host("w1").kube.ca_pem = new_ca();
    for source in [&backup, &snapshot()] {
        assert_eq!(errors(&stranger.plan(&restore(source))), ["host-in-other-cluster w1"]);
    }
    stranger.host("cp3").kube.ca_pem = new_ca();
    assert_eq!(
        errors(&without(&stranger, &["cp1", "cp2"], &[]).plan(&restore(&backup))),
        ["host-in-other-cluster cp3,w1"]
    );
    let theirs = world.built_by_another();
    let (_file, backup) = theirs.backup();
    assert_eq!(errors(&theirs.plan(&restore(&backup))), ["cluster-not-ours cp1,cp2,cp3,w1"]);
    assert_eq!(errors(&without(&theirs, &["cp1", "cp2", "cp3", "w1"], &[]).plan(&restore(&backup))), [""; 0]);
}

#[test]
fn the_data_must_be_of_the_minor_that_will_run_it() {
    let (_file, old) = World::running(1, 0, "kube_version: 1.33.4").backup();
    let world = World::running(1, 0, "");
    assert_eq!(errors(&world.plan(&restore(&old))), ["restore-version cp1"]);
    let mut blank = without(&world, &["cp1"], &[]);
    assert_eq!(errors(&blank.plan(&restore(&old))), ["restore-version "]);
    blank.set_vars("kube_version: 1.33.11");
    assert_eq!(errors(&blank.plan(&restore(&old))), [""; 0]);
}

#[test]
fn a_rebuild_may_move_the_endpoint_but_not_the_pods() {
    let world = World::running(3, 1, HAPROXY);
    let (_file, backup) = world.backup();
    let mut blank = without(&world, &["cp1", "cp2", "cp3"], &[]);
    blank.host("w1").kube.kubelet_server = Some(format!("https://{}", world.survey().layout.endpoint()));
    blank.set_vars(&HAPROXY.replace(".100", ".101"));
    assert!(
        blank.plan(&restore(&backup)).graph.to_string().contains("point kubelet at https://192.0.2.101:")
    );
    blank.set_vars(&format!("{HAPROXY}kube_pods_subnet: 10.99.0.0/18"));
    assert_eq!(errors(&blank.plan(&restore(&backup))), ["setting-install-only "]);
}

#[test]
fn nothing_is_rebuilt_from_a_snapshot_or_beside_a_silent_control_plane() {
    let world = World::running(3, 1, HAPROXY);
    let (_file, backup) = world.backup();
    let blank = without(&world, &["cp1", "cp2", "cp3", "w1"], &[]);
    assert_eq!(errors(&blank.plan(&restore(&snapshot()))), ["restore-needs-backup "]);
    assert_eq!(
        errors(&without(&world, &["cp1", "cp2"], &["cp3"]).plan(&restore(&backup))),
        ["bootstrap-withheld cp3"]
    );
}

#[test]
fn a_member_is_restored_from_only_without_a_quorum_or_to_finish_an_earlier_restore() {
    let mut world = World::running(3, 1, HAPROXY);
    assert_eq!(errors(&world.plan(&from_member("cp1"))), ["restore-not-needed "]);
    assert_eq!(errors(&without(&world, &["cp2"], &[]).plan(&from_member("cp2"))), ["restore-no-member "]);
    for other_source in ["-", "cp2"] {
        world.host("cp1").turns.insert(cluster::RESTORE_TURN.into(), other_source.into());
        assert_eq!(errors(&world.plan(&from_member("cp1"))), ["restore-not-needed "]);
    }
    world.host("cp1").turns.insert(cluster::RESTORE_TURN.into(), "cp1".into());
    assert_eq!(errors(&world.plan(&from_member("cp1"))), [""; 0]);
    world.unlist("cp3");
    assert_eq!(errors(&world.plan(&from_member("cp1"))), ["restore-member-alive "]);
}

#[test]
fn cluster_down_names_the_restore_that_fits() {
    let world = World::running(3, 0, HAPROXY);
    let fix = |world: World| {
        let findings = cluster::preconditions(&world.survey(), ClusterNeed::Running);
        findings.into_iter().find(|finding| finding.id == "cluster-down").unwrap().fix
    };
    assert!(fix(without(&world, &["cp1"], &["cp3"])).contains("restore --from-member cp2`"));
    let mut damaged = without(&world, &[], &["cp3"]);
    let path = "/var/backups/keelwright/snapshots/etcd-20261231T120000Z.db";
    damaged.host("cp2").last_snapshot = crate::facts::LastSnapshot::at(path);
    assert!(
        fix(damaged).ends_with(&format!("`keelwright restore BACKUP`, or `keelwright restore cp2:{path}`"))
    );
    assert!(
        fix(without(&world, &["cp1", "cp2"], &["cp3"]))
            .ends_with("lost for good, `keelwright restore BACKUP`")
    );
}
