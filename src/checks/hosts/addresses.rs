//! A host's own address, its routes, its MTU and its resolver.

use std::net::IpAddr;

use super::{Scope, Seen};
use crate::edit::{self, Edit};
use crate::facts::is_local_server;
use crate::finding::{Finding, Severity};
use crate::render::kubelet;
use crate::spec::setting;
use crate::text;

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    // That has its own finding, and leaves nothing known of addresses or routes.
    if seen.facts.absent_commands.contains("ip") {
        return Vec::new();
    }
    let mut findings = Vec::from_iter(own_address(seen).or_else(|| another_machine(seen)));
    if seen.is_new_node() {
        findings.extend(overlaps(scope, seen));
        findings.extend(resolver(scope, seen));
        findings.extend(network_interface(scope, seen));
        findings.extend(calico_mtu(scope, seen));
        findings.extend(cloud_setup(seen));
        if seen.facts.default_route.is_none() {
            findings.push(
                Finding::warning(
                    "default-route-missing",
                    "the host has no default route, so its own traffic to Services has none either",
                )
                .fix(format!("add a default route, or one for {}", scope.spec.network.services)),
            );
        }
    }
    findings
}

/// Ansible would take whatever machine it runs on for the host.
fn another_machine(Seen { host, facts, .. }: Seen) -> Option<Finding> {
    let address: std::net::IpAddr = host.access.address.parse().ok()?;
    (host.access.is_local && host.ip.is_none() && !address.is_loopback() && !facts.has_address(address)).then(
        || {
            let message =
                format!("its connection is local, but this machine does not have its address {address}");
            let fix = "run Keelwright on that host, or remove ansible_connection; behind NAT, set ip";
            let row = setting::ANSIBLE_CONNECTION;
            Finding::error("address-not-on-host", message).fix(fix).setting(row).at(host.place_of(row))
        },
    )
}

fn own_address(Seen { host, node, facts, .. }: Seen) -> Option<Finding> {
    if facts.has_address(node.ip) {
        return None;
    }
    let has =
        text::list(facts.addresses.iter().map(|(interface, net)| format!("{} on {interface}", net.addr())));
    let finding = Finding::error(
        "address-not-on-host",
        format!("{} is on none of {}'s interfaces, which have {has}", node.ip, host.name),
    )
    .fix("set ip to one of those; a NAT address belongs in ansible_host, or in access_ip if peers dial it")
    .setting(setting::IP)
    .at(host.place_of(setting::IP));
    let routed = facts.addresses.iter().find(|(interface, _)| {
        facts.default_route.as_ref().is_none_or(|route| route.interface == *interface)
    });
    let edit = routed.map(|(_, net)| Edit::SetVar {
        scope: edit::Scope::Host(host.name.clone()),
        name: setting::IP.name.into(),
        value: net.addr().to_string().into(),
    });
    Some(edit.into_iter().fold(finding, Finding::edit))
}

fn overlaps(scope: &Scope, Seen { node, facts, .. }: Seen) -> Vec<Finding> {
    let network = &scope.spec.network;
    // A pod network that is already there has addresses in the pod range by right.
    let others_count = !facts.kube.touched() && facts.cni_configs.is_empty() && scope.is_first_install();
    let mut findings = Vec::new();
    for (setting, range) in
        [(setting::KUBE_PODS_SUBNET, network.pods), (setting::KUBE_SERVICE_ADDRESSES, network.services)]
    {
        for (interface, net) in
            facts.addresses.iter().filter(|(_, net)| range.contains(&net.trunc()) || net.contains(&range))
        {
            let message = format!("{setting} {range} overlaps {} on the host's {interface}", net.trunc());
            let finding = match net.addr() == node.ip {
                true => Finding::error("range-overlap", message),
                false if others_count => Finding::warning("range-overlap", message),
                false => continue,
            };
            findings.push(
                scope.blame(finding.fix("choose a range that is used nowhere on your network"), &[setting]),
            );
        }
    }
    findings
}

/// CoreDNS forwards to the servers in the file that its node's kubelet is given.
fn resolver(scope: &Scope, Seen { host, facts, .. }: Seen) -> Option<Finding> {
    let file = kubelet::chosen_resolv_conf(host).unwrap_or(facts.resolv_conf());
    let servers = match facts.resolvers.get(file) {
        Some(servers) => servers.as_slice(),
        // An empty name tells kubelet to read no file.
        None if file.is_empty() => &[],
        None => {
            let message = format!("{file} does not exist, and kubelet starts no pod without it");
            return Some(
                Finding::error("resolver-missing", message).fix("create it, with your name servers"),
            );
        }
    };
    if !scope.spec.network.upstream_dns.is_empty() {
        return None;
    }
    let (subject, place) = match file {
        kubelet::RESOLVED_RESOLV_CONF => (
            format!("systemd-resolved's {file}"),
            "the link's settings or in DNS= of /etc/systemd/resolved.conf",
        ),
        "" => ("kubelet's empty resolvConf".to_owned(), "a file that resolvConf names"),
        _ => (file.to_owned(), "that file"),
    };
    let finding = match servers.iter().find(|server| is_local_server(server)) {
        Some(server) => Finding::error(
            "dns-loop",
            format!("{subject} names {server}, which inside a pod is the pod itself, so CoreDNS would loop"),
        ),
        None if servers.is_empty() => Finding::error(
            "resolver-missing",
            format!("{subject} names no server, and CoreDNS does not start without one"),
        ),
        None => return None,
    };
    Some(
        finding
            .fix(format!("put your network's name servers in {place}, or in upstream_dns_servers"))
            .setting(setting::UPSTREAM_DNS_SERVERS),
    )
}

fn calico_mtu(scope: &Scope, seen: Seen) -> Option<Finding> {
    let calico = scope.spec.pod_network.calico()?;
    let (overhead, header) = match (calico.encapsulation.as_str(), calico.vxlan) {
        ("Never", _) => (0, ""),
        (_, true) => (50, " with VXLAN's 50 bytes"),
        (_, false) => (20, " with IP-in-IP's 20 bytes"),
    };
    let (wanted, own) = (calico.mtu?, seen.mtu()?);
    if wanted.saturating_add(overhead) <= own {
        return None;
    }
    let fitting = scope.hosts().filter(|seen| seen.host.is_node()).filter_map(|seen| seen.mtu()).min()?;
    let fitting = fitting.saturating_sub(overhead);
    let message =
        format!("calico_mtu {wanted}{header} exceeds the host's MTU of {own}, so large packets are lost");
    // A running cluster has that value already, and the new node is no worse off than its peers.
    let severity = if scope.is_first_install() { Severity::Error } else { Severity::Warning };
    let finding = Finding::new(severity, "mtu-too-large", message)
        .fix(format!("set calico_mtu to {fitting}, or leave it unset for Calico to work out"))
        .edit(Edit::set(setting::CALICO_MTU, fitting));
    Some(scope.blame(finding, &[setting::CALICO_MTU]))
}

/// It also sets up the host's secondary addresses, so turning it off is the operator's decision.
fn cloud_setup(Seen { facts, .. }: Seen) -> Option<Finding> {
    let runs = |unit: &&str| facts.enabled.contains(*unit) || facts.active.contains(*unit);
    ["nm-cloud-setup", "nm-cloud-setup.timer"].iter().any(runs).then(|| {
        Finding::warning(
            "nm-cloud-setup-enabled",
            "nm-cloud-setup is enabled, and its routing rules can send traffic for pods out of the wrong interface",
        )
        .fix("run `systemctl disable --now nm-cloud-setup.service nm-cloud-setup.timer`, and reboot")
    })
}

fn network_interface(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let interface = scope.spec.pod_network.flannel()?.interface.as_ref()?;
    (interface.parse::<IpAddr>().is_err() && !facts.mtus.contains_key(interface)).then(|| {
        let finding = Finding::error(
            "interface-missing",
            format!("Flannel is to use {interface}, which the host does not have"),
        );
        scope
            .blame(finding.fix("correct flannel_interface, or leave it unset"), &[setting::FLANNEL_INTERFACE])
    })
}
