use serde_json::{Value, json};

use super::standing::Standing;
use super::watch::Expected;
use crate::addons::{Key, Objects, Rendered};
use crate::kube::Pod;

fn object(kind: &str, name: &str, digest: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "net", "annotations": {"keelwright/digest": digest}});
    json!({"kind": kind, "metadata": metadata})
}

fn pod(node: &str, digest: &str) -> Pod {
    let pod = json!({
        "metadata": {"labels": {"keelwright/workload": "agent"}, "annotations": {"keelwright/digest": digest}},
        "spec": {"nodeName": node},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    serde_json::from_value(pod).unwrap()
}

#[test]
fn only_what_differs_is_applied_and_a_pool_goes_after_what_refers_to_it() {
    let standing = Standing::parse(
        "ConfigMap net same 1 <none>\nDaemonSet net edited 2 <none>\nDeployment net theirs <none> <none>\n\
         IPAddressPool net old 5 <none>\nL2Advertisement net old 6 <none>\n",
    );
    let wanted = [
        ("ConfigMap", "same", "1"),
        ("DaemonSet", "edited", "7"),
        ("Deployment", "theirs", "3"),
        ("Role", "new", "4"),
    ];
    let objects = Objects(wanted.map(|(kind, name, digest)| object(kind, name, digest)).into());
    let outdated: Vec<_> = standing.outdated(&objects).iter().map(|object| Key::of(object).name).collect();
    assert_eq!(outdated, ["edited", "theirs", "new"]);

    let addon = Rendered { name: String::new(), objects, configuration: Objects::default() };
    let surplus: Vec<_> = standing.surplus(&addon).iter().map(Key::to_string).collect();
    assert_eq!(surplus, ["L2Advertisement old", "IPAddressPool old"]);
}

#[test]
fn a_rollout_is_not_done_while_a_node_runs_the_old_pod() {
    let set = json!({"kind": "DaemonSet", "spec": {"template": {"metadata": {
        "labels": {"keelwright/workload": "agent"}, "annotations": {"keelwright/digest": "new"},
    }}}});
    let expected = Expected::of(&Objects(vec![set]), &["a".to_owned(), "b".to_owned()]);
    let pods = [pod("a", "new"), pod("b", "old")];
    let awaited: Vec<_> =
        expected.iter().filter(|each| !each.is_met(&pods)).map(ToString::to_string).collect();
    assert_eq!(awaited, ["agent on b"]);
}
