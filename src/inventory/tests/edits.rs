use std::path::Path;

use serde_json::{Value, json};

use super::{set_cluster, summary, value};
use crate::edit::{Edit, Scope};
use crate::inventory::Workspace;

fn set_host(host: &str, name: &str, value: Value) -> Edit {
    Edit::SetVar { scope: Scope::Host(host.into()), name: name.into(), value }
}

fn unset(scope: Scope, name: &str) -> Edit {
    Edit::UnsetVar { scope, name: name.into() }
}

fn add_host(name: &str, groups: &[&str]) -> Edit {
    let groups = groups.iter().map(ToString::to_string).collect();
    Edit::AddHost { name: name.into(), groups, vars: vec![("ip".into(), json!("192.0.2.9"))] }
}

fn rename(from: &str, to: &str) -> Edit {
    Edit::RenameHost { from: from.into(), to: to.into() }
}

fn remove(name: &str) -> Edit {
    Edit::RemoveHost { name: name.into() }
}

fn leave(host: &str, group: &str) -> Edit {
    Edit::RemoveFromGroup { host: host.into(), group: group.into() }
}

/// Edits the last of the files, once with LF and once with CRLF.
#[track_caller]
fn assert_edit(others: &[(&str, &str)], name: &str, before: &str, edit: Edit, after: &str) {
    for newline in ["\n", "\r\n"].into_iter().take(if before.contains('\n') { 2 } else { 1 }) {
        let before = before.replace('\n', newline);
        let mut workspace = Workspace::from_texts(&[others, &[(name, &before)]].concat());
        workspace.apply(std::slice::from_ref(&edit)).unwrap();
        assert_eq!(workspace.text(Path::new(name)).unwrap(), after.replace('\n', newline));
        assert!(workspace.dirty_files().iter().all(|path| **path == *Path::new(name)));
    }
}

#[track_caller]
fn ini(before: &str, edit: Edit, after: &str) {
    assert_edit(&[], "hosts.ini", before, edit, after);
}

#[track_caller]
fn yaml(before: &str, edit: Edit, after: &str) {
    assert_edit(&[], "hosts.yml", before, edit, after);
}

#[track_caller]
fn vars(before: &str, value: Value, after: &str) {
    assert_edit(&[("hosts.ini", "a\n")], "group_vars/all.yml", before, set_cluster("x", value), after);
}

#[test]
fn a_scalar_changes_and_its_padding_quotes_anchor_and_comment_stay() {
    vars("x    :  old   # why\ny: 1\n", json!("new"), "x    :  new   # why\ny: 1\n");
    vars("x: 'a' # c", json!("it's"), "x: 'it''s' # c");
    vars("x: \"é\" # c\n", json!("b"), "x: \"b\" # c\n");
    vars("x: &k 1\n", json!(2), "x: &k 2\n");
    vars("x:  # c\ny: 1\n", json!(true), "x: true  # c\ny: 1\n");
    vars("x: >- # c\n  a\n  b\n\ny: 1\n", json!("z"), "x: z # c\n\ny: 1\n");
    vars("y: &k 1\nx: *k\n", json!(2), "y: &k 1\nx: 2\n");
}

#[test]
fn text_that_yaml_would_misread_is_quoted() {
    for text in ["yes", "1.30", "0644", "1:30", "~", "", "a: b", "a #b", "{{ a }}", "2001-01-01", "=", "*a"] {
        vars("x: 1\n", json!(text), &format!("x: \"{text}\"\n"));
    }
    vars("x: 1\n", json!("1.33.4"), "x: 1.33.4\n");
}

#[test]
fn collections_change_entry_by_entry() {
    vars(
        "x:\n- a # A\n# B\n- b\n- c # C\n",
        json!(["z", "a", "c", "d"]),
        "x:\n- z\n- a # A\n# B\n- c # C\n- d\n",
    );
    vars(
        "x:\n  a: 1 # A\n  b: 2\n  c: 3\ny: 1\n",
        json!({"a": 5, "c": 3, "d": [1]}),
        "x:\n  a: 5 # A\n  c: 3\n  d:\n    - 1\ny: 1\n",
    );
    vars(
        "x:\n  - n: 1 # N\n    m: 2\n",
        json!([{"n": 1, "m": 3}, {"n": 4}]),
        "x:\n  - n: 1 # N\n    m: 3\n  - n: 4\n",
    );
    vars("x: [ a,  b, c ] # c\n", json!(["a", "c", "d"]), "x: [ a,  c, d ] # c\n");
    vars("x: {a: 1, b: 2}\n", json!({"a": 1, "c": "p,q"}), "x: {a: 1, c: \"p,q\"}\n");
    vars("x: [] # c\n", json!(["a"]), "x: # c\n  - a\n");
    vars("x: # c\n  - a\ny: 1\n", json!([]), "x: [] # c\ny: 1\n");
}

#[test]
fn a_template_stays_while_its_value_does() {
    vars("y: 1\nx:\n  a: '{{ y }}'\n  b: 1\n", json!({"a": 1, "b": 2}), "y: 1\nx:\n  a: '{{ y }}'\n  b: 2\n");
}

#[test]
fn a_new_variable_goes_at_the_end_however_the_file_ends() {
    vars("", json!(1), "x: 1\n");
    vars("---\n# c\n", json!(1), "---\n# c\nx: 1\n");
    vars("y: 1\n# c", json!(1), "y: 1\n# c\nx: 1");
    vars("y: 1\n...\n", json!(1), "y: 1\nx: 1\n...\n");
    vars("y: |\n  a", json!(1), "x: 1\ny: |\n  a");
    vars("{\n  \"y\": 1\n}\n", json!("a"), "{\n  \"y\": 1,\n  \"x\": \"a\"\n}\n");
}

#[test]
fn ini_values_keep_their_type_and_their_comments() {
    ini("a   x=1  y=2 # c\n", set_host("a", "x", json!("b c")), "a   x=\"b c\"  y=2 # c\n");
    ini("a x='1' # c", set_host("a", "y", json!("1.30")), "a x='1' y=\"'1.30'\" # c");
    ini("a x=1 y=2 x=3\n", unset(Scope::Host("a".into()), "x"), "a y=2\n");
    ini("a:22 y=2\n", unset(Scope::Host("a".into()), "ansible_port"), "a y=2\n");
    ini("a\n[all:vars]\nx = 1  # c\n", set_cluster("x", "b"), "a\n[all:vars]\nx = \"b\"  # c\n");
    ini("a\n", set_cluster("x", json!({"k": [true]})), "a\n\n[all:vars]\nx={'k': [True]}\n");
}

#[test]
fn a_new_host_gets_its_variables_where_the_others_have_theirs() {
    ini(
        "[all]\na ip=1\n\n[w]\na\n# end\n",
        add_host("b", &["w", "e"]),
        "[all]\na ip=1\nb ip=192.0.2.9\n\n[w]\na\nb\n# end\n\n[e]\nb\n",
    );
    ini("[w]\na ip=1", add_host("b", &["w"]), "[w]\na ip=1\nb ip=192.0.2.9");
    yaml(
        "all:\n    hosts:\n        a:\n            # ip: 1\n    children:\n        w:\n            hosts: {}\n",
        add_host("b", &["w"]),
        "all:\n    hosts:\n        a:\n            # ip: 1\n        b:\n            ip: 192.0.2.9\n    children:\n        w:\n            hosts:\n                b:\n",
    );
    yaml("w:\n  hosts: a\n", add_host("b", &["w"]), "w:\n  hosts:\n    a:\n    b:\n      ip: 192.0.2.9\n");
}

#[test]
fn a_host_is_taken_out_of_its_range() {
    ini("n[01:09]:22 x=1 # c\n", remove("n02"), "n01:22 x=1 # c\nn[03:09]:22 x=1 # c\n");
    ini("n[1:9:2]\n", set_host("n5", "x", json!(1)), "n[1:3:2]\nn5 x=1\nn[7:9:2]\n");
    yaml(
        "w:\n  hosts:\n    n[a:c]:\n      x: 1\n",
        rename("nc", "z"),
        "w:\n  hosts:\n    n[a:b]:\n      x: 1\n    z:\n      x: 1\n",
    );
}

#[test]
fn a_host_that_leaves_a_group_keeps_its_variables() {
    ini("[w]\na ip=1 # c\nb\n[e]\na\n", leave("a", "w"), "[w]\nb\n[e]\na\n\n[all]\na ip=1 # c\n");
    ini("[all]\na x=1\n[w]\na y=2\n", leave("a", "w"), "[all]\na x=1 y=2\n[w]\n");
    yaml(
        "all:\n  hosts:\n    b:\n  children:\n    w:\n      hosts:\n        a: # A\n          ip: 1 # c\n",
        leave("a", "w"),
        "all:\n  hosts:\n    b:\n    a: # A\n      ip: 1 # c\n  children:\n    w:\n      hosts:\n",
    );
}

#[test]
fn a_host_with_an_alias_gets_a_merge() {
    let start = "all:\n  hosts:\n    a: &c {x: 1}\n";
    yaml(
        &format!("{start}    b: *c\n"),
        set_host("b", "x", json!(2)),
        &format!("{start}    b:\n      <<: *c\n      x: 2\n"),
    );
}

#[test]
fn an_edit_that_would_change_anything_else_is_refused_with_all_before_it() {
    let mut workspace =
        Workspace::from_texts(&[("hosts.yml", "all:\n  hosts:\n    a: &c {x: 1}\n    b: *c\n")]);
    let refusal = workspace.apply(&[set_cluster("y", 1), set_host("a", "x", json!(2))]).unwrap_err();
    assert_eq!(summary(&refusal), "edit-refused hosts.yml:3");
    assert!(refusal.message.contains("`x` of `b`"), "{}", refusal.message);
    assert!(!workspace.is_dirty());
}

#[test]
fn impossible_edits_are_refused() {
    let mut workspace = Workspace::from_texts(&[("hosts.ini", "[w]\na\nb\n[p:children]\nw\n")]);
    for edit in [
        add_host("a", &[]),
        add_host("w", &[]),
        add_host("x y=1", &[]),
        add_host("c", &["bad]\n[name"]),
        rename("a", "b"),
        rename("a", "n[1:2]"),
        remove("nobody"),
        leave("a", "p"),
        set_cluster("bad name", 1),
        Edit::AddChildGroup { parent: "w".into(), child: "p".into() },
    ] {
        assert_eq!(workspace.apply(std::slice::from_ref(&edit)).unwrap_err().id, "edit-refused", "{edit:?}");
    }
    assert!(!workspace.is_dirty());
}

#[test]
fn a_cluster_wide_edit_goes_where_the_value_wins_and_spares_exceptions() {
    let mut workspace = Workspace::from_texts(&[
        ("hosts.ini", "[kube_control_plane]\na\n[kube_node]\nb\nc x=own\n[nfs]\nd\n[nfs:vars]\nx=nfs\n"),
        ("group_vars/all/all.yml", "x: weak\n"),
        ("group_vars/all/aws.yml", "# none\n"),
        ("group_vars/k8s_cluster/k8s-cluster.yml", "x: old\n"),
    ]);
    workspace.apply(&[set_cluster("x", "new"), set_cluster("y", 1)]).unwrap();
    assert_eq!(workspace.text(Path::new("group_vars/all/all.yml")), Some("x: weak\ny: 1\n"));
    assert_eq!(workspace.text(Path::new("group_vars/k8s_cluster/k8s-cluster.yml")), Some("x: new\n"));
    assert_eq!(workspace.dirty_files().len(), 2);
    workspace.apply(&[unset(Scope::Cluster, "x")]).unwrap();
    let inventory = workspace.inventory().unwrap();
    assert!(inventory.var("a", "x").is_none());
    assert_eq!([value(&inventory, "c", "x"), value(&inventory, "d", "x")], ["own", "nfs"]);
}

#[test]
fn a_value_that_every_host_repeats_is_cluster_wide() {
    ini("a u=x\nb u=x\nc u=other\n", set_cluster("u", "y"), "a u=y\nb u=y\nc u=other\n");
}

#[test]
fn viyas_settings_go_in_its_own_file() {
    let hosts = [("inventory", "[k8s_control_plane]\n192.0.2.1\n")];
    assert_edit(&hosts, "ansible-vars.yaml", "a : 1\n", set_cluster("x", 2), "a : 1\nx: 2\n");
}

#[test]
fn a_first_install_can_be_built_from_nothing() {
    let mut workspace = Workspace::new_empty(".");
    let edits = [
        set_cluster("x", 1),
        add_host("cp1", &["kube_control_plane", "etcd"]),
        add_host("w1", &["kube_node"]),
    ];
    workspace.apply(&edits).unwrap();
    let inventory = workspace.inventory().unwrap();
    assert_eq!(inventory.group_hosts("k8s_cluster"), ["cp1", "w1"]);
    assert_eq!(inventory.var("w1", "x").unwrap().unwrap().place.unwrap().to_string(), "group_vars/all.yml:2");
}
