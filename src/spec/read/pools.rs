//! Reads the service load balancer and its pools of addresses.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::Reader;
use crate::edit::Edit;
use crate::secret::Secret;
use crate::spec::kind::{self, Fault};
use crate::spec::{
    AddressRange, BgpPeer, Kind, KubeVipProvider, MetalLb, MetalLbPeer, Pool, ServiceLb, Setting, setting,
};

const ADDRESSES: &Setting = setting::KUBERNETES_LOADBALANCER_ADDRESSES;
const CONFIG: &Setting = setting::METALLB_CONFIG;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    address_pools: IndexMap<String, PoolConfig>,
    layer2: Option<Vec<String>>,
    layer3: Option<Layer3>,
}

#[derive(Deserialize)]
struct PoolConfig {
    ip_range: Value,
    auto_assign: Option<bool>,
    avoid_buggy_ips: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer3 {
    defaults: PeerDefaults,
    metallb_peers: IndexMap<String, PeerConfig>,
}

impl Layer3 {
    /// The peers that list the pool or list none. Empty stands for all, as it does to MetalLB.
    fn audience(&self, pool: &String) -> Vec<String> {
        let wants = |peer: &PeerConfig| peer.address_pool.is_empty() || peer.address_pool.contains(pool);
        if self.metallb_peers.values().all(wants) {
            return Vec::new();
        }
        self.metallb_peers.iter().filter(|(_, peer)| wants(peer)).map(|(name, _)| name.clone()).collect()
    }
}

#[derive(Default, Deserialize)]
struct PeerDefaults {
    peer_port: Option<u16>,
}

#[derive(Deserialize)]
struct PeerConfig {
    peer_address: String,
    peer_asn: u32,
    my_asn: u32,
    peer_port: Option<u16>,
    password: Option<Value>,
    multihop: Option<bool>,
    #[serde(default)]
    address_pool: Vec<String>,
    #[serde(default)]
    communities: Vec<Value>,
}

pub fn read(r: &mut Reader) -> ServiceLb {
    let metallb = r.flag(setting::METALLB_ENABLED);
    let provider = r.opt::<String>(setting::KUBERNETES_LOADBALANCER);
    if let Some(other) = provider.as_deref().filter(|provider| metallb && *provider != "metallb") {
        let why = format!("is on while kubernetes_loadbalancer is {other}");
        let finding = r.finding(setting::METALLB_ENABLED, "settings-contradict", why).fix("keep one of them");
        r.report(finding.edit(Edit::set(setting::METALLB_ENABLED, false)));
    }
    let kube_vip = match provider.as_deref() {
        Some("kube_vip") => true,
        Some("metallb") => false,
        None if metallb => false,
        None if r.spelling(ADDRESSES) == ADDRESSES.name && r.has(ADDRESSES) => true,
        _ => return ServiceLb::None,
    };
    if kube_vip {
        let provider_version = r.version(setting::KUBERNETES_KUBE_VIP_CLOUD_PROVIDER_VERSION);
        return ServiceLb::KubeVip(KubeVipProvider { version: provider_version, pools: kube_vip_pools(r) });
    }
    let config = r.shaped::<Config>(CONFIG).filter(|config| !config.address_pools.is_empty());
    let (pools, peers) = match config {
        Some(config) => from_config(r, config),
        None => from_list(r),
    };
    ServiceLb::MetalLb(MetalLb { version: r.version(setting::METALLB_VERSION), pools, peers })
}

fn pool(name: &str, ranges: Vec<AddressRange>) -> Pool {
    Pool {
        name: name.to_owned(),
        ranges,
        layer2: true,
        bgp: false,
        only_to: Vec::new(),
        auto_assign: true,
        avoid_buggy_ips: false,
    }
}

/// Items are `range-NAME: a-b,c-d`, `cidr-NAME: a/n`, or bare for `global`.
fn listed(r: &mut Reader) -> IndexMap<String, Vec<AddressRange>> {
    let mut pools: IndexMap<String, Vec<AddressRange>> = IndexMap::new();
    for item in r.list(ADDRESSES) {
        let scoped = item.strip_prefix("range-").or_else(|| item.strip_prefix("cidr-"));
        let (scope, text) = scoped.and_then(|rest| rest.split_once(':')).unwrap_or(("global", &item));
        let ranges = ranges(r, ADDRESSES, text.split(','));
        pools.entry(scope.trim().to_owned()).or_default().extend(ranges);
    }
    pools
}

fn kube_vip_pools(r: &mut Reader) -> Vec<Pool> {
    let mut pools: Vec<Pool> = listed(r).into_iter().map(|(scope, ranges)| pool(&scope, ranges)).collect();
    // The provider lets any `cidr-` key hide every `range-` key, so a mixture is given to it as ranges alone.
    let mixed =
        pools.iter().flat_map(|pool| &pool.ranges).any(|range| matches!(range, AddressRange::Span(..)));
    if mixed {
        for range in pools.iter_mut().flat_map(|pool| &mut pool.ranges) {
            *range = AddressRange::Span(range.first(), range.last());
        }
    }
    pools
}

fn from_list(r: &mut Reader) -> (Vec<Pool>, Vec<MetalLbPeer>) {
    let bgp = r.text(setting::METALLB_PROTOCOL) != "layer2";
    let ranges: Vec<AddressRange> = listed(r).into_values().flatten().collect();
    let pools = if ranges.is_empty() {
        Vec::new()
    } else {
        vec![Pool { layer2: !bgp, bgp, ..pool("primary", ranges) }]
    };
    let configs = if bgp {
        r.shaped::<Vec<PeerConfig>>(setting::METALLB_PEERS).unwrap_or_default()
    } else {
        Vec::new()
    };
    let numbered = configs.into_iter().zip(1..);
    (
        pools,
        numbered
            .filter_map(|(config, n)| peer(r, setting::METALLB_PEERS, format!("peer{n}"), config, None))
            .collect(),
    )
}

fn from_config(r: &mut Reader, config: Config) -> (Vec<Pool>, Vec<MetalLbPeer>) {
    let layer2 = config.layer2.unwrap_or_default();
    let layer3 = config.layer3.unwrap_or_default();
    let routed: Vec<&String> = layer3.metallb_peers.values().flat_map(|peer| &peer.address_pool).collect();
    for name in layer2.iter().chain(routed.iter().copied()) {
        if !config.address_pools.contains_key(name) {
            let why = format!("announces the pool {name:?}, which is not among its address_pools");
            r.refuse(CONFIG, "pool-unknown", why, "use the name of one of the pools");
        }
    }
    let mut pools = Vec::new();
    for (name, given) in &config.address_pools {
        let texts: Vec<String> = match Kind::List.accept(&given.ip_range) {
            Ok(list) => serde_json::from_value(list).unwrap_or_default(),
            Err(fault) => {
                r.refuse(CONFIG, fault.id, format!("has an ip_range that {}", fault.why), "list the ranges");
                continue;
            }
        };
        let bgp = routed.contains(&name) || !layer2.contains(name) && !layer3.metallb_peers.is_empty();
        pools.push(Pool {
            layer2: layer2.contains(name) || !bgp,
            bgp,
            only_to: if bgp { layer3.audience(name) } else { Vec::new() },
            auto_assign: given.auto_assign.unwrap_or(true),
            avoid_buggy_ips: given.avoid_buggy_ips.unwrap_or(false),
            ..pool(name, ranges(r, CONFIG, texts.iter().map(String::as_str)))
        });
    }
    let port = layer3.defaults.peer_port;
    let peers = layer3.metallb_peers.into_iter();
    (pools, peers.filter_map(|(name, config)| peer(r, CONFIG, name, config, port)).collect())
}

fn peer(
    r: &mut Reader,
    setting: &'static Setting,
    name: String,
    config: PeerConfig,
    port: Option<u16>,
) -> Option<MetalLbPeer> {
    if !config.communities.is_empty() {
        let why = format!("gives the peer {name:?} communities, but routes are announced without any");
        r.refuse(setting, "setting-unsupported", why, "remove them, and add a BGPAdvertisement of your own");
    }
    let password = config.password.as_ref().and_then(kind::scalar).map(Secret::new);
    let address = r.part(setting, Kind::Address, &config.peer_address)?.parse().ok()?;
    let peer =
        BgpPeer { address, asn: config.peer_asn, password, multihop: config.multihop.unwrap_or(false) };
    Some(MetalLbPeer { name, local_as: config.my_asn, port: config.peer_port.or(port), peer })
}

fn ranges<'t>(
    r: &mut Reader,
    setting: &'static Setting,
    texts: impl Iterator<Item = &'t str>,
) -> Vec<AddressRange> {
    let mut ranges = Vec::new();
    for text in texts.map(str::trim) {
        match AddressRange::parse(text) {
            Ok(range) => ranges.push(range),
            Err(fault) => r.refuse(
                setting,
                fault.id,
                format!("has {text:?}, which {}", fault.why),
                "write a CIDR, or two whole addresses as `first-last`",
            ),
        }
    }
    ranges
}

impl AddressRange {
    /// From a CIDR, `first-last` or one address.
    pub fn parse(text: &str) -> Result<Self, Fault> {
        if text.contains("::") {
            return Err(Fault::ipv6());
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (text.trim().parse::<ipnet::IpNet>(), kind::address(first), kind::address(last)) {
            (Ok(net), ..) => Ok(Self::Cidr(net.trunc())),
            (_, Ok(first), Ok(last)) => Ok(Self::Span(first, last)),
            _ => Err(Fault::invalid("is no range of addresses")),
        }
    }
}
