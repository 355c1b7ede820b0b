//! Settings of Kubernetes' own components that contradict the rest of the inventory.

use super::Files;
use crate::finding::Finding;
use crate::spec::{Setting, Supply, setting};

const API_ARGS: &Setting = setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS;
const CONTROLLER_ARGS: &Setting = setting::KUBE_KUBEADM_CONTROLLER_EXTRA_ARGS;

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
        (api, "secure-port", setting::KUBE_APISERVER_PORT, plane.api_port.to_string()),
        (api, "service-cluster-ip-range", setting::KUBE_SERVICE_ADDRESSES, network.services.to_string()),
        (
            controller,
            "service-cluster-ip-range",
            setting::KUBE_SERVICE_ADDRESSES,
            network.services.to_string(),
        ),
        (controller, "cluster-cidr", setting::KUBE_PODS_SUBNET, network.pods.to_string()),
        (
            controller,
            "node-cidr-mask-size",
            setting::KUBE_NETWORK_NODE_PREFIX,
            network.node_prefix.to_string(),
        ),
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
                files.blame_host(finding, host, setting::KUBELET_CONFIG_EXTRA_ARGS);
            }
        }
    }
}

fn pod_network(files: &mut Files) {
    const PLUGIN: &Setting = setting::KUBE_NETWORK_PLUGIN;
    let network = &files.spec.pod_network;
    match crate::addons::pod_network(files.spec) {
        None if network.name() != "cni" => {
            let name = network.name();
            let finding = Finding::note(
                "pod-network-later",
                format!("Keelwright does not install the pod network {name}"),
            );
            files.blame(
                finding.fix("install it after the first apply, then apply again to verify the cluster"),
                PLUGIN,
            );
        }
        Some(_) if !files.spec.kube_proxy.enabled && network.cilium().is_none() => {
            let message =
                "kube-proxy is left out, but the pod network does not replace it, so no Service would work";
            let finding =
                files.mend(Finding::error("settings-contradict", message), setting::KUBE_PROXY_REMOVE, false);
            files.blame(finding, setting::KUBE_PROXY_REMOVE);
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
        [(setting::ETCD_DATA_DIR, etcd, storage), (setting::CONTAINERD_STORAGE_DIR, storage, etcd)]
    {
        let mut others = SHARED.into_iter().chain([other.as_str()]);
        if files.spec.is_set(setting) && others.any(|other| std::path::Path::new(other).starts_with(path)) {
            let finding =
                Finding::error("folder-shared", format!("{setting} is {path}, which holds other things too"));
            let own = format!(
                "{path}/{}",
                if setting == setting::ETCD_DATA_DIR { "etcd-data" } else { "containerd-data" }
            );
            files.blame(files.mend(finding, setting, own), setting);
        }
    }
}

fn images(files: &mut Files) {
    let Supply { kube_image_repo, docker_image_repo, quay_image_repo, github_image_repo, .. } =
        &files.spec.supply;
    for (setting, repo) in [
        (setting::KUBE_IMAGE_REPO, kube_image_repo),
        (setting::DOCKER_IMAGE_REPO, docker_image_repo),
        (setting::QUAY_IMAGE_REPO, quay_image_repo),
        (setting::GITHUB_IMAGE_REPO, github_image_repo),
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
