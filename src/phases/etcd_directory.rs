//! kubeadm's preflight checks of etcd that do not fit a mounted disk or a restore.

use crate::engine::Failure;
use crate::render::directories::{LOST_AND_FOUND, RESTORED_MEMBER};
use crate::render::kubeadm::empty_directory_check;
use crate::spec::{EtcdMode, Spec};
use crate::ssh::Script;
use crate::steps::{Run, Target};

/// The preflight checks that kubeadm is to ignore on this host. It wants etcd's directory empty, and counts
/// `lost+found` and restored data. The directory is read afresh, as a cleanup may have changed it since the survey.
pub async fn ignored_checks(
    run: &Run,
    spec: &Spec,
    target: &Target<'_>,
    is_restored: bool,
) -> Result<Vec<String>, Failure> {
    let mut ignored = spec.ignore_preflight_errors.clone();
    // kubeadm refuses any name beside `all`.
    let ignores_all = ignored.iter().any(|name| name.eq_ignore_ascii_case("all"));
    if target.node.roles.control_plane && spec.etcd.mode == EtcdMode::Stacked && !ignores_all {
        let list = Script::command(["ls", "-A", "--", &spec.etcd.data_dir]).repeatable();
        let entries = target.link.run(list).await?.stdout;
        let is_harmless = |name: &str| [LOST_AND_FOUND, RESTORED_MEMBER].contains(&name);
        if is_restored || (!entries.is_empty() && entries.lines().all(is_harmless)) {
            ignored.push(empty_directory_check(&spec.etcd.data_dir));
        }
    }
    // That check asks every listed member, and after a restore some may have yet to join.
    if target.node.roles.control_plane
        && spec.etcd.mode == EtcdMode::Service
        && (is_restored || run.in_service())
        && !ignores_all
    {
        ignored.push("ExternalEtcdVersion".to_owned());
    }
    Ok(ignored)
}
