//! Starting one member from nothing, as a founder or as a learner.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::run_on;
use crate::engine::{Failure, Progress};
use crate::kube::etcd::{Etcd, Member as Listed};
use crate::render::etcd::{self as render, Member, Seed};
use crate::spec::Timeouts;
use crate::ssh::{Link, Script, script};
use crate::steps::Run;
use crate::steps::etcd::{self, Intent};
use crate::steps::wait::pause;
use crate::{diagnose, kube, text};

const POLL: Duration = Duration::from_millis(500);
const HEALTH_SECONDS: u64 = 90;
/// etcd refuses a change of members until all have been connected for a few seconds.
const CHANGE_SECONDS: u64 = 45;
/// A learner has to copy the whole database.
const CATCH_UP_SECONDS: u64 = 600;

#[derive(Clone)]
pub struct Service {
    pub run: Arc<Run>,
    pub member: Member,
    pub link: Link,
    /// The members that were there when the run began.
    pub cluster: Etcd,
}

enum State {
    Healthy,
    /// With the end of its log.
    Starting(String),
}

impl Service {
    pub async fn start(&self, environment: &str) -> Result<(), Failure> {
        let start = script!("start.sh").using(etcd::SHELL).args([
            environment,
            render::UNIT,
            &self.run.spec().etcd.data_dir,
        ]);
        run_on(&self.link, start.deadline(150)).await.map(drop)
    }

    /// Fails if it has crashed.
    async fn state(&self) -> Result<State, Failure> {
        let output = run_on(
            &self.link,
            Script::new("etcd-state", "etcd_state; etcd_log").using(kube::etcd::SHELL).using(etcd::SHELL),
        )
        .await?;
        match output.split_once('\n').unwrap_or_default() {
            ("healthy", _) => Ok(State::Healthy),
            ("starting", log) => Ok(State::Starting(log.to_owned())),
            (_, log) => Err(explained("etcd ends as soon as it starts", "fix what its log shows", log)),
        }
    }

    pub async fn until_healthy(&self, progress: &Progress) -> Result<(), Failure> {
        progress.doing("waiting for etcd to have a quorum");
        let (began, limit) = (Instant::now(), self.run.spec().timeouts.duration(HEALTH_SECONDS));
        while let State::Starting(log) = self.state().await? {
            if began.elapsed() > limit {
                return Err(timed_out(&format!("etcd has no quorum after {} s", limit.as_secs()), &log));
            }
            pause(progress, POLL).await?;
        }
        Ok(())
    }

    fn is_me(&self, listed: &Listed) -> bool {
        listed.is_at(self.member.advertise) || listed.is_at(self.member.listen)
    }

    /// A learner does not count towards quorum, so one that never starts harms nobody. Picks up
    /// wherever an earlier run stopped. `replaces` allows removing a voter at this address that has lost its data.
    pub async fn join(&self, replaces: bool, progress: &Progress) -> Result<(), Failure> {
        let node = self.run.target(&self.member.host)?.node;
        etcd::gate(&self.run, &self.cluster, progress, Intent::Add(node)).await?;
        etcd::snapshot(&self.cluster, progress).await?;
        let me = self.listed_as_learner(replaces, progress).await?;
        let members = self.cluster.members().await?;
        let name =
            |member: &Listed| if self.is_me(member) { self.member.name.clone() } else { member.name.clone() };
        let peers =
            members.iter().flat_map(|member| member.peer_urls.iter().map(|url| (name(member), url.clone())));
        let seed = Seed { peers: peers.collect(), joins: true };
        self.start(&render::environment(self.run.spec(), &self.member, &seed)).await?;

        progress.doing("waiting for the learner to catch up");
        let began = Instant::now();
        while let Err(refusal) = self.cluster.ctl(&["member", "promote", &format!("{:x}", me.id)]).await {
            let State::Starting(log) = self.state().await? else { break };
            let started = self.cluster.members().await?.iter().any(|m| m.id == me.id && !m.name.is_empty());
            let limit =
                self.run.spec().timeouts.duration(if started { CATCH_UP_SECONDS } else { HEALTH_SECONDS });
            if began.elapsed() > limit {
                let fact = format!("the learner has not caught up after {} s ({refusal})", limit.as_secs());
                return Err(timed_out(&fact, &log));
            }
            pause(progress, POLL).await?;
        }
        self.until_healthy(progress).await
    }

    /// Looks before every attempt, as a change whose answer was lost may have been made.
    async fn listed_as_learner(&self, replaces: bool, progress: &Progress) -> Result<Listed, Failure> {
        progress.doing("adding the member as a learner");
        let url = format!("--peer-urls={}", render::peer_url(self.member.advertise));
        let began = Instant::now();
        loop {
            let attempt = match self.cluster.members().await?.into_iter().find(|member| self.is_me(member)) {
                Some(me) if me.learner => return Ok(me),
                Some(me) if replaces && !me.healthy => self.cluster.remove(&me).await,
                Some(me) => {
                    return Err(Failure::new(format!("{} has become a voter meanwhile", me.label()))
                        .fix("apply again"));
                }
                None => self
                    .cluster
                    .ctl(&["member", "add", "--learner", &url, "--", &self.member.name])
                    .await
                    .map(drop),
            };
            match attempt {
                Err(refusal) if began.elapsed() > self.run.spec().timeouts.duration(CHANGE_SECONDS) => {
                    return Err(refusal.into());
                }
                Err(_) => pause(progress, POLL).await?,
                Ok(()) => {}
            }
        }
    }
}

fn timed_out(fact: &str, log: &str) -> Failure {
    explained(fact, &format!("fix what its log shows; {}", Timeouts::HOW_TO_ALLOW_MORE), log)
}

fn explained(fact: &str, fix: &str, log: &str) -> Failure {
    match diagnose::diagnose(log) {
        Some(known) => Failure::new(format!("{fact}: {}", known.cause))
            .id(known.id)
            .fix(known.fix)
            .evidence(known.evidence),
        None => Failure::new(fact).id("etcd-unhealthy").fix(fix).evidence(text::tail(log, 8)),
    }
}
