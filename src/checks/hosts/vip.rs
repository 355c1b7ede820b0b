//! Whether the VIP and the pools fit the networks that the hosts are really on.

use super::{Scope, Seen};
use crate::edit::{self, Edit};
use crate::finding::Finding;
use crate::spec::{EndpointMode, ServiceLb, Setting, Spec, setting};
use crate::text;

pub const VIP_SETTINGS: &[&Setting] = &[setting::KUBE_VIP_ADDRESS, setting::LOADBALANCER_ADDRESS];
pub(super) const POOL_SETTINGS: &[&Setting] =
    &[setting::METALLB_CONFIG, setting::KUBERNETES_LOADBALANCER_ADDRESSES];

/// With BGP an address need not be on anybody's link.
pub(super) fn vip_is_routed(spec: &Spec) -> bool {
    spec.endpoint.mode == EndpointMode::KubeVip && spec.endpoint.kube_vip.bgp.is_some()
}

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let Some(vip) = scope.spec.endpoint.vip() else { return Vec::new() };
    let Seen { host, facts, .. } = seen;
    let moves_it = facts.active.contains(crate::render::balancer::KEEPALIVED_UNIT)
        || facts.kube.manifests.iter().any(|name| name.contains("kube-vip"));
    if facts.has_address(vip) && seen.is_new && !(host.roles.control_plane && moves_it) {
        let finding =
            Finding::error("vip-in-use", format!("the VIP {vip} is already an address of {}", host.name));
        return vec![
            scope.blame(finding.fix("choose a free address, or remove this one from the host"), VIP_SETTINGS),
        ];
    }
    placement(scope, seen).filter(|_| seen.is_new).into_iter().collect()
}

/// Why the host could not raise the VIP.
pub fn placement(scope: &Scope, seen: Seen) -> Option<Finding> {
    let Seen { host, node, facts, .. } = seen;
    let vip = scope.spec.endpoint.vip().filter(|_| host.roles.control_plane && !vip_is_routed(scope.spec))?;
    if let Some(named) = host.vip_interface.as_ref().filter(|named| !facts.mtus.contains_key(*named)) {
        return Some(missing_interface(seen, named));
    }
    let on_link: Vec<_> = facts
        .addresses
        .iter()
        .filter(|(interface, net)| Some(interface) == node.vip_interface.as_ref() && net.addr() != vip)
        .collect();
    if node.interface.is_none() || on_link.iter().any(|(_, net)| net.contains(&vip)) {
        return None;
    }
    let nets = text::list(on_link.iter().map(|(_, net)| net.trunc().to_string()));
    let interface = node.vip_interface.as_deref().unwrap_or_default();
    let message = format!(
        "the VIP {vip} is outside the subnet of {interface} ({nets}), so no neighbour would ask for it"
    );
    let fix = "choose a free address in the subnet that all control planes share, or use BGP or an external load balancer";
    Some(scope.blame(Finding::error("vip-outside-subnet", message).fix(fix), VIP_SETTINGS))
}

fn missing_interface(Seen { host, node, .. }: Seen, named: &str) -> Finding {
    let finding = Finding::error(
        "vip-interface-missing",
        format!("the VIP is to be raised on {named}, which the host does not have"),
    )
    .setting(setting::KUBE_VIP_INTERFACE)
    .at(host.place_of(setting::KUBE_VIP_INTERFACE));
    match &node.interface {
        Some(own) => finding
            .fix(format!("set kube_vip_interface to {own} for this host, or leave it unset to have it found"))
            .edit(Edit::SetVar {
                scope: edit::Scope::Host(host.name.clone()),
                name: setting::KUBE_VIP_INTERFACE.name.into(),
                value: own.as_str().into(),
            }),
        None => finding.fix("correct kube_vip_interface, or leave it unset to have it found"),
    }
}

pub(super) fn check_pools(scope: &Scope) -> Vec<Finding> {
    let spec = scope.spec;
    let all_routed = matches!(spec.service_lb, ServiceLb::KubeVip(_)) && spec.endpoint.kube_vip.bgp.is_some();
    let mut findings = Vec::new();
    for (pool, range) in
        spec.service_lb.pools().iter().flat_map(|pool| pool.ranges.iter().map(move |range| (pool, range)))
    {
        // The checks on the files cover addresses that the inventory gives.
        let inside: Vec<&str> = scope
            .hosts()
            .filter(|seen| seen.host.ip.is_none() && range.contains(seen.node.ip))
            .map(|seen| seen.name())
            .collect();
        let mut nets = scope.hosts().flat_map(|seen| &seen.facts.addresses).map(|(_, net)| net).peekable();
        let is_adrift = nets.peek().is_some()
            && !nets.any(|net| net.contains(&range.first()) && net.contains(&range.last()));
        let finding = if !inside.is_empty() {
            Finding::error(
                "pool-address-in-use",
                format!("the pool {range} holds the address of {}", text::list(&inside)),
            )
            .fix("narrow the pool to addresses that nothing else uses")
            .hosts(inside)
        } else if is_adrift
            && pool.layer2
            && !all_routed
            && range.first().is_ipv4()
            && scope.is_first_install()
        {
            Finding::warning(
                "pool-outside-subnet",
                format!("the pool {range} is in no subnet of the hosts, so ARP cannot announce it"),
            )
            .fix("choose addresses in the nodes' subnet, or have your router send this range to their link")
        } else {
            continue;
        };
        findings.push(scope.blame(finding, POOL_SETTINGS));
    }
    findings
}
