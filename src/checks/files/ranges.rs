//! The pod and service ranges: against each other, the hosts, and the number of nodes.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Files, addresses};
use crate::finding::{Finding, Severity};
use crate::spec::{Setting, setting};
use crate::text::{count, list};

const PODS: &Setting = setting::KUBE_PODS_SUBNET;
const SERVICES: &Setting = setting::KUBE_SERVICE_ADDRESSES;
const PREFIX: &Setting = setting::KUBE_NETWORK_NODE_PREFIX;

/// Tried in turn for a range that must move.
const SPARE: [&str; 8] = [
    "10.233.0.0/18",
    "10.233.64.0/18",
    "10.244.0.0/16",
    "10.96.0.0/16",
    "172.24.0.0/16",
    "172.25.0.0/16",
    "100.66.0.0/16",
    "100.67.0.0/16",
];

/// Unspecified, loopback, link-local, and multicast with what lies above it.
const RESERVED: [&str; 4] = ["0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"];

pub fn check(files: &mut Files) {
    let network = &files.spec.network;
    if files.refused(PODS) || files.refused(SERVICES) {
        return;
    }
    // Of two ranges that overlap, the one that was left at its default is not to blame.
    let blamed = if files.spec.is_set(SERVICES) && !files.spec.is_set(PODS) { SERVICES } else { PODS };
    for (setting, what, range) in [(PODS, "pod", network.pods), (SERVICES, "service", network.services)] {
        let fault = collision(files, what, range).or_else(|| {
            (setting == blamed && overlap(network.pods, network.services)).then(|| {
                let (pods, services) = (network.pods, network.services);
                Finding::error(
                    "range-overlap",
                    format!("the pod CIDR {pods} overlaps the service CIDR {services}"),
                )
            })
        });
        if let Some(finding) = fault.or_else(|| size(files, setting, range)) {
            let finding = match spare(files, setting) {
                Some(free) => files.mend(finding, setting, free.to_string()),
                None => {
                    finding.fix(format!("set {} to a private range that nothing uses", files.name(setting)))
                }
            };
            files.blame(finding, setting);
        }
    }
    node_share(files);
}

fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

pub fn is_reserved(address: IpAddr) -> bool {
    let IpAddr::V4(address) = address else { return false };
    address.is_loopback() || address.is_link_local() || matches!(address.octets()[0], 0 | 224..)
}

fn collision(files: &Files, what: &str, range: IpNet) -> Option<Finding> {
    let spec = files.spec;
    let overlapping =
        |with: String| Finding::error("range-overlap", format!("the {what} range {range} {with}"));
    if let Some(reserved) = RESERVED.iter().find(|net| net.parse().is_ok_and(|net| overlap(net, range))) {
        return Some(overlapping(format!("overlaps {reserved}, which is reserved")));
    }
    let inside = spec.hosts.iter().filter(|host| addresses(host).any(|address| range.contains(&address)));
    let hosts: Vec<&str> = inside.map(|host| host.name.as_str()).collect();
    if !hosts.is_empty() {
        return Some(overlapping(format!("holds the address of {}", list(&hosts))).hosts(hosts));
    }
    let mut servers = spec.network.upstream_dns.iter();
    let server =
        servers.find(|server| server.parse().is_ok_and(|address: IpAddr| range.contains(&address)))?;
    Some(overlapping(format!("holds the upstream DNS server {server}")))
}

/// The cluster range that these addresses touch, unless it is already blamed for something.
pub fn cluster_range(files: &Files, first: IpAddr, last: IpAddr) -> Option<String> {
    let network = &files.spec.network;
    [(PODS, "pod", network.pods), (SERVICES, "service", network.services)]
        .into_iter()
        .find(|(setting, _, range)| {
            first <= range.broadcast()
                && range.network() <= last
                && !files.refused(setting)
                && !files.findings.iter().any(|finding| finding.setting == Some(setting.name))
        })
        .map(|(_, what, range)| format!("the {what} range {range}"))
}

fn size(files: &Files, setting: &'static Setting, range: IpNet) -> Option<Finding> {
    let (id, why) = match range.prefix_len() {
        ..12 if setting == SERVICES => {
            ("range-too-large", "is larger than the /12 that kubeadm allows".to_owned())
        }
        29.. if setting == SERVICES => {
            ("range-too-small", "has no tenth address for the cluster's DNS".to_owned())
        }
        length if setting == PODS && !files.refused(PREFIX) && !prefix_to_blame(files) => {
            pod_size(files, length)?
        }
        _ => return None,
    };
    let what = if setting == PODS { "pod" } else { "service" };
    let severity = if id == "range-too-small" && setting == PODS && calico_copes(files, range) {
        Severity::Warning
    } else {
        Severity::Error
    };
    Some(Finding::new(severity, id, format!("the {what} range {range} {why}")))
}

/// Calico ignores the nodes' shares and hands out blocks of /26, so such clusters do run.
fn calico_copes(files: &Files, pods: IpNet) -> bool {
    files.spec.pod_network.calico().is_some()
        && pods.prefix_len() < files.spec.network.node_prefix.min(22)
        && files.spec.nodes().count() <= 1 << (26 - pods.prefix_len())
}

fn prefix_to_blame(files: &Files) -> bool {
    files.spec.is_set(PREFIX) && files.spec.network.node_prefix < 22
}

/// The controller manager hands out shares whatever the pod network, and fails when it runs out.
fn pod_size(files: &Files, length: u8) -> Option<(&'static str, String)> {
    let prefix = files.spec.network.node_prefix;
    let nodes = files.spec.nodes().count();
    let shares = prefix.checked_sub(length).map_or(0, |bits| 1_usize << bits);
    if shares > 1 << 16 {
        Some(("range-too-large", format!("has more than 65536 shares of /{prefix}")))
    } else if shares < nodes.max(1) {
        let (shares, nodes) = (count(shares, "share"), count(nodes, "node"));
        Some(("range-too-small", format!("has {shares} of /{prefix} for {nodes}")))
    } else {
        None
    }
}

fn node_share(files: &mut Files) {
    let network = &files.spec.network;
    if files.refused(PODS) || files.refused(PREFIX) {
        return;
    }
    if let Some((id, why)) = pod_size(files, network.pods.prefix_len()) {
        if !prefix_to_blame(files) {
            return;
        }
        let finding = Finding::error(id, format!("the pod CIDR {} {why}", network.pods));
        return files.blame(files.mend(finding, PREFIX, 24), PREFIX);
    }
    // Calico hands out blocks of its own, as many as a node needs.
    if !crate::addons::on_hosts(files.spec).any(|(_, on_hosts)| on_hosts.keeps_to_node_range) {
        return;
    }
    let room = (1_u64 << (32 - network.node_prefix)) - 2;
    let limits = files.spec.nodes().map(|host| host.kubelet_config.get("maxPods").and_then(|n| n.as_u64()));
    if let Some(pods) = limits.map(|limit| limit.unwrap_or(110)).max().filter(|pods| *pods > room) {
        let message = format!("a node's /{} has {room} addresses for up to {pods} pods", network.node_prefix);
        let fitting = 32 - (pods + 2).next_power_of_two().ilog2();
        files.blame(files.mend(Finding::warning("node-range-too-small", message), PREFIX, fitting), PREFIX);
    }
}

/// A range that collides with nothing that we know of, and is large enough.
fn spare(files: &Files, setting: &'static Setting) -> Option<IpNet> {
    let spec = files.spec;
    let pools = || spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges);
    let mut candidates: Vec<IpNet> = SPARE.iter().filter_map(|net| net.parse().ok()).collect();
    if setting == PODS {
        candidates.extend("100.64.0.0/10".parse::<IpNet>());
    }
    let other = if setting == PODS { spec.network.services } else { spec.network.pods };
    // The two ranges take alternate candidates, so that both can move at once.
    let own = candidates
        .into_iter()
        .enumerate()
        .filter(|(at, _)| *at == SPARE.len() || (at % 2 == 1) == (setting == PODS));
    own.map(|(_, net)| net).find(|net| {
        !overlap(*net, other)
            && collision(files, "", *net).is_none()
            && size(files, setting, *net).is_none()
            && !spec.endpoint.address.is_some_and(|address| net.contains(&address))
            && !pools().any(|range| range.first() <= net.broadcast() && net.network() <= range.last())
    })
}
