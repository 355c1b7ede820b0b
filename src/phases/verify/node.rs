//! A node is Ready, and reaches the API through the endpoint.

use std::sync::Arc;

use crate::addons;
use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::{VERIFY, security, step};
use crate::spec::Part;
use crate::steps::wait::{self, Poll};
use crate::steps::{Run, Target, kubeadm, pods};

pub fn step(run: &Arc<Run>, target: &Target) -> Step {
    let step = Step::new(target.name, VERIFY, step::NODE_READY)
        .needs(step::INIT)
        .needs(step::HAND_OVER)
        .needs(step::JOIN)
        .needs(step::RUNTIME)
        .needs_each(step::PREPARED)
        .needs(step::ENDPOINT)
        .needs(step::ENDPOINT_AFTER_JOIN)
        .needs(step::LABELS)
        .needs(step::RECONFIGURE)
        .after_all(step::RECONFIGURE)
        .needs(step::NETWORK_POD)
        .needs_all(step::KUBELET_REQUESTS)
        .needs_all(step::PLACEMENT)
        .needs_all(step::POD_NETWORK);
    let run = run.clone();
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        let result = async {
            ready(&run, &target, &progress).await?;
            security::await_certificate(&run, &target, &progress).await?;
            let endpoint = (run.layout().endpoint_host.as_str(), run.layout().endpoint_port);
            super::await_api(&run, &target, &progress, endpoint).await
        };
        kubeadm::or_diagnose(&run, &target, result.await).await?;
        Ok(Done::Already(format!("Ready, and reaches {}", run.layout().endpoint())))
    })
}

async fn ready(run: &Run, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    // The survey is moments old, and a node that was Ready then has been restarted only under watch.
    if !run.newcomers.contains(target.name)
        && run.survey.node_of(target.name).is_some_and(|node| node.is_ready())
    {
        return Ok(());
    }
    let name = &target.node.name;
    wait::until(run, progress, "the node to be Ready", pods::STALL_SECONDS, || async {
        let awaits_operator = awaits_operator(run, target).await?;
        if awaits_operator.is_none()
            && run.kube.wait(&[&format!("node/{name}"), "--for=condition=Ready"], 10).await?
        {
            return Ok(Poll::Ready(()));
        }
        match (run.kube.node(name).await?.unwrap_or_default(), awaits_operator) {
            (node, _) if node.is_ready() => Ok(Poll::Ready(())),
            (_, Some(failure)) => Err(failure),
            (node, None) if node.is_silent() => Ok(Poll::Not(node.complaint())),
            (node, None) => Ok(pods::network_stage(run, name)
                .await?
                .map_or_else(|| Poll::Not(node.complaint()), Poll::Stage)),
        }
    })
    .await
}

/// Waiting is pointless where the pod network is the operator's to bring, and there is no sign of it.
async fn awaits_operator(run: &Run, target: &Target<'_>) -> Result<Option<Failure>, Failure> {
    let spec = run.spec();
    let install = match spec.pod_network.name() {
        _ if addons::managed(spec).iter().any(|addon| addon.part() == Part::PodNetwork) => return Ok(None),
        "cni" => "put its configuration in /etc/cni/net.d on every node".to_owned(),
        "cilium" => "run `cilium install --set ipam.mode=kubernetes`".to_owned(),
        name => format!("install {name} with the pod CIDR {}", spec.network.pods),
    };
    if !target.facts.cni_configs.is_empty() || !run.is_ours() {
        return Ok(None);
    }
    let sets = run.kube.kubectl(&["get", "daemonsets", "--all-namespaces", "-o=name"]).await?;
    let is_ours = |name: &str| {
        ["kube-proxy", "speaker", "kube-vip", "node-local-dns"].iter().any(|ours| name.contains(ours))
    };
    if !sets.lines().all(is_ours) {
        return Ok(None);
    }
    let kubeconfig = super::kubeconfig::path(run);
    Ok(Some(
        Failure::new("the cluster is installed, but does not work yet: it has no pod network")
            .id("pod-network-missing")
            .fix(format!(
                "with KUBECONFIG={}, {install}; then run apply again to verify",
                kubeconfig.display()
            )),
    ))
}
