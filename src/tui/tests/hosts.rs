//! Adding hosts, and their labels.

use super::*;

const VIYA: [(&str, &str); 2] = [
    ("inventory", "[k8s_control_plane]\n192.0.2.11\n\n[k8s_node]\n192.0.2.21\n192.0.2.22\n"),
    ("ansible-vars.yaml", "kubernetes_version: '1.34.3'\nnode_labels:\n  compute:\n    - class=compute\n"),
];

fn ini(text: &str) -> Wizard {
    Wizard::open(Workspace::from_texts(&[("hosts.ini", text)]), false, None)
}

#[test]
fn a_new_host_follows_its_siblings() {
    let host =
        |name: &str, n| format!("{name} ansible_host=192.0.2.{n} ip=192.0.2.{n} ansible_user=ops rack=4");
    let files = format!("{} slot=1\n{} slot=2\n{}\n", host("w01", 21), host("w02", 22), host("cp", 11));
    let mut wizard =
        ini(&format!("{files}[kube_control_plane]\ncp\n[kube_node]\nw01\nw02\n[ssd]\nw01\nw02\n"));
    wizard.paste("192.0.2.23 me@192.0.2.24").press("enter").shows("like the others");
    let text = wizard.file("hosts.ini");
    assert!(text.contains(&format!("{}\n", host("w03", 23))), "{text}");
    assert!(text.contains("w04 ansible_host=192.0.2.24 ansible_user=me ip=192.0.2.24 rack=4\n"), "{text}");
    assert_eq!(wizard.group("ssd"), "w01 w02 w03 w04");
}

#[test]
fn a_name_from_the_ssh_configuration_completes_and_keeps_its_own_login() {
    let mut wizard = ini("[kube_control_plane]\ncp ansible_user=ops\n");
    wizard.app.ssh_aliases = ["gpu-a", "gpu-b"].map(str::to_owned).into();
    wizard.press("a").shows("gpu-a, gpu-b").write("g").press("tab").write("b").press("enter");
    assert_eq!(wizard.app.document.spec().host("gpu-b").unwrap().access.user, None);
}

#[test]
fn pasted_lines_keep_their_roles_their_shared_login_is_written_once_and_their_passwords_are_masked() {
    let mut wizard = Wizard::guided();
    let lines =
        "[kube_node]\r\na ansible_user=ops\r\n[kube-master]\r\nb ansible_user=ops ansible_password=tangerine";
    wizard.paste(lines).shows("2 hosts: a, b").hides("tangerine").press("enter");
    assert_eq!((wizard.group("kube_control_plane"), wizard.group("kube_node")), ("b".into(), "a".into()));
    assert!(
        wizard.file(VARS_FILE).contains("ansible_user: ops") && !wizard.file("hosts.yaml").contains("ops")
    );
}

#[test]
fn a_hosts_address_field_takes_a_user_and_a_port() {
    let mut wizard = Wizard::with("");
    wizard.press("enter enter ctrl-u").write("root@192.0.2.31:2222").press("enter");
    assert_eq!(wizard.app.document.spec().hosts[0].access.login(), "root@192.0.2.31:2222");
}

#[test]
fn viyas_labels_go_by_the_machines_own_names_and_a_shared_pattern_is_not_taken_from_others() {
    let mut wizard = Wizard::open(Workspace::from_texts(&VIYA), false, None);
    wizard.paste("192.0.2.23").press("enter L").shows("Press c");
    assert!(wizard.file("inventory").ends_with("192.0.2.22\n192.0.2.23\n"));
    let names = ["cp", "compute1", "compute2", "cas.example"];
    wizard.press("c").surveyed(Plan::default(), |n| format!("hostname {}\n", names[n - 1]));
    wizard
        .press("L")
        .write("class=cas")
        .press("enter esc T")
        .write("cas:NoSchedul")
        .press("enter")
        .shows("ends in one of");
    wizard.write("e").press("enter esc").shows("class=cas");
    let spec = wizard.app.document.spec();
    let of = |node| spec.hosts[0].labels_and_taints(node);
    assert_eq!(
        (of("cas.example").0["class"].as_str(), of("cas.example").1.len(), of("compute1").1.len()),
        ("cas", 1, 0)
    );

    wizard.press("k L d").shows("gives this to compute1 too").press("esc k space space L d");
    assert!(!wizard.file("ansible-vars.yaml").contains("compute"));
}
