//! Looks at a release's new pods while Helm waits, as Helm itself only says that time ran out.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::engine::{Failure, Progress};
use crate::kube::{Pod, selector};
use crate::spec::Release;
use crate::steps::{Run, pods};
use crate::text;

const LOOK_EVERY: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 12;
/// A pod may crash until another of its release is up. This many more times after the last came up is no such wait.
const HOPELESS_RESTARTS: u32 = 2;

pub struct Watch<'a> {
    run: &'a Run,
    release: &'a Release,
    /// The pods from before, whose troubles this very change may be meant to end.
    old: Vec<(String, Option<Timestamp>)>,
}

fn identity(pod: &Pod) -> (String, Option<Timestamp>) {
    (pod.metadata.name.clone(), pod.metadata.creation_timestamp)
}

fn restarts(pod: &Pod) -> u32 {
    pod.containers().map(|container| container.restart_count).sum()
}

impl<'a> Watch<'a> {
    pub async fn before(run: &'a Run, release: &'a Release) -> Result<Self, Failure> {
        let old: Vec<Pod> = run.kube.list(&["pods", "-n", &release.namespace]).await?;
        Ok(Self { run, release, old: old.iter().map(identity).collect() })
    }

    /// Its new pods that are Ready or done, and the others. None while the API does not answer.
    async fn pods(&self) -> (Vec<Pod>, Vec<Pod>) {
        let kinds = ["deployments,statefulsets,daemonsets,jobs,pods", "-n", &self.release.namespace];
        let objects: Vec<Value> = self.run.kube.list(&kinds).await.unwrap_or_default();
        let is_its = |object: &&Value| {
            let notes = &object["metadata"]["annotations"];
            notes["meta.helm.sh/release-name"] == self.release.name || notes["helm.sh/hook"].is_string()
        };
        let selectors: Vec<&Value> =
            objects.iter().filter(is_its).map(|workload| &workload["spec"]["selector"]).collect();
        let belongs = |pod: &&Value| {
            is_its(pod) || selectors.iter().any(|it| selector::picks(it, &pod["metadata"]["labels"]))
        };
        let all = objects.iter().filter(|object| object["kind"] == "Pod").filter(belongs);
        let all = all.filter_map(|pod| serde_json::from_value::<Pod>(json!(pod)).ok());
        let new =
            all.filter(|pod| pod.metadata.deletion_timestamp.is_none() && !self.old.contains(&identity(pod)));
        new.partition(|pod| pod.is_ready() || pod.status.phase == "Succeeded")
    }

    /// Ends only when waiting longer is pointless.
    pub async fn until_stuck(&self, progress: &Progress) -> Failure {
        let (mut most_ready, mut restarts_then, mut shown) = (0, 0, String::new());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let (ready, waiting) = self.pods().await;
            let restarts_now = waiting.iter().map(restarts).max().unwrap_or_default();
            if ready.len() > most_ready {
                (most_ready, restarts_then) = (ready.len(), restarts_now);
            }
            let (mut stuck, mut stage) = (None, None);
            for pod in waiting.iter().take(5) {
                match pods::examine(self.run, pod).await {
                    Ok(said) => stage = stage.or(Some(said)),
                    Err(failure) if failure.id.as_deref() == Some("pod-image-pull") => return failure,
                    Err(failure) => stuck = stuck.or(Some(failure)),
                }
            }
            match (stuck, stage) {
                (Some(failure), None) if restarts_now >= restarts_then + HOPELESS_RESTARTS => return failure,
                (_, Some(stage)) if stage != shown => {
                    progress.doing(format!("waiting for {}: {stage}", self.release));
                    shown = stage;
                }
                _ => {}
            }
        }
    }

    /// What Helm said, with the last lines of a pod that has not come up.
    pub async fn explain(&self, said: String) -> Failure {
        let failure = |cause| Failure::new(cause).id("release-failed");
        let Some(pod) = self.pods().await.1.into_iter().next() else {
            return failure(said).fix("correct its values or its chart");
        };
        let stage = match pods::examine(self.run, &pod).await {
            Ok(stage) => stage,
            Err(stuck) => return stuck,
        };
        let mut evidence = pods::events(self.run, &pod.metadata.name).await;
        if let Some(container) = pod.containers().find(|it| !it.ready && it.state["waiting"].is_null()) {
            evidence.extend(text::tail(&pods::log(self.run, &pod, container).await, LOG_LINES));
        }
        failure(format!("{stage} ({said})"))
            .fix("fix what its pod shows; if it is only slow, raise its `timeout`")
            .evidence(evidence)
    }
}
