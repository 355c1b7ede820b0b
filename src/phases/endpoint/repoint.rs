//! Points what runs at the run's endpoint: each node's kubeconfigs, and kube-proxy.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::kube::Pod;
use crate::phases::ENDPOINT;
use crate::steps::rollout::HostChange;
use crate::steps::wait::{self, Poll};
use crate::steps::{Run, Target, pods};

pub fn url(run: &Run) -> String {
    format!("https://{}", run.layout().endpoint())
}

/// Adds the tasks to a change of the node. A control plane's kubelet may stay with its own API server, unless that
/// was the endpoint, `old`.
pub fn kubeconfigs(run: &Run, target: &Target, old: &str, change: &mut HostChange) -> Change {
    let (url, port) = (url(run), run.spec().control_plane.api_port);
    change.tasks.retain(|task| !task.contains("-server="));
    let own = [target.node.ip.to_string().as_str(), "127.0.0.1", "localhost"]
        .map(|it| format!("https://{it}:{port}"));
    let server = target.facts.kube.kubelet_server.as_ref();
    if target.node.roles.control_plane {
        change.tasks.insert(format!("admin-server={url}"));
    }
    if !target.node.roles.control_plane || server.is_none_or(|it| it == old || !own.contains(it)) {
        change.tasks.extend([format!("kubelet-server={url}"), "kubelet".to_owned()]);
    }
    Change::new(format!("point the kubeconfigs at {url}"))
}

/// kube-proxy's kubeconfig, and the address that `kubeadm join` learns from the cluster.
pub fn cluster(run: &Arc<Run>) -> Step {
    let step = Step::new(&run.first, ENDPOINT, "repoint-cluster")
        .change(format!("point the ConfigMap cluster-info at {}", url(run)));
    let restart = Change::new(format!("restart kube-proxy with {}, node by node", url(run)));
    let step = step.changes(run.spec().kube_proxy.enabled.then(|| restart.impact(Impact::Restart)));
    let run = run.clone();
    step.run(|progress| async move {
        set_server(&run, ["kube-public", "cluster-info", "kubeconfig"]).await?;
        if run.spec().kube_proxy.enabled {
            set_server(&run, ["kube-system", "kube-proxy", "kubeconfig.conf"]).await?;
            restart_kube_proxy(&run, &progress).await?;
        }
        Ok(Done::Changed(format!("the cluster's own kubeconfigs name {}", url(&run))))
    })
}

async fn set_server(run: &Run, [namespace, name, key]: [&str; 3]) -> Result<(), Failure> {
    let object = ["-n", namespace, &format!("configmap/{name}")];
    let held: Value = run.kube.get(&object).await?.unwrap_or_default();
    let Some(text) = held["data"][key].as_str() else { return Ok(()) };
    let repointed = |line: &str| match line.split_once("server:") {
        Some((indent, _)) if indent.trim().is_empty() => format!("{indent}server: {}\n", url(run)),
        _ => line.to_owned(),
    };
    let text: String = text.split_inclusive('\n').map(repointed).collect();
    Ok(run.kube.patch(&object, &json!({ "data": { key: text } })).await?)
}

/// An annotation makes the DaemonSet replace its pods, once, however often this is run.
async fn restart_kube_proxy(run: &Run, progress: &Progress) -> Result<(), Failure> {
    const ANNOTATION: &str = "keelwright/endpoint";
    let address = run.spec().endpoint.address.map(|it| format!(" at {it}")).unwrap_or_default();
    let mark = url(run) + &address;
    let template = json!({ "spec": { "template": { "metadata": { "annotations": { ANNOTATION: mark } } } } });
    run.kube.patch(&["-n", "kube-system", "daemonset/kube-proxy"], &template).await?;
    let selector = "k8s-app=kube-proxy";
    let wanted = run.kube.pods("kube-system", selector).await?.len();
    wait::until(run, progress, "kube-proxy to restart", pods::STALL_SECONDS, || async {
        let all = run.kube.pods("kube-system", selector).await?;
        let new: Vec<&Pod> =
            all.iter().filter(|it| it.metadata.annotations.get(ANNOTATION) == Some(&mark)).collect();
        for pod in new.iter().filter(|pod| !pod.is_ready()) {
            pods::examine(run, pod).await?;
        }
        Ok(match new.iter().filter(|pod| pod.is_ready()).count() {
            ready if ready >= wanted && ready == all.len() => Poll::Ready(()),
            ready => Poll::Stage(format!("{ready} of {wanted} pods are new")),
        })
    })
    .await
}
