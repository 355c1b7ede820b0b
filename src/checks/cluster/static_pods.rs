//! Static pods that somebody has edited by hand.

use crate::facts::{StaticPod, Survey};
use crate::finding::Finding;
use crate::text;

pub fn edited_static_pods(survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    let is_ours = survey.live().is_some_and(|live| live.ours);
    for (host, facts) in survey.facts.iter().filter(|(host, _)| is_ours && survey.is_member(host)) {
        for (name, pod) in &facts.static_pods {
            let Some(diff) = pod.hand_edit() else { continue };
            let is_change = |line: &&str| line.starts_with(['+', '-']);
            let lines = diff.lines().filter(is_change).map(|line| {
                let verb = if line.starts_with('-') { "adds" } else { "lacks" };
                format!("{verb} `{}`", line[1..].trim().trim_start_matches("- "))
            });
            let message = match text::list(lines) {
                _ if pod.manifest.is_empty() => format!("{} is missing or empty", StaticPod::path(name)),
                how if how.is_empty() => format!("a secret in {} was edited by hand", StaticPod::path(name)),
                how => format!("{} was edited by hand: it {how}", StaticPod::path(name)),
            };
            let fix = "move the edit into the inventory, as an extra argument or in kubeadm_patches; \
                       `keelwright apply --overwrite-edits` then rewrites the manifest";
            findings.push(Finding::warning("static-pod-edited", message).fix(fix).host(host));
        }
    }
    findings
}
