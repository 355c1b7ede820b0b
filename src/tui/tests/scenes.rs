//! Every screen, as a snapshot at two sizes. `INSTA_UPDATE=always cargo test --lib tui` renews them.

use super::*;
use crate::checks::hosts::sites::{Reply, SiteCheck};
use crate::engine::{Change, Impact};
use crate::prompt::Question;
use crate::spec::Spec;
use crate::testing::World;

const ALL: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
const POOLS: &str = "kubernetes_loadbalancer: metallb\nkubernetes_loadbalancer_addresses:\n  - 192.0.2.20-192.0.2.40\n  - 192.0.2.224/28\n";

fn after(mut wizard: Wizard, act: impl FnOnce(&mut Wizard) -> &mut Wizard) -> Wizard {
    act(&mut wizard);
    wizard
}

fn plain(keys: &str) -> Wizard {
    after(Wizard::with(""), |wizard| wizard.press(keys))
}

pub fn create_question() -> Question {
    Question::Confirm {
        title: "Create cluster prod?".into(),
        details: vec!["5 changes on 3 hosts in all".into()],
    }
}

pub fn plan() -> Plan {
    let diff = "--- /etc/haproxy/haproxy.cfg\n+++ /etc/haproxy/haproxy.cfg\n@@ -1 +1,2 @@\n server cp1\n+server cp2\n";
    let proxy =
        Change { diff: Some(diff.to_owned()), ..Change::new("reload HAProxy").impact(Impact::Restart) };
    let mut changes = vec![(StepId::new("cp1", "endpoint", "haproxy"), proxy)];
    for host in ["cp2", "w2"] {
        changes.push((StepId::new(host, "prepare", "runtime"), Change::new("install containerd")));
        changes.push((StepId::new(host, "join", "join"), Change::new("join the cluster")));
    }
    Plan { questions: vec![create_question()], ..changes.iter().map(|(id, change)| (id, change)).collect() }
}

fn planned() -> Wizard {
    after(plain("6 c"), |wizard| wizard.surveyed(plan(), |_| String::new()))
}

/// `w1` is not Ready, `w2` is new, and `cp2` holds the VIP.
pub fn running_cluster(spec: &Spec, now: Timestamp) -> Live {
    let mut world = World::growing(
        3,
        2,
        "cluster_name: prod\nkeelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.100}",
        &["w2"],
    );
    world
        .spec
        .hosts
        .iter_mut()
        .zip(&spec.hosts)
        .for_each(|(made_up, ours)| made_up.access = ours.access.clone());
    for facts in world.facts.values_mut() {
        facts.addresses.retain(|(_, net)| net.addr().to_string() != "192.0.2.100");
    }
    world.host("cp2").addresses.push(("eth0".into(), "192.0.2.100/32".parse().unwrap()));
    world
        .live
        .nodes
        .iter_mut()
        .filter(|node| node.name() == "w1")
        .for_each(|node| node.status.conditions.clear());
    let mut live = Live::new(world.survey(), now);
    let cluster = live.cluster.as_mut().unwrap();
    (cluster.unlisted, cluster.expiry) =
        (vec!["old7".to_owned()], Some(now + SignedDuration::from_hours(24 * 21)));
    live
}

/// Does the background's part for the list of operations.
pub fn assess(wizard: &mut Wizard) -> &mut Wizard {
    let Some(Effect::Assess(operations)) = wizard.effects().pop() else { panic!("nothing to assess") };
    let survey = wizard.app.live.survey.clone().unwrap();
    let assessed = operations.into_iter().map(|it| (it.clone(), it.obstacle(&survey)));
    wizard.send(Message::Assessed(assessed.collect()))
}

pub fn cluster() -> Wizard {
    let mut wizard = plain("c");
    let live = running_cluster(wizard.app.document.spec(), wizard.app.now);
    let join = (StepId::new("w2", "join", "join"), Change::new("join the cluster"));
    assess(wizard.saw(live, [(&join.0, &join.1)].into_iter().collect()));
    wizard
}

fn mirrored() -> Wizard {
    let vars = "keelwright_file_mirror: https://mirror.example.com/files\nkeelwright_registry_mirror: https://mirror.example.com:5443\n\
        keelwright_mirror_user: puller\nkeelwright_mirror_password: greengage\n";
    let mut wizard = after(Wizard::with(vars), |wizard| wizard.press("S").connect());
    let check = |site: &str, node: Option<&str>, reply| SiteCheck {
        site: site.into(),
        node: node.map(Into::into),
        reply,
    };
    let from_nodes = ALL.map(|node| {
        check(
            "https://mirror.example.com:5443",
            Some(node),
            if node == "w2" { Reply::Fails } else { Reply::Serves },
        )
    });
    wizard.app.sites =
        [&[check("https://mirror.example.com", None, Reply::Serves)], &from_nodes[..]].concat();
    wizard
}

/// The workers are joining.
pub fn running() -> Wizard {
    let mut wizard = plain("7 r");
    let phases: [(&str, &[&str], i64); 5] = [
        ("preflight", &ALL, 2),
        ("prepare", &ALL, 14),
        ("endpoint", &ALL[..3], 3),
        ("bootstrap", &ALL[..1], 21),
        ("token", &ALL[..1], 1),
    ];
    wizard.started(&ALL);
    for (phase, hosts, seconds) in phases {
        hosts
            .iter()
            .fold(&mut wizard, |wizard, host| wizard.step(host, phase, Status::Running))
            .wait(seconds);
        hosts.iter().fold(&mut wizard, |wizard, host| wizard.step(host, phase, Status::Changed));
    }
    ALL[1..].iter().fold(&mut wizard, |wizard, host| wizard.step(host, "join", Status::Running));
    ALL.iter().fold(&mut wizard, |wizard, host| wizard.step(host, "verify", Status::Pending));
    wizard
        .log("w2", "[preflight] Running pre-flight checks")
        .log("w2", "error: couldn't validate the API server")
        .wait(22);
    wizard
}

pub fn failed() -> Wizard {
    let mut wizard = running();
    let failure = Failure::new("w2 cannot reach 192.0.2.100:6443; the other four hosts can")
        .fix("allow TCP 6443 from 192.0.2.22")
        .evidence(["dial tcp 192.0.2.100:6443: i/o timeout".to_owned()]);
    wizard.fail("w2", "join", failure).step("w2", "verify", Status::Blocked);
    ALL[1..4].iter().fold(&mut wizard, |wizard, host| wizard.step(host, "join", Status::Changed));
    ALL[..4].iter().fold(&mut wizard, |wizard, host| wizard.step(host, "verify", Status::Changed));
    wizard.finish(Outcome::Failed, "1 step failed", &[]).send(Message::Done(None));
    wizard
}

pub fn succeeded() -> Wizard {
    let mut wizard = running();
    ALL[1..].iter().fold(&mut wizard, |wizard, host| {
        wizard.step(host, "join", Status::Changed).step(host, "verify", Status::Running)
    });
    ALL.iter().fold(wizard.wait(9), |wizard, host| wizard.step(host, "verify", Status::Changed));
    let next = ["export KUBECONFIG=.keelwright/kubeconfig", "kubectl get nodes"];
    wizard.finish(Outcome::Succeeded, "the cluster works, 95 s", &next).send(Message::Done(None));
    wizard
}

fn asked(question: Question) -> Wizard {
    after(plain("2 c"), |wizard| wizard.send(Message::Asked(question)))
}

pub type Scene = (&'static str, fn() -> Wizard);

pub const SCENES: &[Scene] = &[
    ("welcome", Wizard::guided),
    ("offer", || {
        let mut wizard = Wizard::closed();
        crate::tui::update::welcome(&mut wizard.app, "inventory/hosts.ini".into());
        wizard
    }),
    ("add_hosts", || after(Wizard::guided(), |wizard| wizard.paste("192.0.2.11-13"))),
    ("hosts", || after(Wizard::with(""), |wizard| wizard.connect().press("j j space"))),
    ("host_form", || plain("enter")),
    ("labels", || plain("G k space space L")),
    ("cluster", cluster),
    ("preview", || {
        after(cluster(), |wizard| {
            let live = wizard.app.live.clone();
            wizard.press("G k tab j enter").saw(live, plan())
        })
    }),
    ("search", || after(plain(":"), |wizard| wizard.write("audit"))),
    ("setting", || after(Wizard::with(""), |wizard| wizard.find("max pods").write("60"))),
    ("access", || plain("2")),
    ("sources", mirrored),
    ("start", || {
        after(plain("3 enter backspace 4 enter 6 r"), |wizard| wizard.surveyed(plan(), |_| String::new()))
    }),
    ("network_request", || plain("6 w")),
    ("network", || after(Wizard::with("kube_pods_subnet: 10.233.0.0/16\n"), |wizard| wizard.press("3"))),
    ("endpoint", || after(plain("4 j j j enter"), |wizard| wizard.write("api.example.com"))),
    ("balancers", || after(Wizard::with(POOLS), |wizard| wizard.press("5"))),
    ("pools", || after(Wizard::with(POOLS), |wizard| wizard.press("5 j enter a").write("192.0.2.90-110"))),
    ("pictures", || after(cluster(), |wizard| wizard.press("v"))),
    ("editor", || after(Wizard::with("kube_proxy_mode: iptabels\n"), |wizard| wizard.press("2 e"))),
    ("save", || plain("3 enter backspace 4 enter s")),
    ("unsaved", || plain("G d q")),
    ("help", || plain("?")),
    ("review", planned),
    ("review_blocked", || {
        after(Wizard::with("kube_pods_subnet: 10.233.0.0/16\n"), |wizard| wizard.press("6 r"))
    }),
    ("plan", || after(planned(), |wizard| wizard.press("enter"))),
    ("password", || {
        after(
            asked(Question::Secret {
                title: "SSH password".into(),
                why: "ops@192.0.2.11 asks for one, as it accepted none of ssh's own keys.".into(),
            }),
            |wizard| wizard.write("hunter2"),
        )
    }),
    ("host_keys", || {
        asked(Question::HostKeys { details: vec![format!("192.0.2.11  SHA256:{}", "x".repeat(43))] })
    }),
    ("run_idle", || plain("7")),
    ("running", running),
    ("failed", failed),
    ("retry_from", || after(failed(), |wizard| wizard.press("R"))),
    ("log", || after(failed(), |wizard| wizard.press("l /").write("API").press("enter"))),
    ("resume", || Wizard::open(Wizard::workspace(""), false, failed().app.run)),
    ("succeeded", succeeded),
    ("timeline", || after(succeeded(), |wizard| wizard.press("t"))),
];

#[test]
fn every_screen_looks_as_its_snapshot_does() {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        for (name, scene) in SCENES {
            insta::assert_snapshot!(*name, format!("{}\n{}", scene().draw(80, 24), scene().draw(140, 40)));
        }
    });
}

#[test]
fn in_ascii_mode_every_glyph_has_a_stand_in() {
    for (name, scene) in SCENES {
        let mut wizard = scene();
        let unknown = wizard.draw(140, 40).matches('?').count();
        wizard.app.theme.ascii = true;
        let screen = wizard.draw(140, 40);
        assert!(screen.is_ascii() && screen.matches('?').count() == unknown, "{name}:\n{screen}");
    }
}
