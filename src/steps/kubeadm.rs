//! Runs kubeadm detached, watches the host meanwhile, and names the cause when it fails.

use std::time::Duration;

use super::run::{complaint, explained};
use super::{Run, Target, wait};
use crate::diagnose;
use crate::engine::{Failure, Progress};
use crate::facts::evidence;
use crate::spec::Timeouts;
use crate::ssh::{JobKind, Script};

/// Shell functions for scripts that run kubeadm.
pub const SHELL: &str = include_str!("kubeadm.sh");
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
        if is_a_wait(line) {
            progress.doing(format!("kubeadm: {}", line.split(". ").next().unwrap_or(line)));
        }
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
        output = target.link.job(JobKind::Kubeadm, command, &log) => {
            let output = output?;
            if output.ok() {
                return Ok(());
            }
            // Only `job.sh` writes there. What the host logged as it went down would name a wrong cause.
            if let Some(why) = complaint(&output.stderr) {
                return Err(explained(&why, &output.stderr));
            }
            let said = output.stdout;
            let symptom = error_in(&said);
            let evidence = format!("{said}\n{}", gather(run, target, began).await);
            Err(match diagnose::diagnose(&evidence) {
                Some(_) => explained(&symptom, &evidence),
                None if diagnose::is_time_out(&said) => {
                    let fix = "read the static pods' logs, which `keelwright report` collects";
                    explained(&symptom, &evidence).fix(format!("{fix}; {}", Timeouts::HOW_TO_ALLOW_MORE))
                }
                None => explained(&symptom, &said),
            })
        }
        evidence = watch => {
            progress.log("stopping kubeadm: the cause is already plain");
            target.link.stop_kubeadm().await?;
            Err(explained("kubeadm cannot succeed", &evidence))
        }
    }
}

/// The lines after which kubeadm can be silent for minutes, and those that end such a wait.
fn is_a_wait(line: &str) -> bool {
    line.starts_with('[')
        && ["] Waiting for", "] Pulling images", " is healthy after"].iter().any(|words| line.contains(words))
}

/// kubeadm follows its error with advice, which is no cause.
fn error_in(said: &str) -> String {
    let from_error = said.rfind("\nerror").map(|at| said[at..].trim_start());
    let line = match from_error {
        Some(lines) if !lines.contains("[ERROR") => lines.lines().next().map(str::to_owned),
        _ => complaint(from_error.unwrap_or(said)),
    };
    line.unwrap_or_else(|| "kubeadm failed".to_owned())
}

/// The host's journals, static-pod logs and path to the endpoint, from `since` on.
pub async fn gather(run: &Run, target: &Target<'_>, since: i64) -> String {
    evidence::gather(target.link, &run.layout().endpoint_host, run.layout().endpoint_port, since).await
}

/// Records on the host that it is in a cluster of ours, which `reset` needs when the API is down.
pub async fn mark_built(target: &Target<'_>) -> Result<(), Failure> {
    target.ask(Script::new("mark-built", "mark_built done").using(SHELL)).await.map(drop)
}

/// Replaces a time-out with its cause, where the host shows one.
pub async fn or_diagnose<T>(
    run: &Run,
    target: &Target<'_>,
    result: Result<T, Failure>,
) -> Result<T, Failure> {
    match result {
        Err(failure) if wait::is_time_out(&failure) => {
            let evidence = gather(run, target, jiff::Timestamp::now().as_second() - 120).await;
            let evidence = format!("{}\n{evidence}", failure.cause);
            Err(match diagnose::diagnose(&evidence) {
                Some(_) => explained(&failure.cause, &evidence),
                None => failure.evidence(diagnose::unexplained(&evidence).evidence),
            })
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::error_in;

    #[test]
    fn kubeadms_error_is_the_cause_and_its_advice_is_not() {
        let waited = "error: error execution phase wait-control-plane: kube-apiserver check failed";
        assert_eq!(error_in(&format!("[init] x\n{waited}\n\t- 'crictl logs CONTAINERID'\n")), waited);
        let refused =
            "[init] x\nerror execution phase preflight:\n\t[ERROR Mem]: too little\nIf you know better";
        assert_eq!(error_in(refused), "[ERROR Mem]: too little");
    }
}
