//! Which certificates a cluster needs.

use std::net::IpAddr;

use crate::spec::{EtcdMode, Host, Spec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// etcd itself, towards clients and peers.
    Member,
    /// `etcdctl` on a member.
    Admin,
    /// An API server or a pod network, as etcd's client.
    Node,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Member => "member",
            Self::Admin => "admin",
            Self::Node => "node",
        }
    }

    /// The file name without its ending: `node-w1`.
    pub fn stem(self, host: &str) -> String {
        format!("{}-{}", self.name(), host.replace('/', "_"))
    }

    pub fn cert_path(self, host: &str) -> String {
        format!("{}/{}.pem", super::FOLDER, self.stem(host))
    }

    pub fn key_path(self, host: &str) -> String {
        format!("{}/{}-key.pem", super::FOLDER, self.stem(host))
    }
}

/// One certificate and its key, and the host that uses them.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub host: String,
    pub role: Role,
    /// Where others reach a member. Only its own, so that a new member changes no other's certificate.
    pub addresses: Vec<IpAddr>,
}

impl Wanted {
    pub(super) fn common_name(&self) -> String {
        // X.509 allows 64 characters.
        let short = match self.host.parse::<IpAddr>() {
            Ok(_) => &self.host,
            Err(_) => self.host.split('.').next().unwrap_or_default(),
        };
        format!("etcd-{}-{short}", self.role.name()).chars().take(64).collect()
    }
}

/// Every certificate of the whole cluster. It takes no selection of hosts on purpose: were one step to
/// choose whom to issue for and another whom to expect them on, the two could differ.
pub fn required(spec: &Spec, addresses: impl Fn(&Host) -> Vec<IpAddr>) -> Vec<Wanted> {
    if spec.etcd.mode != EtcdMode::Service {
        return Vec::new();
    }
    let network_uses_etcd = spec.pod_network.uses_etcd();
    let mut all = Vec::new();
    for host in &spec.hosts {
        let wanted = |role, addresses| Wanted { host: host.name.clone(), role, addresses };
        if host.roles.etcd {
            all.extend([wanted(Role::Member, addresses(host)), wanted(Role::Admin, Vec::new())]);
        }
        if host.roles.control_plane || (host.roles.worker && network_uses_etcd) {
            all.push(wanted(Role::Node, Vec::new()));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::{fixture, fixture_yaml};

    fn stems(etcd_hosts: &str, vars: &str) -> Vec<String> {
        let spec = fixture(&format!("{}etcd:\n  hosts: {etcd_hosts}\n", fixture_yaml(1, 2, vars)));
        required(&spec, |_| Vec::new()).iter().map(|wanted| wanted.role.stem(&wanted.host)).collect()
    }

    #[test]
    fn workers_need_a_certificate_only_where_the_pod_network_uses_etcd() {
        assert_eq!(stems("{w1: }", "calico_datastore: kdd"), ["node-cp1", "member-w1", "admin-w1"]);
        assert_eq!(
            stems("{w1: }", "calico_datastore: etcd"),
            ["node-cp1", "member-w1", "admin-w1", "node-w1", "node-w2"]
        );
    }

    #[test]
    fn stacked_etcd_is_kubeadms_to_certify() {
        assert_eq!(stems("{cp1: }", "a: b"), [""; 0]);
    }
}
