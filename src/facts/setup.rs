//! All that a host of another tool's cluster runs with, and what it would run with as ours.

use std::collections::BTreeMap;
use std::net::IpAddr;

use semver::Version;
use serde_json::Value;

use super::health::Manifest;
use super::{Peer, Survey, encoded, version_in};
use crate::kube;
use crate::render::{File, containerd, kubeadm};
use crate::spec::{Host, Node};
use crate::ssh::{Link, script};

/// It holds passwords, and so has no `Debug`.
#[derive(Clone, Default)]
pub struct Setup {
    pub node: Peer,
    /// Of kubelet, containerd and etcd where they run: the unit's own file, and then its drop-ins.
    pub units: BTreeMap<String, Vec<File>>,
    /// Of the same.
    pub arguments: BTreeMap<String, Vec<String>>,
    /// The paths of those, and of kubeadm and kubectl.
    pub binaries: BTreeMap<String, String>,
    pub kubeadm: Option<Version>,
    /// The packages' files for kubelet's flags, where they also set other variables.
    pub kubelet_variable_files: Vec<String>,
    pub effective: Effective,
    /// What containers start from where no `base_runtime_spec` is given.
    pub default_runtime_spec: Value,
    /// Other paths of `/etc/kubernetes/pki`.
    pub certificate_aliases: Vec<String>,
    /// The first provider in the API server's encryption configuration.
    pub cipher: Option<String>,
    /// What the endpoint resolves to here.
    pub endpoint_addresses: Vec<IpAddr>,
}

/// Settings with every default filled in by the program that reads them.
#[derive(Clone, Default)]
pub struct Effective {
    pub containerd: Value,
    /// The text of each static pod's manifest, by its file's name.
    pub manifests: BTreeMap<String, String>,
}

impl Setup {
    pub async fn read(survey: &Survey, host: &str, link: &Link) -> Result<Self, String> {
        let endpoint = survey.live().and_then(|live| live.endpoint()).unwrap_or_default().0;
        let script = script!("setup.sh").using(kube::SHELL).arg(endpoint);
        let (node, items) = tokio::try_join!(Peer::read(survey, host, link), encoded::read(link, script))?;
        let mut setup = Self { node, effective: Effective::of(&items), ..Self::default() };
        for encoded::Item { kind, name, text } in items {
            match kind.as_str() {
                "binary" => {
                    drop(setup.binaries.insert(name, text.trim().trim_end_matches(" (deleted)").to_owned()))
                }
                "arguments" => drop(setup.arguments.insert(name, text.lines().map(str::to_owned).collect())),
                "kubeadm" => setup.kubeadm = version_in(text.trim()),
                "default-spec" => {
                    setup.default_runtime_spec = serde_json::from_str(&text).unwrap_or_default()
                }
                "certificates" if !setup.certificate_aliases.contains(&name) => {
                    setup.certificate_aliases.push(name)
                }
                "kubelet-variables" => setup.kubelet_variable_files.push(name),
                "cipher" => setup.cipher = Some(text.trim().to_owned()),
                "endpoint" => {
                    setup.endpoint_addresses = text.lines().filter_map(|it| it.parse().ok()).collect()
                }
                _ => {
                    if let Some(unit) = kind.strip_prefix("unit-") {
                        setup.units.entry(unit.to_owned()).or_default().push(File::new(name, text));
                    }
                }
            }
        }
        Ok(setup)
    }

    /// `text` with kubeadm's own directory for the certificates.
    pub fn with_usual_paths(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for alias in &self.certificate_aliases {
            for end in ["/", "\n", "\""] {
                text = text.replace(&format!("{alias}{end}"), &format!("/etc/kubernetes/pki{end}"));
            }
        }
        text
    }

    /// With the usual paths.
    pub fn pod(&self, name: &str) -> Option<Manifest> {
        let text = self.effective.manifests.get(&format!("{name}.yaml"))?;
        Some(Manifest::parse(name, &self.with_usual_paths(text)))
    }
}

impl Effective {
    fn of(items: &[encoded::Item]) -> Self {
        let of_kind = |kind: &'static str| items.iter().filter(move |item| item.kind == kind);
        let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        Self {
            containerd: of_kind("containerd")
                .find_map(|it| toml::from_str(&it.text).ok())
                .unwrap_or_default(),
            manifests: of_kind("manifest").map(|item| (file_name(&item.name), item.text.clone())).collect(),
        }
    }

    /// The files from which [`Self::read`] tells what the node would run with in `survey`'s cluster.
    pub fn inputs(survey: &Survey, host: &Host, node: &Node) -> Vec<String> {
        let spec = &survey.spec;
        let version = survey.facts[&host.name].versions.get("containerd").unwrap_or(&spec.runtime.containerd);
        let mut inputs = vec![containerd::service_files(spec, host, node, version).remove(0).content];
        if !host.roles.control_plane {
            inputs.push(String::new());
            return inputs;
        }
        inputs.push(
            kubeadm::node_file(spec, node).content + &kubeadm::cluster_file(spec, &survey.layout).content,
        );
        for patch in kubeadm::patches(spec) {
            inputs.extend([patch.path.rsplit('/').next().unwrap_or_default().to_owned(), patch.content]);
        }
        inputs
    }

    pub async fn read(link: &Link, inputs: &[String]) -> Result<Self, String> {
        Ok(Self::of(&encoded::read(link, script!("would_run.sh").using(kube::SHELL).args(inputs)).await?))
    }
}
