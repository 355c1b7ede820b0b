//! Waits for pods, and gives up at once on those that will not get better.

use serde_json::Value;

use super::Run;
use super::run::explained;
use super::wait::{self, Poll};
use crate::engine::{Failure, Progress};
use crate::kube::{ContainerStatus, Pod};
use crate::{diagnose, text};

/// A crash or two can be a race with the network coming up; one after this many restarts is a loop.
const RESTARTS: u32 = 2;
const LOG_LINES: usize = 12;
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
    let (name, node) = (&pod.metadata.name, &pod.spec.node_name);
    for container in pod.containers().filter(|container| !container.ready) {
        if lacks_image(container) {
            return Err(Failure::new(format!("{node} cannot pull {} for pod {name}", container.image))
                .id("pod-image-pull")
                .fix("make the image available to that node, or point the image settings at a registry that has it")
                .evidence(warnings(run, pod).await.into_iter().rev().take(3)));
        }
        if has_crashed(container) {
            let log = log(run, pod, container).await;
            let panic = log.lines().position(|line| line.starts_with("panic: "));
            if panic.is_some() || container.restart_count >= RESTARTS {
                return Err(crashed(pod, container, &log, panic));
            }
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

fn waits_for(container: &ContainerStatus, reasons: &[&str]) -> bool {
    reasons.iter().any(|reason| container.state["waiting"]["reason"] == *reason)
}

fn lacks_image(container: &ContainerStatus) -> bool {
    waits_for(container, &["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"])
}

fn has_crashed(container: &ContainerStatus) -> bool {
    waits_for(container, &["CrashLoopBackOff", "RunContainerError"])
        || container.state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0)
}

/// kubelet is pausing, for up to five minutes, before it tries the container again.
pub fn is_stuck(container: &ContainerStatus) -> bool {
    lacks_image(container) || has_crashed(container)
}

/// While a container is not running, these are the words of its last run.
pub async fn log(run: &Run, pod: &Pod, container: &ContainerStatus) -> String {
    let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
    let logs = ["logs", "--tail=200", "--request-timeout=15s", "-n", namespace, name, "-c", &container.name];
    run.kube.kubectl(&logs).await.unwrap_or_else(|error| format!("its log cannot be read: {error}"))
}

/// `panic` is the line of the log at which one begins: that line says why, and a long trace follows it.
fn crashed(pod: &Pod, container: &ContainerStatus, log: &str, panic: Option<usize>) -> Failure {
    let evidence: Vec<String> = match panic {
        Some(line) => log.lines().skip(line).take(LOG_LINES).map(str::to_owned).collect(),
        None => text::tail(log, LOG_LINES),
    };
    let words = if panic.is_some() { evidence.first() } else { evidence.last() };
    let words = words.map_or("it printed nothing", String::as_str);
    let (name, node) = (&pod.metadata.name, &pod.spec.node_name);
    let failure = Failure::new(format!("pod {name} on {node} keeps crashing: {words}"));
    let failure = match diagnose::diagnose(log) {
        Some(known) => failure.id(known.id).fix(format!("{}; {}", known.cause, known.fix)),
        None => failure
            .id("pod-crash-loop")
            .fix(format!("mend what its log shows, or use another image than {}", container.image)),
    };
    failure.evidence(evidence)
}

/// The latest events about objects of that name, in any namespace.
pub async fn events(run: &Run, name: &str) -> Vec<String> {
    let (columns, about) =
        ("custom-columns=REASON:.reason,MESSAGE:.message", format!("involvedObject.name={name}"));
    let get =
        ["get", "events", "--all-namespaces", "--no-headers", "-o", columns, "--field-selector", &about];
    text::tail(&run.kube.kubectl(&get).await.unwrap_or_default(), 5)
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
