//! The lab's own promises, on which the other scenarios and this machine's safety rest.

use std::fs;

use crate::support::{Lab, Outcome, SharedLab, shared};

fn bare_hosts() -> SharedLab {
    shared("bare pair", || Lab::up("--control-planes 1 --workers 1"))
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_host_keeps_its_disk_but_not_its_memory_over_a_power_cut() {
    let lab = bare_hosts();
    lab.on("w1", "touch /root/kept /run/lost");

    lab.stop("w1");
    assert!(!lab.try_on("cp1", "ping -c1 -W1 w1").succeeded());
    lab.start("w1");

    lab.on("w1", "rm /root/kept; test ! -e /run/lost");
    lab.on("cp1", "ping -c1 -W5 w1");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_host_has_no_rights_over_the_shared_kernel() {
    let lab = bare_hosts();
    let machine =
        || ["/proc/swaps", "/proc/sys/net/ipv4/ip_default_ttl"].map(|f| fs::read_to_string(f).unwrap());
    let before = machine();

    let options = lab.on("cp1", "findmnt -no OPTIONS /proc/sys; findmnt -no OPTIONS /sys");
    assert!(options.lines().all(|line| line.starts_with("ro,")), "{options}");
    let rights = lab.on("cp1", "systemd-run --quiet --pipe setpriv --dump");
    assert!(rights.contains("net_admin"), "{rights}");
    for right in ["sys_time", "sys_module", "sys_boot"] {
        assert!(!rights.contains(right), "{rights}");
    }

    lab.on("cp1", "sysctl net.ipv4.ip_default_ttl=63; swapon /swapfile; grep swapfile /proc/swaps");
    assert_eq!(machine(), before);
    lab.on("cp1", "sysctl net.ipv4.ip_default_ttl=64; swapoff -a; test $(wc -l </proc/swaps) = 1");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_name_resolves_everywhere_while_it_has_a_record() {
    let lab = bare_hosts();
    let lookup = "getent hosts api.lab.test";

    lab.add_dns_record("api.lab.test", "10.77.0.100");
    assert!(lab.on("w1", lookup).starts_with("10.77.0.100"));
    assert!(lab.jump(lookup).starts_with("10.77.0.100"));

    lab.remove_dns_record("api.lab.test");
    lab.try_on("w1", lookup).assert_status(2);
    lab.try_jump(lookup).assert_status(2);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_jump_host_has_no_route_out() {
    let routes = bare_hosts().jump("ip route");

    assert!(routes.lines().all(|route| route.starts_with("10.") && route.contains("dev lab0")), "{routes}");
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn the_lab_leaves_nothing_behind() {
    let lab = Lab::up("--control-planes 1 --workers 0");
    let folder = fs::canonicalize(lab.path("..")).unwrap();
    let cgroups = lab.read("../cgroups");

    Outcome::of(lab.script().arg("down")).assert_success();

    assert!(!folder.exists());
    // A cgroup can be removed only when its last process is gone.
    assert!(!cgroups.is_empty());
    assert!(cgroups.lines().all(|group| !fs::exists(group).unwrap()));
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
    assert!(!mounts.contains(folder.to_str().unwrap()));
}
