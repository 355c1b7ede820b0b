//! One control plane and one worker, on the oldest runtime: what is refused, rolled back and revived.

use serde_json::json;

use super::checks::{OLD_API, each_fault_stops_the_run_before_any_change};
use super::{NEW, UPGRADABLE, an_expired_cluster_works_again_after_one_command, assert_runs, order_of};
use crate::bundle::switch_off_the_internet;
use crate::support::Lab;

const UPGRADE: [&str; 7] =
    ["upgrade", "--yes", "--overwrite-edits", "--waive", "api-removed", "--bundle", "new.tar"];

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn an_upgrade_finds_each_fault_first_rolls_a_host_back_and_is_finished_from_a_bundle() {
    let lab =
        Lab::up(&format!("--control-planes 1 --workers 1 --containerd 1.7 --components stable {UPGRADABLE}"));
    lab.set_variable(
        "kube_kubeadm_apiserver_extra_args",
        json!({"runtime-config": format!("{OLD_API}=true")}),
    );
    lab.stage("install", |lab| drop(lab.apply()));
    lab.remove_variable("kube_kubeadm_apiserver_extra_args");
    lab.ask_for_the_upgrade();
    each_fault_stops_the_run_before_any_change(&lab);
    lab.stages(&[
        ("a kubelet that does not start", a_host_that_fails_is_rolled_back_and_the_state_is_told),
        ("the same command again", the_same_command_finishes_it_and_leaves_the_operators_cordon),
        ("a command before the reboot", only_a_host_that_the_command_left_in_need_is_rebooted),
    ]);
    lab.stage("expired certificates", |lab| {
        an_expired_cluster_works_again_after_one_command(lab, &["cp1", "w1"])
    });
}

fn a_host_that_fails_is_rolled_back_and_the_state_is_told(lab: &Lab) {
    lab.keelwright(&["bundle", "-o", "new.tar"]).assert_success();
    lab.on(
        "w1",
        "ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d docker.io/library/busybox:latest",
    );
    lab.on(
        "cp1",
        "ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d docker.io/library/busybox:latest",
    );
    switch_off_the_internet(lab);
    let unit = "[Service]\nExecStartPre=/bin/sh -c '/usr/local/bin/kubelet --version | grep -v v1.34'";
    lab.on(
        "w1",
        &format!(
            "install -D -m 644 /dev/stdin /run/systemd/system/kubelet.service.d/fault.conf <<<\"{unit}\""
        ),
    );
    let releases = || lab.on("w1", "kubelet --version; containerd --version; runc --version");
    let before = releases();
    lab.keelwright(&UPGRADE).assert_status(1).assert_mentions("rolled back").assert_mentions(
        "API servers 1.34.3 on cp1; kubelets 1.34.3 on cp1 and 1.33.4 on w1; no node left cordoned",
    );
    assert_eq!(releases(), before);
    lab.wait_for_ready_nodes(&["cp1", "w1"]);
    lab.on("cp1", "test -s /var/backups/keelwright/etcd-*.db");
}

fn the_same_command_finishes_it_and_leaves_the_operators_cordon(lab: &Lab) {
    lab.on("w1", "rm /run/systemd/system/kubelet.service.d/fault.conf; systemctl daemon-reload");
    lab.kubectl(&["cordon", "w1"]);
    let api_server = lab.on("cp1", "pidof kube-apiserver");
    lab.keelwright(&UPGRADE).assert_success();
    assert_eq!(lab.on("cp1", "pidof kube-apiserver"), api_server);
    assert_runs(lab, NEW, &["w1"]);
    lab.kubectl(&["uncordon", "w1"]);
    for (host, binary, variable) in [
        ("w1", "/proc/$(pidof containerd)/exe", "containerd_version"),
        ("w1", "runc", "runc_version"),
        ("cp1", "/proc/$(pidof etcd)/exe", "etcd_version"),
    ] {
        lab.try_on(host, &format!("{binary} --version"))
            .assert_mentions(lab.variable(variable).as_str().unwrap());
    }
    lab.keelwright(&["apply", "--yes", "--bundle", "new.tar"])
        .assert_success()
        .assert_mentions("nothing needed changing");
}

fn only_a_host_that_the_command_left_in_need_is_rebooted(lab: &Lab) {
    let boots = || ["cp1", "w1"].map(|host| lab.on(host, "cat /proc/sys/kernel/random/boot_id"));
    let before = boots();
    lab.keelwright(&["reboot", "--yes", "--if-needed"]).assert_success().assert_mentions("no host is left");
    let command =
        "test -e /root/mirror-is-up && if [[ $HOSTNAME == cp1 ]]; then touch /run/reboot-required; fi";
    let reboot = ["reboot", "--yes", "--json", "--if-needed", "--run", command];
    lab.keelwright(&reboot)
        .assert_status(1)
        .assert_mentions("reboot-command-failed")
        .assert_mentions("outage-expected");
    assert_eq!(boots(), before);

    ["cp1", "w1"].iter().for_each(|host| drop(lab.on(host, "touch /root/mirror-is-up")));
    assert_eq!(order_of(&lab.keelwright(&reboot).assert_success(), "reboot"), ["w1", "cp1"]);
    assert_eq!([0, 1].map(|host| boots()[host] == before[host]), [false, true]);
    assert_runs(lab, NEW, &[]);
}
