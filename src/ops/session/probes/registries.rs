//! Asks the registries, from each new node, for every image that it will pull.

use std::time::{Duration, Instant};

use super::{Prober, Progress, State, Subject, few_at_once, unless_blind};
use crate::artifacts::{self, Cache, ImageName};
use crate::checks::hosts::registries::{Pull, Retry};
use crate::checks::hosts::{Seen, certificates};
use crate::facts::probe::{self, Answer, Question};
use crate::finding::{self, Finding};
use crate::phases::images::Images;

/// For how many seconds, from the start of probing, a passing error is retried.
const BRIEFLY: u64 = 8;
/// The same where giving up would end a run. Outlasts a registry that is away for a minute.
const WHILE_AWAY: u64 = 75;
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Registries {
    /// The images come from a bundle.
    Skip,
    /// Somebody is waiting for the report.
    Ask,
    /// A run is to follow, so a registry that does not answer is given time to come back.
    AskAndWait,
}

impl Prober<'_> {
    pub(super) async fn registries(&self, mode: Registries) -> Vec<Finding> {
        let new_nodes = || self.scope.hosts().filter(Seen::is_new_node);
        if mode == Registries::Skip || new_nodes().next().is_none() {
            return Vec::new();
        }
        self.announce(Subject::Registries, async {
            let images = self.images().await;
            let began = Instant::now();
            let pulling = new_nodes().map(|seen| self.pull_all(seen, self.pulls(seen, &images), mode, began));
            let found = few_at_once(pulling.collect()).await;
            let complete = found.iter().all(Option::is_some);
            let findings = finding::merge_sites(found.into_iter().flatten().flatten().collect());
            unless_blind(self.scope.weigh(findings), complete)
        })
        .await
    }

    /// One node's view will do.
    pub(super) async fn mirror_certificates(&self, mode: Registries) -> Vec<Finding> {
        let Some(seen) = self.scope.hosts().find(Seen::is_new_node) else { return Vec::new() };
        let mirrors = certificates::mirrors(self.scope, seen);
        if mode == Registries::Skip || mirrors.is_empty() {
            return Vec::new();
        }
        self.announce(Subject::Mirrors, async {
            let questions: Vec<_> =
                mirrors.iter().map(|(host, port)| Question::Tls(host.clone(), *port)).collect();
            let answers = probe::ask(&self.pool.link(seen.host), &questions).await.ok()?;
            let judge = |(mirror, answer)| match answer {
                Answer::Tls(Some(certificate)) => {
                    certificates::judge_mirror(mirror, &certificate, jiff::Timestamp::now())
                }
                _ => None,
            };
            Some(mirrors.iter().zip(answers).filter_map(judge).collect())
        })
        .await
    }

    async fn images(&self) -> Images {
        let spec = self.scope.spec;
        let (tags, _) = artifacts::known_tags(&spec.version);
        if self.is_ours() {
            // A manifest that cannot be had is reported with the other downloads.
            let cache = Cache::open(spec, None, None);
            let listing =
                tokio::time::timeout(spec.timeouts.duration(BRIEFLY), Images::of(spec, &tags, &cache));
            if let Ok(Ok(images)) = listing.await {
                return images.with_samples_of_charts(spec);
            }
            return Images::sampled(spec, &tags);
        }
        Images::without_addons(spec, &tags)
    }

    fn is_ours(&self) -> bool {
        self.scope.survey.live().is_none_or(|live| live.ours)
    }

    fn pulls(&self, seen: Seen, images: &Images) -> Vec<Pull> {
        let (tags, are_known) = artifacts::known_tags(&self.scope.spec.version);
        let mut pulls = Vec::new();
        for image in images.for_node(seen.host.roles.control_plane) {
            let own_tag = kubeadms_choice(&image, &tags);
            // Another tool chooses these three for itself, and the inventory does not show how.
            if seen.facts.images.contains(&image.to_string()) || (own_tag.is_some() && !self.is_ours()) {
                continue;
            }
            let is_guess = !are_known && own_tag == Some(&image.reference);
            pulls.push(Pull::new(self.scope, seen, image, is_guess));
        }
        pulls
    }

    /// `None` if the host stops answering.
    async fn pull_all(
        &self,
        seen: Seen<'_>,
        mut pulls: Vec<Pull>,
        mode: Registries,
        began: Instant,
    ) -> Option<Vec<Finding>> {
        let timeouts = self.scope.spec.timeouts;
        for retries in 0.. {
            self.ask_to_the_end(seen, &mut pulls).await?;
            let elapsed = began.elapsed();
            let pause_for = |pull: &Pull| {
                let (seconds, asked_for) = match pull.retry()? {
                    Retry::WhileAway if mode == Registries::AskAndWait => (WHILE_AWAY, Duration::ZERO),
                    Retry::WhileAway => (BRIEFLY, Duration::ZERO),
                    Retry::Briefly(asked_for) => (BRIEFLY, asked_for),
                };
                pause(retries, asked_for, timeouts.duration(seconds).saturating_sub(elapsed))
            };
            // One error that will not pass stops the run anyway.
            let is_lost = |pull: &Pull| {
                pull.retry().is_none() && pull.judge(self.scope, seen).is_some_and(|found| found.is_error())
            };
            let longest =
                pulls.iter().filter_map(|pull| Some((pause_for(pull)?, pull))).max_by_key(|each| each.0);
            let Some((pause, waiting)) = longest.filter(|_| !pulls.iter().any(is_lost)) else { break };
            let state = State::Retrying(format!("{}: {}; trying again", seen.name(), waiting.reasons()));
            (self.progress)(Progress { subject: Subject::Registries, state, findings: Vec::new() });
            tokio::time::sleep(pause).await;
            pulls.iter_mut().filter(|pull| pause_for(pull).is_some()).for_each(Pull::restart);
        }
        self.sites.add(pulls.iter().filter_map(|pull| pull.site_check(seen)));
        Some(pulls.iter().filter_map(|pull| pull.judge(self.scope, seen)).collect())
    }

    /// Each round trip takes every image one request further.
    async fn ask_to_the_end(&self, seen: Seen<'_>, pulls: &mut [Pull]) -> Option<()> {
        loop {
            let (questions, asking): (Vec<Question>, Vec<&mut Pull>) =
                pulls.iter_mut().filter_map(|pull| Some((pull.question()?, pull))).unzip();
            if questions.is_empty() {
                return Some(());
            }
            let answers = probe::ask(&self.pool.link(seen.host), &questions).await.ok()?;
            asking.into_iter().zip(&answers).for_each(|(pull, answer)| pull.advance(answer));
        }
    }
}

/// The tag that kubeadm gives this image, if it is one of those whose tag does not follow from the version.
fn kubeadms_choice<'a>(image: &ImageName, tags: &'a artifacts::bundle::KubeadmTags) -> Option<&'a String> {
    match image.repository.rsplit('/').next()? {
        "etcd" => Some(&tags.etcd),
        "coredns" => Some(&tags.coredns),
        "pause" => Some(&tags.pause),
        _ => None,
    }
}

/// Doubles from a second. `None` to give up; a host whose turn came late still gets one retry.
fn pause(retries: u32, asked_for: Duration, time_left: Duration) -> Option<Duration> {
    let pause = Duration::from_secs(1 << retries.min(8)).min(LONGEST_PAUSE).max(asked_for);
    (pause <= time_left || (retries == 0 && asked_for.is_zero())).then_some(pause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_respect_retry_after_and_end_with_the_time() {
        let seconds = |retries, asked_for, left| {
            pause(retries, Duration::from_secs(asked_for), Duration::from_secs(left)).map(|it| it.as_secs())
        };
        assert_eq!([0, 1, 2, 9].map(|retries| seconds(retries, 0, 60)), [1, 2, 4, 8].map(Some));
        assert_eq!([seconds(0, 5, 8), seconds(0, 600, 8)], [Some(5), None]);
        assert_eq!([seconds(0, 0, 0), seconds(1, 0, 0)], [Some(1), None]);
    }
}
