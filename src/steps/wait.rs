//! Waiting: until progress stops, and always saying for what.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Run;
use super::run::explained;
use crate::engine::{Failure, Progress};
use crate::spec::Timeouts;
use crate::{kube, text};

const TIMED_OUT: &str = "wait-timed-out";

pub enum Poll<T> {
    Ready(T),
    /// What stands in the way at present.
    Not(String),
    /// How far things have come. It is shown, and a stage that is new to this wait counts as progress.
    Stage(String),
}

/// Runs out when nothing has moved for its limit.
pub struct Stall {
    limit: Duration,
    moved: Instant,
    stages: HashSet<String>,
}

impl Stall {
    pub fn new(run: &Run, seconds: u64) -> Self {
        Self::after(run.spec().timeouts.duration(seconds))
    }

    fn after(limit: Duration) -> Self {
        Self { limit, moved: Instant::now(), stages: HashSet::new() }
    }

    /// True if the stage is new. Going back and forth between stages is no progress.
    pub fn reach(&mut self, stage: &str) -> bool {
        let is_new = self.stages.insert(stage.to_owned());
        if is_new {
            self.moved = Instant::now();
        }
        is_new
    }

    /// Fails once the limit has run out.
    pub fn check(&self, what: &str, reason: &str) -> Result<(), Failure> {
        if self.moved.elapsed() < self.limit {
            return Ok(());
        }
        let cause = format!("waited for {what}, and nothing moved for {} s: {reason}", self.limit.as_secs());
        Err(Failure::new(cause).id(TIMED_OUT).fix(Timeouts::HOW_TO_ALLOW_MORE))
    }
}

/// Calls `probe` until it is ready, or has made no progress for `seconds`, scaled. Waiting changes
/// nothing, so the operator's stop ends it at once.
pub async fn until<T, F>(
    run: &Run,
    progress: &Progress,
    what: &str,
    seconds: u64,
    probe: impl Fn() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<Poll<T>, Failure>>,
{
    progress.doing(format!("waiting for {what}"));
    let (began, mut stall) = (Instant::now(), Stall::new(run, seconds));
    let mut last = String::new();
    loop {
        match progress.stop.run_until_cancelled(probe()).await.ok_or_else(Failure::interrupted)?? {
            Poll::Ready(value) => return Ok(value),
            Poll::Stage(stage) => {
                if stall.reach(&stage) {
                    progress.doing(format!("waiting for {what}: {stage}"));
                }
                last = stage;
            }
            Poll::Not(reason) => {
                if reason != last {
                    progress.log(&reason);
                }
                last = reason;
            }
        }
        stall.check(what, &last)?;
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(300), Duration::from_secs(2)))
            .await;
    }
}

/// As [`until`], for what is usually so already: it is not announced unless there is something to wait for.
pub async fn if_needed<T, F>(
    run: &Run,
    progress: &Progress,
    what: &str,
    seconds: u64,
    probe: impl Fn() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<Poll<T>, Failure>>,
{
    match probe().await? {
        Poll::Ready(value) => Ok(value),
        _ => until(run, progress, what, seconds, probe).await,
    }
}

/// Repeats a write while a webhook does not answer, as when its pod has yet to start.
pub async fn past_webhooks<F>(
    run: &Run,
    progress: &Progress,
    seconds: u64,
    write: impl Fn() -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<(), kube::Error>>,
{
    let written = if_needed(run, progress, "an admission webhook to answer", seconds, || async {
        let Err(error) = write().await else { return Ok(Poll::Ready(())) };
        match error.silent_webhook() {
            Some(said) => Ok(Poll::Not(text::tail(said, 1).concat())),
            None => Err(error.into()),
        }
    });
    written.await.map_err(|failure| match is_time_out(&failure) {
        true => explained(&failure.cause, &failure.cause),
        false => failure,
    })
}

pub fn is_time_out(failure: &Failure) -> bool {
    failure.id.as_deref() == Some(TIMED_OUT)
}

/// Gives a time-out a first move of its own, and leaves any other failure as it is.
pub fn advise(failure: Failure, fix: &str) -> Failure {
    if is_time_out(&failure) {
        failure.fix(format!("{fix}; {}", Timeouts::HOW_TO_ALLOW_MORE))
    } else {
        failure
    }
}

/// A pause between two looks, which the operator's stop cuts short.
pub async fn pause(progress: &Progress, length: Duration) -> Result<(), Failure> {
    progress.stop.run_until_cancelled(tokio::time::sleep(length)).await.ok_or_else(Failure::interrupted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_stage_puts_off_the_time_out_which_says_how_to_allow_more() {
        let limit = Duration::from_secs(10);
        let mut stall = Stall::after(limit);
        for stage in ["pulling, 1 MB", "pulling, 2 MB"] {
            stall.moved -= limit;
            assert!(stall.reach(stage) && stall.check("a pod", stage).is_ok());
        }
        stall.moved -= limit;
        assert!(!stall.reach("pulling, 1 MB"));
        let failure = advise(stall.check("a pod", "pulling, 1 MB").unwrap_err(), "look");
        assert_eq!(failure.cause, "waited for a pod, and nothing moved for 10 s: pulling, 1 MB");
        assert!(failure.fix.starts_with("look; ") && failure.fix.contains("keelwright_timeout_scale"));
    }
}
