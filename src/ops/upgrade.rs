//! Brings a running cluster of ours to the releases that its inventory names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;
use indexmap::IndexMap;
use semver::Version;

use super::driver::{Completed, PlannedChange};
use super::maintenance::Fitness;
use super::procedure::{Locks, Procedure};
use super::review::{review, waive};
use super::session::{Inputs, ask_binaries, probe_sites};
use super::{Ending, Options, Session};
use crate::artifacts::bundle::KubeadmTags;
use crate::artifacts::{self, Cache};
use crate::checks::cluster::{self, ClusterNeed};
use crate::checks::hosts::{self, values};
use crate::engine::{Outcome, Progress, Status, StepId, Summary};
use crate::facts::health::{COMPONENTS, Examination};
use crate::facts::{Survey, image_version};
use crate::finding::{self, Finding};
use crate::phases::PREFLIGHT;
use crate::phases::upgrade::route::{Leg, Start};
use crate::phases::upgrade::{self, AddonPass, Course, SystemImages};
use crate::prompt::Question;
use crate::spec::{Component, EtcdMode, Spec, setting, versions};
use crate::ssh::Script;
use crate::steps::maintenance::Pace;
use crate::steps::{Plan, Run, test_pod};
use crate::{kube, text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upgrade {
    pub pace: Pace,
}

pub(super) struct Observed {
    course: Course,
    fitness: Fitness,
    /// From the API servers, the new binaries and the download sites.
    findings: Vec<Finding>,
}

#[cfg(test)]
impl Observed {
    pub fn healthy(run: &Arc<Run>) -> Self {
        let (start, wanted) = (start_of(run), &run.survey.wanted);
        let hops =
            start.hops(wanted, &[]).into_iter().map(|hop| (hop.clone(), artifacts::known_tags(&hop).0));
        let (legs, findings) = match start.legs(wanted, &hops.collect()) {
            Ok(legs) => (legs, Vec::new()),
            Err(finding) => (Vec::new(), vec![finding]),
        };
        let image = |name| {
            Some(crate::phases::images::Images::of_component(
                run.spec(),
                &artifacts::known_tags(&run.spec().version).0,
                name,
            ))
        };
        let course = Course {
            legs,
            addons: AddonPass { addons: crate::phases::addons::Addons::none(run), before_leg: None },
            system_images: SystemImages { kube_proxy: image("kube-proxy"), coredns: image("coredns") },
            exam: crate::testing::examination(&run.survey),
        };
        Self { course, fitness: Fitness::default(), findings }
    }
}

fn start_of(run: &Run) -> Start {
    Start::of(&run.survey, |host| run.scope.hosts.contains(host))
}

/// Those that a cluster at `running` can go to: of each minor, the newest that we know and the newest that the
/// inventory has digests for.
pub fn possible_releases(wanted: &Spec, running: &Version) -> Vec<Version> {
    let in_table = wanted
        .supply
        .digest_tables
        .keys()
        .filter(|(name, ..)| *name == "kubeadm")
        .map(|(.., version)| version);
    let mut releases =
        BTreeSet::from_iter(wanted.is_set(setting::KUBE_VERSION).then(|| wanted.version.clone()));
    for minor in versions::KUBERNETES_MINORS {
        releases.insert(versions::newest_patch(1, minor));
        releases.extend(in_table.clone().filter(|version| version.minor == minor).max().cloned());
    }
    releases
        .into_iter()
        .filter(|it| it > running && versions::KUBERNETES_MINORS.contains(&it.minor))
        .collect()
}

/// The tags that each hop's kubeadm gives: from the bundle, from our table, or else from that kubeadm itself.
pub(super) async fn tags_of(
    wanted: &Spec,
    hops: Vec<Version>,
    bundled: &BTreeMap<Version, KubeadmTags>,
    cache: &Cache,
) -> Result<BTreeMap<Version, KubeadmTags>, Finding> {
    let mut all = BTreeMap::new();
    for hop in hops {
        let tags = match (bundled.get(&hop), artifacts::known_tags(&hop)) {
            (Some(tags), _) => tags.clone(),
            (None, (tags, true)) => tags,
            (None, _) => {
                let mut spec = Spec { version: hop.clone(), ..wanted.clone() };
                spec.supply.retarget(&Component::OF_KUBERNETES, &wanted.version, &hop);
                artifacts::kubeadm_tags(&spec, cache).await?
            }
        };
        all.insert(hop, tags);
    }
    Ok(all)
}

impl Procedure for Upgrade {
    const NAME: &str = "upgrade";
    const PURPOSE: &str = "Upgrade Kubernetes, one host at a time";
    const PHASES: &[&str] = &upgrade::ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::Running;
    const LOCKS: Locks = Locks::Limited;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, _: &mut Options) {}

    fn targets(&self, scope: &BTreeSet<String>) -> Vec<String> {
        scope.iter().cloned().collect()
    }

    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
        let mut findings = cluster::maintenance(survey, scope, Self::NAME);
        if !finding::any_error(&findings) {
            let goal = Start::of(survey, |host| scope.contains(host)).goal(&survey.wanted);
            findings.extend(cluster::upgrade(survey, scope, &goal));
        }
        findings
    }

    /// The control planes are written from the inventory, so what stops `apply` there stops this too.
    async fn check(
        &self,
        session: &Session,
        run: &Arc<Run>,
        inputs: &Inputs,
        mut findings: Vec<Finding>,
    ) -> Vec<Finding> {
        let survey = &run.survey;
        let mut drift = cluster::drift(survey);
        drift.retain(|finding| !finding.setting.and_then(setting::named).is_some_and(|row| row.by_upgrade));
        drift.retain(|finding| finding.is_error() || finding.id == "node-not-in-inventory");
        drift.extend(cluster::edited_static_pods(survey));
        drift.extend(cluster::honoured(survey));
        drift.extend(session.probe_issuers(survey, inputs).await);
        findings.extend(finding::group(waive(drift, run.spec(), &session.options)));
        findings.extend(cluster::weigh_unsupported(
            survey,
            &BTreeSet::new(),
            review(&session.workspace, &session.options).findings,
        ));
        if let Some(bundle) = inputs.bundle.as_ref().filter(|_| !finding::any_error(&findings)) {
            findings.extend(session.verify_bundle(bundle, &run.first).await);
        }
        session.report(&findings);
        findings
    }

    async fn observe(&self, session: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        let run = &run.of_members();
        let progress = session.begin_step(StepId::new(&run.first, PREFLIGHT, "checks"));
        let observed = Box::pin(self.look_ahead(session, run, &progress)).await;
        session.reporter.status(&progress.id, Status::AlreadyDone, "");
        observed
    }

    fn plan(&self, run: &Arc<Run>, observed: &Observed) -> Plan {
        let run = run.of_members();
        let (mut plan, batches) = upgrade::plan(&run, &observed.course, self.pace);
        plan.findings.extend(observed.findings.clone());
        if plan.graph.changes().next().is_none() {
            return plan;
        }
        plan.findings.extend(observed.fitness.findings(&run, self.pace, &batches));
        let restarted = plan.graph.steps.iter().filter(|it| upgrade::restarts_control_plane(it));
        let restarted: BTreeSet<String> = restarted.map(|step| step.id.host.clone()).collect();
        plan.findings.extend(cluster::outages(&run.survey, restarted.iter().map(String::as_str)));
        plan.findings.extend(self.unsupported_hosts(&run, &observed.course.legs));
        plan
    }

    fn questions(&self, run: &Run, observed: &Observed, changes: &[PlannedChange]) -> Vec<Question> {
        if changes.is_empty() {
            return Vec::new();
        }
        let (name, oldest) = (&run.spec().name, oldest_release(run));
        let hops: Vec<String> =
            hops(&observed.course.legs).filter(|hop| **hop > oldest).map(ToString::to_string).collect();
        let title = match &hops[..] {
            [] => format!("Upgrade the components of cluster {name}, which stays at {oldest}?"),
            [goal] => format!("Upgrade cluster {name} from {oldest} to {goal}?"),
            [way @ .., goal] => {
                format!("Upgrade cluster {name} from {oldest} to {goal}, through {}?", way.join(" and "))
            }
        };
        let mut by_summary: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for planned in changes
            .iter()
            .filter(|it| it.change.summary.starts_with("upgrade ") || it.id.phase == crate::phases::ADDONS)
        {
            by_summary.entry(&planned.change.summary).or_default().push(&planned.id.host);
        }
        let mut details: Vec<String> =
            by_summary.iter().map(|(summary, hosts)| format!("{}: {summary}", text::list(hosts))).collect();
        details.extend(observed.fitness.losses(run, self.pace, changes));
        details.push("A snapshot of etcd is taken first. A finished upgrade cannot be undone.".to_owned());
        vec![Question::Confirm { title, details }]
    }

    async fn clean_up(&self, run: &Run, _: &Observed, summary: &Summary) -> Option<Finding> {
        // The next apply sweeps them otherwise.
        drop(test_pod::sweep(&run.kube.impatient()).await);
        if summary.succeeded() {
            upgrade::discard_staged(run).await;
            return None;
        }
        Some(
            Finding::warning("upgrade-unfinished", state(run).await)
                .fix(format!("`{}` finishes it", self.command())),
        )
    }

    async fn conclude(&self, _: &Session, done: Completed<Observed>) -> Ending {
        let Completed { run, observed, summary, seconds } = done;
        let goal = hops(&observed.course.legs).last().unwrap_or(&run.spec().version);
        let nodes = text::count(run.our_members().count(), "node");
        let what = if summary.count(Status::Changed) == 0 { "nothing needed upgrading" } else { "upgraded" };
        let message =
            format!("cluster {} works: {what}, {nodes} verified at {goal}, {seconds} s", run.spec().name);
        let is_left = |host: &&crate::spec::Host| {
            !run.scope.hosts.contains(&host.name)
                && run.survey.kubelet_release(&host.name).is_some_and(|it| it < *goal)
        };
        let (ending, left) = (
            Ending::new(Outcome::Succeeded, message),
            text::list(run.spec().nodes().filter(is_left).map(|it| &it.name)),
        );
        if left.is_empty() { ending } else { ending.next(format!("--limit left {left} on an older release")) }
    }

    fn command(&self) -> String {
        format!("keelwright upgrade{}", self.pace.flags())
    }
}

fn hops(legs: &[Leg]) -> impl Iterator<Item = &Version> {
    legs.iter().filter(|leg| leg.etcd_only.is_none()).map(|leg| &leg.spec.version)
}

fn oldest_release(run: &Run) -> Version {
    let kubelets = run.our_members().filter_map(|target| run.survey.kubelet_release(target.name));
    kubelets.fold(run.spec().version.clone(), Version::min)
}

impl Upgrade {
    async fn look_ahead(
        &self,
        session: &Session,
        run: &Arc<Run>,
        progress: &Progress,
    ) -> Result<Observed, Finding> {
        let (start, wanted) = (start_of(run), &run.survey.wanted);
        let bundled = run.scope.bundle.as_ref().map(|bundle| bundle.index.releases()).unwrap_or_default();
        let hops = start.hops(wanted, &Vec::from_iter(bundled.keys().cloned()));
        let legs = start.legs(wanted, &tags_of(wanted, hops, &bundled, &run.cache).await?)?;

        progress.doing("examining the cluster");
        let (excused, goal) = (cluster::in_our_hands(&run.survey), start.goal(wanted));
        let is_resumed =
            !excused.is_empty() || !start.is_level || run.survey.facts.values().any(|facts| facts.has_staged);
        let (fitness, mut findings) =
            tokio::join!(Fitness::read(session, run, &excused, is_resumed), removed_apis(run, &goal));
        let mut fitness = fitness?;
        let exam = std::mem::take(&mut fitness.exam);
        let (addons, refused) = tokio::join!(
            AddonPass::survey(run, &legs, exam.objects.as_ref()),
            refused_values(run, &legs, &exam, progress)
        );
        findings.extend(refused);
        let system_images = exam.objects.as_ref().map(SystemImages::of).unwrap_or_default();
        let course = Course { legs, addons, system_images, exam };
        // A run waits for a site that is away, as it downloads.
        if run.scope.retries.is_none() && run.scope.bundle.is_none() {
            let downloads = upgrade::plan(run, &course, self.pace).0.downloads;
            let downloads: Vec<_> = downloads.into_iter().map(|(_, artifact)| artifact).collect();
            findings.extend(probe_sites(wanted, &downloads, &Default::default()).await);
        }
        Ok(Observed { course, fitness, findings })
    }

    fn unsupported_hosts(&self, run: &Run, legs: &[Leg]) -> Vec<Finding> {
        let Some(last) = legs.last() else { return Vec::new() };
        let (goal, mut findings) = (&last.spec.version, Vec::new());
        let upgraded = Survey { spec: last.spec.clone(), ..run.survey.clone() };
        let scope = hosts::Scope::new(&upgraded, None);
        for target in run.our_members() {
            let Some(release) = run.survey.kubelet_release(target.name).filter(|release| release < goal)
            else {
                continue;
            };
            let to_bring = hops(legs).filter(|hop| **hop > release && !target.facts.has_staged).count();
            findings.extend(cluster::lack_of_space(&run.survey, target.name, to_bring as u64));
            findings.extend(
                scope
                    .host(target.name)
                    .and_then(|seen| hosts::cgroup_v1(&scope, seen))
                    .map(|it| it.host(target.name)),
            );
            if self.pace.drain.is_none() && release.minor < goal.minor {
                let message = "upstream supports no new minor of kubelet under running pods, whose containers may restart";
                findings.push(
                    Finding::warning("upgrade-without-drain", message)
                        .fix("leave out --no-drain")
                        .host(target.name),
                );
            }
        }
        findings
    }
}

/// Each API server knows only of the calls that it has had since its start.
async fn removed_apis(run: &Run, goal: &Version) -> Vec<Finding> {
    let read = "kc get --raw /metrics --request-timeout \"$(scaled 30)s\" | { grep '^apiserver_requested_deprecated_apis{' || true; }";
    let is_behind =
        |host: &str| run.survey.control_plane_release(host).is_some_and(|release| release.minor < goal.minor);
    let planes = run.our_members().filter(|it| it.facts.kube.api_ready && is_behind(it.name));
    let asking = planes.map(|plane| async move {
        match plane.ask(Script::new("deprecated-apis", read).using(kube::SHELL)).await {
            Ok(metrics) => cluster::removed_apis(plane.name, &metrics, goal),
            Err(failure) => {
                let message =
                    format!("untested: whether removed APIs are still called, as {}", failure.cause);
                vec![Finding::warning("probe-untested", message).fix("run it again").host(plane.name)]
            }
        }
    });
    join_all(asking.collect::<Vec<_>>()).await.concat()
}

/// Asks each leg's binaries, unless they run already.
async fn refused_values(run: &Run, legs: &[Leg], exam: &Examination, progress: &Progress) -> Vec<Finding> {
    let mut kubelets = Vec::new();
    for target in run.our_members() {
        let mut flags = exam.health(target.name).map(|health| health.flags("kubelet")).unwrap_or_default();
        // Our own unit is written anew, from the inventory.
        let unit = target.facts.texts.get(crate::render::kubelet::UNIT).map_or("", String::as_str);
        flags.retain(|name, _| !unit.contains(&format!("--{name}=")));
        kubelets.push((target.name, flags));
    }
    let (oldest, mut findings) = (oldest_release(run), Vec::new());
    for leg in legs {
        let mut to_ask = values::to_ask_again(&leg.spec, &kubelets);
        to_ask
            .retain(|binary, _| *binary == "etcd" || (leg.etcd_only.is_none() && leg.spec.version > oldest));
        // The inventory's new flags reach the old API servers as they restart with their etcd.
        if leg.etcd_only.is_some() && leg.spec.etcd.mode == EtcdMode::Stacked {
            let survey = Survey { spec: leg.spec.clone(), ..run.survey.clone() };
            let new = values::to_ask(&hosts::Scope::new(&survey, None));
            to_ask.extend(new.into_iter().filter(|(binary, _)| COMPONENTS.contains(binary)));
        }
        findings.extend(ask_binaries(&leg.spec, to_ask, run.scope.bundle.as_ref(), progress).await);
        // The later ones would refuse it too.
        if finding::any_error(&findings) {
            break;
        }
    }
    findings
}

/// What runs where, for an upgrade that has stopped.
async fn state(run: &Run) -> String {
    let by_release = |pairs: Vec<(String, String)>| {
        let mut hosts: BTreeMap<String, Vec<String>> = BTreeMap::new();
        pairs.into_iter().for_each(|(host, release)| hosts.entry(release).or_default().push(host));
        hosts
            .iter()
            .rev()
            .map(|(release, hosts)| format!("{release} on {}", text::list(hosts)))
            .collect::<Vec<_>>()
            .join(" and ")
    };
    let read =
        Script::command(["sed", "-n", "s/^ *image: //p", "/etc/kubernetes/manifests/kube-apiserver.yaml"])
            .deadline(10);
    let asking = run.our_members().filter(|target| target.node.roles.control_plane).map(|plane| {
        let read = read.clone();
        async move {
            let release = plane.link.run(read).await.ok().and_then(|said| image_version(said.stdout.trim()));
            (plane.name.to_owned(), release.map_or_else(|| "unknown".to_owned(), |it| it.to_string()))
        }
    });
    let kube = run.kube.impatient();
    let (servers, nodes) = tokio::join!(join_all(asking.collect::<Vec<_>>()), kube.nodes());
    let mut parts = vec![format!("the upgrade has stopped with API servers {}", by_release(servers))];
    match nodes {
        Ok(nodes) => {
            let release = |node: &kube::Node| {
                text::inert(node.status.node_info.kubelet_version.trim_start_matches('v'))
            };
            parts.push(format!(
                "kubelets {}",
                by_release(nodes.iter().map(|node| (node.name().to_owned(), release(node))).collect())
            ));
            let cordoned =
                text::list(nodes.iter().filter(|node| node.is_cordoned_by_us()).map(kube::Node::name));
            parts.push(if cordoned.is_empty() {
                "no node left cordoned".to_owned()
            } else {
                format!("{cordoned} left cordoned")
            });
        }
        Err(_) => parts.push("the API does not answer".to_owned()),
    }
    parts.join("; ")
}
