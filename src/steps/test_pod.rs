//! The pod by which a node is shown to work.

use serde_json::{Value, json};

use super::wait::{self, Poll};
use super::{Run, Target, pods};
use crate::engine::{Failure, Progress};
use crate::kube::{self, Kube, Pod};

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
}

/// The namespace of this run's test objects.
pub fn namespace(run: &Run) -> String {
    format!("keelwright-test-{}", run.id)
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
    let namespace = namespace(run);
    let name = format!("{}-{:x}", name_for(run, target.name), jiff::Timestamp::now().as_millisecond());
    let [space, account, _, mut pod] = objects(run, &namespace, &name, &target.node.name);
    if proof == Proof::PodAndPull {
        pod["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
    }
    run.kube.apply(&[space, account, pod]).await?;
    let object = ["-n", &namespace, &format!("pod/{name}")];
    let started = wait::until(run, progress, "a new pod to start here", pods::STALL_SECONDS, || async {
        if run.kube.wait(&[&object[..], &["--for=condition=Ready"]].concat(), 4).await? {
            return Ok(Poll::Ready(()));
        }
        let pod: Pod = run.kube.get(&object).await?.unwrap_or_default();
        if pod.status.phase == "Failed" {
            let cause = format!("kubelet refuses a new pod: {}", pod.status.message);
            return Err(Failure::new(cause).id("pod-refused").fix("make room for one pod on the node"));
        }
        pods::examine(run, &pod).await.map(Poll::Stage)
    });
    let started = started.await;
    // What is left goes with the namespace when the run ends.
    drop(run.kube.impatient().kubectl(&[&["delete", "--wait=false"], &object[..]].concat()).await);
    started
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
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace, "labels": { TEST_LABEL: run.id } } }),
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
