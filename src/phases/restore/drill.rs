//! Restores into a scratch etcd on one host, to show what a backup holds and that its keys fit.

use std::sync::{Arc, OnceLock};

use base64::Engine;
use serde::Deserialize;

use super::{Origin, RESTORE};
use crate::artifacts::{self, Artifact};
use crate::backup::{self, Opened, key};
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::version_in;
use crate::kube::etcd::with_snapshots;
use crate::phases::prepare::binaries;
use crate::render::api_server::ENCRYPTION_DIR;
use crate::spec::Component;
use crate::ssh::script;
use crate::steps::{Plan, Run, Target};
use crate::text;

/// `own_tools` of `snapshots.sh`.
const TOOLS: &str = "/usr/local/lib/keelwright/etcd";
/// Each with its directory in etcd.
const KINDS: [(&str, &str); 8] = [
    ("Node", "minions/"),
    ("Namespace", "namespaces/"),
    ("Deployment", "deployments/"),
    ("StatefulSet", "statefulsets/"),
    ("Pod", "pods/"),
    ("ConfigMap", "configmaps/"),
    ("Secret", "secrets/"),
    ("PersistentVolume", "persistentvolumes/"),
];

/// What the drill found, in sentences.
pub type Report = Arc<OnceLock<Vec<String>>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Range {
    count: usize,
    kvs: Vec<Stored>,
}

/// Both in base64.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    key: String,
    value: String,
}

fn runs_etcd(target: &Target) -> bool {
    target.host.roles.etcd && target.facts.listening.iter().any(|it| it.process == "etcd")
}

/// One that has etcd's binaries, if any has, and then the snapshot.
pub fn host<'a>(run: &'a Run, origin: &Origin) -> Option<Target<'a>> {
    let has_it = |name: &str| matches!(origin, Origin::Snapshot { host: Some(host), .. } if host == name);
    let core = run.reachable().filter(|it| it.host.roles.etcd || it.host.roles.control_plane);
    core.min_by_key(|it| (!runs_etcd(it), !has_it(it.name)))
}

pub fn plan(run: &Arc<Run>, origin: &Origin, report: &Report) -> Plan {
    let mut plan = Plan::default();
    let Some(target) = host(run, origin) else { return plan };
    let release = (!runs_etcd(&target)).then(|| etcd_release(run, origin, &target));
    release.iter().for_each(|artifact| plan.download(target.name, artifact));
    let step = Step::new(target.name, RESTORE, "drill")
        .change(format!("restore {origin} into a scratch etcd, and remove that again"));
    let (run, origin, report) = (run.clone(), origin.clone(), report.clone());
    plan.add(step.run(|progress| async move {
        drop(report.set(drill(&run, &origin, release.as_ref(), &progress).await?));
        Ok(Done::Already("the scratch etcd served the data".to_owned()))
    }));
    plan
}

/// The inventory's, unless that is too old for the backup.
fn etcd_release(run: &Run, origin: &Origin, target: &Target) -> Artifact {
    let mut spec = run.spec().clone();
    let wrote_it = origin.backup().and_then(|backup| version_in(&backup.index.etcd));
    if let Some(later) = wrote_it.filter(|version| version.minor > spec.etcd.version.minor) {
        spec.supply.retarget(&[Component::Etcd], &spec.etcd.version, &later);
        spec.etcd.version = later;
    }
    artifacts::component(&spec, Component::Etcd, target.node.arch, false)
}

async fn drill(
    run: &Run,
    origin: &Origin,
    release: Option<&Artifact>,
    progress: &Progress,
) -> Result<Vec<String>, Failure> {
    let target = run.target(&progress.id.host)?;
    if let Some(artifact) = release {
        binaries::stage(run, &target, progress, (artifact, Component::Etcd), TOOLS).await?;
    }
    let snapshot = origin.deliver(run, &target, progress).await?;
    progress.doing("restoring into a scratch etcd");
    let tools = if release.is_some() { "staged" } else { "running" };
    let script =
        with_snapshots(script!("drill.sh")).args([tools, &snapshot]).args(KINDS.map(|(_, path)| path));
    let said = target.ask_for_secret(script.deadline(1800)).await?;
    let mut ranges: Vec<Range> = said.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let Some(secrets) = ranges.pop().filter(|_| ranges.len() == KINDS.len() && ranges[1].count > 0) else {
        return Err(Failure::new("the snapshot holds no Kubernetes cluster under /registry")
            .id("backup-damaged")
            .fix("use another"));
    };
    let counts: Vec<String> =
        KINDS.iter().zip(&ranges).map(|((kind, _), range)| text::count(range.count, kind)).collect();

    let configuration = match origin.backup() {
        Some(backup) => backup.key(key::ENCRYPTION).map(str::to_owned),
        None => {
            let plane = run.target(&run.first)?;
            let named = plane.facts.flags_of("kube-apiserver").swap_remove("encryption-provider-config");
            plane.link.read(&named.unwrap_or_else(|| format!("{ENCRYPTION_DIR}/config.yaml"))).await?
        }
    };
    Ok(vec![format!("it holds {}", counts.join(", ")), open_one(&secrets.kvs, configuration.as_deref())?])
}

fn open_one(secrets: &[Stored], configuration: Option<&str>) -> Result<String, Failure> {
    let decode = |text: &str| base64::engine::general_purpose::STANDARD.decode(text).unwrap_or_default();
    let mut verdict = "it has no Secret to decrypt".to_owned();
    for Stored { key, value } in secrets {
        let path = String::from_utf8_lossy(&decode(key)).into_owned();
        let name = path.trim_start_matches("/registry/secrets/");
        verdict = match backup::open_secret(&path, &decode(value), configuration) {
            Ok(Opened::Decrypted(provider)) => {
                return Ok(format!("the Secret {name} was decrypted with its {provider} key"));
            }
            Ok(Opened::NeedsKms) => {
                return Ok(format!("untested: the Secret {name} opens only with the key management service"));
            }
            Ok(Opened::Plain) => format!("the Secret {name} was read; it is not encrypted at rest"),
            Err(why) => {
                let fix = "the API servers could not read it either: find the encryption configuration that has this key";
                return Err(Failure::new(format!("the Secret {name} {why}"))
                    .id("backup-incomplete")
                    .fix(fix));
            }
        };
    }
    Ok(verdict)
}
