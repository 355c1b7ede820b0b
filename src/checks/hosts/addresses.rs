//! A host's own address, its routes and its resolver.

use std::net::IpAddr;

use super::{Scope, Seen};
use crate::edit::{self, Edit};
use crate::finding::Finding;
use crate::spec::PodNetwork;
use crate::text;

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let mut findings = Vec::from_iter(own_address(seen));
    if seen.is_new_node() {
        findings.extend(overlaps(scope, seen));
        findings.extend(resolver(scope, seen));
        findings.extend(network_interface(scope, seen));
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
    .setting("ip")
    .at(host.place_of("ip"));
    let routed = facts.addresses.iter().find(|(interface, _)| {
        facts.default_route.as_ref().is_none_or(|route| route.interface == *interface)
    });
    let edit = routed.map(|(_, net)| Edit::SetVar {
        scope: edit::Scope::Host(host.name.clone()),
        name: "ip".into(),
        value: net.addr().to_string().into(),
    });
    Some(edit.into_iter().fold(finding, Finding::edit))
}

fn overlaps(scope: &Scope, Seen { node, facts, .. }: Seen) -> Vec<Finding> {
    let network = &scope.spec.network;
    // A pod network that is already there has addresses in the pod range by right.
    let others_count = !facts.kube.touched() && facts.cni_configs.is_empty() && scope.is_first_install();
    let mut findings = Vec::new();
    for (setting, range) in [("kube_pods_subnet", network.pods), ("kube_service_addresses", network.services)]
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

/// CoreDNS forwards to the resolver of the node that it lands on.
fn resolver(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    if facts.resolved || !scope.spec.network.upstream_dns.is_empty() {
        return None;
    }
    let is_loopback = |server: &&String| server.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let finding = match facts.nameservers.iter().find(is_loopback) {
        Some(server) => Finding::error(
            "dns-loop",
            format!(
                "/etc/resolv.conf names {server}, which inside a pod is the pod itself, so CoreDNS would loop"
            ),
        ),
        None if facts.nameservers.is_empty() => Finding::error(
            "resolver-missing",
            "/etc/resolv.conf names no server, and CoreDNS does not start without one",
        ),
        None => return None,
    };
    Some(
        finding
            .fix("put your network's name servers in that file, or in upstream_dns_servers")
            .setting("upstream_dns_servers"),
    )
}

fn network_interface(scope: &Scope, Seen { facts, .. }: Seen) -> Option<Finding> {
    let PodNetwork::Flannel { interface: Some(interface), .. } = &scope.spec.pod_network else { return None };
    (interface.parse::<IpAddr>().is_err() && !facts.mtus.contains_key(interface)).then(|| {
        let finding = Finding::error(
            "interface-missing",
            format!("Flannel is to use {interface}, which the host does not have"),
        );
        scope.blame(finding.fix("correct flannel_interface, or leave it unset"), &["flannel_interface"])
    })
}
