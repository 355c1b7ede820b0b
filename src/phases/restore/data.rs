//! Makes a new etcd cluster of one snapshot, and starts the control planes on it.

use std::sync::Arc;

use super::{Origin, RESTORE, Recovery};
use crate::backup::{CONTROL_PLANE, key};
use crate::checks::cluster::RESTORE_TURN;
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::kube::etcd::with_snapshots;
use crate::phases::etcd::restored;
use crate::phases::step;
use crate::render::api_server::ENCRYPTION_DIR;
use crate::render::etcd::{self, ENVIRONMENT_PATH};
use crate::spec::EtcdMode;
use crate::ssh::{Script, script};
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, SERVICES_SHELL, TEARDOWN_SHELL, Target, kubeadm, scratch, turns};

pub const CONFIGURATION: &str = "configuration";
pub const UNPACK: &str = "unpack";
const STOP: &str = "stop";
const SALVAGE: &str = "salvage";
pub const SWAP: &str = "swap";
pub const START_ETCD: &str = "start-etcd";
pub const START: &str = "start";
/// Copying and checking a database prints nothing.
const SILENT_SECONDS: u64 = 1800;

struct Member {
    name: String,
    peer_url: String,
    data_dir: String,
}

/// As the host's own files have it, where it has any.
fn member(recovery: &Recovery, target: &Target) -> Member {
    let (run, facts) = (&recovery.run, target.facts);
    let is_set_up = recovery.survivors.etcd_members.iter().any(|host| host == target.name);
    let (flags, variables) =
        (facts.flags_of("etcd"), facts.etcd_files.get(ENVIRONMENT_PATH).map(|text| etcd::variables(text)));
    let own = |flag: &str| {
        let variable = || variables.as_ref()?.get(&etcd::variable_name(flag));
        flags.get(flag).or_else(variable).filter(|_| is_set_up).cloned()
    };
    let (name, address) = match run.spec().etcd.mode {
        EtcdMode::Stacked => (target.node.name.clone(), target.node.ip),
        EtcdMode::Service => (restored::new_member(run, target).name, target.node.access_ip),
    };
    Member {
        name: own("name").unwrap_or(name),
        peer_url: own("initial-advertise-peer-urls").unwrap_or_else(|| etcd::peer_url(address)),
        data_dir: own("data-dir").unwrap_or_else(|| run.spec().etcd.data_dir.clone()),
    }
}

/// With `library.sh` and its arguments.
fn for_host(recovery: &Recovery, target: &Target, script: Script) -> Script {
    let kind = match recovery.run.spec().etcd.mode {
        _ if !recovery.members().contains(&target.name) => "none",
        EtcdMode::Stacked => "stacked",
        EtcdMode::Service => "external",
    };
    let libraries = [SERVICES_SHELL, TEARDOWN_SHELL, kubeadm::SHELL, include_str!("library.sh")];
    let script = libraries.into_iter().fold(with_snapshots(script), Script::using);
    script.args([kind, &member(recovery, target).data_dir]).deadline(SILENT_SECONDS)
}

fn running(run: &Arc<Run>, step: Step, script: Script, done: &'static str) -> Step {
    let run = run.clone();
    step.run(move |progress| async move {
        run.target(&progress.id.host)?.act(&progress, script).await?;
        Ok(Done::Changed(done.to_owned()))
    })
}

pub fn plan(recovery: &Recovery, plan: &mut Plan) {
    let (run, members) = (&recovery.run, recovery.members());
    let is_salvage = recovery.origin.member().is_some();
    for target in recovery.core() {
        let is_member = members.contains(&target.name);
        let is_plane = recovery.survivors.control_planes.iter().any(|host| host == target.name);
        if is_plane || recovery.survivors.etcd_members.iter().any(|host| host == target.name) {
            let step = stop(recovery, &target, is_plane);
            plan.add(if is_salvage { step } else { step.needs_all(UNPACK) });
        }
        if recovery.origin.member() == Some(target.name) {
            let step = Step::new(target.name, RESTORE, SALVAGE)
                .change("make a snapshot of a copy of this member's data");
            let script = for_host(recovery, &target, script!("salvage.sh"));
            plan.add(running(run, step.needs_all(STOP), script, "made a snapshot, with the last writes"));
        }
        if is_member {
            plan.add(unpack(recovery, &target));
        }
        plan.add(swap(recovery, &target, is_member));
        if is_member && run.spec().etcd.mode == EtcdMode::Service {
            let (step, run) = (Step::new(target.name, RESTORE, START_ETCD).change("start etcd"), run.clone());
            plan.add(step.needs_all(SWAP).run(|progress| async move {
                restored::start(&run, &progress).await.map(|()| Done::Changed("etcd has a quorum".to_owned()))
            }));
        }
        if is_plane {
            let (step, run) =
                (Step::new(target.name, RESTORE, START).change("start the control plane"), run.clone());
            plan.add(
                step.needs_all(SWAP)
                    .needs_all(START_ETCD)
                    .run(|progress| async move { start(&run, &progress).await }),
            );
        }
    }
}

async fn record_turn(target: &Target<'_>, origin: &Origin) -> Result<(), Failure> {
    turns::record(target, RESTORE_TURN, origin.member().unwrap_or("-")).await
}

fn stop(recovery: &Recovery, target: &Target, is_plane: bool) -> Step {
    let summary =
        if is_plane { "stop kubelet and the control plane; other pods run on" } else { "stop etcd" };
    let step = Step::new(target.name, RESTORE, STOP).changes([Change::new(summary).impact(Impact::Restart)]);
    let (run, script) =
        (recovery.run.clone(), for_host(recovery, target, Script::new("stop", "stop_control_plane")));
    let origin = recovery.origin.clone();
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        record_turn(&target, &origin).await?;
        target.act(&progress, script).await?;
        Ok(Done::Changed("stopped".to_owned()))
    })
}

fn unpack(recovery: &Recovery, target: &Target) -> Step {
    let (run, own, origin) = (recovery.run.clone(), member(recovery, target), recovery.origin.clone());
    let peers =
        recovery.members().into_iter().filter_map(|host| Some(member(recovery, &run.target(host).ok()?)));
    let peers: Vec<String> = peers.map(|peer| format!("{}={}", peer.name, peer.peer_url)).collect();
    let flags = [
        format!("--name={}", own.name),
        format!("--initial-advertise-peer-urls={}", own.peer_url),
        format!("--initial-cluster={}", peers.join(",")),
        // It gives the cluster a new id, so a member that comes back with old data is turned away.
        format!("--initial-cluster-token=restored-{}", run.id),
    ];
    let (script, revision) = (for_host(recovery, target, script!("unpack.sh")), recovery.revision);
    let step = Step::new(target.name, RESTORE, UNPACK).change(format!("unpack {origin} beside etcd's data"));
    step.needs_all(SALVAGE).needs(restored::SET_UP).needs(CONFIGURATION).run(move |progress| async move {
        let target = run.target(&progress.id.host)?;
        record_turn(&target, &origin).await?;
        let snapshot = origin.deliver(&run, &target, &progress).await?;
        progress.doing("checking and unpacking the snapshot");
        target.act(&progress, script.arg(snapshot).arg(revision).args(flags)).await?;
        Ok(Done::Changed("the new data is ready".to_owned()))
    })
}

/// The backup's keys that the host is to have, as paths and texts in turn. A survivor's CAs are the same, or renewed since.
fn keys(recovery: &Recovery, target: &Target) -> Vec<String> {
    let is_seed = recovery.seed() == Some(target.name);
    let is_plane = is_seed || recovery.survivors.control_planes.iter().any(|host| host == target.name);
    let Some(backup) = recovery.origin.backup().filter(|_| is_plane) else { return Vec::new() };
    let mut names =
        if is_seed { key::OF_KUBERNETES.to_vec() } else { vec![key::TOKEN_SIGNER, key::TOKEN_VERIFIER] };
    if is_seed && recovery.run.spec().etcd.mode == EtcdMode::Stacked && backup.key(key::ETCD_KEY).is_some() {
        names.extend([key::ETCD_CERT, key::ETCD_KEY]);
    }
    let mut files: Vec<(String, &str)> =
        names.into_iter().map(|name| (format!("/etc/kubernetes/pki/{name}"), name)).collect();
    let own_path = backup.index.keys.get(key::ENCRYPTION).and_then(|file| file.strip_prefix(CONTROL_PLANE));
    let own_path = own_path.filter(|_| backup.index.built_by_keelwright).map(str::to_owned);
    files.push((own_path.unwrap_or_else(|| format!("{ENCRYPTION_DIR}/config.yaml")), key::ENCRYPTION));
    files
        .into_iter()
        .filter_map(|(path, name)| Some([path, backup.key(name)?.to_owned()]))
        .flatten()
        .collect()
}

fn swap(recovery: &Recovery, target: &Target, is_member: bool) -> Step {
    let (keys, mut step) = (keys(recovery, target), Step::new(target.name, RESTORE, SWAP));
    if is_member && target.facts.kube.etcd_data.is_some() {
        let summary = "replace etcd's data, keeping the old with its keys in /var/backups/keelwright";
        step = step.changes([Change::new(summary).impact(Impact::Cleanup)]);
    } else if is_member {
        step = step.change("put etcd's data in place");
    }
    if !keys.is_empty() {
        step = step.change("put the backup's keys in place");
    }
    step = step.needs_all(UNPACK).needs_all(STOP).needs_all(step::CLEANUP).needs(CONFIGURATION);
    if step.changes.is_empty() {
        return step;
    }
    running(&recovery.run, step, for_host(recovery, target, script!("swap.sh")).args(keys), "in place")
}

async fn start(run: &Run, progress: &Progress) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    let start =
        Script::new("start", "lift_start_limit containerd; systemctl start containerd; restart_kubelet");
    target.act(progress, start.using(SERVICES_SHELL).deadline(150)).await?;
    let ready = wait::until(run, progress, "the API server", 300, || async {
        let is_ready =
            target.link.run(Script::new("api-ready", "api_ready").using(crate::kube::SHELL)).await?.ok();
        Ok(if is_ready { Poll::Ready(()) } else { Poll::Not("it is not ready".to_owned()) })
    });
    let ready = match run.spec().etcd.mode {
        EtcdMode::Stacked => crate::steps::etcd::disarming(&target, ready).await,
        EtcdMode::Service => ready.await,
    };
    kubeadm::or_diagnose(run, &target, ready).await?;
    Ok(Done::Changed("the API server is ready".to_owned()))
}

/// Removes what was only on its way: the snapshot, and the data beside the member's own.
pub async fn tidy(recovery: &Recovery) {
    let tidying = recovery.members().into_iter().filter_map(|host| recovery.run.target(host).ok()).map(
        |target| async move {
            drop(
                target
                    .link
                    .run(for_host(
                        recovery,
                        &target,
                        Script::new("tidy", r#"finish_swap; rm -rf "$restored""#),
                    ))
                    .await,
            );
            scratch::clear(target).await;
        },
    );
    futures::future::join_all(tidying.collect::<Vec<_>>()).await;
}
