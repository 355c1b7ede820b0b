//! A setting that we do not support stops an install, but never a worker from joining a cluster that runs.

use std::collections::BTreeSet;

use crate::facts::Survey;
use crate::finding::{Finding, Severity};

/// These would make the new node itself differ from what was asked for.
const ON_EVERY_NODE: [&str; 8] = [
    "ansible_become_user",
    "cloud_provider",
    "containerd_default_runtime",
    "enable_dual_stack_networks",
    "gvisor_enabled",
    "ipv4_stack",
    "ipv6_stack",
    "kata_containers_enabled",
];

/// An error in the files that cannot be judged until the hosts have been seen.
pub fn depends_on_cluster(finding: &Finding) -> bool {
    finding.is_error()
        && finding.id == "setting-unsupported"
        && finding.setting.is_some_and(|name| !ON_EVERY_NODE.contains(&name))
}

/// Those of the files' findings, as warnings where the run only joins workers or the cluster is another's.
pub fn weigh_unsupported(
    survey: &Survey,
    scope: &BTreeSet<String>,
    mut in_files: Vec<Finding>,
) -> Vec<Finding> {
    let joining =
        || survey.spec.hosts.iter().filter(|host| scope.contains(&host.name) && !survey.belongs(host));
    let only_workers =
        joining().next().is_some() && joining().all(|host| !host.roles.control_plane && !host.roles.etcd);
    in_files.retain(depends_on_cluster);
    if survey.live().is_some_and(|live| !live.ours || (live.in_service() && only_workers)) {
        in_files.iter_mut().for_each(|finding| finding.severity = Severity::Warning);
    }
    if survey.live().is_some_and(|live| !live.ours) {
        return in_files.into_iter().map(super::advice::with_only_the_waiver).collect();
    }
    in_files
}

/// A finding in the files that is idle once the cluster exists.
pub fn is_for_new_cluster(finding: &Finding) -> bool {
    finding.id == "dns-domain-from-name"
}
