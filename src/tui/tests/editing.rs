//! Forms, the host table, the text, and the history that they share.

use super::*;
use crate::finding::Finding;
use crate::tui::state::{Probe, Program, Step, Task};

fn probes(wizard: &mut Wizard) -> Vec<Probe> {
    let asked = |effect| if let Effect::Probe(probes) = effect { probes } else { Vec::new() };
    wizard.effects().into_iter().flat_map(asked).collect()
}

fn answer(wizard: &mut Wizard, probe: &Probe, found: &[&str]) {
    let found: Vec<_> = found.iter().map(|address| address.parse().unwrap()).collect();
    wizard.send(Message::Probed(probe.clone(), probe.judge(Some(&found))));
}

#[test]
fn a_field_is_checked_at_each_key_and_esc_takes_it_back() {
    let mut wizard = Wizard::with("");
    wizard.press("4 j enter backspace backspace").write("1").shows("✖ 1");
    assert!(wizard.app.findings.iter().any(|finding| finding.id == "vip-is-host"));
    wizard.write(" x").press("enter").shows("Correct the value").press("esc").hides("✖");
    assert_eq!(wizard.file(VARS_FILE), VARS);
    wizard.press("u").shows("nothing to undo");
}

#[test]
fn undo_and_redo_cross_from_the_text_to_the_form() {
    let mut wizard = Wizard::with("");
    wizard.press("4 j enter backspace 9 enter");
    let by_form = VARS.replace(".100", ".109");
    assert_eq!(wizard.file(VARS_FILE), by_form);
    wizard
        .press("e")
        .shows("192.0.2.109  # from")
        .press("down end backspace backspace")
        .write("55")
        .press("esc")
        .shows("8455");
    wizard.press("u u u");
    assert_eq!(wizard.file(VARS_FILE), by_form);
    wizard
        .press("e ctrl-z")
        .shows("192.0.2.100  # from")
        .hides("unsaved")
        .press("ctrl-y")
        .shows("192.0.2.109");
}

#[test]
fn text_that_does_not_parse_is_kept_and_the_forms_keep_their_last_state() {
    let mut wizard = Wizard::with("");
    wizard.press("2 e home").write("[").press("esc").shows("ops").shows("does not parse");
    wizard.press("G right").shows("fix it first").press("c");
    assert_eq!(wizard.file(VARS_FILE), format!("[{VARS}"));
    assert_eq!(wizard.effects(), []);
}

#[test]
fn the_text_keeps_its_line_ends_and_masks_its_passwords() {
    let text = "[kube_control_plane]\r\ncp1 ansible_password=tangerine";
    let mut wizard = Wizard::open(Workspace::from_texts(&[("hosts.ini", text)]), false, None);
    wizard
        .press("e")
        .shows("ansible_password=•••")
        .press("enter")
        .write("cp2")
        .press("ctrl-s")
        .hides("tangerine");
    assert_eq!(wizard.file("hosts.ini"), format!("{text}\r\ncp2"));
}

#[test]
fn an_unresolved_name_is_reached_and_fixed_from_its_finding_and_late_answers_are_ignored() {
    let mut wizard = Wizard::with("");
    wizard.press("4 j j j enter").write("api.example").shows("checking");
    let asked = probes(&mut wizard);
    answer(&mut wizard, &asked[0], &["192.0.2.100"]);
    wizard.shows("checking");
    answer(&mut wizard, asked.last().unwrap(), &[]);
    wizard.shows("✖ unresolved").press("enter 1 tab enter");
    assert_eq!((wizard.app.step, wizard.app.form_cursor.at), (Step::Endpoint, 3));
    wizard.press("f").shows("✔ in /etc/hosts").hides("✖");
    assert!(wizard.file(VARS_FILE).contains("keelwright_write_hosts_file: true"));
}

#[test]
fn no_address_is_touched_before_connecting_or_while_it_is_half_typed() {
    let mut wizard = Wizard::with("");
    wizard.press("2 3 4 5 6 7 4");
    assert_eq!(wizard.effects(), []);
    wizard.connect().effects();
    wizard.press("j enter ctrl-u").write("192.0.2.150");
    let asked = probes(&mut wizard);
    assert!(
        matches!(&asked[..], [Probe::Free { address, .. }] if address.to_string() == "192.0.2.150"),
        "{asked:?}"
    );
    answer(&mut wizard, &asked[0], &["192.0.2.150"]);
    wizard.shows("✖ in use");
}

#[test]
fn marked_hosts_change_together_and_stacked_etcd_follows_the_control_planes() {
    let mut wizard = Wizard::with("");
    wizard.press("/").write("worker").press("enter * C");
    assert_eq!(wizard.group("etcd"), "cp1 cp2 cp3 w1 w2");
    wizard
        .press("u L")
        .shows("on 1 of 2")
        .press("a")
        .write("zone=b")
        .press("enter esc T")
        .write("gpu:NoSchedule")
        .press("enter");
    assert_eq!(wizard.group("etcd"), "cp1 cp2 cp3");
    let spec = wizard.app.document.spec();
    let sizes = ["cp1", "w1", "w2"]
        .map(|host| spec.host(host).map(|host| (host.labels.len(), host.taints.len())).unwrap());
    assert_eq!(sizes, [(0, 0), (2, 1), (1, 1)]);
}

#[test]
fn editing_metallb_pools_keeps_their_other_options() {
    let config = "metallb_enabled: true\nmetallb_config:\n  address_pools:\n    a:\n      ip_range: [192.0.2.200/30]\n      auto_assign: false\n  layer2: [a]\n";
    let mut wizard = Wizard::with(config);
    wizard
        .press("5 j enter a")
        .write("b: 192.0.2")
        .press("enter")
        .shows("does not fit")
        .write(".224/28")
        .press("enter")
        .shows("16 in all");
    let pools = wizard.app.document.spec().service_lb.pools();
    assert_eq!(
        pools.iter().map(|pool| (&*pool.name, pool.auto_assign)).collect::<Vec<_>>(),
        [("a", false), ("b", true)]
    );
}

#[test]
fn unsaved_work_is_asked_about_before_leaving_and_saved_before_a_run() {
    let mut wizard = Wizard::with("");
    wizard.press("G d q").shows("not saved").shows("-    w2:");
    assert_eq!(wizard.press("esc 7 r").effects(), [Effect::Start(Task::Survey)]);
    wizard.surveyed(super::scenes::plan(), |_| String::new()).shows("saved first");
    assert_eq!(wizard.press("y").actions(), [Effect::Save]);
    assert_eq!(wizard.press("q d").effects(), [Effect::Quit(0)]);
}

#[test]
fn errors_block_the_start_and_say_why() {
    let mut wizard = Wizard::with("kube_proxy_mode: iptabels\n");
    assert_eq!(wizard.press("7 r").shows("Cannot run, 1 error: kube_proxy_mode").effects(), []);
    assert_eq!(Wizard::with("").press("7 r").effects(), [Effect::Start(Task::APPLY)]);
}

#[test]
fn the_mouse_reaches_steps_rows_and_hints() {
    let mut wizard = Wizard::with("");
    wizard
        .click("w1")
        .mouse(MouseEventKind::ScrollDown, 5, 5)
        .click("w2")
        .shows("SSH address")
        .click("esc done");
    wizard.click("Endpoint").shows("API endpoint").click("? help").shows("Next choice");
}

#[test]
fn the_save_box_says_when_a_file_does_not_parse() {
    Wizard::with("")
        .press("2 e home")
        .write("[")
        .press("ctrl-s")
        .shows("group_vars/all.yml:")
        .shows("does not parse");
}

#[test]
fn paging_in_the_text_stops_at_its_ends() {
    let mut wizard = Wizard::with("");
    wizard.press("e").shows("Rack 4");
    for _ in 0..5 {
        wizard.press("pgdn").shows("cp3");
    }
    wizard.shows("kube_node").press("ctrl-home").shows("1:1").press("ctrl-end").write("# end");
    assert_eq!(wizard.file("hosts.yaml"), format!("{HOSTS}# end"));
}

#[test]
fn keys_that_overtake_the_reading_lose_nothing() {
    let mut wizard = Wizard::with("");
    wizard.reads_at_once = false;
    wizard.press("G C").shows("w2      192.0.2.22  control etcd worker").press("k d").hides("192.0.2.21");
    wizard.press("2 enter").write("-two").press("enter e").write(" # me").press("esc");
    assert_eq!((wizard.group("etcd"), wizard.group("kube_node")), ("cp1 cp2 cp3 w2".into(), "w2".into()));
    assert!(wizard.file(VARS_FILE).starts_with("ansible_user: ops-two # me\n"));
    wizard.press("u u u u u u u").read();
    assert_eq!((wizard.file("hosts.yaml"), wizard.file(VARS_FILE)), (HOSTS.into(), VARS.into()));
}

#[test]
fn a_fix_says_what_it_writes_and_leaves_kubesprays_setting_alone() {
    let mut wizard = Wizard::with("argocd_enabled: true\n");
    wizard.press("6").shows(r#"f writes keelwright_waive: ["setting-unsupported:argocd_enabled"]"#);
    wizard.press("f").shows("Changed group_vars/all.yml").hides("not supported");
    assert!(wizard.file(VARS_FILE).contains("argocd_enabled: true"));
}

#[test]
fn a_step_shows_its_own_findings_and_one_from_the_hosts_goes_when_its_settings_change() {
    let mut wizard = Wizard::with("");
    let refused = Finding::error("ssh-login-denied", "the SSH login was refused (publickey)").host("w1");
    wizard.press("c").emit(What::Finding(refused)).surveyed(Plan::default(), |_| String::new());
    wizard.shows("✖ SSH login was refused").hides("ssh-login-denied");
    wizard.press("3").hides("refused").shows("1 on other steps").press("tab").shows("refused");
    wizard.press("2 enter").write("x").press("enter").hides("refused").press("u").shows("refused");
}

#[test]
fn the_users_editor_gets_the_file_once_it_is_saved() {
    let launch = Effect::Launch(Program::Editor { path: "hosts.yaml".into(), line: 5 });
    assert_eq!(Wizard::with("").press("j V").effects(), [launch]);
    assert_eq!(Wizard::with("").press("G d V").shows("and open the editor?").effects(), []);
}
