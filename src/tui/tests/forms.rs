//! The forms of the sources and of single settings, and what no form may do.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::spec::{setting, settings};
use crate::tui::state::{Probe, Task, search};

#[test]
fn a_mirror_and_its_login_are_typed_and_each_change_is_tested_but_half_a_login_is_not() {
    let mut wizard = Wizard::with("");
    wizard.connect().press("S right right j enter").write("m.example/files").effects();
    assert_eq!(wizard.press("enter").actions(), [Effect::Start(Task::Survey)]);
    wizard.surveyed(Plan::default(), |_| String::new()).press("j j enter").write("puller");
    assert_eq!(wizard.press("enter j enter").write("greengage").hides("green").effects(), []);
    assert_eq!(wizard.press("enter").actions(), [Effect::Start(Task::Survey)]);
    assert_eq!(
        wizard.app.document.spec().supply.github_url,
        "https://puller:greengage@m.example/files/github.com"
    );
    assert_eq!(crate::text::safe("green"), "green", "no beginning of the password became a secret");
    wizard.press("g left left").shows("‹ internet ›").shows("File server").press("s").hides("greengage");
}

#[test]
fn one_field_sets_both_proxies() {
    let mut wizard = Wizard::with("");
    wizard.press("S right j enter").write("proxy.example:3128").press("enter");
    let proxy = wizard.app.document.spec().supply.proxy.clone();
    assert_eq!((proxy.http.as_deref(), &proxy.https), (Some("http://proxy.example:3128"), &proxy.http));
    assert_eq!(wizard.press("d").file(VARS_FILE), VARS);
}

#[test]
fn a_path_completes_and_is_checked_while_it_is_typed() {
    let mut wizard = Wizard::with("");
    wizard.press("2 j j enter").write("k");
    let file = Probe::File { path: "k".into(), setting: setting::ANSIBLE_SSH_PRIVATE_KEY_FILE };
    assert_eq!(wizard.effects(), [Effect::Probe(vec![file])]);
    assert_eq!(wizard.press("tab").effects(), [Effect::Complete { typed: "k".into(), base: "".into() }]);
    wizard
        .send(Message::Completed(vec!["keys/éa".into(), "keys/éb".into()]))
        .shows("keys/é ")
        .shows("éa, éb");
    wizard.press("esc S j enter").write("nowhere.crt").shows("nowhere.crt, which is not a file");
}

#[test]
fn a_vip_outside_the_subnet_is_not_called_free_and_a_pool_is_checked_at_each_key() {
    let mut wizard = Wizard::with("");
    wizard
        .connect()
        .press("4 j enter ctrl-u")
        .write("198.51.100.100:443")
        .press("enter")
        .shows("outside the subnet");
    assert_eq!(wizard.app.document.spec().endpoint.port, 443);
    wizard
        .press("5 left j enter")
        .write("192.0.2.20-30")
        .shows("holds the address of w1")
        .press("backspace backspace");
    wizard.write("20").press("enter");
    assert!(wizard.file(VARS_FILE).contains("192.0.2.20-192.0.2.20"));
}

#[test]
fn the_search_finds_by_name_by_meaning_and_through_a_slip() {
    let wizard = Wizard::with("");
    for (query, wanted) in [
        ("kubelet_max_pods", "kubelet_max_pods"),
        ("encryption", "kube_encryption_algorithm"),
        ("encrypt secrets", "kube_encrypt_secret_data"),
        ("renew certificates", "auto_renew_certificates"),
        ("pod cidr", "kube_pods_subnet"),
        ("slow", "keelwright_timeout_scale"),
        ("bastion", "ansible_ssh_common_args"),
        ("firewal", "keelwright_firewall"),
        ("metalb version", "metallb_version"),
        ("uninstall the cluster", "reset"),
        ("terminal", "key !"),
    ] {
        let hits = search::hits(&wizard.app, &wizard.app.contexts(), query);
        let first: Vec<String> = hits.iter().take(3).map(|hit| hit.words().0).collect();
        assert!(first.iter().any(|name| name == wanted), "{query}: {first:?}");
    }
}

#[test]
fn maps_and_lists_of_maps_are_edited_an_entry_at_a_time_and_keep_their_templates() {
    let volumes = "apiserver_extra_volumes:\n  - {name: a, hostPath: '/{{ cluster_name }}', mountPath: /a}\n";
    let mut wizard = Wizard::with(volumes);
    wizard
        .find("apiserver_extra_volumes")
        .press("a")
        .write("name: b, hostPath: /b, mountPath: /b")
        .press("enter esc esc");
    wizard.find("kube_kubeadm_apiserver_extra_args").write("runtime-config=a,b").press("enter");
    let plane = &wizard.app.document.spec().control_plane;
    assert_eq!(plane.apiserver_volumes.iter().map(|it| &*it.host_path).collect::<Vec<_>>(), ["/prod", "/b"]);
    assert_eq!(plane.apiserver_args["runtime-config"], "a,b");
    assert!(wizard.file(VARS_FILE).contains("{{ cluster_name }}"));
}

const PIECES: [&str; 40] = [
    "a",
    "b=c",
    "192.0.2.9",
    "-12",
    "/24",
    ":",
    ": ",
    ":22",
    "@",
    ",",
    ", ",
    " ",
    "#",
    " #",
    ";",
    "=",
    "'",
    "\"",
    "\\",
    "[",
    "]",
    "[1:2]",
    "{",
    "}",
    "{{",
    "{#",
    "&x",
    "*x",
    "!",
    "!vault ",
    "|",
    "- ",
    "---",
    "%",
    "é",
    "\u{2028}",
    "\n",
    "null",
    "https://m",
    ":NoSchedule",
];

/// Each setting's form, and the boxes that add and rename hosts, on each format. `KEELWRIGHT_TEST_ROUNDS` makes it longer.
#[test]
fn no_form_leaves_a_file_that_does_not_parse_whatever_is_typed() {
    let ini =
        "[kube_control_plane]\ncp1 ansible_host=192.0.2.11\n[kube_node]\nw1\n[all:vars]\nansible_user=ops\n";
    let flow = "{kube_control_plane: {hosts: {cp1: {ip: 192.0.2.11}}}, all: {vars: {ansible_user: ops}}}";
    let viya = [
        ("inventory", "[k8s_control_plane]\n192.0.2.11\n"),
        ("ansible-vars.yaml", "node_labels:\n  '192':\n    - a=b\n"),
    ];
    let inventories = [
        &[("hosts.yaml", HOSTS), (VARS_FILE, VARS)][..],
        &[("hosts.ini", ini)],
        &[("hosts.yaml", flow)],
        &viya,
    ];
    let rounds: u8 = std::env::var("KEELWRIGHT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let (mut changed, mut tried) = (0, 0);
    for (round, (index, texts)) in
        (0..rounds).flat_map(|round| inventories.iter().enumerate().map(move |it| (round, it)))
    {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[round, index as u8].repeat(16));
        let mut below = |end: usize| random.next_u32() as usize % end;
        let mut wizard = Wizard::open(Workspace::from_texts(texts), false, None);
        wizard.connect();
        let of_hosts = ["a", "N", "L", "T"].into_iter().cycle().take(40).map(Err);
        for form in settings().map(Ok).chain(of_hosts) {
            let before = wizard.app.document.reading().clone();
            match form {
                Ok(row) => wizard.press(":").paste(row.name).press("enter"),
                Err(key) => wizard.press(key),
            };
            let opened = wizard.app.dialogs.first().map(|dialog| dialog.title.clone());
            assert!(opened.is_some(), "{form:?} has no form");
            if wizard.app.typing.is_none() && form.is_ok_and(|row| row.kind.choices().is_empty())
                || form == Err("L") && wizard.app.typing.is_none()
            {
                wizard.press("a");
            }
            let text: String = (0..=below(5)).map(|_| PIECES[below(PIECES.len())]).collect();
            wizard.paste(&text).press("enter");
            while !wizard.app.dialogs.is_empty() {
                wizard.press("esc");
            }
            let document = &wizard.app.document;
            assert!(
                document.workspace().inventory().is_ok(),
                "{form:?} {text:?}\n{}",
                document.workspace().diff()
            );
            tried += 1;
            if !std::sync::Arc::ptr_eq(&before, document.reading()) {
                changed += 1;
                wizard.app.document.restore(before);
            }
        }
    }
    assert!(changed > tried / 5, "only {changed} of {tried} were accepted");
}

#[test]
fn keys_typed_ahead_of_the_reading_do_what_they_do_one_at_a_time() {
    let runs = [
        "j",
        "k",
        "G",
        "enter",
        "esc",
        "tab",
        "d",
        "u",
        "W",
        "C",
        "*",
        "1",
        "3",
        "4",
        "S",
        "left j",
        "right j",
        "5 left j",
        "a x enter j",
        "a y enter k d",
        "L a = b enter j d",
        "enter 7 enter j",
        "e down x esc",
    ];
    let rounds: u8 = std::env::var("KEELWRIGHT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for seed in (0..rounds).flat_map(|round| (0..24).map(move |case| [round, case])) {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.repeat(16));
        let keys: Vec<&str> = (0..16).map(|_| runs[random.next_u32() as usize % runs.len()]).collect();
        let [slow, fast] = [true, false].map(|reads_at_once| {
            let mut wizard = Wizard { reads_at_once, ..Wizard::with("") };
            wizard.press(&keys.join(" ")).read();
            (wizard.file("hosts.yaml"), wizard.file(VARS_FILE), wizard.app.step, wizard.app.form_cursor.at)
        });
        assert_eq!(slow, fast, "{keys:?}");
    }
}
