//! Settings of Kubernetes' own components that contradict the rest of the inventory.

use super::Files;
use crate::finding::Finding;
use crate::spec::{PodNetwork, Supply};

const API_ARGS: &str = "kube_kubeadm_apiserver_extra_args";
const CONTROLLER_ARGS: &str = "kube_kubeadm_controller_extra_args";

pub fn check(files: &mut Files) {
    control_plane_flags(files);
    kubelets(files);
    pod_network(files);
    folders(files);
    images(files);
}

/// A flag that overrides what a setting decides would change it for one component alone.
fn control_plane_flags(files: &mut Files) {
    let (plane, network) = (&files.spec.control_plane, &files.spec.network);
    let (api, controller) =
        ((API_ARGS, &plane.apiserver_args), (CONTROLLER_ARGS, &plane.controller_manager_args));
    for ((setting, args), flag, owner, value) in [
        (api, "secure-port", "kube_apiserver_port", plane.api_port.to_string()),
        (api, "service-cluster-ip-range", "kube_service_addresses", network.services.to_string()),
        (controller, "service-cluster-ip-range", "kube_service_addresses", network.services.to_string()),
        (controller, "cluster-cidr", "kube_pods_subnet", network.pods.to_string()),
        (controller, "node-cidr-mask-size", "kube_network_node_prefix", network.node_prefix.to_string()),
    ] {
        if let Some(given) = args.get(flag).filter(|given| **given != value && !files.refused(owner)) {
            let owner = files.name(owner);
            let finding = Finding::error(
                "settings-contradict",
                format!("the flag {flag} is {given}, but {owner} is {value}"),
            );
            files.blame(finding.fix(format!("remove the flag and set {owner}")), setting);
        }
    }
}

fn kubelets(files: &mut Files) {
    for host in files.spec.nodes() {
        for (field, needed) in
            [("cgroupDriver", "systemd"), ("clusterDomain", &files.spec.network.dns_domain)]
        {
            if let Some(given) = host.kubelet_config.get(field).filter(|given| *given != needed) {
                let message = format!("the kubelet's {field} is {given}, but the cluster uses {needed}");
                let finding = Finding::error("settings-contradict", message).fix(format!("remove {field}"));
                files.blame_host(finding, host, "kubelet_config_extra_args");
            }
        }
    }
}

fn pod_network(files: &mut Files) {
    const PLUGIN: &str = "kube_network_plugin";
    match &files.spec.pod_network {
        PodNetwork::Later(name) => {
            let finding = Finding::note(
                "pod-network-later",
                format!("Keelwright does not install the pod network {name}"),
            );
            files.blame(
                finding.fix("install it after the first apply, then apply again to verify the cluster"),
                PLUGIN,
            );
        }
        PodNetwork::Calico(_) | PodNetwork::Flannel { .. } if !files.spec.kube_proxy.enabled => {
            let message =
                "kube-proxy is left out, but the pod network does not replace it, so no Service would work";
            let finding =
                files.mend(Finding::error("settings-contradict", message), "kube_proxy_remove", false);
            files.blame(finding, "kube_proxy_remove");
        }
        _ => {}
    }
}

/// These folders are emptied by `reset`, so each must belong to its component alone.
fn folders(files: &mut Files) {
    const SHARED: [&str; 17] = [
        "/bin",
        "/boot",
        "/dev",
        "/etc",
        "/home",
        "/lib",
        "/mnt",
        "/opt",
        "/proc",
        "/root",
        "/run",
        "/srv",
        "/sys",
        "/tmp",
        "/usr/local",
        "/var/lib/kubelet",
        "/var/log",
    ];
    let (etcd, storage) = (&files.spec.etcd.data_dir, &files.spec.runtime.storage_dir);
    for (setting, path, other) in
        [("etcd_data_dir", etcd, storage), ("containerd_storage_dir", storage, etcd)]
    {
        let mut others = SHARED.into_iter().chain([other.as_str()]);
        if files.spec.is_set(setting) && others.any(|other| std::path::Path::new(other).starts_with(path)) {
            let finding =
                Finding::error("folder-shared", format!("{setting} is {path}, which holds other things too"));
            let own = format!(
                "{path}/{}",
                if setting == "etcd_data_dir" { "etcd-data" } else { "containerd-data" }
            );
            files.blame(files.mend(finding, setting, own), setting);
        }
    }
}

fn images(files: &mut Files) {
    let Supply { kube_image_repo, docker_image_repo, quay_image_repo, github_image_repo, .. } =
        &files.spec.supply;
    for (setting, repo) in [
        ("kube_image_repo", kube_image_repo),
        ("docker_image_repo", docker_image_repo),
        ("quay_image_repo", quay_image_repo),
        ("github_image_repo", github_image_repo),
    ] {
        let bare = repo.split_once("://").map_or(repo.as_str(), |(_, rest)| rest).trim_end_matches('/');
        if bare != repo {
            let message =
                format!("{setting} is {repo}, but an image's name has no scheme and no final slash");
            files.blame(files.mend(Finding::error("value-invalid", message), setting, bare), setting);
        } else if ["k8s.gcr.io", "gcr.io/google-containers"].contains(&bare) {
            let finding =
                Finding::error("registry-retired", format!("{repo} has had no new images since 2023"));
            files.blame(files.mend(finding, setting, "registry.k8s.io"), setting);
        }
    }
}
