//! Long commands that outlive our connection, and our process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::{Error, Fault, Link, Output, script};

/// How long a dropped link may stay down before the step fails. The job itself carries on.
const RECONNECT: Duration = Duration::from_secs(45);

impl Link {
    /// Runs `command` as a transient systemd unit and follows its output. If a job of this name is
    /// already running, follows that one instead, so that two never run at once. An empty `command`
    /// only follows.
    pub async fn job(
        &self,
        name: &str,
        command: &[String],
        seconds: u64,
        lines: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Output, Error> {
        // The same id on every attempt tells the host not to start again a job that has just ended.
        let id = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
        let shown = AtomicUsize::new(0);
        let mut lost_at: Option<Instant> = None;
        loop {
            let seen = AtomicUsize::new(0);
            let fresh = |line: &str| {
                let number = seen.fetch_add(1, Ordering::Relaxed) + 1;
                if shown.fetch_max(number, Ordering::Relaxed) < number {
                    lines(line);
                }
            };
            let script =
                script!("job.sh").args([name, &id]).arg(seconds).args(command).deadline(seconds + 30);
            match self.stream(script, &fresh).await {
                Err(error) if error.is_silence() || error.fault == Fault::Refused => {
                    if seen.load(Ordering::Relaxed) > 0 || lost_at.is_none() {
                        lines("the connection dropped; reconnecting");
                        lost_at = Some(Instant::now());
                    }
                    if lost_at.is_some_and(|at| at.elapsed() > RECONNECT) {
                        return Err(error);
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                result => return result,
            }
        }
    }

    /// Ends a job whose failure is already plain.
    pub async fn stop_job(&self, name: &str) -> Result<(), Error> {
        self.run(super::Script::command(["systemctl", "stop", &format!("keelwright-job-{name}")]))
            .await
            .map(drop)
    }
}
