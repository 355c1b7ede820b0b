//! The releases that the cluster has, from the Secrets in which Helm keeps them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::artifacts::Stored;
use crate::finding::Finding;
use crate::kube;
use crate::spec::Release;
use crate::steps::Run;

/// Helm puts these labels on each revision, and a rollback brings back those of the one that it returns to.
const OWNER: &str = "keelwright/release";
const CHART: &str = "keelwright/chart";
const SECRETS: &str = "keelwright/secrets";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// `keelwright_helm_releases`. Only these are ever uninstalled.
    Operator,
    Addon,
}

impl Owner {
    fn label(self) -> &'static str {
        if self == Self::Operator { "listed" } else { "addon" }
    }
}

/// The latest revision of a release.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    /// In Helm's words, such as `deployed`, `failed` or `pending-upgrade`.
    pub status: String,
    /// The latest revision that worked.
    pub good_revision: Option<u32>,
    /// `None` where somebody else has installed it.
    pub owner: Option<Owner>,
    /// The start of its chart's digest.
    pub chart_digest: String,
    /// Its values may hold secrets.
    pub has_secrets: bool,
    /// These two are empty until [`Self::read_contents`].
    pub version: String,
    pub values: Map<String, Value>,
}

/// As `--labels` takes them. A label has room for 63 characters.
pub fn labels(owner: Owner, release: &Release, chart: &Stored) -> String {
    format!(
        "{OWNER}={},{CHART}={},{SECRETS}={}",
        owner.label(),
        &chart.sha256[..40],
        release.values.has_secrets
    )
}

fn unreadable(error: kube::Error) -> Finding {
    Finding::error("api-unavailable", format!("the Helm releases cannot be read: {error}"))
        .fix("run `keelwright check`, which says why the API is down")
}

pub async fn installed(run: &Run) -> Result<Vec<Installed>, Finding> {
    if run.survey.live().is_none() {
        return Ok(Vec::new());
    }
    // As a table, the API sends no contents.
    let list = ["get", "secrets", "--all-namespaces", "-l", "owner=helm", "--no-headers", "--show-labels"];
    Ok(parse(&run.kube.kubectl(&list).await.map_err(unreadable)?))
}

fn parse(table: &str) -> Vec<Installed> {
    let revision = |row: &str| {
        let (namespace, labels) = row.split_whitespace().next().zip(row.split_whitespace().last())?;
        let labels: BTreeMap<&str, &str> =
            labels.split(',').filter_map(|label| label.split_once('=')).collect();
        let label = |key: &str| labels.get(key).copied().unwrap_or_default();
        Some(Installed {
            name: label("name").to_owned(),
            namespace: namespace.to_owned(),
            revision: label("version").parse().ok()?,
            status: label("status").to_owned(),
            owner: [Owner::Operator, Owner::Addon].into_iter().find(|owner| owner.label() == label(OWNER)),
            chart_digest: label(CHART).to_owned(),
            has_secrets: label(SECRETS) != "false",
            ..Installed::default()
        })
    };
    let mut revisions: Vec<Installed> = table.lines().filter_map(revision).collect();
    revisions.sort_by_key(|it| it.revision);
    let mut latest: BTreeMap<(String, String), Installed> = BTreeMap::new();
    for mut it in revisions {
        let key = (it.namespace.clone(), it.name.clone());
        let worked = ["deployed", "superseded"].contains(&it.status.as_str());
        it.good_revision = worked.then_some(it.revision).or_else(|| latest.get(&key)?.good_revision);
        latest.insert(key, it);
    }
    // `helm uninstall --keep-history` leaves these.
    latest.into_values().filter(|it| it.status != "uninstalled").collect()
}

impl Installed {
    pub fn is(&self, release: &Release) -> bool {
        self.name == release.name && self.namespace == release.namespace
    }

    pub fn secret(&self) -> String {
        format!("secret/sh.helm.release.v1.{}.v{}", self.name, self.revision)
    }

    pub async fn read_contents(&mut self, run: &Run) -> Result<(), Finding> {
        let get = ["get", "-n", &self.namespace, &self.secret(), "-o=jsonpath={.data.release}"];
        let contents = decode(&run.kube.kubectl(&get).await.map_err(unreadable)?).unwrap_or_default();
        self.version = contents["chart"]["metadata"]["version"].as_str().unwrap_or_default().to_owned();
        self.values = contents["config"].as_object().cloned().unwrap_or_default();
        Ok(())
    }
}

fn decode(data: &str) -> Option<Value> {
    let packed = STANDARD.decode(STANDARD.decode(data.trim()).ok()?).ok()?;
    serde_json::from_slice(
        &std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).ok()?.into_bytes(),
    )
    .ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_latest_revision_counts_and_remembers_the_last_that_worked() {
        let row = |name: &str, revision: u32, status: &str| {
            format!(
                "web sh.helm.release.v1 helm.sh/release.v1 1 5d name={name},owner=helm,status={status},version={revision}\n"
            )
        };
        let table = [
            row("a", 10, "failed"),
            row("a", 8, "superseded"),
            row("a", 9, "deployed"),
            row("b", 1, "uninstalled"),
        ];
        let [a] = &super::parse(&table.concat())[..] else { panic!() };
        assert_eq!((a.revision, a.good_revision, a.owner, a.has_secrets), (10, Some(9), None, true));
    }
}
