//! One operator at a time: a lease on the control planes and on every host that may change.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Inputs;
use super::connect::{Unreachable, connect_step};
use super::leases::{Lease, Leases, Verdict};
use crate::engine::What;
use crate::finding::Finding;
use crate::ops::Session;
use crate::spec::{Host, Timeouts};
use crate::ssh::{self, Fault, Fence, Link, Script, script};
use crate::steps::Rebooting;

/// How long a lease outlives its owner, before scaling.
const LEASE_SECONDS: u64 = 30;
const RENEW_EVERY: Duration = Duration::from_secs(6);
/// We start no command from this long after asking for the last renewal, before anyone else can take the lock.
const TRUSTED_SECONDS: u64 = 27;
/// How long late renewals are then waited for. It outlasts what an upload or a job waits for a dropped link.
const DOUBTED_SECONDS: u64 = 60;

pub struct Lock {
    /// Paused while the lock is in doubt, and closed when it is lost.
    pub fence: Fence,
    pub rebooting: Rebooting,
    pub hosts: BTreeSet<String>,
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
    /// With the lease's term.
    Ours(String),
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
            Ok(output) => match output.stdout.trim().split_once(' ') {
                Some(("ours", term)) => Reply::Ours(term.to_owned()),
                Some((until, holder)) => Reply::Held(crate::text::inert(holder), until.to_owned()),
                None => Reply::Silent,
            },
            Err(_) => Reply::Silent,
        }
    }

    /// A renewal that is stuck behind an upload does not hold up the next one.
    async fn renew(self, link: Link, lease: watch::Sender<Lease>, lost: CancellationToken) {
        let ticks = stream::repeat(()).then(|()| tokio::time::sleep(RENEW_EVERY));
        let renewals = ticks.take_until(lost.cancelled()).for_each_concurrent(2, |()| async {
            let asked = Instant::now();
            match self.ask("renew", &link).await {
                Reply::Ours(term) => lease.send_modify(|lease| {
                    if asked > lease.renewed {
                        (lease.renewed, lease.term) = (asked, Some(term));
                    }
                }),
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
                    .filter(|(host, reply)| host.roles.control_plane && matches!(reply, Reply::Ours(_)));
                if ours.count() < majority {
                    holder.release(&links).await;
                    return Ok(None);
                }
                return Ok(Some(Self::keep(
                    session,
                    holder,
                    links,
                    hosts.into_iter().zip(replies).collect(),
                    majority,
                    asked,
                )));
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
                session.reporter.emit(What::Progress { id: connect_step(&host), message });
                first_seen = Some((host, until));
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    /// Each host is renewed on its own, so that a slow one delays no other.
    fn keep(
        session: &Session,
        holder: Holder,
        links: Vec<Link>,
        replies: Vec<(&Host, Reply)>,
        majority: usize,
        asked: Instant,
    ) -> Self {
        let (fence, rebooting, mut keepers) = (Fence::default(), Rebooting::default(), JoinSet::new());
        let hosts = replies.iter().map(|(host, _)| host.name.clone()).collect();
        let mut planes = Vec::new();
        for (link, (host, reply)) in links.iter().cloned().zip(replies) {
            let term = if let Reply::Ours(term) = reply { Some(term) } else { None };
            let (lease, watched) = watch::channel(Lease { renewed: asked, term, is_rebooting: false });
            planes.extend(host.roles.control_plane.then(|| (host.name.clone(), watched)));
            keepers.spawn(holder.clone().renew(link, lease, fence.closed.clone()));
        }
        let trusted_for = holder.timeouts.duration(TRUSTED_SECONDS);
        let doubted_for = holder.timeouts.duration(DOUBTED_SECONDS);
        let mut leases = Leases::new(majority, trusted_for, doubted_for);
        let (watchdog, excused, reporter) = (fence.clone(), rebooting.clone(), session.reporter.clone());
        keepers.spawn(async move {
            let as_of_now = |(host, lease): &(String, watch::Receiver<Lease>)| Lease {
                is_rebooting: excused.lock().is_ok_and(|hosts| hosts.contains(host)),
                ..lease.borrow().clone()
            };
            // While we are suspended the leases run out, and another run may come and go. `Instant` does not
            // count a laptop's sleep, and a renewal may get in before we look.
            let mut looked = SystemTime::now();
            let mut was_suspended = || {
                let gap = std::mem::replace(&mut looked, SystemTime::now()).elapsed();
                gap.is_ok_and(|gap| gap + RENEW_EVERY >= trusted_for)
            };
            while !was_suspended() {
                match leases.check(planes.iter().map(as_of_now).collect(), Instant::now()) {
                    Verdict::Held if !watchdog.is_paused() => {}
                    Verdict::Held => {
                        reporter.finding(Finding::note(
                            "lock-renewed",
                            "the lock is renewed, so this run resumes",
                        ));
                        watchdog.set_paused(false);
                    }
                    Verdict::InDoubt if watchdog.is_paused() => {}
                    Verdict::InDoubt => {
                        watchdog.set_paused(true);
                        reporter.finding(Self::late_finding(doubted_for));
                    }
                    Verdict::Lost => break,
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            watchdog.closed.cancel();
        });
        Self { fence, rebooting, hosts, holder, links, keepers }
    }

    pub async fn release(mut self) {
        self.keepers.shutdown().await;
        // Nothing would end the pause.
        if self.fence.is_paused() {
            self.fence.closed.cancel();
        }
        self.holder.release(&self.links).await;
    }

    fn late_finding(limit: Duration) -> Finding {
        let message = format!(
            "the control planes are late in renewing the lock, so this run pauses for up to {} s",
            limit.as_secs()
        );
        Finding::warning("lock-renewal-late", message)
            .fix("it resumes by itself when they answer; check the link to them, and their load")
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
