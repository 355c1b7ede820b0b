//! `kubeadm init` on one control plane. Preflight has made sure that no cluster exists.

use std::sync::Arc;

use serde_json::json;

use super::{BOOTSTRAP, step};
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::Record;
use crate::render::{self, File, api_server};
use crate::secret::Secret;
use crate::spec::EtcdMode;
use crate::ssh::script;
use crate::steps::{Plan, Run, Target, etcd, kubeadm, token};

/// The phases that leave a working API server, which a resumed init must not disturb.
const DONE_ONCE_THE_API_ANSWERS: &str = "preflight,certs,kubeconfig,etcd,control-plane,kubelet-start";

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Fresh,
    Resumed,
    /// The cluster's keys, and stacked etcd's data, are in place.
    Restored,
}

fn init_step(run: &Run) -> Step {
    Step::new(&run.first, BOOTSTRAP, step::INIT)
        .needs_each(step::PREPARED)
        .needs(step::HOSTS_FILE)
        .needs(step::ENDPOINT)
        .needs(step::KUBE_VIP)
        .needs(step::ETCD_CLIENT)
}

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let step = init_step(run);
    let unfinished = run.survey.facts.get(&run.first).is_some_and(|facts| facts.kube.init_unfinished);
    let (step, start) = match run.survey.live() {
        None => {
            let summary =
                format!("create cluster {} with Kubernetes {}", run.spec().name, run.spec().version);
            (step.needs_all(step::ETCD_MEMBER).change(summary), Start::Fresh)
        }
        Some(_) if unfinished => (step.change("finish the kubeadm init that was cut short"), Start::Resumed),
        Some(_) => return plan.add(step),
    };
    let run = run.clone();
    plan.add(step.run(move |progress| async move { init(&run, &progress, start).await }));
}

/// The first control plane of a cluster that is being restored. [`configuration`] has to be on the host.
pub fn over_restored_data(run: &Arc<Run>) -> Step {
    let summary = format!("start a control plane of Kubernetes {} on the restored data", run.spec().version);
    let (step, run) = (init_step(run).change(summary), run.clone());
    step.run(move |progress| async move { init(&run, &progress, Start::Restored).await })
}

/// What `kubeadm init` reads.
pub fn configuration(run: &Run, target: &Target) -> Vec<File> {
    let mut files = render::kubeadm::shared_files(run.spec(), run.layout());
    files.push(render::kubeadm::node_file(run.spec(), target.node));
    files
}

pub async fn write_record(run: &Run) -> Result<(), Failure> {
    store_record(run, &Record::of(run.spec())).await
}

pub async fn store_record(run: &Run, record: &Record) -> Result<(), Failure> {
    let record = serde_json::to_string_pretty(record).unwrap_or_default();
    let metadata = json!({ "name": Record::NAME, "namespace": "kube-system" });
    run.kube.apply(&[json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { Record::KEY: record } })]).await?;
    Ok(())
}

async fn init(run: &Run, progress: &Progress, start: Start) -> Result<Done, Failure> {
    let (spec, target) = (run.spec(), run.target(&run.first)?);
    let ignored = super::etcd_directory::ignored_checks(run, spec, &target, start == Start::Restored).await?;
    let mut flags = vec![format!("--ignore-preflight-errors={}", ignored.join(","))];
    match start {
        Start::Resumed => flags.push(format!("--skip-phases={DONE_ONCE_THE_API_ANSWERS}")),
        // kubeadm would write over whatever the operator has changed in its Deployment.
        Start::Restored => flags.push("--skip-phases=addon/coredns".to_owned()),
        Start::Fresh => {
            let mut files = configuration(run, &target);
            if let Some(provider) = &spec.control_plane.encryption {
                files.push(api_server::encryption(
                    provider,
                    &Secret::new(render::base64(token::random::<32>()?)),
                ));
            }
            target.put(files).await?;
        }
    }
    progress.doing("running kubeadm init");
    let script = script!("init.sh").using(kubeadm::SHELL).args(flags);
    let command = script.words();
    let running = Box::pin(kubeadm::run(run, &target, progress, &command, |_| {}));
    match (start, spec.etcd.mode) {
        (Start::Restored, EtcdMode::Stacked) => etcd::disarming(&target, running).await?,
        _ => running.await?,
    }
    write_record(run).await?;
    kubeadm::mark_built(&target).await?;
    let verb = if start == Start::Restored { "started" } else { "created" };
    Ok(Done::Changed(format!("{verb} cluster {}", spec.name)))
}
