//! A host that is a machine: a kernel of its own, cgroup v2, modules to load, real swap and a real reboot.
//!
//! Without KVM its processor is emulated, so `tests/run` runs this module with no other beside it.

use crate::support::{Apply, Lab, wait_until};

const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";
const BOOT_SECONDS: u64 = 900;

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_control_plane_with_its_own_kernel_is_verified_again_after_a_reboot() {
    let lab = Lab::up("--control-planes 1 --workers 0 --vm cp1");
    lab.set_variable("keelwright_timeout_scale", 5);
    lab.stages(&[("install", install), ("a reboot", reboot), ("verify", verify_again)]);
}

/// Not `Lab::apply`, whose limit on a command is too short for an emulated host.
fn install(lab: &Lab) {
    assert_eq!(lab.on("cp1", "stat -fc %T /sys/fs/cgroup"), "cgroup2fs");
    assert_ne!(lab.on("cp1", "swapon --show"), "");
    let mut apply = Apply::start(lab);
    apply.assert_ends_with(0);
    assert!(apply.story().contains("1 node verified"), "{}", apply.story());
}

fn reboot(lab: &Lab) {
    let before = lab.on("cp1", BOOT_ID);
    // Delayed, so that this login ends first.
    lab.on("cp1", "systemd-run --on-active=2 systemctl reboot");
    wait_until("another boot", BOOT_SECONDS, || {
        lab.try_on("cp1", BOOT_ID).result().is_ok_and(|id| id != before)
    });
    wait_until("the API to be back", BOOT_SECONDS, || {
        lab.try_kubectl(&["get", "--raw", "/readyz"]).succeeded()
    });
    assert_eq!(lab.on("cp1", "swapon --show"), "");
    lab.on("cp1", "test -d /sys/module/br_netfilter; grep -x 1 /proc/sys/net/ipv4/ip_forward");
}

fn verify_again(lab: &Lab) {
    lab.wait_for_ready_nodes(&["cp1"]);
    lab.keelwright(&["apply", "--yes", "--from", "verify"])
        .assert_success()
        .assert_mentions("1 node verified");
}
