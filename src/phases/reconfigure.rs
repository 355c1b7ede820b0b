//! Brings members in line with the inventory: live where that restarts nothing, otherwise one host at a time.

use std::sync::Arc;

use super::files::{self, Delta};
use super::run::Target;
use super::wait::{self, Poll};
use super::{JOIN, PREPARE, Plan, Run, kubeadm, prepare, step};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::render::{self, api_server, containerd, kubelet};
use crate::ssh::{Script, script};

const RENEWAL: &str = "renewal";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    for target in run.new_nodes().filter(|target| target.node.roles.control_plane && run.is_ours()) {
        plan.add(renewal(run, &target).needs(step::JOIN).needs(step::INIT));
    }
    // Control planes go first, and among them one that is ailing: mending it costs no availability.
    let mut members: Vec<Target> = run.our_members().collect();
    members.sort_by_key(|target| (!target.node.roles.control_plane, target.facts.kube.api_ready));
    let mut previous: Option<&str> = None;
    for target in &members {
        plan.add_for_member(run, live_settings(run, target));
        if target.node.roles.control_plane {
            plan.add_for_member(run, renewal(run, target));
        }
        if let Some(step) = rolling(run, target) {
            let before = previous.replace(target.name);
            plan.add_for_member(
                run,
                before.into_iter().fold(step, |step, host| step.needs_on(host, step::RECONFIGURE)),
            );
        }
    }
}

fn live_settings(run: &Arc<Run>, target: &Target) -> Step {
    let files = Delta::exactly(target.facts, containerd::registry_files(run.spec()), containerd::REGISTRIES);
    let stopped: Vec<&str> =
        ["containerd", "kubelet"].into_iter().filter(|unit| !target.facts.runs(unit)).collect();
    let step = Step::new(target.name, PREPARE, step::RUNTIME).changes(files.changes(target.facts));
    if files.is_empty() && stopped.is_empty() {
        return step;
    }
    let run = run.clone();
    stopped.iter().fold(step, |step, unit| step.change(format!("start and enable {unit}"))).run(
        |progress| async move {
            let target = run.target(&progress.id.host)?;
            files.apply(&target).await?;
            target
                .act(
                    &progress,
                    Script::command(["systemctl", "enable", "--now", "--quiet", "containerd", "kubelet"]),
                )
                .await?;
            Ok(Done::Changed("brought the runtime's settings up to date".to_owned()))
        },
    )
}

fn renewal(run: &Arc<Run>, target: &Target) -> Step {
    let step = Step::new(target.name, JOIN, RENEWAL);
    let calendar = run.spec().control_plane.renew_certificates.as_deref();
    let files = Delta::of(target.facts, calendar.map(api_server::renewal).unwrap_or_default());
    if files.is_empty() && target.facts.runs(api_server::RENEWAL_TIMER) == calendar.is_some() {
        return step;
    }
    let verb = if calendar.is_some() { "enable" } else { "disable" };
    let run = run.clone();
    step.changes(files.changes(target.facts)).change(format!("{verb} certificate renewal")).run(
        move |progress| async move {
            let target = run.target(&progress.id.host)?;
            files.apply(&target).await?;
            target
                .act(
                    &progress,
                    Script::command(["systemctl", verb, "--now", "--quiet", api_server::RENEWAL_TIMER]),
                )
                .await?;
            Ok(Done::Changed(format!("{verb}d certificate renewal")))
        },
    )
}

/// Has a step only where something must restart.
fn rolling(run: &Arc<Run>, target: &Target) -> Option<Step> {
    let (spec, facts) = (run.spec(), target.facts);
    let installed = facts.versions.get("containerd").unwrap_or(&spec.runtime.containerd);
    let runtime = Delta::of(facts, containerd::service_files(spec, target.node, installed));
    let kubelet = Delta::of(facts, kubelet::files(target.host, facts.resolved));
    let plane = target.node.roles.control_plane;
    let shared = if plane {
        render::kubeadm::shared_files(spec, run.layout())
    } else {
        render::kubeadm::patches(spec)
    };
    let mut shared = Delta::exactly(facts, shared, render::kubeadm::PATCHES);
    let kubelet_patches = format!("{}/kubeletconfiguration", render::kubeadm::PATCHES);
    if !plane && !shared.touches(&kubelet_patches) {
        shared = Delta::default();
    }
    let proxy = shared.touches(render::kubeadm::KUBE_PROXY);
    let restarts = [
        ("containerd", "restart containerd (containers keep running)", !runtime.is_empty()),
        ("kubelet-patches", "restart kubelet with its patches", shared.touches(&kubelet_patches)),
        ("kubelet", "restart kubelet", !kubelet.is_empty()),
        (
            "control-plane",
            "restart the control plane's pods",
            plane && shared.write.len() + shared.remove.len() > usize::from(proxy),
        ),
        (
            "kube-proxy",
            "restart kube-proxy, node by node, if its settings change",
            proxy && spec.kube_proxy.enabled,
        ),
    ];
    let restarts: Vec<_> = restarts.into_iter().filter(|(_, _, due)| *due).collect();
    if restarts.is_empty() {
        return None;
    }
    let mut files = runtime.and(kubelet).and(shared);
    if plane {
        files = files.and(Delta::of(facts, vec![render::kubeadm::node_file(spec, target.node)]));
    }
    let step = Step::new(target.name, JOIN, step::RECONFIGURE)
        .changes(files.changes(facts))
        .changes(restarts.iter().map(|(_, summary, _)| Change::new(*summary).impact(Impact::Restart)))
        .needs(step::RUNTIME)
        .needs_each(step::PREPARED)
        .needs(step::ENDPOINT)
        .needs(step::INIT)
        .needs_all(step::ETCD_MEMBER);
    let tasks: Vec<&str> = restarts.iter().map(|(task, _, _)| *task).collect();
    let run = run.clone();
    Some(step.run(|progress| async move { restart(&run, &progress, &files, &tasks).await }))
}

async fn restart(run: &Run, progress: &Progress, files: &Delta, tasks: &[&str]) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    if tasks.contains(&"control-plane") && run.spec().etcd.mode == crate::spec::EtcdMode::Stacked {
        let members = run.etcd.members().await?;
        if let Some(other) = members.iter().find(|member| !member.healthy && !member.is_at(target.node.ip)) {
            let cause =
                format!("etcd member {} is unhealthy, so this control plane must stay up", other.label());
            return Err(Failure::new(cause)
                .id("etcd-quorum")
                .fix("bring that member back, then run apply again"));
        }
    }
    files.apply_under(&target, files::STAGE).await?;
    progress.doing(format!("restarting {}", tasks.join(", ")));
    let libraries = [files::SHELL, kubeadm::SHELL, crate::kube::SHELL, prepare::runtime::SHELL];
    let script = libraries.into_iter().fold(script!("reconfigure.sh"), Script::using).args(tasks);
    // Not watched like a join: stopping it early would skip the way back.
    let output = target.link.job(kubeadm::JOB, &script.words(), 900, &|line| progress.log(line)).await?;
    // The diagnosis names the cause; only the script's last line says what state the host is in now.
    let state = crate::text::tail(&output.stdout, 1).concat();
    super::run::succeeded(output).map_err(|failure| match failure.cause.contains(&state) {
        true => failure,
        false => Failure { cause: format!("{} ({state})", failure.cause), ..failure },
    })?;
    let ready = wait::until(progress, "the node to be Ready", 120, || async {
        let node = run.kube.node(&target.node.name).await?.unwrap_or_default();
        Ok(if node.is_ready() { Poll::Ready(()) } else { Poll::Not(node.complaint()) })
    });
    kubeadm::or_diagnose(run, &target, ready.await).await?;
    Ok(Done::Changed(format!("restarted {}", tasks.join(", "))))
}
