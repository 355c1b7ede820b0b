//! The choices that a guided first install makes, for as long as the operator leaves them alone.

use std::collections::{HashMap, HashSet};

use ipnet::IpNet;

use super::{Document, Live};
use crate::edit::{Edit, Scope};
use crate::facts::Standing;
use crate::spec::groups::Membership;
use crate::spec::{Role, Roles, Setting, foreign, names, setting};

/// Pod and Service ranges: Kubespray's first, then others for sites that use those.
const RANGES: [(&str, &str); 5] = [
    ("10.233.64.0/18", "10.233.0.0/18"),
    ("10.244.0.0/16", "10.96.0.0/16"),
    ("172.29.0.0/16", "172.30.0.0/18"),
    ("192.168.128.0/18", "192.168.192.0/20"),
    ("100.72.0.0/16", "100.73.0.0/18"),
];

#[derive(Default)]
pub struct Proposal {
    /// The operator has given a host a role, so roles are theirs from now on.
    pub roles_chosen: bool,
    /// Every value that was ours. A setting with any other is the operator's.
    ours: HashMap<&'static Setting, HashSet<String>>,
}

pub fn overlap(a: &IpNet, b: &IpNet) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

impl Proposal {
    /// Three control planes where there are three machines; they run pods too unless two more can.
    pub fn roles(index: usize, hosts: usize) -> Roles {
        let control_plane = index < if hosts >= 3 { 3 } else { 1 };
        Roles { control_plane, etcd: control_plane, worker: !control_plane || hosts < 5 }
    }

    pub fn leave_alone(&mut self, setting: &'static Setting) {
        self.ours.remove(setting);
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
        let (pods, services) = ranges.find(|(a, b)| is_free(a) && is_free(b)).unwrap_or(RANGES[0]);
        // Nobody but the operator knows which address is spare, so several control planes start without a VIP.
        let mode = if members.with(Role::ControlPlane).count() > 1 { "localhost" } else { "direct" };
        let wanted = [
            (setting::KUBE_VERSION, None),
            (setting::KUBE_NETWORK_PLUGIN, None),
            (setting::KUBE_PODS_SUBNET, Some(pods)),
            (setting::KUBE_SERVICE_ADDRESSES, Some(services)),
            (setting::KUBE_PROXY_MODE, None),
            (setting::ETCD_DEPLOYMENT_TYPE, Some(if stacked { "kubeadm" } else { "host" })),
            (setting::KEELWRIGHT_ENDPOINT_MODE, Some(mode)),
        ];
        let mut edits = Vec::new();
        for (row, value) in wanted {
            let Some(field) = document.field(row, None) else { continue };
            let (value, ours) = (value.unwrap_or(field.setting.default), self.ours.entry(row).or_default());
            if field.value.as_ref().is_none_or(|now| now != value && ours.contains(now)) {
                ours.insert(value.to_owned());
                edits.push(field.set(value));
            }
        }
        if !document.inventory().is_defined(foreign::NODE_LOCAL_DNS.name) {
            edits.push(Edit::set(&foreign::NODE_LOCAL_DNS, false));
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
            if let Some(ip) = seen.ip.filter(|_| host.ip.is_none()) {
                let scope = Scope::Host(host.name.clone());
                edits.push(Edit::SetVar {
                    scope,
                    name: setting::IP.name.to_owned(),
                    value: ip.to_string().into(),
                });
            }
            let name = own_name(&seen.hostname);
            let fit = name != "localhost" && super::host_list::is_host_name(&name) && uses[&name] == 1;
            if numbered && fit && !document.inventory().has_host(&name) {
                renames.push(Edit::RenameHost { from: host.name.clone(), to: name });
            }
        }
        edits.extend(renames);
        edits
    }
}
