//! Encodings, vaults and saving, on real files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{open, value, write};
use crate::edit::Edit;
use crate::inventory::{Workspace, discover};
use crate::secret::{Secret, redact};

/// Made by `ansible-vault`: a 1.2 file with `token: whole-file-plum`, and a 1.1 value, `password: inline-quince`.
const WHOLE: &str = include_str!("whole.vault");
const INLINE: &str = include_str!("inline.vault");
const PASSWORD: &str = "open-sesame";

#[test]
fn a_file_is_saved_in_the_encoding_that_it_came_in() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.chars().map(|c| c as u8).collect(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hosts");
    for encode in encodings {
        for text in ["[w]\r\na x=OLD # é", "w:\r  hosts:\r    a: {x: OLD} # é\r"] {
            write(&path, encode(text));
            let mut workspace = open(&path, &[]);
            workspace.apply(&[Edit::set("x", "new")]).unwrap();
            workspace.save().unwrap();
            assert_eq!(fs::read(&path).unwrap(), encode(&text.replace("OLD", "new")));
        }
    }
}

#[test]
fn saving_keeps_mode_and_links_and_can_be_undone() {
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real/hosts"), folder.path().join("hosts"));
    write(&real, "a\n");
    write(&folder.path().join("host_vars/a/main.yml"), "x: 1\n");
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    let original = open(&link, &[]);
    let mut workspace = original.clone();
    workspace.apply(&[Edit::RenameHost { from: "a".into(), to: "b".into() }]).unwrap();
    assert!(workspace.diff().contains("-a\n+b\n"));
    workspace.save().unwrap();
    assert!(link.is_symlink() && !workspace.is_dirty() && !folder.path().join("host_vars/a").exists());
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(value(&open(&link, &[]).inventory().unwrap(), "b", "x"), 1);
    assert!(original.is_dirty());
    original.save().unwrap();
    assert_eq!(value(&open(&link, &[]).inventory().unwrap(), "a", "x"), 1);
}

#[test]
fn nothing_is_saved_if_any_file_changed_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let mut workspace = Workspace::new_empty(folder.path());
    workspace.save().unwrap();
    let hosts = discover(folder.path()).unwrap();
    workspace
        .apply(&[Edit::set("x", 1), Edit::AddHost { name: "a".into(), groups: vec![], vars: vec![] }])
        .unwrap();
    write(&hosts, "all: # someone else's\n");
    assert_eq!(workspace.save().unwrap_err().id, "save-conflict");
    assert_eq!(fs::read_to_string(&hosts).unwrap(), "all: # someone else's\n");
    assert!(!fs::read_to_string(folder.path().join("group_vars/all.yml")).unwrap().contains("x: 1"));
    assert_eq!(fs::read_dir(folder.path().join("group_vars")).unwrap().count(), 1);
    assert_eq!(Workspace::new_empty(folder.path()).save().unwrap_err().id, "save-conflict");
}

#[test]
fn a_script_is_never_run_and_kubesprays_own_folders_do_no_harm() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("hosts.ini"), "a\n");
    write(&folder.path().join("artifacts/kubectl"), b"\x7fELF\0\0");
    assert_eq!(open(folder.path(), &[]).inventory().unwrap().warnings()[0].id, "inventory-file-skipped");
    let script = folder.path().join("dynamic");
    write(&script, "#!/bin/sh\ntrue\n");
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    assert_eq!(open(folder.path(), &[]).inventory().unwrap_err()[0].id, "inventory-unsupported");
}

#[test]
fn vaults_open_with_the_right_password_and_are_then_redacted() {
    let folder = tempfile::tempdir().unwrap();
    let hosts = folder.path().join("hosts");
    write(&hosts, "a\n");
    write(&folder.path().join("host_vars/a"), INLINE);
    let failure = |passwords| {
        open(&hosts, passwords).inventory().unwrap().var("a", "password").unwrap().unwrap_err().id
    };
    assert_eq!([failure(&[]), failure(&["not-the-one"])], ["vault-password-needed", "vault-password-wrong"]);
    write(&folder.path().join("group_vars/all"), WHOLE);
    let mut workspace = open(&hosts, &["not-the-one"]);
    assert_eq!(workspace.inventory().unwrap_err()[0].id, "vault-password-wrong");
    workspace.add_vault_password(Secret::new(PASSWORD));
    let inventory = workspace.inventory().unwrap();
    assert_eq!(
        [value(&inventory, "a", "token"), value(&inventory, "a", "password")],
        ["whole-file-plum", "inline-quince"]
    );
    assert_eq!(redact("whole-file-plum inline-quince"), "[redacted] [redacted]");
    write(&folder.path().join("group_vars/all"), &WHOLE[..WHOLE.len() / 4]);
    assert_eq!(open(&hosts, &[PASSWORD]).inventory().unwrap_err()[0].id, "vault-damaged");
}

#[test]
fn edits_never_put_a_vaults_plain_text_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let [hosts, whole, inline] =
        ["hosts", "group_vars/all/vault.yml", "group_vars/all/vars.yml"].map(|name| folder.path().join(name));
    write(&hosts, "a\n");
    write(&whole, WHOLE);
    write(&inline, format!("login:\n  user: '{{{{ token }}}}'\n  {INLINE}"));
    let mut workspace = open(&hosts, &[PASSWORD]);
    let login = json!({"user": "whole-file-plum", "password": "changed-damson", "port": 1});
    workspace.apply(&[Edit::set("login", login), Edit::set("token", "changed-medlar")]).unwrap();
    assert_eq!(workspace.apply(&[Edit::set("copy", "a:changed-medlar@b")]).unwrap_err().id, "edit-refused");
    let diff = workspace.diff();
    workspace.save().unwrap();
    let stored = fs::read_to_string(&whole).unwrap() + &fs::read_to_string(&inline).unwrap();
    assert!(stored.starts_with("$ANSIBLE_VAULT;1.2;AES256;prod\n"));
    assert!(
        !["plum", "quince", "changed"].iter().any(|word| stored.contains(word) || diff.contains(word)),
        "{stored}"
    );
    assert_eq!(
        value(&open(&hosts, &[PASSWORD]).inventory().unwrap(), "a", "login"),
        json!({"user": "changed-medlar", "password": "changed-damson", "port": 1})
    );
    workspace.set_text(&whole, "token: bare\n");
    assert_eq!(workspace.save().unwrap_err().id, "save-failed");
}

#[test]
fn a_diff_masks_passwords_that_were_never_asked_for() {
    let mut workspace = Workspace::from_texts(&[("hosts", "a ansible_ssh_pass=sloe\n[all:vars]\nx=1\n")]);
    workspace.apply(&[Edit::set("x", 2)]).unwrap();
    assert!(workspace.diff().contains("+x=2") && !workspace.diff().contains("sloe"), "{}", workspace.diff());
}
