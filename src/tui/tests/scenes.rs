//! Every screen, as a snapshot at two sizes. `INSTA_UPDATE=always cargo test --lib tui` renews them.

use super::*;
use crate::engine::{Change, Impact};
use crate::facts::Standing;
use crate::prompt::Question;
use crate::tui::state::live;

const ALL: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
const POOLS: &str = "kubernetes_loadbalancer: metallb\nkubernetes_loadbalancer_addresses:\n  - 192.0.2.20-192.0.2.40\n  - 192.0.2.224/28\n";

fn after(mut wizard: Wizard, act: impl FnOnce(&mut Wizard) -> &mut Wizard) -> Wizard {
    act(&mut wizard);
    wizard
}

fn plain(keys: &str) -> Wizard {
    after(Wizard::with(""), |wizard| wizard.press(keys))
}

fn planned() -> Wizard {
    let diff = "--- /etc/haproxy/haproxy.cfg\n+++ /etc/haproxy/haproxy.cfg\n@@ -1 +1,2 @@\n server cp1\n+server cp2\n";
    let proxy =
        Change { diff: Some(diff.to_owned()), ..Change::new("reload HAProxy").impact(Impact::Restart) };
    let mut changes = vec![(StepId::new("cp1", "endpoint", "haproxy"), proxy)];
    for host in ["cp2", "w2"] {
        changes.push((StepId::new(host, "prepare", "runtime"), Change::new("install containerd")));
        changes.push((StepId::new(host, "join", "join"), Change::new("join the cluster")));
    }
    let plan = changes.iter().map(|(id, change)| (id, change)).collect();
    after(plain("6 c"), |wizard| wizard.surveyed(plan, |_| String::new()))
}

pub fn cluster() -> Wizard {
    let mut wizard = after(Wizard::with(""), Wizard::connect);
    let node =
        |name: &str| live::Node { name: name.to_owned(), ready: name != "w1", version: "v1.34.3".to_owned() };
    for (name, seen) in wizard.app.live.hosts.iter_mut().filter(|(name, _)| *name != "w2") {
        (seen.standing, seen.node, seen.etcd_healthy) =
            (Standing::Member, Some(node(name)), name.starts_with("cp").then_some(true));
        if name == "cp2" {
            seen.holds_vip = true;
            seen.addresses.push(("eth0".into(), "192.0.2.100/32".parse().unwrap()));
        }
    }
    wizard.app.live.cluster = Some(live::Cluster {
        version: "1.34.3".to_owned(),
        nodes: ["cp1", "cp2", "cp3", "w1", "old7"].map(node).into(),
        etcd: (3, 3),
        unlisted: vec!["old7".to_owned()],
        expiry: Some(wizard.app.now + SignedDuration::from_hours(24 * 21)),
    });
    after(wizard, |wizard| wizard.press("1"))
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

fn succeeded() -> Wizard {
    let mut wizard = running();
    ALL[1..].iter().fold(&mut wizard, |wizard, host| {
        wizard.step(host, "join", Status::Changed).step(host, "verify", Status::Running)
    });
    ALL.iter().fold(wizard.wait(9), |wizard, host| wizard.step(host, "verify", Status::Changed));
    let next = ["export KUBECONFIG=.keelwright/kubeconfig", "kubectl get nodes"];
    wizard.finish(Outcome::Succeeded, "the cluster works", &next).send(Message::Done(None));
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
    ("access", || plain("2")),
    ("network", || after(Wizard::with("kube_pods_subnet: 10.233.0.0/16\n"), |wizard| wizard.press("3"))),
    ("endpoint", || after(plain("4 j j j enter"), |wizard| wizard.write("api.example.com"))),
    ("balancers", || after(Wizard::with(POOLS), |wizard| wizard.press("5"))),
    ("pools", || after(Wizard::with(POOLS), |wizard| wizard.press("5 j enter"))),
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
        after(asked(Question::Secret { title: "SSH password".into() }), |wizard| wizard.write("hunter2"))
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
