//! Upstream's manifests, changed as objects to fit the spec.

mod calico;
mod flannel;
mod kube_vip_provider;
mod metallb;
mod objects;
#[cfg(test)]
mod tests;

pub use objects::{DIGEST_ANNOTATION, Error, Key, Objects, PART_LABEL, WORKLOAD_LABEL};

use crate::spec::{PodNetwork, ServiceLb, Spec};

/// One add-on, ready to apply.
pub struct Addon {
    /// With its version, for people.
    pub name: String,
    pub objects: Objects,
    /// Objects that the add-on itself admits, and so can be made only once it runs.
    pub configuration: Objects,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    PodNetwork,
    ServiceLb,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::PodNetwork => "pod-network",
            Self::ServiceLb => "load-balancer",
        }
    }
}

/// `upstream` is the text of the manifest that `artifacts` names for this part. `None` if we install none.
pub fn render(spec: &Spec, part: Part, upstream: &str) -> Result<Option<Addon>, Error> {
    let mut objects = Objects::parse(upstream)?;
    let mut configuration = Objects::default();
    let name = match (part, &spec.pod_network, &spec.service_lb) {
        (Part::PodNetwork, PodNetwork::Calico(settings), _) => {
            calico::fit(&mut objects, spec, settings)?;
            format!("Calico {}", settings.version)
        }
        (Part::PodNetwork, PodNetwork::Flannel { version, interface }, _) => {
            flannel::fit(&mut objects, spec, interface.as_deref())?;
            format!("Flannel {version}")
        }
        (Part::ServiceLb, _, ServiceLb::KubeVip { provider_version, pools }) => {
            kube_vip_provider::fit(&mut objects, provider_version, pools)?;
            format!("kube-vip's cloud provider {provider_version}")
        }
        (Part::ServiceLb, _, ServiceLb::MetalLb { version, pools, peers }) => {
            metallb::fit(&mut objects, spec)?;
            configuration = metallb::configuration(pools, peers)?;
            format!("MetalLB {version}")
        }
        _ => return Ok(None),
    };
    objects.redirect_images(&spec.supply);
    objects.stamp(part);
    configuration.stamp(part);
    Ok(Some(Addon { name, objects, configuration }))
}
