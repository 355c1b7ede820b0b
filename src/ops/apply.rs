//! Install, scale-out and retry are this one operation: bring the hosts to what the inventory says.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::driver::{self, Completed, PlannedChange, Preview};
use super::procedure::{Locks, Procedure};
use super::review::waive;
use super::session::{Inputs, probe_endpoint_move};
use super::{Ending, Options, Session};
use crate::artifacts::Artifact;
use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::{Graph, Impact, Outcome, Status, Step, Summary};
use crate::facts::{EndpointMove, Survey};
use crate::finding::{self, Finding};
use crate::phases::addons::Addons;
use crate::phases::images::Images;
use crate::phases::{self, ORDER, releases, step};
use crate::prompt::Question;
use crate::steps::{Plan, Run, test_pod, token};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Apply {
    /// Takes the place of `--limit`.
    pub host: Option<String>,
    /// A phase id. Earlier phases must then have nothing left to do.
    pub from: Option<String>,
}

pub(super) struct Observed {
    addons: Addons,
    own: releases::Own,
    /// Present where the images come from a bundle.
    bundled_images: Option<Images>,
    /// It comes first, and all else is planned afresh from what it leaves.
    endpoint_move: Option<EndpointMove>,
}

impl Observed {
    #[cfg(test)]
    pub fn without_addons(run: &Arc<Run>) -> Self {
        Self {
            addons: Addons::none(run),
            own: Default::default(),
            bundled_images: None,
            endpoint_move: run.survey.endpoint_move(),
        }
    }

    /// The phase `prepare`, but for its cleanup.
    pub fn prepare(&self, run: &Arc<Run>, plan: &mut Plan) {
        phases::prepare::plan(run, plan);
        match &self.bundled_images {
            Some(images) => phases::prepare::import::plan(run, images, plan),
            None => phases::prepare::images::plan(run, &self.addons.images(), plan),
        }
    }
}

/// Every check that stands before an `apply`.
pub async fn check(session: &Session) -> Preview {
    Box::pin(driver::preview(&Apply::default(), session, "check")).await
}

impl Apply {
    /// Revokes our tokens and removes test objects, those of a run that died included.
    pub(super) async fn tidy(run: &Run) -> Option<Finding> {
        let kube = run.kube.impatient();
        let (revoked, swept) = tokio::join!(token::revoke(&kube), test_pod::sweep(&kube));
        let error = revoked.err().or(swept.err())?;
        let message = format!("this run's join token or test pods may be left in the cluster: {error}");
        Some(
            Finding::warning("tidy-failed", message)
                .fix("the next apply removes them; the token expires by itself"),
        )
    }
}

impl Procedure for Apply {
    const NAME: &str = "apply";
    const PURPOSE: &str = "Add new hosts and apply changed settings";
    const PHASES: &[&str] = &ORDER;
    const CLUSTER: ClusterNeed = ClusterNeed::RunningOrAbsent;
    const LOCKS: Locks = Locks::Limited;
    const JOINS: bool = true;
    type Observed = Observed;

    fn aimed_at(_: &[String]) -> Self {
        Self::default()
    }

    fn adjust(&self, options: &mut Options) {
        options.limit = self.host.clone().or(options.limit.take());
        options.verify_all = self.from.is_some();
        options.installs_addons = true;
    }

    fn targets(&self, _: &BTreeSet<String>) -> Vec<String> {
        Vec::new()
    }

    fn guards(&self, survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
        cluster::apply(survey, scope)
    }

    async fn check(
        &self,
        session: &Session,
        run: &Arc<Run>,
        inputs: &Inputs,
        guards: Vec<Finding>,
    ) -> Vec<Finding> {
        let moving = run.survey.endpoint_move().filter(|_| !finding::any_error(&guards));
        let will_run = run.scope.retries.is_some();
        let mut findings = session.check_hosts(&run.survey, inputs, guards, &downloads(run), will_run).await;
        if let Some(planned) = moving {
            let probed = probe_endpoint_move(run, &planned, &session.connections.pool).await;
            let probed = finding::group(waive(probed, run.spec(), &session.options));
            session.report(&probed);
            findings.extend(probed);
        }
        findings
    }

    async fn observe(&self, _: &Session, run: &Arc<Run>) -> Result<Observed, Finding> {
        let bundled_images = match run.image_bundle() {
            Some(bundle) => {
                let images = Images::of(run.spec(), &bundle.index.kubeadm_tags, &run.cache).await?;
                Some(images.with(bundle.index.chart_images.clone().unwrap_or_default()))
            }
            None => None,
        };
        let (addons, own) = tokio::join!(phases::addons::survey(run), releases::survey(run));
        Ok(Observed { addons, own: own?, bundled_images, endpoint_move: run.survey.endpoint_move() })
    }

    fn runs_again(&self, observed: &Observed) -> bool {
        observed.endpoint_move.is_some()
    }

    fn plan(&self, run: &Arc<Run>, observed: &Observed) -> Plan {
        if let Some(planned) = &observed.endpoint_move {
            let mut plan = phases::endpoint::moving::plan(run, planned);
            for target in run.new_nodes() {
                let step = Step::new(target.name, phases::JOIN, "after-the-move");
                plan.add(step.change("join, by a plan that is made once the endpoint has moved"));
            }
            return plan;
        }
        let mut plan = Plan::default();
        phases::cleanup::plan(run, &mut plan);
        observed.prepare(run, &mut plan);
        phases::etcd::plan(run, &mut plan);
        phases::endpoint::plan(run, &mut plan);
        phases::foreign::plan(run, &mut plan);
        phases::bootstrap::plan(run, &mut plan);
        phases::token::plan(run, &mut plan);
        phases::join::plan(run, &mut plan);
        phases::reconfigure::plan(run, &mut plan);
        phases::snapshots::plan(run, &mut plan);
        phases::security::plan(run, &mut plan);
        let unverified = phases::addons::plan(&observed.addons, &mut plan);
        releases::plan(run, &observed.own, &mut plan);
        phases::verify::plan(run, &mut plan);
        phases::verify::addons::plan(run, &mut plan, unverified);
        // What is half done on a member, in etcd or by `kubeadm init` has to be surveyed afresh.
        for step in &mut plan.graph.steps {
            step.can_retry = run.newcomers.contains(&step.id.host)
                && ![phases::ETCD, phases::BOOTSTRAP].contains(&step.id.phase.as_str());
        }
        plan.findings.extend(self.from.iter().flat_map(|from| skipped_work(&plan.graph, from)));
        plan
    }

    /// Names every restart and cleanup, and each change to a running cluster's add-ons; the rest is counted.
    fn questions(&self, run: &Run, observed: &Observed, changes: &[PlannedChange]) -> Vec<Question> {
        if let Some(planned) = &observed.endpoint_move {
            return vec![move_question(run, planned)];
        }
        let mut hosts: Vec<&str> = changes.iter().map(|change| change.id.host.as_str()).collect();
        hosts.dedup();
        let (spec, new) = (run.spec(), text::list(&run.newcomers));
        let title = match (run.survey.live(), run.newcomers.len()) {
            _ if changes.is_empty() => return Vec::new(),
            (None, _) => format!("Create cluster {} (Kubernetes {}) on {new}?", spec.name, spec.version),
            (Some(_), 0) => format!("Change cluster {} on {}?", spec.name, text::list(&hosts)),
            (Some(_), _) => format!("Add {new} to cluster {}?", spec.name),
        };
        let is_new_addon = |planned: &PlannedChange| planned.id.phase == phases::ADDONS && run.in_service();
        let weighty =
            changes.iter().filter(|planned| planned.change.impact != Impact::Safe || is_new_addon(planned));
        let mut details: Vec<String> =
            weighty.map(|planned| format!("{}: {}", planned.id.host, planned.change.summary)).collect();
        let newly = cluster::newly_honoured(&run.survey);
        if !newly.is_empty() && run.newcomers.is_empty() {
            details.insert(
                0,
                format!("These take effect: {}", Vec::from_iter(newly.iter().map(|row| row.name)).join(", ")),
            );
        }
        let (changes, hosts) = (text::count(changes.len(), "change"), text::count(hosts.len(), "host"));
        details.push(format!("{changes} on {hosts} in all"));
        vec![Question::Confirm { title, details }]
    }

    async fn clean_up(&self, run: &Run, _: &Observed, summary: &Summary) -> Option<Finding> {
        let bootstrapped =
            summary.statuses.iter().any(|(id, s)| id.phase == phases::BOOTSTRAP && s.is_success());
        if run.survey.live().is_none() && !bootstrapped {
            return None;
        }
        Self::tidy(run).await
    }

    async fn conclude(&self, session: &Session, done: Completed<Observed>) -> Ending {
        let Completed { run, summary, seconds, .. } = done;
        let unverified = cluster::unverified_nodes(&run.survey, &run.scope.hosts);
        if let Some(finding) = unverified {
            session.report(std::slice::from_ref(&finding));
            let message = format!("{} joined, but cannot be verified", text::list(&finding.hosts));
            return Ending::new(Outcome::Failed, message).next(finding.fix);
        }
        let kubeconfig = phases::verify::kubeconfig::path(&run);
        let kubeconfig = std::path::absolute(&kubeconfig).unwrap_or(kubeconfig).display().to_string();
        Ending::new(Outcome::Succeeded, format!("{}, {seconds} s", success(&run, &summary)))
            .next(format!("export KUBECONFIG={}", shlex::try_quote(&kubeconfig).unwrap_or_default()))
            .next("kubectl get nodes")
    }
}

fn move_question(run: &Run, EndpointMove { from, to, .. }: &EndpointMove) -> Question {
    let mut details = vec![
        "kubelet and kube-proxy restart, one node at a time. No workload does.".to_owned(),
        format!("{from} answers until every node has moved."),
        "Kubeconfigs and DNS records outside the cluster are yours to change.".to_owned(),
    ];
    if !run.newcomers.is_empty() {
        details.push(format!("A second question follows, to add {}.", text::list(&run.newcomers)));
    }
    Question::Confirm { title: format!("Move the endpoint of cluster {} to {to}?", run.spec().name), details }
}

/// What the plan will fetch from a site, known before there is a plan so that all faults are found together.
fn downloads(run: &Arc<Run>) -> Vec<Artifact> {
    if run.scope.bundle.is_some() {
        return Vec::new();
    }
    let mut plan = Plan::default();
    phases::prepare::plan(run, &mut plan);
    phases::etcd::plan(run, &mut plan);
    let manifests = crate::addons::manifests(run.spec()).filter(|_| run.is_ours() && !run.is_scale_out());
    plan.downloads.into_iter().map(|(_, artifact)| artifact).chain(manifests).collect()
}

/// Starting from a phase first confirms what it depends on. A token is always made afresh.
fn skipped_work(graph: &Graph, from: &str) -> Vec<Finding> {
    let earlier = ORDER.iter().take_while(|phase| **phase != from).filter(|phase| **phase != phases::TOKEN);
    let undone = |phase: &&str| {
        graph
            .changes()
            .filter(|(id, change)| id.phase == *phase && change.impact != Impact::Cleanup)
            .collect::<Vec<_>>()
    };
    let Some(work) = earlier.map(undone).find(|work| !work.is_empty()) else { return Vec::new() };
    let (id, change) = work[0];
    let message = format!("{from} depends on {}, which still has to {}", id.phase, change.summary);
    vec![
        Finding::error("phase-not-done", message)
            .fix(format!("start from {}", id.phase))
            .hosts(work.iter().map(|(id, _)| &id.host)),
    ]
}

/// A node counts as verified if this run saw it work, or if an earlier one did and it is still Ready.
pub(super) fn success(run: &Run, summary: &Summary) -> String {
    let is_verified = |host: &&str| {
        summary.statuses.iter().any(|(id, _)| id.step == step::NODE_READY && id.host == *host)
            || run.survey.node_of(host).is_some_and(|node| node.is_ready() && node.is_verified())
    };
    let (verified, others): (Vec<&str>, Vec<&str>) =
        run.spec().nodes().map(|host| host.name.as_str()).partition(is_verified);
    let mut parts = Vec::new();
    if run.survey.live().is_some() && !run.newcomers.is_empty() {
        parts.push(format!("added {}", text::list(&run.newcomers)));
    }
    parts.push(format!("{} verified", text::count(verified.len(), "node")));
    if !others.is_empty() {
        parts.push(format!("{} not tested", text::list(others)));
    }
    if !run.survey.unreachable.is_empty() {
        parts.push(format!("{} unreachable and unchanged", text::list(run.survey.unreachable.keys())));
    }
    parts.push(match summary.count(Status::Changed) {
        0 => "nothing needed changing".to_owned(),
        steps => format!("{} changed", text::count(steps, "step")),
    });
    format!("cluster {} works: {}", run.spec().name, parts.join(", "))
}
