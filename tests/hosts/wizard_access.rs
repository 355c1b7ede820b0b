//! Passwords, passphrases and host keys, in the wizard and on the command line, on bare hosts.

use crate::support::{Lab, Terminal};

const PASSWORD: &str = "pale 'o$trich' 73";
const HOSTS: [&str; 2] = ["cp1", "w1"];
const CHECKED: &str = "0 errors";

fn bare() -> Lab {
    Lab::up("--control-planes 1 --workers 1")
}

/// The login gets a password on every host, and then `script` runs there.
fn with_password(script: &str) -> Lab {
    let lab = bare();
    for host in HOSTS {
        lab.run_on(host, &["bash", "-ec", r#"chpasswd <<<"ops:$0""#, PASSWORD]).assert_success();
        lab.on(host, script);
    }
    lab
}

fn connect(lab: &Lab) -> Terminal {
    let mut wizard = lab.terminal(&[]);
    wizard.wait_for_text("not connected", 20);
    wizard.press("c");
    wizard
}

#[track_caller]
fn assert_both_hosts_are(wizard: &Terminal, state: &str) {
    let of = |screen: &str, host| {
        screen.lines().any(|row| row.contains(&format!("  {host}  ")) && row.contains(state))
    };
    wizard.wait_for_screen(state, 60, |screen| {
        HOSTS.iter().all(|host| of(screen, host)) && !screen.contains("Checking")
    });
}

/// Both faces ask once for both hosts and never show the secret; the wizard asks again after a wrong one.
#[track_caller]
fn assert_is_asked_for(lab: &Lab, prompt: &str, refusal: &str) {
    let mut wizard = connect(lab);
    wizard.wait_for_text(prompt, 30);
    wizard.press("a wrong one\r");
    assert_both_hosts_are(&wizard, refusal);
    wizard.press_until("c", prompt, 30);
    wizard.press_until(PASSWORD, &"•".repeat(PASSWORD.len()), 10);
    wizard.press("\r");
    assert_both_hosts_are(&wizard, "reachable");
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 0);

    let mut command = lab.terminal(&["check"]);
    command.wait_for_text(prompt, 30);
    crate::support::wait_until("echo to be off", 10, || !command.line_settings().contains("ECHO |"));
    command.press_until(&format!("{PASSWORD}\r"), CHECKED, 60);
    assert_eq!(command.wait_for_exit(20), 0);
    assert!(!(wizard.written() + &command.written()).contains("trich"));
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn an_ssh_password_is_asked_for() {
    let lab = with_password("rm /home/ops/.ssh/authorized_keys");
    assert_is_asked_for(&lab, "SSH password", "login was refused");
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_sudo_password_is_asked_for() {
    let lab = with_password("echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops");
    assert_is_asked_for(&lab, "sudo password", "✖ sudo ");
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_keys_passphrase_is_asked_for() {
    let lab = bare();
    let mut protect = std::process::Command::new("ssh-keygen");
    protect.args(["-q", "-p", "-a", "1", "-P", "", "-N", PASSWORD, "-f"]).arg(lab.path("id_ed25519"));
    assert!(protect.output().unwrap().status.success());
    // Otherwise ssh goes on to ask for a password after the wrong passphrase.
    lab.set_variable("ansible_ssh_extra_args", "-o PreferredAuthentications=publickey");
    assert_is_asked_for(&lab, "passphrase", "login was refused");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn passwords_come_from_a_vault_whose_own_password_is_asked_for() {
    let lab =
        with_password("rm /home/ops/.ssh/authorized_keys; echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops");
    // Made by `ansible-vault`; it sets both passwords to `PASSWORD`.
    lab.write("group_vars/k8s_cluster.yml", include_str!("../fixtures/passwords.vault"));
    lab.write("vault-password", "open sesame");
    lab.keelwright(&["check", "--vault-password-file", "vault-password"]).assert_success();

    let mut wizard = lab.terminal(&[]);
    wizard.wait_for_text("Vault password", 20);
    wizard.press("close sesame\ropen sesame\rc");
    assert_both_hosts_are(&wizard, "reachable");
    assert!(!wizard.written().contains("sesame") && !wizard.written().contains("trich"));
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn unknown_host_keys_are_shown_and_accepted_together_or_not_at_all() {
    let lab = bare();
    let fingerprints =
        HOSTS.map(|host| lab.on(host, "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2"));
    let shows_all = |screen: &str| fingerprints.iter().all(|fingerprint| screen.contains(fingerprint));
    let known = || lab.read("known_hosts").lines().count();

    lab.write("known_hosts", "");
    let mut wizard = connect(&lab);
    wizard.wait_for_screen("both fingerprints", 30, shows_all);
    wizard.press("n");
    assert_both_hosts_are(&wizard, "key is not known");
    assert_eq!(known(), 0);
    wizard.press_until("c", "unknown host keys?", 30);
    wizard.press("y");
    assert_both_hosts_are(&wizard, "reachable");
    assert_eq!(known(), 2);

    lab.write("known_hosts", "");
    assert!(!lab.keelwright(&["apply", "--yes"]).assert_mentions("ssh-host-key-unknown").succeeded());
    assert_eq!(known(), 0);
    let mut command = lab.terminal(&["check"]);
    command.wait_for_screen("both fingerprints", 30, shows_all);
    command.press_until("y\r", CHECKED, 60);
    assert_eq!(known(), 2);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_changed_host_key_is_always_refused() {
    let lab = bare();
    for host in HOSTS {
        let key = "/etc/ssh/ssh_host_ed25519_key";
        lab.on(host, &format!("rm {key}*; ssh-keygen -q -t ed25519 -N '' -f {key}; systemctl restart ssh"));
    }
    let known = lab.read("known_hosts");
    lab.keelwright(&["check", "--json", "--accept-host-keys", "--waive", "ssh-host-key-changed"])
        .assert_status(1)
        .finding("ssh-host-key-changed");
    assert_both_hosts_are(&connect(&lab), "key differs");
    assert_eq!(lab.read("known_hosts"), known);
}
