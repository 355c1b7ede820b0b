//! The steps that install one add-on, or bring it in line with the inventory.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::standing::Standing;
use super::watch::{Expected, Watch};
use crate::artifacts::{self, Cache, Manifest};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::Finding;
use crate::phases::{ADDONS, step};
use crate::render::addons::{self, Addon, DIGEST_ANNOTATION, Key, Objects, Part};
use crate::spec::Spec;
use crate::steps::wait;
use crate::steps::{Plan, Run};
use crate::{kube, text};

/// An add-on as the spec has it, and as the cluster has it.
pub struct Surveyed {
    part: Part,
    addon: Addon,
    standing: Standing,
    /// Every pod that should run on the members does.
    healthy: bool,
}

/// What `verify` needs in order to tell whether this very add-on has passed before.
#[derive(Clone)]
pub struct Unverified {
    pub deployment: Key,
    pub digest: String,
}

/// Upstream's manifest, fitted to the spec. `None` if we install none for that part.
pub async fn load(spec: &Spec, part: Part, cache: &Cache) -> Result<Option<Addon>, Finding> {
    let artifact = match part {
        Part::PodNetwork => Manifest::of_pod_network(spec),
        Part::ServiceLb => Manifest::of_service_lb(spec),
    };
    let Some(artifact) = artifact else { return Ok(None) };
    let unusable = |why: String| {
        Finding::error("addon-unsupported", format!("{} cannot be used: {why}", artifact.name))
            .fix("choose other settings for it, or set kube_network_plugin to cni and install it yourself")
    };
    let upstream =
        cache.fetch(&artifact, |_, _| {}).await?.text().map_err(|error| unusable(error.to_string()))?;
    addons::render(spec, part, &upstream).map_err(|error| unusable(error.to_string()))
}

pub async fn survey(watch: &Watch, part: Part) -> Result<Option<Surveyed>, Finding> {
    let (run, began) = (&watch.run, Instant::now());
    let Some(addon) = load(run.spec(), part, &run.cache).await? else { return Ok(None) };
    if run.survey.live().is_none() {
        return Ok(Some(Surveyed { part, addon, standing: Standing::default(), healthy: false }));
    }
    let unseen = |why: String| {
        Finding::error("api-unavailable", format!("the state of {} cannot be read: {why}", addon.name))
            .fix("run `keelwright check`, which says why the API is down")
    };
    let (standing, pods) = tokio::join!(Standing::read(&run.kube, part, &addon), watch.pods(began));
    let (standing, pods) = (standing.map_err(|e| unseen(e.to_string()))?, pods.map_err(|e| unseen(e.cause))?);
    let healthy = Expected::of(&addon.objects, &awake_nodes(run)).iter().all(|each| each.is_met(&pods));
    Ok(Some(Surveyed { part, addon, standing, healthy }))
}

/// The nodes whose pods the add-on's own step waits for. One that is down could hold it up for ever,
/// and one that is joining has a step of its own.
fn awake_nodes(run: &Run) -> Vec<String> {
    let Some(live) = run.survey.live() else {
        return run.layout().node(&run.first).map(|node| node.name.clone()).into_iter().collect();
    };
    let joins = |node: &kube::Node| run.new_nodes().any(|target| target.node.name == node.name());
    let reports =
        |node: &kube::Node| node.status.conditions.iter().any(|c| c.kind == "Ready" && c.status != "Unknown");
    live.nodes
        .iter()
        .filter(|node| reports(node) && !joins(node))
        .map(|node| node.name().to_owned())
        .collect()
}

impl Surveyed {
    fn step_names(&self) -> (&'static str, &'static str) {
        match self.part {
            Part::PodNetwork => (step::POD_NETWORK, step::NETWORK_POD),
            Part::ServiceLb => (step::SERVICE_LB, step::SERVICE_LB_POD),
        }
    }

    fn is_left_alone(&self, run: &Run) -> bool {
        run.is_scale_out() && (self.standing.is_installed() || self.part == Part::ServiceLb)
    }

    /// None where a join leaves the cluster with another add-on than the inventory describes.
    pub fn images(&self, run: &Run, kind: &str) -> Vec<String> {
        let workloads = self.addon.objects.0.iter().filter(|object| object["kind"] == kind);
        let workloads = Objects(workloads.cloned().collect());
        let will_run = !self.is_left_alone(run) || self.standing.outdated(&workloads).is_empty();
        if will_run { workloads.images() } else { Vec::new() }
    }

    pub fn unverified(&self, run: &Run) -> Option<Unverified> {
        let objects = || self.addon.objects.0.iter().chain(&self.addon.configuration.0);
        let digests: String =
            objects().map(|each| each["metadata"]["annotations"][DIGEST_ANNOTATION].to_string()).collect();
        let kube_vip = crate::render::kube_vip::image(run.spec());
        let digest = artifacts::sha256_hex((digests + &kube_vip).as_bytes());
        let deployment = objects().map(Key::of).find(|key| key.kind == "Deployment")?;
        let due = !self.standing.is_verified(&digest) || !self.healthy || run.scope.verify_all;
        (due && !self.is_left_alone(run)).then_some(Unverified { deployment, digest })
    }

    pub fn plan(&self, watch: &Arc<Watch>, plan: &mut Plan) {
        let run = &watch.run;
        let (name, node_step) = self.step_names();
        if self.standing.is_installed() || !self.is_left_alone(run) {
            self.plan_new_nodes(watch, name, node_step, plan);
        }
        let work = Work {
            objects: self.standing.outdated(&self.addon.objects),
            configuration: self.standing.outdated(&self.addon.configuration),
            surplus: self.standing.surplus(&self.addon),
            expected: Expected::of(&self.addon.objects, &awake_nodes(run)),
            name: self.addon.name.clone(),
        };
        let mut step = Step::new(&run.first, ADDONS, name).changes(work.changes(&self.standing));
        if self.is_left_alone(run) {
            return plan.add_for_member(run, step);
        }
        if step.changes.is_empty() && self.healthy {
            return plan.add(step);
        }
        step = step.needs(step::INIT).needs(step::HAND_OVER).needs_all(step::RECONFIGURE);
        step = run.our_members().fold(step, |step, member| step.needs_on(member.name, step::IMAGES));
        if self.part == Part::ServiceLb {
            // Its pods need a network, and that step knows when the operator has yet to bring one.
            step = step.needs(step::NODE_READY).needs(step::POD_NETWORK);
        }
        let watch = watch.clone();
        plan.add(step.run(|progress| async move { work.carry_out(&watch, &progress).await }));
    }

    fn plan_new_nodes(&self, watch: &Arc<Watch>, after: &'static str, name: &'static str, plan: &mut Plan) {
        let run = &watch.run;
        for target in run.new_nodes().filter(|target| target.name != run.first) {
            let mut expected = Expected::of(&self.addon.objects, std::slice::from_ref(&target.node.name));
            expected.retain(|each| each.node.is_some());
            if expected.is_empty() {
                continue;
            }
            if self.is_left_alone(run) {
                expected.iter_mut().for_each(|each| each.digest = None);
            }
            let step = Step::new(target.name, ADDONS, name).needs(step::JOIN).needs_on(&run.first, after);
            let (watch, addon) = (watch.clone(), self.addon.name.clone());
            plan.add(step.run(|progress| async move {
                watch.until_running(&expected, &progress).await?;
                Ok(Done::Already(format!("{addon} runs here")))
            }));
        }
    }
}

#[derive(Clone)]
struct Work {
    name: String,
    objects: Vec<Value>,
    configuration: Vec<Value>,
    surplus: Vec<Key>,
    expected: Vec<Expected>,
}

impl Work {
    fn changes(&self, standing: &Standing) -> Vec<Change> {
        if !standing.is_installed() {
            return vec![Change::new(format!("install {}", self.name))];
        }
        let applied =
            self.objects.iter().chain(&self.configuration).map(Key::of).map(|key| match standing.has(&key) {
                false => Change::new(format!("create {key}")),
                true if key.is_workload() => {
                    Change::new(format!("update {key}, restarting its pods")).impact(Impact::Restart)
                }
                true => Change::new(format!("update {key}")),
            });
        applied
            .chain(
                self.surplus.iter().map(|key| Change::new(format!("delete {key}")).impact(Impact::Cleanup)),
            )
            .collect()
    }

    async fn carry_out(&self, watch: &Watch, progress: &Progress) -> Result<Done, Failure> {
        let kube = &watch.run.kube;
        let replaced =
            if watch.run.survey.live().is_some() { watch.replace_stuck(&self.expected).await? } else { 0 };
        if !self.objects.is_empty() {
            progress.doing(format!("applying {}", text::count(self.objects.len(), "object")));
            kube.apply(&self.objects).await?;
        }
        watch.until_running(&self.expected, progress).await?;
        if !self.configuration.is_empty() || !self.surplus.is_empty() {
            self.configure(&watch.run, progress).await?;
        }
        Ok(match self.objects.len() + self.configuration.len() + self.surplus.len() + replaced {
            0 => Done::Already(format!("{} runs", self.name)),
            _ => Done::Changed(format!("{} runs", self.name)),
        })
    }

    /// The add-on's webhook refuses everything until its Service reaches it, a moment after its pod is ready.
    async fn configure(&self, run: &Run, progress: &Progress) -> Result<(), Failure> {
        let attempt = async || {
            // First, as a pool that was renamed would overlap its old self.
            for Key { kind, namespace, name } in &self.surplus {
                let kind = if kind == "Secret" { kind.clone() } else { format!("{kind}.metallb.io") };
                run.kube
                    .kubectl(&["delete", "--ignore-not-found", "-n", namespace, &format!("{kind}/{name}")])
                    .await?;
            }
            if !self.configuration.is_empty() {
                run.kube.apply(&self.configuration).await?;
            }
            Ok(())
        };
        wait::past_webhooks(run, progress, 120, attempt).await
    }
}
