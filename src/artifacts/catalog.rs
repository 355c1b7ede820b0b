//! Where each file is published, and who vouches for it.

use std::ops::RangeInclusive;

use semver::Version;

use super::bundle::KubeadmTags;
use super::{Artifact, Digest, pins};
use crate::spec::{Arch, Component, Setting, Spec, setting};

const DL_K8S_IO: &str = "https://dl.k8s.io";
const GITHUB: &str = "https://github.com";

/// One release's layout on its upstream site.
struct Release<'a> {
    name: &'static str,
    version: &'a Version,
    /// On GitHub; `None` for one with a site of its own.
    repository: Option<&'static str>,
    file: String,
    checksum_file: String,
    digest_setting: &'static Setting,
}

fn release(spec: &Spec, component: Component, arch: Arch, static_containerd: bool) -> Release<'_> {
    let arch = arch.name();
    let kubernetes = |name: &'static str, digest_setting| Release {
        name,
        version: &spec.version,
        repository: None,
        file: name.to_owned(),
        checksum_file: format!("{name}.sha256"),
        digest_setting,
    };
    match component {
        Component::Kubeadm => kubernetes("kubeadm", setting::KUBEADM_BINARY_CHECKSUM),
        Component::Kubelet => kubernetes("kubelet", setting::KUBELET_BINARY_CHECKSUM),
        Component::Kubectl => kubernetes("kubectl", setting::KUBECTL_BINARY_CHECKSUM),
        Component::Containerd => {
            let name = if static_containerd { "containerd-static" } else { "containerd" };
            let file = format!("{name}-{}-linux-{arch}.tar.gz", spec.runtime.containerd);
            Release {
                name,
                version: &spec.runtime.containerd,
                repository: Some("containerd/containerd"),
                checksum_file: format!("{file}.sha256sum"),
                file,
                digest_setting: setting::CONTAINERD_ARCHIVE_CHECKSUM,
            }
        }
        Component::Runc => Release {
            name: "runc",
            version: &spec.runtime.runc,
            repository: Some("opencontainers/runc"),
            file: format!("runc.{arch}"),
            checksum_file: "runc.sha256sum".to_owned(),
            digest_setting: setting::RUNC_BINARY_CHECKSUM,
        },
        Component::CniPlugins => {
            let file = format!("cni-plugins-linux-{arch}-v{}.tgz", spec.runtime.cni_plugins);
            Release {
                name: "cni-plugins",
                version: &spec.runtime.cni_plugins,
                repository: Some("containernetworking/plugins"),
                checksum_file: format!("{file}.sha256"),
                file,
                digest_setting: setting::CNI_BINARY_CHECKSUM,
            }
        }
        Component::Etcd => Release {
            name: "etcd",
            version: &spec.etcd.version,
            repository: Some("etcd-io/etcd"),
            file: format!("etcd-v{}-linux-{arch}.tar.gz", spec.etcd.version),
            checksum_file: "SHA256SUMS".to_owned(),
            digest_setting: setting::ETCD_BINARY_CHECKSUM,
        },
        Component::Helm => {
            let file = format!("helm-v{}-linux-{arch}.tar.gz", spec.helm.version);
            Release {
                name: "helm",
                version: &spec.helm.version,
                repository: None,
                checksum_file: format!("{file}.sha256sum"),
                file,
                digest_setting: setting::HELM_ARCHIVE_CHECKSUM,
            }
        }
    }
}

/// `static_containerd` is for hosts whose C library is too old for the ordinary build.
pub fn component(spec: &Spec, component: Component, arch: Arch, static_containerd: bool) -> Artifact {
    let supply = &spec.supply;
    let Release { name, version, repository, file, checksum_file, digest_setting } =
        release(spec, component, arch, static_containerd);
    let (upstream, mirror, url_setting, folder) = match repository {
        None if component == Component::Helm => {
            (setting::GET_HELM_URL.default, &supply.helm_url, setting::GET_HELM_URL, String::new())
        }
        None => {
            let folder = format!("/release/v{version}/bin/linux/{}", arch.name());
            (DL_K8S_IO, &supply.dl_k8s_io_url, setting::DL_K8S_IO_URL, folder)
        }
        Some(repository) => (
            GITHUB,
            &supply.github_url,
            setting::GITHUB_URL,
            format!("/{repository}/releases/download/v{version}"),
        ),
    };
    let (url, url_setting) = match supply.urls.get(&(component, arch)) {
        Some(url) => (url.clone(), download_url_setting(component)),
        None => (format!("{}{folder}/{file}", mirror.trim_end_matches('/')), site_setting(spec, url_setting)),
    };
    let in_table = || supply.digest_tables.get(&(name, arch, version.clone()));
    let digest =
        known(supply.digests.get(&(component, arch)).or_else(in_table), pins::program(name, version, arch))
            .unwrap_or_else(|| Digest::Published {
                url: format!("{upstream}{folder}/{checksum_file}"),
                file,
            });
    let id = format!("{name}/{version}/{}", arch.name());
    Artifact {
        id,
        name: format!("{name} {version} ({})", arch.name()),
        url,
        digest,
        digest_setting,
        url_setting,
    }
}

/// The file mirror stands in for a site that has no setting of its own.
fn site_setting(spec: &Spec, own: &'static Setting) -> &'static Setting {
    let mirror = setting::KEELWRIGHT_FILE_MIRROR;
    if spec.is_set(mirror) && !spec.is_set(own) { mirror } else { own }
}

fn download_url_setting(component: Component) -> &'static Setting {
    match component {
        Component::Kubeadm => setting::KUBEADM_DOWNLOAD_URL,
        Component::Kubelet => setting::KUBELET_DOWNLOAD_URL,
        Component::Kubectl => setting::KUBECTL_DOWNLOAD_URL,
        Component::Containerd => setting::CONTAINERD_DOWNLOAD_URL,
        Component::Runc => setting::RUNC_DOWNLOAD_URL,
        Component::CniPlugins => setting::CNI_DOWNLOAD_URL,
        Component::Etcd => setting::ETCD_DOWNLOAD_URL,
        Component::Helm => setting::HELM_DOWNLOAD_URL,
    }
}

fn known(inventory: Option<&String>, pin: Option<&str>) -> Option<Digest> {
    inventory.cloned().map(Digest::Inventory).or_else(|| pin.map(|pin| Digest::Pinned(pin.to_owned())))
}

/// The minor and patch releases of kubeadm whose source gives these tags for etcd, CoreDNS and pause.
const KUBEADM_TAGS: [(u64, RangeInclusive<u64>, [&str; 3]); 12] = [
    (31, 0..=0, ["3.5.15-0", "v1.11.1", "3.10"]),
    (31, 1..=13, ["3.5.15-0", "v1.11.3", "3.10"]),
    (31, 14..=14, ["3.5.24-0", "v1.11.3", "3.10"]),
    (32, 0..=9, ["3.5.16-0", "v1.11.3", "3.10"]),
    (32, 10..=13, ["3.5.24-0", "v1.11.3", "3.10"]),
    (33, 0..=5, ["3.5.21-0", "v1.12.0", "3.10"]),
    (33, 6..=13, ["3.5.24-0", "v1.12.0", "3.10"]),
    (34, 0..=1, ["3.6.4-0", "v1.12.1", "3.10.1"]),
    (34, 2..=10, ["3.6.5-0", "v1.12.1", "3.10.1"]),
    (35, 0..=12, ["3.6.6-0", "v1.13.1", "3.10.1"]),
    (36, 0..=8, ["3.6.8-0", "v1.14.2", "3.10.2"]),
    (37, 0..=3, ["3.7.0-0", "v1.14.6", "3.10.2"]),
];

/// For the checks, which cannot wait for kubeadm to be downloaded and asked. The flag is false for a
/// release that is not listed, which gets the tags of the one before.
pub fn known_tags(version: &Version) -> (KubeadmTags, bool) {
    let release = (version.minor, version.patch);
    let row = KUBEADM_TAGS.iter().rfind(|(minor, patches, _)| (*minor, *patches.start()) <= release);
    let (minor, patches, tags) = row.unwrap_or(&KUBEADM_TAGS[0]);
    let [etcd, coredns, pause] = tags.map(str::to_owned);
    (KubeadmTags { etcd, coredns, pause }, *minor == version.minor && patches.contains(&version.patch))
}

/// An add-on that upstream publishes on GitHub as one file of Kubernetes objects.
#[derive(Clone, Copy)]
pub struct Upstream {
    /// Its key in `keelwright_manifest_checksums`.
    name: &'static str,
    repository: &'static str,
    path: &'static str,
    is_released: bool,
}

impl Upstream {
    /// A file of the repository, at the release's tag.
    pub fn in_tree(name: &'static str, repository: &'static str, path: &'static str) -> Self {
        Self { name, repository, path, is_released: false }
    }

    /// One of the release's own files.
    pub fn released(name: &'static str, repository: &'static str, file: &'static str) -> Self {
        Self { name, repository, path: file, is_released: true }
    }

    pub fn at(self, spec: &Spec, version: &Version) -> Artifact {
        let (Self { name, repository, path, .. }, supply) = (self, &spec.supply);
        let file = path.rsplit('/').next().unwrap_or(path);
        let (site, url_setting, between) = match self.is_released {
            true => (&supply.github_url, setting::GITHUB_URL, "releases/download/"),
            false => (&supply.github_raw_url, setting::KEELWRIGHT_GITHUB_RAW_URL, ""),
        };
        Artifact {
            id: format!("{file}/{version}"),
            name: format!("the manifest of {name} {version}"),
            url: format!("{}/{repository}/{between}v{version}/{path}", site.trim_end_matches('/')),
            digest: known(supply.manifest_digests.get(name), pins::manifest(file, version))
                .unwrap_or(Digest::Unknown),
            digest_setting: setting::KEELWRIGHT_MANIFEST_CHECKSUMS,
            url_setting: site_setting(spec, url_setting),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    fn manifests(spec: &Spec) -> Vec<Artifact> {
        crate::addons::manifests(spec).collect()
    }

    fn kubeadm(vars: &str) -> Artifact {
        component(&fixture_with(1, 0, vars), Component::Kubeadm, Arch::Amd64, false)
    }

    #[test]
    fn the_inventorys_digest_outranks_our_pin_and_upstream_vouches_for_the_rest() {
        let own = "ab".repeat(32);
        assert!(matches!(kubeadm("kube_version: 1.36.4").digest, Digest::Pinned(_)));
        assert!(matches!(kubeadm("kube_version: '1.37'").digest, Digest::Pinned(_)));
        let given = kubeadm(&format!("kube_version: 1.36.4\nkubeadm_binary_checksum: sha256:{own}"));
        assert_eq!(given.digest, Digest::Inventory(own));

        let mirrored = kubeadm("kube_version: 1.31.4\ndl_k8s_io_url: http://mirror.example.com/k8s/");
        assert_eq!(mirrored.url, "http://mirror.example.com/k8s/release/v1.31.4/bin/linux/amd64/kubeadm");
        let url = "https://dl.k8s.io/release/v1.31.4/bin/linux/amd64/kubeadm.sha256".to_owned();
        assert_eq!(mirrored.digest, Digest::Published { url, file: "kubeadm".to_owned() });
    }

    #[test]
    fn kubesprays_table_gives_the_digest_of_the_release_in_hand() {
        let (a, b) = ("a".repeat(64), "b".repeat(64));
        let table = format!(
            "kubeadm_checksums: {{amd64: {{v1.32.3: 'sha256:{a}', 1.33.4: {b}, 1.31.4: 0}}, ppc64le: {{1.33.4: {a}}}}}"
        );
        let digest =
            |version: &str| format!("{:?}", kubeadm(&format!("{table}\nkube_version: {version}")).digest);
        assert!(
            digest("1.32.3").contains(&a)
                && digest("1.33.4").contains(&b)
                && digest("1.31.4").contains("Published")
        );
    }

    #[test]
    fn every_default_is_pinned_and_the_script_takes_that_pin_from_the_same_url() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/update-pins");
        let regenerated = std::process::Command::new(script).arg("--urls").output().unwrap().stdout;
        let regenerated = String::from_utf8(regenerated).unwrap();
        use Component::*;
        let others = "metrics_server_enabled: true\ncert_manager_enabled: true\n\
            local_path_provisioner_enabled: true\ngateway_api_enabled: true";
        for (vars, count) in [
            ("metallb_enabled: true", 2),
            ("kube_network_plugin: flannel\nkubernetes_loadbalancer: kube_vip", 2),
            (others, 5),
            (&format!("{others}\nkube_version: 1.33.11\ngateway_api_channel: experimental"), 5),
        ] {
            let spec = fixture_with(1, 0, vars);
            let mut all = manifests(&spec);
            assert_eq!(all.len(), count);
            let spec = fixture_with(1, 0, "");
            for each in [Kubeadm, Kubelet, Kubectl, Containerd, Runc, CniPlugins, Etcd, Helm] {
                all.extend([
                    component(&spec, each, Arch::Amd64, false),
                    component(&spec, each, Arch::Arm64, true),
                ]);
            }
            all.retain(|artifact| {
                !matches!(artifact.digest, Digest::Pinned(_))
                    || !regenerated.lines().any(|url| url == artifact.url)
            });
            assert_eq!(all, []);
        }
    }

    #[test]
    fn every_supported_minor_has_tags_and_a_later_patch_is_marked_as_a_guess() {
        for minor in crate::spec::versions::KUBERNETES_MINORS {
            let spec = fixture_with(1, 0, &format!("kube_version: 1.{minor}.0"));
            let (tags, is_known) = known_tags(&spec.version);
            assert!(is_known && crate::render::containerd::sandbox_image(&spec).ends_with(&tags.pause));
        }
        let (tags, is_known) = known_tags(&Version::new(1, 34, 99));
        assert_eq!((tags.etcd.as_str(), is_known), ("3.6.5-0", false));
    }

    #[test]
    fn a_manifest_that_we_do_not_know_has_no_digest() {
        assert_eq!(manifests(&fixture_with(1, 0, "calico_version: 3.99.0"))[0].digest, Digest::Unknown);
    }
}
