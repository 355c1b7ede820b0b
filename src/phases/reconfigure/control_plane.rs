//! Which of a control plane's static pods have to restart, going by its files and by what runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::engine::{Change, Failure, Impact, Progress};
use crate::facts::{HostFacts, StaticPod};
use crate::render::{api_server, kube_vip, kubeadm, security};
use crate::spec::{EtcdMode, Spec};
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange};
use crate::steps::wait::{self, Poll};
use crate::steps::{Run, Target};
use crate::text;

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";
const PODS: [&str; 4] = [ETCD, API_SERVER, CONTROLLER, SCHEDULER];
pub const CERTIFICATE: &str = "certificate";
pub const KUBE_PROXY: &str = "kube-proxy";

/// `restarts` are the static pods to restart whatever their files say.
pub fn change(run: &Run, target: &Target, restarts: &[&'static str]) -> HostChange {
    let (spec, facts) = (run.spec(), target.facts);
    let is_stacked = spec.etcd.mode == EtcdMode::Stacked;
    let mut files = Delta::exactly(facts, kubeadm::shared_files(spec, run.layout()), kubeadm::PATCHES)
        .except(&super::node::kubelet_patches());
    let mut tasks = BTreeSet::new();
    if let Some(wanted) = files.write.iter().find(|file| file.path == kubeadm::CLUSTER) {
        let old = facts.texts.get(kubeadm::CLUSTER).map_or("", String::as_str);
        tasks = reading_changed_parts(old, &wanted.content, is_stacked);
    }
    tasks.extend(restarts);
    tasks.extend(
        [api_server::AUDIT_DIR, security::DIRECTORY].iter().any(|it| files.touches(it)).then_some(API_SERVER),
    );
    tasks.extend((files.touches(kubeadm::KUBE_PROXY) && spec.kube_proxy.enabled).then_some(KUBE_PROXY));
    for name in PODS.into_iter().filter(|name| is_stacked || *name != ETCD) {
        let has_drifted = facts.static_pods.get(name).is_some_and(|pod| has_drifted(run, name, pod));
        if has_drifted || files.touches(&format!("{}/{name}", kubeadm::PATCHES)) {
            tasks.insert(name);
        }
    }
    if !files.is_empty() || !tasks.is_empty() {
        files = files.and(Delta::of(facts, vec![kubeadm::node_file(spec, target.node)]));
    }

    let mut change = HostChange::new(ChangeKind::ControlPlane, target, files, tasks);
    let stops_api = change.tasks.contains(ETCD) || change.tasks.contains(API_SERVER);
    let has_peer = run.survey.live().is_some_and(|live| live.healthy.iter().any(|host| host != target.name));
    change
        .tasks
        .extend((stops_api && has_peer && kube_vip::holds_api(spec)).then(|| "step-aside".to_owned()));
    change.restarts_etcd = is_stacked && change.tasks.contains(ETCD);
    change
}

/// The tasks that a new `ClusterConfiguration` calls for.
fn reading_changed_parts(old: &str, new: &str, is_stacked: bool) -> BTreeSet<&'static str> {
    let first_document = |text: &str| {
        let document = serde_yaml::Deserializer::from_str(text).next();
        document.and_then(|it| BTreeMap::<String, Value>::deserialize(it).ok()).unwrap_or_default()
    };
    let (old, new) = (first_document(old), first_document(new));
    let mut tasks = BTreeSet::new();
    for part in old.keys().chain(new.keys()).filter(|part| old.get(*part) != new.get(*part)) {
        match part.as_str() {
            "apiServer" => tasks.extend([API_SERVER]),
            "controllerManager" => tasks.extend([CONTROLLER]),
            "scheduler" => tasks.extend([SCHEDULER]),
            "etcd" => tasks.extend([if is_stacked { ETCD } else { API_SERVER }]),
            "dns" | "proxy" => {}
            _ => tasks.extend([API_SERVER, CONTROLLER, SCHEDULER]),
        }
    }
    let names = |config: &BTreeMap<String, Value>| config.get("apiServer").map(|it| it["certSANs"].clone());
    tasks.extend((names(&old) != names(&new)).then_some(CERTIFICATE));
    tasks
}

/// An edit is left alone, unless it undoes a flag of the inventory's or the operator has said otherwise.
fn has_drifted(run: &Run, name: &str, pod: &StaticPod) -> bool {
    if !pod.is_edited() {
        return pod.is_outdated() || pod.is_stale();
    }
    let flags = inventory_flags(run.spec(), name);
    run.scope.overwrite_edits || flags.iter().any(|(flag, value)| pod.has_lost(&format!("--{flag}={value}")))
}

fn inventory_flags(spec: &Spec, name: &str) -> BTreeMap<String, String> {
    match name {
        ETCD => spec.etcd.extra_args.clone(),
        API_SERVER => api_server::arguments(spec),
        CONTROLLER => spec.control_plane.controller_manager_args.clone(),
        _ => spec.control_plane.scheduler_args.clone(),
    }
}

pub fn restarts(change: &HostChange, facts: &HostFacts) -> Vec<Change> {
    let pods: Vec<&str> = PODS.into_iter().filter(|name| change.tasks.contains(*name)).collect();
    let mut changes = Vec::new();
    for (name, pod) in pods.iter().filter_map(|name| Some((name, facts.static_pods.get(*name)?))) {
        if pod.is_edited() {
            changes.extend(discarded_edit(name, pod));
        } else if pod.is_outdated() {
            let diff = pod.known.first().map(|known| pod.diff_to(known));
            changes.push(Change { diff, ..Change::new(format!("write {}", StaticPod::path(name))) });
        }
    }
    changes.extend(
        change.tasks.contains(CERTIFICATE).then(|| Change::new("issue the API server a new certificate")),
    );
    let restarts = [
        (change.tasks.contains("step-aside"), "let another control plane hold the VIP meanwhile".to_owned()),
        (!pods.is_empty(), format!("restart the control plane's pods: {}", text::list(&pods))),
        (change.tasks.contains("in-order"), "restart kubelet".to_owned()),
        (
            change.tasks.contains(KUBE_PROXY),
            "restart kube-proxy, node by node, if its settings change".to_owned(),
        ),
    ];
    let due = restarts.into_iter().filter(|(is_due, _)| *is_due);
    changes.extend(due.map(|(_, summary)| Change::new(summary).impact(Impact::Restart)));
    changes
}

/// The change that makes the driver ask, if the pod's manifest was edited by hand.
pub fn discarded_edit(name: &str, pod: &StaticPod) -> Option<Change> {
    let change =
        Change::new(format!("discard the edits in {}", StaticPod::path(name))).impact(Impact::Cleanup);
    Some(Change { diff: Some(pod.hand_edit()?), overwrites_edit: true, ..change })
}

/// A change is done when the running processes have it.
pub async fn runs_as_written(run: &Run, change: &HostChange, progress: &Progress) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    let current = wait::until(run, progress, "the static pods to run with their new flags", 45, || async {
        let facts = HostFacts::gather(target.link, run.spec()).await?;
        let mut restarted = facts.static_pods.iter().filter(|(name, _)| change.tasks.contains(*name));
        Ok(match restarted.find(|(_, pod)| pod.is_stale() || pod.command_lines.is_empty()) {
            Some((name, _)) => {
                Poll::Not(format!("no {name} runs with the flags in {}", StaticPod::path(name)))
            }
            None => Poll::Ready(()),
        })
    });
    let fix = "move any other file that defines that pod, such as a backup, out of /etc/kubernetes/manifests";
    current.await.map_err(|failure| wait::advise(failure, fix))
}
