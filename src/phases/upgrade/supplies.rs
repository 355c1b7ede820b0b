//! Brings every host its binaries and images before the first change. The binaries wait beside those in use.

use futures::future::join_all;
use indexmap::IndexSet;

use super::Planner;
use crate::artifacts::bundle::ImageEntry;
use crate::artifacts::{self, Artifact, ImageName};
use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::PREPARE;
use crate::phases::prepare::binaries::{self, Install};
use crate::phases::prepare::{images, import};
use crate::spec::Component;
use crate::ssh::Script;
use crate::steps::delivery::Port;
use crate::steps::rollout::StagedBinaries;
use crate::steps::{Run, Target};
use crate::text;

pub const STEP: &str = "supplies";
/// On the file system of the binaries in use, so that a hard link replaces one.
const STAGED: &str = "/usr/local/lib/keelwright/staged";

/// A download that a host will need.
#[derive(Clone)]
pub struct Supply {
    artifact: Artifact,
    component: Component,
}

impl Supply {
    fn directory(&self) -> String {
        format!("{STAGED}/{}", self.artifact.id.replace('/', "-"))
    }
}

impl Planner<'_> {
    /// Has the release that the run's spec names brought to the host.
    pub(super) fn stage(&mut self, run: &Run, target: &Target, component: Component) -> StagedBinaries {
        let is_static = binaries::takes_static_containerd(run, target);
        let supply = Supply {
            artifact: artifacts::component(run.spec(), component, target.node.arch, is_static),
            component,
        };
        let staged = StagedBinaries { from: supply.directory(), to: Install::of(component).directory() };
        self.plan.download(target.name, &supply.artifact);
        let supplies = self.supplies.entry(target.name.to_owned()).or_default();
        if supplies.iter().all(|known| known.artifact.id != supply.artifact.id) {
            supplies.push(supply);
        }
        staged
    }

    /// kube-proxy and the add-ons change on every node, so their images go also to those that `--limit` leaves out.
    pub(super) fn supply_hosts(&mut self) {
        let origin = self.origin;
        for target in origin.reachable().filter(|target| origin.survey.belongs(target.host)) {
            let supplies = self.supplies.remove(target.name).unwrap_or_default();
            let absent = self.absent_images(&target);
            let mut step = Step::new(target.name, PREPARE, STEP);
            step = supplies
                .iter()
                .fold(step, |step, supply| step.change(format!("bring {}", supply.artifact.name)));
            if !absent.is_empty() {
                step = step.change(format!("bring {}", text::count(absent.len(), "image")));
            }
            let bundled =
                origin.image_bundle().map(|bundle| import::entries(bundle, &target, &absent, &mut self.plan));
            if !step.changes.is_empty() {
                let run = origin.clone();
                step = step
                    .run(|progress| async move { bring(&run, &progress, &supplies, &absent, bundled).await });
            }
            self.plan.add(step);
        }
    }

    fn absent_images(&self, target: &Target) -> Vec<ImageName> {
        let of_legs = self.course.legs.iter().flat_map(|leg| leg.images(target.node.roles.control_plane));
        // Without a bundle, kubelet pulls these when they are needed.
        let of_charts = self.origin.image_bundle().and_then(|bundle| bundle.index.chart_images.as_ref());
        let started_later = of_charts.into_iter().flatten().map(|image| ImageName::parse(image));
        let all: IndexSet<ImageName> =
            of_legs.chain(self.course.addons.images()).chain(started_later).collect();
        all.into_iter()
            .filter(|image| target.host.is_node() && !target.facts.images.contains(&image.to_string()))
            .collect()
    }
}

async fn bring(
    run: &Run,
    progress: &Progress,
    supplies: &[Supply],
    images: &[ImageName],
    bundled: Option<Vec<ImageEntry>>,
) -> Result<Done, Failure> {
    let target = run.target(&progress.id.host)?;
    for supply in supplies {
        let download = (&supply.artifact, supply.component);
        binaries::stage(run, &target, progress, download, &supply.directory()).await?;
    }
    match run.image_bundle().zip(bundled) {
        _ if images.is_empty() => {}
        Some((bundle, entries)) => {
            import::import(run, &target, progress, (bundle, &entries), Port::Spare).await?
        }
        None => images::pull_ahead(run, &target, progress, images).await?,
    }
    Ok(Done::Changed("has its binaries and images".to_owned()))
}

/// Whatever stays is removed after the next upgrade.
pub async fn discard_staged(run: &Run) {
    let targets: Vec<Target> = run.targets().collect();
    join_all(targets.iter().map(|target| target.link.run(Script::command(["rm", "-rf", STAGED])))).await;
}
