//! The certificates that the cluster needs, against those that its hosts hold.

use time::OffsetDateTime;

use super::members;
use crate::engine::Change;
use crate::facts::{HostFacts, Survey};
use crate::finding::Finding;
use crate::pki::{self, Flaw, Role, Wanted};
use crate::spec::Host;
use crate::text;

/// The certificates and keys that one host needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needed {
    pub ca_cert: bool,
    pub ca_key: bool,
    pub missing: Vec<Wanted>,
    pub flawed: Vec<(Wanted, Flaw)>,
}

impl Needed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn changes(&self) -> Vec<Change> {
        let ca = self.ca_cert.then(|| format!("write {}", pki::CA_CERT));
        let key = self.ca_key.then(|| format!("write {}", pki::CA_KEY));
        let path = |wanted: &Wanted| wanted.role.cert_path(&wanted.host);
        let missing = self.missing.iter().map(|wanted| format!("issue {}", path(wanted)));
        let flawed = self.flawed.iter().map(|(wanted, flaw)| format!("replace {}, as {flaw}", path(wanted)));
        ca.into_iter().chain(key).chain(missing).chain(flawed).map(Change::new).collect()
    }

    pub fn to_issue(&self) -> impl Iterator<Item = &Wanted> {
        self.missing.iter().chain(self.flawed.iter().map(|(wanted, _)| wanted))
    }
}

/// The cluster's CA certificate, or `None` if there is none yet. Once there are members, only they have a say.
pub fn authority(survey: &Survey) -> Result<Option<&str>, Finding> {
    let has_members = survey.spec.etcd_hosts().any(|host| members::holds_data(survey, &host.name));
    let holders: Vec<(&str, &str)> = survey
        .spec
        .etcd_hosts()
        .filter(|host| !has_members || members::holds_data(survey, &host.name))
        .filter_map(|host| {
            Some((&*host.name, &**survey.facts.get(&host.name)?.etcd_files.get(pki::CA_CERT)?))
        })
        .collect();
    let Some(&(first, ca)) = holders.first() else { return Ok(None) };
    let others: Vec<&str> = holders
        .iter()
        .filter(|(_, other)| !pki::same_certificates(ca, other))
        .map(|(host, _)| *host)
        .collect();
    if others.is_empty() {
        return Ok(Some(ca));
    }
    let message = format!("{} on {} differs from the one on {first}", pki::CA_CERT, text::list(&others));
    Err(Finding::error("etcd-ca-differs", message)
        .fix(format!("move {} away on the hosts whose CA is not this cluster's", pki::FOLDER))
        .host(first)
        .hosts(others))
}

pub fn required(survey: &Survey) -> Vec<Wanted> {
    pki::required(&survey.spec, |host| {
        let node = survey.layout.node(&host.name);
        let mut addresses: Vec<_> = node.into_iter().flat_map(|node| [node.access_ip, node.ip]).collect();
        addresses.dedup();
        addresses
    })
}

/// `wanted` are this host's own certificates.
pub fn needed(
    host: &Host,
    facts: &HostFacts,
    wanted: &[Wanted],
    ca: Option<&str>,
    now: OffsetDateTime,
) -> Needed {
    let files = &facts.etcd_files;
    let has_ca = files.get(pki::CA_CERT).zip(ca).is_some_and(|(held, ca)| pki::same_certificates(held, ca));
    let mut needed = Needed {
        ca_cert: !has_ca,
        // A running member without the key may be so on purpose.
        ca_key: wanted.iter().any(|wanted| wanted.role == Role::Member)
            && facts.kube.etcd_data.is_none()
            && !(has_ca && files.contains_key(pki::CA_KEY)),
        ..Needed::default()
    };
    for wanted in wanted {
        let has_key = files.contains_key(&wanted.role.key_path(&host.name));
        let held = files.get(&wanted.role.cert_path(&host.name)).filter(|_| has_key);
        match held.map(|cert| pki::flaw(wanted, cert, ca.unwrap_or_default(), now)) {
            None => needed.missing.push(wanted.clone()),
            Some(Some(flaw)) => needed.flawed.push((wanted.clone(), flaw)),
            Some(None) => {}
        }
    }
    needed
}

/// The CA, key and certificate as (from, to), for each program on the host that has paths of its own for them.
pub fn copies(survey: &Survey, host: &Host) -> Vec<(String, &'static str)> {
    // kubeadm's join brings the files that another's configuration names.
    let api_server = host.roles.control_plane && survey.live().is_none_or(|live| live.ours);
    let calico = host.is_node() && survey.spec.pod_network.uses_etcd();
    let sets = [
        (api_server, [pki::API_SERVER_CA, pki::API_SERVER_KEY, pki::API_SERVER_CERT]),
        (
            calico,
            ["/etc/calico/certs/ca_cert.crt", "/etc/calico/certs/key.pem", "/etc/calico/certs/cert.crt"],
        ),
    ];
    let from = [pki::CA_CERT.to_owned(), Role::Node.key_path(&host.name), Role::Node.cert_path(&host.name)];
    sets.into_iter()
        .filter(|(wanted, _)| *wanted)
        .flat_map(|(_, to)| from.clone().into_iter().zip(to))
        .collect()
}

/// Whether the API server's files are those of its host.
pub fn api_server_is_current(host: &Host, facts: &HostFacts) -> bool {
    let same = |from: &str, to: &str| facts.etcd_files.get(from) == facts.etcd_files.get(to);
    !host.roles.control_plane
        || (same(pki::CA_CERT, pki::API_SERVER_CA)
            && same(&Role::Node.cert_path(&host.name), pki::API_SERVER_CERT))
}
