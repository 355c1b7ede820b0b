//! From a pod on each new or changed node: find a Service by its DNS name, and reach its pod on another node.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::{Done, Failure, Progress, Step};
use crate::kube::{self, Kube, UNVERIFIED, VERIFIED};
use crate::phases::join::labels;
use crate::phases::run::Target;
use crate::phases::wait::{self, Poll};
use crate::phases::{Plan, Run, VERIFY, pods, step};
use crate::text;

/// On everything that a test leaves in the cluster, so that a later run can sweep it.
pub const TEST_LABEL: &str = "keelwright/test";
const POD: &str = "test-pod";
/// The namespace and selector of its pods.
const COREDNS: (&str, &str) = ("kube-system", "k8s-app=kube-dns");

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let tested: Vec<Target> = super::nodes(run).filter(|target| is_due(run, plan, target)).collect();
    let Some(anchor) = anchor(run).filter(|_| !tested.is_empty()) else { return plan_dns_only(run, plan) };
    let pod_on = |host: &str| {
        let step = Step::new(host, VERIFY, POD).needs(step::NODE_READY).needs_all(step::POD_NETWORK);
        // A first install is as long as its control planes' joins, and pods would slow those.
        let planes = run.new_nodes().filter(|target| target.node.roles.control_plane && !run.in_service());
        let step = planes.fold(step, |step, plane| step.after_on(plane.name, step::JOIN));
        let (run, is_anchor) = (run.clone(), host == anchor.name);
        step.after_all(step::RECONFIGURE)
            .run(move |progress| async move { start_pod(&run, &progress, is_anchor).await })
    };
    // Until a node has joined, nothing calls it.
    plan.add(pod_on(anchor.name).needs_all(step::DNS).after_any(step::JOIN));

    for target in tested {
        let mut step = Step::new(target.name, VERIFY, step::NETWORK).needs(POD).needs_on(anchor.name, POD);
        if target.name == anchor.name {
            // By then it is known which other node has a pod that works.
            step = step.after_all(step::NETWORK);
        } else {
            plan.add(pod_on(target.name));
        }
        let (run, anchor) = (run.clone(), anchor.name.to_owned());
        plan.add(step.run(|progress| async move { test(&run, &progress, &anchor).await }));
    }
}

/// With no node to test, a cluster whose DNS is down must still not be said to work.
fn plan_dns_only(run: &Arc<Run>, plan: &mut Plan) {
    if !run.is_ours() {
        return;
    }
    let step = Step::new(&run.first, VERIFY, "coredns").needs(step::INIT).needs_all(step::DNS);
    let run = run.clone();
    plan.add(step.run(|progress| async move {
        let is_ready = run.kube.pods(COREDNS.0, COREDNS.1).await?.iter().any(kube::Pod::is_ready);
        if !is_ready {
            pods::ready(&run, &progress, "CoreDNS", COREDNS, 1).await?;
        }
        Ok(Done::Already("CoreDNS is Ready".to_owned()))
    }));
}

fn is_due(run: &Run, plan: &Plan, target: &Target) -> bool {
    let Some(node) = run.survey.node_of(target.name).filter(|_| !run.newcomers.contains(target.name)) else {
        return true;
    };
    let changed = plan.graph.changes().any(|(id, _)| {
        id.step == step::POD_NETWORK
            || (id.host == target.name
                && [step::RECONFIGURE, step::RUNTIME, step::SYSTEM].contains(&&*id.step))
    });
    changed || run.scope.verify_all || node.has_taint(UNVERIFIED) || (run.is_ours() && !node.is_verified())
}

/// The node whose test pod the others call: one that is known to work, where there is one.
fn anchor(run: &Run) -> Option<Target<'_>> {
    let works = |target: &Target| {
        let node = run.survey.node_of(target.name).filter(|_| !run.newcomers.contains(target.name));
        node.is_some_and(|node| {
            node.is_ready() && (node.is_verified() || !run.is_ours()) && !node.has_taint(UNVERIFIED)
        })
    };
    run.reachable().find(works).or_else(|| run.target(&run.first).ok())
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
fn name_for(run: &Run, host: &str) -> String {
    format!("test-{}", run.spec().hosts.iter().position(|each| each.name == host).unwrap_or_default())
}

async fn start_pod(run: &Run, progress: &Progress, is_anchor: bool) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    let (namespace, name) = (namespace(run), name_for(run, target.name));
    run.kube.apply(&objects(run, &namespace, &name, &target.node.name)).await?;
    pods::ready(run, progress, "the test pod", (&namespace, &format!("{TEST_LABEL}={name}")), 1).await?;
    if is_anchor && run.is_ours() {
        pods::ready(run, progress, "CoreDNS", COREDNS, 1).await?;
    }
    Ok(Done::Already("a test pod runs".to_owned()))
}

async fn test(run: &Run, progress: &Progress, anchor: &str) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    let (namespace, own) = (namespace(run), name_for(run, target.name));
    let (peer, peer_node) = if target.name == anchor {
        working_peer(run, &target).await?
    } else {
        (name_for(run, anchor), run.target(anchor)?.node.name.clone())
    };
    let service = format!("{peer}.{namespace}.svc.{}", run.spec().network.dns_domain);
    // After an API server has restarted, CoreDNS and kube-proxy back off for up to a minute each time.
    let seconds = if run.newcomers.contains(target.name) { 60 } else { 180 };
    let answered = wait::until(progress, "DNS and a Service to work from a pod", seconds, || async {
        let args =
            ["exec", "-n", &namespace, &own, "--", "sh", "-c", include_str!("probe.sh"), "probe", &service];
        Ok(match run.kube.kubectl(&args).await {
            Ok(answer) if answer.trim() == peer => Poll::Ready(()),
            Ok(answer) => Poll::Not(text::tail(&answer, 1).concat()),
            Err(kube::Error::Failed(said)) => Poll::Not(text::tail(&said, 1).concat()),
            Err(error) => return Err(error.into()),
        })
    });
    answered.await.map_err(|failure| match failure.is_interruption() {
        true => failure,
        false if peer_node == target.node.name => {
            failure.id("pod-network-broken").fix("read the logs of CoreDNS and of kube-proxy on this node")
        }
        false => failure.id("pod-network-broken").fix(format!(
            "check that pod traffic passes between {} and {peer_node}: firewall, routes, and kube-proxy's log on this node",
            target.node.name
        )),
    })?;
    labels::patch(run, &target.node.name, |node| {
        let taints: Vec<&Value> =
            node.spec.taints.iter().filter(|taint| taint["key"] != UNVERIFIED).collect();
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        json!({ "metadata": { "annotations": { VERIFIED: now } }, "spec": { "taints": taints } })
    })
    .await?;
    if target.name == anchor && !run.in_service() {
        spread_dns(run, progress).await?;
    }
    Ok(Done::Already(format!("a pod here reached a Service on {peer_node} by its DNS name")))
}

/// The test pod of another node that has passed; on a cluster with none, the node's own.
async fn working_peer(run: &Run, target: &Target<'_>) -> Result<(String, String), Failure> {
    let nodes = run.kube.nodes().await?;
    let pods = run.kube.pods(&namespace(run), TEST_LABEL).await?;
    let passed = |name: &str| {
        name != target.node.name && nodes.iter().any(|node| node.name() == name && node.is_verified())
    };
    let peer = pods.into_iter().find(|pod| passed(&pod.spec.node_name));
    Ok(peer.map_or_else(
        || (name_for(run, target.name), target.node.name.clone()),
        |pod| (pod.metadata.name, pod.spec.node_name),
    ))
}

/// Every CoreDNS pod of a new cluster lands on the first node, which would take DNS down with it.
async fn spread_dns(run: &Run, progress: &Progress) -> Result<(), Failure> {
    let (namespace, selector) = COREDNS;
    let mut pods = run.kube.pods(namespace, selector).await?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    let working = run.kube.nodes().await?.iter().filter(|node| node.is_verified()).count();
    if let [first, .., last] = &pods[..]
        && first.spec.node_name == last.spec.node_name
        && working > 1
        && working == run.spec().nodes().count()
    {
        progress.log("moving one CoreDNS pod to another node");
        run.kube.kubectl(&["delete", "pod", "-n", namespace, &last.metadata.name, "--wait=false"]).await?;
    }
    Ok(())
}

/// The pod passes the strictest Pod Security level, and answers with its own name.
pub(super) fn objects(run: &Run, namespace: &str, name: &str, node: &str) -> [Value; 4] {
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
