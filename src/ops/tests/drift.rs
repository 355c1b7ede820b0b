//! Drift is judged by what runs.

use super::*;
use crate::checks::cluster::edited_static_pods;
use crate::facts::StaticPod;
use crate::ops::driver::{list_changes, overwrite_question};
use crate::prompt::Question;
use crate::testing::World;

const TTL: &str = "event_ttl_duration: 2h\n";
const RESTART: &str = "restart the control plane's pods: kube-apiserver";

fn pod<'a>(world: &'a mut World, host: &str, name: &str) -> &'a mut StaticPod {
    world.host(host).static_pods.get_mut(name).unwrap()
}

fn edit(world: &mut World, name: &str, old: &str, new: &str) {
    let pod = pod(world, "cp1", name);
    assert!(pod.manifest.contains(old));
    pod.manifest = pod.manifest.replace(old, new);
}

/// What the question about edits shows, if it is asked.
fn asked(world: &World) -> Option<String> {
    match overwrite_question(&list_changes(&world.run(), &world.plan(&APPLY).graph, &[]))? {
        Question::Attest { details, .. } => Some(details.join("\n")),
        other => panic!("--yes would answer {other:?}"),
    }
}

#[test]
fn a_process_that_lacks_a_flag_of_its_manifest_is_restarted() {
    let mut world = World::running(1, 0, TTL);
    pod(&mut world, "cp1", "kube-apiserver").command_lines[0].pop();
    assert_eq!(disturbances(&world.plan(&APPLY)), [format!("cp1: {RESTART}")]);
}

#[test]
fn a_manifest_that_is_older_than_the_hosts_configuration_is_rewritten_without_a_further_question() {
    let mut world = World::running(1, 0, TTL);
    let old = World::running(1, 0, "").facts["cp1"].static_pods["kube-apiserver"].clone();
    let known = [pod(&mut world, "cp1", "kube-apiserver").known.clone(), old.known.clone()].concat();
    *pod(&mut world, "cp1", "kube-apiserver") = StaticPod { known, ..old };
    assert_eq!((disturbances(&world.plan(&APPLY)), asked(&world)), (vec![format!("cp1: {RESTART}")], None));
}

#[test]
fn a_service_that_is_older_than_its_settings_is_restarted() {
    let mut world = World::running(1, 1, "");
    let facts = world.host("w1");
    facts.started.insert("containerd".to_owned(), 1000);
    facts.modified.insert("/etc/containerd/config.toml".to_owned(), 999);
    assert_eq!(disturbances(&world.plan(&APPLY)), [""; 0]);
    world.host("w1").modified.insert("/etc/containerd/config.toml".to_owned(), 1005);
    assert_eq!(disturbances(&world.plan(&APPLY)), ["w1: restart containerd (containers keep running)"]);
}

#[test]
fn a_change_that_was_cut_short_is_finished_before_any_other_host_gets_it() {
    let mut world = World::running(3, 0, EXTERNAL);
    world.set_vars(&format!("{EXTERNAL}{TTL}"));
    *world.host("cp2") = World::running(3, 0, &format!("{EXTERNAL}{TTL}")).facts["cp2"].clone();
    world
        .host("cp2")
        .unfinished_changes
        .insert("control-plane".to_owned(), ["kube-apiserver".to_owned()].into());
    assert_eq!(
        disturbances(&world.plan(&APPLY)),
        ["cp2", "cp1", "cp3"].map(|host| format!("{host}: {RESTART}"))
    );
}

#[test]
fn an_edit_is_reported_and_left_alone_until_its_own_pod_has_to_change() {
    let mut world = World::running(1, 0, "");
    edit(&mut world, "kube-apiserver", "--kubeadms=own", "--kubeadms=mine");
    assert!(edited_static_pods(&world.survey())[0].message.contains("adds `--kubeadms=mine`"));
    assert_eq!(world.plan(&APPLY).graph.changes().count(), 0);

    world.set_vars("kube_kubeadm_scheduler_extra_args: {v: 2}");
    assert_eq!(disturbances(&world.plan(&APPLY)), ["cp1: restart the control plane's pods: kube-scheduler"]);
    assert_eq!(asked(&world), None);

    world.set_vars(TTL);
    assert!(asked(&world).unwrap().contains("-    - --kubeadms=mine\n+    - --kubeadms=own"));
}

#[test]
fn an_edit_that_undoes_the_inventorys_flag_is_not_passed_over() {
    let mut world = World::running(1, 0, TTL);
    edit(&mut world, "kube-apiserver", "=2h", "=3h");
    assert!(asked(&world).unwrap().contains("--event-ttl=3h"));
}

#[test]
fn kube_vips_manifest_is_treated_alike() {
    let mut world = World::running(3, 0, KUBE_VIP);
    edit(&mut world, "kube-vip", "v1.2.3", "v1.2.3-mine");
    world.host("cp1").digests.insert(crate::render::kube_vip::PATH.to_owned(), "other".to_owned());
    assert_eq!(world.plan(&APPLY).graph.changes().count(), 0);
    world.overwrite_edits = true;
    assert_eq!(disturbances(&world.plan(&APPLY)).len(), 2);

    world.overwrite_edits = false;
    world.set_vars(&format!("{KUBE_VIP}kube_vip_version: 1.2.1"));
    assert!(asked(&world).unwrap().contains("v1.2.3-mine"));
}
