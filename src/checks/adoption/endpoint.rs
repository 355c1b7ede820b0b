//! How nodes reach the API, and the names in its certificate.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::{Comparison, Member};
use crate::checks::cluster::endpoint_move::taken_balancer_ports;
use crate::checks::hosts::Scope;
use crate::facts::probe::Certificate;
use crate::render::api_server;
use crate::spec::{EndpointMode as Mode, setting};

pub fn compare(c: &mut Comparison) {
    let (endpoint, api_port) = (&c.spec.endpoint, c.spec.control_plane.api_port);
    let proxy_port = c.live.node_proxy().and_then(|url| url.rsplit(':').next()?.parse::<u16>().ok());
    let (mode, address, name, port) = running(c, proxy_port);
    // Its default goes by the number of control planes.
    let is_implied =
        matches!(mode, Mode::Direct | Mode::Localhost) && !c.spec.is_set(setting::KEELWRIGHT_ENDPOINT_MODE);
    if endpoint.mode != mode || is_implied {
        c.offer(setting::KEELWRIGHT_ENDPOINT_MODE, None, mode.word());
        if endpoint.mode == Mode::KubeVip && c.spec.is_set(setting::KUBE_VIP_CONTROLPLANE_ENABLED) {
            c.offer(setting::KUBE_VIP_CONTROLPLANE_ENABLED, None, false);
        }
        return;
    }
    // A name may stand for several load balancers.
    let is_known = endpoint.address == address
        || (mode == Mode::External && name.is_some() && endpoint.address.is_none());
    if let Some(address) = address.filter(|_| !is_known) {
        let row =
            if mode == Mode::KubeVip { setting::KUBE_VIP_ADDRESS } else { setting::LOADBALANCER_ADDRESS };
        return c.offer(row, None, address.to_string());
    }
    match name.filter(|_| mode != Mode::Localhost) {
        Some(name) if endpoint.name.as_ref() != Some(&name) => {
            c.offer(setting::APISERVER_LOADBALANCER_DOMAIN_NAME, None, name);
        }
        None if endpoint.name.is_some() => c.offer_to_unset(setting::APISERVER_LOADBALANCER_DOMAIN_NAME),
        _ => {}
    }
    if let Some(port) = port.filter(|port| *port != endpoint.port) {
        let row = if mode == Mode::Localhost {
            setting::LOADBALANCER_APISERVER_PORT
        } else {
            setting::LOADBALANCER_PORT
        };
        c.offer(row, None, port);
    }
    if proxy_port == Some(api_port) && endpoint.worker_proxy_port.is_none() {
        c.offer(setting::KEELWRIGHT_WORKER_API_PROXY, None, true);
    }
    proxies(c);
}

/// The mode, and the address, name and port where it has them.
fn running(c: &Comparison, proxy_port: Option<u16>) -> (Mode, Option<IpAddr>, Option<String>, Option<u16>) {
    let (planes, api_port) = (c.control_planes(), c.spec.control_plane.api_port);
    let Some((host, port)) = c.live.endpoint() else { return (Mode::Direct, None, None, None) };
    let name = Some(host).filter(|host| host.parse::<IpAddr>().is_err() && host != "localhost");
    // A control plane may resolve the name to itself.
    let witness = c.nodes().into_iter().min_by_key(|member| member.host.roles.control_plane);
    let addresses = witness.map(|member| member.setup.endpoint_addresses.clone()).unwrap_or_default();
    let is_own = |ip: &IpAddr| planes.iter().any(|plane| [plane.node.ip, plane.node.access_ip].contains(ip));
    if let Some(vip) = planes.iter().find_map(|plane| plane.setup.node.api_vip()) {
        let is_used = addresses.contains(&vip);
        (Mode::KubeVip, Some(vip), name.filter(|_| is_used), Some(if is_used { port } else { api_port }))
    } else if let Some(port) = proxy_port {
        (Mode::Localhost, None, None, Some(port).filter(|port| *port != api_port))
    } else if port == api_port && !addresses.is_empty() && addresses.iter().all(is_own) {
        (Mode::Direct, None, name, None)
    } else {
        let given = c.spec.endpoint.address.filter(|given| addresses.contains(given));
        (Mode::External, given.or(addresses.first().copied()), name, Some(port))
    }
}

fn proxies(c: &mut Comparison) {
    let scope = Scope::new(c.ours, None);
    for Member { name, host, setup, .. } in c.nodes() {
        let has_ours = !c.spec.endpoint.haproxy_ports(host.roles).is_empty();
        if let Some(manifest) = setup.node.proxy_files.first().filter(|_| has_ours) {
            let what = format!("HAProxy, as a service, replaces {} and has no health port", manifest.path);
            c.name_change([name], what);
        } else if let Some(seen) = scope.host(name) {
            c.findings.extend(taken_balancer_ports(&scope, seen).into_iter().map(|it| it.host(name)));
        }
    }
}

/// Clients may use any name that the certificate has.
pub fn compare_names(c: &mut Comparison) {
    let (spec, planes) = (c.spec, c.control_planes());
    let mut known = api_server::names(spec, &c.ours.layout);
    known.extend(["::1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(str::to_owned));
    known.insert(format!("kubernetes.default.svc.{}", spec.network.dns_domain));
    known.extend(spec.network.services.hosts().next().map(|ip| ip.to_string()));
    known.extend(planes.iter().flat_map(|plane| [plane.node.name.clone(), plane.node.ip.to_string()]));
    let certificates =
        planes.iter().filter_map(|plane| Certificate::from_pem(&plane.facts.kube.api_certificate_pem));
    let names: BTreeSet<String> = certificates.flat_map(|certificate| certificate.names).collect();
    let further = names.difference(&known).map(|name| name.as_str().into()).collect();
    c.offer_items(setting::SUPPLEMENTARY_ADDRESSES_IN_SSL_KEYS, None, further);
}
