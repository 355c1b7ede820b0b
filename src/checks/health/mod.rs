//! What is wrong with a running cluster. Each rule reports symptoms, and `causes` sorts them beneath their causes.

mod causes;
mod certificates;
mod control_plane;
mod dns;
mod endpoint;
mod etcd;
mod kubelet;
mod machine;
mod manifests;
mod nodes;
mod paths;
mod peers;
mod runtime;
mod services;
mod snapshots;
#[cfg(test)]
mod tests;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use causes::{Part, Symptom};
pub use etcd::is_slow;
pub use paths::paths;

use crate::facts::health::{Examination, Source};
use crate::finding::Finding;

pub fn findings(exam: &Examination) -> Vec<Finding> {
    causes::arrange(symptoms(exam), &exam.logs)
}

/// Those about certificates' dates and CAs, and about hosts that could not be asked.
pub fn certificate_findings(exam: &Examination) -> Vec<Finding> {
    let silent =
        exam.members.iter().filter_map(|member| Some(member.health.as_ref().err()?.finding(&member.host)));
    silent.chain(causes::arrange(certificates::check(exam), &exam.logs)).collect()
}

pub fn clock_findings(exam: &Examination) -> Vec<Finding> {
    let mut findings = causes::arrange(machine::check(exam), &exam.logs);
    findings.retain(|finding| finding.id == "clock-skew");
    findings
}

/// What would explain the symptoms, by host.
pub fn wanted_logs(exam: &Examination) -> BTreeMap<String, BTreeSet<Source>> {
    const MOST_ON_A_HOST: usize = 24;
    let mut wanted: BTreeMap<String, BTreeSet<Source>> = BTreeMap::new();
    let of_symptoms =
        symptoms(exam).into_iter().flat_map(|symptom| symptom.logs.into_iter().chain(symptom.context));
    for (host, source) in runtime::wanted_pulls(exam).chain(of_symptoms) {
        let sources = wanted.entry(host).or_default();
        if sources.len() < MOST_ON_A_HOST {
            sources.insert(source);
        }
    }
    wanted
}

/// From the bottom up: where two symptoms could explain each other, the earlier is the cause.
fn symptoms(exam: &Examination) -> Vec<Symptom> {
    let rules: [fn(&Examination) -> Vec<Symptom>; 14] = [
        machine::check,
        certificates::check,
        manifests::check,
        runtime::check,
        kubelet::check,
        peers::check,
        etcd::check,
        control_plane::check,
        endpoint::check,
        nodes::check,
        workloads::check,
        dns::check,
        services::check,
        snapshots::check,
    ];
    rules.into_iter().flat_map(|rule| rule(exam)).collect()
}

fn size(bytes: u64) -> String {
    match bytes >> 20 {
        megabytes @ ..1024 => format!("{megabytes} MB"),
        megabytes => format!("{:.1} GB", megabytes as f64 / 1024.0),
    }
}
