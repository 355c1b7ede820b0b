//! Waits for pods, and gives up at once on those that will not get better.

use serde_json::Value;

use super::Run;
use super::run::explained;
use super::wait::{self, Poll};
use crate::engine::{Failure, Progress};
use crate::kube::Pod;

/// One crash can be a race with the network coming up; this many is a loop.
const CRASHES: u32 = 3;
/// How many events of a sandbox that cannot be made are put down to a network that is still starting.
const SANDBOX_FAILURES: usize = 4;

/// Waits until at least `wanted` of the pods that `selector` picks are Ready.
pub async fn ready(
    run: &Run,
    progress: &Progress,
    what: &str,
    (namespace, selector): (&str, &str),
    wanted: usize,
) -> Result<Vec<Pod>, Failure> {
    let result = wait::until(progress, what, 240, || async {
        let settled =
            run.kube.wait(&["pods", "-n", namespace, "-l", selector, "--for=condition=Ready"], 4).await?;
        let pods = run.kube.pods(namespace, selector).await?;
        let ready = pods.iter().filter(|pod| pod.is_ready()).count();
        if ready >= wanted {
            return Ok(Poll::Ready(pods));
        }
        for pod in pods.iter().filter(|pod| !settled && !pod.is_ready()) {
            check(run, pod).await?;
        }
        let unscheduled = pods
            .iter()
            .flat_map(|pod| &pod.status.conditions)
            .find(|c| c.kind == "PodScheduled" && c.status == "False");
        Ok(Poll::Not(unscheduled.map_or_else(|| format!("{ready} of {wanted} Ready"), |c| c.message.clone())))
    });
    result.await.map_err(|failure| match failure.fix.is_empty() {
        true => failure.fix(format!("see `kubectl describe pods -n {namespace} -l {selector}`")),
        false => failure,
    })
}

/// Fails if the pod is in a crash loop, cannot get its image, or cannot get a network.
pub async fn check(run: &Run, pod: &Pod) -> Result<(), Failure> {
    let (name, namespace, node) = (&pod.metadata.name, &pod.metadata.namespace, &pod.spec.node_name);
    for container in pod.containers().filter(|container| !container.ready) {
        let waiting = |field: &str| container.state["waiting"][field].as_str().unwrap_or_default();
        if ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"].contains(&waiting("reason")) {
            return Err(Failure::new(format!("{node} cannot pull {} for pod {name}", container.image))
                .id("pod-image-pull")
                .fix("make the image available to that node, or point the image settings at a registry that has it")
                .evidence(warnings(run, pod).await.into_iter().rev().take(3)));
        }
        if container.restart_count >= CRASHES && waiting("reason") == "CrashLoopBackOff" {
            let logs = ["logs", "-n", namespace, name, "-c", &container.name, "--tail=12"];
            let words = run.kube.kubectl(&logs).await.unwrap_or_else(|error| error.to_string());
            return Err(explained(&format!("pod {name} on {node} keeps crashing"), &words));
        }
    }
    if pod.status.phase == "Pending" && !node.is_empty() {
        let warnings = warnings(run, pod).await;
        let sandbox: Vec<&String> =
            warnings.iter().filter(|line| line.contains("create pod sandbox")).collect();
        if let (true, Some(last)) = (sandbox.len() >= SANDBOX_FAILURES, sandbox.last()) {
            return Err(explained(&format!("{node} cannot give pod {name} a network"), last));
        }
    }
    Ok(())
}

async fn warnings(run: &Run, pod: &Pod) -> Vec<String> {
    let fields = format!("--field-selector=type=Warning,involvedObject.name={}", pod.metadata.name);
    let events: Vec<Value> =
        run.kube.list(&["events", "-n", &pod.metadata.namespace, &fields]).await.unwrap_or_default();
    let repeated = |event: &Value| {
        let times = event["count"].as_u64().unwrap_or(1).min(SANDBOX_FAILURES as u64) as usize;
        let message = event["message"].as_str().unwrap_or_default().to_owned();
        let times = if message.contains("create pod sandbox") { times } else { 1 };
        std::iter::repeat_n(message, times)
    };
    events.iter().flat_map(repeated).collect()
}
