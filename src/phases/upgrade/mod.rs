//! Takes a cluster through the legs of its route. In each: every API server, then kube-proxy and CoreDNS, then the
//! kubelets. Each leg is planned from what the earlier ones will have left.

mod addons;
mod cluster;
mod control_plane;
mod node;
pub mod route;
mod supplies;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use addons::AddonPass;
pub use cluster::SystemImages;
use route::Leg;
use semver::Version;
pub use supplies::discard_staged;

use super::{ADDONS, ETCD, PREFLIGHT, PREPARE, VERIFY, verify};
use crate::engine::{Change, Done, Impact, Step};
use crate::facts::Survey;
use crate::facts::health::Examination;
use crate::finding::Finding;
use crate::phases::prepare::runtime;
use crate::render::{File, containerd};
use crate::steps::maintenance::Pace;
use crate::steps::rollout::{HostChange, Rollout};
use crate::steps::{Plan, Run, Scope, Target, etcd};

const CONTROL_PLANE: &str = "control-plane";
const NODES: &str = "nodes";
pub const ORDER: [&str; 7] = [PREFLIGHT, PREPARE, ETCD, CONTROL_PLANE, NODES, ADDONS, VERIFY];

/// What planning needs beyond the survey.
pub struct Course {
    pub legs: Vec<Leg>,
    pub addons: AddonPass,
    pub system_images: SystemImages,
    pub exam: Examination,
}

struct Planner<'a> {
    /// Its survey has the releases that run now.
    origin: &'a Arc<Run>,
    course: &'a Course,
    pace: Pace,
    /// As the steps so far will leave the hosts' files.
    survey: Survey,
    rollout: Rollout,
    plan: Plan,
    supplies: BTreeMap<String, Vec<supplies::Supply>>,
    /// The hosts that are drained at least once, in batches.
    drained: Vec<Vec<String>>,
    /// That of the last leg of etcd's own.
    etcd_release: Option<Version>,
}

/// Also gives the hosts that it drains, batch by batch.
pub fn plan(run: &Arc<Run>, course: &Course, pace: Pace) -> (Plan, Vec<Vec<String>>) {
    let mut planner = Planner {
        origin: run,
        course,
        pace,
        survey: run.survey.clone(),
        rollout: Rollout::one_at_a_time(),
        plan: Plan::default(),
        supplies: BTreeMap::new(),
        drained: Vec::new(),
        etcd_release: None,
    };
    planner.begin_with_snapshot();
    let mut unverified = Vec::new();
    for (index, leg) in course.legs.iter().enumerate() {
        if course.addons.before_leg == Some(index) {
            unverified = planner.addons();
        }
        let is_last = index + 1 == course.legs.len();
        planner.survey.spec = leg.spec.clone();
        planner.control_planes(leg, is_last);
        if leg.etcd_only.is_none() {
            planner.cluster(leg);
            planner.nodes(leg, is_last);
        }
    }
    if course.addons.before_leg.is_none() {
        unverified = planner.addons();
    }
    planner.kube_vip();
    planner.finish(unverified)
}

impl Planner<'_> {
    /// The run from which the next steps are planned.
    fn run(&self) -> Arc<Run> {
        self.origin.continued(self.survey.clone(), self.origin.scope.clone())
    }

    /// A change that was cut short goes first, then a host that is ailing, as fixing it costs no availability.
    fn in_order<'r>(&self, targets: impl Iterator<Item = Target<'r>>) -> Vec<Target<'r>> {
        let mut targets: Vec<Target> = targets.collect();
        targets.sort_by_cached_key(|target| {
            let is_cordoned = self.survey.node_of(target.name).is_some_and(|node| node.is_cordoned_by_us());
            let is_untouched = target.facts.unfinished_changes.is_empty() && !is_cordoned;
            (is_untouched, target.facts.kube.api_ready, self.course.exam.seniority(target.name))
        });
        targets
    }

    /// The lines of a plan for the files of a change, which later legs then take as made.
    fn record(&mut self, target: &Target, change: &HostChange) -> Vec<Change> {
        let mut changes = change.files.changes(target.facts);
        for (file, shown) in change.files.write.iter().zip(&mut changes) {
            if target.facts.is_edited(&file.path) || self.has_added_lines(target, &file.path) {
                shown.summary = format!("discard the edits in {}", file.path);
                (shown.impact, shown.overwrites_edit) = (Impact::Cleanup, true);
                self.plan.findings.push(edited(&file.path).host(target.name));
            }
        }
        if change.kind.unfinished(target.facts).is_some() {
            changes.insert(0, Change::new("finish the change that an earlier run began"));
        }
        if let Some(facts) = self.survey.facts.get_mut(target.name) {
            change.assume_made(facts);
            facts.static_pods.retain(|name, _| !change.tasks.contains(name));
        }
        changes
    }

    /// The change that makes the driver ask.
    fn discarded_edits(&mut self, what: &str, host: &str, lost: Vec<String>) -> Change {
        let diff = Some(lost.iter().map(|line| format!("-{line}\n")).collect());
        self.plan.findings.push(edited(what).evidence(lost).host(host));
        Change {
            diff,
            overwrites_edit: true,
            ..Change::new(format!("discard the edits in {what}")).impact(Impact::Cleanup)
        }
    }

    /// An earlier release did not record what it wrote. This is the file that other tools edit, as for a GPU.
    fn has_added_lines(&self, target: &Target, path: &str) -> bool {
        let Some(target) = self.origin.target(target.name).ok().filter(|_| path == containerd::CONFIG) else {
            return false;
        };
        let text = target.facts.texts.get(path).filter(|_| !target.facts.placed.contains_key(path));
        let is_unchanged = self.survey.facts.get(target.name).is_some_and(|now| now.texts.get(path) == text);
        let ours =
            runtime::member_files(self.origin.spec(), &target).into_iter().find(|file| file.path == path);
        let has_more = |(text, ours): (&String, File)| {
            text.lines().any(|line| ours.content.lines().all(|it| it != line))
        };
        is_unchanged && text.zip(ours).is_some_and(has_more)
    }

    /// Every later step waits for it, and it for every host's binaries and images.
    fn begin_with_snapshot(&mut self) {
        let run = self.origin.clone();
        let step = Step::new(&run.first, ETCD, "snapshot").change("save a snapshot of etcd");
        let step = step.needs_all(supplies::STEP).run(|progress| async move {
            Ok(Done::Changed(format!("saved {}", etcd::snapshot_once(&run, &progress).await?)))
        });
        self.plan.add(self.rollout.next(step));
    }

    fn finish(mut self, unverified: Vec<super::addons::Unverified>) -> (Plan, Vec<Vec<String>>) {
        if self.plan.graph.changes().count() == 1 {
            // Only the snapshot, which nothing then calls for.
            self.plan.graph.steps[0] = Step::new(&self.origin.first, ETCD, "snapshot");
        } else {
            self.supply_hosts();
        }
        let run = self
            .origin
            .continued(self.survey.clone(), Scope { verify_all: true, ..self.origin.scope.clone() });
        let mut tests = Plan::default();
        verify::plan(&run, &mut tests);
        verify::addons::plan(&run, &mut tests, unverified);
        self.rollout.together(tests, &mut self.plan);
        (self.plan, self.drained)
    }
}

pub fn restarts_control_plane(step: &Step) -> bool {
    step.has_work() && ["control-plane-", "etcd-"].iter().any(|start| step.id.step.starts_with(start))
}

fn edited(path: &str) -> Finding {
    Finding::warning("file-edited", format!("{path} was edited by hand, and the upgrade writes it anew"))
        .fix("move the edit into the inventory; --overwrite-edits then goes ahead")
}
