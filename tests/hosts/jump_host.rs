//! Reaching hosts as real sites have them: behind a bastion, as root, with chatty logins.

use serde_json::json;

use crate::support::Lab;

#[test]
#[ignore = "needs the lab: run tests/run"]
fn hosts_are_checked_through_a_bastion_however_the_inventory_names_it() {
    let lab = Lab::up("--control-planes 1 --workers 14 --spare 1");
    let bastion = lab.address("spare1");
    let direct = lab.variable("ansible_ssh_common_args").as_str().unwrap().to_owned();
    let key = lab.variable("ansible_ssh_private_key_file").as_str().unwrap().to_owned();
    let logins_through_bastion = || {
        let log = lab.on("w14", "journalctl --unit ssh --output cat");
        log.lines().filter(|line| line.starts_with("Accepted") && line.contains(&bastion)).count()
    };

    lab.add_host("spare1", &["bastion"]);
    lab.keelwright(&["check"]).assert_success();
    assert_eq!(logins_through_bastion(), 1);
    lab.remove_host("spare1");

    let hop = format!("ssh -W %h:%p -i {key} {direct} ops@{bastion}");
    lab.set_variable("ansible_ssh_common_args", format!("{direct} -o 'ProxyCommand={hop}'"));
    lab.keelwright(&["check", "--waive", "ssh-option-runs-command"]).assert_success();
    assert_eq!(logins_through_bastion(), 2);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn root_without_sudo_a_chatty_login_and_few_sessions_do_not_get_in_the_way() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    lab.on("w1", "cp -r /home/ops/.ssh /root/ && chown -R root: /root/.ssh && rm $(command -v sudo)");
    lab.set_host_variable("w1", "ansible_user", json!("root"));
    lab.on("cp1", r"printf 'echo flag api-ready; printf Welcome; echo hello >&2\n' >/home/ops/.bashrc");
    lab.on("cp1", "echo 'MaxSessions 2' >/etc/ssh/sshd_config.d/strict.conf && systemctl reload ssh");

    let plan = lab.keelwright(&["plan"]).assert_success().assert_mentions("join as worker w1").text();
    assert!(!plan.contains("Welcome"), "{plan}");
}
