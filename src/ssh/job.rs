//! Long commands that outlive our connection, and our process.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::reconnect::Outage;
use super::{Error, Fault, Link, Output, script};

/// The status of a job that `job.sh` ended for its silence.
const SILENT: i32 = 124;

/// Each kind has one systemd unit, so two of a kind never run on a host at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// An init or a join.
    Kubeadm,
    Packages,
    Endpoint,
    Wipe,
    /// It has a time-out of its own, and is silent until then.
    Helm,
    /// It rolls back if it fails, so nothing may end it from outside.
    Rollout,
}

impl JobKind {
    pub const ALL: [Self; 6] =
        [Self::Kubeadm, Self::Packages, Self::Endpoint, Self::Wipe, Self::Helm, Self::Rollout];

    pub fn unit(self) -> String {
        format!("keelwright-job-{self}")
    }

    /// The longest that it may print nothing, before scaling. Its own time-outs are shorter.
    fn silence(self) -> u64 {
        match self {
            Self::Kubeadm | Self::Packages | Self::Rollout => 900,
            Self::Endpoint => 240,
            Self::Wipe => 600,
            Self::Helm => 86_400,
        }
    }
}

impl std::fmt::Display for JobKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Kubeadm => "kubeadm",
            Self::Packages => "packages",
            Self::Endpoint => "endpoint",
            Self::Wipe => "wipe",
            Self::Helm => "helm",
            Self::Rollout => "rollout",
        })
    }
}

impl Link {
    /// Runs `command` as a transient systemd unit and follows its output. If a job of this kind is
    /// already running, follows that one instead. An empty `command` only follows. The job carries on
    /// however long the link is down, and, unless it is a rollout, is ended if it stays silent.
    pub async fn job(
        &self,
        kind: JobKind,
        command: &[String],
        lines: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<Output, Error> {
        let (name, seconds) = (&kind.to_string(), kind.silence());
        // The same id on every attempt tells the host not to start again a job that has just ended.
        let id = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
        let shown = AtomicUsize::new(0);
        let mut outage = Outage::new(self.timeouts());
        let limit = if kind == JobKind::Rollout { 0 } else { self.timeouts().seconds(seconds) };
        loop {
            let seen = AtomicUsize::new(0);
            let fresh = |line: &str| {
                let number = seen.fetch_add(1, Ordering::Relaxed) + 1;
                if shown.fetch_max(number, Ordering::Relaxed) < number {
                    lines(line);
                }
            };
            // One that has printed something has started, even if a host that lost its disk knows nothing of it.
            let command = if shown.load(Ordering::Relaxed) == 0 { command } else { &[] };
            let script = script!("job.sh").args([name, &id]).arg(limit).args(command).deadline(seconds + 30);
            match self.stream(script, &fresh).await {
                Err(error) => outage.wait(error, seen.into_inner() > 0, lines).await?,
                Ok(output) if output.status == SILENT && limit > 0 => {
                    let last = crate::text::tail(&output.stdout, 1).concat();
                    let detail = format!("{name} printed nothing for {limit} s after: {last}");
                    return Err(Error::new(Fault::Deadline, detail));
                }
                result => return result,
            }
        }
    }

    /// Ends an init or a join whose failure is already plain. No other kind can be stopped.
    pub async fn stop_kubeadm(&self) -> Result<(), Error> {
        self.run(super::Script::command(["systemctl", "stop", &JobKind::Kubeadm.unit()])).await.map(drop)
    }
}
