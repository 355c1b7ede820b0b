//! Every image that a cluster of ours runs.

use indexmap::IndexSet;

use super::addons;
use crate::artifacts::bundle::KubeadmTags;
use crate::artifacts::{Cache, ImageName};
use crate::finding::Finding;
use crate::render::{containerd, kube_vip};
use crate::spec::{EtcdMode, Spec};

pub struct Images {
    every_node: Vec<String>,
    control_planes: Vec<String>,
}

impl Images {
    /// Reads the add-ons' manifests for theirs.
    pub async fn of(spec: &Spec, tags: &KubeadmTags, cache: &Cache) -> Result<Self, Finding> {
        let mut images = Self::without_addons(spec, tags);
        for addon in crate::addons::managed(spec) {
            images.every_node.extend(addons::load(spec, addon, cache).await?.objects.images());
        }
        Ok(images)
    }

    /// Where the add-ons' manifests cannot be read: one image of each, which is enough to know its registry.
    pub fn sampled(spec: &Spec, tags: &KubeadmTags) -> Self {
        let samples = crate::addons::managed(spec).into_iter().filter_map(|addon| addon.main_image());
        Self::without_addons(spec, tags).with(samples.map(|image| spec.supply.redirect(&image)))
    }

    /// The same for those that are charts, whose other images only Helm can tell.
    pub fn with_samples_of_charts(self, spec: &Spec) -> Self {
        let mut charted = crate::addons::managed(spec);
        charted.retain(|addon| matches!(addon.source(spec), crate::addons::Source::Chart(_)));
        self.with(
            charted.iter().filter_map(|addon| addon.main_image()).map(|image| spec.supply.redirect(&image)),
        )
    }

    /// Adds images that may run on any node.
    pub fn with(mut self, images: impl IntoIterator<Item = String>) -> Self {
        self.every_node.extend(images);
        self
    }

    pub fn without_addons(spec: &Spec, tags: &KubeadmTags) -> Self {
        let repository = &spec.supply.kube_image_repo;
        let released = |name: &str| Self::of_component(spec, tags, name);
        let mut every_node = vec![
            containerd::sandbox_image(spec),
            // kubeadm's preflight asks for its own, whichever containerd uses.
            format!("{repository}/pause:{}", tags.pause),
            released("coredns"),
            spec.supply.verify_image.clone(),
        ];
        every_node.extend(spec.kube_proxy.enabled.then(|| released("kube-proxy")));
        let mut control_planes =
            Vec::from(["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(released));
        control_planes.extend((spec.etcd.mode == EtcdMode::Stacked).then(|| released("etcd")));
        control_planes.extend(kube_vip::is_wanted(spec).then(|| kube_vip::image(spec)));
        Self { every_node, control_planes }
    }

    /// The image of etcd, of CoreDNS, or of a component that is released with Kubernetes.
    pub fn of_component(spec: &Spec, tags: &KubeadmTags, name: &str) -> String {
        let repository = &spec.supply.kube_image_repo;
        match name {
            "etcd" => {
                let repository = spec.etcd.image_repo.as_ref().unwrap_or(repository);
                format!("{repository}/etcd:{}", spec.etcd.image_tag.as_ref().unwrap_or(&tags.etcd))
            }
            "coredns" => {
                let tag = spec.control_plane.coredns_image_tag.as_ref().unwrap_or(&tags.coredns);
                format!("{repository}/coredns/coredns:{tag}")
            }
            _ => Self::released(spec, name),
        }
    }

    /// The image of a component that is released with Kubernetes.
    pub fn released(spec: &Spec, name: &str) -> String {
        format!("{}/{name}:v{}", spec.supply.kube_image_repo, spec.version)
    }

    /// A control plane's are all of them.
    pub fn for_node(&self, control_plane: bool) -> Vec<ImageName> {
        let names = self.every_node.iter().chain(self.control_planes.iter().filter(|_| control_plane));
        names.map(|name| ImageName::parse(name)).collect::<IndexSet<_>>().into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::fixture_with;

    fn listed(vars: &str, control_plane: bool) -> String {
        let tags = KubeadmTags { etcd: "E".into(), coredns: "C".into(), pause: "3.10.1".into() };
        let spec = fixture_with(1, 1, &format!("kube_version: 1.34.3\nkube_image_repo: r.example\n{vars}"));
        let names = Images::without_addons(&spec, &tags).for_node(control_plane);
        let names: Vec<String> = names.iter().map(ToString::to_string).collect();
        names.join(" ").replace("r.example/", "")
    }

    #[test]
    fn a_worker_gets_no_control_plane_image() {
        assert_eq!(
            listed("", false),
            "pause:3.10.1 coredns/coredns:C e2e-test-images/busybox:1.36.1-1 kube-proxy:v1.34.3"
        );
    }

    #[test]
    fn the_settings_decide_which_images_and_tags() {
        assert!(listed("", true).ends_with("kube-scheduler:v1.34.3 etcd:E"));
        assert!(listed("etcd_image_tag: mine", true).ends_with("etcd:mine"));
        assert!(!listed("etcd_deployment_type: host", true).contains("etcd"));
    }
}
