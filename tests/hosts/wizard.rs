//! The wizard by keys alone, on one small cluster that it has itself made from an empty folder.

use std::fs;

use crate::support::{Lab, Terminal, VIP, key};

const NAME: &str = "api.first.test";
/// What the operator types, or leaves to the wizard. The rest of the lab's settings come by `-e`.
const LEFT_TO_THE_WIZARD: [&str; 3] =
    ["ansible_user", "ansible_ssh_private_key_file", "keelwright_endpoint_mode"];

fn open(lab: &Lab) -> Terminal {
    let mut command = lab.script();
    command.args(["jump", "keelwright", "-e", "@../group_vars/all.yml"]).current_dir(lab.path("first"));
    Terminal::open(&command, 80, 24)
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_wizard_builds_a_cluster_grows_it_and_retries_failed_joins() {
    let lab = Lab::up("--control-planes 1 --workers 0 --spare 2");
    LEFT_TO_THE_WIZARD.iter().for_each(|name| lab.remove_variable(name));
    lab.write("known_hosts", "");
    fs::create_dir(lab.path("first")).unwrap();
    lab.stages(&[
        ("install", an_empty_folder_becomes_a_verified_cluster_behind_a_name_that_was_fixed_from_its_finding),
        ("a retry", a_failed_join_is_retried_at_once_and_restarts_nothing),
        ("a retry on reopening", a_failed_join_is_shown_on_reopening_and_retried_from_its_phase),
    ]);
}

fn install(lab: &Lab) {
    let mut wizard = open(lab);
    wizard.wait_for_text("Let's build", 20);
    wizard.press_until(&format!("a{}\r", lab.address("cp1")), "control etcd worker", 10);
    wizard.press(&format!("n\rops\rjj\r{}\r", lab.path("id_ed25519").display()));
    wizard.press_until("c", "unknown host keys", 30);
    wizard.press_until("y", "cp1  ✔ reachable", 60);

    wizard.press_until("nn", "‹ direct ›", 10);
    wizard.press_until(&format!("{}j\r{VIP}\r", key::RIGHT), "✔ free", 30);
    wizard.press_until(&format!("jj\r{NAME}\r"), "✖ unresolved", 30);
    wizard.press_until("nn", "Cannot run", 60);
    wizard.press_until("r", "Cannot run, 1 error", 10);
    wizard.press_until("\t\r", "▸Name", 10);
    wizard.press_until("f", "‹ true ›", 10);

    wizard.press_until("6", "Ready to run", 60);
    wizard.press_until("r", "Save 2 files and run?", 10);
    wizard.press_until("y", "Create cluster", 90);
    finish(&mut wizard, "y");
    quit(wizard);
}

#[track_caller]
fn finish(wizard: &mut Terminal, keys: &str) {
    wizard.press(keys);
    let ended = |screen: &str| screen.contains("Succeeded after") || screen.contains("Failed after");
    let screen = wizard.wait_for_screen("the run to end", 300, ended);
    assert!(screen.contains("Succeeded after"), "{screen}");
}

fn quit(mut wizard: Terminal) {
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 0);
    wizard.wait_for_text("export KUBECONFIG=", 5);
}

/// Opens the wizard on the cluster's state, and takes it as far as the question whether to add `host`.
fn begin_adding(lab: &Lab, host: &str) -> Terminal {
    let mut wizard = open(lab);
    wizard.wait_for_text("Open hosts.yaml", 20);
    wizard.press_until(key::ENTER, "show the cluster's state", 10);
    wizard.press_until(key::ENTER, "1/1 etcd", 60);
    wizard.press_until(&format!("a{}\rc", lab.address(host)), "unknown host keys", 30);
    wizard.press_until("y", &format!("  {host}  "), 60);
    let review = wizard.press_until("6", "Ready to run", 60);
    // The control plane's only part is to make the token.
    let cp1_does_one_thing = review.lines().any(|row| row.split_whitespace().take(3).eq(["│", "cp1", "1"]));
    assert!(
        review.contains("on 2 hosts") && cp1_does_one_thing && review.contains(&format!("Plan for {host}")),
        "{review}"
    );
    wizard.press_until("r", "and run?", 10);
    wizard.press_until("y", &format!("Add {host} to cluster"), 90);
    wizard
}

fn an_empty_folder_becomes_a_verified_cluster_behind_a_name_that_was_fixed_from_its_finding(lab: &Lab) {
    install(lab);
    lab.assert_pod_reaches_service("cp1", "cp1");
    assert_eq!(lab.holders_of(VIP), ["cp1"]);
    assert!(lab.on("cp1", &format!("getent hosts {NAME}")).starts_with(VIP));
    assert!(lab.read("first/hosts.yaml").contains(&format!("ip: {}", lab.address("cp1"))));
}

/// Leaves the wizard on the failed run, and the host free of its fault.
fn fail_to_add(lab: &Lab, host: &str) -> Terminal {
    let mut wizard = begin_adding(lab, host);
    // After the checks, so that only kubeadm finds it.
    lab.on(host, "systemd-run --unit squatter systemd-socket-activate --listen 10250 --accept true");
    let screen = wizard.press_until("y", "Failed after", 180);
    assert!(
        screen.contains(&format!("▸{host}")) && screen.contains("Cause") && screen.contains("10250"),
        "{screen}"
    );
    let failed =
        |host: &str| screen.lines().any(|row| row.contains(&format!("{host} ")) && row.contains('✖'));
    assert!(failed(host) && !failed("cp1"), "{screen}");
    lab.on(host, "systemctl stop squatter");
    wizard
}

fn a_failed_join_is_retried_at_once_and_restarts_nothing(lab: &Lab) {
    let before = lab.cluster_processes("cp1");
    let mut wizard = fail_to_add(lab, "spare1");
    wizard.press_until("r", "Add spare1 to cluster", 90);
    finish(&mut wizard, "y");
    quit(wizard);
    lab.wait_for_ready_nodes(&["cp1", "spare1"]);
    assert_eq!(lab.cluster_processes("cp1"), before);
}

fn a_failed_join_is_shown_on_reopening_and_retried_from_its_phase(lab: &Lab) {
    let mut wizard = fail_to_add(lab, "spare2");
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 1);

    let mut wizard = open(lab);
    wizard.wait_for_text("Open hosts.yaml", 20);
    wizard.press_until(key::ENTER, "The last run did not finish", 10);
    wizard.press_until("j\rR", "▸join       on spare2", 10);
    wizard.press_until(key::ENTER, "Add spare2 to cluster", 90);
    finish(&mut wizard, "y");
    quit(wizard);
    lab.wait_for_ready_nodes(&["cp1", "spare1", "spare2"]);
    lab.assert_pod_reaches_service("spare2", "spare1");
}
