//! What a host needs beyond the usual to be like its peers in a cluster that we did not build.

mod copies;

use std::sync::Arc;

pub use copies::{kube_vip, runtime_files};

use super::{ENDPOINT, PREPARE, endpoint, step};
use crate::engine::{Done, Step};
use crate::facts::Live;
use crate::kube::UNVERIFIED;
use crate::ssh::{JobKind, script};
use crate::steps::files::Delta;
use crate::steps::test_pod::Proof;
use crate::steps::{Plan, Run, Target, kubeadm};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let Some(live) = run.survey.live().filter(|live| !live.ours) else { return };
    for target in run.new_nodes() {
        plan.add(layout(run, live, &target));
    }
    if !live.uses_node_proxies() {
        return;
    }
    for target in run.new_nodes() {
        plan.add(proxy(run, live, &target));
    }
    let port = run.layout().endpoint_port;
    let own_server = live.node_proxy().unwrap_or_else(|| format!("https://127.0.0.1:{port}"));
    for target in run.targets() {
        // An earlier run may have ended between the join and this step.
        let untested = run.survey.node_of(target.name).is_some_and(|node| node.has_taint(UNVERIFIED));
        if run.newcomers.contains(target.name)
            || (untested && target.facts.kube.kubelet_server.as_ref() != Some(&own_server))
        {
            plan.add(use_proxy(run, &target, &own_server));
        }
    }
}

fn layout(run: &Arc<Run>, live: &Live, target: &Target) -> Step {
    let step = Step::new(target.name, PREPARE, step::LAYOUT).needs(step::CLEANUP).needs(step::PACKAGES);
    let Some(folder) = live.certificate_folder().map(str::to_owned) else { return step };
    let run = run.clone();
    step.change(format!("make /etc/kubernetes/pki a link to {folder}")).run(|progress| async move {
        run.target(&progress.id.host)?.act(&progress, script!("layout.sh").arg(folder)).await?;
        Ok(Done::Changed("laid out like its peers".to_owned()))
    })
}

/// A peer's own static pod, which the tool that built the cluster will go on managing; else HAProxy.
fn proxy(run: &Arc<Run>, live: &Live, target: &Target) -> Step {
    let Some(peer) = live.peers.of(target.host).filter(|peer| !peer.proxy_files.is_empty()) else {
        return endpoint::haproxy::set_up(run, target, Proof::None);
    };
    let files = Delta::of(target.facts, peer.proxy_files.clone());
    let step = Step::new(target.name, ENDPOINT, step::ENDPOINT)
        .changes(files.changes(target.facts))
        .needs(step::CLEANUP);
    if files.is_empty() {
        return step;
    }
    let (run, message) = (run.clone(), format!("copied the API proxy of {}", peer.host));
    step.run(|progress| async move {
        files.apply(&run.target(&progress.id.host)?).await?;
        Ok(Done::Changed(message))
    })
}

/// The proxy is a pod, so the join itself has to go through one control plane.
fn use_proxy(run: &Arc<Run>, target: &Target, server: &str) -> Step {
    let step = Step::new(target.name, ENDPOINT, step::ENDPOINT_AFTER_JOIN)
        .change(format!("point kubelet at {server}"));
    let (run, server) = (run.clone(), server.to_owned());
    step.needs(step::JOIN).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        progress.doing(format!("waiting for the proxy at {server}"));
        let result =
            target.job(&progress, JobKind::Endpoint, &script!("use_proxy.sh").arg(&server).words()).await;
        kubeadm::or_diagnose(&run, &target, result).await?;
        Ok(Done::Changed(format!("kubelet uses {server}")))
    })
}
