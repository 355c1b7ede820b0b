//! Brings the restored Nodes in line with the machines that there are, and restarts what holds stale state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::data::START;
use super::{RESTORE, Recovery};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::Finding;
use crate::kube;
use crate::phases::endpoint::{haproxy, hosts_file};
use crate::phases::prepare;
use crate::phases::{bootstrap, step};
use crate::spec::{EndpointMode, EtcdMode, Node};
use crate::ssh::{Script, script};
use crate::steps::files::Delta;
use crate::steps::test_pod::Proof;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, SERVICES_SHELL, Target, drain, kubeadm};
use crate::text;

const OBJECTS: &str = "objects";
const RECONNECT: &str = "reconnect";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
/// kube-proxy, DNS, and the add-ons that we install.
const SYSTEM_PODS: [&str; 2] = [
    "k8s-app in (kube-proxy, kube-dns, calico-node, calico-typha, calico-kube-controllers, cilium)",
    "app in (flannel, metallb, kube-vip)",
];

pub fn plan(recovery: &Arc<Recovery>, plan: &mut Plan) {
    let run = &recovery.run;
    let step = Step::new(&run.first, RESTORE, OBJECTS)
        .change("bring the Nodes and kubeadm's configuration in line with the hosts");
    let shared = recovery.clone();
    plan.add(
        step.needs_all(START)
            .needs(step::INIT)
            .needs(step::HAND_OVER)
            .run(|progress| async move { objects(&shared, &progress).await }),
    );
    for target in recovery.survivors.nodes().filter_map(|host| run.target(host).ok()) {
        if may_have_new_endpoint(recovery, &target) {
            plan_way_to_endpoint(run, &target, plan);
        }
        plan.add(reconnect(recovery, &target));
    }
    let restart = Change::new("restart the pods of kube-proxy, DNS, the pod network and the load balancer")
        .impact(Impact::Restart);
    let step =
        Step::new(&run.first, RESTORE, "system-pods").changes([restart]).needs(OBJECTS).after_all(RECONNECT);
    let recovery = recovery.clone();
    plan.add(step.run(|progress| async move { restart_system_pods(&recovery, &progress).await }));
}

/// The control planes have been rebuilt, perhaps by an earlier run.
fn may_have_new_endpoint(recovery: &Recovery, target: &Target) -> bool {
    recovery.origin.backup().is_some() && recovery.has_planned_endpoint && !target.node.roles.control_plane
}

fn plan_way_to_endpoint(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    if let Some((name, address)) = run.survey.hosts_file_entry() {
        plan.add(hosts_file::write(run, target, &format!("{address} {name}")));
    }
    if run.spec().endpoint.mode == EndpointMode::Localhost {
        plan.add(haproxy::set_up(run, target, Proof::None).needs_all(OBJECTS));
    }
}

async fn objects(recovery: &Recovery, progress: &Progress) -> Result<Done, Failure> {
    let (run, target) = (&recovery.run, recovery.run.target(&progress.id.host)?);
    progress.doing("reading every Secret");
    run.kube.kubectl(&["get", "secrets", "--all-namespaces", "--output=name"]).await?;
    if recovery.seed().is_none() {
        let endpoint = (run.layout().endpoint_host.as_str(), run.layout().endpoint_port);
        crate::phases::verify::await_api(run, &target, progress, endpoint).await?;
        progress.doing("uploading kubeadm's configuration");
        let upload = script!("upload.sh")
            .using(kubeadm::SHELL)
            .args(run.spec().kube_proxy.enabled.then_some("kube-proxy"));
        target.act(progress, upload.deadline(300)).await?;
        if recovery.origin.backup().is_some() && recovery.has_planned_endpoint {
            bootstrap::write_record(run).await?;
        }
    }
    let (others, mut done) = (recovery.survivors.others(&run.survey), Vec::new());
    for node in run.kube.nodes().await? {
        let own = run.layout().nodes.iter().find(|own| own.name == node.name());
        let is_replaced = node.ip().is_some_and(|ip| run.reachable().any(|target| target.node.ip == ip));
        match own {
            Some(own)
                if recovery.seed() == Some(&own.host)
                    || recovery.survivors.nodes().any(|host| *host == own.host) => {}
            Some(own) if others.contains(&own.host) => {
                keep_for_its_new_machine(run, own).await?;
                done.push(format!("{} awaits its new machine", own.name));
            }
            _ if is_replaced || (node.is_control_plane() && run.spec().etcd.mode == EtcdMode::Stacked) => {
                run.kube
                    .kubectl(&[
                        "delete",
                        "--ignore-not-found",
                        "--wait=false",
                        &format!("node/{}", node.name()),
                    ])
                    .await?;
                drop_mirror_pods(run, node.name()).await?;
                done.push(format!("{} is deleted", node.name()));
            }
            _ => {}
        }
    }
    Ok(Done::Changed(if done.is_empty() { "every Secret can be read".to_owned() } else { text::list(done) }))
}

/// Its labels, taints and pods are part of what is restored. kubeadm joins only as a Node that is not Ready.
async fn keep_for_its_new_machine(run: &Run, node: &Node) -> Result<(), Failure> {
    let (now, object) = (Timestamp::now().strftime("%FT%TZ").to_string(), format!("node/{}", node.name));
    let condition = json!({ "type": "Ready", "status": "Unknown", "reason": "Restored", "message": "Its machine has yet to join.", "lastTransitionTime": now });
    let patch = json!({
        // Calico refuses to start at an address that another Node had.
        "metadata": { "annotations": { "projectcalico.org/IPv4Address": null } },
        "status": { "conditions": [condition], "addresses": [{ "type": "InternalIP", "address": node.ip }] },
    });
    run.kube.patch(&[&object, "--subresource=status"], &patch).await?;
    drop_mirror_pods(run, &node.name).await
}

/// kubeadm finds etcd's members by them.
async fn drop_mirror_pods(run: &Run, node: &str) -> Result<(), Failure> {
    let on_node = format!("--field-selector=spec.nodeName={node}");
    run.kube
        .kubectl(&[
            "delete",
            "pods",
            "-n",
            "kube-system",
            "-l",
            "tier=control-plane",
            &on_node,
            "--force",
            "--wait=false",
        ])
        .await?;
    Ok(())
}

fn reconnect(recovery: &Recovery, target: &Target) -> Step {
    let (run, new) = (recovery.run.clone(), format!("https://{}", recovery.run.layout().endpoint()));
    let old = target
        .facts
        .kube
        .kubelet_server
        .clone()
        .filter(|old| *old != new && may_have_new_endpoint(recovery, target));
    // The control planes may have new addresses.
    let filter = Delta::of(target.facts, Vec::from_iter(prepare::kubelet::address_filter(&run, target)));
    let step = Step::new(target.name, RESTORE, RECONNECT)
        .changes(filter.changes(target.facts))
        .changes(old.iter().map(|_| Change::new(format!("point kubelet at {new}"))))
        .changes([Change::new("restart kubelet, which ends the pods that the restored data lacks")
            .impact(Impact::Restart)]);
    let script = script!("reconnect.sh")
        .using(SERVICES_SHELL)
        .args(old.into_iter().flat_map(|old| [old, new.clone()]));
    step.needs_all(OBJECTS).needs(step::HOSTS_FILE).needs(step::ENDPOINT).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        filter.apply(&target).await?;
        let restarted: i64 = target.ask(script.deadline(150)).await?.trim().parse().unwrap_or_default();
        let reported = wait::until(&run, &progress, "kubelet to report", 180, || async {
            let renewed = drain::lease_renewed(&run, "kube-node-lease", &target.node.name).await?;
            let renewed = renewed.and_then(|time| time.as_str()?.parse::<Timestamp>().ok());
            Ok(match renewed.is_some_and(|time| time.as_second() >= restarted) {
                true => Poll::Ready(()),
                false => Poll::Not("it has not renewed its lease".to_owned()),
            })
        });
        kubeadm::or_diagnose(&run, &target, reported.await).await?;
        await_end_of_unknown_pods(&run, &target, &progress).await?;
        Ok(Done::Changed("kubelet reports, and runs only pods that the cluster knows".to_owned()))
    })
}

async fn await_end_of_unknown_pods(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
) -> Result<(), Failure> {
    // A static pod's id has no dashes, which systemd spells as underscores.
    let in_cgroups = "grep -hosE -m 1 'pod[0-9a-f]{8}[-_][-_0-9a-f]{27}' /proc/[0-9]*/cgroup || true";
    let on_node = format!("--field-selector=spec.nodeName={}", target.node.name);
    wait::if_needed(run, progress, "later pods to end", 180, || async {
        let running = target.ask(Script::new("running-pods", in_cgroups)).await?.replace('_', "-");
        let known = run
            .kube
            .kubectl(&["get", "pods", "--all-namespaces", &on_node, "-o=jsonpath={.items[*].metadata.uid}"])
            .await?;
        let unknown: BTreeSet<&str> = running
            .lines()
            .map(|line| line.trim_start_matches("pod"))
            .filter(|id| !known.contains(id))
            .collect();
        Ok(if unknown.is_empty() {
            Poll::Ready(())
        } else {
            Poll::Stage(format!("{} left", text::count(unknown.len(), "pod")))
        })
    })
    .await
}

async fn restart_system_pods(recovery: &Recovery, progress: &Progress) -> Result<Done, Failure> {
    let run = &recovery.run;
    let silent = await_verdict_on_other_nodes(recovery, progress).await?;
    if !silent.is_empty() {
        let message = "the restored cluster lists nodes that neither answer nor report";
        let fix = "bring them back; or take them out with `keelwright remove --powered-off`, which frees their pods";
        progress.finding(Finding::warning("node-not-ready", message).fix(fix).hosts(silent));
    }
    for selector in SYSTEM_PODS {
        let pods: Vec<kube::Pod> = run.kube.list(&["pods", "--all-namespaces", "-l", selector]).await?;
        let namespaces: BTreeSet<&str> = pods.iter().map(|pod| pod.metadata.namespace.as_str()).collect();
        for namespace in
            namespaces.into_iter().filter(|name| name.starts_with("kube-") || name.ends_with("-system"))
        {
            run.kube.kubectl(&["delete", "pods", "-n", namespace, "-l", selector, "--wait=false"]).await?;
        }
    }
    Ok(Done::Changed("restarted the system's pods".to_owned()))
}

/// A restored Node is Ready until its controller misses it, and new pods would go there. Gives those that are silent, and not about to join.
async fn await_verdict_on_other_nodes(
    recovery: &Recovery,
    progress: &Progress,
) -> Result<Vec<String>, Failure> {
    let run = &recovery.run;
    let leases = async || {
        let leases: Vec<Value> = run.kube.list(&["leases", "-n", "kube-node-lease"]).await?;
        let times = leases.iter().map(|it| {
            (it["metadata"]["name"].as_str().unwrap_or_default().to_owned(), it["spec"]["renewTime"].clone())
        });
        Ok::<BTreeMap<String, Value>, Failure>(times.collect())
    };
    let host_of = |node: &kube::Node| {
        run.layout().nodes.iter().find(|own| own.name == node.name()).map(|own| &own.host)
    };
    let is_here =
        |host: &String| recovery.seed() == Some(host) || recovery.survivors.nodes().any(|it| it == host);
    let before = leases().await?;
    wait::if_needed(run, progress, "the other nodes to report, or to be missed", 300, || async {
        let (mut nodes, now) = (run.kube.nodes().await?, leases().await?);
        nodes.retain(|node| {
            !host_of(node).is_some_and(is_here) && now.get(node.name()) == before.get(node.name())
        });
        let open: Vec<&str> =
            nodes.iter().filter(|node| !node.has_taint(UNREACHABLE)).map(kube::Node::name).collect();
        if !open.is_empty() {
            return Ok(Poll::Stage(text::list(open)));
        }
        nodes.retain(|node| host_of(node).is_none_or(|host| !run.survey.facts.contains_key(host)));
        Ok(Poll::Ready(nodes.iter().map(|node| node.name().to_owned()).collect()))
    })
    .await
}
