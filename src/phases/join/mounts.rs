//! Gives a joining control plane the files that the others' API servers and schedulers mount.
//!
//! kubeadm's own upload carries only certificates. Without the encryption key, the new API server
//! would start, and fail to read every Secret.

use serde_json::Value;

use crate::engine::{Failure, Progress};
use crate::render::kubeadm;
use crate::steps::{Run, Target, files, token};

pub async fn copy(run: &Run, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    let config = token::cluster_configuration(&run.kube).await?;
    let archive = run
        .kube
        .script(files::pack(paths(&config)).using(crate::kube::SHELL).using("api_ready || pass_on"))
        .await?;
    target.act(progress, files::unpack(archive)).await.map(drop)
}

/// The settings that the running control planes have, not the inventory's: a join carries no drift.
fn paths(config: &Value) -> Vec<&str> {
    let mut paths = vec![kubeadm::CLUSTER, kubeadm::KUBE_PROXY, kubeadm::PATCHES];
    for component in ["apiServer", "controllerManager", "scheduler"] {
        let list = |key: &str| config[component][key].as_array().into_iter().flatten();
        paths.extend(
            list("extraVolumes")
                .filter_map(|volume| Some((volume["hostPath"].as_str()?, volume["readOnly"] == true)))
                // Kubespray mounts the audit policy and the admission configuration writable.
                .filter(|(path, is_read_only)| *is_read_only || path.starts_with("/etc/kubernetes/"))
                .map(|(path, _)| path),
        );
        // Files named by a flag may lie in a folder that kubeadm mounts anyway, or in a writable volume.
        let inputs =
            list("extraArgs").filter(|flag| !flag["name"].as_str().is_some_and(|name| name.contains("log-")));
        paths.extend(
            inputs.filter_map(|flag| flag["value"].as_str()).filter(|value| value.starts_with("/etc/")),
        );
    }
    paths
}
