//! How one member of a running cluster is, read in one round trip and without the inventory's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;

use super::sections::Sections;
use super::{Containerd, Disk, EtcdHealth, Flags, Kubeconfig, Manifest, Process, Snapshots, Unit};
use crate::facts::KubeFacts;
use crate::ssh::{self, Fault, Link, script};
use crate::text;

#[derive(Clone, Debug, Default)]
pub struct HostHealth {
    pub hostname: String,
    pub kernel: String,
    /// On a control plane.
    pub kubeadm: Option<semver::Version>,
    /// A later kernel than the running one, installed since the boot.
    pub newer_kernel: Option<String>,
    /// The package manager has asked for a reboot.
    pub reboot_required: bool,
    /// The host's clock.
    pub now: Timestamp,
    /// How far it is ahead of ours, at least and at most.
    pub clock_ahead_ms: (i64, i64),
    /// Available and total.
    pub memory_mb: (u64, u64),
    pub swap: Vec<String>,
    /// By their paths below `/proc/sys`.
    pub sysctls: BTreeMap<String, u64>,
    pub disks: Vec<Disk>,
    pub addresses: Vec<(String, IpAddr)>,
    pub mtus: BTreeMap<String, u32>,
    /// TCP ports that other hosts can call.
    pub listening: BTreeSet<u16>,
    /// Those that are installed, without their suffix.
    pub units: BTreeMap<String, Unit>,
    /// By the kernel's name for them, which is cut at 15 characters.
    pub processes: BTreeMap<String, Process>,
    /// With its drop-ins.
    pub kubelet_config: Value,
    pub kubelet_answers: bool,
    pub containerd: Option<Containerd>,
    /// The file that the runtime uses, and its text.
    pub cni_config: Option<(String, String)>,
    pub cni_plugins: BTreeSet<String>,
    pub manifests: Vec<Manifest>,
    /// By path.
    pub kubeconfigs: BTreeMap<String, Kubeconfig>,
    pub certificates: BTreeMap<String, String>,
    /// Those under `/etc/kubernetes`, `/etc/ssl/etcd` and `/etc/etcd` that are not empty.
    pub files: BTreeSet<String>,
    /// keepalived's addresses.
    pub vips: Vec<IpAddr>,
    /// What this host's API server says of its readiness, if it runs.
    pub readyz: Option<String>,
    pub admin_kubeconfig: String,
    pub etcd: Option<EtcdHealth>,
    pub snapshots: Option<Snapshots>,
    /// Pods with a running container, as `NAME_NAMESPACE`.
    pub running_pods: BTreeSet<String>,
}

impl HostHealth {
    pub async fn gather(link: &Link) -> Result<Self, ssh::Error> {
        let before = Timestamp::now();
        let sections = Sections::read(link, script!("host.sh")).await?;
        let cut_short = || ssh::Error::new(Fault::NoShell, "the examination of the host was cut short");
        Self::parse(&sections, before, Timestamp::now()).ok_or_else(cut_short)
    }

    pub(super) fn parse(sections: &Sections, before: Timestamp, after: Timestamp) -> Option<Self> {
        let time =
            |kind| Some((sections.get(kind)?.trim_end_matches(".N").parse::<f64>().ok()? * 1e3) as i64);
        let (first, last) = (time("time-first")?, time("time-last")?);
        let file = |path: &str| sections.named("file", path).unwrap_or_default();
        let line = |kind| sections.lines(kind).next().unwrap_or_default();
        let number = |text: &str| text.split([' ', '.']).find_map(|word| word.parse::<u64>().ok());
        let memory = |name| file("/proc/meminfo").lines().find_map(|line| number(line.strip_prefix(name)?));
        let uptime = number(file("/proc/uptime")).unwrap_or_default();
        let processes: BTreeMap<String, Process> = sections
            .all("process")
            .map(|(name, text)| (name.to_owned(), Process::parse(text, uptime)))
            .collect();
        let manifests = sections.all("manifest").map(|(path, text)| Manifest::parse(path, text)).collect();
        let mut health = Self {
            hostname: line("hostname").to_lowercase(),
            kernel: line("kernel"),
            kubeadm: crate::facts::version_in(&line("kubeadm")),
            newer_kernel: newer_kernel(sections, &line("kernel"), last / 1000 - uptime as i64),
            reboot_required: sections.named("file", "/run/reboot-required").is_some(),
            now: Timestamp::from_millisecond(last).ok()?,
            clock_ahead_ms: (last - after.as_millisecond(), first - before.as_millisecond()),
            memory_mb: (memory("MemAvailable:").unwrap_or(0) / 1024, memory("MemTotal:").unwrap_or(0) / 1024),
            swap: file("/proc/swaps").lines().skip(1).filter_map(|line| word(line, 0)).collect(),
            sysctls: sections
                .all("file")
                .filter_map(|(path, text)| {
                    Some((path.strip_prefix("/proc/sys/")?.to_owned(), text.trim().parse().ok()?))
                })
                .collect(),
            disks: sections.all("disk").filter_map(|(path, text)| Disk::parse(path, text)).collect(),
            addresses: sections.lines("addresses").filter_map(|line| address(&line)).collect(),
            mtus: sections.lines("links").filter_map(|line| mtu(&line)).collect(),
            listening: sections.lines("listening").filter_map(|line| open_port(&line)).collect(),
            units: Unit::parse_all(sections.get("units").unwrap_or_default(), uptime),
            processes,
            kubelet_config: kubelet_config(sections),
            kubelet_answers: sections.get("kubelet-health").is_some_and(|said| said.starts_with("HTTP/")),
            containerd: Containerd::parse(sections),
            cni_config: sections
                .all("cni-config")
                .min()
                .map(|(path, text)| (text::inert(path), text.to_owned())),
            cni_plugins: sections.lines("cni-plugins").collect(),
            manifests,
            kubeconfigs: sections
                .all("kubeconfig")
                .map(|(path, text)| (path.to_owned(), Kubeconfig::parse(text)))
                .collect(),
            certificates: sections
                .all("certificate")
                .map(|(path, pem)| (path.to_owned(), pem.to_owned()))
                .collect(),
            files: sections.lines("files").collect(),
            vips: sections.lines("vip-settings").filter_map(|line| line.parse().ok()).collect(),
            readyz: sections.get("readyz").map(text::safe),
            admin_kubeconfig: sections.all("kubeconfig-used").map(|(path, _)| path).collect(),
            etcd: None,
            snapshots: Snapshots::parse(sections),
            running_pods: running_pods(sections),
        };
        let is_enabled = health.units.get("etcd").is_some_and(|unit| unit.enabled);
        if is_enabled || health.processes.contains_key("etcd") || health.manifest("etcd").is_some() {
            health.etcd = Some(EtcdHealth::parse(sections, health.flags("etcd")));
        }
        Some(health)
    }

    pub fn process(&self, component: &str) -> Option<&Process> {
        self.processes.get(component.get(..15).unwrap_or(component))
    }

    /// The file that defines this static pod, or is named for it and does not parse.
    pub fn manifest(&self, name: &str) -> Option<&Manifest> {
        self.manifests.iter().find(|manifest| manifest.name() == name)
    }

    /// As it runs, or else as it would start.
    pub fn flags(&self, component: &str) -> Flags {
        let running = self.process(component).map(|process| process.flags.clone());
        running.or_else(|| Some(self.manifest(component)?.flags())).unwrap_or_default()
    }

    pub fn is_control_plane(&self) -> bool {
        super::COMPONENTS.iter().any(|name| self.manifest(name).is_some() || self.process(name).is_some())
            || self.kubeconfigs.contains_key("/etc/kubernetes/scheduler.conf")
    }

    /// It has joined a cluster. A kubelet that only runs external etcd has not.
    pub fn is_node(&self) -> bool {
        self.kubelet_kubeconfig().is_some()
            || self.is_control_plane()
            || self.certificates.contains_key("/var/lib/kubelet/pki/kubelet-client-current.pem")
    }

    pub fn is_member(&self) -> bool {
        self.is_node() || self.etcd.is_some()
    }

    /// The Node that its kubelet has a certificate for, or else the name that kubelet would take.
    pub fn node_name(&self) -> Option<String> {
        let kubeconfig = self.kubelet_kubeconfig()?;
        let in_file = kubeconfig.certificate_file.as_ref().and_then(|path| self.certificates.get(path));
        let kubelet_certificate_pem =
            in_file.or(kubeconfig.certificate_pem.as_ref()).cloned().unwrap_or_default();
        let certified = KubeFacts { kubelet_certificate_pem, ..KubeFacts::default() }.node_name();
        certified
            .or_else(|| self.flags("kubelet").swap_remove("hostname-override"))
            .or(Some(self.hostname.clone()))
    }

    pub fn kubelet_kubeconfig(&self) -> Option<&Kubeconfig> {
        self.kubeconfigs.get("/etc/kubernetes/kubelet.conf")
    }

    /// A field of kubelet's configuration, unless the flag overrides it.
    pub fn kubelet_setting(&self, flag: &str, field: &str) -> Option<String> {
        let value = &self.kubelet_config[field];
        let value = value.get(0).unwrap_or(value);
        let configured =
            value.as_str().map(str::to_owned).or_else(|| (!value.is_null()).then(|| value.to_string()));
        self.flags("kubelet").swap_remove(flag).or(configured)
    }

    pub fn reboot_reason(&self) -> Option<String> {
        match &self.newer_kernel {
            Some(kernel) => Some(format!("the host runs kernel {}, and {kernel} is installed", self.kernel)),
            None => self.reboot_required.then(|| "/run/reboot-required exists".to_owned()),
        }
    }

    pub fn api_is_ready(&self) -> bool {
        self.readyz.as_ref().is_some_and(|said| said.ends_with("readyz check passed"))
    }

    /// It runs, and refuses the administrator or has none to ask with.
    pub fn api_refuses_us(&self) -> bool {
        let reasons = [
            "must be logged in",
            "Forbidden",
            "is not installed",
            "is missing",
            "error loading config",
            "error: tls",
        ];
        self.readyz.as_ref().is_some_and(|said| reasons.iter().any(|words| said.contains(words)))
    }

    pub fn api_port(&self) -> u16 {
        self.flags("kube-apiserver").get("secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443)
    }

    pub fn has_address(&self, ip: IpAddr) -> bool {
        self.addresses.iter().any(|(_, own)| *own == ip)
    }

    /// The addresses that the cluster's components were told are this host's, and which told it.
    pub fn configured_addresses(&self) -> IndexMap<IpAddr, &'static str> {
        let etcd = self.etcd.as_ref().and_then(|etcd| etcd.flags.get("listen-peer-urls").cloned());
        let given = [
            (self.flags("kubelet").swap_remove("node-ip"), "kubelet"),
            (etcd.and_then(|urls| Some(super::host_and_port(urls.split(',').next()?)?.0)), "etcd"),
        ];
        let parsed =
            given.into_iter().filter_map(|(text, user)| Some((text?.split(',').next()?.parse().ok()?, user)));
        parsed.filter(|(ip, _): &(IpAddr, _)| !ip.is_unspecified() && !ip.is_loopback()).collect()
    }
}

fn word(line: &str, index: usize) -> Option<String> {
    line.split_whitespace().nth(index).map(text::inert)
}

fn address(line: &str) -> Option<(String, IpAddr)> {
    Some((word(line, 1)?, word(line, 3)?.split('/').next()?.parse().ok()?))
}

fn mtu(line: &str) -> Option<(String, u32)> {
    Some((word(line, 1)?.split(['@', ':']).next()?.to_owned(), word(line, 4)?.parse().ok()?))
}

fn open_port(line: &str) -> Option<u16> {
    let local = word(line, 3).filter(|local| !local.starts_with("127.") && !local.starts_with("[::1]"))?;
    local.rsplit(':').next()?.parse().ok()
}

fn newer_kernel(sections: &Sections, running: &str, booted: i64) -> Option<String> {
    let numbers = |release: &str| -> Vec<u64> {
        release.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect()
    };
    let since_boot = sections.lines("kernels").filter_map(|line| {
        let (installed, release) = line.split_once(" vmlinuz-")?;
        (installed.parse::<i64>().ok()? > booted).then(|| release.to_owned())
    });
    since_boot.filter(|release| numbers(release) > numbers(running)).max_by_key(|release| numbers(release))
}

fn kubelet_config(sections: &Sections) -> Value {
    let mut config = serde_json::Map::new();
    for (_, text) in sections.all("kubelet-config") {
        crate::spec::merge(&mut config, serde_yaml::from_str(text).unwrap_or_default());
    }
    config.into()
}

/// kubelet links each container's log as `POD_NAMESPACE_CONTAINER-ID.log`, and its processes' cgroups carry the id.
fn running_pods(sections: &Sections) -> BTreeSet<String> {
    let running: BTreeSet<String> = sections.lines("containers-running").collect();
    let pod_of = |link: String| {
        let (names, id) = link.rsplit('/').next()?.strip_suffix(".log")?.rsplit_once('-')?;
        Some(names.rsplit_once('_').filter(|_| running.contains(id))?.0.to_owned())
    };
    sections.lines("containers").filter_map(pod_of).collect()
}
