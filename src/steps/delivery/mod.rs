//! Gets large files to hosts. The jump host pushes each once, and hosts pass it on.
//!
//! No host serves anything: the one that lacks a file listens for that file alone, and one that has it is told to call.

mod ledger;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ledger::{Holder, Ledger, Miss, Source};
use tokio::sync::{OnceCell, watch};

use super::run::succeeded;
use super::{Run, Target};
use crate::artifacts::{self, Artifact, Piece};
use crate::checks::hosts::firewall_of;
use crate::engine::{Failure, Progress};
use crate::spec::FirewallPolicy;
use crate::ssh::{Input, Output, Script, UploadEvent, script};

/// The status with which the scripts say that the bytes are not those wanted.
const WRONG_BYTES: i32 = 78;
/// For how long a push may stand still before another host is pushed to in its place.
const PATIENCE_SECONDS: u64 = 10;
/// Also covers what a script does with the file, such as unpacking images.
const STALL_SECONDS: u64 = 300;

/// Where a host listens for a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    /// For a step that ends before kubelet starts. Firewalls have to let the control planes in there anyway.
    Kubelets = 10250,
    /// A firewall that we configure has it open only during a transfer.
    Spare = 10251,
}

#[derive(Default)]
pub struct Deliveries {
    /// One for each port, as a firewall may close one and not the other.
    ledgers: [watch::Sender<Ledger>; 2],
    /// Of archives that are made of several pieces, by their inputs' keys.
    digests: std::sync::Mutex<HashMap<String, Arc<OnceCell<String>>>>,
}

pub struct Parcel<'a> {
    /// For people.
    what: String,
    sha256: String,
    bytes: Input,
    /// Its download, if that is worth compressing.
    uncompressed: Option<&'a Artifact>,
    /// Where the control planes may have it already.
    member_path: Option<&'static str>,
}

impl<'a> Parcel<'a> {
    pub async fn of_download(run: &Run, artifact: &Artifact) -> Result<Self, Failure> {
        let cached = run.cache.fetch(artifact, |_, _| {}).await?;
        Ok(Self::new(artifact.name.clone(), cached.sha256.clone(), Input::new(vec![Piece::Stored(cached)])))
    }

    fn new(what: String, sha256: String, bytes: Input) -> Self {
        Self { what, sha256, bytes, uncompressed: None, member_path: None }
    }

    pub fn compressing(self, artifact: &'a Artifact) -> Self {
        Self { uncompressed: Some(artifact), ..self }
    }

    pub fn on_control_planes_at(self, member_path: Option<&'static str>) -> Self {
        Self { member_path, ..self }
    }

    pub async fn of_pieces(run: &Run, what: String, pieces: Vec<Piece>) -> Result<Self, Failure> {
        let bytes = Input::new(pieces.clone());
        let known = run.deliveries.digests.lock().map(|mut all| all.entry(bytes.key()).or_default().clone());
        let known = known.unwrap_or_default();
        let sha256 = known.get_or_try_init(|| artifacts::digest_of(pieces)).await;
        let sha256 = sha256.map_err(|error| Failure::new(format!("{what} cannot be read: {error}")))?.clone();
        Ok(Self::new(what, sha256, bytes))
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

/// One parcel on its way to one host.
struct Delivery<'a> {
    run: &'a Run,
    target: &'a Target<'a>,
    progress: &'a Progress,
    parcel: &'a Parcel<'a>,
    port: Port,
    script: Script,
    has_arrived: AtomicBool,
}

/// Runs `script` on the target, with the parcel's checked bytes in the file `$file`.
pub async fn deliver(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    (parcel, port): (&Parcel<'_>, Port),
    script: Script,
) -> Result<(), Failure> {
    let delivery = Delivery { run, target, progress, parcel, port, script, has_arrived: false.into() };
    // A push resumes, so the operator's stop need not wait.
    let output = progress.stop.run_until_cancelled(Box::pin(delivery.by_any_way())).await;
    delivery.note(Ledger::end);
    succeeded(output.ok_or_else(Failure::interrupted)??).map(drop)
}

/// Whether the jump host is likely to push binaries to that host compressed, so that they are worth compressing ahead.
pub fn expects_compressed_push(run: &Run, target: &Target) -> bool {
    takes_gzip(target) && (!run.spec().supply.is_shared || control_planes_for(run, target).is_empty())
}

fn takes_gzip(target: &Target) -> bool {
    target.facts.commands.contains("gzip")
}

/// Those whose own binaries a joining host can take.
fn control_planes_for<'a>(run: &'a Run, target: &Target) -> Vec<&'a String> {
    let live = run.survey.live().filter(|_| run.is_ours() && run.newcomers.contains(target.name));
    let is_alike = |host: &&String| run.layout().node(host).is_some_and(|it| it.arch == target.node.arch);
    live.into_iter().flat_map(|live| &live.healthy).filter(is_alike).collect()
}

impl Delivery<'_> {
    async fn by_any_way(&self) -> Result<Output, Failure> {
        while self.run.spec().supply.is_shared
            && let Some(holder) = self.await_source().await
        {
            match self.take_from(&holder).await {
                Ok(output) => return Ok(output),
                Err(miss) => {
                    self.progress
                        .log(&format!("{} did not come from {}: {miss}", self.parcel.what, holder.host));
                    self.note(|ledger, file, host| ledger.missed(file, host, &holder, miss));
                }
            }
        }
        if let Some(artifact) = self.parcel.uncompressed.filter(|_| takes_gzip(self.target))
            && let Some(compressed) = self.run.cache.compressed(artifact).await
        {
            let output = self.push("gzip", Input::new(vec![Piece::Stored(compressed.clone())])).await?;
            if output.status != WRONG_BYTES {
                return Ok(output);
            }
            drop(tokio::fs::remove_file(compressed.path).await);
        }
        self.push("upload", self.parcel.bytes.clone()).await
    }

    fn ledger(&self) -> &watch::Sender<Ledger> {
        &self.run.deliveries.ledgers[usize::from(self.port == Port::Spare)]
    }

    fn note(&self, change: impl FnOnce(&mut Ledger, &str, &str)) {
        self.ledger().send_modify(|ledger| change(ledger, &self.parcel.sha256, self.target.name));
    }

    /// `None` for the jump host.
    async fn await_source(&self) -> Option<Holder> {
        let (ledger, file) = (self.ledger(), &self.parcel.sha256);
        let (mut changes, mut has_said) = (ledger.subscribe(), false);
        let patience = self.run.spec().timeouts.duration(PATIENCE_SECONDS);
        loop {
            let mut source = Source::Wait;
            ledger.send_if_modified(|ledger| {
                ledger.introduce(file, || self.members_with_it());
                source = ledger.choose(file, self.target.name, Instant::now(), patience);
                false
            });
            match source {
                Source::Host(holder) => return Some(holder),
                Source::JumpHost => return None,
                Source::Wait => {}
            }
            let is_quiet = tokio::time::timeout(Duration::from_secs(1), changes.changed()).await.is_err();
            if is_quiet && !std::mem::replace(&mut has_said, true) {
                self.progress.doing(format!("waiting for {} from another host", self.parcel.what));
            }
        }
    }

    fn members_with_it(&self) -> Vec<Holder> {
        let Some(path) = self.parcel.member_path else { return Vec::new() };
        let holder =
            |host: &String| Holder { host: host.clone(), is_control_plane: true, installed_at: Some(path) };
        control_planes_for(self.run, self.target).into_iter().map(holder).collect()
    }

    fn script(&self, way: &str) -> Script {
        let Parcel { sha256, bytes, .. } = self.parcel;
        // Copies go with the lock.
        let is_locked = self.run.scope.locked.contains(self.target.name);
        let is_kept = is_locked && self.run.spec().supply.is_shared && self.run.targets().nth(1).is_some();
        let script =
            self.script.clone().using(include_str!("arrive.sh")).args([way, sha256]).arg(bytes.size());
        let is_ours_to_open =
            self.port == Port::Spare && self.run.spec().firewall == FirewallPolicy::Configure;
        let firewall = firewall_of(self.target.facts).filter(|_| is_ours_to_open);
        script.args([if is_kept { "keep" } else { "" }, firewall.unwrap_or_default()])
    }

    /// Others can be given the file while this host is still unpacking it.
    fn hear(&self, line: &str) {
        let Some(rest) = line.trim().strip_prefix("arrived") else { return };
        let kept = (!rest.is_empty()).then(|| Holder {
            host: self.target.name.to_owned(),
            is_control_plane: self.target.node.roles.control_plane,
            installed_at: None,
        });
        self.has_arrived.store(true, Ordering::Relaxed);
        self.note(|ledger, file, host| ledger.arrived(file, host, kept));
    }

    async fn push(&self, way: &str, input: Input) -> Result<Output, Failure> {
        let last = std::sync::atomic::AtomicU64::default();
        let watch = |event: &UploadEvent| match *event {
            UploadEvent::Sent(sent, _) if last.swap(sent, Ordering::Relaxed) != sent => {
                let (ledger, now) = (self.ledger(), Instant::now());
                ledger.send_if_modified(|ledger| {
                    ledger.moved(&self.parcel.sha256, self.target.name, now);
                    false
                });
            }
            UploadEvent::Printed(line) => self.hear(line),
            _ => {}
        };
        self.target.push(self.progress, &self.parcel.what, (self.script(way), input), &watch).await
    }

    /// Gives the script's output once the file has arrived, however the script has ended.
    async fn take_from(&self, holder: &Holder) -> Result<Output, Miss> {
        let Self { target, parcel, port, .. } = *self;
        let sender = self.run.target(&holder.host).map_err(|_| Miss::SenderGone)?;
        self.progress.doing(format!("taking {} from {}", parcel.what, holder.host));
        // `miss` is what the sender's end says, should the file not arrive.
        let (listener, miss) = (watch::Sender::new(None::<u32>), OnceLock::new());
        let hear = |line: &str| match line.trim().strip_prefix("listening ") {
            Some(process) => drop(listener.send_replace(process.parse().ok().filter(|process| *process > 1))),
            None => self.hear(line),
        };
        // An `access_ip` is either the host's own, or translated to its `ip`.
        let own = Some(target.node.access_ip).filter(|address| target.facts.has_address(*address));
        let address = std::net::SocketAddr::new(own.unwrap_or(target.node.ip), port as u16).to_string();
        let receiving = target.link.stream(self.script(&address).deadline(STALL_SECONDS), &hear);
        let sending = async {
            let process =
                listener.subscribe().wait_for(Option::is_some).await.ok().and_then(|process| *process);
            let path = format!("/var/lib/keelwright/shared/{}", parcel.sha256);
            let send = script!("send.sh").args([holder.installed_at.unwrap_or(&path), &parcel.sha256]);
            let send =
                send.arg(target.node.access_ip).arg(port as u16).args(holder.installed_at.map(|_| "check"));
            let status = sender.link.run(send.deadline(600)).await.map(|output| output.status);
            miss.get_or_init(|| match status {
                // It has sent all that it has.
                Ok(0 | WRONG_BYTES) => Miss::WrongBytes,
                Ok(_) => Miss::NotReached,
                Err(_) => Miss::SenderGone,
            });
            if !matches!(status, Ok(0)) {
                drop(target.link.run(Script::new("stop-listening", "kill \"$1\"").args(process)).await);
            }
            std::future::pending().await
        };
        let output = tokio::select! {
            output = receiving => output,
            never = sending => never,
        };
        // A host whose own connection fails is left to a push, which waits for it.
        let output = output.map_err(|_| Miss::CannotListen)?;
        if self.has_arrived.load(Ordering::Relaxed) {
            Ok(output)
        } else if listener.borrow().is_none() {
            Err(Miss::CannotListen)
        } else {
            Err(miss.get().copied().unwrap_or(Miss::Stalled))
        }
    }
}
