//! Reads what stands in front of the API servers.

use std::net::IpAddr;

use super::Reader;
use crate::edit::Edit;
use crate::secret::Secret;
use crate::spec::kind::truth;
use crate::spec::{Bgp, BgpPeer, ControlPlane, Endpoint, EndpointMode, Kind, KubeVip, ServiceLb};

const ADDRESS: &str = "loadbalancer_apiserver.address";
const PORT: &str = "loadbalancer_apiserver.port";
const NAME: &str = "apiserver_loadbalancer_domain_name";

/// Both run beside an API server, which listens on every address, so neither can have its port.
const HAPROXY_PORT: u16 = 8443;
const LOCAL_PROXY_PORT: u16 = 6445;

impl EndpointMode {
    pub const ALL: [Self; 5] = [Self::Direct, Self::Haproxy, Self::KubeVip, Self::External, Self::Localhost];
    /// As `keelwright_endpoint_mode` spells it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Haproxy => "haproxy",
            Self::KubeVip => "kube-vip",
            Self::External => "external",
            Self::Localhost => "localhost",
        }
    }
}

/// Names that the inventory gives the API, but that the mode does not use, go into `plane`'s certificate.
pub fn read(
    r: &mut Reader,
    control_planes: usize,
    plane: &mut ControlPlane,
    services: &ServiceLb,
) -> Endpoint {
    use EndpointMode::*;
    let chosen = r.text("keelwright_endpoint_mode");
    let chosen =
        [Direct, Haproxy, KubeVip, External, Localhost].into_iter().find(|mode| mode.word() == chosen);
    let mode = chosen.unwrap_or_else(|| implied_mode(r, control_planes));
    let mut name: Option<String> = None;
    let mut address = None;
    // Kubespray's default for the name is the address itself, and people copy that.
    let named = r.opt::<String>(NAME).filter(|name| name.parse::<IpAddr>().is_err() && name != "localhost");
    if mode == Localhost || (mode == Direct && chosen.is_none()) {
        plane.extra_sans.extend(named);
    } else {
        name = named;
    }
    match mode {
        KubeVip => address = r.opt("kube_vip_address").or_else(|| balancer_address(r)),
        Haproxy => address = balancer_address(r).or_else(|| r.opt("kube_vip_address")),
        External => match r.opt::<String>(ADDRESS) {
            Some(text) if text.contains(char::is_alphabetic) && !text.contains("::") => {
                let other = r.part(ADDRESS, Kind::DnsName, &text);
                if name.is_none() { name = other } else { plane.extra_sans.extend(other) }
            }
            _ => address = balancer_address(r),
        },
        Direct | Localhost => {}
    }
    let spare = |port| if plane.api_port == port { port + 1 } else { port };
    let port = match mode {
        Direct => plane.api_port,
        Haproxy => r.opt(PORT).unwrap_or(spare(HAPROXY_PORT)),
        KubeVip | External => r.opt(PORT).unwrap_or(plane.api_port),
        Localhost => {
            let port = r.opt("loadbalancer_apiserver_port").filter(|port| *port != plane.api_port);
            port.unwrap_or(spare(LOCAL_PROXY_PORT))
        }
    };
    Endpoint {
        mode,
        address,
        write_hosts_file: r.flag("keelwright_write_hosts_file") && name.is_some(),
        name,
        port,
        router_id: r.opt("keelwright_vrrp_router_id"),
        kube_vip: kube_vip(r, mode, services),
    }
}

fn implied_mode(r: &mut Reader, control_planes: usize) -> EndpointMode {
    let enabled = r.flag("kube_vip_enabled") && r.flag("kube_vip_controlplane_enabled");
    if enabled || (r.spelling("kube_vip_address") == "kubernetes_vip_ip" && r.has("kube_vip_address")) {
        EndpointMode::KubeVip
    } else if r.has(ADDRESS) || r.has(PORT) {
        EndpointMode::External
    } else if r.opt("loadbalancer_apiserver_localhost").unwrap_or(control_planes > 1) {
        EndpointMode::Localhost
    } else {
        EndpointMode::Direct
    }
}

fn balancer_address(r: &mut Reader) -> Option<IpAddr> {
    let text = r.opt::<String>(ADDRESS)?;
    r.part(ADDRESS, Kind::Address, &text)?.parse().ok()
}

fn kube_vip(r: &mut Reader, mode: EndpointMode, service_lb: &ServiceLb) -> KubeVip {
    let allocates = matches!(service_lb, ServiceLb::KubeVip { .. });
    let holds_vip = mode == EndpointMode::KubeVip;
    let services =
        allocates || ((holds_vip || r.flag("kube_vip_enabled")) && r.flag("kube_vip_services_enabled"));
    if allocates && r.opt("kube_vip_services_enabled") == Some(false) {
        let why = "is off, so nothing would announce the addresses that kube-vip's provider gives out";
        let finding = r.finding("kube_vip_services_enabled", "settings-contradict", why).fix("turn it on");
        r.report(finding.edit(Edit::set("kube_vip_services_enabled", true)));
    }
    let bgp = (holds_vip || services) && r.flag("kube_vip_bgp_enabled");
    if (holds_vip || services) && r.opt("kube_vip_arp_enabled") == Some(bgp) {
        let why = if bgp { "and kube_vip_bgp_enabled are both on" } else { "is off, and so is BGP" };
        let finding = r.finding("kube_vip_arp_enabled", "settings-contradict", why);
        r.report(finding.fix("turn on exactly one of them").edit(Edit::set("kube_vip_arp_enabled", !bgp)));
    }
    KubeVip {
        version: r.version("kube_vip_version"),
        image_repo: r.opt("kube_vip_image_repo"),
        bgp: bgp.then(|| Bgp { local_as: r.value("kube_vip_local_as"), peers: peers(r) }),
        services,
        services_interface: r.opt("kube_vip_services_interface"),
        balance: (holds_vip && r.flag("kube_vip_lb_enable")).then(|| r.text("kube_vip_lb_fwdmethod")),
    }
}

fn peers(r: &mut Reader) -> Vec<BgpPeer> {
    let mut peers = Vec::new();
    if let Some(address) = r.opt("kube_vip_bgp_peeraddress") {
        let password = r.secret("kube_vip_bgp_peerpass");
        if password.as_ref().is_some_and(|password| password.expose().contains([':', ','])) {
            let why = "holds a colon or a comma, which kube-vip takes for a separator";
            r.invalid("kube_vip_bgp_peerpass", why, "choose a password without them");
        }
        peers.push(BgpPeer { address, asn: r.value("kube_vip_bgp_peeras"), password, multihop: false });
    }
    for (index, item) in r.list("kube_vip_bgppeers").iter().enumerate() {
        match peer(item) {
            Some(peer) => peers.push(peer),
            None => r.invalid(
                "kube_vip_bgppeers",
                format!("has an item, number {}, that is no IPv4 peer", index + 1),
                "write `address:AS:password:multihop`, such as `192.0.2.1:65000::false`",
            ),
        }
    }
    peers
}

fn peer(item: &str) -> Option<BgpPeer> {
    let mut parts = item.split(':');
    let peer = BgpPeer {
        address: parts.next()?.parse().ok()?,
        asn: parts.next()?.parse().ok()?,
        password: parts.next().filter(|text| !text.is_empty()).map(Secret::new),
        multihop: parts.next().filter(|text| !text.is_empty()).map_or(Some(false), truth)?,
    };
    (parts.next().is_none() && !item.contains(',')).then_some(peer)
}
