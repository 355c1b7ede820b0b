//! Which hosts `doctor` examines: those of the inventory's groups, or else all that the given ones lead to.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::facts::health::{Examination, Member, host_and_port, stored_members};
use crate::finding::Finding;
use crate::ops::Session;
use crate::ops::review::{self, review};
use crate::spec::{self, Access, Host, Roles, Spec};
use crate::ssh::Fault;

pub struct Given {
    pub spec: Spec,
    pub hosts: Vec<Host>,
    /// The hosts have no roles, so they are only a way in.
    pub is_open: bool,
    pub limit: Option<BTreeSet<String>>,
}

pub fn given(session: &Session) -> Result<Given, Vec<Finding>> {
    let mut reviewed = review(&session.workspace, &session.options);
    let is_open = reviewed.spec.as_ref().is_some_and(|spec| spec.hosts.is_empty());
    let loose =
        reviewed.inventory.as_ref().map(|inventory| inventory.group_hosts("ungrouped")).unwrap_or_default();
    if is_open && !loose.is_empty() {
        let workspace = session.workspace.with_group("kube_node", &loose);
        reviewed = review(&workspace, &crate::ops::Options { limit: None, ..session.options.clone() });
    }
    let mut errors: Vec<Finding> = reviewed.findings.into_iter().filter(Finding::is_error).collect();
    let Some(spec) = reviewed.spec.filter(|spec| !spec.hosts.is_empty()) else { return Err(errors) };
    errors.retain(review::is_about_access);
    if !errors.is_empty() {
        return Err(errors);
    }
    // Nothing can be said of a worker without the control planes and etcd.
    let is_wanted =
        |host: &&Host| reviewed.scope.contains(&host.name) || host.roles.control_plane || host.roles.etcd;
    let hosts = spec.hosts.iter().filter(is_wanted).cloned().collect();
    let limit = match &session.options.limit {
        Some(names) if is_open => Some(names.split([',', ':']).map(str::to_owned).collect()),
        Some(_) => Some(reviewed.scope),
        None => None,
    };
    Ok(Given { spec, hosts, is_open, limit })
}

/// A machine that a member knows of.
struct Lead {
    node_name: Option<String>,
    /// An IP address, or the name in a URL.
    address: String,
    roles: Roles,
    doubtful: bool,
}

/// A control plane leads to the Nodes; or with the API down, to etcd's members, and their databases to the rest.
pub async fn find_the_others(session: &Session, exam: &mut Examination) {
    const ROUNDS: usize = 4;
    let Some(first) = exam.members.iter().find(|member| member.health.is_ok()).cloned() else { return };
    for _ in 0..ROUNDS {
        let mut found: Vec<(Host, Lead)> = Vec::new();
        for lead in leads(session, exam).await {
            let is_lead = |member: &Member| {
                member.is_called(&lead.address) || lead.node_name.as_ref() == Some(&member.node_name)
            };
            let is_known = exam.members.iter().any(is_lead)
                || found.iter().any(|(_, known)| {
                    known.address == lead.address
                        || (lead.node_name.is_some() && known.node_name == lead.node_name)
                });
            if !is_known && let Some(host) = host_for(&first, &lead) {
                found.push((host, lead));
            }
        }
        if found.is_empty() {
            break;
        }
        let (mut hosts, leads): (Vec<Host>, Vec<Lead>) = found.into_iter().unzip();
        let mut unreachable = session.connect_to(&hosts).await;
        let mut by_address = Vec::new();
        for (host, lead) in hosts.iter_mut().zip(&leads) {
            if unreachable.get(&host.name).is_some_and(|error| error.fault == Fault::Unresolved)
                && host.access.address != lead.address
            {
                unreachable.remove(&host.name);
                host.access.address = lead.address.clone();
                by_address.push(host.clone());
            }
        }
        unreachable.extend(session.connect_to(&by_address).await);
        let members = session.visit(&hosts, unreachable).await;
        exam.members.extend(
            members.into_iter().zip(leads).map(|(member, lead)| Member { doubtful: lead.doubtful, ..member }),
        );
        match exam.objects.take() {
            Some(objects) => exam.set_objects(objects),
            None => session.read_objects(exam).await,
        }
    }
    name_by_node(exam);
}

async fn leads(session: &Session, exam: &Examination) -> Vec<Lead> {
    let (node, etcd) = (Roles { worker: true, ..Roles::default() }, Roles { etcd: true, ..Roles::default() });
    let mut leads: Vec<Lead> = Vec::new();
    for known in exam.nodes() {
        let (node_name, roles) =
            (Some(known.name().to_owned()), Roles { control_plane: known.is_control_plane(), ..node });
        let address = known.ip().map_or_else(|| known.name().to_owned(), |address| address.to_string());
        leads.push(Lead { node_name, address, roles, doubtful: false });
    }
    let mut urls: Vec<String> = Vec::new();
    for (_, health) in exam.hosts() {
        urls.extend(
            health
                .etcd
                .iter()
                .flat_map(|etcd| &etcd.members)
                .flat_map(|member| member.peer_urls.first().cloned()),
        );
        urls.extend(
            health
                .flags("kube-apiserver")
                .get("etcd-servers")
                .into_iter()
                .flat_map(|urls| urls.split(','))
                .map(str::to_owned),
        );
    }
    let mut addresses: Vec<String> = urls.iter().filter_map(|url| Some(host_and_port(url)?.0)).collect();
    // A control plane that has lost etcd's manifest still has its data.
    let with_data = exam.hosts().find(|(_, health)| health.etcd.is_some());
    let with_data = with_data.or_else(|| exam.hosts().find(|(_, health)| health.is_control_plane()));
    if let Some((host, health)) = with_data.filter(|_| exam.objects.is_none())
        && let Some(link) = session.link_to(exam, host)
    {
        let stored = stored_members(&link, health.etcd.as_ref()).await;
        let is_peer = |address: IpAddr| stored.contains(&(None, address));
        for (name, address) in &stored {
            let roles = Roles { etcd: is_peer(*address), control_plane: is_peer(*address), ..node };
            match name {
                Some(_) => leads.push(Lead {
                    node_name: name.clone(),
                    address: address.to_string(),
                    roles,
                    doubtful: !roles.etcd,
                }),
                None => addresses.push(address.to_string()),
            }
        }
    }
    leads.extend(addresses.into_iter().map(|address| Lead {
        node_name: None,
        address,
        roles: etcd,
        doubtful: false,
    }));
    leads.retain(|lead| {
        lead.address != "localhost"
            && !lead.address.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    });
    leads
}

/// It is reached as the first host is: with its login, and by its name if that one is, for the user's ssh
/// configuration and known hosts will then speak of names.
fn host_for(first: &Member, lead: &Lead) -> Option<Host> {
    let given = &first.host.access.address;
    let by_name =
        given.strip_prefix(&first.node_name).filter(|domain| domain.is_empty() || domain.starts_with('.'));
    let address = by_name
        .zip(lead.node_name.as_ref())
        .map_or_else(|| lead.address.clone(), |(domain, name)| format!("{name}{domain}"));
    let name = lead.node_name.clone().unwrap_or_else(|| lead.address.clone());
    // The cluster's words go to ssh.
    let is_plain = |word: &str| {
        spec::word(word).is_ok() && word.chars().all(|c| c.is_ascii_alphanumeric() || ".-:".contains(c))
    };
    let is_safe = [&address, &name, &lead.address].into_iter().all(|word| is_plain(word));
    is_safe.then(|| Host {
        name,
        node_name: lead.node_name.clone(),
        roles: lead.roles,
        ip: lead.address.parse().ok(),
        access: Access { address, is_local: false, ..first.host.access.clone() },
        ..Host::default()
    })
}

/// Findings name a host that was given by its address as the cluster does.
fn name_by_node(exam: &mut Examination) {
    let taken: BTreeSet<String> = exam.members.iter().map(|member| member.host.name.clone()).collect();
    for member in exam
        .members
        .iter_mut()
        .filter(|member| member.host.name.parse::<IpAddr>().is_ok() && !taken.contains(&member.node_name))
    {
        member.host.name = member.node_name.clone();
    }
}
