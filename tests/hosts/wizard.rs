//! The wizard by keys alone, on a cluster that it has itself made from an empty directory.

use std::fs;

use crate::restricted::site::{self, LOGINS, REGISTRY};
use crate::support::{Lab, Terminal, key, wait_for_end};

/// Besides the values that are typed.
const MOST_KEYS: usize = 45;
/// Only the lab's versions, digests and kernel settings come by `-e`.
const LEFT_TO_THE_WIZARD: [&str; 12] = [
    "ansible_user",
    "ansible_ssh_private_key_file",
    "ansible_ssh_common_args",
    "kube_network_plugin",
    "kube_pods_subnet",
    "kube_service_addresses",
    "keelwright_endpoint_mode",
    "loadbalancer_apiserver",
    "dl_k8s_io_url",
    "github_url",
    "keelwright_github_raw_url",
    "containerd_registries_mirrors",
];
/// The address below the first control plane's is taken, so the next is proposed.
const VIP: &str = "10.77.0.9";

fn open(lab: &Lab) -> Terminal {
    let mut command = lab.script();
    command.args(["jump", "keelwright", "-e", "@../group_vars/all.yml"]).current_dir(lab.path("first"));
    command.env("XDG_CACHE_HOME", lab.path("first-cache"));
    Terminal::open(&command, 80, 24)
}

#[test]
#[ignore = "needs the lab, upstream's manifests, --slow: run tests/run"]
fn the_wizard_builds_a_cluster_from_a_private_mirror_looks_after_it_and_retries_failed_joins() {
    let lab = Lab::up("--control-planes 3 --workers 0 --spare 2");
    LEFT_TO_THE_WIZARD.iter().for_each(|name| lab.remove_variable(name));
    lab.write("known_hosts", "");
    fs::create_dir(lab.path("first")).unwrap();
    lab.write("site-ca.pem", &site::start_registries(&lab));
    lab.add_dns_record(REGISTRY.split(':').next().unwrap(), "10.77.0.1");
    lab.on("spare2", "ip address add 10.77.0.10/24 dev eth0");
    lab.stages(&[
        ("install", an_empty_directory_becomes_a_verified_cluster_with_a_vip),
        ("the cluster's screen", the_wizard_opens_on_the_cluster_and_follows_it),
    ]);
    lab.slow_stages(&[
        ("a retry during a run", a_failed_host_is_fixed_in_a_shell_and_retried_while_another_joins),
        ("an operation", a_node_is_removed_from_the_list_of_operations),
        ("a retry on reopening", a_failed_join_is_shown_on_reopening_and_retried_from_its_phase),
    ]);
}

/// Counts the keys that are not a typed value.
struct Operator {
    wizard: Terminal,
    keys: usize,
}

impl Operator {
    #[track_caller]
    fn press(&mut self, keys: &[&str], then: &str) -> String {
        self.keys += keys.len();
        self.wizard.press_until(&keys.concat(), then, 120)
    }

    /// Presses `keys`, which end on an open field, and types a value and Enter.
    fn fill(&mut self, keys: &[&str], value: &str) {
        self.keys += keys.len() + 1;
        self.wizard.press(&format!("{}{value}{}", keys.concat(), key::ENTER));
    }

    #[track_caller]
    fn await_checks(&self, text: &str) -> String {
        self.wizard.wait_for_screen(text, 120, |screen| screen.contains(text) && !screen.contains("Checking"))
    }
}

fn an_empty_directory_becomes_a_verified_cluster_with_a_vip(lab: &Lab) {
    let mut operator = Operator { wizard: open(lab), keys: 0 };
    let next = ["j", key::ENTER];
    operator.wizard.wait_for_text("Let's build", 20);
    operator.fill(&["a"], "ops@10.77.0.11-13");
    operator.fill(&["n", "j", "j", key::ENTER], "../id_ed25519");
    operator.fill(&next, "-o UserKnownHostsFile=../known_hosts");
    operator.press(&["c"], "unknown host keys");
    operator.press(&["y"], "cp3 ✔ reachable");

    operator.press(&["n"], "‹ internet ›");
    let blocked = operator.await_checks("✖ registry.k8s.io");
    assert!(
        blocked.contains("✖ dl.k8s.io") && blocked.contains("✖ quay.io") && blocked.contains("1 of 5"),
        "{blocked}"
    );
    operator.fill(&[key::RIGHT, key::RIGHT, "j", key::ENTER], "http://10.77.0.1:8080");
    operator.fill(&next, REGISTRY);
    operator.fill(&next, LOGINS[0].0);
    operator.fill(&next, LOGINS[0].1);
    operator.fill(&next, "../site-ca.pem");
    operator.await_checks("✔ 10.77.0.1:8080");

    // The lab has a pod network of its own, in these addresses.
    operator.press(&["n", "j", "j", key::LEFT], "‹ cni ›");
    operator.fill(&["j", key::ENTER, key::CTRL_U], "10.244.0.0/16");
    let review = operator.press(&["6"], "Ready to run");
    assert!(
        review.contains(&format!("haproxy at {VIP}")) && review.contains("Secrets encrypted"),
        "{review}"
    );
    operator.press(&["r"], "Create cluster");
    operator.press(&["y"], "Apply");
    wait_for_end(&operator.wizard, "Succeeded");
    println!("the install took {} keys", operator.keys);
    assert!(operator.keys <= MOST_KEYS, "{} keys", operator.keys);
    assert!(!operator.wizard.written().contains("quince"));
    quit(operator.wizard);

    lab.assert_pod_reaches_service("cp2", "cp3");
    assert_eq!(lab.holders_of(VIP).len(), 1);
    assert!(lab.read("first/hosts.yaml").contains(&format!("ip: {}", lab.address("cp1"))));
    assert!(lab.read("../log/registry-5443").contains("/v2/kube-apiserver/blobs/"));
    lab.on("cp3", "test -s /var/log/kubernetes/audit/*.log; ! test -e /owned");
}

fn quit(mut wizard: Terminal) {
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 0);
    wizard.wait_for_text("export KUBECONFIG=", 5);
}

fn the_wizard_opens_on_the_cluster_and_follows_it(lab: &Lab) {
    let mut wizard = open(lab);
    let screen = wizard.wait_for_text("Nothing to change", 90);
    let holder = format!("VIP {VIP} on {}", lab.holders_of(VIP)[0]);
    for text in ["3/3 Ready", "3/3 etcd", &holder, "certificates expire in 36", "v1.34.3"] {
        assert!(screen.contains(text), "no {text} in\n{screen}");
    }
    let holder = lab.holders_of(VIP).remove(0);
    lab.on(&holder, "systemctl stop keelwright-keepalived");
    wizard.wait_for_screen("the VIP to move", 90, |screen| {
        screen.contains(&format!("VIP {VIP} on cp")) && !screen.contains(&format!("on {holder}"))
    });
    wizard.press("c");
    wizard.wait_for_text(&format!("{holder}: keelwright-keepalived is stopped"), 120);
    lab.on(&holder, "systemctl start keelwright-keepalived");
}

/// Opens the wizard on the cluster, adds `hosts`, and confirms the run.
fn add(lab: &Lab, hosts: &[&str]) -> Terminal {
    let mut wizard = open(lab);
    wizard.wait_for_text("Nothing to change", 90);
    let addresses: Vec<String> = hosts.iter().map(|host| lab.address(host)).collect();
    wizard.press(&format!("a{}\r6", addresses.join(" ")));
    let has_keys = |screen: &str| screen.contains("unknown host keys") || screen.contains("Ready to run");
    if wizard.wait_for_screen("the keys or the plan", 90, has_keys).contains("unknown host keys") {
        wizard.press("y");
    }
    wizard.wait_for_text(&format!("Plan for {}", hosts[0]), 90);
    wizard.press_until("r", &format!("Add {} to cluster", hosts.join(", ")), 90);
    wizard.press("y");
    wizard
}

/// Takes kubelet's port once containerd runs, which is after the checks, so that only kubeadm finds it.
fn squat(lab: &Lab, host: &str) {
    lab.on(
        host,
        "cd /run/systemd/system; mkdir -p containerd.service.d; printf '[Unit]\\nWants=squatter.service\\n' >containerd.service.d/squat.conf
         printf '[Service]\\nExecStart=systemd-socket-activate --listen 10250 --accept true\\n' >squatter.service",
    );
}

fn row<'a>(screen: &'a str, host: &str) -> &'a str {
    screen
        .lines()
        .find(|row| row.chars().skip(2).collect::<String>().starts_with(&format!("{host} ")))
        .unwrap_or_default()
}

fn a_failed_host_is_fixed_in_a_shell_and_retried_while_another_joins(lab: &Lab) {
    let before = lab.cluster_processes("cp1");
    lab.on("spare2", "ip address del 10.77.0.10/24 dev eth0");
    squat(lab, "spare1");
    let hold = "[Service]\\nTimeoutStartSec=infinity\\nExecStartPre=sh -c \"until test -e /run/go; do sleep 0.2; done\"\\n";
    lab.on(
        "spare2",
        &format!(
            "cd /run/systemd/system; mkdir kubelet.service.d; printf '{hold}' >kubelet.service.d/hold.conf"
        ),
    );
    let mut wizard = add(lab, &["spare1", "spare2"]);
    let screen = wizard.wait_for_text("r to retry spare1", 300);
    assert!(
        screen.contains("Cause") && screen.contains("10250") && row(&screen, "spare1").contains('✖'),
        "{screen}"
    );

    wizard.press_until("!", "ops@spare1", 30);
    wizard.press_until("sudo systemctl stop squatter; exit\r", "Back from spare1", 30);
    wizard.press("r");
    lab.wait_for_ready_nodes(&["cp1", "cp2", "cp3", "spare1"]);
    let screen = wizard.screen();
    assert!(screen.contains("ctrl-c stop"), "the run has ended without spare2\n{screen}");
    lab.on("spare2", "touch /run/go");
    assert!(wait_for_end(&wizard, "Succeeded").contains("added spare1, spare2"));
    quit(wizard);
    assert_eq!(lab.cluster_processes("cp1"), before);
}

fn a_node_is_removed_from_the_list_of_operations(lab: &Lab) {
    let mut wizard = open(lab);
    wizard.wait_for_text("5/5 Ready", 90);
    let preview = wizard.press_until("G\tj\r", "Run remove spare2?", 90);
    assert!(preview.contains("drain"), "{preview}");
    wizard.press_until("y", "Type spare2 to confirm", 90);
    wizard.press_until("spare2\r", "Save 1 file?", 300);
    wizard.press_until("y", "Saved.", 10);
    wizard.press_until("0", "4/4 Ready", 90);
}

fn a_failed_join_is_shown_on_reopening_and_retried_from_its_phase(lab: &Lab) {
    squat(lab, "spare2");
    let mut wizard = add(lab, &["spare2"]);
    wait_for_end(&wizard, "Failed");
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 1);
    lab.on("spare2", "systemctl stop squatter");

    let mut wizard = open(lab);
    wizard.wait_for_text("The last run did not finish", 20);
    wizard.press_until("j\rR", "▸join       on spare2", 10);
    wizard.press_until(key::ENTER, "Add spare2 to cluster", 90);
    wizard.press("y");
    wait_for_end(&wizard, "Succeeded");
    quit(wizard);
    lab.assert_pod_reaches_service("spare2", "spare1");
}
