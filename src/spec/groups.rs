//! The groups that give hosts their roles, in each of their spellings.

use super::Roles;
use crate::hash::HashMap;
use crate::inventory::Inventory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    ControlPlane,
    Worker,
    Etcd,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::ControlPlane, Self::Worker, Self::Etcd];

    /// Today's name first, then Kubespray's older one and viya's.
    pub fn groups(self) -> &'static [&'static str] {
        match self {
            Self::ControlPlane => &["kube_control_plane", "kube-master", "k8s_control_plane"],
            Self::Worker => &["kube_node", "kube-node", "k8s_node"],
            Self::Etcd => &["etcd"],
        }
    }

    pub fn of_group(group: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.groups().contains(&group))
    }

    /// The group that this inventory uses for the role, or would use.
    pub fn group(self, inventory: &Inventory) -> &'static str {
        let groups = self.groups();
        let used = groups.iter().find(|group| inventory.has_group(group));
        let viya = groups.last().filter(|_| is_viya(inventory));
        used.or(viya).unwrap_or(&groups[0])
    }

    pub fn is_in(self, roles: Roles) -> bool {
        match self {
            Self::ControlPlane => roles.control_plane,
            Self::Worker => roles.worker,
            Self::Etcd => roles.etcd,
        }
    }
}

/// Whether the files are those of viya4-iac-k8s, whose names and habits differ from Kubespray's.
pub fn is_viya(inventory: &Inventory) -> bool {
    inventory.has_group("k8s_control_plane") || inventory.has_group("k8s_node")
}

/// The hosts of the cluster's groups in inventory order, with the roles that the groups give them.
pub struct Membership<'a> {
    pub hosts: Vec<(&'a str, Roles)>,
}

impl<'a> Membership<'a> {
    pub fn of(inventory: &'a Inventory) -> Self {
        let mut found: HashMap<&str, Roles> = HashMap::default();
        for role in Role::ALL {
            for host in role.groups().iter().flat_map(|group| inventory.group_hosts(group)) {
                let roles = found.entry(host).or_default();
                match role {
                    Role::ControlPlane => roles.control_plane = true,
                    Role::Worker => roles.worker = true,
                    Role::Etcd => roles.etcd = true,
                }
            }
        }
        Self { hosts: inventory.hosts().filter_map(|host| Some((host, *found.get(host)?))).collect() }
    }

    pub fn with(&self, role: Role) -> impl Iterator<Item = &'a str> {
        self.hosts.iter().filter(move |(_, roles)| role.is_in(*roles)).map(|(host, _)| *host)
    }
}

pub const BASTION: &str = "bastion";

/// Kubespray's way in: the host called `bastion`, or the first of the group of that name.
pub fn bastion(inventory: &Inventory) -> Option<&str> {
    inventory.has_host(BASTION).then_some(BASTION).or_else(|| inventory.group_hosts(BASTION).first().copied())
}
