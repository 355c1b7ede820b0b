//! The host table: its rows, their order, and where each host stands.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use super::{App, Cursor, Step, Tone};
use crate::edit::Edit;
use crate::facts::Standing;
use crate::finding::{Finding, Severity};
use crate::hash;
use crate::spec::groups::Membership;
use crate::spec::{Host, Role, Roles};

#[derive(Default)]
pub struct HostTable {
    pub cursor: Cursor,
    pub marked: BTreeSet<String>,
    pub filter: String,
    pub order: Order,
    /// Hosts added here and not yet seen, each with whether its name is only a number of ours.
    pub added: HashMap<String, bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    File,
    Name,
    Address,
    Role,
    State,
}

impl Order {
    pub fn next(self) -> Self {
        [Self::Name, Self::Address, Self::Role, Self::State, Self::File][self as usize]
    }
}

pub struct HostRow<'a> {
    pub name: &'a str,
    /// Absent for a host outside the cluster's groups.
    pub host: Option<&'a Host>,
    /// As the groups give them, which is what the keys change.
    pub roles: Roles,
}

impl HostRow<'_> {
    pub fn role_words(&self) -> [(bool, &'static str); 3] {
        [(self.roles.control_plane, "control"), (self.roles.etcd, "etcd"), (self.roles.worker, "worker")]
    }

    pub fn labels(&self, app: &App) -> String {
        let Some(host) = self.host else { return String::new() };
        let (labels, taints) = host.labels_and_taints(app.node_name(host).unwrap_or(self.name));
        let labels = labels.iter().map(|(key, value)| format!("{key}={value}"));
        labels
            .chain(taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// Shows edits that are still being written and checked.
fn foresee<'a>(rows: &mut Vec<HostRow<'a>>, edits: &'a [Edit]) {
    let give = |roles: &mut Roles, group: &str, has: bool| match Role::of_group(group) {
        Some(Role::ControlPlane) => roles.control_plane = has,
        Some(Role::Worker) => roles.worker = has,
        Some(Role::Etcd) => roles.etcd = has,
        None => {}
    };
    let mut by_host: hash::HashMap<&str, Vec<&Edit>> = hash::HashMap::default();
    for edit in edits {
        match edit {
            Edit::AddHost { name, groups, .. } => {
                let mut roles = Roles::default();
                groups.iter().for_each(|group| give(&mut roles, group, true));
                rows.push(HostRow { name, host: None, roles });
            }
            Edit::AddToGroup { host, .. }
            | Edit::RemoveFromGroup { host, .. }
            | Edit::RemoveHost { name: host }
            | Edit::RenameHost { from: host, .. } => by_host.entry(host).or_default().push(edit),
            _ => {}
        }
    }
    rows.retain_mut(|row| {
        for edit in by_host.get(row.name).into_iter().flatten() {
            match edit {
                Edit::AddToGroup { group, .. } => give(&mut row.roles, group, true),
                Edit::RemoveFromGroup { group, .. } => give(&mut row.roles, group, false),
                Edit::RenameHost { to, .. } => row.name = to,
                _ => return false,
            }
        }
        true
    });
}

/// The first few words of a finding, which state the fact.
fn gist(finding: &Finding) -> &str {
    let fact = finding.message.split([':', ';']).next().unwrap_or_default();
    let fact = fact.split(" (").next().unwrap_or_default();
    fact.trim_start_matches("the ").trim_start_matches("host ")
}

impl App {
    /// `None` until a host that goes by its own name has told it.
    pub fn node_name<'a>(&'a self, host: &'a Host) -> Option<&'a str> {
        host.node_name.as_deref().or_else(|| self.live.hosts.get(&host.name)?.node_name.as_deref())
    }

    pub fn finding_of(&self, host: &str) -> Option<&Finding> {
        self.blamed.get(host).map(|&index| &self.findings[index]).filter(|f| f.severity > Severity::Note)
    }

    pub fn host_rows(&self) -> Vec<HostRow<'_>> {
        let inventory = self.document.inventory();
        let hosts: hash::HashMap<&str, &Host> =
            self.document.spec().hosts.iter().map(|host| (&*host.name, host)).collect();
        let grouped: hash::HashMap<&str, Roles> = Membership::of(inventory).hosts.into_iter().collect();
        let row = |name| {
            let mut roles = grouped.get(name).copied().unwrap_or_default();
            roles.etcd |= roles.control_plane && !inventory.has_group("etcd");
            HostRow { name, host: hosts.get(name).copied(), roles }
        };
        let mut rows: Vec<HostRow> = inventory.hosts().map(row).collect();
        foresee(&mut rows, self.pending_edits());
        let filter = self.table.filter.to_lowercase();
        if !filter.is_empty() {
            rows.retain(|row| {
                let roles = row.role_words().map(|(has, word)| if has { word } else { "" }).join(" ");
                let address = row.host.map(|host| self.address_text(host)).unwrap_or_default();
                let text = [row.name, &address, &roles, &row.labels(self), self.standing(row.name).1]
                    .join(" ")
                    .to_lowercase();
                filter.split_whitespace().all(|word| text.contains(word))
            });
        }
        match self.table.order {
            Order::File => {}
            Order::Name => rows.sort_by_cached_key(|row| {
                let stem = row.name.trim_end_matches(|c: char| c.is_ascii_digit());
                (stem, row.name.len(), row.name)
            }),
            Order::Address => rows.sort_by_cached_key(|row| row.host.and_then(|host| self.address_of(host))),
            Order::Role => rows.sort_by_key(|row| row.role_words().map(|(has, _)| !has)),
            Order::State => rows.sort_by_cached_key(|row| std::cmp::Reverse(self.standing(row.name))),
        }
        rows
    }

    /// The marked hosts, or else the one under the cursor.
    pub fn chosen_hosts(&self) -> Vec<String> {
        if self.table.marked.is_empty() {
            return self
                .table
                .cursor
                .of(&self.host_rows())
                .map(|row| row.name.to_owned())
                .into_iter()
                .collect();
        }
        self.document
            .inventory()
            .hosts()
            .filter(|host| self.table.marked.contains(*host))
            .map(str::to_owned)
            .collect()
    }

    pub fn standing(&self, host: &str) -> (Tone, &str) {
        let seen = self.connection(host);
        match self.finding_of(host).filter(|_| seen.0 != Tone::Busy) {
            Some(finding) if finding.is_error() && seen.1 != "NotReady" => (Tone::Error, gist(finding)),
            Some(_) if seen.0 < Tone::Warning => (Tone::Warning, seen.1),
            _ => seen,
        }
    }

    /// As [`Self::standing`], but for the faults of the machine itself.
    pub fn connection(&self, host: &str) -> (Tone, &str) {
        let refusal = self.finding_of(host).filter(|finding| Step::of(finding) == Step::Access);
        let answered = self.survey.hosts.get(host).map(|steps| steps.status().is_final());
        match self.live.hosts.get(host).map(|seen| (seen.standing, &seen.node)) {
            None | Some((Standing::Unreachable, _)) if self.is_surveying() && answered == Some(false) => {
                (Tone::Busy, "checking")
            }
            None if self.is_surveying() && answered.is_some() => (Tone::Busy, "answered"),
            None => (Tone::Unknown, "not connected"),
            Some((Standing::Unreachable, _)) => match refusal {
                Some(finding) => (Tone::Error, gist(finding)),
                None if self.has_changed(Step::Access, Some(host)) => (Tone::Unknown, "not tried again"),
                None => (Tone::Error, "unreachable"),
            },
            Some((Standing::Member, Some(node))) if node.ready => (Tone::Good, "Ready"),
            Some((Standing::Member, Some(_))) => (Tone::Error, "NotReady"),
            Some((Standing::Member, None)) => (Tone::Warning, "member, API down"),
            Some((Standing::HalfMade, _)) => (Tone::Warning, "half installed"),
            Some((Standing::Wiped, _)) => (Tone::Warning, "wiped"),
            Some((Standing::Foreign, _)) => (Tone::Error, "in another cluster"),
            Some((Standing::Bare, _)) => match self.live.hosts[host].etcd_healthy {
                Some(true) => (Tone::Good, "etcd healthy"),
                Some(false) => (Tone::Error, "etcd down"),
                None if self.live.cluster.is_some() => (Tone::Note, "new"),
                None => (Tone::Good, "reachable"),
            },
        }
    }

    /// The address on the cluster's network, as far as it is known.
    pub fn address_of(&self, host: &Host) -> Option<IpAddr> {
        let seen = || self.live.hosts.get(&host.name)?.ip;
        host.ip.or_else(seen).or_else(|| host.access.address.parse().ok())
    }

    pub fn address_text(&self, host: &Host) -> String {
        self.address_of(host).map_or_else(|| host.access.address.clone(), |address| address.to_string())
    }

    /// A /24 stands in for the subnet of a host that has not told its own.
    pub fn node_subnets(&self) -> Vec<IpNet> {
        let subnet = |host: &Host| {
            let seen = self.live.hosts.get(&host.name).and_then(|seen| seen.subnet);
            seen.or_else(|| IpNet::new(self.address_of(host)?, 24).ok()).map(|net| net.trunc())
        };
        let subnets: hash::IndexSet<IpNet> = self.document.spec().hosts.iter().filter_map(subnet).collect();
        subnets.into_iter().collect()
    }
}
