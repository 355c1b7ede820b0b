//! Plain kubeadm clusters, which have no endpoint.

use rustix::process::Signal;
use serde_json::json;

use super::Site;
use crate::foreign::{init, prepare, wait_until_settled};
use crate::support::Lab;

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn one_address_is_enough_to_write_the_inventory_and_to_finish_a_killed_adoption() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    ["cp1", "w1"].iter().for_each(|host| prepare(&lab, host));
    init(&lab, "cp1", json!({}));
    let join =
        lab.on("cp1", "kubeadm token create --print-join-command --kubeconfig /etc/kubernetes/admin.conf");
    lab.on("w1", &format!("{join} --ignore-preflight-errors=all"));
    wait_until_settled(&lab, &["cp1", "w1"], &[]);
    lab.jump("rm -r hosts.yaml group_vars");

    let known_hosts = json!({"ansible_ssh_common_args": format!("-o UserKnownHostsFile={}", lab.path("known_hosts").display())});
    let login =
        ["-i", "10.77.0.11,", "-u", "ops", "--private-key", "id_ed25519", "-e", &known_hosts.to_string()];
    let seed = Site { lab: &lab, files: &login };
    seed.run_without_a_change(&["cp1", "w1"], &["adopt", "--dry-run"]).assert_success();
    Site { lab: &lab, files: &[] }.adopt_under_a_workload("w1", || {
        seed.interrupt_adoption(Signal::KILL, "w1", "reconfigure", "applying the new settings");
        seed.run(&["adopt", "--yes"]).assert_success();
    });
    assert!(lab.read("hosts.yaml").contains(&lab.address("w1")));
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_host_that_fails_is_rolled_back_and_encrypted_secrets_stay_readable() {
    const KEYS: &str = "/etc/kubernetes/pki/secrets_encryption.yaml";
    const FAULT: &str = "/run/systemd/system/kubelet.service.d/fault.conf";
    let lab = Lab::up("--control-planes 1 --workers 0");
    prepare(&lab, "cp1");
    let key = json!({"name": "theirs", "secret": lab.jump("head -c 32 /dev/urandom | base64")});
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": [key]}}]}],
    });
    lab.on("cp1", &format!("install -D -m 600 /dev/stdin {KEYS} <<<'{config}'"));
    init(
        &lab,
        "cp1",
        json!({"apiServer": {"extraArgs": [{"name": "encryption-provider-config", "value": KEYS}]}}),
    );
    wait_until_settled(&lab, &["cp1"], &[]);
    lab.kubectl(&["create", "secret", "generic", "theirs", "--from-literal=word=kept"]);

    let fault =
        "[Service]\nExecStartPre=/bin/sh -c '! grep -q keelwright /etc/systemd/system/kubelet.service'";
    lab.on("cp1", &format!("install -D -m 644 /dev/stdin {FAULT} <<<\"{fault}\"; systemctl daemon-reload"));
    let units =
        || lab.on("cp1", "cat /etc/systemd/system/{kubelet,containerd}.service /etc/containerd/config.toml");
    let (site, before) = (Site { lab: &lab, files: &[] }, units());
    site.adopt_under_a_workload("cp1", || {
        site.run(&["adopt", "--yes", "-o", "before.age"]).assert_status(1).assert_mentions("rolled back");
        assert_eq!(units(), before);
        lab.on("cp1", &format!("systemctl is-active kubelet; rm {FAULT}; systemctl daemon-reload"));
        let first_backup = lab.jump("sha256sum before.age before.age.key");
        site.run(&["adopt", "--yes", "-o", "before.age"]).assert_success();
        assert_eq!(lab.jump("sha256sum before.age before.age.key"), first_backup);
    });
    assert_eq!(lab.get(&["secret", "theirs"])["data"]["word"], "a2VwdA==");
}
