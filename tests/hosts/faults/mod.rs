//! Faults staged on bare hosts. Each must be the one thing that `check` complains of, and only while it lasts.
//!
//! Every stage undoes its fault, so the next one's exact list of complaints shows that this one has gone.
//! `KEELWRIGHT_STAGES="sudo,flags"` picks some by name.

mod answers;
mod storage;
mod time;
mod values;

use serde_json::{Value, json};

use crate::support::{Lab, Outcome, Stage, VIP, is_chosen, runs_slow_stage, wait_until};

const FILES: [&str; 2] = ["hosts.yaml", "group_vars/all.yml"];
const NOTES: [(&str, &str); 3] = [("swap-on", "w1"), ("package-lock-held", "w1"), ("etcd-data-left", "cp3")];
const NAME: &str = "api.lab.test";

const SLOW_STAGES: &[&str] = &[
    "the endpoint's name",
    "a pool in use",
    "the VIP's interface",
    "a closed balancer",
    "wrong addresses",
    "the pod network",
    "large packets",
    "a wrong balancer",
    "slow sudo",
    "an old CPU",
];
const STAGES: &[Stage] = &[
    ("a firewall", an_image_whose_firewall_rejects_etcds_ports_stops_apply_before_any_change),
    ("the endpoint's name", an_endpoint_name_must_resolve_to_the_vip_everywhere),
    ("no route to the VIP", a_host_with_no_route_to_the_vip),
    ("the VIP in use", a_stranger_that_has_the_vip),
    ("a pool in use", a_stranger_inside_a_pool),
    ("the VIP's interface", a_vip_interface_that_one_control_plane_lacks),
    ("a closed balancer", an_external_load_balancer_whose_port_is_closed),
    ("a port in use", another_program_on_the_api_servers_port),
    ("wrong addresses", a_nat_address_given_as_ip_or_an_access_ip_that_leads_nowhere),
    ("the pod network", a_pod_network_whose_udp_port_is_dropped_or_whose_hosts_differ_in_mtu),
    ("large packets", a_path_that_connects_but_loses_large_packets),
    ("no registry", a_node_that_cannot_reach_the_registry),
    ("missing downloads", a_mirror_that_lacks_an_image_and_a_download_site_that_lacks_a_file),
    ("a clone", a_clone_with_another_hosts_name_and_machine_id),
    ("a slow clock", a_clock_that_is_an_hour_behind),
    ("a DNS loop and a full disk", a_resolver_on_loopback_and_a_full_disk),
    ("a kernel and a resolver", a_kernel_without_br_netfilter_and_a_systemd_resolved_without_servers),
    ("a retired repository", the_retired_package_repository),
    ("notes", swap_a_package_manager_at_work_and_old_etcd_data_are_only_notes),
    ("logins", refused_logins_and_sudo_are_told_apart),
    ("unfit file systems", storage::a_file_system_of_the_wrong_type_or_with_the_wrong_options),
    (
        "full and fleeting file systems",
        storage::a_directory_that_is_full_or_not_empty_and_a_mount_that_will_not_last,
    ),
    ("flags", values::the_binaries_name_the_flags_gates_and_fields_that_they_refuse),
    ("etcd's tag", values::an_etcd_image_that_does_not_exist),
    ("a wrong balancer", answers::a_load_balancer_must_pass_plain_tcp),
    ("package sources", answers::package_sources_that_fail_or_lack_a_package),
    ("slow sudo", answers::sudo_that_waits_for_dns_to_find_the_hosts_own_name),
    ("a lease and a reboot", time::a_lease_and_settings_that_a_reboot_undoes),
    ("an old CPU", time::a_cpu_that_calicos_images_do_not_run_on),
    ("an expired login", time::an_expired_account_or_password),
    ("an SSH option", an_ssh_option_that_runs_a_command_needs_consent_on_the_command_line),
    ("report", report_holds_the_evidence_and_none_of_the_secrets),
    ("healthy hosts", check_finds_nothing_on_healthy_hosts_and_leaves_them_as_they_were),
];

#[test]
#[ignore = "needs the lab: run tests/run"]
fn check_names_each_fault_and_only_while_it_lasts() {
    let lab = Lab::up("--control-planes 3 --workers 1 --spare 1");
    // The hosts have iptables for staging faults, and no curl or ping for finding them.
    for host in ["cp2", "w1"] {
        lab.install_packages(host, "iptables");
    }
    for host in lab.hosts() {
        lab.on(&host, "rm /usr/bin/curl /usr/bin/ping");
    }
    let inventory = FILES.map(|file| (file, lab.read(file)));
    for (name, stage) in STAGES.iter().filter(|(name, _)| is_chosen(name)) {
        if SLOW_STAGES.contains(name) && !runs_slow_stage(name) {
            continue;
        }
        lab.stage(name, stage);
        inventory.iter().for_each(|(file, text)| lab.write(file, text));
    }
}

/// `SEVERITY ID HOST,HOST` for each error and warning.
pub fn complaints(checked: &Outcome) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe = |finding: &Value| {
        let hosts: Vec<String> = finding["hosts"].as_array().unwrap().iter().map(text).collect();
        format!("{} {} {}", text(&finding["severity"]), text(&finding["id"]), hosts.join(","))
    };
    checked.findings().iter().filter(|finding| finding["severity"] != "note").map(describe).collect()
}

/// Demands exactly these complaints, and gives the outcome for a closer look.
#[track_caller]
pub fn check_finds(lab: &Lab, expected: &[&str]) -> Outcome {
    let checked = lab.keelwright(&["check", "--json"]);
    assert_eq!(complaints(&checked), expected, "{checked}");
    checked.assert_status(expected.iter().any(|each| each.starts_with("error")).into())
}

#[track_caller]
fn fault_on_host(lab: &Lab, host: &str, stage: &str, undo: &str, expected: &[&str]) -> Outcome {
    lab.on(host, stage);
    let found = check_finds(lab, expected);
    lab.on(host, undo);
    found
}

/// Stages one fault on each of several hosts, as a check costs more than a fault: `(host, stage, undo)`.
#[track_caller]
fn faults_on_hosts(lab: &Lab, faults: &[(&str, &str, &str)], expected: &[&str]) -> Outcome {
    faults.iter().for_each(|(host, stage, _)| drop(lab.on(host, stage)));
    let found = lab.keelwright(&["check", "--json"]);
    faults.iter().for_each(|(host, _, undo)| drop(lab.on(host, undo)));
    let (mut complaints, mut expected) = (complaints(&found), expected.to_vec());
    complaints.sort();
    expected.sort_unstable();
    assert_eq!(complaints, expected, "{found}");
    found
}

/// One whose images the lab need not have.
fn choose_an_overlay(lab: &Lab) {
    lab.set_variable("kube_network_plugin", "cilium");
    lab.set_variable("keelwright_unmanaged_addons", json!(["pod-network"]));
}

fn check_finds_nothing_on_healthy_hosts_and_leaves_them_as_they_were(lab: &Lab) {
    choose_an_overlay(lab);
    let running = |host: &str| {
        // Not a pipe from ps, which would sometimes list that very grep.
        let probes = "names=$(ps -eo comm=); grep -E 'socket|cat|grep' <<<$names | wc -l";
        lab.on(host, &format!("ss -Hlntu; ip -br address; ip route; {probes}"))
    };
    let before: Vec<_> = ["cp1", "w1"].iter().map(|host| (host, lab.files(host), running(host))).collect();
    let checked = check_finds(lab, &[]);
    assert_eq!(checked.finding("probe-untested")["hosts"], json!(["cp1", "cp2", "cp3"]));
    let is_old_note = |finding: &Value| NOTES.iter().any(|(id, _)| finding["id"] == *id);
    assert!(!checked.findings().iter().any(is_old_note), "{checked}");
    for (host, files, state) in before {
        lab.assert_files_unchanged(host, &files);
        assert_eq!(running(host), state);
    }
}

fn an_image_whose_firewall_rejects_etcds_ports_stops_apply_before_any_change(lab: &Lab) {
    // As Oracle Cloud's images come.
    lab.on(
        "cp2",
        "iptables -A INPUT -m state --state ESTABLISHED -j ACCEPT; iptables -A INPUT -p tcp --dport 22 -j ACCEPT
         iptables -A INPUT -j REJECT --reject-with icmp-host-prohibited",
    );
    check_finds(lab, &["error port-blocked cp2"]).assert_mentions("2380/tcp (etcd)");
    let before = lab.files("cp1");
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("port-blocked");
    lab.assert_files_unchanged("cp1", &before);
    lab.on("cp2", "iptables -F");
}

fn an_endpoint_name_must_resolve_to_the_vip_everywhere(lab: &Lab) {
    lab.set_variable("apiserver_loadbalancer_domain_name", NAME);
    let unresolved =
        check_finds(lab, &["error endpoint-unresolved cp1,cp2,cp3,w1"]).finding("endpoint-unresolved");
    assert!(unresolved["file"].as_str().unwrap().ends_with("all.yml"), "{unresolved}");

    lab.set_variable("keelwright_write_hosts_file", true);
    check_finds(lab, &["warning endpoint-unresolved "]).assert_mentions("on this machine");
    lab.remove_variable("keelwright_write_hosts_file");

    lab.add_dns_record(NAME, VIP);
    lab.on("w1", &format!("cp /etc/hosts /run; echo 10.77.0.11 {NAME} >>/etc/hosts"));
    check_finds(lab, &["error endpoint-resolves-elsewhere w1"]);
    lab.on("w1", "cp /run/hosts /etc");
    check_finds(lab, &[]);
    lab.remove_dns_record(NAME);
}

fn a_host_with_no_route_to_the_vip(lab: &Lab) {
    let route = format!("unreachable {VIP}");
    fault_on_host(
        lab,
        "w1",
        &format!("ip route add {route}"),
        &format!("ip route del {route}"),
        &["error endpoint-unreachable w1"],
    );
}

fn a_stranger_that_has_the_vip(lab: &Lab) {
    let address = format!("{VIP}/24 dev eth0");
    fault_on_host(
        lab,
        "spare1",
        &format!("ip addr add {address}"),
        &format!("ip addr del {address}"),
        &["error vip-in-use cp1"],
    );
}

fn a_stranger_inside_a_pool(lab: &Lab) {
    let found_with = |pool: &str| {
        lab.set_variable("metallb_enabled", true);
        lab.set_variable("metallb_ip_range", json!([pool]));
        complaints(&lab.keelwright(&["check", "--json"]))
            .contains(&"error pool-address-in-use cp1".to_owned())
    };
    assert!(found_with("10.77.0.60-10.77.0.80"));
    assert!(!found_with("10.77.0.72-10.77.0.80"));
}

fn a_vip_interface_that_one_control_plane_lacks(lab: &Lab) {
    lab.set_host_variable("cp3", "kube_vip_interface", "ens192");
    check_finds(lab, &["error vip-interface-missing cp3"]);
    lab.set_host_variable("cp3", "kube_vip_interface", "eth0");
    check_finds(lab, &[]);
}

fn an_external_load_balancer_whose_port_is_closed(lab: &Lab) {
    lab.set_variable("keelwright_endpoint_mode", "external");
    lab.set_variable("loadbalancer_apiserver", json!({"address": lab.address("spare1"), "port": 6443}));
    check_finds(lab, &["error endpoint-unreachable cp1,cp2,cp3,w1"]);
    lab.on("spare1", &listen("balancer", 6443));
    check_finds(lab, &[]);
    lab.on("spare1", "systemctl stop balancer.socket");
}

/// A script that makes systemd listen on a port, until `UNIT.socket` is stopped.
fn listen(unit: &str, port: u16) -> String {
    format!(
        "cd /run/systemd/system; printf '[Socket]\\nListenStream={port}\\nAccept=yes\\n' >{unit}.socket
         printf '[Service]\\nExecStart=true\\n' >{unit}@.service; systemctl start {unit}.socket"
    )
}

fn another_program_on_the_api_servers_port(lab: &Lab) {
    fault_on_host(
        lab,
        "cp1",
        &listen("squatter", 6443),
        "systemctl stop squatter.socket",
        &["error port-in-use cp1"],
    )
    .assert_mentions("6443/tcp");
}

fn a_nat_address_given_as_ip_or_an_access_ip_that_leads_nowhere(lab: &Lab) {
    lab.set_host_variable("w1", "ip", "10.77.0.99");
    check_finds(lab, &["error address-not-on-host w1"]);
    lab.set_host_variable("w1", "ip", lab.address("w1"));
    lab.set_host_variable("w1", "access_ip", lab.address("spare1"));
    check_finds(lab, &["error access-ip-unreachable w1"]);
    lab.set_host_variable("w1", "access_ip", lab.address("w1"));
    check_finds(lab, &[]);
}

fn a_pod_network_whose_udp_port_is_dropped_or_whose_hosts_differ_in_mtu(lab: &Lab) {
    choose_an_overlay(lab);
    lab.on("w1", "iptables -A INPUT -p udp --dport 8472 -j DROP");
    check_finds(lab, &["error port-blocked w1"]).assert_mentions("8472/udp");
    lab.on("w1", "iptables -F; ip link set eth0 mtu 1300");
    check_finds(lab, &["error mtu-mismatch w1"]).assert_mentions("MTU 1300");
    lab.on("w1", "ip link set eth0 mtu 1500");
    check_finds(lab, &[]);
}

fn a_path_that_connects_but_loses_large_packets(lab: &Lab) {
    let stage = "iptables -A INPUT -m iprange --src-range 10.77.0.11-10.77.0.13 -m length --length 1200:65535 -j DROP";
    fault_on_host(lab, "w1", stage, "iptables -F", &["error mtu-mismatch w1"]);
}

fn a_node_that_cannot_reach_the_registry(lab: &Lab) {
    let stage = "iptables -A OUTPUT -p tcp --dport 5000 -j REJECT";
    fault_on_host(lab, "w1", stage, "iptables -F", &["error registry-unreachable w1"]);
}

fn a_mirror_that_lacks_an_image_and_a_download_site_that_lacks_a_file(lab: &Lab) {
    lab.set_variable("keelwright_verify_image", "docker.io/library/busybox:0.1");
    check_finds(lab, &["error image-unavailable cp1,cp2,cp3,w1"]);
    lab.remove_variable("keelwright_verify_image");
    let site = lab.variable("dl_k8s_io_url");
    lab.set_variable("dl_k8s_io_url", format!("{}/empty", site.as_str().unwrap()));
    lab.keelwright(&["check", "--json"]).assert_status(1).finding("download-failed");
}

fn a_clone_with_another_hosts_name_and_machine_id(lab: &Lab) {
    let id = lab.on("cp1", "cat /etc/machine-id");
    let stage = format!("hostname cp1; echo {id} >/run/id; mount --bind /run/id /etc/machine-id");
    let expected = ["warning hostname-duplicate cp1,w1", "warning machine-id-duplicate cp1,w1"];
    fault_on_host(lab, "w1", &stage, "hostname w1; umount /etc/machine-id", &expected);
}

fn a_clock_that_is_an_hour_behind(lab: &Lab) {
    // Lab hosts share this machine's clock, so only what `date` says can be wrong.
    let stage = r#"printf '#!/bin/sh\nexec /usr/bin/date -d "1 hour ago" "$@"\n' >/usr/local/bin/date; chmod +x /usr/local/bin/date"#;
    fault_on_host(lab, "w1", stage, "rm /usr/local/bin/date", &["error clock-skew w1"])
        .assert_mentions("behind");
}

fn a_resolver_on_loopback_and_a_full_disk(lab: &Lab) {
    let stage = "cp /etc/resolv.conf /run; echo nameserver 127.0.0.1 >>/etc/resolv.conf; mount -t tmpfs -o size=100m small /var/lib/containerd";
    let mend = "cp /run/resolv.conf /etc; umount /var/lib/containerd";
    fault_on_host(
        lab,
        "w1",
        stage,
        mend,
        &["error disk-full w1", "error dns-loop w1", "warning filesystem-unsuitable w1"],
    );
}

fn a_kernel_without_br_netfilter_and_a_systemd_resolved_without_servers(lab: &Lab) {
    let stage = "mount -t tmpfs none /proc/sys/net/bridge
        cp /etc/resolv.conf /run; echo nameserver 127.0.0.53 >/etc/resolv.conf
        mkdir -p /run/systemd/resolve; echo '# No DNS servers known.' >/run/systemd/resolve/resolv.conf";
    let mend = "umount /proc/sys/net/bridge; cp /run/resolv.conf /etc; rm -r /run/systemd/resolve";
    fault_on_host(lab, "w1", stage, mend, &["error kernel-feature-missing w1", "error resolver-missing w1"])
        .assert_mentions("br_netfilter");
}

fn the_retired_package_repository(lab: &Lab) {
    let list = "/etc/apt/sources.list.d/kubernetes.list";
    let stage = format!(
        "mkdir -p /etc/apt/sources.list.d; echo 'deb https://apt.kubernetes.io/ kubernetes-xenial main' >{list}"
    );
    fault_on_host(lab, "w1", &stage, &format!("rm {list}"), &["warning package-repository-retired w1"]);
}

fn swap_a_package_manager_at_work_and_old_etcd_data_are_only_notes(lab: &Lab) {
    let lock = "/var/lib/dpkg/lock-frontend";
    lab.on("w1", "swapon /swap.img");
    lab.on(
        "w1",
        &format!("systemd-run -qu upgrades flock {lock} sleep 600; while flock -n {lock} true; do :; done"),
    );
    lab.on("cp3", "mkdir -p /var/lib/etcd/member/wal");
    let checked = check_finds(lab, &[]);
    for (id, host) in NOTES {
        assert_eq!(checked.finding(id)["hosts"], json!([host]));
    }
    lab.on("w1", "swapoff -a; systemctl stop upgrades");
    lab.on("cp3", "rm -r /var/lib/etcd");
}

fn refused_logins_and_sudo_are_told_apart(lab: &Lab) {
    lab.on("cp1", "echo 'Defaults noexec' >/etc/sudoers.d/zz");
    lab.on("cp2", "chmod 777 /home/ops");
    lab.on("cp3", "systemctl stop ssh");
    lab.on("w1", "echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/zz");
    check_finds(
        lab,
        &[
            "error sudo-noexec cp1",
            "error ssh-login-denied cp2",
            "error ssh-refused cp3",
            "error sudo-password-needed w1",
        ],
    );
    lab.on("cp1", "rm /etc/sudoers.d/zz");
    lab.on("cp2", "chmod 700 /home/ops");
    lab.on("cp3", "systemctl start ssh");
    lab.on("w1", "rm /etc/sudoers.d/zz");
    wait_until("sshd to listen", 10, || !lab.on("cp3", "ss -Hlnt sport 22").is_empty());
}

fn an_ssh_option_that_runs_a_command_needs_consent_on_the_command_line(lab: &Lab) {
    let (id, mark) = ("ssh-option-runs-command", lab.path("ran"));
    let options = format!("-o PermitLocalCommand=yes -o 'LocalCommand=touch {}'", mark.display());
    lab.set_variable("ansible_ssh_extra_args", options);
    lab.set_variable("keelwright_waive", json!([id]));
    for command in
        [&["check"][..], &["status"], &["kubeconfig"], &["plan"], &["reset", "--yes"], &["apply", "--yes"]]
    {
        lab.keelwright(command).assert_status(1).assert_mentions(id);
    }
    lab.keelwright(&["report", "-o", "consent.tar.gz"]).assert_success();
    assert!(!mark.exists());
    lab.keelwright(&["check", "--waive", id]).assert_success();
    assert!(mark.exists());
}

fn report_holds_the_evidence_and_none_of_the_secrets(lab: &Lab) {
    lab.set_variable("ansible_become_password", "planted-sudo");
    lab.set_variable("some_teams_variable", "planted-unknown");
    lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({"oidc-client-secret": "planted-flag"}));
    lab.on(
            "w1",
            "systemd-run -q --wait --collect -u kubelet echo 'last words planted-sudo --token abcdef.planted123456789'
             journalctl --sync",
        );
    lab.keelwright(&["report", "-o", "report.tar.gz"]).assert_success();
    assert_eq!(lab.jump("stat -c %a report.tar.gz"), "600");
    assert!(
        lab.jump("tar -xzOf report.tar.gz keelwright-report/hosts/w1/evidence.txt").contains("last words")
    );
    let everything = lab.jump("tar -xzOf report.tar.gz");
    assert!(everything.contains("oidc-client-secret") && everything.contains("probe-untested"));
    assert_eq!(everything.lines().find(|line| line.contains("planted")), None);

    lab.keelwright(&["report", "-o", "hosts.yaml"]).assert_status(2).assert_mentions("not an archive");
}
