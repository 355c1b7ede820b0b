//! Whether each new node can pull its images, by the ways that its containerd would try.

mod source;

pub use source::{Source, sources};

use super::{Scope, Seen};
use crate::artifacts::ImageName;
use crate::facts::probe::Answer;
use crate::finding::Finding;
use crate::render;
use crate::spec::{EndpointMode, PodNetwork, ServiceLb};

/// One image of each kind that the node will pull and does not have, so as to cover every registry.
pub fn images(scope: &Scope, seen: Seen) -> Vec<String> {
    let (spec, supply, live) = (scope.spec, &scope.spec.supply, scope.survey.live());
    let kubernetes =
        live.and_then(|live| live.setting("/imageRepository")).unwrap_or(&supply.kube_image_repo);
    let mut images = Vec::new();
    if seen.host.roles.control_plane {
        images.push(format!("{kubernetes}/kube-apiserver:v{}", spec.version));
        images.extend((spec.endpoint.mode == EndpointMode::KubeVip).then(|| render::kube_vip::image(spec)));
    }
    images.extend(spec.kube_proxy.enabled.then(|| format!("{kubernetes}/kube-proxy:v{}", spec.version)));
    images.push(supply.verify_image.clone());
    // What a running cluster's add-ons pull is in their own objects, whatever the inventory says.
    if live.is_none() {
        match &spec.pod_network {
            PodNetwork::Calico(calico) => {
                images.push(format!("{}/calico/node:v{}", supply.quay_image_repo, calico.version))
            }
            PodNetwork::Flannel { version, .. } if version.minor > 26 => {
                images.push(format!("{}/flannel-io/flannel:v{version}", supply.github_image_repo));
            }
            _ => {}
        }
        if let ServiceLb::MetalLb { version, .. } = &spec.service_lb {
            images.push(format!("{}/metallb/speaker:v{version}", supply.quay_image_repo));
        }
    }
    images.retain(|image| seen.is_new_node() && !seen.facts.images.contains(image));
    images
}

/// `tried` ends at the first source that serves the image, if one does.
pub fn judge(scope: &Scope, seen: Seen, image: &str, tried: &[(Source, Answer)]) -> Option<Finding> {
    let failed = || tried.iter().filter(|(source, answer)| !source.serves(answer));
    let describe = |(source, answer): &(Source, Answer)| source.describe(answer);
    let reasons = failed().map(describe).collect::<Vec<_>>().join("; ");
    let nothing = || format!("nothing can be pulled from {}: {reasons}", ImageName::parse(image).registry);
    let some_lack_it = failed().any(|(source, answer)| source.lacks_image(answer));
    let finding = if failed().count() < tried.len() {
        let dead = failed().find(|(source, answer)| !source.lacks_image(answer))?;
        Finding::warning(
            "mirror-unreachable",
            format!("pulls will wait for a mirror and then go elsewhere: {}", describe(dead)),
        )
        .fix("mend that mirror, or take it out of containerd_registries_mirrors")
    } else if tried.is_empty() {
        return None;
    } else if let Some((source, _)) = failed().find(|(_, answer)| *answer == Answer::LoginRefused) {
        let finding = Finding::error("registry-login-refused", nothing())
            .fix(format!("give the right login for {} in containerd_registry_auth", source.authority));
        let settings = ["containerd_registry_auth", "containerd_registries_mirrors"];
        return Some(scope.blame(finding.host(seen.name()), &settings));
    } else if failed().any(|(_, answer)| matches!(answer, Answer::Untrusted(_))) {
        Finding::error("registry-untrusted", nothing())
            .fix("put the registry's CA on the node, and name that file as the mirror's `ca`")
    } else if some_lack_it {
        Finding::error("image-unavailable", format!("{image} cannot be pulled: {reasons}"))
            .fix("copy the image to the mirror, or correct its version")
    } else {
        Finding::error("registry-unreachable", nothing())
            .fix("let the node reach it, set https_proxy, or name a mirror in containerd_registries_mirrors")
    };
    Some(scope.blame(
        finding.host(seen.name()),
        &["containerd_registries_mirrors", "https_proxy", "kube_image_repo"],
    ))
}
