//! Three control planes and a worker, from the wizard's install to a reset, and all that must not harm them.
//!
//! Each stage leaves the cluster working, so `KEELWRIGHT_STAGES="power cut,reset"` can pick some by name.

pub mod changes;
mod doctor;
mod identity;
mod reset;

use crate::support::{Lab, Stage, VIP, is_chosen, start_run, wait_for, wait_for_end, wait_until};

const NODES: [&str; 4] = ["cp1", "cp2", "cp3", "w1"];
const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_highly_available_cluster_is_changed_without_harm_and_then_reset() {
    let lab = Lab::up("--control-planes 3 --workers 1 --ubuntu-tools cp2");
    lab.set_variable("kube_encrypt_secret_data", true);
    lab.stage("an install from the wizard", install);
    let chosen = |stages: &[Stage<'static>]| -> Vec<Stage> {
        stages.iter().copied().filter(|(name, _)| is_chosen(name)).collect()
    };
    lab.stages(&chosen(&[
        ("the kubeconfig and the status", a_saved_kubeconfig_reaches_the_cluster),
        ("a second apply", a_second_apply_changes_nothing_and_restarts_nothing),
        ("doctor on a healthy cluster", doctor::a_healthy_cluster_has_no_findings_and_is_not_changed),
        ("doctor on a sick one", doctor::each_sickness_is_named_with_its_host_until_it_is_cured),
        (
            "a balancer that does not start",
            changes::a_balancer_that_does_not_start_runs_again_on_its_old_files,
        ),
        ("HAProxy stopped on the VIP's holder", the_vip_leaves_a_host_without_haproxy),
    ]));
    lab.slow_stages(&chosen(&[
        ("a bad flag", changes::a_bad_flag_stops_at_the_first_host_and_is_rolled_back),
        ("a stale DNS record", identity::a_stale_record_stops_every_operation),
        ("a second run during a rollback", changes::a_second_run_lets_a_change_roll_back),
        ("a runtime that starts no pod", changes::a_runtime_that_starts_no_pod_gets_no_further_than_one_host),
        (
            "a power cut in a rolling change",
            changes::a_change_outlives_a_power_cut_and_rolls_without_an_outage,
        ),
        ("a static pod edited by hand", changes::an_edit_is_reported_and_never_overwritten_unseen),
        ("a reset", reset::a_reset_keeps_the_data_with_its_keys_and_removes_only_what_is_ours),
    ]));
}

fn the_vip_leaves_a_host_without_haproxy(lab: &Lab) {
    let holder = wait_for("one host to hold the VIP", 60, || match &lab.holders_of(VIP)[..] {
        [only] => Ok(only.clone()),
        others => Err(format!("{others:?} do")),
    });
    lab.on(&holder, "systemctl stop keelwright-haproxy");
    wait_until("the API to answer through another host", 60, || lab.api_answers(&endpoint()));
    assert!(!lab.holders_of(VIP).contains(&holder));
    lab.on(&holder, "systemctl start keelwright-haproxy");
}

fn endpoint() -> String {
    format!("{VIP}:8443")
}

fn install(lab: &Lab) {
    let mut wizard = start_run(lab);
    let screen = wait_for_end(&wizard, "Succeeded");
    assert!(screen.contains("KUBECONFIG"), "{screen}");
    wizard.press("q");
    assert_eq!(wizard.wait_for_exit(20), 0);

    // No waiting: the run has claimed that this is already so.
    lab.kubectl(&["wait", "--for=condition=Ready", "--timeout=0", "nodes", "--all"]);
    assert_eq!(lab.holders_of(VIP).len(), 1);
    lab.jump("grep -q 'taking kubeadm .* from cp' .keelwright/runs/*apply*");
    lab.on("cp1", "test ! -e /var/lib/keelwright/shared");
    lab.assert_pod_reaches_service("w1", "cp2");
}

fn a_saved_kubeconfig_reaches_the_cluster(lab: &Lab) {
    let kubeconfig = lab.keelwright(&["kubeconfig"]).assert_success().stdout;
    assert!(kubeconfig.contains(&endpoint()));
    lab.write("admin.conf", &kubeconfig);
    let kubectl = "../jump/mirror/dl.k8s.io/release/*/bin/linux/*/kubectl --cache-dir=kubectl-cache";
    let nodes = lab.jump(&format!("{kubectl} --kubeconfig admin.conf get nodes -o name"));
    assert_eq!(nodes.lines().count(), NODES.len(), "{nodes}");
    assert_eq!(lab.jump("find .keelwright ! -name .gitignore -perm /077"), "");

    let status = lab.keelwright(&["status", "--json"]).assert_success();
    assert_eq!(status.json()["hosts"].as_array().unwrap().len(), NODES.len());
    assert!(!status.text().contains("static-pod-edited"), "{status}");
}

fn a_second_apply_changes_nothing_and_restarts_nothing(lab: &Lab) {
    lab.wait_for_system_pods();
    let before = NODES.map(|node| (node, lab.files(node), lab.cluster_processes(node)));

    let run = lab.keelwright(&["apply", "--yes", "--json"]).assert_success();
    lab.keelwright(&["remove", "cp3", "--dry-run"])
        .assert_success()
        .assert_mentions("remove etcd member cp3");
    let wipes = lab.keelwright(&["reset", "--dry-run", "--yes", "--json"]).assert_success();
    assert_eq!(wipes.json()["changes"].as_array().unwrap().len(), NODES.len(), "{wipes}");

    let steps: Vec<_> = run.events().into_iter().filter(|e| e["status"].is_string()).collect();
    assert!(!steps.is_empty() && steps.iter().all(|step| step["status"] != "changed"), "{run}");
    for (node, files, processes) in before {
        assert!(processes.iter().any(|p| p.starts_with("kubelet ")), "{processes:?}");
        assert_eq!(lab.cluster_processes(node), processes, "on {node}");
        lab.assert_files_unchanged(node, &files);
    }
}
