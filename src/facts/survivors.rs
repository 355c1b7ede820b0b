//! What is left of a cluster that is to be restored.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::health::{Flags, Manifest};
use super::{Cluster, HostFacts, Live, Record, Survey, image_version};
use crate::backup::{Backup, key};
use crate::render::{etcd, kubeadm};
use crate::spec::{EtcdMode, Host, setting};

/// The hosts that answer, and have all but perhaps etcd's data. Each list is in the inventory's order.
#[derive(Clone, Debug, Default)]
pub struct Survivors {
    pub control_planes: Vec<String>,
    pub etcd_members: Vec<String>,
    pub workers: Vec<String>,
}

impl Survivors {
    pub fn of(survey: &Survey, ca_pem: &str) -> Self {
        let ca_hash = crate::pki::ca_hash(ca_pem);
        let is_stacked = survey.spec.etcd.mode == EtcdMode::Stacked;
        let mut survivors = Self::default();
        for host in &survey.spec.hosts {
            let Some(facts) = survey.facts.get(&host.name) else { continue };
            let kube = &facts.kube;
            let has_joined =
                kube.built_by_us && kube.files.contains("kubelet.conf") && kube.ca_hash() == ca_hash;
            let is_plane = host.roles.control_plane
                && has_joined
                && kube.files.contains("ca.key")
                && is_at_its_address(facts)
                && facts.flags_of("etcd").is_empty() != is_stacked;
            let is_member = if is_stacked { is_plane } else { is_external_member(host, facts) };
            for (list, belongs) in [
                (&mut survivors.control_planes, is_plane),
                (&mut survivors.etcd_members, is_member),
                (&mut survivors.workers, has_joined && host.is_node() && !host.roles.control_plane),
            ] {
                list.extend(belongs.then(|| host.name.clone()));
            }
        }
        survivors
    }

    pub fn nodes(&self) -> impl Iterator<Item = &String> {
        self.control_planes.iter().chain(&self.workers)
    }

    /// Those that answer, and have to be set up again in some role.
    pub fn others(&self, survey: &Survey) -> BTreeSet<String> {
        let is_whole = |host: &Host| {
            (!host.is_node() || self.nodes().any(|name| *name == host.name))
                && (!host.roles.etcd || self.etcd_members.contains(&host.name))
        };
        let answering = survey.spec.hosts.iter().filter(|host| survey.facts.contains_key(&host.name));
        answering.filter(|host| !is_whole(host)).map(|host| host.name.clone()).collect()
    }
}

fn is_at_its_address(facts: &HostFacts) -> bool {
    let flags = facts.flags_of("kube-apiserver");
    let address = flags.get("advertise-address").and_then(|address| address.parse::<IpAddr>().ok());
    !flags.is_empty() && address.is_none_or(|address| facts.has_address(address))
}

fn is_external_member(host: &Host, facts: &HostFacts) -> bool {
    host.roles.etcd
        && facts.owned.contains(etcd::ENVIRONMENT_PATH)
        && facts.etcd_files.contains_key(etcd::ENVIRONMENT_PATH)
        && facts.versions.contains_key("etcd")
}

impl HostFacts {
    /// In the manifest of a static pod of ours. Empty if there is none.
    pub fn flags_of(&self, pod: &str) -> Flags {
        self.static_pods.get(pod).map(|pod| Manifest::parse("", &pod.manifest).flags()).unwrap_or_default()
    }

    /// The release of its API server's manifest.
    pub fn control_plane_release(&self) -> Option<semver::Version> {
        image_version(&self.static_pods.get("kube-apiserver")?.image()?)
    }

    /// The host and port in the configuration that we left on a control plane.
    pub fn configured_endpoint(&self) -> Option<(String, u16)> {
        let document = serde_yaml::Deserializer::from_str(self.texts.get(kubeadm::CLUSTER)?).next()?;
        let config: Value = serde::Deserialize::deserialize(document).ok()?;
        let (host, port) = config["controlPlaneEndpoint"].as_str()?.rsplit_once(':')?;
        Some((host.to_owned(), port.parse().ok()?))
    }
}

impl Survey {
    /// The same hosts with no cluster, and with the backup's install-only settings in the place of the inventory's.
    /// Only the endpoint's address and name, the registry, and the patch release may be new.
    pub fn with_settings_of(&self, backup: &Backup) -> Self {
        let (index, wanted) = (&backup.index, &self.wanted);
        let mut config = index.configuration.clone();
        if wanted.is_set(setting::KUBE_VERSION) && wanted.version.minor == index.kubernetes.minor {
            config["kubernetesVersion"] = format!("v{}", wanted.version).into();
        }
        let ciphers = setting::KUBE_ENCRYPTION_ALGORITHM.kind.choices();
        let words = backup.key(key::ENCRYPTION).unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        let cipher = words.into_iter().find(|word| ciphers.contains(word)).map(str::to_owned);
        let live = Live {
            healthy: Vec::new(),
            ca_pem: String::new(),
            ca_hash: String::new(),
            ours: true,
            record: index.config_maps.get(Record::NAME).map(Record::parse),
            config,
            config_maps: index.config_maps.clone(),
            addons: [&index.pod_network[..], &index.other_addons].concat(),
            others_addons: Default::default(),
            shows_cluster_info: false,
            confines_system_pods: false,
            dns_address: None,
            cipher: cipher.clone(),
            nodes: Vec::new(),
            etcd: Ok(Vec::new()),
            peers: super::Peers::default(),
        };
        let (mut spec, mut mismatches) = super::install_only::running_spec(wanted, &live, &self.facts);
        super::keep_to_what_runs(&mut spec, &live);
        if wanted.endpoint.mode == spec.endpoint.mode {
            (spec.endpoint.address, spec.endpoint.name) =
                (wanted.endpoint.address, wanted.endpoint.name.clone());
        }
        if wanted.is_set(setting::KUBE_IMAGE_REPO) {
            spec.supply.kube_image_repo.clone_from(&wanted.supply.kube_image_repo);
        }
        if !index.built_by_keelwright && backup.key(key::ENCRYPTION).is_some() {
            spec.control_plane.encryption = cipher.or(Some(ciphers[0].to_owned()));
        }
        mismatches.retain(|it| it.setting.fixed.is_some_and(|fixed| fixed.get(wanted) != fixed.get(&spec)));
        let survey = Self::new(&spec, Cluster::Absent, self.facts.clone(), self.unreachable.clone());
        Self { wanted: wanted.clone(), mismatches, ..survey }
    }
}
