//! The pod by which a node is shown to work.

use serde_json::{Value, json};

use super::wait::{self, Poll};
use super::{Run, Target, pods};
use crate::engine::{Failure, Progress};
use crate::kube::{self, COREDNS, Kube, Pod};
use crate::render::security::NODE_SELECTOR_ANNOTATION;
use crate::text;

/// On everything that a test leaves in the cluster, so that a later run can sweep it.
pub const TEST_LABEL: &str = "keelwright/test";

/// What a host has to do, after a change, before the next host gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    None,
    /// Start a new pod.
    Pod,
    /// The same, and ask the registry for its image.
    PodAndPull,
    /// Start a new pod, from which the API's Service and DNS answer.
    PodWithNetwork,
}

/// The namespace of this run's test objects.
pub fn namespace(run: &Run) -> String {
    format!("keelwright-test-{}", run.id)
}

/// A policy's webhook may be on its way back from the very restart or restore that is being tested.
pub async fn apply(run: &Run, progress: &Progress, objects: &[Value]) -> Result<(), Failure> {
    let write = async || run.kube.apply(objects).await.map(drop);
    wait::past_webhooks(run, progress, pods::STALL_SECONDS, write).await
}

/// Deletes every run's test objects, without waiting for them to go.
pub async fn sweep(kube: &Kube) -> Result<(), kube::Error> {
    kube.kubectl(&["delete", "namespaces", "-l", TEST_LABEL, "--wait=false"]).await.map(drop)
}

/// Short, and valid for a Service whatever the node is called.
pub fn name_for(run: &Run, host: &str) -> String {
    format!("test-{}", run.spec().hosts.iter().position(|each| each.name == host).unwrap_or_default())
}

/// A node that ran no pod before the change has nothing to prove, and `verify` comes to it later. But a
/// change that was cut short may be the very reason.
pub fn must_prove(run: &Run, target: &Target) -> bool {
    let worked = |node: &kube::Node| {
        (node.is_ready() && target.facts.active.contains("kubelet"))
            || !target.facts.unfinished_changes.is_empty()
    };
    run.in_service()
        && !run.newcomers.contains(target.name)
        && run.survey.node_of(target.name).is_some_and(worked)
}

pub async fn prove(run: &Run, target: &Target<'_>, progress: &Progress, proof: Proof) -> Result<(), Failure> {
    if proof == Proof::None || !must_prove(run, target) {
        return Ok(());
    }
    start(run, target, progress, proof).await
}

/// As [`prove`], whatever the node was like before.
pub async fn start(run: &Run, target: &Target<'_>, progress: &Progress, proof: Proof) -> Result<(), Failure> {
    let object = create(run, target, progress, |spec| {
        if proof == Proof::PodAndPull {
            spec["containers"][0]["imagePullPolicy"] = "Always".into();
        }
    })
    .await?;
    let object = object.each_ref().map(String::as_str);
    let started = wait::until(run, progress, "a new pod to start here", pods::STALL_SECONDS, || async {
        if run.kube.wait(&[&object[..], &["--for=condition=Ready"]].concat(), 4).await? {
            return Ok(Poll::Ready(()));
        }
        let pod: Pod = run.kube.get(&object).await?.unwrap_or_default();
        fail_if_refused(&pod)?;
        pods::examine(run, &pod).await.map(Poll::Stage)
    });
    let mut started = started.await;
    if started.is_ok() && proof == Proof::PodWithNetwork {
        started = reach_services(run, target, progress, &object).await;
    }
    // What is left goes with the namespace when the run ends.
    drop(run.kube.impatient().kubectl(&[&["delete", "--wait=false"], &object[..]].concat()).await);
    started
}

/// No controller would replace a test pod.
pub(super) fn fail_if_refused(pod: &Pod) -> Result<(), Failure> {
    if pod.status.phase != "Failed" || !pod.metadata.labels.contains_key(TEST_LABEL) {
        return Ok(());
    }
    let cause = format!("kubelet refuses a new pod: {}", pod.status.message);
    Err(Failure::new(cause)
        .id("pod-refused")
        .fix("make room for one pod on the node, and let no policy keep it from there"))
}

/// Has kubelet pull the images, with containerd's logins, for a pod that runs none of them.
pub async fn pull(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    images: &[String],
) -> Result<(), Failure> {
    if images.is_empty() {
        return Ok(());
    }
    let object = create(run, target, progress, |spec| {
        let container = |(index, image): (usize, &String)| {
            let mut container = spec["containers"][0].clone();
            (container["name"], container["image"]) =
                (format!("image-{index}").into(), image.as_str().into());
            container["command"] = json!(["/only-pulled"]);
            container
        };
        spec["containers"] = images.iter().enumerate().map(container).collect();
        spec["restartPolicy"] = "Never".into();
    })
    .await?;
    let object = object.each_ref().map(String::as_str);
    wait::until(run, progress, "kubelet to pull the images", pods::STALL_SECONDS, || async {
        let mut pod: Pod = run.kube.get(&object).await?.unwrap_or_default();
        let all = pod.status.container_statuses.len();
        pod.status.container_statuses.retain(|container| container.state["terminated"].is_null());
        match all - pod.status.container_statuses.len() {
            pulled if pulled == images.len() => Ok(Poll::Ready(())),
            pulled => Ok(Poll::Stage(format!("{pulled} are there; {}", pods::examine(run, &pod).await?))),
        }
    })
    .await
}

/// Puts a new pod on the node, with a spec that `adapt` may change. Gives the arguments that name it to `kubectl`.
async fn create(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    adapt: impl FnOnce(&mut Value),
) -> Result<[String; 2], Failure> {
    let namespace = namespace(run);
    let name = format!("{}-{:x}", name_for(run, target.name), jiff::Timestamp::now().as_millisecond());
    let [space, account, _, mut pod] = objects(run, &namespace, &name, &target.node.name);
    adapt(&mut pod["spec"]);
    apply(run, progress, &[space, account, pod]).await?;
    Ok([format!("--namespace={namespace}"), format!("pod/{name}")])
}

async fn reach_services(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    pod: &[&str],
) -> Result<(), Failure> {
    let (node, scale) = (&target.node.name, run.spec().timeouts.scale.to_string());
    // The only node of a cluster has no DNS while it is drained.
    let has_dns = run.kube.pods(COREDNS.0, COREDNS.1).await?.iter().any(Pod::is_ready);
    let name = if has_dns {
        format!("kubernetes.default.svc.{}", run.spec().network.dns_domain)
    } else {
        String::new()
    };
    let probe =
        [&["exec"], pod, &["--", "sh", "-c", include_str!("test_pod.sh"), "probe", &name, &scale]].concat();
    let reached = wait::until(run, progress, "Services to answer a pod here", 180, || async {
        let said = match run.kube.kubectl(&probe).await {
            Ok(said) if said.trim().is_empty() => return Ok(Poll::Ready(())),
            Ok(said) | Err(kube::Error::Failed(said)) => text::tail(&said, 1).concat(),
            Err(error) => return Err(error.into()),
        };
        Ok(pods::network_stage(run, node).await?.map_or(Poll::Not(said), Poll::Stage))
    });
    reached.await.map_err(|failure| match wait::is_time_out(&failure) {
        true => wait::advise(failure, &format!("read the logs of kube-proxy and the pod network on {node}"))
            .id("pod-network-broken"),
        false => failure,
    })
}

/// The pod passes the strictest Pod Security level, and answers with its own name.
pub fn objects(run: &Run, namespace: &str, name: &str, node: &str) -> [Value; 4] {
    let metadata = json!({ "name": name, "namespace": namespace, "labels": { TEST_LABEL: name } });
    let container = json!({
        "name": "test",
        "image": run.spec().supply.verify_image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", "echo \"$0\" >/www/index.html && exec httpd -f -p 8080 -h /www", name],
        "volumeMounts": [{ "name": "www", "mountPath": "/www" }],
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
    });
    [
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": namespace,
            "labels": { TEST_LABEL: run.id },
            "annotations": { NODE_SELECTOR_ANNOTATION: "" },
        }}),
        // The namespace's default account would come a moment too late for the pod.
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "test", "namespace": namespace } }),
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
            "selector": { TEST_LABEL: name },
            "ports": [{ "port": 80, "targetPort": 8080 }],
        }}),
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "nodeName": node,
            "serviceAccountName": "test",
            "automountServiceAccountToken": false,
            "tolerations": [{ "operator": "Exists" }],
            "terminationGracePeriodSeconds": 1,
            "securityContext": { "runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": { "type": "RuntimeDefault" } },
            "volumes": [{ "name": "www", "emptyDir": {} }],
            "containers": [container],
        }}),
    ]
}
