//! The cluster as it is now, and its kubeconfig. Neither changes anything.

use serde::Serialize;

use super::Job;
use crate::checks;
use crate::engine::Outcome;
use crate::facts::{Cluster, Standing, Survey};
use crate::finding::{self, Finding, Severity};
use crate::phases::{PREFLIGHT, verify};
use crate::spec::Host;

/// The serialised fields are a promise to users' scripts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub cluster: String,
    /// `running`, `absent`, `down`, `split` or `unknown`.
    pub state: &'static str,
    /// The API answers, and every host of the inventory is a healthy, verified member.
    pub healthy: bool,
    pub version: Option<String>,
    pub endpoint: Option<String>,
    pub hosts: Vec<HostStatus>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct HostStatus {
    pub host: String,
    pub node: Option<String>,
    pub address: Option<String>,
    pub roles: Vec<&'static str>,
    /// `ready`, `unverified`, `not-ready`, `not-joined`, `half-joined`, `other-cluster`,
    /// `unreachable`, `unknown` or `not-in-inventory`.
    pub state: &'static str,
    pub version: Option<String>,
    /// `healthy`, `unhealthy` or `learner`.
    pub etcd: Option<&'static str>,
    pub holds_vip: bool,
    pub certificate_expires: Option<jiff::Timestamp>,
}

pub async fn status(job: &Job) -> (Outcome, Report) {
    let survey = match job.surveyed("status").await {
        Ok((_, survey)) => survey,
        Err((outcome, findings)) => {
            return (outcome, Report { state: "unknown", findings, ..Report::default() });
        }
    };
    let report = Report::of(&survey);
    job.report(&report.findings);
    let outcome = if report.healthy { Outcome::Succeeded } else { Outcome::Failed };
    (job.end(Ok(super::conduct::Ending::new(outcome, format!("the cluster is {}", report.state)))), report)
}

/// The text holds the administrator's key.
pub async fn kubeconfig(job: &Job) -> Result<String, (Outcome, Vec<Finding>)> {
    let (subject, survey) = job.surveyed("kubeconfig").await?;
    let fail = |findings| Err((Outcome::Failed, findings));
    if survey.live().is_none() {
        return fail(without_cluster(&survey));
    }
    match verify::kubeconfig::fetch(&job.run(survey, &subject, None)).await {
        Ok(text) => Ok(text),
        Err(failure) => fail(vec![Finding::error("kubeconfig-unreadable", failure.cause).fix(failure.fix)]),
    }
}

impl Job {
    async fn surveyed(
        &self,
        operation: &str,
    ) -> Result<(super::conduct::Subject, Survey), (Outcome, Vec<Finding>)> {
        let subject = self.begin(operation, &[PREFLIGHT]);
        let subject =
            subject.map_err(|findings| (self.end(Err(super::conduct::refused(&findings))), findings))?;
        let survey = self.unless_stopped(self.survey(&subject.spec)).await;
        Ok((subject, survey.map_err(|ending| (self.end(Err(ending)), Vec::new()))?))
    }
}

fn unreachable(survey: &Survey) -> impl Iterator<Item = Finding> {
    survey.spec.hosts.iter().filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host)))
}

/// Why there is no live cluster to speak of.
pub(super) fn without_cluster(survey: &Survey) -> Vec<Finding> {
    let mut findings: Vec<Finding> = unreachable(survey).chain(checks::cluster::existence(survey)).collect();
    if findings.is_empty() {
        findings.push(
            Finding::error("cluster-absent", "these hosts run no cluster")
                .fix("`keelwright apply` creates it"),
        );
    }
    finding::group(findings)
}

impl Report {
    pub fn of(survey: &Survey) -> Self {
        let mut hosts: Vec<HostStatus> =
            survey.spec.hosts.iter().map(|host| HostStatus::of(survey, host)).collect();
        let healthy = survey.live().is_some()
            && hosts
                .iter()
                .all(|host| host.state == "ready" && host.etcd.is_none_or(|etcd| etcd == "healthy"));
        hosts.extend(survey.unlisted_nodes().into_iter().map(|node| HostStatus {
            host: node.name().to_owned(),
            node: Some(node.name().to_owned()),
            address: node.ip().map(|ip| ip.to_string()),
            roles: vec![if node.is_control_plane() { "control-plane" } else { "worker" }],
            state: "not-in-inventory",
            version: Some(node.status.node_info.kubelet_version.trim_start_matches('v').to_owned()),
            ..HostStatus::default()
        }));
        let findings = match survey.live() {
            None => without_cluster(survey),
            Some(_) => {
                let all = unreachable(survey).chain(checks::cluster::drift(survey));
                finding::group(
                    all.map(|finding| Finding {
                        severity: finding.severity.min(Severity::Warning),
                        ..finding
                    })
                    .collect(),
                )
            }
        };
        Self {
            cluster: survey.spec.name.clone(),
            state: match survey.cluster {
                Cluster::Live(_) => "running",
                Cluster::Absent if survey.unreachable.is_empty() => "absent",
                Cluster::Absent => "unknown",
                Cluster::Down { .. } => "down",
                Cluster::Split(_) => "split",
            },
            healthy,
            version: survey.live().map(|_| survey.spec.version.to_string()),
            endpoint: survey.live().map(|_| survey.layout.endpoint()),
            hosts,
            findings,
        }
    }
}

impl HostStatus {
    fn of(survey: &Survey, host: &Host) -> Self {
        let (facts, node, place) =
            (survey.facts.get(&host.name), survey.node_of(&host.name), survey.layout.node(&host.name));
        let members = survey.live().map_or(&[][..], |live| live.etcd_members());
        let member = place.and_then(|place| {
            members.iter().find(|member| member.is_at(place.ip) || member.is_at(place.access_ip))
        });
        let needs_test =
            |node: &crate::kube::Node| survey.live().is_some_and(|live| live.ours) && !node.is_verified();
        let state = match (survey.standing(&host.name), node) {
            (Standing::Unreachable, _) => "unreachable",
            _ if !host.is_node() => {
                member.map_or("not-joined", |member| if member.healthy { "ready" } else { "not-ready" })
            }
            (Standing::Member, Some(node)) if !node.is_ready() => "not-ready",
            (Standing::Member, Some(_))
                if host.roles.control_plane && facts.is_some_and(|facts| !facts.kube.api_ready) =>
            {
                "not-ready"
            }
            (Standing::Member, Some(node)) if needs_test(node) || node.has_taint(crate::kube::UNVERIFIED) => {
                "unverified"
            }
            (Standing::Member, Some(_)) => "ready",
            (Standing::Member, None) => "unknown",
            (Standing::HalfMade, _) => "half-joined",
            (Standing::Foreign, _) => "other-cluster",
            (Standing::Bare | Standing::Wiped, _) => "not-joined",
        };
        let roles = [
            (host.roles.control_plane, "control-plane"),
            (host.roles.etcd, "etcd"),
            (host.roles.worker, "worker"),
        ];
        Self {
            host: host.name.clone(),
            node: node.map(|node| node.name().to_owned()),
            address: place.map(|place| place.ip.to_string()),
            roles: roles.into_iter().filter(|(has, _)| *has).map(|(_, role)| role).collect(),
            state,
            version: node
                .map(|node| node.status.node_info.kubelet_version.trim_start_matches('v').to_owned()),
            etcd: member.map(|member| match (member.learner, member.healthy) {
                (true, _) => "learner",
                (_, true) => "healthy",
                (_, false) => "unhealthy",
            }),
            holds_vip: facts
                .zip(survey.spec.endpoint.vip())
                .is_some_and(|(facts, vip)| facts.has_address(vip)),
            certificate_expires: facts.and_then(|facts| facts.kube.api_certificate_expiry()),
        }
    }
}
