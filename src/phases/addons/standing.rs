//! How an add-on in the cluster differs from what the spec asks for.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::addons::{DIGEST_ANNOTATION, Key, Objects, PART_LABEL, Rendered};
use crate::kube::{self, Kube, VERIFIED};
use crate::spec::Part;

/// Everything that `Rendered::configuration` can hold.
const CONFIGURATION_KINDS: [&str; 5] = [
    "ipaddresspools.metallb.io",
    "l2advertisements.metallb.io",
    "bgpadvertisements.metallb.io",
    "bgppeers.metallb.io",
    "secrets",
];

#[derive(Clone, Debug, Default)]
struct Seen {
    digest: String,
    verified: String,
}

/// The add-on's objects that the cluster has. Empty before there is a cluster.
#[derive(Clone, Debug, Default)]
pub struct Standing(HashMap<Key, Seen>);

impl Standing {
    pub async fn read(kube: &Kube, part: Part, addon: &Rendered) -> Result<Self, kube::Error> {
        let columns = format!(
            "custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name,\
             DIGEST:.metadata.annotations.{DIGEST_ANNOTATION},VERIFIED:.metadata.annotations.{VERIFIED}"
        );
        let get = ["get", "--ignore-not-found", "--no-headers", "-o", &columns];
        let names: Vec<Value> = addon.objects.0.iter().map(name_only).collect();
        let names = json!({"apiVersion": "v1", "kind": "List", "items": names}).to_string();
        let mut standing = Self::parse(&kube.kubectl_with(&[&get[..], &["-f", "-"]].concat(), names).await?);

        let defined = |kind: &&str| !kind.contains('.') || standing.0.keys().any(|key| key.name == *kind);
        if CONFIGURATION_KINDS.iter().all(defined) {
            let (kinds, ours) = (CONFIGURATION_KINDS.join(","), format!("{PART_LABEL}={}", part.name()));
            let listing =
                kube.kubectl(&[&get[..], &["--all-namespaces", &kinds, "-l", &ours]].concat()).await?;
            standing.0.extend(Self::parse(&listing).0);
        }
        Ok(standing)
    }

    pub(super) fn parse(table: &str) -> Self {
        let rows = table.lines().filter_map(|row| {
            let mut cells = row.split_whitespace().map(|cell| cell.replace("<none>", ""));
            let key = Key { kind: cells.next()?, namespace: cells.next()?, name: cells.next()? };
            Some((key, Seen { digest: cells.next()?, verified: cells.next()? }))
        });
        Self(rows.collect())
    }

    pub fn has(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_installed(&self) -> bool {
        self.0.keys().any(Key::is_workload)
    }

    /// Those of `objects` that the cluster lacks, or has from another spec.
    pub fn outdated(&self, objects: &Objects) -> Vec<Value> {
        let is_current = |object: &Value| {
            let digest = &object["metadata"]["annotations"][DIGEST_ANNOTATION];
            self.0.get(&Key::of(object)).is_some_and(|seen| *digest == seen.digest)
        };
        objects.0.iter().filter(|object| !is_current(object)).cloned().collect()
    }

    /// Pools and peers of ours that the inventory no longer has, each before what it refers to.
    pub fn surplus(&self, addon: &Rendered) -> Vec<Key> {
        let wanted: Vec<Key> = addon.objects.0.iter().chain(&addon.configuration.0).map(Key::of).collect();
        let mut surplus: Vec<Key> = self.0.keys().filter(|key| !wanted.contains(key)).cloned().collect();
        surplus
            .sort_by_key(|key| (["IPAddressPool", "Secret"].contains(&key.kind.as_str()), key.to_string()));
        surplus
    }

    /// Whether `verify` has passed on the add-on as it is described by `digest`.
    pub fn is_verified(&self, digest: &str) -> bool {
        self.0.values().any(|seen| seen.verified == digest)
    }
}

fn name_only(object: &Value) -> Value {
    let Key { kind, namespace, name } = Key::of(object);
    json!({"apiVersion": object["apiVersion"], "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}
