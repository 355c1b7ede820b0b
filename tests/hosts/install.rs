//! A first install, from bare hosts to a cluster that works, and the ways in which it goes wrong.

use crate::support::{Lab, Terminal};

/// An install on two busy cores, with room to spare.
const RUN_SECONDS: u64 = 480;

/// Opens the wizard and starts the run as an operator would.
fn start_run(lab: &Lab) -> Terminal {
    let mut wizard = lab.terminal(&[]);
    wizard.wait_for_text("cp1", 20);
    wizard.press("6c");
    wizard.wait_for_text("Ready to run", 60);
    wizard.press("r");
    wizard.wait_for_text("Create cluster", 60);
    wizard.press("y");
    wizard
}

/// Waits for the run to end, which it must with the given title.
#[track_caller]
fn wait_for_end(wizard: &Terminal, expected: &str) -> String {
    let ended = |screen: &str| ["Succeeded", "Failed", "Interrupted"].iter().any(|t| screen.contains(t));
    let screen = wizard.wait_for_screen("the run to end", RUN_SECONDS, ended);
    assert!(screen.contains(expected), "{screen}");
    screen
}

mod highly_available {
    use std::time::{Duration, Instant};

    use super::{start_run, wait_for_end};
    use crate::support::{Lab, SharedLab, VIP, shared, wait_for, wait_until};

    const NODES: [&str; 5] = ["cp1", "cp2", "cp3", "w1", "w2"];
    const OPERATORS_FILES: &str =
        "/etc/cni/net.d/10-lab.conflist /usr/local/bin/backup /etc/sysctl.d/50-site.conf";

    fn cluster() -> SharedLab {
        shared("three and two", || {
            let lab = Lab::up("--control-planes 3 --workers 2");
            let mut wizard = start_run(&lab);
            let screen = wait_for_end(&wizard, "Succeeded");
            assert!(screen.contains("KUBECONFIG"), "{screen}");
            wizard.press("q");
            assert_eq!(wizard.wait_for_exit(20), 0);
            lab
        })
    }

    fn endpoint() -> String {
        format!("{VIP}:8443")
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn a_run_from_the_wizard_gives_a_working_cluster() {
        let lab = cluster();

        // No waiting: the run has claimed that this is already so.
        lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=0", "nodes", "--all"]);
        lab.wait_for_ready_nodes(&NODES);
        assert_eq!(lab.holders_of(VIP).len(), 1);
        lab.assert_pod_reaches_service("w1", "w2");
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn a_saved_kubeconfig_reaches_the_cluster_and_status_lists_its_nodes() {
        let lab = cluster();

        let kubeconfig = lab.keelwright(&["kubeconfig"]).assert_success().stdout;
        assert!(kubeconfig.contains(&endpoint()));
        lab.write("admin.conf", &kubeconfig);
        let kubectl = "../jump/mirror/dl.k8s.io/release/*/bin/linux/*/kubectl --cache-dir=kubectl-cache";
        let nodes = lab.jump(&format!("{kubectl} --kubeconfig admin.conf get nodes -o name"));
        assert_eq!(nodes.lines().count(), NODES.len(), "{nodes}");
        let open_to_others = lab.jump("find .keelwright ! -name .gitignore -perm /077");
        assert_eq!(open_to_others, "");

        let mut status = lab.keelwright(&["status"]).assert_success();
        for node in NODES {
            status = status.assert_mentions(node);
        }
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn a_second_apply_changes_nothing_and_restarts_nothing() {
        let lab = cluster();
        // The install's last act is to move a CoreDNS pod, which takes some seconds more.
        wait_for("the system's pods to settle", 60, || {
            let pods = lab.kubectl(&["get", "pods", "-n", "kube-system", "--no-headers"]);
            let settled = pods.lines().all(|pod| pod.contains(" 1/1 ") && pod.contains(" Running "));
            if settled { Ok(()) } else { Err(pods) }
        });
        let before = NODES.map(|node| (node, lab.files(node), lab.cluster_processes(node)));

        let run = lab.keelwright(&["apply", "--yes", "--json"]).assert_success();

        let steps: Vec<_> = run.events().into_iter().filter(|e| e["status"].is_string()).collect();
        assert!(!steps.is_empty(), "{run}");
        assert!(steps.iter().all(|step| step["status"] != "changed"), "{run}");
        for (node, files, processes) in before {
            assert!(processes.iter().any(|p| p.starts_with("kubelet ")), "{processes:?}");
            assert_eq!(lab.cluster_processes(node), processes, "on {node}");
            lab.assert_files_unchanged(node, &files);
        }
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn losing_the_holder_of_the_vip_costs_seconds_and_it_rejoins_by_itself() {
        let lab = cluster();
        let holder = lab.holders_of(VIP).pop().expect("a host holds the VIP");

        let cut = Instant::now();
        lab.stop(&holder);
        wait_until("the API to answer again", 60, || lab.api_answers(&endpoint()));
        let outage = cut.elapsed();
        assert!(outage < Duration::from_secs(15), "the API was away for {outage:?}");

        lab.start(&holder);
        // The node may never have been marked as lost, so ask its own API server and kubelet.
        let own_api = format!("{}:6443", lab.address(&holder));
        wait_until("its API server to be ready", 180, || lab.api_answers(&own_api));
        lab.wait_for_ready_nodes(&NODES);
        lab.assert_pod_reaches_service(&holder, "w1");
        wait_for("one holder of the VIP", 30, || match lab.holders_of(VIP) {
            holders if holders.len() == 1 => Ok(()),
            holders => Err(format!("{holders:?}")),
        });
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn reset_removes_only_what_is_ours_and_apply_then_builds_a_new_cluster() {
        let lab = cluster();
        let identity = || lab.get(&["namespace", "kube-system"])["metadata"]["uid"].clone();
        let old_cluster = identity();
        for node in NODES {
            lab.on(node, &format!("touch {OPERATORS_FILES}"));
            lab.on(node, "iptables -A INPUT -p tcp --dport 22 -m comment --comment site -j ACCEPT");
        }

        lab.keelwright(&["reset"]).assert_status(2);
        assert!(lab.api_answers(&endpoint()), "a reset that nobody confirmed did harm");
        lab.keelwright(&["reset", "--yes"]).assert_success();

        assert_eq!(lab.holders_of(VIP), [""; 0]);
        for node in NODES {
            let mut running = lab.cluster_processes(node);
            running.retain(|process| !process.starts_with("containerd "));
            assert_eq!(running, [""; 0], "on {node}");
            let credentials = "find /etc -path '/etc/kubernetes/*' -type f";
            assert_eq!(lab.on(node, credentials), "", "on {node}");
            lab.on(node, &format!("ls {OPERATORS_FILES}; iptables -S INPUT | grep site"));
            lab.jump(&format!("ssh -i id_ed25519 -o UserKnownHostsFile=known_hosts ops@{node} sudo true"));
        }

        lab.apply();
        lab.wait_for_ready_nodes(&NODES);
        assert_ne!(identity(), old_cluster);
        lab.assert_pod_reaches_service("w2", "w1");
    }
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn one_failed_join_holds_up_nobody_and_a_retry_completes_the_cluster() {
    let lab = Lab::up("--control-planes 1 --workers 2");
    // Takes kubelet's port once kubeadm is installed, which is too late for the checks to see.
    lab.on(
        "w2",
        "systemd-run --unit squatter --path-property PathExists=/usr/local/bin/kubeadm \
         systemd-socket-activate --accept --listen 10250 /bin/true",
    );

    let mut wizard = start_run(&lab);
    let screen = wait_for_end(&wizard, "Failed");

    let failed =
        |host: &str| screen.lines().any(|row| row.contains(&format!("{host} ")) && row.contains('✖'));
    assert!(failed("w2") && !failed("w1") && !failed("cp1"), "{screen}");
    assert!(screen.contains("10250"), "{screen}");
    lab.wait_for_ready_nodes(&["cp1", "w1"]);

    lab.on("w2", "systemctl stop squatter.path squatter.service");
    wizard.press("r");
    wizard.wait_for_text("Add w2 to cluster", 60);
    wizard.press("y");
    wait_for_end(&wizard, "Succeeded");

    lab.wait_for_ready_nodes(&["cp1", "w1", "w2"]);
    lab.assert_pod_reaches_service("w2", "w1");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn one_host_with_swap_gets_the_oldest_versions_and_runs_pods_after_a_reboot() {
    let lab = Lab::up("--control-planes 1 --workers 0 --kube-version 1.31.4 --containerd 1.7");
    lab.on("cp1", "echo '/swapfile none swap sw 0 0' >>/etc/fstab; swapon -a");

    lab.apply();

    let versions = &lab.get(&["node", "cp1"])["status"]["nodeInfo"];
    assert_eq!(versions["kubeletVersion"], "v1.31.4");
    let runtime = versions["containerRuntimeVersion"].as_str().unwrap();
    assert!(runtime.starts_with("containerd://1.7."), "{runtime}");
    // Placed by the scheduler, which a control plane's taint would prevent.
    lab.kubectl(&["create", "deployment", "idle", "--image=busybox", "--", "sleep", "600"]);
    lab.kubectl(&["rollout", "status", "deployment/idle", "--timeout=90s"]);

    lab.stop("cp1");
    lab.start("cp1");
    // As a real boot would.
    assert_eq!(lab.on("cp1", "swapon -a; swapon --show"), "");
    lab.wait_for_ready_nodes(&["cp1"]);
    lab.assert_pod_reaches_service("cp1", "cp1");
}

mod refused {
    use crate::support::{Lab, Outcome, SharedLab, shared};

    fn bare_hosts() -> SharedLab {
        shared("bare pair", || Lab::up("--control-planes 1 --workers 1"))
    }

    /// `apply` must end with `status` and a short message, and leave the control plane untouched.
    #[track_caller]
    fn refused_apply(lab: &Lab, arguments: &[&str], status: i32) -> Outcome {
        let before = lab.files("cp1");
        let run = lab.keelwright(&[&["apply", "--yes"], arguments].concat()).assert_status(status);
        assert!(run.text().lines().count() < 40, "too long: {run}");
        lab.assert_files_unchanged("cp1", &before);
        run
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn a_download_with_a_wrong_checksum() {
        let wrong = format!("kubelet_binary_checksum=sha256:{}", "0".repeat(64));

        refused_apply(&bare_hosts(), &["-e", &wrong], 1)
            .assert_mentions("kubelet")
            .assert_mentions("SHA-256");
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn a_malformed_inventory() {
        let lab = bare_hosts();
        let broken = lab.read("hosts.yaml").replacen("      ip:", "     ip:", 1);
        lab.write("broken.yaml", &broken);

        refused_apply(&lab, &["-i", "broken.yaml"], 2).assert_mentions("broken.yaml:5");
    }

    #[test]
    #[ignore = "needs the lab: run tests/run"]
    fn an_unreachable_host() {
        let lab = bare_hosts();
        lab.stop("w1");

        refused_apply(&lab, &[], 1)
            .assert_mentions("w1")
            .assert_mentions("10.77.0.21")
            .assert_mentions("unreachable");

        lab.start("w1");
    }
}
