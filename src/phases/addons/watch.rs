//! Waits for add-ons' pods, and stops waiting as soon as one cannot start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::addons::{DIGEST_ANNOTATION, Objects, WORKLOAD_LABEL};
use crate::engine::{Failure, Progress};
use crate::kube::Pod;
use crate::steps::wait::{self, Stall, pause};
use crate::steps::{Run, pods};
use crate::text;

const POLL: Duration = Duration::from_secs(1);
/// A pod without a readiness probe counts as ready in the moment before it crashes.
const SETTLE: Duration = Duration::from_secs(4);
/// Most pods are Ready by then, and a closer look costs several calls a pod.
const FIRST_LOOK: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_secs(3);
const LOG_LINES: usize = 12;

/// One pod that has to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    pub workload: String,
    /// For a DaemonSet's pod.
    pub node: Option<String>,
    /// Of the template that it must have been made from; `None` for any.
    pub digest: Option<String>,
}

impl Expected {
    /// A pod for each Deployment, and one on each of `nodes` for each DaemonSet.
    pub fn of(objects: &Objects, nodes: &[String]) -> Vec<Self> {
        let mut all = Vec::new();
        for object in &objects.0 {
            let metadata = &object["spec"]["template"]["metadata"];
            let Some(workload) = metadata["labels"][WORKLOAD_LABEL].as_str() else { continue };
            let digest = metadata["annotations"][DIGEST_ANNOTATION].as_str().map(str::to_owned);
            let on = |node| Self { workload: workload.to_owned(), node, digest: digest.clone() };
            match object["kind"].as_str() {
                Some("DaemonSet") => all.extend(nodes.iter().cloned().map(Some).map(on)),
                _ => all.push(on(None)),
            }
        }
        all
    }

    pub fn matches(&self, pod: &Pod) -> bool {
        let metadata = &pod.metadata;
        metadata.deletion_timestamp.is_none()
            && metadata.labels.get(WORKLOAD_LABEL) == Some(&self.workload)
            && self.node.as_ref().is_none_or(|node| *node == pod.spec.node_name)
            && (self.digest.is_none() || metadata.annotations.get(DIGEST_ANNOTATION) == self.digest.as_ref())
    }

    pub fn is_met(&self, pods: &[Pod]) -> bool {
        pods.iter().any(|pod| self.matches(pod) && pod.is_ready())
    }
}

impl std::fmt::Display for Expected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.node {
            Some(node) => write!(f, "{} on {node}", self.workload),
            None => f.write_str(&self.workload),
        }
    }
}

type Sighting = (Instant, Arc<[Pod]>);

/// Shared by all steps, so that twenty joining nodes ask the API no more often than one.
pub struct Watch {
    pub run: Arc<Run>,
    last: Mutex<Option<Sighting>>,
}

impl Watch {
    pub fn new(run: &Arc<Run>) -> Self {
        Self { run: run.clone(), last: Mutex::default() }
    }

    /// The add-ons' pods, as they were at `since` or later.
    pub async fn pods(&self, since: Instant) -> Result<Arc<[Pod]>, Failure> {
        let mut last = self.last.lock().await;
        if let Some((_, pods)) = last.as_ref().filter(|(asked, _)| *asked >= since) {
            return Ok(pods.clone());
        }
        let asked = Instant::now();
        let pods: Arc<[Pod]> =
            self.run.kube.list(&["pods", "--all-namespaces", "-l", WORKLOAD_LABEL]).await?.into();
        *last = Some((asked, pods.clone()));
        Ok(pods)
    }

    /// Deletes expected pods that are backing off, or a fault that has been mended would show for minutes yet.
    pub async fn replace_stuck(&self, expected: &[Expected]) -> Result<usize, Failure> {
        let pods = self.pods(Instant::now()).await?;
        let stuck = pods.iter().filter(|pod| {
            expected.iter().any(|each| each.matches(pod)) && pod.containers().any(pods::is_stuck)
        });
        let mut count = 0;
        for Pod { metadata, .. } in stuck {
            let delete = ["delete", "pod", "--ignore-not-found", "--wait=false", "-n"];
            self.run.kube.kubectl(&[&delete[..], &[&metadata.namespace, &metadata.name]].concat()).await?;
            count += 1;
        }
        Ok(count)
    }

    pub async fn until_running(&self, expected: &[Expected], progress: &Progress) -> Result<(), Failure> {
        let (mut since, mut stall) = (Instant::now(), Stall::new(&self.run, pods::STALL_SECONDS));
        let (mut ready_at, mut next_look) = (None, since + FIRST_LOOK);
        loop {
            let pods = self.pods(since).await?;
            since = Instant::now();
            let awaited: Vec<&Expected> = expected.iter().filter(|each| !each.is_met(&pods)).collect();
            let Some(first) = awaited.first() else {
                let settled = expected.iter().all(|each| each.node.is_some());
                if settled || ready_at.get_or_insert(since).elapsed() >= SETTLE {
                    return Ok(());
                }
                pause(progress, POLL).await?;
                continue;
            };
            ready_at = None;
            let what = text::list(awaited.iter().map(ToString::to_string));
            if stall.reach(&what) {
                progress.doing(format!("waiting for {what}"));
            }
            if since >= next_look {
                let mut stages = Vec::new();
                for pod in pods.iter().filter(|pod| awaited.iter().any(|each| each.matches(pod))) {
                    let stage = pods::examine(&self.run, pod).await?;
                    if stall.reach(&stage) {
                        progress.doing(stage.clone());
                    }
                    stages.push(stage);
                }
                if let Err(time_out) =
                    stall.check(&what, stages.first().map_or("it has no pod", String::as_str))
                {
                    return Err(self.with_evidence(time_out, first, &pods).await);
                }
                next_look = Instant::now() + LOOK_EVERY;
            }
            pause(progress, POLL).await?;
        }
    }

    async fn with_evidence(&self, time_out: Failure, expected: &Expected, pods: &[Pod]) -> Failure {
        let pod = pods.iter().find(|pod| expected.matches(pod));
        let about = pod.map_or(&expected.workload, |pod| &pod.metadata.name);
        let mut evidence = pods::events(&self.run, about).await;
        if let Some(pod) = pod
            && let Some(container) =
                pod.containers().find(|each| !each.ready && each.state["running"].is_object())
        {
            evidence.extend(text::tail(&pods::log(&self.run, pod, container).await, LOG_LINES));
        }
        wait::advise(time_out, "fix what its events and log show").id("addon-not-ready").evidence(evidence)
    }
}
