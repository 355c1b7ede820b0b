//! Starting, joining and restarting one member.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use super::run_on;
use crate::engine::{Failure, Progress};
use crate::kube::etcd::{self, Etcd, Member as Listed};
use crate::phases::Run;
use crate::phases::wait::pause;
use crate::render::etcd::{self as render, Member, Seed};
use crate::ssh::{Link, script};
use crate::{diagnose, text};

const POLL: Duration = Duration::from_millis(500);
const HEALTH_LIMIT: Duration = Duration::from_secs(90);
/// etcd refuses a change of members until all have been connected for a few seconds.
const CHANGE_LIMIT: Duration = Duration::from_secs(45);
/// A learner has to copy the whole database.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(600);

pub struct Service {
    pub run: Arc<Run>,
    pub member: Member,
    pub link: Link,
    /// The members that were there when the run began.
    pub cluster: Etcd,
    /// Where this run's one snapshot is.
    pub snapshot: Arc<OnceCell<String>>,
}

enum State {
    Healthy,
    /// With the end of its log.
    Starting(String),
}

impl Service {
    pub async fn start(&self, environment: &str) -> Result<(), Failure> {
        let start = script!("start.sh").args([environment, render::UNIT, &self.run.spec().etcd.data_dir]);
        run_on(&self.link, start.deadline(150)).await.map(drop)
    }

    /// Fails if it has crashed.
    async fn state(&self) -> Result<State, Failure> {
        let output = run_on(&self.link, script!("state.sh").using(etcd::SHELL)).await?;
        match output.split_once('\n').unwrap_or_default() {
            ("healthy", _) => Ok(State::Healthy),
            ("starting", log) => Ok(State::Starting(log.to_owned())),
            (_, log) => Err(explained("etcd ends as soon as it starts", "mend what its log shows", log)),
        }
    }

    pub async fn until_healthy(&self, progress: &Progress) -> Result<(), Failure> {
        progress.doing("waiting for etcd to have a quorum");
        let began = Instant::now();
        while let State::Starting(log) = self.state().await? {
            if began.elapsed() > HEALTH_LIMIT {
                let fact = format!("etcd has no quorum after {} s", HEALTH_LIMIT.as_secs());
                return Err(explained(&fact, "allow TCP 2379 and 2380 between the etcd hosts", &log));
            }
            pause(progress, POLL).await?;
        }
        Ok(())
    }

    fn is_me(&self, listed: &Listed) -> bool {
        listed.is_at(self.member.advertise) || listed.is_at(self.member.listen)
    }

    /// One that is down already costs nothing; a healthy one is stopped only while all others are healthy.
    pub async fn may_stop(&self) -> Result<(), Failure> {
        let members = self.cluster.members().await?;
        if members.iter().any(|member| self.is_me(member) && member.healthy) {
            self.others_are_healthy(&members, "restarted")?;
        }
        Ok(())
    }

    fn others_are_healthy(&self, members: &[Listed], what: &str) -> Result<(), Failure> {
        let sick: Vec<String> =
            members.iter().filter(|m| !self.is_me(m) && !m.healthy).map(Listed::label).collect();
        if sick.is_empty() {
            return Ok(());
        }
        Err(Failure::new(format!(
            "no etcd member is {what} while another is unhealthy: {}",
            text::list(sick)
        ))
        .id("etcd-unhealthy")
        .fix("bring that member back, or take it out with `keelwright remove`"))
    }

    /// If the member does not come back with `environment`, it gets `previous` again.
    pub async fn restart(
        &self,
        environment: &str,
        previous: &str,
        progress: &Progress,
    ) -> Result<(), Failure> {
        self.start(environment).await?;
        match self.until_healthy(progress).await {
            Err(mut failure) if environment != previous && !failure.is_interruption() => {
                progress.doing("putting the previous settings back");
                self.start(previous).await?;
                if self.until_healthy(progress).await.is_ok() {
                    failure.cause.push_str("; it runs again with its previous settings");
                }
                Err(failure)
            }
            outcome => outcome,
        }
    }

    /// A learner does not count towards quorum, so one that never starts harms nobody. Picks up
    /// wherever an earlier run stopped. `replaces` allows removing a voter at this address that has lost its data.
    pub async fn join(&self, replaces: bool, progress: &Progress) -> Result<(), Failure> {
        let members = self.cluster.members().await?;
        self.others_are_healthy(&members, "added")?;
        progress.doing("saving a snapshot");
        let snapshot = self.snapshot.get_or_try_init(|| self.cluster.snapshot()).await?;
        progress.log(&format!("the snapshot is at {snapshot}"));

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
            if began.elapsed() > if started { CATCH_UP_LIMIT } else { HEALTH_LIMIT } {
                let fact = format!("the learner has not caught up ({refusal})");
                return Err(explained(
                    &fact,
                    "allow TCP 2380 between the etcd hosts, then apply again",
                    &log,
                ));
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
                Err(refusal) if began.elapsed() > CHANGE_LIMIT => return Err(refusal.into()),
                Err(_) => pause(progress, POLL).await?,
                Ok(()) => {}
            }
        }
    }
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
