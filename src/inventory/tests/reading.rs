use serde_json::json;

use super::{listing, read, summary, value};
use crate::inventory::Workspace;

#[track_caller]
fn assert_refused(name: &str, text: &str, expected: &str, cause: &str) {
    let errors = Workspace::from_texts(&[(name, text)]).inventory().unwrap_err();
    assert_eq!(summary(&errors[0]), expected, "{errors:?}");
    assert!(format!("{} {}", errors[0].message, errors[0].fix).contains(cause), "{errors:?}");
}

#[test]
fn malformed_files_get_file_line_and_cause() {
    assert_refused("h.ini", "[a]\nn1 ip 1\n", "inventory-syntax h.ini:2", "word 2 has no `=`");
    assert_refused("h.ini", "[a]\nn1 x='1\n", "inventory-syntax h.ini:2", "inside quotes");
    assert_refused("h.ini", "\n[a:kids]\n", "inventory-syntax h.ini:2", "`kids`");
    assert_refused("h.ini", "[a b]\n", "inventory-syntax h.ini:1", "without spaces");
    assert_refused("h.ini", "n[01:5]\n", "inventory-syntax h.ini:1", "leading zeros");
    assert_refused(
        "h",
        "[node]\n[k:children]\nnoce\n",
        "inventory-group-undefined h:3",
        "did you mean `node`",
    );
    assert_refused("h", "a\n[b:vars]\nx=1\n", "inventory-group-undefined h:2", "`b`");
    assert_refused(
        "h",
        "[a:children]\nb\n[b:children]\nc\n[c:children]\na\n",
        "inventory-group-cycle h:6",
        "a → b → c → a",
    );
    assert_refused("h.yml", "all:\n  hosts:\n\ta:\n", "inventory-syntax h.yml:3", "tabs");
    assert_refused("h.yml", "all:\n  hosts:\n    - a\n", "inventory-syntax h.yml:3", "no dash");
    assert_refused("h.yml", "all:\n  hosts:\n    1.5:\n", "inventory-syntax h.yml:3", "quotes");
    assert_refused("h.yml", "all:\n  vars:\n    a: {{ b }}\n", "inventory-syntax h.yml:3", "starts with {{");
    assert_refused("h.yml", "all:\n---\nb:\n", "inventory-syntax h.yml:2", "second YAML document");
    assert_refused("h.yml", "plugin: aws_ec2\n", "inventory-unsupported h.yml:1", "plugin");
}

#[test]
fn input_past_the_limits_is_refused() {
    let laughs: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let chain = |n: usize| format!("[g{n}:children]\ng{}\n", n + 1);
    for (name, text) in [
        ("h.ini", "n[0:99999999999]".to_owned()),
        ("h.ini", "n[0:999][0:999]".to_owned()),
        ("h.ini", "a[1:15000]\nb[1:15000]".to_owned()),
        ("h.ini", "n[1:20000]\n".repeat(100)),
        ("h.ini", format!("a x={}", "[".repeat(100_000))),
        ("h.ini", (0..100).map(chain).collect::<String>() + "[g100]"),
        ("h.ini", (0..100).rev().map(chain).collect::<String>() + "[g100]"),
        ("h.ini", "#".repeat(17 << 20)),
        ("h.yml", format!("a0: &a0 x\n{laughs}")),
        ("h.yml", format!("a: {}", "[".repeat(100_000))),
        ("h.yml", format!("a:\n{}", "- ".repeat(100_000))),
    ] {
        let errors = Workspace::from_texts(&[(name, &text)]).inventory().unwrap_err();
        assert_eq!(errors[0].id, "inventory-too-large", "{text:.40}: {errors:?}");
    }
    assert_eq!(read(&[("h.ini", "n[1:20000]")]).hosts().len(), 20_000);
}

#[test]
fn what_is_read_but_probably_not_meant_is_a_warning() {
    let warnings = |texts: &[(&str, &str)]| read(texts).warnings().iter().map(summary).collect::<Vec<_>>();
    assert_eq!(warnings(&[("h.ini", "all:\n  hosts:\n    a:\n")]), ["inventory-not-ansible h.ini:1"]);
    assert_eq!(warnings(&[("h.yml", "all:\n  host:\n    a:\n")]), ["inventory-key-ignored h.yml:2"]);
    assert_eq!(
        warnings(&[("h.yml", "all:\n  hosts:\n    a:\n    a:\n")]),
        ["inventory-duplicate-key h.yml:4"]
    );
    assert_eq!(warnings(&[("h", "[cp]\na\n[etcd]\ncp\n[bastion]\nbastion\n")]), ["inventory-name-clash h:4"]);
    assert_eq!(
        warnings(&[("h", "a\n[all:vars]\nu=root # c\nv='root' # c\n")]),
        ["inventory-comment-in-value h:3"]
    );
    let hidden = [
        ("h", "[kube_node]\na"),
        ("group_vars/all/a.yml", ""),
        ("group_vars/all.yml", ""),
        ("group_vars/k8s-cluster.yml", ""),
    ];
    assert_eq!(
        warnings(&hidden),
        ["vars-file-ignored group_vars/all.yml:1", "vars-file-ignored group_vars/k8s-cluster.yml:1"]
    );
}

#[test]
fn values_know_their_lines_and_their_spelling() {
    let inventory = read(&[
        ("h", "[w]\na\n[p:children]\nw\n[all]\na v=1.30"),
        ("group_vars/w", "#\nl:\n  - 1\n  - k: 1.10\n"),
    ]);
    assert_eq!(inventory.var("a", "v").unwrap().unwrap().text().unwrap(), "1.30");
    let inner = inventory.var("a", "l").unwrap().unwrap().items()[1].get("k").unwrap();
    assert_eq!((inner.source_text(), inner.place.as_ref().unwrap().line), (Some("1.10"), 4));
    let lines = [inventory.host_place("a"), inventory.group_place("p"), inventory.membership_place("a", "p")];
    assert_eq!(lines.map(|place| place.unwrap().line), [6, 3, 2]);
}

#[test]
fn kubesprays_derived_groups_and_viyas_file_apply_but_are_not_listed() {
    let workspace = Workspace::from_texts(&[
        ("inventory", "[kube-master]\na y=own\n[nfs]\nb\n"),
        ("group_vars/k8s_cluster.yml", "x: \"{{ groups.kube_control_plane }}\"\n"),
        ("ansible-vars.yaml", "y : extra\n"),
    ]);
    let inventory = workspace.inventory().unwrap();
    assert_eq!([value(&inventory, "a", "x"), value(&inventory, "a", "y")], [json!(["a"]), json!("extra")]);
    assert!(inventory.var("b", "x").is_none() && !inventory.has_group("k8s_cluster"));
    assert_eq!(listing(&workspace)["_meta"]["hostvars"], json!({"a": {"y": "own"}}));
}

#[test]
fn patterns_select_as_ansibles_do_but_a_term_that_matches_nothing_is_an_error() {
    let inventory = read(&[("h", "[cp]\nc[1:3]\n[kube_node]\nw[1:3]\nc3\n[v6]\n2001:db8::1\n")]);
    for (pattern, expected) in [
        ("w2,c1", "c1 w2"),
        ("cp:w1", "c1 c2 c3 w1"),
        ("cp:&kube_node", "c3"),
        ("!cp,k8s_cluster", "w1 w2 w3"),
        ("!cp:!v6:!w1", "w2 w3"),
        ("w*,![cw][!3]", "w3"),
        ("~[cw][12]$", "c1 c2 w1 w2"),
        ("cp[0],cp[-1]", "c1 c3"),
        ("kube_node[1:2]", "w2 w3"),
        ("kube_node[2:]", "c3 w3"),
        ("2001:db8::1", "2001:db8::1"),
    ] {
        assert_eq!(inventory.select(pattern).unwrap().join(" "), expected, "{pattern}");
    }
    for pattern in ["w9", "all,!w9", "cp,&v6", "cp[7]"] {
        assert_eq!(inventory.select(pattern).unwrap_err().id, "limit-unmatched", "{pattern}");
    }
    for pattern in ["", "~(", "@/nonexistent"] {
        assert_eq!(inventory.select(pattern).unwrap_err().id, "limit-invalid", "{pattern}");
    }
}
