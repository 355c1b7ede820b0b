//! One page for the network team: what must exist before an install. From the files alone.

use std::net::IpAddr;

use indexmap::{IndexMap, IndexSet};

use super::bundle::{Order, downloads};
use crate::artifacts::{self, Digest};
use crate::checks::hosts::needs::{self, Callers};
use crate::phases::images::Images;
use crate::spec::{Arch, Chart, EndpointMode, EtcdMode, Host, MetalLb, Roles, ServiceLb, Spec};

/// Where upstream's sites send a client for the bytes themselves.
const REDIRECTS: [(&str, &str); 6] = [
    ("https://dl.k8s.io", "cdn.dl.k8s.io"),
    ("https://github.com", "*.githubusercontent.com"),
    ("https://registry.k8s.io", "*.registry.k8s.io, *.pkg.dev, *.amazonaws.com"),
    ("https://quay.io", "*.quay.io"),
    ("https://ghcr.io", "*.githubusercontent.com"),
    ("https://registry-1.docker.io", "*.docker.io, *.docker.com, *.r2.cloudflarestorage.com"),
];
/// A longer list of hosts is cut short, to keep to a page.
const MOST_ADDRESSES: usize = 24;

const CONTROL_PLANES: Roles = Roles { control_plane: true, worker: false, etcd: false };
const WORKERS: Roles = Roles { control_plane: false, worker: true, etcd: false };
const ETCD: Roles = Roles { control_plane: false, worker: false, etcd: true };

type Rows = Vec<Vec<String>>;

/// With a bundle, no site is needed.
pub fn network_request(spec: &Spec, has_bundle: bool) -> String {
    let sections = [
        ("Hosts", hosts(spec)),
        ("DNS records", dns_records(spec)),
        ("Addresses to reserve, outside DHCP", reserved(spec)),
        ("Load balancer", balancer(spec)),
        ("Ports to open", ports(spec)),
        ("Sites to allow", sites(spec, has_bundle)),
    ];
    let mut page = format!("Network request for Kubernetes cluster {}\n", spec.name);
    for (title, rows) in sections.iter().filter(|(_, rows)| !rows.is_empty()) {
        page += &format!("\n{title}\n");
        let width = |column: usize| {
            rows.iter().filter(|row| row.len() > column + 1).map(|row| row[column].len()).max().unwrap_or(0)
        };
        for row in rows {
            let cells = row.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column)));
            page += cells.collect::<String>().trim_end();
            page.push('\n');
        }
    }
    crate::text::safe(&page)
}

fn row<const N: usize>(cells: [&dyn std::fmt::Display; N]) -> Vec<String> {
    cells.map(ToString::to_string).into()
}

fn addresses<'a>(hosts: impl Iterator<Item = &'a Host>) -> String {
    let address =
        |host: &Host| host.access_ip.or(host.ip).map_or(host.access.address.clone(), |ip| ip.to_string());
    let all: Vec<String> = hosts.map(address).collect();
    match all.len().saturating_sub(MOST_ADDRESSES) {
        0 => all.join(", "),
        more => format!("{} and {more} more", all[..MOST_ADDRESSES].join(", ")),
    }
}

fn hosts(spec: &Spec) -> Rows {
    let workers = spec.nodes().filter(|host| !host.roles.control_plane);
    let etcd = spec.etcd_hosts().filter(|_| spec.etcd.mode == EtcdMode::Service);
    let groups = [
        ("control planes", addresses(spec.control_planes())),
        ("workers", addresses(workers)),
        ("etcd", addresses(etcd)),
    ];
    groups.iter().filter(|(_, list)| !list.is_empty()).map(|(role, list)| row([role, list])).collect()
}

fn dns_records(spec: &Spec) -> Rows {
    let endpoint = &spec.endpoint;
    let target = match (endpoint.address, endpoint.mode) {
        (Some(address), _) => address.to_string(),
        (None, EndpointMode::External) => "the load balancer's address".to_owned(),
        (None, _) => addresses(spec.control_planes().take(1)),
    };
    vec![match endpoint.name.as_ref().filter(|_| endpoint.mode != EndpointMode::Localhost) {
        Some(name) => row([name, &"A", &target]),
        None => row([&"None."]),
    }]
}

fn reserved(spec: &Spec) -> Rows {
    let vip = spec.endpoint.vip().map(|vip| row([&vip, &"API VIP, shared by the control planes"]));
    let pools = spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges);
    let pools = pools.map(|range| row([range, &"LoadBalancer addresses, shared by the nodes"]));
    let inner = [(spec.network.pods, "pod CIDR"), (spec.network.services, "Service CIDR")];
    let inner = inner.map(|(net, name)| row([&net, &format!("{name}: not routed; keep it unused")]));
    vip.into_iter().chain(pools).chain(inner).collect()
}

fn endpoint(spec: &Spec) -> Option<String> {
    spec.endpoint.address.as_ref().map(IpAddr::to_string).or(spec.endpoint.name.clone())
}

fn balancer(spec: &Spec) -> Rows {
    let front = endpoint(spec).filter(|_| spec.endpoint.mode == EndpointMode::External);
    let back = format!("to port {} of the control planes, as plain TCP", spec.control_plane.api_port);
    front.map(|front| row([&format!("{front}:{}", spec.endpoint.port), &back])).into_iter().collect()
}

fn ports(spec: &Spec) -> Rows {
    let etcd_hosts = if spec.etcd.mode == EtcdMode::Stacked { "control planes" } else { "etcd" };
    let ssh: IndexSet<u16> = spec.hosts.iter().map(|host| host.access.port.unwrap_or(22)).collect();
    let mut rows = vec![row([&"from", &"to", &"port", &"for"])];
    rows.extend(ssh.iter().map(|port| row([&"jump host", &"all hosts", &format!("{port}/tcp"), &"SSH"])));
    let front = endpoint(spec).filter(|_| spec.endpoint.mode != EndpointMode::Localhost);
    rows.push(match front {
        Some(front) => row([&"users, nodes", &front, &format!("{}/tcp", spec.endpoint.port), &"the API"]),
        None => {
            row([&"users", &"control planes", &format!("{}/tcp", spec.control_plane.api_port), &"the API"])
        }
    });
    let mut seen = IndexSet::new();
    for (to, roles) in [("nodes", WORKERS), ("control planes", CONTROL_PLANES), (etcd_hosts, ETCD)] {
        for need in needs::of(spec, roles) {
            let from = match need.callers {
                Callers::Nobody => continue,
                Callers::Nodes | Callers::Neighbours => "nodes",
                Callers::ControlPlanes | Callers::EtcdClients => "control planes",
                Callers::EtcdMembers => etcd_hosts,
            };
            let port = need.port.to_string();
            rows.extend(seen.insert(port.clone()).then(|| row([&from, &to, &port, &need.purpose])));
        }
        for (number, name) in needs::protocols(spec, roles) {
            let protocol = format!("protocol {number}");
            rows.extend(seen.insert(protocol.clone()).then(|| row([&to, &to, &protocol, &name])));
        }
    }
    let for_vip = spec
        .endpoint
        .kube_vip
        .bgp
        .iter()
        .flat_map(|bgp| &bgp.peers)
        .map(|peer| ("control planes", peer.address, 179));
    let for_pools =
        if let ServiceLb::MetalLb(MetalLb { peers, .. }) = &spec.service_lb { &peers[..] } else { &[] };
    let for_pools = for_pools.iter().map(|each| ("nodes", each.peer.address, each.port.unwrap_or(179)));
    rows.extend(
        for_vip
            .chain(for_pools)
            .map(|(from, router, port)| row([&from, &router, &format!("{port}/tcp"), &"BGP"])),
    );
    rows
}

fn sites(spec: &Spec, has_bundle: bool) -> Rows {
    if has_bundle {
        return vec![row([&"None: everything comes from a bundle."])];
    }
    let mut sites: IndexMap<(&str, String), &str> = IndexMap::new();
    for artifact in downloads(
        spec,
        &Order { architectures: vec![Arch::default()], static_containerd: false, upgrade_from: None },
    ) {
        sites.insert(("jump host", artifacts::site_of(&artifact.url)), "downloads");
        if let Digest::Published { url, .. } = &artifact.digest {
            sites.entry(("jump host", artifacts::site_of(url))).or_insert("checksums");
        }
    }
    for release in crate::addons::releases(spec) {
        let site = match &release.chart {
            Chart::Repository { url, .. } | Chart::Archive(url) => artifacts::site_of(url),
            Chart::Registry(name) => artifacts::site_of(&format!("https://{name}")),
            Chart::Local(_) => continue,
        };
        sites.entry(("jump host", site)).or_insert("charts");
    }
    let images = Images::sampled(spec, &artifacts::known_tags(&spec.version).0).for_node(true);
    for image in images {
        let first = image.origins(&spec.runtime).into_iter().next();
        sites.extend(
            first.map(|origin| (("nodes", artifacts::site(&origin.manifest(&image.reference))), "images")),
        );
    }
    let mut rows = vec![row([&"from", &"to", &"for"])];
    for ((from, site), purpose) in &sites {
        let redirects = REDIRECTS.iter().find(|(known, _)| known == site);
        rows.push(row([from, site, purpose]));
        rows.extend(redirects.map(|(_, hosts)| row([&"", &format!("  and {hosts}")])));
    }
    rows.push(row([&"nodes", &"their apt or dnf sources", &"OS packages"]));
    let proxy = &spec.supply.proxy;
    let proxies: IndexSet<String> =
        proxy.https.iter().chain(&proxy.http).map(|url| artifacts::site_of(url)).collect();
    rows.extend(proxies.iter().map(|proxy| row([&"all", proxy, &"the proxy to the above"])));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    #[test]
    fn the_page_follows_the_topology_and_holds_no_login() {
        let upstream = "loadbalancer_apiserver: {address: 192.0.2.100}\nkeelwright_endpoint_mode: haproxy\n\
            apiserver_loadbalancer_domain_name: api.example.com\nmetallb_enabled: true\n\
            kubernetes_loadbalancer_addresses: [192.0.2.200-192.0.2.209]";
        let mirrored = "loadbalancer_apiserver: {address: 192.0.2.100, port: 443}\n\
            keelwright_file_mirror: https://m.example/files\nkeelwright_registry_mirror: https://m.example:5443\n\
            keelwright_mirror_user: ops\nkeelwright_mirror_password: greengage\nhttps_proxy: http://ops:sloe-9@p.example:3128";
        let pages = [upstream, mirrored].map(|vars| network_request(&fixture_with(3, 2, vars), false));
        insta::with_settings!({ snapshot_path => "tests/snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!("network_request", pages.join("\n\n"));
        });
    }
}
