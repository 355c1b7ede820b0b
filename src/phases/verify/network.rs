//! From a pod on each new or changed node: find a Service by its DNS name, and reach its pod on another node.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::{Done, Failure, Progress, Step};
use crate::kube::{self, COREDNS, UNVERIFIED, VERIFIED};
use crate::phases::join::labels;
use crate::phases::{VERIFY, step};
use crate::ssh::script;
use crate::steps::test_pod::{self, TEST_LABEL, name_for, namespace, objects};
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Target, pods};
use crate::text;

const POD: &str = "test-pod";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let tested: Vec<Target> = super::nodes(run).filter(|target| is_due(run, plan, target)).collect();
    let Some(anchor) = anchor(run).filter(|_| !tested.is_empty()) else { return plan_dns_only(run, plan) };
    // A first install is as long as its control planes' joins, and pods would slow those.
    let planes =
        Vec::from_iter(run.new_nodes().filter(|it| it.node.roles.control_plane && !run.in_service()));
    let pod_on = |host: &str| {
        let step = Step::new(host, VERIFY, POD).needs(step::NODE_READY).needs_all(step::POD_NETWORK);
        let step = step.needs_all(step::NODE_LOCAL_DNS).needs(step::NODE_LOCAL_DNS_POD);
        let step = planes.iter().fold(step, |step, plane| step.after_on(plane.name, step::JOIN));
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
    if run.newcomers.contains(target.name) || run.survey.node_of(target.name).is_none() {
        return true;
    }
    let changed = plan.graph.changes().any(|(id, _)| {
        id.step == step::POD_NETWORK
            || (id.host == target.name
                && [step::RECONFIGURE, step::RUNTIME, step::SYSTEM].contains(&&*id.step))
    });
    changed || run.scope.verify_all || run.survey.awaits_test(target.name)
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

async fn start_pod(run: &Run, progress: &Progress, is_anchor: bool) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    let (namespace, name) = (namespace(run), name_for(run, target.name));
    test_pod::apply(run, progress, &objects(run, &namespace, &name, &target.node.name)).await?;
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
    let scale = run.spec().timeouts.scale.to_string();
    let call = || async {
        let script = ["sh", "-c", include_str!("probe.sh"), "probe", &service, &scale];
        Ok(match run.kube.kubectl(&[&["exec", "-n", &namespace, &own, "--"], &script[..]].concat()).await {
            Ok(answer) if answer.trim() == peer => Poll::Ready(()),
            Ok(said) | Err(kube::Error::Failed(said)) => Poll::Not(text::tail(&said, 1).concat()),
            Err(error) => return Err(Failure::from(error)),
        })
    };
    let what = "DNS and a Service to work from a pod";
    let has_answered = wait::until(run, progress, what, pods::STALL_SECONDS, || async {
        if matches!(call().await?, Poll::Ready(())) {
            return Ok(Poll::Ready(true));
        }
        Ok(still_starting(run, &target, &peer_node).await?.map_or(Poll::Ready(false), Poll::Stage))
    });
    if !has_answered.await? {
        // After an API server has restarted, CoreDNS and kube-proxy back off for up to a minute each time.
        let seconds = if run.newcomers.contains(target.name) { 60 } else { 180 };
        let nodes = text::list(BTreeSet::from([&target.node.name, &peer_node]));
        let fix = format!("read the logs of CoreDNS, and of kube-proxy and the pod network on {nodes}");
        wait::until(run, progress, what, seconds, call).await.map_err(|failure| {
            match failure.is_interruption() {
                true => failure,
                false => wait::advise(failure, &fix).id("pod-network-broken"),
            }
        })?;
    }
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

/// What the test depends on and is not there yet.
async fn still_starting(run: &Run, target: &Target<'_>, peer_node: &str) -> Result<Option<String>, Failure> {
    for node in BTreeSet::from([target.node.name.as_str(), peer_node]) {
        if let Some(stage) = pods::network_stage(run, node).await? {
            return Ok(Some(stage));
        }
    }
    // kube-proxy has no readiness probe, so it is Ready before it has written a rule.
    let proxy = &run.spec().kube_proxy;
    if !run.is_ours() || !proxy.enabled || proxy.extra.contains_key("metricsBindAddress") {
        return Ok(None);
    }
    let times = target.link.run(script!("kube_proxy.sh")).await?.stdout;
    let has_synced = times.lines().any(|time| time != "0");
    Ok((!has_synced).then(|| format!("kube-proxy on {} has not written its rules yet", target.node.name)))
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
