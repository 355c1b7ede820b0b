//! What hardening needs beyond flags and files: approving kubelets' certificates, and objects of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::{ADDONS, JOIN, step};
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::CLUSTER_INFO_BINDING;
use crate::render::kubelet_requests::{self, CONFIG_MAP, TIMER};
use crate::render::security::NODE_SELECTOR_ANNOTATION;
use crate::ssh::Script;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Target, timer};
use crate::text;

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    if !run.is_ours() {
        return;
    }
    let security = &run.spec().security;
    if security.hides_cluster_info && run.survey.live().is_none_or(|live| live.shows_cluster_info) {
        plan.add_for_member(run, hide_cluster_info(run));
    }
    if security.default_node_selector.is_some()
        && run.survey.live().is_none_or(|live| live.confines_system_pods)
    {
        plan.add_for_member(run, free_system_pods(run));
    }
    if security.signs_kubelets {
        plan.add(list_requests(run));
    }
    for target in run.targets().filter(|target| target.node.roles.control_plane) {
        let files = security.signs_kubelets.then(kubelet_requests::timer_files);
        let step = timer::step(
            run,
            &target,
            (JOIN, "kubelet-approval"),
            (TIMER, "the approval of kubelets' certificates"),
            files,
        );
        if step.has_work() {
            plan.add_for_host(
                run,
                &target,
                step.needs(step::JOIN).needs(step::INIT).needs_all(step::KUBELET_REQUESTS),
            );
        }
    }
}

fn hide_cluster_info(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, ADDONS, "cluster-info").needs(step::INIT);
    let run = run.clone();
    step.change("end anonymous access to the ConfigMap cluster-info").run(|_| async move {
        run.kube
            .kubectl(&["delete", "-n", "kube-public", "--ignore-not-found", CLUSTER_INFO_BINDING])
            .await?;
        Ok(Done::Changed("cluster-info is read only after signing in".to_owned()))
    })
}

/// kube-proxy and the pod network have to run on every node.
fn free_system_pods(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, ADDONS, step::PLACEMENT).needs(step::INIT);
    let run = run.clone();
    step.change("exempt kube-system from the default node selector").run(|_| async move {
        let exemption = format!("{NODE_SELECTOR_ANNOTATION}=");
        run.kube.kubectl(&["annotate", "--overwrite", "namespace/kube-system", &exemption]).await?;
        // Those that kubeadm has made already have the selector.
        let unplaced = "--field-selector=spec.nodeName=";
        run.kube.kubectl(&["delete", "pods", "-n", "kube-system", "-l", "k8s-app", unplaced]).await?;
        Ok(Done::Changed("kube-system's pods may run on every node".to_owned()))
    })
}

/// A join needs it too. A node whose host does not answer today keeps its entry.
fn list_requests(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, JOIN, step::KUBELET_REQUESTS).needs(step::INIT);
    let live = run.survey.live();
    let held = live.and_then(|live| live.config_maps.get(CONFIG_MAP)).cloned().unwrap_or_default();
    let mut wanted: BTreeMap<String, String> = held.clone();
    wanted.retain(|name, _| live.is_some_and(|live| live.node(name).is_some()));
    let nodes = run.reachable().filter(|target| target.host.is_node());
    wanted.extend(nodes.map(|target| (target.node.name.clone(), kubelet_requests::pattern(target.node))));
    if wanted == held {
        return step;
    }
    let (run, nodes) = (run.clone(), text::count(wanted.len(), "node"));
    step.change(format!("list the serving certificates that {nodes} may have")).run(|_| async move {
        let metadata = json!({"name": CONFIG_MAP, "namespace": "kube-system"});
        run.kube
            .apply(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": wanted})])
            .await?;
        Ok(Done::Changed(format!("listed {nodes}")))
    })
}

/// Until the API server trusts the node's kubelet, no pod there has logs or `exec`. It does not wait for the timer.
pub async fn await_certificate(run: &Run, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    if !run.spec().security.signs_kubelets {
        return Ok(());
    }
    let health = format!("/api/v1/nodes/{}/proxy/healthz", target.node.name);
    let served = wait::if_needed(run, progress, "kubelet's serving certificate", 120, || async {
        let Err(error) = run.kube.impatient().kubectl(&["get", "--raw", &health]).await else {
            return Ok(Poll::Ready(()));
        };
        let said = run.kube.script(Script::new("approve-kubelets", kubelet_requests::SCRIPT)).await?;
        let refusal = said.lines().find(|line| line.contains(&format!("system:node:{} ", target.node.name)));
        Ok(Poll::Not(refusal.map_or_else(|| text::tail(&error.to_string(), 1).concat(), text::safe)))
    });
    served.await.map_err(|failure| wait::advise(failure, "see `kubectl get csr`, and kubelet's log"))
}
