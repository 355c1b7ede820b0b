use jiff::Timestamp;
use serde_json::{Value, json};

use super::state::{Event, Network, Verdict, network_for, stage, verdict};
use crate::kube::Pod;
use crate::spec::Timeouts;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn pod(daemon_set: &str, status: Value) -> Pod {
    let owners =
        if daemon_set.is_empty() { json!([]) } else { json!([{"kind": "DaemonSet", "name": daemon_set}]) };
    let metadata = json!({"name": "p", "ownerReferences": owners});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": "w1"}, "status": status}))
        .unwrap()
}

fn ready(daemon_set: &str, second: i64) -> Pod {
    pod(
        daemon_set,
        json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(second)}]}),
    )
}

fn with_container(container: Value) -> Pod {
    pod("", json!({"phase": "Pending", "containerStatuses": [container]}))
}

fn event(message: &str, first: i64, last: i64) -> Event {
    Event { message: message.into(), first_timestamp: Some(at(first)), last_timestamp: Some(at(last)) }
}

#[test]
fn a_pod_waits_for_the_pod_network_and_that_for_kube_proxy() {
    let awaited = |waiter: &str, on_node: &[Pod]| match network_for(&pod(waiter, json!({})), on_node) {
        Network::Starting(first) => first.daemon_set().unwrap().to_owned(),
        Network::ReadySince(since) => (since.as_second() - at(0).as_second()).max(-1).to_string(),
    };
    let starting = |name| pod(name, json!({}));
    let both = [starting("calico-node"), starting("kube-proxy"), starting("node-exporter")];
    assert_eq!([awaited("", &both), awaited("calico-node", &both)], ["kube-proxy"; 2]);
    assert_eq!(awaited("kube-proxy", &both), "-1");
    let proxy_only = [starting("calico-node"), ready("kube-proxy", 5)];
    assert_eq!([awaited("", &proxy_only), awaited("calico-node", &proxy_only)], ["calico-node", "5"]);
    assert_eq!(
        awaited("", &[ready("calico-node", 90), ready("kube-proxy", 5), starting("node-exporter")]),
        "90"
    );
}

#[test]
fn sandbox_failures_count_only_once_the_network_is_ready() {
    let waiting = pod("", json!({"phase": "Pending"}));
    let fails = |last, scale| {
        let events = [event("Failed to create pod sandbox: no such file", 0, last)];
        matches!(verdict(&waiting, &events, at(600), Timeouts { scale }), Verdict::NoSandbox(_))
    };
    assert_eq!([fails(599, 1), fails(610, 1), fails(640, 1), fails(640, 2)], [false, false, true, false]);
}

#[test]
fn a_pull_ends_the_wait_only_if_its_error_is_permanent() {
    let fails = |reason: &str, message: &str, events: &[Event]| {
        let pod = with_container(json!({"state": {"waiting": {"reason": reason, "message": message}}}));
        matches!(verdict(&pod, events, at(0), Timeouts::default()), Verdict::NoImage(..))
    };
    assert!(fails("ErrImagePull", "failed to pull and unpack image: a:1: not found", &[]));
    assert!(!fails("ErrImagePull", "failed to pull and unpack image: 503 Service Unavailable", &[]));
    let (busy, denied) =
        (event("Failed to pull image: 429", 0, 9), event("Failed to pull image: denied", 0, 5));
    assert!(fails("ImagePullBackOff", "Back-off pulling image", std::slice::from_ref(&denied)));
    assert!(!fails("ImagePullBackOff", "Back-off pulling image", &[busy, denied]));
    assert!(!fails("ImagePullBackOff", "Back-off pulling image", &[]));
}

#[test]
fn crashes_before_the_network_was_ready_are_no_loop() {
    let crashing = with_container(json!({
        "restartCount": 4,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"startedAt": at(100)}},
    }));
    let is_loop = |since| {
        matches!(
            verdict(&crashing, &[], at(since), Timeouts::default()),
            Verdict::Crashed { is_loop: true, .. }
        )
    };
    assert_eq!([is_loop(50), is_loop(150)], [true, false]);
}

#[test]
fn each_init_container_is_a_stage() {
    let done = json!({"name": "upgrade-ipam", "ready": true, "state": {"terminated": {"exitCode": 0}}});
    let inits = json!([done, {"name": "install-cni", "state": {"running": {}}}]);
    let calico = pod("calico-node", json!({"phase": "Pending", "initContainerStatuses": inits}));
    assert_eq!(stage(&calico), "calico-node on w1 is at init container 2 of 2 (install-cni)");
}
