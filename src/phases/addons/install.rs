//! The steps that install one add-on, or bring it in line with the inventory.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::standing::Standing;
use super::watch::{Expected, Watch};
use crate::addons::{self, Addon, Check, DIGEST_ANNOTATION, Key, Objects, Rendered, Source};
use crate::artifacts::{self, Cache};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::finding::Finding;
use crate::phases::{ADDONS, step};
use crate::spec::{Part, Spec};
use crate::steps::wait;
use crate::steps::{Plan, Run};
use crate::{kube, text};

/// An add-on as the spec has it, and as the cluster has it.
pub struct Surveyed {
    part: Part,
    addon: Rendered,
    checks: Vec<Check>,
    standing: Standing,
    /// Every pod that should run on the members does.
    healthy: bool,
}

/// An add-on that has yet to pass its test as it now is.
#[derive(Clone)]
pub struct Unverified {
    pub part: Part,
    pub name: String,
    pub checks: Vec<Check>,
    /// The object on which `verify` notes `digest`, once the test has passed.
    pub mark: Key,
    pub digest: String,
}

/// Upstream's manifest, fitted to the spec. A chart gives no objects.
pub async fn load(spec: &Spec, addon: &dyn Addon, cache: &Cache) -> Result<Rendered, Finding> {
    let unusable = |why: String| {
        let fix = match addon.part() {
            Part::PodNetwork => "set kube_network_plugin to cni".to_owned(),
            part => format!("add `{}` to keelwright_unmanaged_addons", part.name()),
        };
        Finding::error("addon-unsupported", format!("{} cannot be used: {why}", addon.title()))
            .fix(format!("choose other settings for it, or {fix} and install it yourself"))
    };
    let upstream = match addon.source(spec) {
        Source::Manifest(artifact) => {
            cache.fetch(&artifact, |_, _| {}).await?.text().map_err(|error| unusable(error.to_string()))?
        }
        Source::Generated | Source::Chart(_) => String::new(),
    };
    addons::render(spec, addon, &upstream).map_err(|error| unusable(error.to_string()))
}

pub fn step_name(part: Part) -> &'static str {
    if part == Part::ServiceLb { step::SERVICE_LB } else { part.name() }
}

/// Makes the add-on's step wait for what its pods need.
pub fn after_its_ground(run: &Run, part: Part, step: Step) -> Step {
    match part {
        // kubelets are told of the cache once it runs.
        Part::NodeLocalDns | Part::GatewayApi => after_the_api(run, step),
        // Cilium looks for those CRDs as it starts.
        Part::PodNetwork => {
            after_the_api(run, step).needs_all(step::RECONFIGURE).needs(Part::GatewayApi.name())
        }
        // Its pods need a network, and that step knows when the operator has yet to bring one.
        Part::ServiceLb => after_the_api(run, step)
            .needs_all(step::RECONFIGURE)
            .needs(step::NODE_READY)
            .needs(step::POD_NETWORK),
        Part::MetricsServer | Part::CertManager | Part::LocalPath => after_a_working_cluster(run, step),
    }
}

fn after_the_api(run: &Run, step: Step) -> Step {
    let step = step.needs(step::INIT).needs(step::HAND_OVER).needs(step::PLACEMENT);
    run.our_members().fold(step, |step, member| step.needs_on(member.name, step::IMAGES))
}

/// A worker that fails its test holds nothing up.
pub fn after_a_working_cluster(run: &Run, step: Step) -> Step {
    let step = after_the_api(run, step).needs_all(step::RECONFIGURE);
    step.needs(step::NODE_READY).needs(step::NETWORK).after_all(step::NETWORK)
}

pub async fn survey(watch: &Watch, described: &dyn Addon) -> Result<Surveyed, Finding> {
    let (run, began) = (&watch.run, Instant::now());
    let (part, checks) = (described.part(), described.test(run.spec()));
    let addon = load(run.spec(), described, &run.cache).await?;
    if run.survey.live().is_none() {
        return Ok(Surveyed { part, addon, checks, standing: Standing::default(), healthy: false });
    }
    let unseen = |why: String| {
        Finding::error("api-unavailable", format!("the state of {} cannot be read: {why}", addon.name))
            .fix("run `keelwright check`, which says why the API is down")
    };
    let (standing, pods) = tokio::join!(Standing::read(&run.kube, part, &addon), watch.pods(began));
    let (standing, pods) = (standing.map_err(|e| unseen(e.to_string()))?, pods.map_err(|e| unseen(e.cause))?);
    let healthy = Expected::of(&addon.objects, &awake_nodes(run)).iter().all(|each| each.is_met(&pods));
    Ok(Surveyed { part, addon, checks, standing, healthy })
}

/// The nodes whose pods the add-on's own step waits for. One that is down could hold it up for ever,
/// and one that is joining has a step of its own.
fn awake_nodes(run: &Run) -> Vec<String> {
    let Some(live) = run.survey.live() else {
        return run.layout().node(&run.first).map(|node| node.name.clone()).into_iter().collect();
    };
    let joining = Vec::from_iter(run.new_nodes().map(|target| target.node.name.as_str()));
    let joins = |node: &kube::Node| joining.contains(&node.name());
    let reports =
        |node: &kube::Node| node.status.conditions.iter().any(|c| c.kind == "Ready" && c.status != "Unknown");
    live.nodes
        .iter()
        .filter(|node| reports(node) && !joins(node))
        .map(|node| node.name().to_owned())
        .collect()
}

impl Surveyed {
    /// On a node that joins.
    fn node_step_name(&self) -> &'static str {
        match self.part {
            Part::PodNetwork => step::NETWORK_POD,
            Part::NodeLocalDns => step::NODE_LOCAL_DNS_POD,
            _ => step::SERVICE_LB_POD,
        }
    }

    fn is_left_alone(&self, run: &Run) -> bool {
        run.is_scale_out() && (self.standing.is_installed() || self.part != Part::PodNetwork)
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
        let announcer = (self.part == Part::ServiceLb).then(|| crate::render::kube_vip::image(run.spec()));
        let digest = artifacts::sha256_hex((digests + &announcer.unwrap_or_default()).as_bytes());
        let keys = || objects().map(Key::of);
        let mark = keys().find(|key| key.kind == "Deployment").or_else(|| keys().next())?;
        let due = !self.standing.is_verified(&digest) || !self.healthy || run.scope.verify_all;
        let (part, name, checks) = (self.part, self.addon.name.clone(), self.checks.clone());
        (due && !self.is_left_alone(run)).then_some(Unverified { part, name, checks, mark, digest })
    }

    pub fn plan(&self, watch: &Arc<Watch>, plan: &mut Plan) {
        let run = &watch.run;
        let (name, node_step) = (step_name(self.part), self.node_step_name());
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
        step = after_its_ground(run, self.part, step);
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
        if !standing.is_installed() && (!self.expected.is_empty() || standing.is_empty()) {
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
        // A class cannot be changed, and its volumes outlive it.
        for class in self.objects.iter().map(Key::of).filter(|key| key.kind == "StorageClass") {
            let ours = ["-l", addons::PART_LABEL, &format!("--field-selector=metadata.name={}", class.name)];
            kube.kubectl(&[&["delete", "storageclasses"], &ours[..]].concat()).await?;
        }
        if !self.objects.is_empty() {
            progress.doing(format!("applying {}", text::count(self.objects.len(), "object")));
            kube.apply(&self.objects).await?;
        }
        watch.until_running(&self.expected, progress).await?;
        if !self.configuration.is_empty() || !self.surplus.is_empty() {
            self.configure(&watch.run, progress).await?;
        }
        let state = if self.expected.is_empty() { "is installed" } else { "runs" };
        Ok(match self.objects.len() + self.configuration.len() + self.surplus.len() + replaced {
            0 => Done::Already(format!("{} {state}", self.name)),
            _ => Done::Changed(format!("{} {state}", self.name)),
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
