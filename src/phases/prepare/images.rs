//! Pulls a node's images ahead of kubeadm, all at once.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::phases::run::Target;
use crate::phases::{PREPARE, Run, step};
use crate::render::{File, containerd, kube_vip, kubeadm};
use crate::ssh::script;

pub fn bare_step(target: &Target) -> Step {
    Step::new(target.name, PREPARE, step::IMAGES).needs(step::RUNTIME)
}

pub fn step(run: &Arc<Run>, target: &Target) -> Step {
    let step = bare_step(target);
    let spec = run.spec();
    let role = if target.node.roles.control_plane { "control-plane" } else { "worker" };
    let has = |name: &str| {
        target.facts.images.contains(&format!("{}/{name}:v{}", spec.supply.kube_image_repo, spec.version))
    };
    let pulled = target.facts.images.contains(&containerd::sandbox_image(spec))
        && (has("kube-proxy") || !spec.kube_proxy.enabled)
        && (has("kube-apiserver") || !target.node.roles.control_plane);
    // kubeadm fetches whatever an interrupted pull left out.
    // A peer's settings may hold mirrors and logins that only kubelet's own pulls use.
    if pulled || !run.is_ours() {
        return step;
    }
    let run = run.clone();
    step.change(format!("pull the {role} images")).run(move |progress| async move {
        let (spec, target) = (run.spec(), run.target(&progress.id.host)?);
        let config = match run.survey.live() {
            Some(live) => File::yaml("", &[&live.config]),
            None => kubeadm::cluster_file(spec, run.layout()),
        };
        let proxy = containerd::proxy_variables(spec, target.node)
            .into_iter()
            .map(|(name, value)| format!("{name}={value}"));
        // Only containerd's CRI knows the registry logins, and only kubeadm speaks to it for us.
        let tool = if spec.runtime.logins.is_empty() { "ctr" } else { "kubeadm" };
        let script = script!("images.sh").args([
            role,
            tool,
            &containerd::sandbox_image(spec),
            &spec.supply.verify_image,
        ]);
        let holds_vip = target.node.roles.control_plane && run.is_ours() && kube_vip::is_wanted(spec);
        let script = script.args(holds_vip.then(|| kube_vip::image(spec)));
        progress.doing("pulling images");
        target.act(&progress, script.args(proxy).stdin(config.content).deadline(1800)).await?;
        Ok(Done::Changed("pulled the images".to_owned()))
    })
}
