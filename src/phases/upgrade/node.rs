//! kubelet and the runtime: each node is drained, upgraded, proved by a pod and put back to work.

use std::sync::Arc;

use semver::Version;
use serde_json::Value;

use super::route::Leg;
use super::{NODES, Planner};
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::facts::{Cluster, version_in};
use crate::kube::CORDONED;
use crate::phases::reconfigure::{self, node::name_runtime};
use crate::spec::{Component, EtcdMode, Spec};
use crate::steps::maintenance::{self, Pace};
use crate::steps::rollout::{self, ChangeKind, HostChange, Rollout};
use crate::steps::test_pod::Proof;
use crate::steps::wait::{self, Poll};
use crate::steps::{Run, Target};
use crate::text;

const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// A task of `node.sh`.
const STATIC_PODS: &str = "static-pods";

/// Each with its name among a host's facts, and the release that the spec asks for.
fn runtime_releases(spec: &Spec) -> [(Component, &'static str, &Version); 3] {
    [
        (Component::Containerd, "containerd", &spec.runtime.containerd),
        (Component::Runc, "runc", &spec.runtime.runc),
        (Component::CniPlugins, "cni-plugins", &spec.runtime.cni_plugins),
    ]
}

impl Planner<'_> {
    /// The runtime comes with the last leg.
    pub(super) fn nodes(&mut self, leg: &Leg, is_last: bool) {
        let before = self.run();
        let mut due = Vec::new();
        for target in self.in_order(before.our_members()) {
            let is_unfinished = ChangeKind::Node.unfinished(target.facts).is_some();
            let is_behind = |running: Option<&Version>, wanted: &Version| {
                running.is_some_and(|running| running < wanted || (running == wanted && is_unfinished))
            };
            let mut components = Vec::new();
            if is_behind(self.origin.survey.kubelet_release(target.name).as_ref(), &leg.spec.version) {
                components.push((Component::Kubelet, "kubelet", &leg.spec.version));
            }
            for (component, name, wanted) in runtime_releases(&leg.spec).into_iter().filter(|_| is_last) {
                // Plugins that were there before the install are not ours to replace.
                let is_ours =
                    component != Component::CniPlugins || target.facts.owned.contains("/opt/cni/bin/bridge");
                if is_ours && is_behind(target.facts.versions.get(name), wanted) {
                    components.push((component, name, wanted));
                    // containerd's configuration is written for the release that will read it.
                    self.survey
                        .facts
                        .entry(target.name.to_owned())
                        .or_default()
                        .versions
                        .insert(name.to_owned(), wanted.clone());
                }
            }
            let is_cordoned = before.survey.node_of(target.name).is_some_and(|node| node.is_cordoned_by_us());
            if !components.is_empty() || is_unfinished || is_cordoned {
                due.push((target.name, is_unfinished || is_cordoned, components));
            }
        }
        // A node that an earlier run left out of service goes back first, and alone.
        let run = self.run();
        let is_plane = |name: &str| run.spec().host(name).is_some_and(|host| host.roles.control_plane);
        let (alone, batched): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|(name, was_begun, _)| *was_begun || is_plane(name));
        for (nodes, batch) in [(alone, 1), (batched, self.pace.batch_size(&run))] {
            self.rollout.then_in_batches(batch);
            self.drained.extend(Rollout::batches(nodes.iter().map(|(name, ..)| *name), batch));
            for (name, _, components) in nodes {
                if let Ok(target) = run.target(name) {
                    self.node(&run, &target, &components);
                }
            }
        }
        if let Cluster::Live(live) = &mut self.survey.cluster {
            live.nodes.iter_mut().for_each(|node| drop(node.metadata.annotations.remove(CORDONED)));
        }
    }

    fn node(&mut self, run: &Arc<Run>, target: &Target, components: &[(Component, &str, &Version)]) {
        let mut change =
            HostChange { proof: Proof::PodWithNetwork, ..reconfigure::node::change(run.spec(), run, target) };
        let mut step = Step::new(target.name, NODES, &format!("node-{}", run.spec().version))
            .changes([self.pace.change()]);
        for &(component, name, version) in components {
            change.binaries.push(self.stage(run, target, component));
            step = step.change(format!("upgrade {name} to {version}"));
            if component == Component::Containerd {
                change.tasks.insert("containerd".to_owned());
            }
            if component == Component::Kubelet {
                change.tasks.extend(["upgrade", "kubelet"].map(str::to_owned));
                if !target.node.roles.control_plane {
                    change.binaries.push(self.stage(run, target, Component::Kubeadm));
                }
                step = step.changes(self.kubelet_edits(run, target));
            }
        }
        let old_minor = self.origin.survey.kubelet_release(target.name).map(|release| release.minor);
        let is_new_minor = change.tasks.contains("upgrade") && old_minor < Some(run.spec().version.minor);
        if target.node.roles.control_plane && is_new_minor {
            // Each minor of kubelet hashes them in its own way, and so takes them for changed.
            change.tasks.insert(STATIC_PODS.to_owned());
        }
        if change.tasks.contains(STATIC_PODS) {
            step = step.changes([
                Change::new("restart the static pods for the new kubelet").impact(Impact::Restart)
            ]);
            change.restarts_etcd = run.spec().etcd.mode == EtcdMode::Stacked;
        }
        let step = step.changes(self.record(target, &change)).changes(reconfigure::node::restarts(&change));
        let done = match text::list(components.iter().map(|(_, name, version)| format!("{name} {version}"))) {
            releases if releases.is_empty() => "back in service".to_owned(),
            releases => format!("runs {releases}"),
        };
        let (run, pace) = (run.clone(), self.pace);
        let step = step.run(move |progress| async move {
            upgrade(&run, &progress, &change, pace).await.map(|()| Done::Changed(done))
        });
        self.plan.add(self.rollout.next(step));
    }

    /// kubeadm writes the file anew from the cluster's copy.
    fn kubelet_edits(&mut self, run: &Run, target: &Target) -> Option<Change> {
        let own = self.survey.facts.get_mut(target.name)?.texts.remove(KUBELET_CONFIG)?;
        let shared = run.survey.live()?.config_maps.get("kubelet-config")?.get("kubelet")?;
        let patches =
            run.spec().control_plane.patches.iter().filter(|patch| patch.target == "kubeletconfiguration");
        let patches: String = patches.map(|patch| patch.body.to_string()).collect();
        let lost =
            lost_fields(&serde_yaml::from_str(&own).ok()?, &serde_yaml::from_str(shared).ok()?, &patches);
        (!lost.is_empty()).then(|| self.discarded_edits(KUBELET_CONFIG, target.name, lost))
    }
}

/// As `field: value`. kubeadm itself fills in what depends on the node, and each release writes other empty fields.
pub(super) fn lost_fields(own: &Value, shared: &Value, patches: &str) -> Vec<String> {
    fn is_kept(own: &Value, shared: &Value) -> bool {
        match own {
            Value::Object(fields) => fields.iter().all(|(name, value)| is_kept(value, &shared[name])),
            _ => {
                own == shared
                    || (shared.is_null()
                        && [Value::from(0), "0s".into(), "0".into(), "".into()].contains(own))
            }
        }
    }
    let is_nodes_own =
        |name: &str| ["resolvConf", "containerRuntimeEndpoint"].contains(&name) || patches.contains(name);
    let lost = own
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| !is_nodes_own(name) && !is_kept(value, &shared[name]));
    lost.map(|(name, value)| text::safe(&format!("{name}: {value}"))).collect()
}

async fn upgrade(run: &Run, progress: &Progress, change: &HostChange, pace: Pace) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    maintenance::begin(run, &target, progress, pace, "upgrade").await?;
    progress.doing("upgrading");
    name_runtime(run, &target).await?;
    let health_test = |progress: Progress| async move {
        if change.tasks.contains("upgrade") {
            reports_release(run, &target, &progress).await?;
            maintenance::await_core(run, &target, &progress).await?;
        }
        Ok(())
    };
    let result = change.carry_out(run, progress, health_test).await;
    let is_as_before = |failure: &Failure| {
        rollout::was_rolled_back(failure)
            || (failure.is_interruption() && change.kind.unfinished(target.facts).is_none())
    };
    if result.as_ref().err().is_none_or(is_as_before) {
        if result.is_err() {
            drop(name_runtime(run, &target).await);
        }
        return result.and(maintenance::end(run, &target).await);
    }
    result
}

/// A unit may start another kubelet than the one that was replaced.
async fn reports_release(run: &Run, target: &Target<'_>, progress: &Progress) -> Result<(), Failure> {
    let wanted = &run.spec().version;
    let awaited = format!("the node to be Ready with kubelet {wanted}");
    let reported = wait::until(run, progress, &awaited, 90, || async {
        let node = run.kube.node(&target.node.name).await?.unwrap_or_default();
        let release = &node.status.node_info.kubelet_version;
        Ok(match version_in(release) {
            Some(release) if release == *wanted && node.is_ready() => Poll::Ready(()),
            Some(release) if release == *wanted => Poll::Not(node.complaint()),
            _ => Poll::Not(format!("it reports {release}")),
        })
    });
    reported.await.map_err(|failure| {
        wait::advise(failure, "see that `systemctl cat kubelet` starts /usr/local/bin/kubelet")
    })
}
