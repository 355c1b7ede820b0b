//! Waits for pods for as long as they get on, and stops as soon as one cannot start.

mod state;
#[cfg(test)]
mod tests;

pub use state::is_stuck;
use state::{Event, Network, Verdict};

use super::run::explained;
use super::wait::{self, Poll};
use super::{Run, pulls};
use crate::engine::{Failure, Progress};
use crate::kube::{ContainerStatus, Pod};
use crate::{diagnose, text};

/// The longest that a pod may stay at one stage. It outlasts kubelet's longest back-off.
pub const STALL_SECONDS: u64 = 330;
const LOG_LINES: usize = 12;

/// Waits until at least `wanted` of the pods that `selector` picks are Ready.
pub async fn ready(
    run: &Run,
    progress: &Progress,
    what: &str,
    (namespace, selector): (&str, &str),
    wanted: usize,
) -> Result<Vec<Pod>, Failure> {
    let result = wait::until(run, progress, what, STALL_SECONDS, || async {
        run.kube.wait(&["pods", "-n", namespace, "-l", selector, "--for=condition=Ready"], 4).await?;
        let pods = run.kube.pods(namespace, selector).await?;
        if pods.iter().filter(|pod| pod.is_ready()).count() >= wanted {
            return Ok(Poll::Ready(pods));
        }
        let mut stages = Vec::new();
        for pod in pods.iter().filter(|pod| !pod.is_ready()) {
            super::test_pod::fail_if_refused(pod)?;
            stages.push(examine(run, pod).await?);
        }
        stages.dedup();
        Ok(if stages.is_empty() {
            Poll::Not("it has no pod".to_owned())
        } else {
            Poll::Stage(stages.join("; "))
        })
    });
    let failure = match result.await {
        Err(failure) if wait::is_time_out(&failure) => failure,
        result => return result,
    };
    Err(match silent_node(run, namespace, selector).await {
        Some(node) => Failure {
            cause: format!("waited for {what}, but kubelet on {node} has stopped reporting"),
            fix: "check that the host is up, and that its kubelet runs and reaches the API".to_owned(),
            ..failure
        },
        None => wait::advise(failure, &format!("see `kubectl describe pods -n {namespace} -l {selector}`")),
    })
}

/// A pod on such a node keeps the last state that was reported, which then explains nothing.
async fn silent_node(run: &Run, namespace: &str, selector: &str) -> Option<String> {
    let (pods, nodes) = (run.kube.pods(namespace, selector).await.ok()?, run.kube.nodes().await.ok()?);
    let has_pod = |node: &str| pods.iter().any(|pod| pod.spec.node_name == node);
    nodes.iter().find(|node| node.is_silent() && has_pod(node.name())).map(|node| node.name().to_owned())
}

/// How far the pod has come, or what it is waiting for. Fails if it cannot start.
pub async fn examine(run: &Run, pod: &Pod) -> Result<String, Failure> {
    if pod.spec.node_name.is_empty() || !state::may_be_held_up(pod) {
        return Ok(stage(run, pod).await);
    }
    let on_node = pods_on(run, &pod.spec.node_name).await?;
    let pod = match state::network_for(pod, &on_node) {
        // Whatever goes wrong until that one is Ready is only a consequence.
        Network::Starting(first) => first,
        Network::ReadySince(_) => pod,
    };
    let trouble = fail_if_stuck(run, pod, &on_node).await?;
    Ok(stage(run, pod).await + trouble)
}

/// How far kube-proxy or the pod network has come on the node, unless both are Ready.
pub async fn network_stage(run: &Run, node: &str) -> Result<Option<String>, Failure> {
    let on_node = pods_on(run, node).await?;
    let Network::Starting(first) = state::network_for(&Pod::default(), &on_node) else { return Ok(None) };
    let trouble = fail_if_stuck(run, first, &on_node).await?;
    Ok(Some(stage(run, first).await + trouble))
}

async fn pods_on(run: &Run, node: &str) -> Result<Vec<Pod>, Failure> {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    // Only DaemonSets and StatefulSets give their pods this label.
    Ok(run.kube.list(&["pods", "--all-namespaces", &on_node, "-l", "controller-revision-hash"]).await?)
}

async fn stage(run: &Run, pod: &Pod) -> String {
    let stage = state::stage(pod);
    let host = run.reachable().find(|target| target.node.name == pod.spec.node_name);
    match host.filter(|_| state::may_be_pulling(pod)) {
        Some(host) => match pulls::under_way(&host).await {
            0 => stage,
            bytes => format!("{stage}, pulling ({})", pulls::megabytes(bytes)),
        },
        None => stage,
    }
}

/// Otherwise gives words for a trouble that may pass, if there is one.
async fn fail_if_stuck(run: &Run, pod: &Pod, on_node: &[Pod]) -> Result<&'static str, Failure> {
    let (name, node) = (&pod.metadata.name, &pod.spec.node_name);
    let events = if pod.status.phase == "Pending" { warnings(run, pod).await } else { Vec::new() };
    let since = match state::network_for(pod, on_node) {
        Network::ReadySince(since) => since,
        Network::Starting(_) => return Ok(""),
    };
    match state::verdict(pod, &events, since, run.spec().timeouts) {
        Verdict::Wait => Ok(""),
        Verdict::RegistryAway => Ok(", as the registry does not serve its image at present"),
        Verdict::NoImage(container, why) => Err(Failure::new(format!(
            "{node} cannot pull {} for pod {name}",
            container.image
        ))
        .id("pod-image-pull")
        .fix("make the image available to that node, or point the image settings at a registry that has it")
        .evidence([why.to_owned()])),
        Verdict::Crashed { container, is_loop } => {
            let log = log(run, pod, container).await;
            let panic = log.lines().position(|line| line.starts_with("panic: "));
            if panic.is_some() || is_loop { Err(crashed(pod, container, &log, panic)) } else { Ok("") }
        }
        Verdict::NoSandbox(why) => Err(explained(&format!("{node} cannot give pod {name} a network"), why)),
    }
}

/// While a container is not running, these are the words of its last run.
pub async fn log(run: &Run, pod: &Pod, container: &ContainerStatus) -> String {
    let (namespace, name) = (&pod.metadata.namespace, &pod.metadata.name);
    let timeout = format!("--request-timeout={}s", run.spec().timeouts.seconds(15));
    let logs = ["logs", "--tail=200", &timeout, "-n", namespace, name, "-c", &container.name];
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
            .fix(format!("fix what its log shows, or use another image than {}", container.image)),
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

async fn warnings(run: &Run, pod: &Pod) -> Vec<Event> {
    let fields = format!("--field-selector=type=Warning,involvedObject.name={}", pod.metadata.name);
    run.kube.list(&["events", "-n", &pod.metadata.namespace, &fields]).await.unwrap_or_default()
}
