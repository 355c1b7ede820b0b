//! A node's labels and taints. Those that other people or controllers set are left alone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::engine::{Done, Failure, Step};
use crate::kube::{self, CONTROL_PLANE};
use crate::phases::{JOIN, step};
use crate::spec::{Host, Taint};
use crate::steps::{Plan, Run, Target};

/// An annotation that lists what came from the inventory, so that what leaves it can be removed.
const MANAGED: &str = "keelwright/managed";
/// kubeadm puts this on control planes, and load balancers then pass them over.
const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Managed {
    labels: Vec<String>,
    taints: Vec<String>,
}

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    for target in run.new_nodes() {
        let mut fresh = kube::Node::default();
        fresh.metadata.name.clone_from(&target.node.name);
        if target.node.roles.control_plane {
            fresh
                .metadata
                .labels
                .extend([CONTROL_PLANE, NO_LOAD_BALANCERS].map(|key| (key.to_owned(), String::new())));
            fresh.spec.taints.extend((!target.node.roles.worker).then(|| json!(reserved())));
        }
        plan.add(step(run, &target, &fresh));
    }
    // On another's cluster, a node that we joined stays ours to finish until it has passed its test.
    let untested = |target: &Target| {
        let node = run.survey.node_of(target.name).filter(|_| !run.newcomers.contains(target.name));
        !run.is_ours() && node.is_some_and(|node| node.has_taint(kube::UNVERIFIED))
    };
    for target in run.our_members().chain(run.targets().filter(untested)) {
        if let Some(node) = run.survey.node_of(target.name) {
            plan.add_for_member(run, step(run, &target, node));
        }
    }
}

fn step(run: &Arc<Run>, target: &Target, expected: &kube::Node) -> Step {
    let step = Step::new(target.name, JOIN, step::LABELS).needs(step::JOIN).needs(step::INIT);
    let (summaries, _) = difference(target.host, expected);
    if summaries.is_empty() {
        return step;
    }
    let run = run.clone();
    summaries.iter().fold(step, Step::change).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        patch(&run, &target.node.name, |node| difference(target.host, node).1).await?;
        Ok(Done::Changed(summaries.join("; ")))
    })
}

/// Taints are one list, so the patch names the version that it was made from, and is made again if
/// a controller got there first.
pub async fn patch(run: &Run, name: &str, make: impl Fn(&kube::Node) -> Value) -> Result<(), Failure> {
    let mut attempts = 0;
    loop {
        let node =
            run.kube.node(name).await?.ok_or_else(|| Failure::new(format!("the Node {name} is gone")))?;
        let mut patch = make(&node);
        patch["metadata"]["resourceVersion"] = json!(node.metadata.resource_version);
        match run.kube.patch(&[&format!("node/{name}")], &patch).await {
            Err(kube::Error::Failed(said)) if said.contains("has been modified") && attempts < 8 => {
                attempts += 1
            }
            result => return Ok(result?),
        }
    }
}

fn reserved() -> Taint {
    Taint { key: CONTROL_PLANE.to_owned(), value: None, effect: "NoSchedule".to_owned() }
}

/// What has to change, in words and as a merge patch.
fn difference(host: &Host, node: &kube::Node) -> (Vec<String>, Value) {
    let slot = |taint: &Taint| format!("{}:{}", taint.key, taint.effect);
    let (mut labels, mut taints) = host.labels_and_taints(node.name());
    let managed =
        Managed { labels: labels.keys().cloned().collect(), taints: taints.iter().map(slot).collect() };
    let mut before: Managed = node
        .metadata
        .annotations
        .get(MANAGED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    if host.roles.control_plane {
        // A join that is cut short at the very end leaves these two unset.
        labels.insert(CONTROL_PLANE.to_owned(), String::new());
        taints.extend((!host.roles.worker && !node.is_control_plane()).then(reserved));
        if host.roles.worker {
            before.labels.push(NO_LOAD_BALANCERS.to_owned());
            before.taints.push(slot(&reserved()));
        }
    }

    let (mut words, mut label_patch) = (Vec::new(), Map::new());
    for (key, value) in labels.iter().filter(|(key, value)| node.metadata.labels.get(*key) != Some(value)) {
        words.push(format!("label {key}={value}"));
        label_patch.insert(key.clone(), json!(value));
    }
    for key in before
        .labels
        .iter()
        .filter(|key| !labels.contains_key(*key) && node.metadata.labels.contains_key(*key))
    {
        words.push(format!("remove label {key}"));
        label_patch.insert(key.clone(), Value::Null);
    }

    taints.iter_mut().for_each(|taint| taint.value = taint.value.take().filter(|value| !value.is_empty()));
    let present = node.taints();
    let mut kept = Vec::new();
    for (taint, whole) in present.iter().zip(&node.spec.taints) {
        let replaced = taints.iter().any(|wanted| slot(wanted) == slot(taint));
        if taints.contains(taint) || !(replaced || before.taints.contains(&slot(taint))) {
            kept.push(whole.clone());
        } else if !replaced {
            words.push(format!("remove taint {}", slot(taint)));
        }
    }
    for taint in taints.iter().filter(|taint| !present.contains(taint)) {
        let value = taint.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        words.push(format!("taint {}{value}:{}", taint.key, taint.effect));
        kept.push(json!(taint));
    }
    let annotations = json!({ MANAGED: json!(managed).to_string() });
    (
        words,
        json!({ "metadata": { "labels": label_patch, "annotations": annotations }, "spec": { "taints": kept } }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_left_the_inventory_is_removed_and_other_peoples_marks_stay() {
        let node: kube::Node = serde_json::from_value(json!({
            "metadata": {
                "name": "w1",
                "labels": { "old": "x", "theirs": "y", "zone": "a" },
                "annotations": { MANAGED: r#"{"labels":["old","zone"],"taints":["old:NoSchedule"]}"# },
            },
            "spec": { "taints": [
                { "key": "old", "effect": "NoSchedule" },
                { "key": "theirs", "effect": "NoExecute", "timeAdded": "then" },
            ]},
        }))
        .unwrap();
        let host = Host { labels: [("zone".into(), "b".into())].into(), ..Host::default() };
        let (words, patch) = difference(&host, &node);
        assert_eq!(words, ["label zone=b", "remove label old", "remove taint old:NoSchedule"]);
        assert_eq!(patch["metadata"]["labels"], json!({ "zone": "b", "old": null }));
        assert_eq!(
            patch["spec"]["taints"],
            json!([{ "key": "theirs", "effect": "NoExecute", "timeAdded": "then" }])
        );
    }
}
