//! Pulls a node's images ahead of kubeadm and kubelet, all at once.

use std::sync::Arc;

use super::pull::{self, BY_KUBEADM};
use crate::artifacts::ImageName;
use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::addons::AddonImages;
use crate::phases::images::Images;
use crate::phases::{PREPARE, step};
use crate::render::{File, containerd, kube_vip, kubeadm};
use crate::spec::{EtcdMode, Spec};
use crate::ssh::{Script, script};
use crate::steps::{Plan, Run, Target, pulls, test_pod};

const KUBEADM_IMAGES: &str = include_str!("kubeadm_images.sh");

pub fn plan(run: &Arc<Run>, addons: &AddonImages, plan: &mut Plan) {
    let mut targets: Vec<Target> = run.new_nodes().collect();
    targets.sort_by_key(|target| super::urgency(run, target));
    for target in &targets {
        plan.add(step(run, target, addons));
    }
}

pub fn bare_step(target: &Target) -> Step {
    Step::new(target.name, PREPARE, step::IMAGES).needs(step::RUNTIME)
}

fn step(run: &Arc<Run>, target: &Target, addons: &AddonImages) -> Step {
    let mut images = beyond_kubeadms(run, target, addons);
    images.retain(|image| !target.facts.images.contains(image));
    // A peer's settings may hold mirrors and logins that only kubelet's own pulls use.
    if !run.is_ours() || (images.is_empty() && has_kubeadms(run.spec(), target)) {
        return bare_step(target);
    }
    let role = if target.node.roles.control_plane { "control-plane" } else { "worker" };
    let run = run.clone();
    bare_step(target)
        .change(format!("pull the {role} images"))
        .run(move |progress| async move { pull_all(&run, &progress, images).await })
}

fn beyond_kubeadms(run: &Run, target: &Target, addons: &AddonImages) -> Vec<String> {
    let spec = run.spec();
    let mut images = vec![containerd::sandbox_image(spec), spec.supply.verify_image.clone()];
    images.extend(
        (target.node.roles.control_plane && kube_vip::is_wanted(spec)).then(|| kube_vip::image(spec)),
    );
    images.extend(addons.daemon_sets.iter().cloned());
    // A new cluster's Deployments start on whichever node is Ready first.
    images.extend(addons.deployments.iter().filter(|_| !run.in_service()).cloned());
    let names = images.iter().map(|image| ImageName::parse(image));
    names.filter(|name| !needs_login(spec, name)).map(|name| name.to_string()).collect()
}

/// ctr takes a login only as an argument, for all to see. kubeadm and kubelet get it from containerd.
fn needs_login(spec: &Spec, image: &ImageName) -> bool {
    let origins = image.origins(&spec.runtime);
    origins.iter().any(|origin| origin.login(&spec.runtime).is_some())
}

/// A worker that joins a cluster in service needs only kube-proxy's image of kubeadm's, and that name is known.
pub fn need_kubeadm(run: &Run, target: &Target) -> bool {
    target.node.roles.control_plane || !run.in_service() || is_left_to_kubeadm(run.spec())
}

fn is_left_to_kubeadm(spec: &Spec) -> bool {
    needs_login(spec, &ImageName::parse(&containerd::sandbox_image(spec)))
}

fn has_kubeadms(spec: &Spec, target: &Target) -> bool {
    let has = |name: &str| {
        let start = format!("{}/{name}", spec.supply.kube_image_repo);
        target.facts.images.iter().any(|image| image.starts_with(&start))
    };
    let released = |name: &str| has(&format!("{name}:v{}", spec.version));
    let control_plane =
        ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].into_iter().all(released)
            && has("coredns/")
            && (has("etcd:") || spec.etcd.mode != EtcdMode::Stacked);
    has("pause:")
        && (released("kube-proxy") || !spec.kube_proxy.enabled)
        && (control_plane || !target.node.roles.control_plane)
}

async fn pull_all(run: &Run, progress: &Progress, mut images: Vec<String>) -> Result<Done, Failure> {
    let (spec, target) = (run.spec(), run.target(&progress.id.host)?);
    let config = match run.survey.live() {
        Some(live) => File::yaml("", &[&live.config]),
        None => kubeadm::cluster_file(spec, run.layout()),
    };
    let with_config = |script: Script| script.using(KUBEADM_IMAGES).stdin(config.content.clone());
    progress.doing("pulling images");
    if is_left_to_kubeadm(spec) {
        images.push(BY_KUBEADM.to_owned());
    } else if !need_kubeadm(run, &target) {
        images.extend(spec.kube_proxy.enabled.then(|| Images::released(spec, "kube-proxy")));
    } else {
        let listed = target.ask(with_config(Script::new("list-images", "kubeadm_images list"))).await?;
        let is_wanted = |image: &&str| {
            let on_workers = image.contains("/kube-proxy:") || image.contains("/coredns:");
            !image.contains("/pause:") && (target.node.roles.control_plane || on_workers)
        };
        images.extend(listed.lines().filter(is_wanted).map(str::to_owned));
    }
    pull::pull(&target, progress, with_config(pull_script(spec, &target)), images).await?;
    Ok(Done::Changed("pulled the images".to_owned()))
}

fn pull_script(spec: &Spec, target: &Target) -> Script {
    let proxy = containerd::proxy_variables(spec, target.node);
    script!("pull.sh").using(pulls::SHELL).args(proxy.iter().map(|(name, value)| format!("{name}={value}")))
}

/// Pulls on a member.
pub async fn pull_ahead(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    images: &[ImageName],
) -> Result<(), Failure> {
    let names = |with_login: bool| -> Vec<String> {
        images
            .iter()
            .filter(|name| needs_login(run.spec(), name) == with_login)
            .map(ToString::to_string)
            .collect()
    };
    if !names(false).is_empty() {
        pull::pull(target, progress, pull_script(run.spec(), target), names(false)).await?;
    }
    test_pod::pull(run, target, progress, &names(true)).await
}
