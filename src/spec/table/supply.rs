//! Settings of the container runtime, and of where files and images come from.

use super::Step::Sources;
use super::fixed::{self, field};
use super::{Setting, install, live, new_hosts, next_run, rolling};
use crate::spec::Kind::*;

/// No variable: it chooses which of the other fields the Sources form shows.
pub const SOURCE_KIND: &Setting = &next_run("source", Choice(&["internet", "proxy", "mirror", "bundle"]), "")
    .explained(&[
        (
            "internet",
            "This machine downloads the binaries, and the nodes pull images, straight from upstream.",
        ),
        ("proxy", "Downloads, image pulls and OS packages go through your HTTP proxy."),
        ("mirror", "Binaries come from your file server, and images from your registry."),
        ("bundle", "Air-gapped: everything but OS packages comes from one file made by keelwright bundle."),
    ])
    .form(Sources, "Source");

const fn url(name: &'static str) -> Setting {
    next_run(name, Url, "The whole URL of this download. `image_arch` is the host's architecture.")
}

const fn digest(name: &'static str) -> Setting {
    next_run(name, Digest, "Its SHA-256 digest.").derived("our pin, else upstream's checksum file")
}

const fn digests(name: &'static str) -> Setting {
    next_run(name, Map, "SHA-256 digests by architecture and then by version, for where that is unset.")
}

section!(
    RUNTIME = [
        CONTAINER_MANAGER = install(
            "container_manager",
            Choice(&["containerd"]),
            fixed::ONLY_CONTAINERD,
            "The runtime. Only containerd is supported."
        )
        .viya("kubernetes_cri")
        .or("containerd"),
        CONTAINERD_VERSION = new_hosts("containerd_version", Version, "The containerd release.")
            .upgraded()
            .viya("kubernetes_cri_version")
            .or("2.3.4"),
        RUNC_VERSION = new_hosts("runc_version", Version, "The runc release.").upgraded().or("1.4.3"),
        CNI_VERSION =
            new_hosts("cni_version", Version, "The release of the CNI plugins.").upgraded().or("1.9.1"),
        CONTAINERD_STORAGE_DIR = install(
            "containerd_storage_dir",
            Path,
            field!(runtime.storage_dir),
            "Where images and containers are kept."
        )
        .or("/var/lib/containerd"),
        CONTAINERD_REGISTRIES_MIRRORS = live(
            "containerd_registries_mirrors",
            Data,
            "A list of `prefix`, `server` and `mirrors`; each mirror has `host`, and may have \
             `capabilities`, `skip_verify`, `override_path`, `ca`, `client` and `header`.",
        ),
        CONTAINERD_REGISTRIES =
            live("containerd_registries", Map, "The older map from a registry to its mirrors."),
        CONTAINERD_INSECURE_REGISTRIES =
            live("containerd_insecure_registries", Map, "The same, without checking certificates."),
        CONTAINERD_REGISTRY_AUTH = rolling(
            "containerd_registry_auth",
            Data,
            "A list of `registry`, with `username` and `password` or `auth`.",
        )
        .secret(),
        CONTAINERD_EXTRA_RUNTIME_ARGS = rolling(
            "containerd_extra_runtime_args",
            Map,
            "Further keys of containerd's CRI runtime section."
        ),
        KEELWRIGHT_CONTAINERD_CONFIG = rolling(
            "keelwright_containerd_config",
            Map,
            "Further keys of `config.toml`, from its top. Those in containerd 1's layout also serve containerd 2."
        )
        .per_host(),
        CONTAINERD_BASE_RUNTIME_SPEC_RLIMIT_NOFILE = rolling(
            "containerd_base_runtime_spec_rlimit_nofile",
            Number(64, 1 << 30),
            "The soft limit on open files in containers that start from then on.",
        )
        .or("65535"),
        CONTAINERD_LIMIT_OPEN_FILE_NUM = rolling(
            "containerd_limit_open_file_num",
            Word,
            "The hard limit, for containerd too: a number or `infinity`.",
        )
        .or("1048576"),
        CONTAINERD_LIMIT_PROC_NUM =
            rolling("containerd_limit_proc_num", Word, "containerd's `LimitNPROC`.").or("infinity"),
        CONTAINERD_LIMIT_CORE =
            rolling("containerd_limit_core", Word, "containerd's `LimitCORE`.").or("infinity"),
        CONTAINERD_LIMIT_MEM_LOCK =
            rolling("containerd_limit_mem_lock", Word, "containerd's `LimitMEMLOCK`.").or("infinity"),
    ]
);

section!(
    SOURCES = [
        HTTP_PROXY = rolling("http_proxy", Url, "The proxy for HTTP."),
        HTTPS_PROXY = rolling("https_proxy", Url, "The proxy for HTTPS, such as `http://proxy.example.com:3128`.")
            .form(Sources, "Proxy"),
        NO_PROXY = rolling("no_proxy", List, "Replaces the computed list of what bypasses the proxy."),
        ADDITIONAL_NO_PROXY = rolling(
            "additional_no_proxy",
            List,
            "Names and CIDRs that bypass the proxy, besides the cluster's own."
        )
        .form(Sources, "Bypass"),
        KEELWRIGHT_PROXY_USER =
            rolling("keelwright_proxy_user", Text, "The login at the proxy, unless its URL has one.")
                .form(Sources, "Proxy user"),
        KEELWRIGHT_PROXY_PASSWORD =
            rolling("keelwright_proxy_password", Text, "Its password. It is saved in clear: move it to a vault.")
                .secret()
                .form(Sources, "Password"),
        KEELWRIGHT_FILE_MIRROR = next_run(
            "keelwright_file_mirror",
            Url,
            "A server with a directory for each site under this URL, such as `/dl.k8s.io` and `/github.com`.",
        )
        .form(Sources, "File server"),
        KEELWRIGHT_SHARE_DOWNLOADS = next_run(
            "keelwright_share_downloads",
            Bool,
            "Hosts pass binaries and a bundle's images on to each other, so that the jump host sends each once."
        )
        .or("true"),
        KEELWRIGHT_REGISTRY_MIRROR = live(
            "keelwright_registry_mirror",
            Url,
            "A registry that serves the images of registry.k8s.io, docker.io, quay.io and ghcr.io.",
        )
        .form(Sources, "Registry"),
        KEELWRIGHT_MIRROR_USER =
            rolling("keelwright_mirror_user", Text, "The login at that file server and registry.")
                .form(Sources, "Mirror user"),
        KEELWRIGHT_MIRROR_PASSWORD =
            rolling("keelwright_mirror_password", Text, "Its password. It is saved in clear: move it to a vault.")
                .secret()
                .form(Sources, "Password"),
        KEELWRIGHT_CA_FILE = live(
            "keelwright_ca_file",
            LocalFile,
            "The CA of your mirror or proxy. Downloads trust it, and it is copied to the nodes for containerd.",
        )
        .form(Sources, "CA file"),
        KEELWRIGHT_BUNDLE = next_run(
            "keelwright_bundle",
            LocalFile,
            "A file made by `keelwright bundle`. With it nothing is downloaded or pulled.",
        )
        .form(Sources, "Bundle file"),
        KUBE_IMAGE_REPO =
            install("kube_image_repo", Word, fixed::IMAGE_REPO, "Stands for `registry.k8s.io`.")
                .or("registry.k8s.io"),
        DOCKER_IMAGE_REPO = rolling("docker_image_repo", Word, "Stands for `docker.io`.").or("docker.io"),
        QUAY_IMAGE_REPO = rolling("quay_image_repo", Word, "Stands for `quay.io`.").or("quay.io"),
        GITHUB_IMAGE_REPO = rolling("github_image_repo", Word, "Stands for `ghcr.io`.").or("ghcr.io"),
        KEELWRIGHT_VERIFY_IMAGE = next_run(
            "keelwright_verify_image",
            Word,
            "The image that `verify` runs: sh, httpd, wget, nslookup and sleep.",
        )
        .derived("`e2e-test-images/busybox:1.36.1-1` in `kube_image_repo`"),
        DL_K8S_IO_URL =
            next_run("dl_k8s_io_url", Url, "The site with Kubernetes' binaries.").or("https://dl.k8s.io"),
        GITHUB_URL =
            next_run("github_url", Url, "The site with the other releases.").or("https://github.com"),
        KEELWRIGHT_GITHUB_RAW_URL =
            next_run("keelwright_github_raw_url", Url, "The site with the add-ons' manifests.")
                .or("https://raw.githubusercontent.com"),
        GET_HELM_URL = next_run("get_helm_url", Url, "The site with Helm.").or("https://get.helm.sh"),
        KEELWRIGHT_CILIUM_CHARTS_URL =
            next_run("keelwright_cilium_charts_url", Url, "The site with Cilium's chart.").or("https://helm.cilium.io"),
        KUBEADM_DOWNLOAD_URL = url("kubeadm_download_url"),
        KUBEADM_BINARY_CHECKSUM = digest("kubeadm_binary_checksum"),
        KUBEADM_CHECKSUMS = digests("kubeadm_checksums"),
        KUBELET_DOWNLOAD_URL = url("kubelet_download_url"),
        KUBELET_BINARY_CHECKSUM = digest("kubelet_binary_checksum"),
        KUBELET_CHECKSUMS = digests("kubelet_checksums"),
        KUBECTL_DOWNLOAD_URL = url("kubectl_download_url"),
        KUBECTL_BINARY_CHECKSUM = digest("kubectl_binary_checksum"),
        KUBECTL_CHECKSUMS = digests("kubectl_checksums"),
        CONTAINERD_DOWNLOAD_URL = url("containerd_download_url"),
        CONTAINERD_ARCHIVE_CHECKSUM = digest("containerd_archive_checksum"),
        CONTAINERD_ARCHIVE_CHECKSUMS = digests("containerd_archive_checksums"),
        CONTAINERD_STATIC_ARCHIVE_CHECKSUMS = digests("containerd_static_archive_checksums"),
        RUNC_DOWNLOAD_URL = url("runc_download_url"),
        RUNC_BINARY_CHECKSUM = digest("runc_binary_checksum"),
        RUNC_CHECKSUMS = digests("runc_checksums"),
        CNI_DOWNLOAD_URL = url("cni_download_url"),
        CNI_BINARY_CHECKSUM = digest("cni_binary_checksum"),
        CNI_BINARY_CHECKSUMS = digests("cni_binary_checksums"),
        ETCD_DOWNLOAD_URL = url("etcd_download_url"),
        ETCD_BINARY_CHECKSUM = digest("etcd_binary_checksum"),
        ETCD_BINARY_CHECKSUMS = digests("etcd_binary_checksums"),
        HELM_DOWNLOAD_URL = url("helm_download_url"),
        HELM_ARCHIVE_CHECKSUM = digest("helm_archive_checksum"),
        HELM_ARCHIVE_CHECKSUMS = digests("helm_archive_checksums"),
        KEELWRIGHT_MANIFEST_CHECKSUMS = next_run(
            "keelwright_manifest_checksums",
            Map,
            "SHA-256 digests of add-ons that we have no pin for, by `calico`, `flannel`, `cilium`, `metallb`, \
             `kube-vip-cloud-provider`, `metrics-server`, `cert-manager`, `local-path-provisioner` or `gateway-api`.",
        ),
    ]
);
