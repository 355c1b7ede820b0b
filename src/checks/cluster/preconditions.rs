//! What every operation needs first: the right machines, and a cluster in the state that it can work on.

use super::drift::api_certificate;
use super::{identity, unreadable_record};
use crate::facts::{Cluster, Survey};
use crate::finding::{Finding, Severity};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClusterNeed {
    Running,
    /// An outage is not half an init.
    RunningOrAbsent,
    /// Its certificates may be why it is down.
    RunningOrDown,
    /// Running, down or absent, but not split.
    AtMostOne,
}

/// Only errors, and none can be waived.
pub fn preconditions(survey: &Survey, need: ClusterNeed) -> Vec<Finding> {
    let mistaken = identity(survey);
    if !mistaken.is_empty() {
        return mistaken;
    }
    if let Some(finding) = unreadable_record(survey) {
        return vec![finding];
    }
    let silent = || {
        let hosts = survey.spec.hosts.iter();
        hosts.filter_map(|host| Some(survey.unreachable.get(&host.name)?.finding(host)))
    };
    let all_planes_answer = survey.spec.control_planes().all(|host| survey.facts.contains_key(&host.name));
    let finding = match (&survey.cluster, need) {
        (Cluster::Split(sides), _) => {
            let sides_text: Vec<String> = sides.iter().map(text::list).collect();
            let message =
                format!("the control planes run different clusters: {}", sides_text.join(" against "));
            Finding::error("cluster-split", message)
                .fix("list only one cluster's hosts in this inventory")
                .hosts(sides.concat())
        }
        (Cluster::Down { witnesses, why }, ClusterNeed::Running | ClusterNeed::RunningOrAbsent) => {
            let down = Finding::error(
                "cluster-down",
                format!("these hosts hold a cluster that once worked, but {why}"),
            )
            .fix(format!("`keelwright doctor` names the cause, and nothing is installed over an outage; {}", super::restore::way_back(survey)))
            .hosts(witnesses);
            let expired =
                survey.facts.iter().filter_map(|(host, facts)| Some(api_certificate(facts)?.host(host)));
            let expired = expired.filter(|finding| finding.id == "certificate-expired");
            return silent()
                .chain(expired.map(|finding| Finding { severity: Severity::Error, ..finding }))
                .chain([down])
                .collect();
        }
        (Cluster::Absent, ClusterNeed::Running | ClusterNeed::RunningOrDown) if all_planes_answer => Finding::error(
            "cluster-absent",
            "these hosts run no cluster",
        )
        .fix("`keelwright apply` creates one, and `keelwright restore BACKUP` brings one back; `keelwright reset --limit HOST` wipes a host that is in none"),
        // Nothing is known of a cluster that may be behind them.
        (Cluster::Absent, ClusterNeed::Running | ClusterNeed::RunningOrDown) => return silent().collect(),
        _ => return Vec::new(),
    };
    silent().chain([finding]).collect()
}
