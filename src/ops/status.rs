//! The cluster as it is now, and its kubeconfig. Neither changes anything.

use serde::Serialize;

use super::ending::refused;
use super::session::Inputs;
use super::{Ending, Session};
use crate::checks;
use crate::checks::cluster::ClusterNeed;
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
    /// Every host of the inventory is a healthy, verified member that takes pods, and `doctor` finds no error.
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
    pub cordoned: bool,
    pub holds_vip: bool,
    pub certificate_expires: Option<jiff::Timestamp>,
}

pub async fn status(session: &Session) -> (Outcome, Report) {
    let survey = match surveyed(session, "status").await {
        Ok((_, survey)) => survey,
        Err((outcome, findings)) => {
            return (outcome, Report { state: "unknown", findings, ..Report::default() });
        }
    };
    let mut report = Report::of(&survey);
    match session.unless_stopped(session.health(&survey)).await {
        Ok(found) => report.add_faults(found),
        Err(ending) => return (session.end(Err(ending)), Report { healthy: false, ..report }),
    }
    session.report(&report.findings);
    let outcome = if report.healthy { Outcome::Succeeded } else { Outcome::Failed };
    (session.end(Ok(Ending::new(outcome, format!("the cluster is {}", report.state)))), report)
}

/// The text holds the administrator's key.
pub async fn kubeconfig(
    session: &Session,
    person: Option<&verify::kubeconfig::Person>,
) -> Result<String, (Outcome, Vec<Finding>)> {
    let (inputs, survey) = surveyed(session, "kubeconfig").await?;
    let fail = |findings| Err((Outcome::Failed, findings));
    let mut errors = checks::cluster::preconditions(&survey, ClusterNeed::Running);
    // The file comes from a control plane, whatever is wrong with a worker.
    errors.retain(|error| {
        survey.live().is_none() || survey.spec.control_planes().any(|host| error.hosts.contains(&host.name))
    });
    if !errors.is_empty() {
        return fail(errors);
    }
    let run = session.run(survey, &inputs, None);
    let text = match person {
        Some(person) => verify::kubeconfig::issue(&run, person).await,
        None => verify::kubeconfig::fetch(&run).await,
    };
    match text {
        Ok(text) => Ok(text),
        Err(failure) => fail(vec![Finding::error("kubeconfig-unreadable", failure.cause).fix(failure.fix)]),
    }
}

async fn surveyed(session: &Session, operation: &str) -> Result<(Inputs, Survey), (Outcome, Vec<Finding>)> {
    let inputs = session.begin(operation, &[PREFLIGHT]);
    let inputs = inputs.map_err(|findings| (session.end(Err(refused(&findings))), findings))?;
    let survey = session.unless_stopped(session.survey(&inputs.spec)).await;
    Ok((inputs, survey.map_err(|ending| (session.end(Err(ending)), Vec::new()))?))
}

fn unreachable(survey: &Survey) -> impl Iterator<Item = Finding> {
    survey.spec.hosts.iter().filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host)))
}

impl Report {
    /// Of `doctor`'s findings, those that keep a cluster from being healthy, each in one line.
    fn add_faults(&mut self, mut found: Vec<Finding>) {
        let is_cordon =
            |finding: &Finding| finding.id == "node-cordoned" && finding.severity != Severity::Note;
        found.retain(|finding| finding.is_error() || is_cordon(finding));
        self.healthy &= found.is_empty();
        found.retain(|finding| !self.findings.iter().any(|known| known.covers(finding)));
        let briefly = |mut finding: Finding| {
            if !finding.evidence.is_empty() {
                finding.fix += "; `keelwright doctor` shows the evidence";
            }
            Finding { evidence: Vec::new(), consequences: Vec::new(), ..finding }
        };
        self.findings.extend(found.into_iter().map(briefly));
        self.findings = finding::group(std::mem::take(&mut self.findings));
    }

    pub fn of(survey: &Survey) -> Self {
        let mut hosts: Vec<HostStatus> =
            survey.spec.hosts.iter().map(|host| HostStatus::of(survey, host)).collect();
        let errors = checks::cluster::preconditions(survey, ClusterNeed::Running);
        let is_mistaken =
            |host: &&mut HostStatus| errors.iter().any(|error| error.hosts.contains(&host.host));
        for host in hosts.iter_mut().filter(|_| survey.live().is_some()).filter(is_mistaken) {
            host.state = "unknown";
        }
        let healthy = errors.is_empty()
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
            Some(_) if errors.is_empty() => {
                let all = unreachable(survey).chain(checks::cluster::drift(survey));
                let all = all.chain(checks::cluster::edited_static_pods(survey));
                finding::group(
                    all.map(|finding| Finding {
                        severity: finding.severity.min(Severity::Warning),
                        ..finding
                    })
                    .collect(),
                )
            }
            _ => finding::group(errors),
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
        let member = place.and_then(|place| members.iter().find(|member| member.is_on(place)));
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
            cordoned: node.is_some_and(|node| node.spec.unschedulable),
            holds_vip: facts
                .zip(survey.spec.endpoint.vip())
                .is_some_and(|(facts, vip)| facts.has_address(vip)),
            certificate_expires: facts.and_then(|facts| facts.kube.api_certificate_expiry()),
        }
    }
}
