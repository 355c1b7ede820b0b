//! Reads what stands in front of the API servers.

use std::net::IpAddr;

use super::{Reader, flags};
use crate::edit::Edit;
use crate::secret::Secret;
use crate::spec::kind::truth;
use crate::spec::{
    Bgp, BgpPeer, ControlPlane, Endpoint, EndpointMode, Kind, KubeVip, ServiceLb, Setting, setting,
};

const ADDRESS: &Setting = setting::LOADBALANCER_ADDRESS;
const PORT: &Setting = setting::LOADBALANCER_PORT;
const NAME: &Setting = setting::APISERVER_LOADBALANCER_DOMAIN_NAME;

/// Both run beside an API server, which listens on every address, so neither can have its port.
const HAPROXY_PORT: u16 = 8443;
const LOCAL_PROXY_PORT: u16 = 6445;

impl EndpointMode {
    pub const ALL: [Self; 5] = [Self::Direct, Self::Haproxy, Self::KubeVip, Self::External, Self::Localhost];
    /// Whether the control planes themselves hold the endpoint's address.
    pub fn has_vip(self) -> bool {
        matches!(self, Self::Haproxy | Self::KubeVip)
    }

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
    let chosen = r.text(setting::KEELWRIGHT_ENDPOINT_MODE);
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
        KubeVip => address = r.opt(setting::KUBE_VIP_ADDRESS).or_else(|| balancer_address(r)),
        Haproxy => address = balancer_address(r).or_else(|| r.opt(setting::KUBE_VIP_ADDRESS)),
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
            let port = r.opt(setting::LOADBALANCER_APISERVER_PORT).filter(|port| *port != plane.api_port);
            port.unwrap_or(spare(LOCAL_PROXY_PORT))
        }
    };
    Endpoint {
        mode,
        address,
        write_hosts_file: r.flag(setting::KEELWRIGHT_WRITE_HOSTS_FILE) && name.is_some(),
        name,
        port,
        router_id: r.opt(setting::KEELWRIGHT_VRRP_ROUTER_ID),
        worker_proxy_port: r.flag(setting::KEELWRIGHT_WORKER_API_PROXY).then_some(plane.api_port),
        second: None,
        kube_vip: kube_vip(r, mode, services),
        kube_vip_for_api: r.without_trace(|r| kube_vip(r, KubeVip, services)),
    }
}

fn implied_mode(r: &mut Reader, control_planes: usize) -> EndpointMode {
    let enabled = r.flag(setting::KUBE_VIP_ENABLED) && r.flag(setting::KUBE_VIP_CONTROLPLANE_ENABLED);
    if enabled
        || (r.spelling(setting::KUBE_VIP_ADDRESS) == "kubernetes_vip_ip" && r.has(setting::KUBE_VIP_ADDRESS))
    {
        EndpointMode::KubeVip
    } else if r.has(ADDRESS) || r.has(PORT) {
        EndpointMode::External
    } else if r.opt(setting::LOADBALANCER_APISERVER_LOCALHOST).unwrap_or(control_planes > 1) {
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
    let allocates = matches!(service_lb, ServiceLb::KubeVip(_));
    let holds_vip = mode == EndpointMode::KubeVip;
    let services = allocates
        || ((holds_vip || r.flag(setting::KUBE_VIP_ENABLED)) && r.flag(setting::KUBE_VIP_SERVICES_ENABLED));
    if allocates && r.opt(setting::KUBE_VIP_SERVICES_ENABLED) == Some(false) {
        let why = "is off, so nothing would announce the addresses that kube-vip's provider gives out";
        let finding =
            r.finding(setting::KUBE_VIP_SERVICES_ENABLED, "settings-contradict", why).fix("turn it on");
        r.report(finding.edit(Edit::set(setting::KUBE_VIP_SERVICES_ENABLED, true)));
    }
    let bgp = (holds_vip || services) && r.flag(setting::KUBE_VIP_BGP_ENABLED);
    if (holds_vip || services) && r.opt(setting::KUBE_VIP_ARP_ENABLED) == Some(bgp) {
        let why = if bgp { "and kube_vip_bgp_enabled are both on" } else { "is off, and so is BGP" };
        let finding = r.finding(setting::KUBE_VIP_ARP_ENABLED, "settings-contradict", why);
        r.report(
            finding.fix("turn on exactly one of them").edit(Edit::set(setting::KUBE_VIP_ARP_ENABLED, !bgp)),
        );
    }
    KubeVip {
        version: r.version(setting::KUBE_VIP_VERSION),
        image_repo: r.opt(setting::KUBE_VIP_IMAGE_REPO),
        bgp: bgp.then(|| Bgp { local_as: r.value(setting::KUBE_VIP_LOCAL_AS), peers: peers(r) }),
        services,
        services_interface: r.opt(setting::KUBE_VIP_SERVICES_INTERFACE),
        balance: (holds_vip && r.flag(setting::KUBE_VIP_LB_ENABLE))
            .then(|| r.text(setting::KUBE_VIP_LB_FWDMETHOD)),
        environment: flags::from_map(r, setting::KEELWRIGHT_KUBE_VIP_ENV),
    }
}

fn peers(r: &mut Reader) -> Vec<BgpPeer> {
    let mut peers = Vec::new();
    if let Some(address) = r.opt(setting::KUBE_VIP_BGP_PEERADDRESS) {
        let password = r.secret(setting::KUBE_VIP_BGP_PEERPASS);
        if password.as_ref().is_some_and(|password| password.expose().contains([':', ','])) {
            let why = "holds a colon or a comma, which kube-vip takes for a separator";
            r.invalid(setting::KUBE_VIP_BGP_PEERPASS, why, "choose a password without them");
        }
        peers.push(BgpPeer {
            address,
            asn: r.value(setting::KUBE_VIP_BGP_PEERAS),
            password,
            multihop: false,
        });
    }
    for (index, item) in r.list(setting::KUBE_VIP_BGPPEERS).iter().enumerate() {
        match peer(item) {
            Some(peer) => peers.push(peer),
            None => r.invalid(
                setting::KUBE_VIP_BGPPEERS,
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
