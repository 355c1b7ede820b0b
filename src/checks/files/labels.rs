//! Labels and taints that Kubernetes would refuse, or that leave nowhere to run.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Files;
use crate::finding::Finding;
use crate::hash::{HashSet, IndexSet};
use crate::inventory::secret_start;
use crate::secret::MASK;
use crate::spec::{Field, Host, Taint, names, setting};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const RULE: &str = "use at most 63 letters, digits and `-_.`, with a letter or digit at each end";

pub fn check(files: &mut Files) {
    let mut seen_rules = false;
    for host in files.spec.nodes() {
        labels(files, host, &host.labels);
        taints(files, host, &host.taints);
        // viya's rules are one map for the whole cluster.
        if !std::mem::replace(&mut seen_rules, true) || !files.spec.viya {
            for rule in &host.by_node_name {
                labels(files, host, &rule.labels);
                taints(files, host, &rule.taints);
            }
        }
    }
    all_tainted(files);
    unmatched(files);
}

fn labels(files: &mut Files, host: &Host, labels: &BTreeMap<String, String>) {
    for (key, value) in labels {
        if let Some(what) = pair_fault(key, value) {
            let finding = Finding::error("label-invalid", format!("Kubernetes refuses the label {what}"));
            files.blame_host(finding.fix(RULE), host, setting::NODE_LABELS);
        }
    }
}

fn pair_fault(key: &str, value: &str) -> Option<String> {
    if !names::is_label_key(key) {
        Some(format!("key {key:?}"))
    } else {
        (!names::is_label_value(value)).then(|| format!("value {value:?} of {key}"))
    }
}

fn taints(files: &mut Files, host: &Host, taints: &[Taint]) {
    let mut seen = HashSet::default();
    for Taint { key, value, effect } in taints {
        let invalid = |message| Finding::error("taint-invalid", message);
        let finding = if let Some(what) = pair_fault(key, value.as_deref().unwrap_or_default()) {
            invalid(format!("Kubernetes refuses the taint {what}")).fix(RULE)
        } else if !EFFECTS.contains(&effect.as_str()) {
            let shown =
                if secret_start(&format!("{key}:{effect}")).is_some() { MASK } else { effect.as_str() };
            let mut finding = invalid(format!("the taint {key} has the unknown effect {shown:?}"));
            if let Some(meant) = names::nearest(effect, EFFECTS) {
                let (old, new) = (format!(":{effect}"), format!(":{meant}"));
                let field = Field::new(files.inventory, files.spec, setting::NODE_TAINTS, Some(&host.name));
                finding.edits.extend(field.replace(&old, &new));
            }
            finding.fix(format!("use one of {}", EFFECTS.join(", ")))
        } else if !seen.insert((key, effect)) {
            invalid(format!("the taint {key} is given twice with the effect {effect}")).fix("keep one")
        } else {
            continue;
        };
        files.blame_host(finding, host, setting::NODE_TAINTS);
    }
}

fn all_tainted(files: &mut Files) {
    let spec = files.spec;
    // The cluster's DNS tolerates the control-plane taint and this one, and no other.
    let repels = |taint: &Taint| {
        matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute")
            && !["node-role.kubernetes.io/control-plane", "CriticalAddonsOnly"].contains(&taint.key.as_str())
    };
    if let Some(first) = spec.nodes().next()
        && spec.nodes().all(|host| host.taints.iter().any(repels))
    {
        let finding = Finding::warning(
            "all-nodes-tainted",
            "every node has a taint that keeps the cluster's DNS off it",
        );
        let finding = finding
            .fix("leave at least one node without such a taint")
            .at(first.place_of(setting::NODE_TAINTS));
        files.blame(finding, setting::NODE_TAINTS);
    }
}

/// Only a note: the pattern is searched in the host's own name, which may differ from the inventory's.
fn unmatched(files: &mut Files) {
    let spec = files.spec;
    let Some(first) =
        spec.nodes().next().filter(|_| spec.nodes().all(|host| host.name.parse::<IpAddr>().is_err()))
    else {
        return;
    };
    let idle =
        first.by_node_name.iter().filter(|rule| !spec.nodes().any(|host| rule.pattern.is_match(&host.name)));
    let patterns: IndexSet<&str> = idle.map(|rule| rule.pattern.as_str()).collect();
    if !patterns.is_empty() {
        let message =
            format!("no host's name matches the labels and taints under {}", crate::text::list(patterns));
        let finding =
            Finding::note("label-pattern-unmatched", message).at(first.place_of(setting::NODE_LABELS));
        files.blame(
            finding.fix("each key is searched for in the nodes' own host names"),
            setting::NODE_LABELS,
        );
    }
}
