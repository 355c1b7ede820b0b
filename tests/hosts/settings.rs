//! The settings that people change most take effect, on the oldest versions and an awkward host, and
//! `reset` restores that host.

use serde_json::{Value, json};

use crate::support::{Lab, wait_for, wait_until};
use crate::{releases, restore};

const DOMAIN: &str = "corp.test";
const EXTRA_NAME: &str = "api.corp.example";
const AUDIT_FOLDER: &str = "/var/log/api-audit";

/// Not the hosts' resolver, and the only server that knows `only.upstream.example`.
const UPSTREAM: &str = "dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --pid-file= --bind-interfaces \
    --listen-address=10.77.0.1 --port=5353 --host-record=only.upstream.example,192.0.2.77";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn settings_take_effect_outlast_a_reboot_and_are_undone_by_reset() {
    let versions = "--kube-version 1.31.4 --containerd 1.7";
    let lab = Lab::up(&format!("--control-planes 1 --workers 1 {versions} --ubuntu-tools cp1"));
    make_awkward(&lab);
    choose_settings(&lab);
    releases::publish_and_list(&lab);
    lab.stages(&[
        ("install", |lab| drop(lab.apply())),
        ("doctor", |lab| lab.assert_doctor_finds_nothing("cp1")),
        ("the host", swap_is_off_selinux_is_permissive_and_limits_are_only_raised),
        ("versions and networks", a_cluster_has_the_version_and_the_networks),
        ("DNS", a_pod_resolves_the_domain_and_asks_the_upstream_server),
        ("nftables", services_are_routed_by_nftables),
        ("node settings", a_node_has_its_labels_taints_and_kubelet_settings),
        ("control plane settings", extra_arguments_names_and_patches_reach_the_control_plane),
        ("encryption and audit", secrets_are_encrypted_in_etcd_and_audited_without_their_content),
        ("a scheduled pod", a_control_plane_that_is_a_worker_takes_pods_with_the_limit_on_open_files),
        ("an install-only setting", another_pod_cidr_is_refused),
        ("a Helm release", |lab| releases::it_is_changed_rolled_back_and_removed(lab, &[])),
    ]);
    lab.slow_stages(&[
        ("other charts", releases::charts_come_from_a_registry_and_a_directory_and_a_bad_one_changes_nothing),
        ("a manifest", releases::a_manifest_is_applied_compared_and_refused_at_its_line),
    ]);
    lab.stages(&[
        ("a backup", restore::back_up_with_witnesses),
        ("a drill", restore::drill),
        ("back in time", |lab| restore::go_back_in_time(lab, || lab.keelwright(&restore::RESTORE))),
        ("an unlisted node", a_node_that_the_inventory_no_longer_lists_is_left_alone_until_it_is_removed),
    ]);
    lab.slow_stages(&[("renewal", the_renewal_timer_gives_the_api_a_new_certificate)]);
    lab.stages(&[
        ("a reboot", swap_stays_off_and_pods_run_after_a_reboot),
        ("reset", reset_restores_what_the_host_had),
    ]);
}

fn make_awkward(lab: &Lab) {
    lab.on("cp1", "echo '/swapfile none swap sw 0 0' >>/etc/fstab; swapon -a");
    lab.on(
        "cp1",
        r"printf '[Service]\nType=oneshot\nExecStart=swapon /more\n[Install]\nWantedBy=multi-user.target' \
            >/etc/systemd/system/more.service; systemctl enable more
          echo 1048576 >/proc/sys/fs/inotify/max_user_watches",
    );
    lab.on("cp1", "mkdir -p /etc/selinux /etc/kubernetes/pki && echo SELINUX=enforcing >/etc/selinux/config");
    lab.on("cp1", "echo mine >/etc/kubernetes/pki/oidc.crt");
}

fn choose_settings(lab: &Lab) {
    lab.set_group("kube_node", &["cp1", "w1"]);
    lab.jump(&format!("{UPSTREAM} >/dev/null 2>&1"));
    let patch = json!({"metadata": {"annotations": {"example.com/patched": "here"}}});
    for (name, value) in [
        ("kube_version", json!("v1.31.4")),
        ("kube_service_addresses", json!("10.111.0.0/20")),
        ("kube_network_node_prefix", json!(25)),
        ("dns_domain", json!(DOMAIN)),
        ("upstream_dns_servers", json!(["10.77.0.1:5353"])),
        ("kube_proxy_mode", json!("nftables")),
        ("supplementary_addresses_in_ssl_keys", json!([EXTRA_NAME, "192.0.2.50"])),
        ("kube_apiserver_node_port_range", json!("31000-31009")),
        ("kube_kubeadm_apiserver_extra_args", json!({"default-not-ready-toleration-seconds": 77})),
        ("kube_kubeadm_controller_extra_args", json!({"concurrent-deployment-syncs": 7})),
        ("kube_kubeadm_scheduler_extra_args", json!({"v": 1})),
        ("etcd_extra_vars", json!({"ETCD_LOG_LEVEL": "warn"})),
        ("kubeadm_patches", json!([{"target": "kube-scheduler", "patch": patch}])),
        ("kube_encrypt_secret_data", json!(true)),
        ("kubernetes_audit", json!(true)),
        ("audit_log_hostpath", json!(AUDIT_FOLDER)),
        ("kubelet_protect_kernel_defaults", json!(true)),
        // A lab host cannot exceed this machine's hard limit, which the default may.
        ("containerd_base_runtime_spec_rlimit_nofile", json!(3000)),
        ("auto_renew_certificates", json!(true)),
        ("auto_renew_certificates_systemd_calendar", json!("*-*-15 04:00:00")),
    ] {
        lab.set_variable(name, value);
    }
    lab.set_host_variable("w1", "node_labels", json!({"node-role.kubernetes.io/batch": "", "zone": "a"}));
    lab.set_host_variable("w1", "node_taints", json!(["dedicated=batch:NoSchedule"]));
    lab.set_host_variable("w1", "kubelet_max_pods", 42);
    lab.set_host_variable("w1", "kubelet_custom_flags", json!(["--provider-id=lab://w1"]));
}

fn static_pod(lab: &Lab, component: &str) -> Value {
    lab.get(&["pod", "-n", "kube-system", &format!("{component}-cp1")])
}

fn api_certificate(lab: &Lab, part: &str) -> Result<String, String> {
    let served = "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null";
    lab.try_on("cp1", &format!("{served} | openssl x509 -noout {part}")).result()
}

fn swap_is_off_selinux_is_permissive_and_limits_are_only_raised(lab: &Lab) {
    assert_eq!(lab.on("cp1", "wc -l </proc/swaps"), "1");
    lab.try_on("cp1", "grep '^/swapfile' /etc/fstab").assert_status(1);
    assert_eq!(lab.on("cp1", "cat /etc/selinux/config"), "SELINUX=permissive");
    assert_eq!(lab.on("cp1", "cat /proc/sys/fs/inotify/max_user_{instances,watches}"), "8192\n1048576");
}

fn a_cluster_has_the_version_and_the_networks(lab: &Lab) {
    let worker = lab.get(&["node", "w1"]);
    assert_eq!(worker["status"]["nodeInfo"]["kubeletVersion"], "v1.31.4");
    let runtime = worker["status"]["nodeInfo"]["containerRuntimeVersion"].as_str().unwrap();
    assert!(runtime.starts_with("containerd://1.7."), "{runtime}");
    assert!(lab.kubectl(&["get", "--raw", "/version"]).contains("v1.31.4"));
    let share = worker["spec"]["podCIDR"].as_str().unwrap();
    assert!(share.starts_with("10.244.") && share.ends_with("/25"), "{share}");
    assert_eq!(lab.get(&["service", "kubernetes"])["spec"]["clusterIP"], "10.111.0.1");
}

fn a_pod_resolves_the_domain_and_asks_the_upstream_server(lab: &Lab) {
    let pod = lab.start_pod("w1", "exec sleep 600");
    let own = format!("kubernetes.default.svc.{DOMAIN}.");
    for (name, address) in [(own.as_str(), "10.111.0.1"), ("only.upstream.example.", "192.0.2.77")] {
        wait_for(&format!("{name} to resolve"), 60, || {
            let answer = lab.try_kubectl(&["exec", &pod, "--", "nslookup", "-type=a", name]).text();
            if answer.split_whitespace().any(|word| word == address) { Ok(()) } else { Err(answer) }
        });
    }
    lab.delete_probe(&pod);
}

fn services_are_routed_by_nftables(lab: &Lab) {
    lab.assert_pod_reaches_service("cp1", "w1");
    assert!(lab.on("w1", "nft list table ip kube-proxy").contains("10.111.0.1"));
}

fn a_node_has_its_labels_taints_and_kubelet_settings(lab: &Lab) {
    let (worker, plane) = (lab.get(&["node", "w1"]), lab.get(&["node", "cp1"]));
    let labels = &worker["metadata"]["labels"];
    assert_eq!([&labels["zone"], &labels["node-role.kubernetes.io/batch"]], ["a", ""]);
    assert_eq!(
        worker["spec"]["taints"],
        json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}])
    );
    assert_eq!([&worker["status"]["capacity"]["pods"], &worker["spec"]["providerID"]], ["42", "lab://w1"]);
    assert_eq!(plane["status"]["capacity"]["pods"], "110");
    assert!(plane["metadata"]["labels"]["zone"].is_null());
}

fn extra_arguments_names_and_patches_reach_the_control_plane(lab: &Lab) {
    for (component, flag) in [
        ("kube-apiserver", "--default-not-ready-toleration-seconds=77"),
        ("kube-apiserver", "--service-node-port-range=31000-31009"),
        ("kube-controller-manager", "--concurrent-deployment-syncs=7"),
        ("kube-scheduler", "--v=1"),
        ("etcd", "--log-level=warn"),
    ] {
        let command = &static_pod(lab, component)["spec"]["containers"][0]["command"];
        assert!(command.as_array().unwrap().contains(&flag.into()), "{flag} is not in {command}");
    }
    assert_eq!(static_pod(lab, "kube-scheduler")["metadata"]["annotations"]["example.com/patched"], "here");
    let names = api_certificate(lab, "-ext subjectAltName").unwrap();
    assert!(names.contains(EXTRA_NAME) && names.contains("192.0.2.50"), "{names}");
}

fn secrets_are_encrypted_in_etcd_and_audited_without_their_content(lab: &Lab) {
    lab.kubectl(&["create", "secret", "generic", "hidden", "--from-literal=word=quince-secret"]);
    lab.kubectl(&["create", "configmap", "plain", "--from-literal=word=quince-plain"]);
    let found =
        |text: &str, folder: &str| lab.try_on("cp1", &format!("grep -rqa '{text}' {folder}")).succeeded();
    assert!(found("quince-plain", "/var/lib/etcd") && found("k8s:enc:secretbox:", "/var/lib/etcd"));
    assert!(!found("quince-secret", "/var/lib/etcd"));
    wait_until("the Secret to be in the audit log", 30, || found("\"name\":\"hidden\"", AUDIT_FOLDER));
    // That is `quince-secret` as the API carries it.
    assert!(!found("cXVpbmNlLXNlY3JldA", AUDIT_FOLDER));
    lab.kubectl(&["delete", "secret/hidden", "configmap/plain"]);
}

fn a_control_plane_that_is_a_worker_takes_pods_with_the_limit_on_open_files(lab: &Lab) {
    // Placed by the scheduler, which w1's taint leaves no other choice.
    lab.kubectl(&["create", "deployment", "idle", "--image=busybox", "--", "sleep", "700"]);
    lab.kubectl(&["rollout", "status", "deployment/idle", "--timeout=90s"]);
    assert_eq!(lab.kubectl(&["exec", "deployment/idle", "--", "sh", "-c", "ulimit -n"]), "3000");
    lab.on("cp1", "grep 'open files *3000 ' /proc/$(pgrep -fx 'sleep 700')/limits");
}

fn another_pod_cidr_is_refused(lab: &Lab) {
    lab.keelwright(&["apply", "--yes", "-e", "kube_pods_subnet=10.200.0.0/16"])
        .assert_status(1)
        .assert_mentions("error[setting-install-only]");
}

fn a_node_that_the_inventory_no_longer_lists_is_left_alone_until_it_is_removed(lab: &Lab) {
    lab.remove_host("w1");
    let (inventory, logins) = (lab.read("hosts.yaml"), "journalctl --unit ssh | grep -c Accepted");
    let logins_before = lab.on("w1", logins);
    lab.apply().assert_mentions("node-not-in-inventory");
    lab.wait_for_ready_nodes(&["cp1", "w1"]);

    let pod = lab.start_pod("w1", "exec sleep 600");
    lab.keelwright(&["remove", "w1", "--yes"]).assert_success().assert_mentions("removed w1");
    assert_eq!(lab.kubectl(&["get", "nodes", "-o=name"]), "node/cp1");
    assert_eq!(lab.kubectl(&["get", "pod", &pod, "--ignore-not-found"]), "");
    assert_eq!((lab.read("hosts.yaml"), lab.on("w1", logins)), (inventory, logins_before));
}

fn the_renewal_timer_gives_the_api_a_new_certificate(lab: &Lab) {
    let timer = lab.on("cp1", "systemctl list-units --plain --no-legend --state=active '*renew*.timer'");
    let timer = timer.split_whitespace().next().expect("an active timer");
    assert!(lab.on("cp1", &format!("systemctl show {timer} -p TimersCalendar")).contains("*-*-15 04:00:00"));
    let before = api_certificate(lab, "-serial").unwrap();
    lab.on("cp1", &format!("systemctl start {}", timer.replace(".timer", ".service")));
    wait_until("a new certificate", 90, || api_certificate(lab, "-serial").is_ok_and(|now| now != before));
    lab.wait_for_ready_nodes(&["cp1"]);
    assert!(api_certificate(lab, "-ext subjectAltName").unwrap().contains(EXTRA_NAME));
}

fn swap_stays_off_and_pods_run_after_a_reboot(lab: &Lab) {
    lab.stop("cp1");
    lab.start("cp1");
    // As a real boot would.
    assert_eq!(lab.on("cp1", "systemctl start more; swapon -a; swapon --show"), "");
    lab.wait_for_ready_nodes(&["cp1"]);
    lab.assert_pod_reaches_service("cp1", "cp1");
}

fn reset_restores_what_the_host_had(lab: &Lab) {
    lab.keelwright(&["reset", "--yes"]).assert_success();
    assert_eq!(lab.on("cp1", "find /etc/kubernetes -type f"), "/etc/kubernetes/pki/oidc.crt");
    assert_eq!(lab.on("cp1", "cat /etc/selinux/config"), "SELINUX=enforcing");
    lab.on("cp1", "grep '^/swapfile' /etc/fstab");
}
