//! Whether something else already has the VIP or an address of a pool.

use std::net::IpAddr;

use ipnet::{IpAddrRange, Ipv4AddrRange, Ipv6AddrRange};

use super::vip::{POOL_SETTINGS, VIP_SETTINGS};
use super::{Scope, Seen};
use crate::facts::probe::Occupant;
use crate::finding::Finding;
use crate::spec::AddressRange;
use crate::text;

/// A quarter of the kernel's default table of neighbours.
const MOST_POOL_ADDRESSES: usize = 256;

/// The VIP, unless it is one of the hosts' already: the facts judge that.
pub fn vip(scope: &Scope) -> Option<IpAddr> {
    let is_held = |vip: &IpAddr| scope.survey.facts.values().any(|facts| facts.has_address(*vip));
    scope.spec.endpoint.vip().filter(|vip| scope.is_first_install() && !is_held(vip))
}

/// Once a cluster is in service, the addresses that answer are its Services.
pub fn pool_addresses(scope: &Scope) -> Vec<IpAddr> {
    if scope.survey.live().is_some_and(|live| live.in_service()) {
        return Vec::new();
    }
    every_pool_address(scope).take(MOST_POOL_ADDRESSES).collect()
}

fn every_pool_address(scope: &Scope) -> impl Iterator<Item = IpAddr> {
    let addresses = |range: &AddressRange| match (range.first(), range.last()) {
        (IpAddr::V4(first), IpAddr::V4(last)) => Some(IpAddrRange::V4(Ipv4AddrRange::new(first, last))),
        (IpAddr::V6(first), IpAddr::V6(last)) => Some(IpAddrRange::V6(Ipv6AddrRange::new(first, last))),
        _ => None,
    };
    scope.spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges).filter_map(addresses).flatten()
}

/// A host on the address's own link if there is one, as only that can ask by ARP.
pub fn witness<'a>(scope: &Scope<'a>, address: IpAddr) -> Option<Seen<'a>> {
    let is_beside = |seen: &Seen| seen.facts.addresses.iter().any(|(_, net)| net.contains(&address));
    scope.hosts().find(is_beside).or_else(|| scope.hosts().next())
}

fn describe(occupant: &Occupant) -> String {
    match &occupant.mac {
        Some(mac) => format!("{} (at {mac})", occupant.address),
        None => occupant.address.to_string(),
    }
}

pub fn judge_vip(scope: &Scope, witness: Seen, occupants: &[Occupant]) -> Vec<Finding> {
    let taken = occupants.iter().map(|occupant| {
        Finding::error(
            "vip-in-use",
            format!("another machine already answers for the VIP {}", describe(occupant)),
        )
        .fix("choose an address that is free, and outside the DHCP range")
        .host(witness.name())
    });
    taken.map(|finding| scope.blame(finding, VIP_SETTINGS)).collect()
}

pub fn judge_pools(scope: &Scope, witness: Seen, occupants: &[Occupant]) -> Vec<Finding> {
    let is_a_host = |occupant: &&Occupant| {
        scope.survey.facts.values().any(|facts| {
            facts.has_address(occupant.address)
                || occupant.mac.as_ref().is_some_and(|mac| facts.macs.contains(mac))
        })
    };
    let strangers: Vec<String> =
        occupants.iter().filter(|occupant| !is_a_host(occupant)).map(describe).collect();
    let mut findings = Vec::new();
    if !strangers.is_empty() {
        findings.push(
            Finding::error(
                "pool-address-in-use",
                format!("other machines already answer for {} in the pools", text::list(strangers)),
            )
            .fix("narrow the pools to addresses that nothing else uses")
            .host(witness.name()),
        );
    }
    if every_pool_address(scope).nth(MOST_POOL_ADDRESSES).is_some() {
        findings.push(
            Finding::note(
                "probe-untested",
                format!("untested: the pools' addresses after the first {MOST_POOL_ADDRESSES}"),
            )
            .fix("make sure that nothing else uses them"),
        );
    }
    findings.into_iter().map(|finding| scope.blame(finding, POOL_SETTINGS)).collect()
}
