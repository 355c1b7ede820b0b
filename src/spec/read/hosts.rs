//! Reads each host: its roles, the way to it, and what is set on its node.

use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::Value;

use super::Reader;
use super::flags::{self, merge};
use super::{labels, security, system};
use crate::secret::Secret;
use crate::spec::groups::{self, Membership};
use crate::spec::{Access, EtcdMode, Feed, Host, Roles, local_file, setting};

/// What the command line says about access. As in Ansible, the inventory outranks it.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub password: Option<Secret>,
    pub become_password: Option<Secret>,
    /// `--waive`.
    pub waived: Vec<String>,
}

pub fn read<'a>(
    r: &mut Reader<'a>,
    members: &Membership<'a>,
    etcd: EtcdMode,
    given: &Overrides,
) -> Vec<Host> {
    let bastion = groups::bastion(r.inventory).map(|name| {
        r.enter(name);
        let access = access(r, name, given);
        r.leave();
        (name, access)
    });
    let shared_kubelet = flags::shared_kubelet_config(r);
    let mut patterns = labels::Patterns::default();
    let mut hosts = Vec::with_capacity(members.hosts.len());
    for &(name, mut roles) in &members.hosts {
        if etcd == EtcdMode::Stacked {
            roles.etcd = roles.control_plane;
        }
        if roles == Roles::default() {
            continue;
        }
        r.enter(name);
        let mut host = Host { name: name.to_owned(), roles, place: r.host_place(name), ..Host::default() };
        host.access = access(r, name, given);
        if let Some((_, hop)) = bastion.as_ref().filter(|(hop, _)| *hop != name && !has_own_hop(&host.access))
        {
            host.access.bastion = Some(Box::new(hop.clone()));
        }
        host.ip = r.opt(setting::IP);
        host.access_ip = r.opt(setting::ACCESS_IP);
        host.node_name = node_name(r, name);
        if roles.etcd {
            host.etcd_member_name = r.opt(setting::ETCD_MEMBER_NAME);
        }
        if host.is_node() {
            host.vip_interface = r.opt(setting::KUBE_VIP_INTERFACE);
            labels::read(r, &mut host, &mut patterns);
            host.kubelet_config = shared_kubelet.clone();
            kubelet(r, &mut host);
            host.sysctls = system::sysctls(r);
            host.containerd_config = r.map(setting::KEELWRIGHT_CONTAINERD_CONFIG);
        }
        host.places = r.leave();
        hosts.push(host);
    }
    hosts
}

fn access(r: &mut Reader, name: &str, given: &Overrides) -> Access {
    r.get(setting::ANSIBLE_BECOME_METHOD);
    let mut ssh_args = Vec::new();
    for setting in [setting::ANSIBLE_SSH_COMMON_ARGS, setting::ANSIBLE_SSH_EXTRA_ARGS] {
        match r.opt::<String>(setting).map(|text| shlex::split(&text)) {
            Some(Some(words)) if words.first().is_none_or(|word| word.starts_with('-')) => {
                ssh_args.extend(words)
            }
            Some(Some(_)) => {
                r.invalid(setting, "does not begin with an option", "write options as `-o Name=value`")
            }
            Some(None) => r.invalid(setting, "has a quote that is never closed", "close the quote"),
            None => {}
        }
    }
    // As for Ansible, a relative path begins in the working directory.
    let key = r.opt::<String>(setting::ANSIBLE_SSH_PRIVATE_KEY_FILE);
    let key = key.map(|path| local_file::locate(&path, "".as_ref()));
    Access {
        address: r.opt(setting::ANSIBLE_HOST).unwrap_or_else(|| name.to_owned()),
        is_local: r.opt::<String>(setting::ANSIBLE_CONNECTION).is_some_and(|way| way.ends_with("local")),
        port: r.opt(setting::ANSIBLE_PORT),
        user: r.opt(setting::ANSIBLE_USER).or_else(|| given.user.clone()),
        private_key: key.or_else(|| given.private_key.clone()),
        password: r.secret(setting::ANSIBLE_PASSWORD).or_else(|| given.password.clone()),
        become_password: r.secret(setting::ANSIBLE_BECOME_PASSWORD).or_else(|| given.become_password.clone()),
        ssh_args,
        connect_timeout: r.opt(setting::ANSIBLE_TIMEOUT).filter(|seconds| *seconds > 0),
        timeouts: super::timeouts(r),
        ..Access::default()
    }
}

/// In Kubespray the bastion is only the default of `ansible_ssh_common_args`.
fn has_own_hop(access: &Access) -> bool {
    access.ssh_args.iter().any(|word| {
        let lower = word.to_ascii_lowercase();
        word.starts_with("-J") || lower.contains("proxycommand") || lower.contains("proxyjump")
    })
}

fn node_name(r: &mut Reader, name: &str) -> Option<String> {
    r.opt(setting::KUBE_OVERRIDE_HOSTNAME).or_else(|| {
        let own = r.viya || name.parse::<IpAddr>().is_ok() || !r.flag(setting::OVERRIDE_SYSTEM_HOSTNAME);
        (!own).then(|| name.to_owned())
    })
}

fn kubelet(r: &mut Reader, host: &mut Host) {
    if r.has(setting::KUBELET_FEATURE_GATES) {
        let gates = flags::own_feature_gates(r, setting::KUBELET_FEATURE_GATES);
        host.kubelet_config.insert("featureGates".to_owned(), gates.into());
    }
    if let Some(path) =
        r.opt::<String>(setting::KUBELET_STATIC_POD_PATH).filter(|_| !host.roles.control_plane)
    {
        host.kubelet_config
            .insert("staticPodPath".to_owned(), if path == "none" { "" } else { &path }.into());
    }
    host.kubelet_allowed = security::kubelet_allowed(r);
    merge(&mut host.kubelet_config, flags::fed_fields(r, Feed::Kubelet));
    merge(&mut host.kubelet_config, r.map(setting::KUBELET_CONFIG_EXTRA_ARGS));
    host.kubelet_on_node_ip = r.flag(setting::KEELWRIGHT_KUBELET_ON_NODE_IP);
    host.kubelet_args = flags::from_list(r, setting::KUBELET_CUSTOM_FLAGS);
    if host.roles.worker {
        merge(&mut host.kubelet_config, r.map(setting::KUBELET_NODE_CONFIG_EXTRA_ARGS));
        host.kubelet_args.extend(flags::from_list(r, setting::KUBELET_NODE_CUSTOM_FLAGS));
    }
    // Quantities are strings there, even `1`.
    for field in ["kubeReserved", "systemReserved", "evictionHard"] {
        if let Some(Value::Object(levels)) = host.kubelet_config.get_mut(field) {
            levels
                .values_mut()
                .filter(|level| level.is_number())
                .for_each(|level| *level = level.to_string().into());
        }
    }
}
