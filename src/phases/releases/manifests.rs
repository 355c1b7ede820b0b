//! The operator's own files of objects. What is taken out of them stays in the cluster, as with `kubectl apply`.

use std::sync::Arc;

use futures::future::join_all;

use crate::addons::Key;
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::{Finding, Place};
use crate::spec::{Manifest, setting};
use crate::ssh::script;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, pods};
use crate::{kube, text};

const SERVER_SIDE: [&str; 5] =
    ["--server-side", "--force-conflicts", "--field-manager=keelwright-manifests", "-f", "-"];

#[derive(Clone)]
pub struct Surveyed {
    pub manifest: Manifest,
    /// Its name for people.
    name: String,
    state: State,
}

#[derive(Clone)]
enum State {
    Current,
    /// It is applied, but a workload of it has not rolled out.
    Unfinished,
    /// With the difference, where the API can tell it.
    Due(Option<String>),
    Refused(Finding),
}

pub async fn survey(run: &Run) -> Vec<Surveyed> {
    let inventory = run.scope.state_dir.parent().unwrap_or(&run.scope.state_dir);
    let mut surveys = Vec::new();
    for manifest in &run.spec().manifests {
        let name = manifest.path.strip_prefix(inventory).unwrap_or(&manifest.path).display().to_string();
        surveys.push(async move {
            Surveyed { manifest: manifest.clone(), name, state: state(run, manifest).await }
        });
    }
    join_all(surveys).await
}

/// What is missing may come with an earlier file, release or add-on.
fn may_pass(said: &str) -> bool {
    ["no matches for kind", "ensure CRDs are installed", "(NotFound)", "failed calling webhook"]
        .iter()
        .any(|it| said.contains(it))
}

async fn state(run: &Run, manifest: &Manifest) -> State {
    if run.survey.live().is_none() {
        return State::Due(None);
    }
    match run
        .kube
        .script(script!("diff.sh").args(SERVER_SIDE).stdin(manifest.text.as_bytes()).deadline(180))
        .await
    {
        Ok(diff) if diff.trim().is_empty() => {
            let workloads = Vec::from_iter(workloads(manifest).filter(|_| !run.is_scale_out()));
            let lags = join_all(workloads.iter().map(|key| lag(run, key))).await;
            if lags.iter().all(|lag| matches!(lag, Ok(None))) { State::Current } else { State::Unfinished }
        }
        // kubectl masks a Secret's data, but not a copy of it in an annotation.
        Ok(_) if manifest.objects.iter().any(|(_, object)| object["kind"] == "Secret") => State::Due(None),
        Ok(diff) => State::Due(Some(text::safe(&diff))),
        Err(kube::Error::Failed(said)) if !may_pass(&said) => State::Refused(refusal(manifest, &said)),
        Err(_) => State::Due(None),
    }
}

/// At the object that the API names.
fn refusal(manifest: &Manifest, said: &str) -> Finding {
    let is_named = |Key { kind, name, .. }: Key| {
        said.to_lowercase().contains(&kind.to_lowercase())
            && said.split([' ', '"', '/', ';', '(']).any(|word| word == name)
    };
    let object =
        manifest.objects.iter().find(|(_, object)| is_named(Key::of(object))).or(manifest.objects.first());
    Finding::error(
        "manifest-file-invalid",
        format!("the API refuses this: {}", text::tail(said, 3).join(" ")),
    )
    .fix("correct the object")
    .at(object.map(|(line, _)| Place { file: manifest.path.as_path().into(), line: *line }))
    .setting(setting::KEELWRIGHT_MANIFESTS)
}

impl Surveyed {
    pub fn step_name(&self) -> String {
        format!("manifest/{}", self.name)
    }

    pub fn plan(&self, run: &Arc<Run>, step: Step, plan: &mut Plan) {
        let diff = match &self.state {
            State::Current => return plan.add(step),
            State::Unfinished => {
                let (run, manifest) = (run.clone(), self.manifest.clone());
                return plan.add(step.run(|progress| async move {
                    await_rollouts(&run, &progress, &manifest).await?;
                    Ok(Done::Already("its workloads run".to_owned()))
                }));
            }
            State::Due(diff) => diff.clone(),
            State::Refused(finding) => {
                plan.findings.extend((!run.is_scale_out()).then(|| finding.clone()));
                None
            }
        };
        let restarts = diff.as_ref().is_some_and(|diff| diff.contains("\n-  generation:"))
            && workloads(&self.manifest).next().is_some();
        let change = Change { diff, ..Change::new(format!("apply {}", self.name)) };
        let (shared, file) = (run.clone(), self.clone());
        let step = step.changes([change.impact(if restarts { Impact::Restart } else { Impact::Safe })]);
        plan.add_for_member(run, step.run(|progress| async move { file.apply(&shared, &progress).await }));
    }

    async fn apply(&self, run: &Run, progress: &Progress) -> Result<Done, Failure> {
        let (apply, what) =
            ([&["apply"], &SERVER_SIDE[..]].concat(), format!("what {} depends on", self.name));
        let applied = wait::if_needed(run, progress, &what, 60, || async {
            match run.kube.kubectl_with(&apply, self.manifest.text.as_bytes()).await {
                Ok(_) => Ok(Poll::Ready(())),
                Err(kube::Error::Failed(said)) if may_pass(&said) => {
                    Ok(Poll::Not(text::tail(&said, 2).join(" ")))
                }
                Err(kube::Error::Failed(said)) => {
                    let Finding { place, message, .. } = refusal(&self.manifest, &said);
                    let line = place.map_or(1, |place| place.line);
                    Err(Failure::new(format!("{}:{line}: {message}", self.name))
                        .id("manifest-file-invalid")
                        .fix("correct the object"))
                }
                Err(error) => Err(error.into()),
            }
        });
        applied
            .await
            .map_err(|failure| wait::advise(failure, "list the file or release that brings it earlier"))?;
        await_rollouts(run, progress, &self.manifest).await?;
        Ok(Done::Changed(format!("applied {}", text::count(self.manifest.objects.len(), "object"))))
    }
}

fn workloads(manifest: &Manifest) -> impl Iterator<Item = Key> {
    let is_rolled = |object: &&serde_json::Value| object["spec"]["updateStrategy"]["type"] != "OnDelete";
    let objects = manifest.objects.iter().map(|(_, object)| object).filter(is_rolled);
    objects.filter(|it| it["apiVersion"] == "apps/v1" && it["kind"] != "ReplicaSet").map(Key::of)
}

fn namespace(key: &Key) -> &str {
    if key.namespace.is_empty() { "default" } else { &key.namespace }
}

/// What its rollout is waiting for.
async fn lag(run: &Run, key: &Key) -> Result<Option<String>, kube::Error> {
    let object = format!("{}/{}", key.kind, key.name);
    match run.kube.kubectl(&["rollout", "status", "--watch=false", "-n", namespace(key), &object]).await {
        Ok(status) => Ok(status.starts_with("Waiting").then_some(status)),
        Err(kube::Error::Failed(said)) if said.contains("progress deadline") => Ok(Some(said)),
        Err(error) => Err(error),
    }
}

async fn await_rollouts(run: &Run, progress: &Progress, manifest: &Manifest) -> Result<(), Failure> {
    for workload in Vec::from_iter(workloads(manifest)) {
        await_rollout(run, progress, &workload).await?;
    }
    Ok(())
}

async fn await_rollout(run: &Run, progress: &Progress, key: &Key) -> Result<(), Failure> {
    let namespace = namespace(key);
    let object = ["-n", namespace, &format!("{}/{}", key.kind, key.name)];
    let workload: serde_json::Value = run.kube.get(&object).await?.unwrap_or_default();
    wait::if_needed(run, progress, &key.to_string(), pods::STALL_SECONDS, || async {
        let Some(status) = lag(run, key).await? else { return Ok(Poll::Ready(())) };
        let mut pods: Vec<kube::Pod> = run.kube.list(&["pods", "-n", namespace]).await?;
        pods.retain(|pod| {
            kube::selector::picks(&workload["spec"]["selector"], &serde_json::json!(pod.metadata.labels))
        });
        // An older one may be what this change is to replace.
        match pods.iter().max_by_key(|pod| pod.metadata.creation_timestamp).filter(|pod| !pod.is_ready()) {
            Some(newest) => pods::examine(run, newest).await.map(Poll::Stage),
            None => Ok(Poll::Stage(text::safe(status.trim()))),
        }
    })
    .await
}
