//! One install on a locked-down site, with firewalls, where everything has a password and none of them may get out.

pub mod site;
mod watch;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use self::site::{CA_FILE, FILES_PASSWORD, LOGINS, PROXY_PASSWORD, REGISTRY, TOKEN_REGISTRY};
use self::watch::Watch;
use crate::faults::{check_finds, complaints};
use crate::support::{Lab, Outcome, VIP, start_firewalls};

/// Two control planes are the fewest that need a certificate key.
const PLANES: [&str; 2] = ["cp1", "cp2"];
const NODES: [&str; 3] = ["cp1", "cp2", "w1"];
/// What `passwords.vault` gives for SSH and sudo, and what opens it.
const LOGIN_PASSWORD: &str = "pale 'o$trich' 73";
const VAULT_PASSWORD: &str = "open sesame";
const BGP_PASSWORD: &str = "sorb-44-bgp";
const WRONG_PASSWORD: &str = "bullace-07-wrong";
const HOSTILE: &str = r#"-a 'b' "c" $(touch /owned) `touch /owned` ; #d: {e} \ %n"#;
/// Leaked on purpose, to show that the search reaches every place.
const CANARY: &str = "rowan-63-canary";

/// Runs the product, and keeps all that it prints.
struct Operator<'a> {
    lab: &'a Lab,
    printed: String,
}

impl Operator<'_> {
    fn run(&mut self, arguments: &[&str]) -> Outcome {
        let outcome =
            self.lab.keelwright(&[arguments, &["--vault-password-file", "vault-password"]].concat());
        self.printed += &outcome.text();
        outcome
    }

    /// `check` must complain of these alone while `stage` is in the inventory.
    #[track_caller]
    fn check_with(&mut self, stage: impl FnOnce(&Lab), ids: &[&str], words: &str) {
        let before = self.lab.read("group_vars/all.yml");
        stage(self.lab);
        let checked = self.run(&["check", "--json"]).assert_status(1).assert_mentions(words);
        let found = complaints(&checked);
        let is_expected = |each: &String| ids.iter().any(|id| each.starts_with(&format!("error {id} ")));
        assert!(found.iter().all(is_expected), "{checked}");
        assert!(ids.iter().all(|id| checked.finding(id)["line"].is_u64()), "{checked}");
        self.lab.write("group_vars/all.yml", &before);
    }
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_cluster_is_built_and_grown_through_a_proxy_and_a_private_mirror_and_no_secret_gets_out() {
    let lab = Lab::up("--control-planes 2 --workers 1 --spare 1");
    lab.set_variable("keelwright_waive", json!(["etcd-member-count"]));
    lab.stage("firewalls", firewalls_are_named_until_they_may_be_configured);
    lab.stage("the site", |lab| {
        site::build(lab, &NODES);
        lock_down_hosts(lab);
    });
    lab.remove_host("w1");
    lab.set_group("kube_node", &PLANES);
    lab.set_variable("kube_kubeadm_controller_extra_args", json!({"cluster-name": HOSTILE}));

    let watch = Watch::start(&lab, &NODES);
    let mut operator = Operator { lab: &lab, printed: String::new() };
    lab.stage("wrong logins", |_| {
        wrong_logins_and_unknown_authorities_are_named_before_any_change(&mut operator)
    });
    lab.stage("a plan", |_| plans_show_files_but_not_their_secrets(&mut operator));
    lab.stage("install", |lab| {
        operator.run(&["apply", "--yes", "-v"]).assert_success().assert_mentions("2 nodes verified");
        hostile_text_arrived_as_text(lab);
    });
    lab.stage("a new worker", |_| adding_a_node_changes_nothing_on_the_others(&mut operator));
    lab.stage("leaks", |lab| {
        operator.run(&["status", "--json"]).assert_success();
        operator.run(&["report", "-o", "report.tar.gz"]).assert_success();
        only_the_outside_was_reached_through_the_proxy(lab);
        no_secret_got_out(operator, watch);
    });
    lab.stage("reset", the_firewalls_stayed_on_and_reset_takes_only_our_rules_out);
}

fn firewalls_are_named_until_they_may_be_configured(lab: &Lab) {
    start_firewalls(lab, "cp1", "w1");
    check_finds(lab, &["error port-blocked cp1", "error port-blocked w1"])
        .assert_mentions("firewalld blocks")
        .assert_mentions("ufw blocks");
    lab.set_variable("keelwright_firewall", "configure");
    check_finds(lab, &[]).finding("firewall-active");
}

/// `verify` has sent pods' traffic through both.
fn the_firewalls_stayed_on_and_reset_takes_only_our_rules_out(lab: &Lab) {
    let mut operator = Operator { lab, printed: String::new() };
    lab.on("cp1", "firewall-cmd --state");
    assert!(lab.on("w1", "ufw status").contains("10250/tcp"));
    assert_eq!(complaints(&operator.run(&["check", "--json"]).assert_success()), [""; 0]);

    operator.run(&["reset", "--yes"]).assert_success();
    assert!(!lab.on("cp1", "firewall-cmd --get-policies; firewall-cmd --get-zones").contains("keelwright"));
    let rules = lab.on("w1", "ufw status");
    assert!(rules.contains("22/tcp") && !rules.contains("keelwright"), "{rules}");
}

fn lock_down_hosts(lab: &Lab) {
    for node in NODES {
        lab.run_on(node, &["bash", "-ec", r#"chpasswd <<<"ops:$0""#, LOGIN_PASSWORD]).assert_success();
        lab.on(node, "rm /home/ops/.ssh/authorized_keys; echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops");
        lab.on(node, "for dir in /tmp /var/tmp; do mount -t tmpfs -o noexec,mode=1777 tmpfs $dir; done");
        lab.on(node, "cp /bin/true /tmp/; ! /tmp/true");
    }
    // As on a disk of etcd's own. kubeadm's init and join both want the directory empty.
    PLANES.iter().for_each(|plane| drop(lab.on(plane, "install -d -m 700 /var/lib/etcd{,/lost+found}")));
    lab.on("w1", "echo 'MaxSessions 2' >/etc/ssh/sshd_config.d/strict.conf && systemctl reload ssh");
    lab.write("group_vars/k8s_cluster.yml", include_str!("../../fixtures/passwords.vault"));
    lab.write("vault-password", VAULT_PASSWORD);
}

fn wrong_logins_and_unknown_authorities_are_named_before_any_change(operator: &mut Operator) {
    let mirror = |host: &str, ca: Option<&str>| json!({"host": format!("https://{host}"), "ca": ca});
    let (refused, untrusted) = (&["registry-login-refused"], &["registry-untrusted"]);
    operator.check_with(|lab| site::set_login(lab, REGISTRY, WRONG_PASSWORD), refused, "refuses the login");
    operator.check_with(|lab| lab.remove_variable("containerd_registry_auth"), refused, "wants a login");
    let by_token = |lab: &Lab| {
        site::set_mirror(lab, mirror(TOKEN_REGISTRY, Some(CA_FILE)));
        site::set_login(lab, TOKEN_REGISTRY, WRONG_PASSWORD);
    };
    operator.check_with(by_token, refused, TOKEN_REGISTRY);
    operator.check_with(|lab| site::set_mirror(lab, mirror(REGISTRY, None)), untrusted, "local issuer");
    let absent = |lab: &Lab| site::set_mirror(lab, mirror(REGISTRY, Some("/etc/absent.pem")));
    operator.check_with(absent, untrusted, "/etc/absent.pem is not on the host");
    let on_nodes_and_here = &["registry-unreachable", "package-source-unusable", "download-failed"];
    operator.check_with(|lab| site::set_proxy(lab, WRONG_PASSWORD), on_nodes_and_here, "status 40");
}

/// The lab has no BGP peer, so this password gets only as far as a plan.
fn plans_show_files_but_not_their_secrets(operator: &mut Operator) {
    let bgp = json!({
        "keelwright_endpoint_mode": "kube-vip",
        "loadbalancer_apiserver": {"address": VIP, "port": 6443},
        "kube_vip_address": VIP,
        "kube_vip_arp_enabled": false,
        "kube_vip_bgp_enabled": true,
        "kube_vip_bgp_peeraddress": "10.77.0.1",
        "kube_vip_bgp_peerpass": BGP_PASSWORD,
        "github_image_repo": "docker.io",
    });
    operator.lab.write("bgp.json", &bgp.to_string());
    let plan = operator.run(&["plan", "--diff", "-e", "@bgp.json"]).assert_success();
    plan.assert_mentions("kube-vip").assert_mentions("containerd.env").assert_mentions(CA_FILE);
}

fn hostile_text_arrived_as_text(lab: &Lab) {
    let flags = lab.on("cp2", r"tr '\0' '\n' </proc/$(pidof kube-controller-manager)/cmdline");
    assert!(flags.lines().any(|flag| flag == format!("--cluster-name={HOSTILE}")), "{flags}");
    for host in PLANES {
        lab.on(host, "test ! -e /owned");
    }
}

/// The new node gets its login from the mirror's URL.
fn adding_a_node_changes_nothing_on_the_others(operator: &mut Operator) {
    let lab = operator.lab;
    let no_proxy = |host| lab.on(host, "grep -z ^NO_PROXY= /proc/$(pidof containerd)/environ | tr -d '\\0'");
    let state = || {
        PLANES.map(|host| {
            let mut processes = lab.cluster_processes(host);
            // The install moved one of these to the other host, and the old one may still be ending.
            processes.retain(|process| !process.starts_with("coredns"));
            (processes, lab.on(host, "cat /etc/keelwright/containerd.env"))
        })
    };
    let before = state();
    lab.add_host("w1", &["kube_node"]);
    let (user, password, _) = LOGINS[1];
    let url = format!("https://{user}:{}@{REGISTRY}", password.replace('/', "%2F"));
    let plan = operator.run(&["plan", "--json"]).assert_success();
    assert_eq!(complaints(&plan), [""; 0], "{plan}");

    lab.remove_variable("containerd_registry_auth");
    site::set_mirror(lab, json!({"host": url, "ca": CA_FILE}));
    operator.run(&["apply", "--yes", "--json"]).assert_success().assert_mentions("3 nodes verified");
    assert_eq!(state(), before);
    let expected =
        format!("localhost,127.0.0.1,.svc,.cluster.local,10.244.0.0/16,10.96.0.0/16,10.77.0.0/24,{VIP}");
    assert_eq!(NODES.map(no_proxy), NODES.map(|_| format!("NO_PROXY={expected}")));
}

fn only_the_outside_was_reached_through_the_proxy(lab: &Lab) {
    let log = site::proxy_log(lab);
    let requests: Vec<&str> = log.lines().filter_map(|line| Some(line.split_once("Request (")?.1)).collect();
    for wanted in ["/kubeadm ", "/iptables_", &format!("CONNECT {REGISTRY}")] {
        assert!(requests.iter().any(|line| line.contains(wanted)), "no {wanted} in {requests:#?}");
    }
    assert!(!requests.iter().any(|line| line.contains("10.77.")), "{requests:#?}");
    assert!(!lab.read("../log/registry").contains("/v2/"), "the open registry was used");
}

fn no_secret_got_out(mut operator: Operator, watch: Watch) {
    let lab = operator.lab;
    // The product has no reason to hide this one, and repeats it in its complaint.
    operator.run(&["apply", "--yes", "--limit", CANARY]);
    operator.run(&["report", "-o", "second.tar.gz"]).assert_success();
    let leak = format!("sh -c 'sleep 0.5; true' {CANARY}");
    lab.jump(&format!("{leak}-jump"));
    for node in NODES {
        lab.on(node, &format!("systemd-run --wait {leak}-{node}"));
        lab.on(node, &format!("echo {CANARY} >>/var/lib/keelwright/jobs/kubeadm/log"));
    }
    let seen = watch.finish();
    let command_lines = Vec::from_iter(seen.command_lines).join("\n");
    for witness in ["canary-jump", "canary-w1", "kubeadm join", "keelwright apply", "sudo -S", "curl -q"] {
        assert!(command_lines.contains(witness), "the samples missed {witness}");
    }
    assert_eq!((seen.tokens.len(), seen.certificate_keys.len()), (2, 1));

    let basic = |user: &str, password: &str| STANDARD.encode(format!("{user}:{password}"));
    // Parts that no quoting or escaping would alter.
    let mut secrets: Vec<String> = ["trich", "sesame", "quince", "medlar"].map(Into::into).into();
    secrets.extend([PROXY_PASSWORD, FILES_PASSWORD, BGP_PASSWORD, WRONG_PASSWORD, CANARY].map(Into::into));
    secrets.extend(LOGINS.map(|(user, password, _)| basic(user, password)));
    secrets.extend([basic("surfer", PROXY_PASSWORD), basic("fetcher", FILES_PASSWORD)]);
    secrets.extend(seen.tokens.into_iter().chain(seen.certificate_keys));

    let mut places = vec![
        ("the output".to_owned(), operator.printed),
        ("process arguments".to_owned(), command_lines),
        ("the journals".to_owned(), lab.jump("cat .keelwright/runs/*")),
        ("the reports".to_owned(), lab.jump("tar -xzOf report.tar.gz; tar -xzOf second.tar.gz")),
    ];
    for node in NODES {
        places.push((format!("{node}'s jobs"), lab.on(node, "cat /var/lib/keelwright/jobs/*/*")));
        places.push((format!("{node}'s journal"), lab.on(node, "journalctl --all --output export")));
    }
    for (place, text) in places {
        let found: Vec<&String> = secrets.iter().filter(|secret| text.contains(*secret)).collect();
        let lines = text.lines().filter(|line| found.iter().any(|secret| line.contains(*secret)));
        assert_eq!(found, [CANARY], "in {place}: {:#?}", lines.collect::<Vec<_>>());
    }
    let patterns = secrets.iter().filter(|secret| *secret != CANARY).flat_map(|secret| ["-e", secret]);
    let holders = "grep -rlF \"$@\" /etc /run/keelwright /var/lib/keelwright /var/log | sort | xargs -r stat -c '%a %n'";
    let search: Vec<&str> = ["bash", "-c", holders, "-"].into_iter().chain(patterns).collect();
    for node in NODES {
        let holders = lab.run_on(node, &search).output();
        assert_eq!(
            holders, "600 /etc/containerd/config.toml\n600 /etc/keelwright/containerd.env",
            "on {node}"
        );
    }
}
