//! Kernel and network settings that must come back after a reboot.

use super::File;
use crate::spec::Spec;

pub const SYSCTLS: [&str; 2] = ["net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"];

pub fn files(spec: &Spec, network_manager: bool) -> Vec<File> {
    let ipvs =
        ["ip_vs", "ip_vs_rr", "ip_vs_wrr", "ip_vs_sh"].into_iter().filter(|_| spec.kube_proxy.mode == "ipvs");
    let modules: String =
        ["overlay", "br_netfilter"].into_iter().chain(ipvs).map(|name| format!("{name}\n")).collect();
    let sysctls: String = SYSCTLS.iter().map(|key| format!("{key} = 1\n")).collect();
    let mut files = vec![
        File::config("/etc/modules-load.d/keelwright.conf", &modules),
        // Sorts after 99-sysctl.conf, where hardening guides turn forwarding off.
        File::config("/etc/sysctl.d/99-zz-keelwright.conf", &sysctls),
    ];
    if network_manager {
        let names = ["cali*", "tunl*", "vxlan.calico", "flannel*", "cni0", "kube-ipvs0", "cilium_*", "lxc*"];
        let devices = names.map(|name| format!("interface-name:{name}")).join(";");
        let text = format!("[keyfile]\nunmanaged-devices+={devices}\n");
        files.push(File::config("/etc/NetworkManager/conf.d/keelwright.conf", &text));
    }
    files
}
