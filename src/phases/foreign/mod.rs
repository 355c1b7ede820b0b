//! What a host needs beyond the usual to be like its peers in a cluster that we did not build.

mod copies;

use std::sync::Arc;

pub use copies::{kube_vip, runtime_files};

use super::{ENDPOINT, PREPARE, VERIFY, endpoint, step};
use crate::engine::{Change, Done, Step};
use crate::facts::{Live, Peer};
use crate::kube::UNVERIFIED;
use crate::render::File;
use crate::ssh::{JobKind, script};
use crate::steps::files::Delta;
use crate::steps::test_pod::Proof;
use crate::steps::{Plan, Run, Target, kubeadm};

const PEERS_SYSCTLS: &str = "/etc/sysctl.d/99-zz-keelwright-peers.conf";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let Some(live) = run.survey.live().filter(|live| !live.ours) else { return };
    for target in run.new_nodes() {
        plan.add(layout(run, live, &target));
        if let Some(peer) = live.peers.of(target.host) {
            plan.add(system(run, live, peer, &target));
            plan.add(resolver(run, peer, &target));
        }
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

/// What Kubespray does to a host for Kubernetes' sake, and we do not.
fn system(run: &Arc<Run>, live: &Live, peer: &Peer, target: &Target) -> Step {
    let mut step = Step::new(target.name, PREPARE, step::PEERS_SYSTEM).needs(step::SYSTEM);
    let sysctls: String = peer.network_sysctls().map(|line| format!("{line}\n")).collect();
    let files = Vec::from_iter((!sysctls.is_empty()).then(|| File::config(PEERS_SYSCTLS, &sysctls)));
    let files = Delta::of(target.facts, files);
    let is_named_so = run.survey.facts.get(&peer.host).is_some_and(|facts| facts.hostname == peer.host);
    let renames = live.certificate_folder().is_some() && is_named_so && target.node.name == target.name;
    let hostname = Some(target.name).filter(|name| renames && *name != target.facts.hostname);
    step = step.changes(files.changes(target.facts));
    step = step.changes(hostname.map(|name| Change::new(format!("set the host's name to {name}"))));
    if sysctls.is_empty() && hostname.is_none() {
        return step;
    }
    let script = script!("system.sh").arg(hostname.unwrap_or_default()).args(peer.network_sysctls());
    let run = run.clone();
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        files.apply(&target).await?;
        target.act(&progress, script).await?;
        Ok(Done::Changed("set up like its peer".to_owned()))
    })
}

/// Last, as the name server that it names runs as a pod.
fn resolver(run: &Arc<Run>, peer: &Peer, target: &Target) -> Step {
    let step = Step::new(target.name, VERIFY, "resolver").needs(step::NETWORK);
    let Some(file) = peer.resolver_file_for(target.facts).cloned() else { return step };
    let run = run.clone();
    step.change(format!("resolve the cluster's names as {} does, by {}", peer.host, file.path)).run(
        |progress| async move {
            let script = script!("resolver.sh").args([&file.path, &file.content]);
            run.target(&progress.id.host)?.act(&progress, script).await?;
            Ok(Done::Changed(format!("wrote {}", file.path)))
        },
    )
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
