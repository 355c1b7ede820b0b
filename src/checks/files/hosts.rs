//! Hosts' names and addresses: each usable, and no two the same.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::net::IpAddr;

use super::{Files, ranges};
use crate::edit::{Edit, Scope};
use crate::finding::Finding;
use crate::hash::{HashMap, HashSet};
use crate::spec::{self, EtcdMode, Host, Setting, names, setting};

/// A node's name is also the value of its `kubernetes.io/hostname` label.
const LONGEST_NODE_NAME: usize = 63;

pub fn check(files: &mut Files, false_hosts: &HashSet<&str>) {
    let hosts: Vec<&Host> =
        files.spec.hosts.iter().filter(|host| !false_hosts.contains(host.name.as_str())).collect();
    let mut taken: HashSet<String> = HashSet::default();
    for host in &hosts {
        if !unsafe_name(files, host) {
            node_name(files, host, &mut taken);
            ssh_address(files, host);
        }
        for (setting, address) in [(setting::IP, host.ip), (setting::ACCESS_IP, host.access_ip)] {
            if let Some(address) = address.filter(|address| ranges::is_reserved(*address)) {
                let message = format!("{setting} is {address}, which other hosts cannot reach");
                let finding =
                    Finding::error("address-unusable", message).fix("use the host's address on the network");
                files.blame_host(finding, host, setting);
                break;
            }
        }
    }
    if let Some(name) = spec::groups::bastion(files.inventory)
        && let Err(fault) = spec::word(name)
    {
        let finding = Finding::error(fault.id, format!("the bastion's name {name:?} {}", fault.why));
        files.report(finding.fix("rename it").at(files.inventory.host_place(name)));
    }
    duplicates(files, &hosts);
}

/// The name goes to ssh where there is no address, and into the names of files.
fn unsafe_name(files: &mut Files, host: &Host) -> bool {
    let why = match spec::word(&host.name) {
        Err(fault) => fault.why,
        Ok(name) if name.contains(['/', '%']) || name.starts_with('.') => {
            "is not fit for a file's name".to_owned()
        }
        Ok(_) => return false,
    };
    let finding = Finding::error("text-unsafe", format!("the host's name {:?} {why}", host.name));
    files.report(finding.fix("use letters, digits, dashes and dots").host(&host.name).at(host.place.clone()));
    true
}

fn node_name(files: &mut Files, host: &Host, taken: &mut HashSet<String>) {
    const OVERRIDE: &Setting = setting::KUBE_OVERRIDE_HOSTNAME;
    let Some(name) = host.node_name.as_ref().filter(|_| host.is_node()) else { return };
    let too_long =
        (name.len() > LONGEST_NODE_NAME).then(|| format!("is longer than {LONGEST_NODE_NAME} characters"));
    let Some(why) = names::dns_fault(name).or(too_long) else { return };
    let mut finding =
        Finding::error("name-invalid", format!("Kubernetes refuses the node name {name:?}, which {why}"))
            .fix("use lower-case letters, digits, dashes and dots");
    let mended = names::to_dns(name);
    let usable = names::dns_fault(&mended).is_none() && mended.len() <= LONGEST_NODE_NAME;
    if usable && (mended == host.name || !files.inventory.has_host(&mended)) && taken.insert(mended.clone()) {
        let set = |row: &Setting, value: &str| Edit::SetVar {
            scope: Scope::Host(host.name.clone()),
            name: row.name.to_owned(),
            value: value.into(),
        };
        finding = finding.fix(format!("rename it to {mended}"));
        if *name != host.name {
            finding.edits.push(set(OVERRIDE, &mended));
        } else {
            if host.access.address == host.name {
                finding.edits.push(set(setting::ANSIBLE_HOST, &host.name));
            }
            finding.edits.push(Edit::RenameHost { from: host.name.clone(), to: mended });
        }
    }
    files.blame_host(finding, host, OVERRIDE);
}

fn ssh_address(files: &mut Files, host: &Host) {
    let address = &host.access.address;
    if address.parse::<IpAddr>().is_ok() {
        return;
    }
    let (why, fix) = if address.chars().all(|c| c.is_ascii_digit() || c == '.') && address.contains('.') {
        ("is no IPv4 address", "write four numbers from 0 to 255")
    } else if address.contains('/') {
        ("is a range or a URL", "give the address alone")
    } else if address.matches(':').count() == 1 {
        ("has a port in it", "put the port in ansible_port")
    } else if address.contains([',', '=', '[', '*']) {
        ("is no name or address", "give one name or address")
    } else {
        return;
    };
    let finding = Finding::error("value-invalid", format!("the SSH address {address:?} {why}")).fix(fix);
    files.blame_host(finding, host, setting::ANSIBLE_HOST);
}

/// The first holder of each key; answers with it for a later one.
struct Holders<'a, K>(HashMap<K, &'a Host>);

impl<'a, K: Eq + Hash> Holders<'a, K> {
    fn claim(&mut self, key: K, host: &'a Host) -> Option<&'a Host> {
        match self.0.entry(key) {
            Entry::Occupied(first) => Some(*first.get()).filter(|first| first.name != host.name),
            Entry::Vacant(slot) => {
                slot.insert(host);
                None
            }
        }
    }
}

fn duplicates(files: &mut Files, hosts: &[&Host]) {
    let (mut ips, mut logins) = (Holders(HashMap::default()), Holders(HashMap::default()));
    let (mut nodes, mut members) = (Holders(HashMap::default()), Holders(HashMap::default()));
    for host in hosts {
        let access = &host.access;
        let mut clashes = Vec::new();
        let login = (access.address.to_ascii_lowercase(), access.port.unwrap_or(22), &access.ssh_args);
        clashes.extend(
            logins.claim(login, host).map(|first| (first, setting::ANSIBLE_HOST, access.address.clone())),
        );
        // Without `ip`, the address that SSH reaches on its own port is the likely one.
        let direct =
            host.ip.is_none() && access.port.is_none_or(|port| port == 22) && access.ssh_args.is_empty();
        let reached = access.address.parse().ok().filter(|_| direct);
        for (setting, address) in
            [(setting::IP, host.ip), (setting::ACCESS_IP, host.access_ip), (setting::ANSIBLE_HOST, reached)]
        {
            let first = address
                .filter(|address| !ranges::is_reserved(*address))
                .and_then(|address| ips.claim(address, host));
            clashes.extend(first.zip(address).map(|(first, address)| (first, setting, address.to_string())));
        }
        if let Some((first, setting, address)) = clashes.into_iter().next() {
            let finding =
                Finding::error("address-duplicate", format!("more than one host has the address {address}"));
            let finding =
                finding.fix("give each host its own address; one host can be listed in several groups");
            files.blame_host(finding.host(&first.name), host, setting);
        }
        let service = files.spec.etcd.mode == EtcdMode::Service;
        for (holders, name, what, setting) in [
            (
                &mut nodes,
                host.node_name.as_ref().filter(|_| host.is_node()),
                "node",
                setting::KUBE_OVERRIDE_HOSTNAME,
            ),
            (
                &mut members,
                host.etcd_member_name.as_ref().filter(|_| service),
                "etcd member",
                setting::ETCD_MEMBER_NAME,
            ),
        ] {
            if let Some((first, name)) = name.and_then(|name| Some((holders.claim(name, host)?, name))) {
                let finding =
                    Finding::error("name-duplicate", format!("more than one {what} is named {name}"));
                files.blame_host(
                    finding.fix(format!("give each its own {setting}")).host(&first.name),
                    host,
                    setting,
                );
            }
        }
    }
}
