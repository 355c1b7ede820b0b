//! Helm releases, and the operator's own manifests. Helm runs on a control plane, and its releases are ordinary ones.

mod difference;
mod helm;
mod manifests;
mod stored;
mod template;
mod watch;

use std::sync::Arc;

pub use stored::{Installed, Owner, installed};
pub use template::{Renderer, images_in};

use super::{ADDONS, step};
use crate::artifacts::{self, ImageName, Stored};
use crate::engine::{Change, Done, Impact, Step};
use crate::finding::{Finding, Severity};
use crate::spec::{Component, Part, Release, setting};
use crate::steps::{Plan, Run};
use crate::text;

/// A release as the inventory has it, and as the cluster has it.
#[derive(Clone)]
pub struct Wanted {
    pub release: Release,
    owner: Owner,
    /// A join fetches none, as it changes no release.
    chart: Option<Stored>,
    installed: Option<Installed>,
    /// Why it would fail, as far as that shows beforehand.
    faults: Vec<Finding>,
}

/// The operator's own.
#[derive(Default)]
pub struct Own {
    releases: Vec<Result<Wanted, Finding>>,
    /// Those that we installed, and that the inventory no longer lists.
    unlisted: Vec<Installed>,
    manifests: Vec<manifests::Surveyed>,
}

pub async fn survey(run: &Run) -> Result<Own, Finding> {
    if !run.is_ours() || !run.scope.installs_addons {
        return Ok(Own::default());
    }
    let (mut unlisted, listed) = (installed(run).await?, &run.spec().helm.releases);
    let (releases, manifests) =
        tokio::join!(survey_each(run, listed.clone(), Owner::Operator, &unlisted), manifests::survey(run));
    unlisted.retain(|it| it.owner == Some(Owner::Operator) && !listed.iter().any(|release| it.is(release)));
    // An item that was refused, with that finding waived, is missing from the list.
    unlisted.retain(|_| !run.spec().refused.contains(setting::KEELWRIGHT_HELM_RELEASES));
    Ok(Own { releases, unlisted, manifests })
}

pub async fn survey_each(
    run: &Run,
    releases: Vec<Release>,
    owner: Owner,
    all: &[Installed],
) -> Vec<Result<Wanted, Finding>> {
    let (mut surveyed, renderer) = (Vec::new(), Renderer::new(run.spec(), &run.cache));
    for release in releases {
        let installed = all.iter().find(|it| it.is(&release)).cloned();
        let wanted = Wanted { release, owner, chart: None, installed, faults: Vec::new() };
        surveyed.push(wanted.completed(run, &renderer).await);
    }
    surveyed
}

impl Wanted {
    async fn completed(mut self, run: &Run, renderer: &Renderer<'_>) -> Result<Self, Finding> {
        if let Some(installed) = &mut self.installed {
            installed.read_contents(run).await?;
        }
        if run.is_scale_out() {
            return Ok(self);
        }
        let chart = artifacts::chart::fetch(&run.cache, &run.spec().runtime, &self.release).await?;
        self.chart = Some(chart.clone());
        if self.change().is_some() {
            match renderer.images(&self.release, &chart).await {
                Ok(images) => self.faults.extend(lacking_from_bundle(run, &self.release, images)),
                Err(template::Fault::Refused(finding)) => self.faults.push(*finding),
                // Helm on the control plane then says what is wrong with it.
                Err(template::Fault::CannotRun(_)) => {}
            }
        }
        Ok(self)
    }

    pub fn running_version(&self) -> Option<&str> {
        self.installed.as_ref().map(|installed| installed.version.as_str())
    }

    fn change(&self) -> Option<Change> {
        difference::change(&self.release, self.chart.as_ref(), self.installed.as_ref())
    }

    /// Adds `step`, with the work that is due. True if there is any. `waits` is for its pods to be Ready.
    pub fn plan(&self, run: &Arc<Run>, step: Step, waits: bool, plan: &mut Plan) -> bool {
        let Some(change) = self.change() else {
            plan.add(step);
            return false;
        };
        plan.findings.extend(self.faults.iter().cloned());
        need_helm(run, plan);
        let (shared, wanted) = (run.clone(), self.clone());
        let step = step.changes([change]).run(move |progress| async move {
            helm::install(&shared, &progress, &wanted, waits).await?;
            Ok(Done::Changed(format!("{} is deployed", wanted.release)))
        });
        plan.add_for_member(run, step);
        true
    }
}

fn lacking_from_bundle(run: &Run, release: &Release, images: Vec<String>) -> Option<Finding> {
    let (bundle, arch) = (run.image_bundle()?, run.layout().node(&run.first)?.arch);
    let lacking: Vec<String> =
        images.into_iter().filter(|name| bundle.image(&ImageName::parse(name), arch).is_none()).collect();
    (!lacking.is_empty()).then(|| release.blame(bundle.lacks(&text::list(lacking))))
}

fn need_helm(run: &Run, plan: &mut Plan) {
    if let Some(node) = run.layout().node(&run.first).filter(|_| !run.is_scale_out()) {
        plan.download(&run.first, &artifacts::component(run.spec(), Component::Helm, node.arch, false));
    }
}

/// They go one after another, in the inventory's order, once the cluster and its own add-ons work.
pub fn plan(run: &Arc<Run>, own: &Own, plan: &mut Plan) {
    let mut last: Option<String> = None;
    let mut next = |name: String| {
        let step = Step::new(&run.first, ADDONS, &name);
        match last.replace(name) {
            Some(earlier) => step.needs(&earlier),
            None => first_of_own(run, step),
        }
    };
    // First, as a release that was renamed would clash with its old self.
    for installed in &own.unlisted {
        need_helm(run, plan);
        let name = format!("release {}/{}", installed.namespace, installed.name);
        let change = Change::new(format!("uninstall {name}, which the inventory no longer lists"))
            .impact(Impact::Cleanup);
        let (shared, installed) = (run.clone(), installed.clone());
        let step = next(format!("release/{}/{}", installed.namespace, installed.name)).changes([change]);
        let step = step.run(|progress| async move {
            helm::uninstall(&shared, &progress, &installed.name, &installed.namespace).await?;
            Ok(Done::Changed(format!("uninstalled {name}")))
        });
        plan.add_for_member(run, step);
    }
    let (early, late): (Vec<_>, Vec<_>) = own.manifests.iter().partition(|it| it.manifest.before_releases);
    early.into_iter().for_each(|file| file.plan(run, next(file.step_name()), plan));
    for wanted in &own.releases {
        match wanted {
            Ok(wanted) => {
                let Release { namespace, name, .. } = &wanted.release;
                wanted.plan(run, next(format!("release/{namespace}/{name}")), true, plan);
            }
            Err(finding) if run.is_scale_out() => {
                plan.findings.push(Finding { severity: Severity::Warning, ..finding.clone() })
            }
            Err(finding) => plan.findings.push(finding.clone()),
        }
    }
    late.into_iter().for_each(|file| file.plan(run, next(file.step_name()), plan));
}

fn first_of_own(run: &Run, step: Step) -> Step {
    let step = super::addons::after_a_working_cluster(run, step);
    let addons = Part::ALL
        .into_iter()
        .flat_map(|part| [super::addons::step_name(part).to_owned(), format!("{}-test", part.name())]);
    addons.fold(step.after_all(step::SERVICE_LB_POD), |step, addon| step.needs(&addon))
}
