//! Listen everywhere, call everywhere, stop listening.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::future::join_all;
use indexmap::IndexMap;

use super::{Prober, Subject, few_at_once};
use crate::checks::hosts::paths::{self, Path, Verdict};
use crate::facts::probe::{self, Answer, Heard, Listener, Protocol, Question};
use crate::finding::Finding;

/// Each holds four file descriptors for as long as it listens.
const LISTENERS_AT_ONCE: usize = 64;

type Listeners<'a> = HashMap<&'a str, Listener>;

impl<'a> Prober<'a> {
    pub(super) async fn paths(&self) -> Vec<Finding> {
        if !self.scope.hosts().any(|seen| seen.is_new) {
            return Vec::new();
        }
        self.announce(Subject::Paths, async {
            let by_target: Vec<_> =
                by_host(&paths::plan(self.scope), |path| path.to.name()).into_values().collect();
            let mut probed = Vec::new();
            for wave in by_target.chunks(LISTENERS_AT_ONCE) {
                probed.extend(self.probe_wave(&wave.concat()).await);
            }
            Some(paths::judge(self.scope, &probed))
        })
        .await
    }

    async fn probe_wave(&self, planned: &[Path<'a>]) -> Vec<(Path<'a>, Verdict)> {
        let listeners = self.listen(planned).await;
        let calls =
            by_host(planned, |path| path.from.name()).into_values().map(|paths| self.call(paths, &listeners));
        let mut probed = few_at_once(calls.collect()).await.concat();

        let stopping = listeners
            .into_iter()
            .map(|(host, listener)| async move { (!listener.stop().await).then_some(host) });
        let lost: HashSet<&str> = few_at_once(stopping.collect()).await.into_iter().flatten().collect();
        for (path, verdict) in &mut probed {
            if path.needs_listener && lost.contains(path.to.name()) && *verdict != Verdict::Open {
                *verdict = Verdict::Untested;
            }
        }
        probed
    }

    async fn listen(&self, planned: &[Path<'a>]) -> Listeners<'a> {
        let starting = by_host(planned, |path| path.to.name()).into_iter().map(|(host, paths)| async move {
            let ports: BTreeSet<_> =
                paths.iter().filter(|path| path.needs_listener).map(|path| path.need.port).collect();
            let to = paths.first().filter(|_| !ports.is_empty())?.to;
            Some((host, Listener::start(&self.pool.link(to.host), to.node.ip, &ports).await?))
        });
        join_all(starting).await.into_iter().flatten().collect()
    }

    /// All the paths from one host.
    async fn call(&self, paths: Vec<Path<'a>>, listeners: &Listeners<'a>) -> Vec<(Path<'a>, Verdict)> {
        let Some(from) = paths.first().map(|path| path.from) else { return Vec::new() };
        let listener = |path: &Path| {
            listeners.get(path.to.name()).filter(|listener| listener.open.contains(&path.need.port))
        };
        let (testable, untestable): (Vec<Path>, Vec<Path>) =
            paths.into_iter().partition(|path| !path.needs_listener || listener(path).is_some());
        let questions: Vec<Question> = testable.iter().map(|path| self.question(path)).collect();
        let answers = probe::ask(&self.pool.link(from.host), &questions).await.unwrap_or_default();

        let judging = testable.iter().enumerate().map(|(at, path)| {
            let (answer, listener) = (answers.get(at), listener(path));
            async move { (*path, verdict(path, answer, listener).await) }
        });
        let mut probed = join_all(judging).await;
        probed.extend(untestable.into_iter().map(|path| (path, Verdict::Untested)));
        probed
    }

    fn question(&self, path: &Path) -> Question {
        let (to, port) = (path.to.node.access_ip, path.need.port.1);
        match path.need.port.0 {
            Protocol::Udp => {
                Question::Udp { to, port, token: token(path), size: path.largest_datagram(self.scope) }
            }
            Protocol::Tcp if path.needs_listener => Question::Echo(to, port),
            Protocol::Tcp => Question::Tcp(to.to_string(), port),
        }
    }
}

async fn verdict(path: &Path<'_>, answer: Option<&Answer>, listener: Option<&Listener>) -> Verdict {
    match (path.need.port.0, answer, listener) {
        (_, None, _) | (Protocol::Udp, _, None) => Verdict::Untested,
        (Protocol::Udp, Some(_), Some(listener)) => match listener.heard(&token(path)).await {
            Heard::Large => Verdict::Open,
            Heard::SmallOnly => Verdict::LosesLarge,
            Heard::Nothing => Verdict::Blocked("no datagram arrives".to_owned()),
        },
        (Protocol::Tcp, Some(Answer::Fine), _) => Verdict::Open,
        (Protocol::Tcp, Some(Answer::Stalled), _) => Verdict::LosesLarge,
        (Protocol::Tcp, Some(answer), _) => Verdict::Blocked(answer.to_string()),
    }
}

fn token(path: &Path) -> String {
    format!("{}-{}", path.from.node.ip, path.need.port.1).replace(['.', ':'], "-")
}

fn by_host<'a>(paths: &[Path<'a>], end: impl Fn(&Path<'a>) -> &'a str) -> IndexMap<&'a str, Vec<Path<'a>>> {
    let mut grouped: IndexMap<&str, Vec<Path>> = IndexMap::new();
    paths.iter().for_each(|path| grouped.entry(end(path)).or_default().push(*path));
    grouped
}
