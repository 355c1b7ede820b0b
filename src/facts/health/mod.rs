//! A running kubeadm cluster as `doctor` sees it. Nothing here knows the inventory's settings, or needs the API.

mod certificates;
mod containerd;
mod etcd;
mod host;
mod kube_files;
mod logs;
pub mod objects;
mod probes;
mod sections;
mod snapshots;
mod system;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use certificates::{Certificate, Renewer};
pub use containerd::Containerd;
#[cfg(test)]
pub use etcd::EtcdStatus;
pub use etcd::{EtcdHealth, Syncs, stored_members};
pub use host::HostHealth;
pub use kube_files::{Kubeconfig, Manifest};
pub use logs::{Source, read_logs};
pub use objects::Objects;
pub use probes::{Attempt, Path, try_paths};
pub use snapshots::Snapshots;
pub use system::{Disk, Flags, Process, Unit, UnitState};

use crate::kube::Node;
use crate::spec::Host;
use crate::ssh;

/// The static pods of every control plane.
pub const COMPONENTS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

#[derive(Clone, Debug, Default)]
pub struct Examination {
    pub members: Vec<Member>,
    /// Absent if no API server could be asked.
    pub objects: Option<Objects>,
    /// The control plane that was ready and still gave no objects, and what it said.
    pub api_error: Option<(String, String)>,
    pub attempts: Vec<Attempt>,
    /// What each etcd member synced to disk during the examination.
    pub syncs: BTreeMap<String, Syncs>,
    /// By host.
    pub logs: BTreeMap<(String, Source), String>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub host: Host,
    pub health: Result<HostHealth, ssh::Error>,
    /// Its Node's name, and the address that its peers use, as far as they are known.
    pub node_name: String,
    pub address: Option<IpAddr>,
    /// Only etcd's database file names it, so it may have left.
    pub doubtful: bool,
}

impl Member {
    pub fn new(host: Host, health: Result<HostHealth, ssh::Error>) -> Self {
        let own = health.as_ref().ok();
        let node_name = own.and_then(HostHealth::node_name).or_else(|| host.node_name.clone());
        let configured = own.and_then(|own| {
            let advertised =
                own.flags("kube-apiserver").get("advertise-address").and_then(|ip| ip.parse().ok());
            advertised.or(own.configured_addresses().keys().next().copied())
        });
        Self {
            node_name: node_name.unwrap_or_else(|| host.name.clone()),
            address: host.access_ip.or(configured).or(host.ip).or(host.access.address.parse().ok()),
            doubtful: false,
            host,
            health,
        }
    }

    pub fn is_at(&self, address: IpAddr) -> bool {
        self.address == Some(address) || self.health.as_ref().is_ok_and(|health| health.has_address(address))
    }

    pub fn is_called(&self, name_or_address: &str) -> bool {
        let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
        match name_or_address.parse() {
            Ok(address) => self.is_at(address),
            Err(_) => [&self.node_name, &self.host.name]
                .into_iter()
                .any(|name| short(name) == short(name_or_address)),
        }
    }
}

impl Examination {
    /// The members that answered, and have joined.
    pub fn hosts(&self) -> impl Iterator<Item = (&str, &HostHealth)> + Clone {
        let answered = self
            .members
            .iter()
            .filter_map(|member| Some((member.host.name.as_str(), member.health.as_ref().ok()?)));
        answered.filter(|(_, health)| health.is_member())
    }

    pub fn member(&self, host: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.host.name == host)
    }

    pub fn nodes(&self) -> &[Node] {
        self.objects.as_ref().map_or(&[], |objects| &objects.nodes)
    }

    /// The name under which findings mention a node.
    pub fn host_of<'a>(&'a self, node_name: &'a str) -> &'a str {
        self.members
            .iter()
            .find(|member| member.node_name == node_name)
            .map_or(node_name, |member| &member.host.name)
    }

    /// The Node's own address and name outrank what was guessed without them.
    pub fn set_objects(&mut self, objects: Objects) {
        for member in &mut self.members {
            let by_name = objects.nodes.iter().find(|node| node.name() == member.node_name);
            let by_address = || {
                objects
                    .nodes
                    .iter()
                    .find(|node| member.health.is_err() && node.ip().is_some_and(|ip| member.is_at(ip)))
            };
            if let Some(node) = by_name.or_else(by_address) {
                member.node_name = node.name().to_owned();
                member.address = member.host.access_ip.or(node.ip()).or(member.address);
            }
        }
        self.objects = Some(objects);
    }

    pub fn health(&self, host: &str) -> Option<&HostHealth> {
        self.member(host)?.health.as_ref().ok()
    }

    /// Sorts the VIP's holder last and etcd's leader before it, so that each moves only once.
    pub fn seniority(&self, host: &str) -> (bool, bool) {
        let Some(health) = self.health(host) else { return (false, false) };
        let status = health.etcd.as_ref().and_then(|etcd| etcd.status.as_ref().ok());
        (
            self.vip().is_some_and(|vip| health.has_address(vip)),
            status.is_some_and(|status| status.leader == status.header.member_id),
        )
    }

    /// The address that keepalived or kube-vip moves between the control planes.
    pub fn vip(&self) -> Option<IpAddr> {
        self.hosts().filter(|(_, health)| health.is_control_plane()).find_map(|(_, health)| {
            let kube_vip =
                health.manifest("kube-vip").filter(|manifest| manifest.variable("cp_enable") == Some("true"));
            let given = kube_vip
                .and_then(|manifest| manifest.variable("address").or(manifest.variable("vip_address")));
            let runs_keepalived = health.manifest("keepalived").is_some()
                || health.units.iter().any(|(name, unit)| {
                    name.ends_with("keepalived") && (unit.enabled || unit.state == UnitState::Running)
                });
            given.and_then(|address| address.parse().ok()).or(health
                .vips
                .first()
                .copied()
                .filter(|_| runs_keepalived))
        })
    }
}

pub fn host_and_port(url: &str) -> Option<(String, u16)> {
    let url = url::Url::parse(url).ok()?;
    Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
}
