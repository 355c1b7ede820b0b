//! Has a host pull images for as long as bytes arrive, and try again while the trouble may pass.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::backoff::Backoff;
use crate::engine::{Failure, Progress};
use crate::spec::Timeouts;
use crate::ssh::{Fault, Script};
use crate::steps::pulls::{self, megabytes};
use crate::steps::run::{explained, succeeded};
use crate::steps::{Target, wait};
use crate::{diagnose, text};

/// Stands for all of kubeadm's own images, pulled by kubeadm.
pub const BY_KUBEADM: &str = "kubeadm";
/// An attempt that has had no byte for this long is begun again, on new connections.
const STALL_SECONDS: u64 = 60;
/// Unpacking shows no progress, and kubeadm does not say when it is doing that.
const UNPACK_SECONDS: u64 = 600;
/// For how long attempts may fail without getting any further.
const RETRY_SECONDS: u64 = 180;
const MORE_THAN_A_PING: u64 = 4096;

/// What `pull.sh` has reported, over all attempts.
#[derive(Default)]
struct Pulls {
    pending: BTreeSet<String>,
    pulled: usize,
    unpacking: BTreeSet<String>,
    /// The bytes that each has received. These show life, but a refusal has bytes too.
    connections: HashMap<String, u64>,
    /// The most of each that has been on disk. This shows that an attempt got further than the last.
    layers: HashMap<String, u64>,
    /// The image and the error.
    trouble: Option<(String, String)>,
}

/// `script` is `pull.sh`, still without its images.
pub async fn pull(
    target: &Target<'_>,
    progress: &Progress,
    script: Script,
    images: Vec<String>,
) -> Result<(), Failure> {
    let timeouts = target.link.timeouts();
    let mut pulls = Pulls { pending: images.into_iter().collect(), ..Pulls::default() };
    let mut backoff = Backoff::new(Duration::from_secs(1), timeouts.duration(RETRY_SECONDS));
    while !pulls.pending.is_empty() {
        let before = pulls.furthest();
        let attempt = attempt(target, progress, script.clone(), &mut pulls);
        // What has arrived stays, so the operator's stop need not wait.
        progress.stop.run_until_cancelled(attempt).await.ok_or_else(Failure::interrupted)??;
        let Some(first) = pulls.pending.first() else { break };
        let (image, why) =
            pulls.trouble.take().unwrap_or((first.clone(), "the pull was cut short".to_owned()));
        if pulls.furthest() != before {
            backoff.moved();
        }
        let Some(pause) = backoff.pause(Duration::ZERO) else {
            let failure = refusal(&image, &why);
            let cause = format!("{}, after trying for {} s", failure.cause, timeouts.seconds(RETRY_SECONDS));
            let fix = format!("{}; {}", failure.fix, Timeouts::HOW_TO_ALLOW_MORE);
            return Err(Failure { cause, fix, ..failure });
        };
        progress.log(&why);
        let short = why.rsplit(": ").next().unwrap_or_default();
        progress.doing(format!("trying again in {} s: {short} ({image})", pause.as_secs()));
        wait::pause(progress, pause).await?;
    }
    Ok(())
}

/// Fails only where another attempt would be pointless.
async fn attempt(
    target: &Target<'_>,
    progress: &Progress,
    script: Script,
    pulls: &mut Pulls,
) -> Result<(), Failure> {
    let (sender, mut lines) = mpsc::unbounded_channel();
    let forward = move |line: &str| drop(sender.send(line.to_owned()));
    let mut running = std::pin::pin!(target.link.stream(script.args(&pulls.pending), &forward));
    let (mut moved, mut shown) = (Instant::now(), String::new());
    pulls.unpacking.clear();
    let ended = loop {
        let line = tokio::select! {
            Some(line) = lines.recv() => line,
            ended = &mut running => break ended,
        };
        if pulls.read(&line, progress)? {
            moved = Instant::now();
        }
        if line != "alive" {
            continue;
        }
        if pulls.summary() != shown {
            shown = pulls.summary();
            progress.doing(shown.clone());
        }
        let is_hidden = !pulls.unpacking.is_empty() || pulls.pending.contains(BY_KUBEADM);
        let limit = target.link.timeouts().duration(if is_hidden { UNPACK_SECONDS } else { STALL_SECONDS });
        if let Some(image) = pulls.pending.first().filter(|_| moved.elapsed() > limit) {
            pulls.trouble = Some((image.clone(), format!("nothing arrived for {} s", limit.as_secs())));
            return Ok(());
        }
    };
    while let Ok(line) = lines.try_recv() {
        pulls.read(&line, progress)?;
    }
    match ended {
        Err(error) if error.fault == Fault::Lost => Ok(()),
        ended => succeeded(ended?).map(drop),
    }
}

impl Pulls {
    /// True if the line shows progress.
    fn read(&mut self, line: &str, progress: &Progress) -> Result<bool, Failure> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        match kind {
            "connection" => {
                let Some((name, bytes)) = pulls::connection(rest) else { return Ok(false) };
                let before = self.connections.insert(name.to_owned(), bytes).unwrap_or_default();
                Ok(bytes / MORE_THAN_A_PING != before / MORE_THAN_A_PING)
            }
            "layer" => {
                let Some((name, bytes)) = pulls::layer(rest) else { return Ok(false) };
                let most = self.layers.entry(name.to_owned()).or_default();
                Ok(std::mem::replace(most, bytes.max(*most)) < bytes)
            }
            "unpacking" => Ok(self.unpacking.insert(rest.to_owned())),
            "pulled" => {
                progress.log(line);
                self.unpacking.remove(rest);
                self.pulled += 1;
                Ok(self.pending.remove(rest))
            }
            "failed" => {
                let (image, why) = rest.split_once(' ').unwrap_or((rest, ""));
                if !diagnose::is_transient(why) {
                    return Err(refusal(image, why));
                }
                self.unpacking.remove(image);
                self.trouble = Some((image.to_owned(), why.to_owned()));
                Ok(false)
            }
            _ => Ok(false),
        }
    }

    fn furthest(&self) -> (usize, u64) {
        (self.pulled, self.layers.values().sum())
    }

    fn summary(&self) -> String {
        let all = text::count(self.pulled + self.pending.len(), "image");
        format!("pulling {all}: {} done, {}", self.pulled, megabytes(self.connections.values().sum()))
    }
}

fn refusal(image: &str, why: &str) -> Failure {
    let said =
        if image == BY_KUBEADM { why.to_owned() } else { format!("failed to pull image \"{image}\": {why}") };
    explained(&said, &said)
}
