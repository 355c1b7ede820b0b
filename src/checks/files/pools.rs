//! The pools of addresses for LoadBalancer Services.

use super::{Files, addresses, ranges};
use crate::finding::Finding;
use crate::spec::{AddressRange, MetalLb, Pool, ServiceLb, Setting, names, setting};
use crate::text::list;

const ADDRESSES: &Setting = setting::KUBERNETES_LOADBALANCER_ADDRESSES;

pub fn check(files: &mut Files) {
    let lb = &files.spec.service_lb;
    let metallb = matches!(lb, ServiceLb::MetalLb(_));
    let listed = files.spec.is_set(ADDRESSES) && lb.pools().iter().all(|pool| pool.name == "primary");
    let setting = if metallb && files.spec.is_set(setting::METALLB_CONFIG) && !listed {
        setting::METALLB_CONFIG
    } else {
        ADDRESSES
    };
    if *lb == ServiceLb::None || files.refused(ADDRESSES) || files.refused(setting::METALLB_CONFIG) {
        return;
    }
    if lb.pools().iter().all(|pool| pool.ranges.is_empty()) {
        return missing(files, setting);
    }
    let mut sound: Vec<(&Pool, AddressRange)> = Vec::new();
    for pool in lb.pools() {
        if let Some(why) = names::dns_fault(&pool.name) {
            let what = if metallb { "pool name" } else { "namespace" };
            let finding = Finding::error("name-invalid", format!("the {what} {:?} {why}", pool.name));
            files.blame(finding.fix("use lower-case letters, digits and dashes"), setting);
        }
        for range in &pool.ranges {
            match fault(files, *range, setting) {
                Some(finding) => files.blame(finding, setting),
                None => sound.push((pool, *range)),
            }
        }
    }
    sound.sort_by_key(|(_, range)| range.first());
    for pair in sound.windows(2) {
        let [(a, low), (b, high)] = pair else { continue };
        if high.first() <= low.last() {
            let message = format!("the ranges {low} ({}) and {high} ({}) share addresses", a.name, b.name);
            files
                .blame(Finding::error("pool-overlap", message).fix("give each address to one pool"), setting);
        }
    }
    if let ServiceLb::MetalLb(MetalLb { pools, peers, .. }) = lb
        && peers.is_empty()
        && pools.iter().any(|pool| pool.bgp)
        && !files.refused(setting::METALLB_PEERS)
    {
        let finding = Finding::error("bgp-peer-missing", "MetalLB is to announce over BGP, but has no peer");
        files.blame(
            finding.fix("set metallb_peers, or metallb_protocol to layer2"),
            setting::METALLB_PROTOCOL,
        );
    }
}

fn missing(files: &mut Files, setting: &'static Setting) {
    let switch = if files.spec.is_set(setting::KUBERNETES_LOADBALANCER) {
        setting::KUBERNETES_LOADBALANCER
    } else {
        setting::METALLB_ENABLED
    };
    let message = "the service load balancer has no addresses, so its Services would stay pending";
    let finding = Finding::error("pool-missing", message)
        .fix(format!("list free addresses in {}, such as 192.0.2.200-192.0.2.220", files.name(setting)))
        .at(files.spec.place(switch));
    files.blame(finding, setting);
}

fn fault(files: &Files, range: AddressRange, setting: &'static Setting) -> Option<Finding> {
    let spec = files.spec;
    let (first, last) = (range.first(), range.last());
    if first > last {
        let finding = Finding::error("range-reversed", format!("the pool {range} ends before it begins"));
        let mut finding = finding.fix(format!("write {last}-{first}"));
        finding.edits.extend(files.replace(setting, &range.to_string(), &format!("{last}-{first}")));
        return Some(finding);
    }
    let overlap = |with: String| {
        Finding::error("pool-overlap", format!("the pool {range} {with}"))
            .fix("keep the pool to addresses that nothing else uses")
    };
    let inside = spec.hosts.iter().filter(|host| addresses(host).any(|address| range.contains(address)));
    let hosts: Vec<&str> = inside.map(|host| host.name.as_str()).collect();
    if !hosts.is_empty() {
        Some(overlap(format!("holds the address of {}", list(&hosts))).hosts(hosts))
    } else if let Some(address) = spec.endpoint.address.filter(|address| range.contains(*address)) {
        Some(overlap(format!("holds the API's address {address}")))
    } else if ranges::is_reserved(first) || ranges::is_reserved(last) {
        Some(overlap("holds reserved addresses".to_owned()))
    } else {
        ranges::cluster_range(files, first, last).map(|other| overlap(format!("overlaps {other}")))
    }
}
