//! The kernel modules and sysctls that a node needs. One table drives the facts, the check and `prepare`.

use crate::addons::{self, IPSETS, IPTABLES};
use crate::spec::Spec;

pub type Sysctl = (&'static str, u64);

pub const NETWORK: [Sysctl; 2] = [("net.ipv4.ip_forward", 1), ("net.bridge.bridge-nf-call-iptables", 1)];

/// With `protectKernelDefaults`, kubelet refuses to start instead of setting these itself.
pub const KUBELET: [Sysctl; 6] = [
    ("vm.overcommit_memory", 1),
    ("vm.panic_on_oom", 0),
    ("kernel.panic", 10),
    ("kernel.panic_on_oops", 1),
    ("kernel.keys.root_maxkeys", 1_000_000),
    ("kernel.keys.root_maxbytes", 25_000_000),
];

/// Minimums. The limits count per user, so kubelet, containerd and every pod that runs as root share them.
pub const INOTIFY: [Sysctl; 2] =
    [("fs.inotify.max_user_instances", 8192), ("fs.inotify.max_user_watches", 524_288)];

#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    pub name: String,
    pub needed_by: &'static str,
    /// `prepare` loads it, now and at boot. The kernel loads the others on first use.
    pub preload: bool,
}

pub fn modules(spec: &Spec) -> Vec<Module> {
    let mut modules: Vec<Module> = Vec::new();
    let mut need = |names: &[&str], needed_by, preload| {
        for name in names {
            if modules.iter().all(|module| module.name != *name) {
                modules.push(Module { name: (*name).to_owned(), needed_by, preload });
            }
        }
    };
    need(&["overlay"], "containerd", true);
    // kube-proxy sizes the connection table as it starts, which is before any rule has loaded the module.
    need(&["br_netfilter", "nf_conntrack"], "Services", true);
    let nftables = spec.kube_proxy.mode == "nftables";
    if spec.kube_proxy.enabled {
        if spec.kube_proxy.mode == "ipvs" {
            need(&["ip_vs", &ipvs_scheduler(spec)], "kube_proxy_mode ipvs", true);
            need(&IPSETS, "kube_proxy_mode ipvs", false);
        }
        need(if nftables { &["nf_tables"] } else { &IPTABLES }, "kube-proxy", false);
    }
    for (addon, on_hosts) in addons::on_hosts(spec) {
        need(&on_hosts.modules, addon, false);
    }
    modules
}

/// Every module that any mode needs: facts are gathered before a running cluster's own mode is known.
pub fn all_module_names(spec: &Spec) -> Vec<String> {
    let others = ["overlay", "br_netfilter", "nf_conntrack", "nf_tables", "ip_vs", "ipip", "vxlan"];
    let fixed = others.iter().chain(&IPTABLES).chain(&IPSETS);
    let of_addons = addons::on_hosts(spec).flat_map(|(_, on_hosts)| on_hosts.modules);
    let names = fixed.copied().chain(of_addons).map(str::to_owned).chain([ipvs_scheduler(spec)]);
    indexmap::IndexSet::<String>::from_iter(names).into_iter().collect()
}

fn ipvs_scheduler(spec: &Spec) -> String {
    let chosen = spec.kube_proxy.extra.get("ipvs").and_then(|ipvs| ipvs["scheduler"].as_str());
    format!("ip_vs_{}", chosen.filter(|name| !name.is_empty()).unwrap_or("rr"))
}
