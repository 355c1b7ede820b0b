//! Text that a shell, YAML or a terminal would act on, in every kind of place in an inventory.
//! What is accepted here must arrive as text, which `tests/hosts/restricted` shows on hosts.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

const SYNTAX: [&str; 6] = ["a'b", "a\"b", "$(id)", "`id`", "a: {b} #c", "-oProxyCommand=id"];
const CONTROL: [&str; 3] = ["a\nb: c", "a\u{1b}[2J\u{1b}]0;title\u{7}", "a\rb"];

struct Checked {
    errors: Vec<Value>,
    /// As text and as JSON.
    printed: String,
}

/// The host is on line 4 of `hosts.yaml`, and the variables have a line each from line 2 of `all.yml`.
fn check(host: &str, variables: &Value) -> Checked {
    let folder = tempfile::tempdir().unwrap();
    let host = json!(host);
    let hosts = format!(
        "kube_node: {{children: {{kube_control_plane: }}}}\nkube_control_plane:\n  hosts:\n    {host}:\n"
    );
    fs::write(folder.path().join("hosts.yaml"), hosts).unwrap();
    fs::create_dir(folder.path().join("group_vars")).unwrap();
    let lines: String =
        variables.as_object().unwrap().iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    fs::write(folder.path().join("group_vars/all.yml"), format!("---\n{lines}")).unwrap();
    let run = |flags: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_keelwright"));
        command.args(["check", "--offline", "-i", "hosts.yaml"]).args(flags).current_dir(&folder);
        let output = command.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let (text, json) = (run(&[]), run(&["--json"]));
    let mut errors = serde_json::from_str::<Value>(&json).unwrap()["findings"].as_array().unwrap().clone();
    errors.retain(|finding| finding["severity"] == "error");
    let printed = text + &json;
    assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
    Checked { errors, printed }
}

impl Checked {
    fn blames(&self, file: &str, line: u64) -> bool {
        let is_there = |error: &Value| error["file"].as_str().is_some_and(|path| path.ends_with(file));
        self.errors.iter().any(|error| is_there(error) && error["line"] == line)
    }
}

/// Each of the variables that `holding` makes of a text must be blamed.
#[track_caller]
fn assert_refused(texts: &[&str], holding: impl Fn(&str) -> Value) {
    for text in texts {
        let variables = holding(text);
        let checked = check("cp1", &variables);
        for (name, line) in variables.as_object().unwrap().keys().zip(2..) {
            assert!(checked.blames("all.yml", line), "{text:?} in {name}: {}", checked.printed);
        }
    }
}

fn words(text: &str) -> Value {
    json!({
        "ansible_host": text,
        "ansible_user": text,
        "kube_override_hostname": text,
        "cluster_name": text,
        "node_labels": {"a": text},
        "node_taints": [format!("{text}=a:PreferNoSchedule")],
        "kube_image_repo": text,
        "additional_no_proxy": [text],
        "containerd_registries_mirrors": [{"prefix": text}],
    })
}

fn lines(text: &str) -> Value {
    json!({
        "https_proxy": format!("http://proxy.example.com/{text}"),
        "ansible_password": text,
        "ansible_ssh_common_args": format!("-o {text}"),
        "kubelet_custom_flags": [format!("--a={text}")],
        "kube_kubeadm_apiserver_extra_args": {"a": text},
        "kube_kubeadm_scheduler_extra_args": {text: "a"},
        "node_labels": {text: "a"},
        "containerd_registries_mirrors": [{"prefix": "a", "mirrors": [{"host": "b", "header": {"c": text}}]}],
    })
}

#[test]
fn plain_text_is_accepted_in_the_same_places() {
    for variables in [words("plain"), lines("plain")] {
        let checked = check("cp1", &variables);
        assert!(checked.errors.is_empty(), "{}", checked.printed);
    }
}

#[test]
fn a_hostile_host_name_is_refused_at_its_line() {
    for name in SYNTAX.iter().chain(&CONTROL) {
        let checked = check(name, &json!({"ansible_host": "192.0.2.1"}));
        assert!(checked.blames("hosts.yaml", 4), "{name:?}: {}", checked.printed);
    }
}

#[test]
fn names_and_labels_take_no_syntax() {
    assert_refused(&[&SYNTAX[..], &CONTROL].concat(), words);
}

#[test]
fn free_text_takes_no_control_characters() {
    assert_refused(&CONTROL, lines);
}

#[test]
fn a_refusal_does_not_repeat_a_password() {
    let mirror = |mirror: Value| json!([{"prefix": "docker.io", "mirrors": [mirror]}]);
    let mut leaks = Vec::new();
    for (name, value) in [
        ("https_proxy", json!("http://bob:sloe/plum@proxy.example.com:3128")),
        ("https_proxy", json!("http://bob:sloe plum@proxy.example.com:3128")),
        ("https_proxy", json!("http://bob:sloe#\"plum@proxy.example.com")),
        ("https_proxy", json!("bob:sloe@plum@proxy.example.com")),
        ("github_url", json!("ftp://bob:sloe@plum@files.example.com")),
        ("ansible_become_password", json!("sloe\nplum")),
        ("containerd_registry_auth", json!([{"password": "sloe", "auth": "plum"}])),
        (
            "containerd_registries_mirrors",
            mirror(json!({"host": "https://bob:sloe/plum@mirror.example.com"})),
        ),
        ("containerd_registries_mirrors", mirror(json!("https://bob:sloe@plum@mirror.example.com"))),
        (
            "containerd_registries_mirrors",
            mirror(json!({"host": "m", "header": "Authorization: Basic sloe"})),
        ),
    ] {
        let checked = check("cp1", &json!({name: value}));
        if checked.printed.contains("sloe")
            || checked.printed.contains("plum")
            || !checked.blames("all.yml", 2)
        {
            leaks.push(format!("{name}: {value}\n{}", checked.printed));
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}
