//! Kernel, swap and network settings that must come back after a reboot.

use std::fmt::Display;

use super::{File, kernel};
use crate::spec::Spec;

pub const MODULES: &str = "/etc/modules-load.d/keelwright.conf";
/// Sorts after 99-sysctl.conf, where hardening guides turn forwarding off.
pub const NETWORK_SYSCTLS: &str = "/etc/sysctl.d/99-zz-keelwright.conf";
pub const KUBELET_SYSCTLS: &str = "/etc/sysctl.d/99-zz-keelwright-kubelet.conf";
/// Sorts just before those that Kubernetes needs.
pub const TIME_SERVICES: [&str; 7] =
    ["chrony", "chronyd", "systemd-timesyncd", "ntp", "ntpd", "ntpsec", "openntpd"];
pub const INVENTORY_SYSCTLS: &str = "/etc/sysctl.d/99-zy-keelwright-inventory.conf";
/// Sorts first, so that at boot a limit in any file of the operator's wins.
pub const INOTIFY_SYSCTLS: &str = "/etc/sysctl.d/00-keelwright-inotify.conf";
/// The name of each drop-in that keeps swap off.
pub const SWAP_DROP_IN: &str = "keelwright-no-swap.conf";

pub fn modules(spec: &Spec) -> File {
    let preloaded = kernel::modules(spec).into_iter().filter(|module| module.preload);
    File::config(MODULES, &preloaded.map(|module| module.name + "\n").collect::<String>())
}

pub fn sysctls(path: &str, sysctls: &[(impl Display, impl Display)]) -> File {
    File::config(path, &sysctls.iter().map(|(key, value)| format!("{key} = {value}\n")).collect::<String>())
}

pub fn chrony(path: &str, servers: &[String]) -> File {
    let servers: String = servers.iter().map(|server| format!("server {server}\n")).collect();
    // The clock is stepped only just after chrony starts; etcd and kubelet would suffer from later jumps.
    File::config(path, &format!("{servers}driftfile /var/lib/chrony/drift\nmakestep 1 3\nrtcsync\n"))
}

pub fn network_manager() -> File {
    let names = ["cali*", "tunl*", "vxlan.calico", "flannel*", "cni0", "kube-ipvs0", "cilium_*", "lxc*"];
    let devices = names.map(|name| format!("interface-name:{name}")).join(";");
    let text = format!("[keyfile]\nunmanaged-devices+={devices}\n");
    File::config("/etc/NetworkManager/conf.d/keelwright.conf", &text)
}

/// Covers swap from any source that no fact shows, such as a cloud agent or a line in `rc.local`.
pub fn swap_off_before_kubelet() -> File {
    swap_drop_in("kubelet.service", "[Service]\nExecStartPre=-/usr/bin/env swapoff -a\n")
}

/// A drop-in, as a unit whose file is in `/etc` cannot be masked, and a service may have other work to do.
pub fn swap_off_in(unit: &str) -> File {
    if unit.ends_with(".swap") {
        swap_drop_in(unit, "[Unit]\nConditionPathExists=!/\n")
    } else {
        swap_drop_in(unit, "[Service]\nExecStartPost=-/usr/bin/env swapoff -a\n")
    }
}

fn swap_drop_in(unit: &str, text: &str) -> File {
    File::config(format!("/etc/systemd/system/{unit}.d/{SWAP_DROP_IN}"), text)
}
