//! Advice on the files that holds only once the cluster behind them is known.

use crate::edit::Edit;
use crate::facts::Survey;
use crate::finding::Finding;

/// Of the unsupported variables, those whose absence a new host would feel.
const ON_HOSTS: [&str; 7] = [
    "ansible_ssh_args",
    "bin_dir",
    "containerd_additional_runtimes",
    "crun_enabled",
    "https_proxy_cert_file",
    "kube_config_dir",
    "youki_enabled",
];

/// Following it may change what another tool does with the same files.
pub fn depends_on_builder(finding: &Finding) -> bool {
    let is_theirs = |edit: &Edit| match edit {
        Edit::SetVar { name, .. } | Edit::UnsetVar { name, .. } => !name.starts_with("keelwright_"),
        _ => false,
    };
    let ids = ["setting-unsupported", "endpoint-name-local", "variable-unknown", "variable-misspelt"];
    !finding.is_error() && (ids.contains(&finding.id.as_str()) || finding.edits.iter().any(is_theirs))
}

/// The finding as it holds for this cluster, if it does.
pub fn fit_advice(survey: &Survey, finding: Finding) -> Option<Finding> {
    let Some(live) = survey.live().filter(|_| depends_on_builder(&finding)) else { return Some(finding) };
    match finding.id.as_str() {
        // New nodes get the members' line.
        "endpoint-name-local" => survey.hosts_file_entry().is_none().then_some(finding),
        _ if live.ours => Some(finding),
        // What it asks for runs there, and a new node gets it from the cluster or from its peer.
        "setting-unsupported" if finding.setting.is_none_or(|name| !ON_HOSTS.contains(&name)) => None,
        "setting-unsupported" => Some(with_only_the_waiver(finding)),
        _ => {
            let fix = "leave it while another tool manages this cluster, as that reads the same variables";
            Some(Finding { edits: Vec::new(), ..finding }.fix(fix))
        }
    }
}

pub(super) fn with_only_the_waiver(finding: Finding) -> Finding {
    let name = finding.setting.unwrap_or_default();
    finding
        .fix(format!("add `setting-unsupported:{name}` to keelwright_waive, and leave the variable as it is"))
}
