//! The workers that a join has no need to log in to, as the API tells all that it has to know of them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use super::Survey;
use crate::kube::{Node, UNVERIFIED};
use crate::spec::{Host, Spec};

pub fn is_only_a_worker(host: &Host) -> bool {
    host.roles.worker && !host.roles.control_plane && !host.roles.etcd
}

struct Nodes<'a> {
    by_name: HashMap<&'a str, &'a Node>,
    by_address: HashMap<IpAddr, &'a Node>,
}

impl<'a> Nodes<'a> {
    fn new(nodes: &'a [Node]) -> Self {
        Self {
            by_name: nodes.iter().map(|node| (node.name(), node)).collect(),
            by_address: nodes.iter().filter_map(|node| Some((node.ip()?, node))).collect(),
        }
    }

    /// As the layout finds it for a host without facts.
    fn of(&self, host: &Host) -> Option<&'a Node> {
        let by_address = [host.ip, host.access.address.parse().ok()].into_iter().flatten();
        let by_name = || self.by_name.get(host.node_name.as_deref().unwrap_or(&host.name));
        by_address.filter_map(|ip| self.by_address.get(&ip)).next().or_else(by_name).copied()
    }
}

/// `None` unless hosts in `scope` are to join, and all of them only as workers. `ssh_addresses` has what the hosts' SSH
/// addresses resolve to. A worker that is in any doubt is left out, so that it is checked as ever.
pub fn old_workers(
    spec: &Spec,
    scope: &BTreeSet<String>,
    nodes: &[Node],
    ssh_addresses: &HashMap<&str, Vec<IpAddr>>,
) -> Option<BTreeSet<String>> {
    // On another tool's cluster, a new worker is modelled on an old one.
    nodes.iter().find(|node| node.is_control_plane() && node.is_verified())?;
    let nodes = Nodes::new(nodes);
    let is_new = |host: &&Host| scope.contains(&host.name) && nodes.of(host).is_none();
    let first_new = spec.nodes().position(|host| is_new(&host))?;
    if !spec.nodes().filter(is_new).all(is_only_a_worker) {
        return None;
    }
    let reached_at = |host: &Host| ssh_addresses.get(host.name.as_str()).into_iter().flatten().copied();
    let of_new_hosts: HashSet<IpAddr> =
        spec.nodes().filter(is_new).flat_map(|host| reached_at(host).chain(host.ip)).collect();
    let mut claims: HashMap<&str, usize> = HashMap::new();
    spec.hosts
        .iter()
        .filter_map(|host| nodes.of(host))
        .for_each(|node| *claims.entry(node.name()).or_default() += 1);

    let is_beyond_doubt = |host: &Host, node: &Node| {
        let is_anothers = |ip: IpAddr| {
            of_new_hosts.contains(&ip) || nodes.by_address.get(&ip).is_some_and(|it| it.name() != node.name())
        };
        let works = node.is_ready() && node.is_verified() && !node.has_taint(UNVERIFIED);
        let is_as_listed = !node.is_control_plane()
            && host.ip.is_none_or(|ip| node.ip() == Some(ip))
            && host.node_name.as_ref().is_none_or(|name| name == node.name());
        works && is_as_listed && claims[node.name()] == 1 && !reached_at(host).any(is_anothers)
    };
    let mut old: Vec<(usize, &Host)> = spec.nodes().enumerate().collect();
    old.retain(|(_, host)| {
        is_only_a_worker(host) && nodes.of(host).is_some_and(|node| is_beyond_doubt(host, node))
    });
    // The ports between workers are probed from a neighbour.
    let neighbour = old.iter().map(|(at, _)| *at).min_by_key(|at| at.abs_diff(first_new));
    Some(
        old.into_iter().filter(|(at, _)| Some(*at) != neighbour).map(|(_, host)| host.name.clone()).collect(),
    )
}

impl Survey {
    /// Whether this is indeed a join of workers, and no host that answered could be taken for one of the `old` ones.
    pub fn can_do_without(&self, old: &BTreeSet<String>, scope: &BTreeSet<String>) -> bool {
        let Some(live) = self.live().filter(|live| live.ours && live.in_service()) else { return false };
        let others = || self.spec.hosts.iter().filter(|host| !old.contains(&host.name));
        let joining: Vec<&Host> =
            others().filter(|host| scope.contains(&host.name) && !self.belongs(host)).collect();
        if joining.is_empty()
            || !joining.iter().all(|host| is_only_a_worker(host))
            || self.endpoint_move().is_some()
        {
            return false;
        }
        let mut marks: HashSet<String> = HashSet::new();
        for host in others() {
            marks.extend(
                self.layout.node(&host.name).into_iter().flat_map(|it| [it.name.clone(), it.ip.to_string()]),
            );
        }
        for facts in joining.iter().filter_map(|host| self.facts.get(&host.name)) {
            marks.extend(
                [&facts.hostname, &facts.machine_id, &facts.product_uuid].map(|mark| mark.to_lowercase()),
            );
        }
        marks.remove("");
        let nodes = Nodes::new(&live.nodes);
        let is_distinct = |node: &Node| {
            let (info, ip) = (&node.status.node_info, node.ip().map(|ip| ip.to_string()).unwrap_or_default());
            [node.name(), &ip, &info.machine_id, &info.system_uuid]
                .iter()
                .all(|it| !marks.contains(&it.to_lowercase()))
        };
        let mut old = self.spec.hosts.iter().filter(|host| old.contains(&host.name));
        old.all(|host| nodes.of(host).is_some_and(is_distinct))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::World;

    const VIP: &str = "loadbalancer_apiserver: {address: 192.0.2.100}";

    fn spared(world: &World, resolved: &[(&str, &str)]) -> Option<String> {
        let resolved = resolved.iter().map(|(host, ip)| (*host, vec![ip.parse().unwrap()])).collect();
        let old = old_workers(&world.spec, &world.everyone(), &world.live.nodes, &resolved)?;
        Some(Vec::from_iter(old).join(" "))
    }

    #[test]
    fn only_a_join_of_workers_spares_the_old_ones_but_for_a_neighbour() {
        assert_eq!(spared(&World::growing(3, 5, VIP, &["w5"]), &[]).unwrap(), "w1 w2 w3");
        assert_eq!(spared(&World::growing(3, 5, VIP, &["w5", "cp3"]), &[]), None);
        assert_eq!(spared(&World::running(3, 5, VIP), &[]), None);
    }

    #[test]
    fn a_worker_in_any_doubt_is_logged_in_to() {
        let world = World::growing(3, 5, VIP, &["w5"]);
        for stale in ["192.0.2.22", "192.0.2.25", "192.0.2.11"] {
            assert_eq!(spared(&world, &[("w1", stale), ("w3", "198.51.100.3")]).unwrap(), "w2 w3");
        }
        let doubts: [fn(&mut World); 4] = [
            |world| world.live.nodes[3].status.conditions.clear(),
            |world| world.live.nodes[3].metadata.annotations.clear(),
            |world| world.spec.hosts[3].ip = "192.0.2.99".parse().ok(),
            |world| world.live.nodes[3].metadata.labels = world.live.nodes[0].metadata.labels.clone(),
        ];
        for doubt in doubts {
            let mut world = world.clone();
            doubt(&mut world);
            assert_eq!(spared(&world, &[]).unwrap(), "w2 w3");
        }
    }

    #[test]
    fn a_new_host_that_is_like_a_spared_one_calls_for_a_full_survey() {
        let mut world = World::growing(3, 3, VIP, &["w3"]);
        world.facts.remove("w1");
        let info = &mut world.live.nodes[3].status.node_info;
        (info.machine_id, info.system_uuid) = ("cloned".to_owned(), "ABCD".to_owned());
        let holds =
            |world: &World| world.survey().can_do_without(&["w1".to_owned()].into(), &world.everyone());
        assert!(holds(&world));
        let likenesses: [fn(&mut World); 4] = [
            |world| "cloned".clone_into(&mut world.host("w3").machine_id),
            |world| "abcd".clone_into(&mut world.host("w3").product_uuid),
            |world| "W1".clone_into(&mut world.host("w3").hostname),
            |world| world.spec.hosts[5].ip = world.spec.hosts[3].ip,
        ];
        for likeness in likenesses {
            let mut world = world.clone();
            likeness(&mut world);
            assert!(!holds(&world));
        }
    }
}
