//! Encodings, vaults and saving, on real files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{open, set_cluster, value, write};
use crate::edit::{Edit, Scope};
use crate::inventory::{Workspace, discover, secret_start, vault};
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
            workspace.apply(&[set_cluster("x", "new")]).unwrap();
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
        .apply(&[set_cluster("x", 1), Edit::AddHost { name: "a".into(), groups: vec![], vars: vec![] }])
        .unwrap();
    write(&hosts, "all: # someone else's\n");
    assert_eq!(workspace.save().unwrap_err().id, "save-conflict");
    assert_eq!(fs::read_to_string(&hosts).unwrap(), "all: # someone else's\n");
    assert!(!fs::read_to_string(folder.path().join("group_vars/all.yml")).unwrap().contains("x: 1"));
    assert_eq!(fs::read_dir(folder.path().join("group_vars")).unwrap().count(), 1);
    assert_eq!(Workspace::new_empty(folder.path()).save().unwrap_err().id, "save-conflict");
}

#[test]
fn a_script_is_never_run_and_a_password_in_the_folder_is_no_host() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("hosts.ini"), "a\n");
    write(&folder.path().join("artifacts/kubectl"), b"\x7fELF\0\0");
    write(&folder.path().join("credentials/kubeadm_certificate_key.creds"), "0123abcd\n");
    write(&folder.path().join("vault_pass"), "bullace\n");
    write(&folder.path().join("opener"), format!("{PASSWORD}\n"));
    let inventory = open(folder.path(), &[PASSWORD]).inventory().unwrap();
    assert_eq!(inventory.select("all").unwrap(), ["a"]);
    assert!(inventory.warnings().is_empty());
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
    workspace.apply(&[set_cluster("login", login), set_cluster("token", "changed-medlar")]).unwrap();
    assert_eq!(workspace.apply(&[set_cluster("copy", "a:changed-medlar@b")]).unwrap_err().id, "edit-refused");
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
    workspace.apply(&[set_cluster("x", 2)]).unwrap();
    assert!(workspace.diff().contains("+x=2") && !workspace.diff().contains("sloe"), "{}", workspace.diff());
}

#[test]
fn a_projects_other_files_are_skipped_but_a_broken_inventory_is_not() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("hosts.ini"), "a\n");
    write(&folder.path().join("LICENSE"), "Do as you please\n");
    write(&folder.path().join("site.yml"), "- hosts: all\n");
    write(&folder.path().join("web.yaml"), "apiVersion: v1\n---\napiVersion: v1\n");
    let inventory = open(folder.path(), &[]).inventory().unwrap();
    let ids: Vec<&str> = inventory.warnings().iter().map(|warning| warning.id.as_str()).collect();
    assert_eq!(ids, ["inventory-file-skipped"; 3]);
    write(&folder.path().join("more.yml"), "all:\n  hosts:\n    - b\n");
    assert_eq!(open(folder.path(), &[]).inventory().unwrap_err()[0].id, "inventory-syntax");
}

#[test]
fn variables_that_only_a_playbook_would_get_are_pointed_out() {
    let project = tempfile::tempdir().unwrap();
    let hosts = project.path().join("inventories/prod/hosts");
    let warnings = || open(&hosts, &[]).inventory().unwrap().warnings().to_vec();
    write(&hosts, "[kube_node]\na\n");
    write(&project.path().join("group_vars/mail.yml"), "x: 1\n");
    assert_eq!(warnings(), []);
    write(&project.path().join("group_vars/k8s_cluster/net.yml"), "x: 1\n");
    assert_eq!(warnings()[0].id, "vars-file-ignored");
    symlink("../../group_vars", hosts.with_file_name("group_vars")).unwrap();
    assert_eq!(warnings(), []);
}

#[test]
fn many_vaults_without_a_password_are_one_fault() {
    let texts = [("hosts", "a\n"), ("group_vars/all", WHOLE), ("host_vars/a", WHOLE)];
    let errors = Workspace::from_texts(&texts).inventory().unwrap_err();
    assert!(matches!(&errors[..], [only] if only.message.starts_with("2 files")), "{errors:?}");
}

#[test]
fn of_an_encrypted_file_only_the_secrets_are_redacted() {
    let sealed = "vault_user: rowan-ops\nvault_word: rowan-berry\nvault_pin: 80417\n\
                  login: {user: rowan-bot, password: rowan-leaf}\nlink: 'x:rowan-bark@{{ vault_user }}'\n";
    let sealed = vault::encrypt("$ANSIBLE_VAULT;1.1;AES256", sealed, &Secret::new(PASSWORD)).unwrap();
    let plain = "ansible_user: '{{ vault_user }}'\nbot_user: '{{ login.user }}'\n\
                 odd_user: '{{ vault_word | b64encode }}'\ndoor: 'pin={{ vault_pin }}'\n\
                 values: \"{{ {'namespace': 'rowan-space', 'licence': vault_word | upper} }}\"\n";
    let mut workspace =
        Workspace::from_texts(&[("hosts", "a\n"), ("group_vars/all", &sealed), ("host_vars/a", plain)]);
    workspace.add_vault_password(Secret::new(PASSWORD));
    let inventory = workspace.inventory().unwrap();
    let shown = |name| redact(value(&inventory, "a", name).as_str().unwrap());
    assert_eq!(
        ["ansible_user", "bot_user", "odd_user", "door", "link"].map(shown),
        ["rowan-ops", "rowan-bot", "[redacted]", "pin=[redacted]", "[redacted]"]
    );
    let values = redact(value(&inventory, "a", "values").to_string().as_str()).to_string();
    assert_eq!(values, r#"{"namespace":"rowan-space","licence":"[redacted]"}"#);
    assert_eq!(redact("rowan-berry rowan-leaf"), "[redacted] [redacted]");
    let on_host = |value: &str| {
        [Edit::SetVar { scope: Scope::Host("a".into()), name: "copy".into(), value: value.into() }]
    };
    workspace.apply(&on_host("rowan-ops")).unwrap();
    assert_eq!(workspace.apply(&on_host("rowan-berry")).unwrap_err().id, "edit-refused");
}

#[test]
fn a_secret_is_known_in_a_line_by_its_name() {
    for line in ["kube_api_pwd: X", "kube_vip_bgp_peerpass: X", "  auth: X", "a ip=1 licence_key=X"] {
        assert_eq!(secret_start(line), Some(line.len() - 1), "{line}");
    }
    for line in ["kube_oidc_auth: true", "- key: zone", "ansible_ssh_private_key_file: id"] {
        assert_eq!(secret_start(line), None, "{line}");
    }
}
