//! Waiting: always with a limit, and always saying for what.

use std::time::{Duration, Instant};

use crate::engine::{Failure, Progress};

pub enum Poll<T> {
    Ready(T),
    /// What stands in the way at present.
    Not(String),
}

/// Calls `probe` until it is ready. Waiting changes nothing, so the operator's stop ends it at once.
pub async fn until<T, F>(
    progress: &Progress,
    what: &str,
    seconds: u64,
    probe: impl Fn() -> F,
) -> Result<T, Failure>
where
    F: Future<Output = Result<Poll<T>, Failure>>,
{
    progress.doing(format!("waiting for {what}"));
    let began = Instant::now();
    let mut last = String::new();
    loop {
        let poll = progress.stop.run_until_cancelled(probe()).await.ok_or_else(Failure::interrupted)??;
        match poll {
            Poll::Ready(value) => return Ok(value),
            Poll::Not(reason) if began.elapsed().as_secs() >= seconds => {
                return Err(
                    Failure::new(format!("waited {seconds} s for {what}: {reason}")).id("wait-timed-out")
                );
            }
            Poll::Not(reason) => {
                if reason != last {
                    progress.log(&reason);
                    last = reason;
                }
            }
        }
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(300), Duration::from_secs(2)))
            .await;
    }
}

/// A pause between two looks, which the operator's stop cuts short.
pub async fn pause(progress: &Progress, length: Duration) -> Result<(), Failure> {
    progress.stop.run_until_cancelled(tokio::time::sleep(length)).await.ok_or_else(Failure::interrupted)
}
