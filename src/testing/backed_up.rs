//! A backup of the made-up cluster.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use age::secrecy::ExposeSecret;
use tempfile::NamedTempFile;

use super::World;
use crate::backup::{self, CONTROL_PLANE, Encryption, File, Files, Index, Key, key};
use crate::facts::Record;
use crate::ops::Source;
use crate::pki;

static IDENTITY: LazyLock<age::pq::Identity> = LazyLock::new(age::pq::Identity::generate);

/// Whole sectors with this text at their start, and their checksum.
pub fn snapshot_with(text: &str, sectors: usize) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(sectors * 512, 0);
    let checksum = hex::decode(crate::artifacts::sha256_hex(&bytes)).unwrap();
    [bytes, checksum].concat()
}

impl World {
    /// With texts that only stand for the keys.
    pub fn backup_contents(&self) -> (Index, Files) {
        let mut texts: BTreeMap<&str, &str> = key::OF_KUBERNETES.map(|name| (name, name)).into();
        let etcd_ca = self.facts.values().find_map(|facts| facts.etcd_files.get(pki::CA_CERT));
        texts.extend([(key::CA_CERT, &*self.live.ca_pem), (key::ETCD_KEY, key::ETCD_KEY)]);
        texts.insert(key::ETCD_CERT, etcd_ca.map_or(key::ETCD_CERT, String::as_str));
        let path = |name: &str| format!("{CONTROL_PLANE}/etc/kubernetes/pki/{name}");
        let record = self.live.record.iter().flatten().map(|it| serde_json::to_string(it).unwrap());
        let index = Index {
            format: Index::FORMAT,
            keelwright: "0.1.0".into(),
            taken: "2026-12-31T12:00:00Z".parse().unwrap(),
            cluster: self.spec.name.clone(),
            kubernetes: self.live.version().unwrap(),
            etcd: "3.6.5".into(),
            built_by_keelwright: self.live.ours,
            nodes: self.live.nodes.iter().map(|node| node.name().to_owned()).collect(),
            configuration: self.live.config.clone(),
            config_maps: record
                .map(|json| (Record::NAME.into(), [(Record::KEY.into(), json)].into()))
                .collect(),
            pod_network: self.live.workloads_of(crate::spec::Part::PodNetwork).cloned().collect(),
            other_addons: Vec::new(),
            keys: texts.keys().map(|name| (name.to_string(), path(name))).collect(),
            mounted: Vec::new(),
        };
        (
            index,
            texts
                .iter()
                .map(|(name, text)| (path(name), File { mode: 0o600, bytes: text.as_bytes().into() }))
                .collect(),
        )
    }

    /// The source names the file, which lasts as long as its handle.
    pub fn backup(&self) -> (NamedTempFile, Source) {
        let (file, (index, files), snapshot) =
            (NamedTempFile::new().unwrap(), self.backup_contents(), snapshot_with("", 1));
        let encryption = Encryption::Recipients(vec![IDENTITY.to_public().to_string()]);
        backup::write(&file, &encryption, &index, &files, (&*snapshot, snapshot.len() as u64)).unwrap();
        let key = Some(Key::identities(IDENTITY.to_string().expose_secret()));
        let source = Source::File { path: file.path().into(), key };
        (file, source)
    }

    /// The host is reinstalled, and the cluster goes down.
    pub fn reimage(&mut self, name: &str) {
        self.facts.insert(name.to_owned(), super::bare_facts(self.spec.host(name).unwrap()));
        self.go_down();
    }

    pub fn go_down(&mut self) {
        self.facts.values_mut().for_each(|facts| facts.kube.api_ready = false);
        self.cluster = Some(crate::facts::Cluster::Down { witnesses: Vec::new(), why: "it is down".into() });
    }
}
