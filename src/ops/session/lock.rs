//! One operator at a time: a lease on the control planes and on every host that may change.

use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Inputs;
use super::connect::Unreachable;
use crate::engine::{StepId, What};
use crate::finding::Finding;
use crate::ops::Session;
use crate::phases::PREFLIGHT;
use crate::spec::{Host, Timeouts};
use crate::ssh::{self, Fault, Link, Script, script};
use crate::steps::Rebooting;

/// How long a lease outlives its owner, before scaling.
const LEASE_SECONDS: u64 = 30;
const RENEW_EVERY: Duration = Duration::from_secs(6);
/// We give the lock up for lost this long after asking for the last renewal, before anyone else can take it.
const TRUSTED_SECONDS: u64 = 27;

pub struct Lock {
    /// Cancelled when the lock is lost. Links fenced by it then start nothing.
    pub lost: CancellationToken,
    pub rebooting: Rebooting,
    holder: Holder,
    links: Vec<Link>,
    keepers: JoinSet<()>,
}

#[derive(Clone)]
struct Holder {
    id: String,
    description: String,
    timeouts: Timeouts,
}

enum Reply {
    Ours,
    /// By whom, and until when on that host's clock.
    Held(String, String),
    Silent,
}

impl Holder {
    fn new(operation: &str, timeouts: Timeouts) -> Self {
        let user = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
        let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
        let (machine, pid, now) = (rustix::system::uname(), std::process::id(), jiff::Timestamp::now());
        let since = now.strftime("%Y-%m-%d %H:%M:%S UTC");
        let description = format!(
            "{user}@{} ({operation}, pid {pid}, since {since})",
            machine.nodename().to_string_lossy()
        );
        Self {
            id: format!("{pid}-{}", now.as_nanosecond()),
            description: description.replace('\n', " "),
            timeouts,
        }
    }

    fn script(&self, verb: &str) -> Script {
        let lease = self.timeouts.seconds(LEASE_SECONDS);
        script!("lock.sh").args([verb, &self.id, &self.description]).arg(lease).deadline(15).urgent()
    }

    async fn ask(&self, verb: &str, link: &Link) -> Reply {
        match link.run(self.script(verb)).await {
            Ok(output) if output.stdout.trim() == "ours" => Reply::Ours,
            Ok(output) => match output.stdout.trim().split_once(' ') {
                Some((until, holder)) => Reply::Held(crate::text::inert(holder), until.to_owned()),
                None => Reply::Silent,
            },
            Err(_) => Reply::Silent,
        }
    }

    /// A renewal that is stuck behind an upload does not hold up the next one.
    async fn renew(self, link: Link, renewed: watch::Sender<Instant>, lost: CancellationToken) {
        let ticks = stream::repeat(()).then(|()| tokio::time::sleep(RENEW_EVERY));
        let renewals = ticks.take_until(lost.cancelled()).for_each_concurrent(2, |()| async {
            let asked = Instant::now();
            match self.ask("renew", &link).await {
                Reply::Ours => renewed.send_modify(|last| *last = asked.max(*last)),
                Reply::Held(..) => lost.cancel(),
                Reply::Silent => {}
            }
        });
        renewals.await;
    }

    async fn release(&self, links: &[Link]) {
        let all = join_all(links.iter().map(|link| link.run(self.script("release"))));
        // A lease that cannot be released runs out.
        drop(tokio::time::timeout(self.timeouts.duration(5), all).await);
    }
}

impl Lock {
    /// Waits out the lease of an owner that has died, but not that of one that renews it. `None` if
    /// fewer control planes than `majority` answer, in which case nothing may be changed.
    pub async fn take(
        session: &Session,
        operation: &str,
        Inputs { spec, scope, .. }: &Inputs,
        unreachable: &Unreachable,
        majority: usize,
    ) -> Result<Option<Self>, Finding> {
        let wanted = |host: &&Host| {
            (host.roles.control_plane || scope.contains(&host.name))
                && !unreachable.contains_key(&host.name)
                && !session.spares(host)
        };
        let hosts: Vec<&Host> = spec.hosts.iter().filter(wanted).collect();
        let links: Vec<Link> = hosts.iter().map(|host| session.connections.pool.link(host)).collect();
        let holder = Holder::new(operation, spec.timeouts);
        let mut first_seen: Option<(String, String)> = None;
        loop {
            let asked = Instant::now();
            let replies = join_all(links.iter().map(|link| holder.ask("take", link))).await;
            let taken = hosts.iter().zip(&replies).find_map(|(host, reply)| match reply {
                Reply::Held(by, until) => Some((host.name.clone(), by, until.clone())),
                _ => None,
            });
            let Some((host, by, until)) = taken else {
                let ours = hosts
                    .iter()
                    .zip(&replies)
                    .filter(|(host, reply)| host.roles.control_plane && matches!(reply, Reply::Ours));
                if ours.count() < majority {
                    holder.release(&links).await;
                    return Ok(None);
                }
                return Ok(Some(Self::keep(holder, links, &hosts, majority, asked)));
            };
            holder.release(&links).await;
            if first_seen
                .as_ref()
                .is_some_and(|(seen_on, seen_until)| *seen_on == host && *seen_until != until)
            {
                let fix = "wait for that run to end; if it has died, its lock expires by itself";
                return Err(Finding::error("lock-held", format!("{by} is working on this cluster"))
                    .fix(fix)
                    .host(host));
            }
            if first_seen.as_ref().is_none_or(|(seen_on, _)| *seen_on != host) {
                let message = format!("waiting for the lock of {by} to be renewed or to expire");
                session
                    .reporter
                    .emit(What::Progress { id: StepId::new(&host, PREFLIGHT, "connect"), message });
                first_seen = Some((host, until));
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    /// Each host is renewed on its own, so that a slow one delays no other.
    fn keep(holder: Holder, links: Vec<Link>, hosts: &[&Host], majority: usize, since: Instant) -> Self {
        let lost = CancellationToken::new();
        let mut keepers = JoinSet::new();
        let mut renewals = Vec::new();
        for (link, host) in links.iter().cloned().zip(hosts) {
            let (renewed, watched) = watch::channel(since);
            renewals.extend(host.roles.control_plane.then(|| (host.name.clone(), watched)));
            keepers.spawn(holder.clone().renew(link, renewed, lost.clone()));
        }
        let (watchdog, trusted_for) = (lost.clone(), holder.timeouts.duration(TRUSTED_SECONDS));
        let rebooting = Rebooting::default();
        let excused = rebooting.clone();
        keepers.spawn(async move {
            // A host that we reboot comes back with our lease, so nobody else can count it meanwhile.
            let holds = |(host, renewed): &&(String, watch::Receiver<Instant>)| {
                renewed.borrow().elapsed() < trusted_for
                    || excused.lock().is_ok_and(|hosts| hosts.contains(host))
            };
            let is_renewed = || renewals.iter().filter(holds).count() >= majority;
            // While we are suspended the leases run out, and another run may come and go. `Instant` does not
            // count a laptop's sleep, and a renewal may get in before we look.
            let mut looked = SystemTime::now();
            let mut was_suspended = || {
                let gap = std::mem::replace(&mut looked, SystemTime::now()).elapsed();
                gap.is_ok_and(|gap| gap + RENEW_EVERY >= trusted_for)
            };
            while !was_suspended() && is_renewed() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            watchdog.cancel();
        });
        Self { lost, rebooting, holder, links, keepers }
    }

    pub async fn release(mut self) {
        self.keepers.shutdown().await;
        self.holder.release(&self.links).await;
    }

    pub fn lost_finding() -> Finding {
        let (id, message, fix) = ssh::Error::new(Fault::Fenced, "").advice();
        Finding::error(id, message).fix(fix)
    }

    /// For when [`Self::take`] gave `None` and nothing else has explained why.
    pub fn no_majority() -> Finding {
        Finding::error(
            "lock-no-majority",
            "fewer than a majority of the control planes answer, so the lock cannot be taken",
        )
        .fix("bring them back, or correct their addresses in the inventory")
    }
}
