//! Paths from host to host: which to probe, and whom to blame for those that fail.

use std::collections::{BTreeSet, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::needs::{self, Callers, Need};
use super::{Scope, Seen, firewall, firewall_of, ports};
use crate::addons;
use crate::facts::probe::{Port, Protocol};
use crate::finding::{Finding, Severity};
use crate::spec::setting;
use crate::text;

#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub from: Seen<'a>,
    pub to: Seen<'a>,
    pub need: Need,
    /// Nothing listens there yet, so we must.
    pub needs_listener: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Open,
    Blocked(String),
    /// Small packets pass and large ones do not.
    LosesLarge,
    Untested,
}

/// Only paths with a new host at one end. Each host has the control planes, the etcd members and
/// two neighbours to talk to, so the count grows in step with the hosts.
pub fn plan<'a>(scope: &Scope<'a>) -> Vec<Path<'a>> {
    let mut seen_at = HashSet::new();
    // A wrong or shared address has its own finding, and probes of it would only repeat that.
    let hosts: Vec<Seen> =
        scope.hosts().filter(|seen| seen.node.interface.is_some() && seen_at.insert(seen.node.ip)).collect();
    let those = |wanted: &dyn Fn(&Seen) -> bool| hosts.iter().copied().filter(wanted).collect::<Vec<_>>();
    let nodes = those(&|seen| seen.host.is_node());
    let control_planes = those(&|seen| seen.host.roles.control_plane);
    let members = those(&|seen| seen.host.roles.etcd);
    let all_use_etcd = scope.spec.pod_network.uses_etcd();
    let clients = those(&|seen| all_use_etcd || seen.host.roles.etcd || seen.host.roles.control_plane);

    let (mut paths, mut place) = (Vec::new(), 0);
    for &to in &hosts {
        let mut neighbours = Vec::new();
        if to.host.is_node() {
            neighbours =
                vec![nodes[(place + nodes.len() - 1) % nodes.len()], nodes[(place + 1) % nodes.len()]];
            neighbours.dedup_by_key(|seen| seen.name());
            place += 1;
        }
        for need in needs::of(scope.spec, to.host.roles) {
            let callers: &[Seen] = match need.callers {
                Callers::Nobody => &[],
                Callers::Nodes => &nodes,
                Callers::ControlPlanes => &control_planes,
                Callers::EtcdClients => &clients,
                Callers::EtcdMembers => &members,
                Callers::Neighbours => &neighbours,
            };
            let is_served = ports::holders(to, need).any(|holder| !holder.address.starts_with("127."));
            // A running kubeadm is about to want the port.
            let needs_listener = !is_served && to.is_new && to.facts.jobs().next().is_none();
            let can_answer = needs_listener || (is_served && need.port.0 == Protocol::Tcp);
            let callers =
                callers.iter().filter(|from| from.name() != to.name() && (from.is_new || to.is_new));
            if can_answer && !firewall::will_be_opened(scope, to) {
                paths.extend(callers.map(|&from| Path { from, to, need, needs_listener }));
            }
        }
    }
    paths
}

impl Path<'_> {
    /// The largest UDP payload that the pod network would send in one piece.
    pub fn largest_datagram(&self, scope: &Scope) -> u32 {
        const HEADERS: u32 = 28;
        let own = self.from.mtu().unwrap_or(1280);
        let set =
            addons::pod_network(scope.spec).and_then(|network| network.on_hosts(scope.spec).largest_packet);
        let mtu = own.min(if self.need.process.is_empty() { set.unwrap_or(own) } else { 1280 });
        mtu.clamp(576, 60_000) - HEADERS
    }
}

type Probed<'a> = (Path<'a>, Verdict);

pub fn judge(scope: &Scope, probed: &[Probed]) -> Vec<Finding> {
    let passed = || probed.iter().filter(|(_, verdict)| *verdict == Verdict::Open).map(|(path, _)| path);
    let reached: HashSet<(&str, Port)> = passed().map(|path| (path.to.name(), path.need.port)).collect();
    let reaching: HashSet<(&str, Port)> = passed().map(|path| (path.from.name(), path.need.port)).collect();

    // The caller is to blame if others get through, or if the other end is a working member.
    let mut blocked: IndexMap<(&str, bool), Vec<(&Path, &str)>> = IndexMap::new();
    for (path, verdict) in probed {
        if let Verdict::Blocked(why) = verdict {
            let port = path.need.port;
            let caller = !path.to.is_new
                || (reached.contains(&(path.to.name(), port))
                    && !reaching.contains(&(path.from.name(), port)));
            let blamed = if caller { path.from } else { path.to };
            blocked.entry((blamed.name(), caller)).or_default().push((path, why));
        }
    }
    let mut findings = Vec::new();
    for (&(host, caller), failures) in &blocked {
        let mut finding = if caller { cannot_call(failures) } else { cannot_be_called(failures) };
        // One old member that a new host cannot reach is that member's fault, and no reason to stop.
        let has_others = |path: &Path| {
            (caller
                && !path.to.is_new
                && !path.from.host.roles.etcd
                && reaching.contains(&(host, path.need.port)))
                || (!caller
                    && !path.from.is_new
                    && !path.to.host.roles.etcd
                    && reached.contains(&(host, path.need.port)))
        };
        if failures.iter().all(|(path, _)| has_others(path)) {
            finding.severity = Severity::Warning;
        }
        // A host that is cut off both ways has one fault.
        if !(caller
            && blocked.get(&(host, false)).is_some_and(|_| failures.iter().all(|(path, _)| path.to.is_new)))
        {
            findings.push(finding.host(host));
        }
    }
    let unblamed = scope.hosts().filter(|seen| !blocked.contains_key(&(seen.name(), false)));
    findings.extend(unblamed.filter_map(|seen| firewall::name(scope, seen)));
    findings.extend(large_packets(probed));
    findings.extend(untested(scope, probed));
    scope.weigh(findings)
}

struct Summary {
    ports: String,
    why: String,
}

fn summarise(failures: &[(&Path, &str)]) -> Summary {
    let ports: BTreeSet<(Port, &str)> =
        failures.iter().map(|(path, _)| (path.need.port, path.need.purpose)).collect();
    let ports: Vec<String> = ports.iter().map(|(port, purpose)| format!("{port} ({purpose})")).collect();
    Summary { ports: ports.join(", "), why: distinct(failures.iter().map(|(_, why)| *why)) }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> String {
    text::list(names.collect::<IndexSet<_>>())
}

fn cannot_call(failures: &[(&Path, &str)]) -> Finding {
    let (Summary { ports, why }, from) = (summarise(failures), failures[0].0.from);
    let targets = distinct(failures.iter().map(|(path, _)| path.to.name()));
    Finding::error("port-blocked", format!("{} cannot reach {targets} on {ports}: {why}", from.name())).fix(
        format!("allow that traffic from {}, in the firewalls of both ends and of the network", from.node.ip),
    )
}

fn cannot_be_called(failures: &[(&Path, &str)]) -> Finding {
    let (Summary { ports, why }, to) = (summarise(failures), failures[0].0.to);
    let callers = distinct(failures.iter().map(|(path, _)| path.from.name()));
    let (name, address) = (to.name(), to.node.access_ip);
    match firewall_of(to.facts) {
        Some(firewall) => firewall::offer_to_configure(Finding::error("port-blocked", format!("{firewall} blocks {ports}"))),
        None if address != to.node.ip => {
            Finding::error("access-ip-unreachable", format!("{callers} cannot reach {name} at its access_ip {address} on {ports}: {why}"))
                .fix(format!("forward those ports to {}, or remove access_ip if peers can dial that directly", to.node.ip))
                .setting(setting::ACCESS_IP)
                .at(to.host.place_of(setting::ACCESS_IP))
        }
        // Without the callers' names, the same rules on many hosts make one finding.
        None => Finding::error("port-blocked", format!("other hosts cannot reach {ports}: {why}")).fix(
            "allow those ports between the cluster's hosts, in the host's iptables or nftables rules and in the network's security groups",
        ),
    }
}

/// Blames the hosts that are part of the most failures, and those whose MTU is the odd one.
fn large_packets(probed: &[Probed]) -> Option<Finding> {
    let lost = || probed.iter().filter(|(_, verdict)| *verdict == Verdict::LosesLarge).map(|(path, _)| path);
    let mut counts: IndexMap<&str, (Seen, usize)> = IndexMap::new();
    for seen in lost().flat_map(|path| [path.from, path.to]) {
        counts.entry(seen.name()).or_insert((seen, 0)).1 += 1;
    }
    let most = counts.values().map(|(_, count)| *count).max()?;
    let mtu = |seen: Seen| seen.mtu().unwrap_or_default();
    let pairs: IndexSet<String> = lost()
        .map(|path| {
            format!(
                "{} (MTU {}) to {} (MTU {})",
                path.from.name(),
                mtu(path.from),
                path.to.name(),
                mtu(path.to)
            )
        })
        .collect();
    Some(
        Finding::error(
            "mtu-mismatch",
            format!("small packets pass, but full-sized ones are lost from {}", text::list(pairs)),
        )
        .fix("give all hosts the same MTU, no larger than the network between them carries")
        .hosts(counts.iter().filter(|(_, (_, count))| *count == most).map(|(name, _)| *name)),
    )
}

fn untested(scope: &Scope, probed: &[Probed]) -> Vec<Finding> {
    let mut ports: IndexMap<&str, BTreeSet<Port>> = IndexMap::new();
    for (path, _) in probed.iter().filter(|(_, verdict)| *verdict == Verdict::Untested) {
        ports.entry(path.to.name()).or_default().insert(path.need.port);
    }
    let note = |what: String, host: &str| {
        Finding::note("probe-untested", format!("untested: {what}"))
            .fix("make sure that no firewall blocks it")
            .host(host)
    };
    let mut findings: Vec<Finding> = ports
        .iter()
        .map(|(host, ports)| {
            note(
                format!("{}, as the probe could not be run", text::list(ports.iter().map(Port::to_string))),
                host,
            )
        })
        .collect();
    for seen in scope.hosts().filter(|seen| seen.is_new && scope.spec.hosts.len() > 1) {
        findings.extend(needs::protocols(scope.spec, seen.host.roles).into_iter().map(|(number, name)| {
            note(format!("{name} (IP protocol {number}) between hosts, which no probe can send"), seen.name())
        }));
    }
    findings
}
