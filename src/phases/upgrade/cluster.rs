//! What follows the last API server: the cluster's configuration, kube-proxy and CoreDNS.
//!
//! Only the add-ons' images are changed, so whatever an operator has edited in them stays.

use serde::Deserialize;
use serde_json::Value;

use super::route::Leg;
use super::{CONTROL_PLANE, Planner};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::facts::health::Objects;
use crate::facts::health::objects::replicas;
use crate::facts::{image_version, split_image};
use crate::finding::Finding;
use crate::kube::{COREDNS, Pod, items};
use crate::phases::images::Images;
use crate::render::kubeadm;
use crate::ssh::{JobKind, script};
use crate::steps::files::Delta;
use crate::steps::wait::{self, Poll};
use crate::steps::{self, Run, pods};

#[derive(Clone, Copy)]
struct Workload {
    kind: &'static str,
    /// Also that of its container, and of its image.
    name: &'static str,
    selector: &'static str,
}

const KUBE_PROXY: Workload =
    Workload { kind: "DaemonSet", name: "kube-proxy", selector: "k8s-app=kube-proxy" };
const DNS: Workload = Workload { kind: "Deployment", name: "coredns", selector: COREDNS.1 };

/// Those that kube-proxy and CoreDNS run, where the cluster has them.
#[derive(Clone, Debug, Default)]
pub struct SystemImages {
    pub kube_proxy: Option<String>,
    pub coredns: Option<String>,
}

impl SystemImages {
    pub fn of(objects: &Objects) -> Self {
        let image = |workload: Workload| {
            workload.image_in(objects.get(workload.kind, "kube-system", workload.name)?)
        };
        Self { kube_proxy: image(KUBE_PROXY), coredns: image(DNS) }
    }
}

impl Planner<'_> {
    pub(super) fn cluster(&mut self, leg: &Leg) {
        let (run, running) = (self.run(), &self.course.system_images);
        let mut updates = Vec::new();
        for (workload, running) in [(KUBE_PROXY, &running.kube_proxy), (DNS, &running.coredns)] {
            let (Some(running), wanted) =
                (running, Images::of_component(&leg.spec, &leg.tags, workload.name))
            else {
                continue;
            };
            if split_image(running).map(|(name, _)| name) != split_image(&wanted).map(|(name, _)| name) {
                let message = format!(
                    "{} runs {running}, which is not kubeadm's image, so it is not upgraded",
                    workload.name
                );
                self.plan
                    .findings
                    .push(Finding::warning("addon-left-alone", message).fix("change its image yourself"));
            } else if image_version(running) < image_version(&wanted) {
                updates.push((workload, wanted));
            }
        }
        let (origin, version) = (&self.origin.survey, &leg.spec.version);
        let has_old_kubelet =
            run.our_members().any(|it| origin.kubelet_release(it.name).is_some_and(|it| it < *version));
        let config = |spec| kubeadm::cluster_file(spec, run.layout()).content;
        let is_stored = config(&origin.spec) == config(&leg.spec)
            && !self.plan.graph.changes().any(|(id, _)| id.phase == CONTROL_PLANE);
        if is_stored && updates.is_empty() && !has_old_kubelet {
            return;
        }
        let settings = updates
            .iter()
            .any(|(workload, _)| workload.name == KUBE_PROXY.name)
            .then(|| self.kube_proxy_settings(&run));
        let settings = settings.filter(|files| !files.is_empty());
        let restart = |(workload, image): &(Workload, String)| {
            Change::new(format!("restart {} with {image}, pod by pod", workload.name)).impact(Impact::Restart)
        };
        let step = Step::new(&run.first, CONTROL_PLANE, &format!("cluster-{version}"))
            .change(format!("store the configuration of {version} in the cluster"))
            .changes(self.edits_in_the_cluster(&run))
            .changes(settings.iter().map(|_| Change::new("give kube-proxy the inventory's settings")))
            .changes(updates.iter().map(restart));
        let step = step.run(|progress| async move { upgrade(&run, &progress, settings, &updates).await });
        self.rollout.then_in_batches(1);
        self.plan.add(self.rollout.next(step));
    }

    /// Flags and volumes that were added to the `kubeadm-config` ConfigMap, as kubeadm's manual has it.
    fn edits_in_the_cluster(&mut self, run: &Run) -> Option<Change> {
        let is_first = self.plan.graph.changes().all(|(id, _)| !id.step.starts_with("cluster-"));
        let live = &self.origin.survey.live().filter(|_| is_first)?.config;
        let written =
            self.origin.survey.facts.values().filter_map(|facts| facts.texts.get(kubeadm::CLUSTER).cloned());
        let known = written.chain([kubeadm::cluster_file(run.spec(), run.layout()).content]);
        let known: Vec<Value> = known
            .filter_map(|text| Value::deserialize(serde_yaml::Deserializer::from_str(&text).next()?).ok())
            .collect();
        // Once every control plane has the new release, none shows what we had written.
        known.iter().find(|config| config["kubernetesVersion"] == live["kubernetesVersion"])?;
        let lost = lost_entries(live, &known);
        (!lost.is_empty()).then(|| self.discarded_edits("the ConfigMap kubeadm-config", &run.first, lost))
    }

    /// Empty unless the inventory has changed them. The new kube-proxy may refuse the old ones.
    fn kube_proxy_settings(&self, run: &Run) -> Delta {
        let wanted = || kubeadm::shared_files(run.spec(), run.layout());
        let planes = run.our_members().filter(|target| target.node.roles.control_plane);
        planes
            .map(|plane| Delta::of(plane.facts, wanted()).only(kubeadm::KUBE_PROXY))
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }
}

/// The flags and volumes of `live` that none of the `known` configurations has.
pub(super) fn lost_entries(live: &Value, known: &[Value]) -> Vec<String> {
    let mut lost = Vec::new();
    for part in ["apiServer", "controllerManager", "scheduler", "etcd/local"] {
        for list in ["extraArgs", "extraVolumes"] {
            let path = format!("/{part}/{list}");
            let names = |config: &Value| -> Vec<String> {
                config
                    .pointer(&path)
                    .into_iter()
                    .flat_map(items)
                    .filter_map(|it| it["name"].as_str().map(crate::text::inert))
                    .collect()
            };
            let ours: Vec<String> = known.iter().flat_map(names).collect();
            lost.extend(
                names(live)
                    .into_iter()
                    .filter(|name| !ours.contains(name))
                    .map(|name| format!("{part} {list}: {name}")),
            );
        }
    }
    lost
}

async fn upgrade(
    run: &Run,
    progress: &Progress,
    settings: Option<Delta>,
    updates: &[(Workload, String)],
) -> Result<Done, Failure> {
    let (target, version) = (run.target(&progress.id.host)?, &run.spec().version);
    let mut before = Vec::new();
    for (workload, _) in updates {
        before.push(workload.image_in(&workload.read(run).await?).unwrap_or_default());
    }
    progress.doing("storing the cluster's configuration");
    crate::phases::reconfigure::node::name_runtime(run, &target).await?;
    let kube_proxy = settings.iter().flat_map(|files| &files.write).map(|file| &file.content);
    let script = script!("cluster.sh")
        .using(steps::kubeadm::SHELL)
        .using(crate::kube::SHELL)
        .arg(version)
        .args(kube_proxy);
    target.job(progress, JobKind::Kubeadm, &script.words()).await?;
    if let Some(files) = &settings {
        for plane in run.our_members().filter(|target| target.node.roles.control_plane) {
            files.apply(&plane).await?;
        }
    }
    for ((workload, image), old) in updates.iter().zip(before) {
        match workload.roll_out(run, progress, image).await {
            Err(failure) if !failure.is_interruption() => {
                progress.doing(format!("rolling {} back", workload.name));
                let state = match workload.roll_out(run, &progress.unstoppable(), &old).await {
                    Ok(()) => format!("{} is rolled back to {old}", workload.name),
                    Err(second) => format!("the rollback failed too: {}", second.cause),
                };
                return Err(Failure { cause: format!("{} ({state})", failure.cause), ..failure });
            }
            result => result?,
        }
    }
    Ok(Done::Changed(format!("the cluster is at {version}")))
}

impl Workload {
    fn object(self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    fn image_in(self, object: &Value) -> Option<String> {
        let container =
            items(&object["spec"]["template"]["spec"]["containers"]).find(|it| it["name"] == self.name)?;
        container["image"].as_str().map(crate::text::inert)
    }

    async fn read(self, run: &Run) -> Result<Value, Failure> {
        Ok(run.kube.get(&["-n", "kube-system", &self.object()]).await?.unwrap_or_default())
    }

    async fn roll_out(self, run: &Run, progress: &Progress, image: &str) -> Result<(), Failure> {
        run.kube
            .kubectl(&[
                "set",
                "image",
                "-n",
                "kube-system",
                &self.object(),
                &format!("{}={image}", self.name),
            ])
            .await?;
        let nodes = run.kube.nodes().await?;
        let silent: Vec<&str> =
            nodes.iter().filter(|node| node.is_silent()).map(|node| node.name()).collect();
        wait::until(run, progress, &format!("{} to restart", self.name), pods::STALL_SECONDS, || async {
            // It only saves looking again and again.
            drop(
                run.kube
                    .kubectl(&["rollout", "status", "-n", "kube-system", &self.object(), "--timeout=5s"])
                    .await,
            );
            let (object, mut pods) =
                (self.read(run).await?, run.kube.pods("kube-system", self.selector).await?);
            let mut wanted = replicas(&object).1 as usize;
            let on_silent = pods.extract_if(.., |pod| silent.contains(&pod.spec.node_name.as_str())).count();
            if self.kind == KUBE_PROXY.kind {
                wanted = wanted.saturating_sub(on_silent);
            }
            pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
            let (new, old): (Vec<&Pod>, Vec<&Pod>) =
                pods.iter().partition(|pod| pod.spec.containers.iter().any(|it| it.image == image));
            let ready = new.iter().filter(|pod| pod.is_ready()).count();
            if old.is_empty() && ready >= wanted {
                return Ok(Poll::Ready(()));
            }
            for pod in new.iter().filter(|pod| !pod.is_ready()) {
                pods::examine(run, pod).await?;
            }
            // A DaemonSet's own rolling update waits for ever at a node that is down.
            if let Some(pod) = old
                .first()
                .filter(|_| self.kind == KUBE_PROXY.kind && on_silent > 0 && ready + old.len() >= wanted)
            {
                run.kube
                    .kubectl(&[
                        "delete",
                        "pod",
                        "-n",
                        "kube-system",
                        &pod.metadata.name,
                        "--ignore-not-found",
                        "--wait=false",
                    ])
                    .await?;
            }
            Ok(Poll::Stage(format!("{ready} of {wanted} pods are new")))
        })
        .await
    }
}
