//! One host's own facts, gathered in one round trip.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use semver::Version;

use super::{Boot, LastSnapshot, Login, StaticPod, Storage};
use crate::render::{directories, etcd, kernel, kubelet};
use crate::spec::{Arch, Spec};
use crate::ssh::{self, Fault, JobKind, Link, script};
use crate::{kube, pki, text};

#[derive(Clone, Debug, Default)]
pub struct HostFacts {
    pub os_id: String,
    pub os_like: String,
    pub os_version: String,
    pub os_name: String,
    pub hostname: String,
    pub kernel: String,
    /// As `uname -m` has it.
    pub machine: String,
    pub machine_id: String,
    pub product_uuid: String,
    pub glibc: Option<Version>,
    pub cpus: u32,
    /// As `/proc/cpuinfo` names them. Empty but on x86.
    pub cpu_flags: BTreeSet<String>,
    pub memory_mb: u64,
    /// Where containerd keeps its images.
    pub disk_free_mb: u64,
    pub storage: Storage,
    pub boot: Boot,
    pub login: Login,
    /// The host's clock when it began to answer, and ours before and after: the truth lies between.
    pub time_ms: i64,
    pub asked_between_ms: (i64, i64),
    pub systemd: bool,
    pub cgroup_v2: bool,
    pub cgroup_controllers: BTreeSet<String>,
    pub swap: Vec<String>,
    /// `/etc/fstab` has a line for swap.
    pub swap_at_boot: bool,
    /// Enabled units that turn swap on, with their suffix.
    pub swap_units: BTreeSet<String>,
    pub selinux_enforcing: bool,
    pub selinux_at_boot: bool,
    pub ufw: bool,
    /// The name servers of each `resolv.conf` that kubelet might be given, if the file exists.
    pub resolvers: BTreeMap<String, Vec<String>>,
    /// modprobe knows what the running kernel has.
    pub module_index: bool,
    /// Of the modules that were asked about, those that are built in, loaded or loadable.
    pub capabilities: BTreeSet<String>,
    pub unloaded_modules: BTreeSet<String>,
    /// On disk, but the host's settings forbid loading them.
    pub disabled_modules: BTreeSet<String>,
    /// Installed packages of extra kernel modules. May be left empty where no module is missing.
    pub module_packages: BTreeSet<String>,
    pub sysctls: BTreeMap<String, u64>,
    /// Also those that are no single number, with one blank between words.
    pub sysctl_texts: BTreeMap<String, String>,
    pub read_only_sysctls: BTreeSet<String>,
    pub addresses: Vec<(String, IpNet)>,
    pub mtus: BTreeMap<String, u32>,
    pub macs: BTreeSet<String>,
    pub default_route: Option<Route>,
    pub listening: Vec<Listener>,
    pub commands: BTreeSet<String>,
    /// Commands without which these facts are incomplete.
    pub absent_commands: BTreeSet<String>,
    /// Another process holds a lock of apt, dpkg or rpm.
    pub package_lock: bool,
    /// Its name, and for how many seconds it has run.
    pub package_lock_holder: Option<(String, u64)>,
    /// Package source files that name Kubernetes' retired repository.
    pub retired_repositories: BTreeSet<String>,
    pub versions: BTreeMap<String, Version>,
    pub cni_plugins: BTreeSet<String>,
    pub cni_configs: Vec<String>,
    /// Services without their suffix, and timers with theirs.
    pub active: BTreeSet<String>,
    pub enabled: BTreeSet<String>,
    /// containerd runs and serves the CRI.
    pub cri: bool,
    pub images: BTreeSet<String>,
    pub kube: KubeFacts,
    /// Files that we wrote; of those under `/etc`, the SHA-256, and the text where anyone may read it.
    pub owned: BTreeSet<String>,
    pub digests: BTreeMap<String, String>,
    /// Every digest that we have written at a path. A host that an earlier release set up may have none.
    pub placed: BTreeMap<String, BTreeSet<String>>,
    /// Has `/etc/hosts` and kubelet's `config.yaml` as well.
    pub texts: BTreeMap<String, String>,
    /// The settings, unit and certificates of etcd as a service, by path. Keys are listed without their text.
    pub etcd_files: BTreeMap<String, String>,
    /// When each of our files under `/etc` was last written, and when each of our services started.
    pub modified: BTreeMap<String, i64>,
    pub started: BTreeMap<String, i64>,
    /// On a control plane of ours, by name.
    pub static_pods: BTreeMap<String, StaticPod>,
    /// An upgrade has brought binaries, and has not finished.
    pub has_staged: bool,
    pub last_snapshot: Option<LastSnapshot>,
    /// See `steps::turns`.
    pub turns: BTreeMap<String, String>,
    /// The tasks of each kind of change that a rollout began here, and neither kept nor rolled back.
    pub unfinished_changes: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct KubeFacts {
    pub manifests: BTreeSet<String>,
    /// Which of kubeadm's files exist, by their last name, such as `kubelet.conf` or `ca.key`.
    pub files: BTreeSet<String>,
    pub kubelet_server: Option<String>,
    pub ca_pem: String,
    pub api_certificate_pem: String,
    pub kubelet_certificate_pem: String,
    pub api_ready: bool,
    /// kubelet started so recently that its static pods may still be on their way.
    pub kubelet_starting: bool,
    /// We made this host part of a cluster of ours that has this CA.
    pub built_by_us: bool,
    /// Our `kubeadm init` began here and did not finish.
    pub init_unfinished: bool,
    /// The folder, if it holds a member's data.
    pub etcd_data: Option<String>,
    /// That data is, or may be, that of a cluster that once worked.
    pub etcd_held_a_cluster: bool,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub interface: String,
    pub source: Option<IpAddr>,
}

#[derive(Clone, Debug)]
pub struct Listener {
    /// `tcp` or `udp`.
    pub protocol: String,
    pub address: String,
    pub port: u16,
    pub process: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Debian,
    RedHat,
}

impl HostFacts {
    pub async fn gather(link: &Link, spec: &Spec) -> Result<Self, ssh::Error> {
        Self::gather_by(link, Self::script(spec, true)).await
    }

    /// The same for every host. `compares_static_pods` has kubeadm render them, which takes a second or two.
    pub fn script(spec: &Spec, compares_static_pods: bool) -> ssh::Script {
        let sysctls = kernel::NETWORK.iter().chain(&kernel::KUBELET).chain(&kernel::INOTIFY);
        let mut resolv_confs = BTreeSet::from([kubelet::HOST_RESOLV_CONF, kubelet::RESOLVED_RESOLV_CONF]);
        resolv_confs.extend(spec.hosts.iter().filter_map(kubelet::chosen_resolv_conf));
        let used = spec.hosts.iter().flat_map(|host| directories::of(spec, host));
        let directories: BTreeSet<String> = used.map(|usage| usage.path).collect();
        script!("host.sh")
            .using(kube::SHELL)
            .using(if compares_static_pods { "compares_static_pods=yes" } else { "compares_static_pods=" })
            .using(include_str!("static_pods.sh"))
            .using(include_str!("storage.sh"))
            .using(include_str!("boot.sh"))
            .using(include_str!("login.sh"))
            .args([&spec.etcd.data_dir, &spec.runtime.storage_dir])
            .arg(kernel::all_module_names(spec).join(" "))
            .arg(
                sysctls
                    .map(|(key, _)| *key)
                    .chain(spec.sysctl_names.iter().map(String::as_str))
                    .collect::<Vec<_>>()
                    .join(" "),
            )
            .arg(Vec::from_iter(directories).join("\n"))
            .args(resolv_confs)
    }

    pub async fn gather_by(link: &Link, script: ssh::Script) -> Result<Self, ssh::Error> {
        let before = jiff::Timestamp::now().as_millisecond();
        let output = link.run(script).await?;
        // Half an answer would make a member of a cluster look bare.
        if !output.stdout.ends_with("flag complete\n") {
            return Err(ssh::Error::new(Fault::NoShell, text::tail(&output.stderr, 1).concat()));
        }
        if output.stderr.contains("uname: Permission denied") {
            return Err(ssh::Error::new(Fault::SudoNoExec, "uname: Permission denied"));
        }
        Ok(Self {
            asked_between_ms: (before, jiff::Timestamp::now().as_millisecond()),
            ..Self::parse(&output.stdout)
        })
    }

    pub fn parse(output: &str) -> Self {
        let mut facts = Self::default();
        for (key, value) in output.lines().filter_map(|line| line.split_once(' ')) {
            match (key, value.split_once('\t')) {
                ("text", Some((path, line))) => {
                    push_line(facts.texts.entry(path.to_owned()).or_default(), line)
                }
                ("etcd_file", Some((path, line))) => {
                    push_line(facts.etcd_files.entry(path.to_owned()).or_default(), line)
                }
                ("static_pod", _) => {
                    if let [name, kind, encoded] = value.split(' ').collect::<Vec<_>>()[..] {
                        facts.static_pods.entry(name.to_owned()).or_default().take(kind, encoded);
                    }
                }
                ("resolver", Some((path, servers))) => {
                    facts
                        .resolvers
                        .insert(path.to_owned(), servers.split_whitespace().map(text::inert).collect());
                }
                _ if facts.storage.take(key, value).is_some() => {}
                _ if facts.boot.take(key, value).is_some() => {}
                _ if facts.login.take(key, value).is_some() => {}
                _ => drop(facts.take(key, text::inert(value.trim()))),
            }
        }
        facts
    }

    fn take(&mut self, key: &str, value: String) -> Option<()> {
        let words: Vec<&str> = value.split_whitespace().collect();
        let after = |word| words.iter().skip_while(|each| **each != word).nth(1).copied();
        match key {
            "flag" => *self.flag(&value)? = true,
            "os_id" => self.os_id = value,
            "os_like" => self.os_like = value,
            "os_version" => self.os_version = value,
            "os_name" => self.os_name = value,
            "hostname" => self.hostname = value,
            "kernel" => self.kernel = value,
            "machine" => self.machine = value,
            "machine_id" => self.machine_id = value,
            "product_uuid" => self.product_uuid = value,
            "glibc" => self.glibc = version_in(&value),
            "cpus" => self.cpus = value.parse().ok()?,
            "cpu_flags" => self.cpu_flags = words.iter().map(ToString::to_string).collect(),
            "package_lock_holder" => {
                let (seconds, name) = value.split_once(' ')?;
                self.package_lock_holder = Some((name.to_owned(), seconds.parse().ok()?));
            }
            "memory_kb" => self.memory_mb = value.parse::<u64>().ok()? / 1024,
            "disk_free_kb" => self.disk_free_mb = value.parse::<u64>().ok()? / 1024,
            "time" => self.time_ms = milliseconds(&value)?,
            "swap" => self.swap.push(value),
            "swap_unit" => drop(self.swap_units.insert(value.rsplit('/').next()?.to_owned())),
            "sysctl" => {
                let (name, values) = words.split_first()?;
                self.sysctl_texts.insert(name.to_string(), values.join(" "));
                self.sysctls.insert(name.to_string(), values.first()?.parse().ok()?);
            }
            "cni_config" => self.cni_configs.push(value),
            "address" => self.addresses.push((words.first()?.to_string(), words.get(1)?.parse().ok()?)),
            "link" => drop(self.mtus.insert(words.first()?.to_string(), words.get(1)?.parse().ok()?)),
            "default_route" => {
                let source = after("src").and_then(|address| address.parse().ok());
                self.default_route = Some(Route { interface: after("dev")?.to_owned(), source });
            }
            "listening" => {
                let (address, port) = words.get(1)?.rsplit_once(':')?;
                self.listening.push(Listener {
                    protocol: words.first()?.to_string(),
                    address: address.to_owned(),
                    port: port.parse().ok()?,
                    process: value.split('"').nth(1).unwrap_or_default().to_owned(),
                });
            }
            "version" => drop(self.versions.insert(words.first()?.to_string(), version_in(&value)?)),
            "digest" => {
                let (digest, path) = value.split_once("  ")?;
                self.digests.insert(path.to_owned(), digest.to_owned());
            }
            "placed" => {
                let (digest, path) = value.split_once(' ')?;
                self.placed.entry(path.to_owned()).or_default().insert(digest.to_owned());
            }
            "kubelet_server" => self.kube.kubelet_server = Some(value),
            "ca" => push_line(&mut self.kube.ca_pem, &value),
            "api_certificate" => push_line(&mut self.kube.api_certificate_pem, &value),
            "kubelet_certificate" => push_line(&mut self.kube.kubelet_certificate_pem, &value),
            "modified" => {
                let (time, path) = value.split_once(' ')?;
                self.modified.insert(path.to_owned(), time.parse().ok()?);
            }
            "started" => {
                let time: jiff::Timestamp = format!("{}T{}Z", words.get(2)?, words.get(3)?).parse().ok()?;
                self.started.insert(words[0].to_owned(), time.as_second());
            }
            "turn" => drop(self.turns.insert((*words.first()?).to_owned(), (*words.get(1)?).to_owned())),
            "unfinished_change" => {
                let (kind, tasks) = words.split_first()?;
                self.unfinished_changes
                    .insert(kind.to_string(), tasks.iter().map(ToString::to_string).collect());
            }
            "last_snapshot" => self.last_snapshot = LastSnapshot::at(&value),
            "etcd_data" => self.kube.etcd_data = Some(value),
            _ => drop(self.set(key)?.insert(value)),
        }
        Some(())
    }

    fn flag(&mut self, name: &str) -> Option<&mut bool> {
        Some(match name {
            "systemd" => &mut self.systemd,
            "cgroup-v2" => &mut self.cgroup_v2,
            "swap-at-boot" => &mut self.swap_at_boot,
            "selinux-enforcing" => &mut self.selinux_enforcing,
            "selinux-at-boot" => &mut self.selinux_at_boot,
            "ufw" => &mut self.ufw,
            "module-index" => &mut self.module_index,
            "package-lock" => &mut self.package_lock,
            "staged" => &mut self.has_staged,
            "cri" => &mut self.cri,
            "api-ready" => &mut self.kube.api_ready,
            "kubelet-starting" => &mut self.kube.kubelet_starting,
            "built-done" => &mut self.kube.built_by_us,
            "built-pending" => &mut self.kube.init_unfinished,
            "etcd-held-a-cluster" => &mut self.kube.etcd_held_a_cluster,
            _ => return None,
        })
    }

    fn set(&mut self, key: &str) -> Option<&mut BTreeSet<String>> {
        Some(match key {
            "controller" => &mut self.cgroup_controllers,
            "capability" => &mut self.capabilities,
            "unloaded_module" => &mut self.unloaded_modules,
            "disabled_module" => &mut self.disabled_modules,
            "module_package" => &mut self.module_packages,
            "read_only_sysctl" => &mut self.read_only_sysctls,
            "absent_command" => &mut self.absent_commands,
            "command" => &mut self.commands,
            "cni_plugin" => &mut self.cni_plugins,
            "active" => &mut self.active,
            "enabled" => &mut self.enabled,
            "mac" => &mut self.macs,
            "retired_repository" => &mut self.retired_repositories,
            "image" => &mut self.images,
            "owned" => &mut self.owned,
            "manifest" => &mut self.kube.manifests,
            "kube_file" => &mut self.kube.files,
            _ => return None,
        })
    }

    pub fn arch(&self) -> Option<Arch> {
        match self.machine.as_str() {
            "x86_64" => Some(Arch::Amd64),
            "aarch64" | "arm64" => Some(Arch::Arm64),
            _ => None,
        }
    }

    pub fn family(&self) -> Option<Family> {
        std::iter::once(self.os_id.as_str()).chain(self.os_like.split(' ')).find_map(|id| match id {
            "debian" | "ubuntu" => Some(Family::Debian),
            "rhel" | "centos" | "fedora" => Some(Family::RedHat),
            _ => None,
        })
    }

    /// The major version of the distribution.
    pub fn release(&self) -> Option<u32> {
        self.os_version.split('.').next()?.parse().ok()
    }

    pub fn has_address(&self, ip: IpAddr) -> bool {
        self.addresses.iter().any(|(_, net)| net.addr() == ip)
    }

    /// Active now, and again after a reboot.
    pub fn runs(&self, unit: &str) -> bool {
        self.active.contains(unit) && self.enabled.contains(unit)
    }

    /// The unit runs, and the file was written after it started. A time in the future shows nothing.
    pub fn started_before(&self, unit: &str, path: &str) -> bool {
        let times =
            self.started.get(unit).zip(self.modified.get(path)).filter(|_| self.active.contains(unit));
        times.is_some_and(|(started, written)| (started + 2..=self.time_ms / 1000).contains(written))
    }

    /// A file of ours has a content that we never gave it.
    pub fn is_edited(&self, path: &str) -> bool {
        self.digests.get(path).zip(self.placed.get(path)).is_some_and(|(now, ours)| !ours.contains(now))
    }

    /// Our detached commands that are still running.
    pub fn jobs(&self) -> impl Iterator<Item = JobKind> {
        JobKind::ALL.into_iter().filter(|kind| self.active.contains(&kind.unit()))
    }

    /// The same for two logins only if they reach one machine. Clones share a machine id.
    pub fn fingerprint(&self) -> String {
        format!("{} {:?} {:?}", self.machine_id, self.macs, self.addresses)
    }

    /// It runs only external etcd, under another CA than the one that `plane`'s API server trusts.
    pub fn is_in_other_etcd(&self, plane: &Self) -> bool {
        let trusted =
            [pki::API_SERVER_CA, pki::CA_CERT].into_iter().find_map(|path| plane.etcd_files.get(path));
        self.kube.etcd_held_a_cluster
            && self.kube.ca_pem.is_empty()
            && self
                .etcd_files
                .get(pki::CA_CERT)
                .zip(trusted)
                .is_some_and(|(own, trusted)| !pki::share_a_certificate(own, trusted))
    }

    /// The host of an inventory as which its member of external etcd was set up.
    pub fn etcd_set_up_as(&self) -> Option<String> {
        let environment =
            self.etcd_files.get(etcd::ENVIRONMENT_PATH).filter(|_| self.kube.etcd_held_a_cluster)?;
        let certificate = etcd::variables(environment).swap_remove("ETCD_CERT_FILE")?;
        Some(text::inert(
            certificate.strip_prefix(pki::FOLDER)?.strip_prefix("/member-")?.strip_suffix(".pem")?,
        ))
    }

    /// We, kubeadm or etcd have left something here.
    pub fn is_in_use(&self) -> bool {
        self.kube.touched() || self.kube.etcd_data.is_some() || !self.owned.is_empty()
    }
}

impl KubeFacts {
    pub fn ca_hash(&self) -> Option<String> {
        crate::pki::ca_hash(&self.ca_pem)
    }

    /// The Node that this host's kubelet has a certificate for.
    pub fn node_name(&self) -> Option<String> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(self.kubelet_certificate_pem.as_bytes()).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let name = certificate.subject().iter_common_name().next()?.as_str().ok()?;
        Some(text::inert(name.strip_prefix("system:node:")?))
    }

    pub fn api_certificate_expiry(&self) -> Option<jiff::Timestamp> {
        crate::pki::validity(&self.api_certificate_pem).map(|(_, expires)| expires)
    }

    /// kubeadm has been at work here, with whatever result.
    pub fn touched(&self) -> bool {
        !self.files.is_empty() || self.runs_control_plane() || self.manifests.contains("etcd.yaml")
    }

    pub fn runs_control_plane(&self) -> bool {
        self.manifests.contains("kube-apiserver.yaml")
    }

    /// An API server once signed this kubelet's certificate, or etcd stored a cluster here.
    pub fn once_worked(&self) -> bool {
        self.etcd_held_a_cluster
            || (self.files.contains("kubelet-client-current.pem") && !self.init_unfinished)
    }
}

fn push_line(text: &mut String, line: &str) {
    text.push_str(line);
    text.push('\n');
}

/// From `SECONDS.FRACTION`. A `date` that knows no `%N` gives whole seconds.
fn milliseconds(time: &str) -> Option<i64> {
    let (seconds, fraction) = time.split_once('.')?;
    let thousandths: i64 = fraction.get(..3).and_then(|digits| digits.parse().ok()).unwrap_or(0);
    seconds.parse::<i64>().ok()?.checked_mul(1000)?.checked_add(thousandths)
}

/// The first word that reads as a version, without a packager's suffix.
pub fn version_in(text: &str) -> Option<Version> {
    text.split([' ', '/']).find_map(|word| {
        let digits = word.trim_start_matches('v').split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut parts = digits.split('.').map(|part| part.parse().ok());
        Some(Version::new(parts.next()??, parts.next()??, parts.next().flatten().unwrap_or(0)))
    })
}
