//! Gives nodes their images from a bundle, where they would otherwise pull them.

use std::sync::Arc;

use crate::artifacts::ImageName;
use crate::artifacts::bundle::{Bundle, ImageEntry};
use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::images::Images;
use crate::ssh::script;
use crate::steps::delivery::{Parcel, Port, deliver};
use crate::steps::{Plan, Run, Target};
use crate::text;

pub fn plan(run: &Arc<Run>, images: &Images, plan: &mut Plan) {
    let Some(bundle) = run.image_bundle() else { return };
    // A changed setting can call for a new image on a member, but a join changes nothing else.
    let mut targets: Vec<Target> =
        run.new_nodes().chain(run.our_members().filter(|_| !run.is_scale_out())).collect();
    targets.sort_by_key(|target| super::urgency(run, target));
    for target in targets {
        // In two archives, so that control planes and workers can pass the first to each other.
        let (common, mut own) = (images.for_node(false), images.for_node(target.node.roles.control_plane));
        own.retain(|name| !common.contains(name));
        let archives = [common, own].map(|mut absent| {
            absent.retain(|name| !target.facts.images.contains(&name.to_string()));
            entries(bundle, &target, &absent, plan)
        });
        plan.add(step(run, bundle, &target, archives));
    }
}

/// Those that the bundle lacks become a finding of the plan.
pub fn entries(bundle: &Bundle, target: &Target, images: &[ImageName], plan: &mut Plan) -> Vec<ImageEntry> {
    let arch = target.node.arch;
    let lacking: Vec<String> =
        images.iter().filter(|name| bundle.image(name, arch).is_none()).map(ToString::to_string).collect();
    if !lacking.is_empty() {
        let what = format!("{} ({})", text::list(&lacking), arch.name());
        plan.findings.push(bundle.lacks(&what).host(target.name));
    }
    images.iter().filter_map(|name| bundle.image(name, arch)).cloned().collect()
}

fn step(run: &Arc<Run>, bundle: &Arc<Bundle>, target: &Target, archives: [Vec<ImageEntry>; 2]) -> Step {
    let (step, count) = (super::images::bare_step(target), archives.iter().flatten().count());
    if count == 0 {
        return step;
    }
    let port = if run.newcomers.contains(target.name) { Port::Kubelets } else { Port::Spare };
    let (run, bundle, count) = (run.clone(), bundle.clone(), text::count(count, "image"));
    step.change(format!("import {count} from the bundle")).run(move |progress| async move {
        for images in archives.iter().filter(|images| !images.is_empty()) {
            import(&run, &run.target(&progress.id.host)?, &progress, (&bundle, images), port).await?;
        }
        Ok(Done::Changed(format!("imported {count}")))
    })
}

pub async fn import(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    (bundle, images): (&Bundle, &[ImageEntry]),
    port: Port,
) -> Result<(), Failure> {
    let archive = bundle.image_archive(images).map_err(|error| Failure::new(error.to_string()))?;
    let parcel = Parcel::of_pieces(run, text::count(images.len(), "image"), archive).await?;
    let platform = format!("linux/{}", target.node.arch.name());
    let script = script!("import.sh").arg(platform).args(images.iter().map(|image| &image.name));
    deliver(run, target, progress, (&parcel, port), script).await
}
