//! Each pod network and built-in add-on, described once: where it comes from, how it is fitted to the spec, what it
//! needs of hosts and leaves on them, and the test that proves it.

mod calico;
mod cert_manager;
mod check;
mod cilium;
mod flannel;
mod gateway_api;
mod kube_vip_provider;
mod local_path;
mod metallb;
mod metrics_server;
mod node_local_dns;
mod objects;
mod on_hosts;
#[cfg(test)]
mod tests;

pub use check::{Check, Task};
pub use objects::{DIGEST_ANNOTATION, Error, Key, Objects, PART_LABEL, WORKLOAD_LABEL};
pub use on_hosts::{IPSETS, IPTABLES, Leftovers, OnHosts, Port};
use semver::Version;

use crate::artifacts::Artifact;
use crate::render::security::NODE_SELECTOR_ANNOTATION;
use crate::spec::{Layout, Part, PodNetwork, Release, ServiceLb, Spec};

pub enum Source {
    /// Upstream's file of objects.
    Manifest(Artifact),
    /// `fit` makes every object.
    Generated,
    Chart(Release),
}

pub trait Addon: Send + Sync {
    /// For people.
    fn name(&self) -> &'static str;

    fn version(&self) -> &Version;

    fn part(&self) -> Part;

    fn source(&self, spec: &Spec) -> Source;

    /// Changes upstream's objects as the settings say.
    fn fit(&self, _: &mut Objects, _: &Spec) -> Result<(), Error> {
        Ok(())
    }

    /// The same for a chart, with what only the hosts can tell.
    fn fit_release(&self, _: &mut Release, _: &Spec, _: &Layout) {}

    /// Objects that the add-on itself admits, and so can be made only once it runs.
    fn configuration(&self) -> Result<Objects, Error> {
        Ok(Objects::default())
    }

    /// One of its images, which is enough to know its registry where the manifest cannot be read.
    fn main_image(&self) -> Option<String>;

    /// An image that it may start later, and that no pod's template names. Only a bundle has to have it.
    fn helper_image(&self) -> Option<String> {
        None
    }

    /// Names of workloads or CRDs by which a copy that somebody else has installed is known.
    fn landmarks(&self) -> &'static [&'static str] {
        &[]
    }

    fn on_hosts(&self, _: &Spec) -> OnHosts {
        OnHosts::default()
    }

    /// Beyond what every node passes: DNS, and a Service on another node.
    fn test(&self, _: &Spec) -> Vec<Check> {
        Vec::new()
    }

    fn title(&self) -> String {
        format!("{} {}", self.name(), self.version())
    }
}

/// `None` for one that we cannot install.
pub fn pod_network(spec: &Spec) -> Option<&dyn Addon> {
    match &spec.pod_network {
        PodNetwork::Calico(calico) => Some(calico),
        PodNetwork::Flannel(flannel) => Some(flannel),
        PodNetwork::Cilium(cilium) => Some(cilium),
        PodNetwork::Own | PodNetwork::Later(_) => None,
    }
}

/// Those that the inventory asks for. Hosts are prepared for them all.
pub fn wanted(spec: &Spec) -> Vec<&dyn Addon> {
    fn one(addon: &Option<impl Addon>) -> Option<&dyn Addon> {
        Some(addon.as_ref()?)
    }
    let balancer: Option<&dyn Addon> = match &spec.service_lb {
        ServiceLb::KubeVip(provider) => Some(provider),
        ServiceLb::MetalLb(metallb) => Some(metallb),
        ServiceLb::None => None,
    };
    let others = &spec.addons;
    let all = [
        one(&others.gateway_api),
        pod_network(spec),
        one(&others.node_local_dns),
        balancer,
        one(&others.metrics_server),
        one(&others.cert_manager),
        one(&others.local_path),
    ];
    all.into_iter().flatten().collect()
}

/// Those of them whose objects are ours.
pub fn managed(spec: &Spec) -> Vec<&dyn Addon> {
    wanted(spec).into_iter().filter(|addon| !spec.unmanaged.contains(&addon.part())).collect()
}

pub fn on_hosts(spec: &Spec) -> impl Iterator<Item = (&'static str, OnHosts)> {
    wanted(spec).into_iter().map(|addon| (addon.name(), addon.on_hosts(spec)))
}

pub fn manifests(spec: &Spec) -> impl Iterator<Item = Artifact> {
    managed(spec).into_iter().filter_map(|addon| match addon.source(spec) {
        Source::Manifest(artifact) => Some(artifact),
        _ => None,
    })
}

/// The add-ons' Helm releases, and then the operator's.
pub fn releases(spec: &Spec) -> Vec<Release> {
    let charted = managed(spec).into_iter().filter_map(|addon| match addon.source(spec) {
        Source::Chart(release) => Some(release),
        _ => None,
    });
    charted.chain(spec.helm.releases.iter().cloned()).collect()
}

/// One add-on, ready to apply.
pub struct Rendered {
    /// With its version, for people.
    pub name: String,
    pub objects: Objects,
    pub configuration: Objects,
}

/// `upstream` is the text of the add-on's manifest.
pub fn render(spec: &Spec, addon: &dyn Addon, upstream: &str) -> Result<Rendered, Error> {
    let (mut objects, mut configuration) = (Objects::parse(upstream)?, addon.configuration()?);
    addon.fit(&mut objects, spec)?;
    if spec.security.default_node_selector.is_some() {
        for namespace in objects.0.iter_mut().filter(|object| object["kind"] == "Namespace") {
            namespace["metadata"]["annotations"][NODE_SELECTOR_ANNOTATION] = "".into();
        }
    }
    objects.redirect_images(&spec.supply);
    objects.stamp(addon.part());
    configuration.stamp(addon.part());
    Ok(Rendered { name: addon.title(), objects, configuration })
}
