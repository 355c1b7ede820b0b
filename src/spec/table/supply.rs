//! Settings of the container runtime, and of where files and images come from.

use super::{Setting, install, live, rolling};
use crate::spec::Kind::*;

const fn url(name: &'static str) -> Setting {
    live(name, Url, "The whole URL of this download. `image_arch` is the host's architecture.")
}

const fn digest(name: &'static str) -> Setting {
    live(name, Digest, "Its SHA-256 digest.").derived("our pin, else upstream's checksum file")
}

pub const RUNTIME: &[Setting] = &[
    install("container_manager", Choice(&["containerd"]), "The runtime. Only containerd is supported.")
        .viya("kubernetes_cri")
        .or("containerd"),
    rolling("containerd_version", Version, "The containerd release.")
        .viya("kubernetes_cri_version")
        .or("2.3.4"),
    rolling("runc_version", Version, "The runc release.").or("1.4.3"),
    rolling("cni_version", Version, "The release of the CNI plugins.").or("1.9.1"),
    install("containerd_storage_dir", Path, "Where images and containers are kept.")
        .or("/var/lib/containerd"),
    live(
        "containerd_registries_mirrors",
        Data,
        "A list of `prefix`, `server` and `mirrors`; each mirror has `host`, and may have `capabilities`, \
         `skip_verify`, `override_path`, `ca`, `client` and `header`.",
    ),
    live("containerd_registries", Map, "The older map from a registry to its mirrors."),
    live("containerd_insecure_registries", Map, "The same, without checking certificates."),
    rolling(
        "containerd_registry_auth",
        Data,
        "A list of `registry`, with `username` and `password` or `auth`.",
    )
    .secret(),
    rolling("containerd_extra_runtime_args", Map, "Further keys of containerd's CRI runtime section."),
];

pub const SOURCES: &[Setting] = &[
    rolling("http_proxy", Url, "The proxy for HTTP."),
    rolling("https_proxy", Url, "The proxy for HTTPS."),
    rolling("no_proxy", List, "Replaces the computed list of what bypasses the proxy."),
    rolling("additional_no_proxy", List, "Adds to that list."),
    install("kube_image_repo", Word, "Stands for `registry.k8s.io`.").or("registry.k8s.io"),
    live("docker_image_repo", Word, "Stands for `docker.io`.").or("docker.io"),
    live("quay_image_repo", Word, "Stands for `quay.io`.").or("quay.io"),
    live("github_image_repo", Word, "Stands for `ghcr.io`.").or("ghcr.io"),
    live(
        "keelwright_verify_image",
        Word,
        "The image that `verify` runs: sh, httpd, wget, nslookup and sleep.",
    )
    .derived("`e2e-test-images/busybox:1.36.1-1` in `kube_image_repo`"),
    live("dl_k8s_io_url", Url, "The site with Kubernetes' binaries.").or("https://dl.k8s.io"),
    live("github_url", Url, "The site with the other releases.").or("https://github.com"),
    live("keelwright_github_raw_url", Url, "The site with the add-ons' manifests.")
        .or("https://raw.githubusercontent.com"),
    url("kubeadm_download_url"),
    digest("kubeadm_binary_checksum"),
    url("kubelet_download_url"),
    digest("kubelet_binary_checksum"),
    url("kubectl_download_url"),
    digest("kubectl_binary_checksum"),
    url("containerd_download_url"),
    digest("containerd_archive_checksum"),
    url("runc_download_url"),
    digest("runc_binary_checksum"),
    url("cni_download_url"),
    digest("cni_binary_checksum"),
    url("etcd_download_url"),
    digest("etcd_binary_checksum"),
    live(
        "keelwright_manifest_checksums",
        Map,
        "SHA-256 digests of manifests that we have no pin for, by `calico`, `flannel`, `metallb` or \
         `kube-vip-cloud-provider`.",
    ),
];
