//! The choices that a guided first install makes, for as long as the operator leaves them alone.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::{Document, Live};
use crate::edit::{Edit, Scope};
use crate::facts::{Standing, Survey};
use crate::spec::groups::Membership;
use crate::spec::{Role, Roles, Setting, names, setting};

/// Pod and Service ranges: Kubespray's first, then others for sites that use those.
const RANGES: [(&str, &str); 5] = [
    ("10.233.64.0/18", "10.233.0.0/18"),
    ("10.244.0.0/16", "10.96.0.0/16"),
    ("172.29.0.0/16", "172.30.0.0/18"),
    ("192.168.128.0/18", "192.168.192.0/20"),
    ("100.72.0.0/16", "100.73.0.0/18"),
];

/// How many addresses are tried for a VIP.
const VIP_CANDIDATES: usize = 8;

#[derive(Default)]
pub struct Proposal {
    /// The operator has given a host a role, so roles are theirs from now on.
    pub roles_chosen: bool,
    /// The address that was found free.
    vip: Option<IpAddr>,
    /// Every value that was ours. A setting with any other is the operator's.
    ours: HashMap<&'static Setting, HashSet<String>>,
    /// Settings that the operator has set or cleared in a form.
    decided: HashSet<&'static Setting>,
}

pub fn overlap(a: &IpNet, b: &IpNet) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

/// Addresses that could be the VIP, the nearest to the control planes first: those are likeliest to be outside
/// DHCP too. None unless there are several control planes, on one subnet, and no cluster or VIP yet.
pub fn vip_candidates(survey: &Survey) -> Vec<IpAddr> {
    let (spec, nodes) = (&survey.spec, &survey.layout.nodes);
    let planes: Vec<_> = nodes.iter().filter(|node| node.roles.control_plane).collect();
    let subnet = planes.first().and_then(|first| first.subnet).map(|subnet| subnet.trunc());
    let is_shared =
        |subnet: &IpNet| planes.iter().all(|node| node.subnet.map(|own| own.trunc()) == Some(*subnet));
    let is_wanted = planes.len() > 1 && survey.live().is_none() && spec.endpoint.address.is_none();
    let lowest = planes.iter().map(|node| node.ip).min();
    let (Some(IpNet::V4(subnet)), Some(IpAddr::V4(lowest))) =
        (subnet.filter(is_shared).filter(|_| is_wanted), lowest)
    else {
        return Vec::new();
    };
    // Routers like both ends of a subnet.
    let inner =
        u32::from(subnet.network()).saturating_add(4)..u32::from(subnet.broadcast()).saturating_sub(3);
    let (lowest, reach) = (u32::from(lowest), 1024);
    let nearby = (lowest.saturating_sub(VIP_CANDIDATES as u32 / 2)..lowest)
        .rev()
        .chain(lowest..lowest.saturating_add(reach));
    let is_unclaimed = |address: &IpAddr| {
        !survey.facts.values().any(|facts| facts.has_address(*address))
            && !nodes.iter().any(|node| node.ip == *address)
            && !spec
                .service_lb
                .pools()
                .iter()
                .flat_map(|pool| &pool.ranges)
                .any(|range| range.contains(*address))
    };
    let addresses =
        nearby.filter(|number| inner.contains(number)).map(|number| IpAddr::from(Ipv4Addr::from(number)));
    addresses.filter(is_unclaimed).take(VIP_CANDIDATES).collect()
}

impl Proposal {
    /// Three control planes where there are three machines; they run pods too unless two more can.
    pub fn roles(index: usize, hosts: usize) -> Roles {
        let control_plane = index < if hosts >= 3 { 3 } else { 1 };
        Roles { control_plane, etcd: control_plane, worker: !control_plane || hosts < 5 }
    }

    pub fn leave_alone(&mut self, setting: &'static Setting) {
        self.ours.remove(setting);
        self.decided.insert(setting);
    }

    pub fn is_ours(&self, setting: &'static Setting, value: &str) -> bool {
        self.ours.get(setting).is_some_and(|ours| ours.contains(value))
    }

    /// The edit that gives a setting this value, or none, unless it is the operator's.
    fn propose(&mut self, document: &Document, setting: &'static Setting, value: &str) -> Option<Edit> {
        let field = document.field(setting, None).filter(|_| !self.decided.contains(setting))?;
        let is_open = field.value.as_ref().is_none_or(|now| self.is_ours(setting, now));
        if !is_open || field.value.as_deref().unwrap_or_default() == value {
            return None;
        }
        self.ours.entry(setting).or_default().insert(value.to_owned());
        field.parse(value).ok()
    }

    pub fn settings(&mut self, document: &Document, live: &Live, subnets: &[IpNet]) -> Vec<Edit> {
        let members = Membership::of(document.inventory());
        let stacked = members.with(Role::ControlPlane).eq(members.with(Role::Etcd));
        let seen = live.hosts.values().flat_map(|seen| &seen.addresses).map(|(_, net)| net);
        let taken: Vec<&IpNet> = seen.chain(subnets).collect();
        let is_free =
            |range: &str| range.parse().is_ok_and(|range| !taken.iter().any(|net| overlap(net, &range)));
        let current = document.spec().network.pods.to_string();
        let mut ranges = RANGES.into_iter().filter(|(pods, _)| *pods == current).chain(RANGES);
        let (pods, paired) = ranges.find(|(a, b)| is_free(a) && is_free(b)).unwrap_or(RANGES[0]);
        // Editing the pod CIDR moves the Services' only if it must.
        let network = &document.spec().network;
        let kept = network.services.to_string();
        let can_stay = self.decided.contains(setting::KUBE_PODS_SUBNET)
            && is_free(&kept)
            && !overlap(&network.pods, &network.services);
        let services = if can_stay { &kept } else { paired };
        self.vip = self.vip.or(live.free_address);
        let mode = match (members.with(Role::ControlPlane).count(), self.vip) {
            (..=1, _) => "direct",
            (_, Some(_)) => "haproxy",
            (_, None) => "localhost",
        };
        let wanted = [
            (setting::KUBE_VERSION, None),
            // Otherwise a name given to the cluster would become its domain.
            (setting::DNS_DOMAIN, Some("cluster.local")),
            (setting::KUBE_ENCRYPT_SECRET_DATA, Some("true")),
            (setting::KUBERNETES_AUDIT, Some("true")),
            (setting::AUTO_RENEW_CERTIFICATES, Some("true")),
            (setting::KUBE_NETWORK_PLUGIN, None),
            (setting::KUBE_PODS_SUBNET, Some(pods)),
            (setting::KUBE_SERVICE_ADDRESSES, Some(services)),
            (setting::KUBE_PROXY_MODE, None),
            (setting::ETCD_DEPLOYMENT_TYPE, Some(if stacked { "kubeadm" } else { "host" })),
            (setting::KEELWRIGHT_ENDPOINT_MODE, Some(mode)),
        ];
        let mut edits = Vec::new();
        for (row, value) in wanted {
            edits.extend(self.propose(document, row, value.unwrap_or(row.default)));
        }
        let mode_is_ours = edits.iter().any(|edit| matches!(edit, Edit::SetVar { name, .. } if name == setting::KEELWRIGHT_ENDPOINT_MODE.name));
        let has_vip = match mode_is_ours {
            true => mode == "haproxy",
            false => document.spec().endpoint.mode.has_vip(),
        };
        let vip = self.vip.filter(|_| has_vip && !document.spec().is_set(setting::KUBE_VIP_ADDRESS));
        edits.extend(self.propose(
            document,
            setting::LOADBALANCER_ADDRESS,
            &vip.map(|vip| vip.to_string()).unwrap_or_default(),
        ));
        if !document.inventory().is_defined(setting::ENABLE_NODELOCALDNS.name) {
            edits.push(Edit::set(setting::ENABLE_NODELOCALDNS, false));
        }
        edits
    }
}

impl Live {
    /// Fills in the addresses of hosts that the wizard added, and the names of those that it numbered.
    pub fn fill_in(&self, document: &Document, added: &HashMap<String, bool>) -> Vec<Edit> {
        // Kept apart, as a run of edits to different hosts is carried out in one pass.
        let (mut edits, mut renames) = (Vec::new(), Vec::new());
        let own_name = |hostname: &str| names::to_dns(hostname.split('.').next().unwrap_or_default());
        let mut uses: HashMap<String, usize> = HashMap::new();
        self.hosts.values().for_each(|seen| *uses.entry(own_name(&seen.hostname)).or_default() += 1);
        for host in &document.spec().hosts {
            let seen = self.hosts.get(&host.name).filter(|seen| seen.standing == Standing::Bare);
            let Some((seen, &numbered)) = seen.zip(added.get(&host.name)) else { continue };
            // A host that is named by its address needs no `ip`.
            if let Some(ip) = seen.ip.filter(|ip| host.ip.is_none() && ip.to_string() != host.name) {
                let scope = Scope::Host(host.name.clone());
                edits.push(Edit::SetVar {
                    scope,
                    name: setting::IP.name.to_owned(),
                    value: ip.to_string().into(),
                });
            }
            let name = own_name(&seen.hostname);
            let fit = name != "localhost" && super::address::is_host_name(&name) && uses[&name] == 1;
            if numbered && fit && !document.inventory().has_host(&name) {
                renames.push(Edit::RenameHost { from: host.name.clone(), to: name });
            }
        }
        edits.extend(renames);
        edits
    }
}
