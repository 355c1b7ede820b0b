//! The running cluster's screen, and its operations.

use super::scenes::{assess, cluster, running_cluster, succeeded};
use super::*;
use crate::finding::Finding;
use crate::ops::{Operation, Reboot, Reset, Upgrade};
use crate::testing::World;
use crate::tui::state::{Step, Task};

#[test]
fn after_a_run_from_here_the_wizard_opens_on_the_cluster_and_looks_at_it() {
    let mut wizard = Wizard::open(Wizard::workspace(""), false, succeeded().app.run);
    assert_eq!(
        wizard.shows("Looking at the cluster").hides("Endpoint").effects(),
        [Effect::Start(Task::Survey)]
    );

    let other = Workspace::from_texts(&[("other.ini", "[kube_control_plane]\nelsewhere")]);
    assert_eq!(
        Wizard::open(other, false, succeeded().app.run).effects(),
        [],
        "the journal is another inventory's"
    );

    wizard.surveyed(Plan::default(), |_| String::new()).shows("no longer hold").shows("Endpoint");
}

#[test]
fn a_refresh_changes_the_screen_but_not_the_selection() {
    let mut wizard = cluster();
    wizard
        .press("j j j")
        .shows("3/4 Ready")
        .shows("VIP 192.0.2.100 on cp2")
        .shows("expire in 21 days")
        .wait(10);
    let mut live = running_cluster(wizard.app.document.spec(), wizard.app.now);
    live.cluster.as_mut().unwrap().nodes.iter_mut().for_each(|node| node.ready = true);
    wizard.send(Message::Refreshed(Box::new(live))).shows("4/4 Ready").shows("as of 10:00:10").shows("▸  w1");
}

#[test]
fn what_doctor_finds_is_shown_with_its_consequences_and_only_here() {
    let mut wizard = cluster();
    let cause = Finding {
        consequences: vec![Finding::error("node-not-ready", "the node is NotReady").host("w1")],
        evidence: vec!["exit \u{1b}[2Jstatus 1".to_owned()],
        ..Finding::error("kubelet-down", "kubelet is stopped").fix("start it").host("w1")
    };
    wizard.shows("examining").send(Message::Examined(vec![cause]));
    wizard.shows("1 fault").shows("w1: kubelet is stopped").shows("so w1: the node is NotReady");
    assert!(wizard.app.blockers().is_empty());
    wizard.press("tab tab enter").shows("kubelet-down").shows("status 1").press("esc esc");
    wizard.press("n").hides("kubelet is stopped").press("p").shows("kubelet is stopped");
    wizard.send(Message::Examined(Vec::new())).shows("no faults").hides("kubelet is stopped");
}

#[test]
fn every_operation_is_listed_and_one_that_cannot_run_says_why() {
    let mut wizard = cluster();
    wizard.press("tab");
    for operation in Operation::all(&["cp1".to_owned()]) {
        match operation {
            Operation::Adopt(_) => wizard.hides("adopt"),
            _ => wizard.shows(&operation.title()),
        };
    }
    wizard.press("esc");
    assess(wizard.shows("1 change on 1 host").press("space space space"))
        .shows("remove cp1 cp2 cp3  ✖ Cannot run: ");
}

#[test]
fn an_operation_is_previewed_before_it_is_run() {
    let reset = Operation::Reset(Reset::default());
    let mut wizard = cluster();
    let live = wizard.app.live.clone();
    assert_eq!(wizard.press("tab G enter").effects(), [Effect::Start(Task::Preview(reset.clone()))]);
    wizard.emit(What::Finding(Finding::error("lock-held", "somebody else is at work")));
    wizard
        .finish(Outcome::Failed, "", &[])
        .send(Message::Done(None))
        .shows("reset cannot run")
        .shows("somebody else");
    assert_eq!(wizard.press("y esc").effects(), []);

    wizard.find("destroy").saw(live, super::scenes::plan()).shows("Run reset?").effects();
    assert_eq!(wizard.press("y").effects(), [Effect::Start(Task::Run(reset))]);
    assert_eq!(wizard.app.step, Step::Run);
}

fn upgradable(vars: &str) -> Wizard {
    let vars = format!("kube_version: v1.33.4\n{vars}");
    let inventory = crate::spec::fixture_yaml(1, 1, &vars);
    let mut wizard = Wizard::open(Workspace::from_texts(&[("hosts.yaml", &inventory)]), false, None);
    let live = Live::new(World::running(1, 1, &vars).survey(), wizard.app.now);
    wizard.press("c").saw(live, Plan::default()).effects();
    wizard
}

#[test]
fn an_upgrade_offers_the_later_releases_and_writes_the_chosen_one_without_the_old_digests() {
    let upgrade = Operation::Upgrade(Upgrade::default());
    let mut wizard = upgradable(&format!("kubelet_binary_checksum: sha256:{}", "a".repeat(64)));
    wizard.press("tab j j enter");
    wizard.shows("1.33.11  a patch release").shows("1.34.11  the next minor").shows("2 minors").hides("1.32");
    assert!(wizard.press("j j enter").effects().contains(&Effect::Start(Task::Preview(upgrade))));
    let diff = wizard.app.document.workspace().diff();
    let changed: Vec<&str> =
        diff.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- ")).collect();
    assert!(
        matches!(changed[..], [_, digest, new] if digest.contains("checksum") && new.contains("v1.34.11")),
        "{diff}"
    );
}

#[test]
fn a_reboot_asks_which_hosts_and_a_failed_one_is_retried_as_it_was() {
    let reboot = Operation::Reboot(Reboot::if_needed());
    let mut wizard = cluster();
    let live = wizard.app.live.clone();
    wizard.press("tab G k k k enter").shows("All hosts").shows("Only cp1");
    assert_eq!(wizard.press("enter").effects(), [Effect::Start(Task::Preview(reboot.clone()))]);
    wizard.saw(live, super::scenes::plan()).shows("Run reboot --if-needed?").press("y").effects();
    let (operation, cluster, hosts) = ("reboot".to_owned(), "prod".to_owned(), vec!["w1".to_owned()]);
    wizard.emit(What::Started { operation, cluster, hosts, phases: Vec::new(), targets: Vec::new() });
    wizard.finish(Outcome::Failed, "", &[]).send(Message::Done(None));
    assert_eq!(wizard.press("r").effects(), [Effect::Start(Task::Run(reboot))]);
}

#[test]
fn a_backup_asks_for_its_passphrase_twice_and_never_shows_it() {
    let mut wizard = cluster();
    wizard.press("tab j j j j j enter").shows("Back up to").press("enter");
    wizard
        .paste("open sesame")
        .hides("sesame")
        .press("enter")
        .paste("open sesami")
        .press("enter")
        .shows("differs");
    wizard.effects();
    let effects = wizard.press("backspace").paste("e").press("enter").effects();
    let wanted = crate::backup::Encryption::Passphrase(crate::secret::Secret::new("open sesame"));
    assert!(
        matches!(&effects[..], [Effect::Start(Task::Run(Operation::Backup(it)))] if it.encryption == wanted),
        "{effects:?}"
    );
}

#[test]
fn while_the_cluster_is_down_a_restore_offers_its_survivors_and_its_last_snapshot() {
    use crate::ops::{Restore, Source};
    let (mut wizard, mut world) = (cluster(), World::running(3, 1, ""));
    ["cp1", "cp3"].iter().for_each(|host| world.reimage(host));
    let taken = wizard.app.now - jiff::SignedDuration::from_mins(40);
    world.host("cp2").last_snapshot = Some(crate::facts::LastSnapshot { path: "/kept.db".into(), taken });
    let live = crate::tui::state::Live::new(world.survey(), wizard.app.now);
    wizard
        .send(Message::Refreshed(Box::new(live)))
        .shows("The cluster is down")
        .shows("last etcd snapshot 40 min ago");
    wizard.press("tab j j j j j j enter").shows("The last snapshot, 40 min old").effects();
    let restore = Operation::Restore(Restore(Source::Member("cp2".into())));
    assert_eq!(wizard.press("enter").effects(), [Effect::Start(Task::Preview(restore))]);
}
