//! Runs kubeadm detached, watches the host meanwhile, and names the cause when it fails.

use std::time::Duration;

use super::Run;
use super::run::{Target, complaint, explained};
use crate::diagnose;
use crate::engine::{Failure, Progress};
use crate::facts::evidence;
use crate::ssh::Script;

/// Shell functions for scripts that run kubeadm.
pub const SHELL: &str = include_str!("kubeadm.sh");
/// One name for everything that runs kubeadm on a host, so that no two ever overlap.
pub const JOB: &str = "kubeadm";
/// Longer than kubeadm's own time-outs together.
const SECONDS: u64 = 900;
const FIRST_LOOK: Duration = Duration::from_secs(12);
const LOOK_EVERY: Duration = Duration::from_secs(6);

/// An empty `command` follows the job that an earlier run left running. `heard` gets each line of output.
pub async fn run(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    command: &[String],
    heard: impl Fn(&str) + Send + Sync,
) -> Result<(), Failure> {
    let began = jiff::Timestamp::now().as_second();
    let said = std::sync::Mutex::new(String::new());
    let so_far = || said.lock().map(|said| said.clone()).unwrap_or_default();
    let log = |line: &str| {
        progress.log(line);
        heard(line);
        if let (Ok(mut said), true) = (said.lock(), line.len() < 4096) {
            let excess = said.floor_char_boundary(said.len().saturating_sub(64 << 10));
            said.drain(..excess);
            said.extend([line, "\n"]);
        }
    };
    let watch = async {
        tokio::time::sleep(FIRST_LOOK).await;
        loop {
            let evidence = format!("{}\n{}", so_far(), gather(run, target, began).await);
            if diagnose::diagnose(&evidence).is_some_and(|found| found.certain) {
                return evidence;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        output = target.link.job(JOB, command, SECONDS, &log) => {
            let output = output?;
            if output.ok() {
                return Ok(());
            }
            let said = output.stdout + &output.stderr;
            let errors = said.rfind("\nerror").map_or(&*said, |at| &said[at..]);
            let symptom = complaint(errors).unwrap_or_else(|| "kubeadm failed".to_owned());
            let evidence = format!("{said}\n{}", gather(run, target, began).await);
            Err(match diagnose::diagnose(&evidence) {
                Some(_) => explained(&symptom, &evidence),
                None => explained(&symptom, &said),
            })
        }
        evidence = watch => {
            progress.log("stopping kubeadm: the cause is already plain");
            target.link.stop_job(JOB).await?;
            Err(explained("kubeadm cannot succeed", &evidence))
        }
    }
}

/// The host's journals, static-pod logs and path to the endpoint, from `since` on.
pub(super) async fn gather(run: &Run, target: &Target<'_>, since: i64) -> String {
    evidence::gather(target.link, &run.layout().endpoint_host, run.layout().endpoint_port, since).await
}

/// Records on the host that it is in a cluster of ours, which `reset` needs when the API is down.
pub(super) async fn mark_built(target: &Target<'_>) -> Result<(), Failure> {
    target.ask(Script::new("mark-built", "mark_built done").using(SHELL)).await.map(drop)
}

/// Replaces a time-out with its cause, where the host shows one.
pub(super) async fn or_diagnose<T>(
    run: &Run,
    target: &Target<'_>,
    result: Result<T, Failure>,
) -> Result<T, Failure> {
    match result {
        Err(failure) if failure.fix.is_empty() && !failure.is_interruption() => {
            let evidence = gather(run, target, jiff::Timestamp::now().as_second() - 120).await;
            Err(explained(&failure.cause, &format!("{}\n{evidence}", failure.cause)))
        }
        other => other,
    }
}
