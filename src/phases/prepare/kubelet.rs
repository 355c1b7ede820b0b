//! The files that a node's kubelet should have.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::render::{File, kubelet};
use crate::spec::Spec;
use crate::steps::files::Delta;
use crate::steps::{Run, Target};

pub fn files(spec: &Spec, run: &Run, target: &Target) -> Vec<File> {
    let mut files = kubelet::files(spec, target.host, target.node, target.facts.resolv_conf());
    files.extend(address_filter(run, target));
    files
}

pub fn address_filter(run: &Run, target: &Target) -> Option<File> {
    let allowed = target.host.kubelet_allowed.as_ref()?;
    // A pod's traffic to another node arrives with the address of its own.
    let of_every_node = allowed.is_empty() || run.spec().addons.metrics_server.is_some();
    Some(kubelet::address_filter(allowed, &needed_addresses(run, target, of_every_node)))
}

pub fn delta(target: &Target, wanted: Vec<File>) -> Delta {
    Delta::exactly(target.facts, wanted, kubelet::ADDRESS_FILTER)
}

/// The cluster's list counts too, so that a host which does not answer today stays in.
fn needed_addresses(run: &Run, target: &Target, of_every_node: bool) -> BTreeSet<IpNet> {
    let (spec, layout) = (run.spec(), run.layout());
    let listed =
        layout.nodes.iter().filter(|node| node.roles.control_plane || (of_every_node && node.roles.worker));
    let joined = run.survey.live().into_iter().flat_map(|live| &live.nodes);
    let joined = joined.filter(|node| of_every_node || node.is_control_plane()).filter_map(|node| node.ip());
    let mut all: Vec<IpAddr> =
        listed.chain([target.node]).flat_map(|node| [node.ip, node.access_ip]).chain(joined).collect();
    all.extend(spec.endpoint.address);
    match layout.endpoint_host.parse() {
        Ok(address) => all.push(address),
        Err(_) => all.extend(
            target.facts.resolvers.values().flatten().filter_map(|server| server.parse::<IpAddr>().ok()),
        ),
    }
    all.into_iter()
        .filter(|address| !address.is_loopback())
        .map(IpNet::from)
        .chain([spec.network.pods])
        .collect()
}
