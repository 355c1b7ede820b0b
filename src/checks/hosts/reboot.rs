//! What works today, and stops at the next boot or when a lease ends.

use std::collections::BTreeSet;

use super::{Scope, Seen};
use crate::finding::Finding;
use crate::render::{kernel, kubelet, system};
use crate::spec::{FirewallPolicy, setting};
use crate::text;

const FIREWALLS: [&str; 4] = ["firewalld", "nftables", "iptables", "netfilter-persistent"];
/// VMware's tools can take the time from the hypervisor.
const TIME_SERVICES: [&str; 12] = [
    "chrony",
    "chronyd",
    "systemd-timesyncd",
    "ntp",
    "ntpd",
    "ntpd-rs",
    "ntpsec",
    "openntpd",
    "phc2sys",
    "timemaster",
    "open-vm-tools",
    "vmtoolsd",
];

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    if seen.is_new {
        findings.extend(lease(seen));
        findings.extend(clock(seen));
        findings.extend(stopped_firewall(scope, seen));
    }
    if seen.is_new_node() {
        findings.extend(sysctls(scope, seen));
        findings.extend(modules(scope, seen));
        findings.extend(hostname(seen));
        findings.extend(hosts_file(scope, seen));
    }
    findings
}

fn lease(Seen { host, node, facts, .. }: Seen) -> Option<Finding> {
    if !facts.boot.leases.contains(&node.ip) || facts.boot.is_in_cloud {
        return None;
    }
    let at_stake = if host.roles.control_plane || host.roles.etcd {
        "etcd and the certificates break"
    } else {
        "kubelet and the pod network break"
    };
    let message = format!("the host's address is a DHCP lease, and {at_stake} when it changes");
    let fix =
        "give the host a static address; or reserve this one on the DHCP server, and waive address-leased";
    Some(Finding::warning("address-leased", message).fix(fix))
}

fn clock(Seen { facts, .. }: Seen) -> Option<Finding> {
    if !facts.boot.has_own_clock || TIME_SERVICES.iter().any(|unit| facts.active.contains(*unit)) {
        return None;
    }
    let message =
        "no service synchronises the clock, which will drift until certificates and tokens are refused";
    Some(Finding::warning("clock-unsynchronised", message).fix("enable chrony or systemd-timesyncd"))
}

fn stopped_firewall(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    if scope.spec.firewall == FirewallPolicy::Leave && scope.spec.is_set(setting::KEELWRIGHT_FIREWALL) {
        return None;
    }
    let unit =
        FIREWALLS.iter().find(|unit| facts.enabled.contains(**unit) && !facts.active.contains(**unit))?;
    let message =
        format!("{unit} is stopped but enabled, so the next boot brings rules that no probe has met");
    let fix = format!("run `systemctl disable {unit}`; or start it, and check again");
    Some(Finding::warning("firewall-starts-at-boot", message).fix(fix))
}

fn sysctls(scope: &Scope, Seen { host, facts, .. }: Seen) -> Vec<Finding> {
    let mut needed = kernel::NETWORK.to_vec();
    // The kernel's other name for ip_forward.
    needed.push(("net.ipv4.conf.all.forwarding", 1));
    if kubelet::switch(scope.spec, host, "protectKernelDefaults", "protect-kernel-defaults") == Some(true) {
        needed.extend(kernel::KUBELET);
    }
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let mut findings = Vec::new();
    for (file, values) in &facts.boot.sysctl_files {
        let when = match file.as_str() {
            "/etc/sysctl.conf" => "whenever `sysctl --system` or `sysctl -p` runs",
            "/etc/ufw/sysctl.conf" if facts.ufw => "whenever ufw starts",
            _ if file.contains("/sysctl.d/") && file_name(file) > file_name(system::NETWORK_SYSCTLS) => {
                "at the next boot"
            }
            _ => continue,
        };
        for (key, wanted) in &needed {
            if let Some(value) = values.get(*key).filter(|value| **value != wanted.to_string()) {
                let message = format!("{file} sets {key} to {value} {when}, and the node needs {wanted}");
                findings.push(Finding::warning("sysctl-overridden", message).fix("remove that line"));
            }
        }
    }
    findings
}

fn modules(scope: &Scope, Seen { facts, .. }: Seen) -> Vec<Finding> {
    let mut findings = Vec::new();
    // One that cannot be loaded even now has a finding of its own.
    for module in
        kernel::modules(scope.spec).iter().filter(|module| facts.capabilities.contains(&module.name))
    {
        let blacklisted = facts.boot.blacklisted_modules.get(&module.name).filter(|_| module.preload);
        if let Some(file) = facts.boot.forbidden_modules.get(&module.name).or(blacklisted) {
            let (name, user) = (&module.name, module.needed_by);
            let message =
                format!("{file} keeps {name} from loading at the next boot, and it is needed by {user}");
            findings.push(
                Finding::warning("module-blacklisted", message).fix(format!("remove {name} from there")),
            );
        }
    }
    findings
}

/// kubeadm pins the node's name only where it differs from the host's.
fn hostname(Seen { node, facts, .. }: Seen) -> Option<Finding> {
    if !node.name.eq_ignore_ascii_case(&facts.hostname) {
        return None;
    }
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let is_another = |name: &str| !["", "localhost", &short(&node.name)].contains(&short(name).as_str());
    let (boot, cloud_init) = (&facts.boot, &facts.boot.cloud_init);
    let stored = boot.static_hostname.to_lowercase();
    let is_kept = ["", "localhost"].contains(&short(&stored).as_str())
        || stored == node.name
        || stored.starts_with('#');
    let (change, fix) = if !is_kept {
        (
            format!("at the next boot /etc/hostname will rename the host to {}", boot.static_hostname),
            format!("run `hostnamectl set-hostname {}`", node.name),
        )
    } else if cloud_init.is_enabled && !cloud_init.preserves_hostname && is_another(&cloud_init.hostname) {
        // Its `update_hostname` respects a name that was set by hand; its `set_hostname` does not.
        let when = "whenever the name in its metadata changes, or differs from that in its user data";
        (
            format!("cloud-init, which knows the host as {}, renames it {when}", cloud_init.hostname),
            "set `preserve_hostname: true` in /etc/cloud/cloud.cfg".to_owned(),
        )
    } else {
        return None;
    };
    let message = format!("{change}; its kubelet is then no longer the node {}", node.name);
    Some(Finding::warning("hostname-not-persistent", message).fix(fix))
}

/// The line that we write for the endpoint also goes into cloud-init's templates.
fn hosts_file(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let (spec, cloud_init, file) = (scope.spec, &facts.boot.cloud_init, facts.texts.get("/etc/hosts")?);
    // User data can switch it on too, which shows only in the comment that the template begins with.
    if !cloud_init.is_enabled || !(cloud_init.manages_hosts_file || file.contains("manage_etc_hosts")) {
        return None;
    }
    let mirrors =
        spec.runtime.registries.iter().flat_map(|registry| &registry.mirrors).map(|mirror| &mirror.url);
    let proxies = spec.supply.proxy.http.iter().chain(&spec.supply.proxy.https);
    let host_of = |url: &String| {
        let authority = url.rsplit("://").next()?.split('/').next()?.rsplit('@').next()?;
        Some(authority.split(':').next()?.to_lowercase())
    };
    let mut names: BTreeSet<String> =
        mirrors.chain(proxies).chain([&spec.supply.kube_image_repo]).filter_map(host_of).collect();
    if scope.survey.hosts_file_entry().is_none() {
        names.extend(super::endpoint::name(scope).map(str::to_lowercase));
    }
    names.retain(|name| {
        name != "localhost" && facts.hosts_file_lists(name) && !cloud_init.template_names.contains(name)
    });
    (!names.is_empty()).then(|| {
        let message =
            format!("cloud-init rewrites /etc/hosts at every boot, which will drop {}", text::list(names));
        Finding::warning("hosts-file-not-persistent", message)
            .fix("add the line to the template in /etc/cloud/templates too, or put the name in DNS")
    })
}
