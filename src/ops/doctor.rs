//! Why a running cluster is unwell. It changes nothing, takes no lock, and needs neither the API nor settings.

mod hosts;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::StreamExt;

use super::review::waive;
use super::session::{AT_ONCE, Unreachable};
use super::{Session, tally};
use crate::checks::health;
use crate::engine::Outcome;
use crate::facts::health::{
    Certificate, Examination, HostHealth, Member, Objects, Syncs, read_logs, try_paths,
};
use crate::facts::{Cluster, Survey};
use crate::finding::Finding;
use crate::spec::Host;
use crate::ssh::Link;

/// How long a disk that seems slow is watched before it is called so.
const SYNC_WATCH: Duration = Duration::from_secs(3);

pub async fn doctor(session: &Session) -> (Outcome, Vec<Finding>) {
    look(session, async |exam| health::findings(&session.diagnose(exam).await)).await
}

/// Every certificate of the hosts that `--limit` leaves, and what is wrong with those in use.
pub async fn certificates(session: &Session) -> (Outcome, Vec<Certificate>, Vec<Finding>) {
    let mut all = Vec::new();
    let (outcome, findings) = look(session, async |exam| {
        all = exam.certificates();
        health::certificate_findings(&exam)
    })
    .await;
    if let Some(limit) = hosts::given(session).ok().and_then(|given| given.limit) {
        all.retain(|certificate| limit.contains(&certificate.host));
    }
    (outcome, all, findings)
}

async fn look(
    session: &Session,
    judge: impl AsyncFnOnce(Examination) -> Vec<Finding>,
) -> (Outcome, Vec<Finding>) {
    let given = match hosts::given(session) {
        Ok(given) => given,
        Err(findings) => return (Outcome::Failed, findings),
    };
    let examine = async { judge(session.read_given(&given).await).await };
    let Ok(mut findings) = session.unless_stopped(examine).await else {
        return (Outcome::Interrupted, Vec::new());
    };
    if let Some(limit) = &given.limit {
        findings.retain(|finding| concerns(finding, limit));
    }
    let findings = crate::finding::group(waive(findings, &given.spec, &session.options));
    (tally(&findings).outcome, findings)
}

fn concerns(finding: &Finding, hosts: &BTreeSet<String>) -> bool {
    finding.hosts.is_empty()
        || finding.hosts.iter().any(|host| hosts.contains(host))
        || finding.consequences.iter().any(|consequence| concerns(consequence, hosts))
}

async fn on_each<T>(work: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    futures::stream::iter(work.into_iter().collect::<Vec<_>>()).buffered(AT_ONCE).collect().await
}

impl Session {
    /// The cluster that the inventory's hosts lead to.
    pub(super) async fn discover(&self) -> Result<Examination, Vec<Finding>> {
        Ok(self.read_given(&hosts::given(self)?).await)
    }

    async fn read_given(&self, given: &hosts::Given) -> Examination {
        let unreachable = self.connect_to(&given.hosts).await;
        let mut exam = self.read_members(&given.hosts, unreachable).await;
        if given.is_open {
            hosts::find_the_others(self, &mut exam).await;
        }
        exam
    }

    /// `doctor`'s findings on the cluster of a survey. None where the inventory's hosts are not one cluster's.
    pub(crate) async fn health(&self, survey: &Survey) -> Vec<Finding> {
        let is_one_cluster = matches!(survey.cluster, Cluster::Live(_) | Cluster::Down { .. })
            && crate::checks::cluster::identity(survey).is_empty();
        if !is_one_cluster {
            return Vec::new();
        }
        let exam = self.read_members(&survey.spec.hosts, survey.unreachable.clone()).await;
        waive(health::findings(&self.diagnose(exam).await), &survey.spec, &self.options)
    }

    /// What the hosts and the API say of themselves.
    pub(super) async fn read_members(&self, hosts: &[Host], unreachable: Unreachable) -> Examination {
        let mut exam =
            Examination { members: self.visit(hosts, unreachable).await, ..Examination::default() };
        self.read_objects(&mut exam).await;
        exam
    }

    async fn visit(&self, hosts: &[Host], mut unreachable: Unreachable) -> Vec<Member> {
        let mut visits = Vec::new();
        for host in hosts {
            let (link, error) = (self.connections.pool.link(host), unreachable.remove(&host.name));
            visits.push(async move {
                let health = match error {
                    Some(error) => Err(error),
                    None => HostHealth::gather(&link).await,
                };
                Member::new(host.clone(), health)
            });
        }
        on_each(visits).await
    }

    fn link_to(&self, exam: &Examination, host: &str) -> Option<Link> {
        exam.member(host)
            .filter(|member| member.health.is_ok())
            .map(|member| self.connections.pool.link(&member.host))
    }

    /// Through the first API server that gives them. One that fails a check of its own may still serve reads.
    async fn read_objects(&self, exam: &mut Examination) {
        let serves = |health: &HostHealth| {
            health.api_is_ready()
                || health
                    .readyz
                    .as_ref()
                    .is_some_and(|said| said.contains("[+]etcd ok") && said.contains("[+]informer-sync ok"))
        };
        let mut servers: Vec<(&str, &HostHealth)> =
            exam.hosts().filter(|(_, health)| serves(health)).collect();
        servers.sort_by_key(|(_, health)| !health.api_is_ready());
        let mut first_error = None;
        for (host, health) in servers {
            let Some(link) = self.link_to(exam, host) else { continue };
            match Objects::read(&link, &health.admin_kubeconfig).await {
                Ok(objects) => return exam.set_objects(objects),
                Err(said) => drop(first_error.get_or_insert((host.to_owned(), said))),
            }
        }
        exam.api_error = first_error;
    }

    /// Tries the paths, and then reads the logs that the symptoms point to.
    pub(super) async fn diagnose(&self, mut exam: Examination) -> Examination {
        let (mut probes, mut watches) = (Vec::new(), Vec::new());
        let mut paths = health::paths(&exam);
        for (host, own) in exam.hosts() {
            let Some(link) = self.link_to(&exam, host) else { continue };
            if let Some(before) = own.etcd.as_ref().and_then(|etcd| etcd.syncs) {
                let link = link.clone();
                watches.push(async move { Some((host.to_owned(), watch_syncs(&link, before).await?)) });
            }
            let domain = own
                .kubelet_setting("cluster-domain", "clusterDomain")
                .unwrap_or_else(|| "cluster.local".to_owned());
            let paths = paths.remove(host).unwrap_or_default();
            probes.push(async move { try_paths(&link, host, &domain, paths).await });
        }
        let (attempts, syncs) = tokio::join!(on_each(probes), on_each(watches));
        exam.attempts = attempts.into_iter().flatten().collect();
        exam.syncs = syncs.into_iter().flatten().collect();

        let mut readings = Vec::new();
        for (host, sources) in health::wanted_logs(&exam) {
            let Some(link) = self.link_to(&exam, &host) else { continue };
            readings.push(async move {
                let logs = read_logs(&link, sources.into_iter().collect()).await;
                logs.into_iter().map(|(source, log)| ((host.clone(), source), log)).collect::<Vec<_>>()
            });
        }
        exam.logs = on_each(readings).await.into_iter().flatten().collect();
        exam
    }
}

/// The syncs since `before`: at once if they are quick, and after a longer look if they are slow or none came.
async fn watch_syncs(link: &Link, before: Syncs) -> Option<Syncs> {
    let began = Instant::now();
    loop {
        let syncs = before.since(link).await?;
        if (syncs.count > 0 && !health::is_slow(syncs, before)) || began.elapsed() >= SYNC_WATCH {
            return Some(syncs);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
