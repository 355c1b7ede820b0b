//! Runs the live probes on all hosts at once, and hands over each subject's result as it comes.

mod endpoint_move;
mod issuers;
mod name_servers;
mod packages;
mod paths;
mod registries;
mod values;

pub use endpoint_move::endpoint_move;
pub use registries::Registries;
pub use values::ask_binaries;

use futures::{StreamExt, stream};

use crate::checks::hosts::sites::SiteLog;
use crate::checks::hosts::{Scope, Seen, endpoint, occupied};
use crate::facts::probe::{self, Answer, Question};
use crate::finding::{self, Finding, Severity};
use crate::ssh::Pool;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// The endpoint's name, here and on every node.
    Name,
    /// The way to the endpoint from each host that is to join.
    Endpoint,
    Vip,
    Pools,
    /// Ports and large packets from host to host, and the hosts' firewalls.
    Paths,
    Registries,
    /// The certificates of the registry mirrors.
    Mirrors,
    PackageSources,
    NameServers,
    Issuers,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    /// Still pending, after this passing error.
    Retrying(String),
    Passed,
    Failed,
    Untested,
}

/// A subject with nothing to probe is never announced; any other is, first as pending.
#[derive(Clone, Debug)]
pub struct Progress {
    pub subject: Subject,
    pub state: State,
    pub findings: Vec<Finding>,
}

impl Subject {
    pub fn label(self) -> &'static str {
        match self {
            Self::Name => "the endpoint's name",
            Self::Endpoint => "the way to the endpoint",
            Self::Vip => "the VIP is free",
            Self::Pools => "the pools are free",
            Self::Paths => "ports from host to host",
            Self::Registries => "image registries",
            Self::Mirrors => "the mirrors' certificates",
            Self::PackageSources => "package sources",
            Self::NameServers => "name servers",
            Self::Issuers => "OIDC issuers",
        }
    }
}

struct Prober<'a> {
    scope: &'a Scope<'a>,
    pool: &'a Pool,
    sites: &'a SiteLog,
    progress: &'a (dyn Fn(Progress) + Sync),
}

/// All the findings that were handed over.
pub async fn run(
    scope: &Scope<'_>,
    pool: &Pool,
    mode: Registries,
    sites: &SiteLog,
    progress: &(dyn Fn(Progress) + Sync),
) -> Vec<Finding> {
    let prober = Prober { scope, pool, sites, progress };
    let found: [Vec<Finding>; 9] = tokio::join!(
        prober.endpoint(),
        prober.vip(),
        prober.pools(),
        prober.paths(mode),
        prober.registries(mode),
        prober.mirror_certificates(mode),
        prober.package_sources(mode),
        prober.name_servers(),
        prober.issuers(),
    )
    .into();
    finding::group(found.concat())
}

pub async fn issuers(scope: &Scope<'_>, pool: &Pool, sites: &SiteLog) -> Vec<Finding> {
    Prober { scope, pool, sites, progress: &|_| {} }.issuers().await
}

impl<'a> Prober<'a> {
    /// `work` gives `None` if it could not probe.
    async fn announce(
        &self,
        subject: Subject,
        work: impl Future<Output = Option<Vec<Finding>>>,
    ) -> Vec<Finding> {
        (self.progress)(Progress { subject, state: State::Pending, findings: Vec::new() });
        let (state, findings) = match work.await {
            Some(findings) if findings.iter().all(|finding| finding.severity == Severity::Note) => {
                (State::Passed, findings)
            }
            Some(findings) => (State::Failed, findings),
            None => {
                let note = Finding::note(
                    "probe-untested",
                    format!("untested, as a host stopped answering: {}", subject.label()),
                );
                (State::Untested, vec![note.fix("run `keelwright check` again")])
            }
        };
        (self.progress)(Progress { subject, state, findings: findings.clone() });
        findings
    }

    /// Puts one question to each host. Also says whether every host answered.
    async fn ask_each(&self, questions: Vec<(Seen<'a>, Question)>) -> (Vec<(Seen<'a>, Answer)>, bool) {
        let count = questions.len();
        let asking = questions.into_iter().map(|(seen, question)| async move {
            Some((seen, probe::ask(&self.pool.link(seen.host), &[question]).await.ok()?.pop()?))
        });
        let answers: Vec<_> = few_at_once(asking.collect()).await.into_iter().flatten().collect();
        let all_answered = answers.len() == count;
        (answers, all_answered)
    }

    async fn endpoint(&self) -> Vec<Finding> {
        let nodes = || self.scope.hosts().filter(|seen| seen.host.is_node());
        let (mut findings, mut resolved) = (Vec::new(), Vec::new());
        if let Some(name) = endpoint::name(self.scope) {
            let questions = nodes().map(|seen| (seen, Question::Name(name.to_owned()))).collect();
            let names = async {
                let (on_jump, (on_hosts, complete)) =
                    tokio::join!(probe::resolve(name), self.ask_each(questions));
                resolved = on_hosts;
                unless_blind(endpoint::judge_names(self.scope, name, &on_jump, &resolved), complete)
            };
            findings = self.announce(Subject::Name, names).await;
        }
        let resolved: std::collections::HashMap<&str, &Answer> =
            resolved.iter().map(|(seen, answer)| (seen.name(), answer)).collect();
        let questions: Vec<_> = nodes()
            .filter_map(|seen| {
                Some((seen, endpoint::question(self.scope, seen, resolved.get(seen.name()).copied())?))
            })
            .collect();
        if !questions.is_empty() {
            let ways = async {
                let (answers, complete) = self.ask_each(questions).await;
                unless_blind(endpoint::judge_ways(self.scope, &answers), complete)
            };
            findings.extend(self.announce(Subject::Endpoint, ways).await);
        }
        findings
    }

    async fn vip(&self) -> Vec<Finding> {
        let Some(vip) = occupied::vip(self.scope) else { return Vec::new() };
        self.announce(Subject::Vip, async {
            let witness = occupied::witness(self.scope, vip)?;
            let occupants = probe::occupants(&self.pool.link(witness.host), &[vip]).await.ok()?;
            Some(occupied::judge_vip(self.scope, witness, &occupants))
        })
        .await
    }

    async fn pools(&self) -> Vec<Finding> {
        let addresses = occupied::pool_addresses(self.scope);
        let Some(&first) = addresses.first() else { return Vec::new() };
        self.announce(Subject::Pools, async {
            let witness = occupied::witness(self.scope, first)?;
            let occupants = probe::occupants(&self.pool.link(witness.host), &addresses).await.ok()?;
            Some(occupied::judge_pools(self.scope, witness, &occupants))
        })
        .await
    }
}

/// Bounded, as every host being asked costs four of the usual 1,024 file descriptors, and as a
/// listener whose backlog overflows looks like a blocked port.
async fn few_at_once<T>(work: Vec<impl Future<Output = T>>) -> Vec<T> {
    const AT_ONCE: usize = 32;
    stream::iter(work).buffered(AT_ONCE).collect().await
}

/// Finding nothing means nothing if some host was not asked.
fn unless_blind(findings: Vec<Finding>, complete: bool) -> Option<Vec<Finding>> {
    (complete || !findings.is_empty()).then_some(findings)
}
