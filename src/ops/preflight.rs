//! Every check, on the files and on the hosts. `check` is this and nothing more.

use super::conduct::{Ending, Subject, refused};
use super::review::waive;
use super::{Job, probe};
use crate::checks::{self, hosts::Scope};
use crate::engine::{Failure, Outcome, Status, StepId, What};
use crate::facts::{Cluster, Survey};
use crate::finding::{self, Finding, Severity};
use crate::phases::{self, PREFLIGHT};
use crate::spec::Spec;
use crate::ssh::{Output, Script};
use crate::text;

pub struct Checked {
    pub outcome: Outcome,
    pub findings: Vec<Finding>,
    /// Absent if the files have an error, as no host is contacted then.
    pub survey: Option<Survey>,
}

pub async fn check(job: &Job) -> Checked {
    let (findings, survey) = match job.begin("check", &[PREFLIGHT]) {
        Err(findings) => (findings, None),
        Ok(subject) => match job.unless_stopped(job.look(&subject)).await {
            Ok((findings, run, _)) => (findings, Some(run.survey.clone())),
            Err(ending) => {
                return Checked { outcome: job.end(Err(ending)), findings: subject.findings, survey: None };
            }
        },
    };
    Checked { outcome: job.end(Ok(tally(&findings))), findings, survey }
}

pub fn tally(findings: &[Finding]) -> Ending {
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    let outcome = if errors == 0 { Outcome::Succeeded } else { Outcome::Failed };
    Ending::new(outcome, format!("{}, {}", text::count(errors, "error"), text::count(warnings, "warning")))
}

impl Job {
    /// Surveys, checks and plans, and changes nothing. There is no plan while there is an error.
    pub(super) async fn look(
        &self,
        subject: &Subject,
    ) -> (Vec<Finding>, std::sync::Arc<phases::Run>, Option<phases::Plan>) {
        let survey = self.survey(&subject.spec).await;
        let mut findings = [subject.findings.clone(), self.judge(&survey, subject).await].concat();
        let run = self.run(survey, subject, None);
        let mut plan = None;
        if !finding::any_error(&findings) {
            let planned = super::apply::make_plan(&run, &self.options).await;
            let probes = planned.downloads.iter().map(|(_, artifact)| run.cache.probe(artifact));
            let missing =
                futures::future::join_all(probes).await.into_iter().filter_map(Result::err).collect();
            let found = finding::group([planned.findings.clone(), place(missing, run.spec())].concat());
            self.report(&found);
            plan = (!finding::any_error(&found)).then_some(planned);
            findings.extend(found);
        }
        (finding::group(findings), run, plan)
    }

    /// Runs the guards, the checks and the probes, reporting findings as they come.
    pub(super) async fn judge(&self, survey: &Survey, subject: &Subject) -> Vec<Finding> {
        let scope = &subject.scope;
        let step = |host: &str| StepId::new(host, PREFLIGHT, "checks");
        let checked = || survey.spec.hosts.iter().filter(|host| survey.facts.contains_key(&host.name));
        checked().for_each(|host| self.reporter.status(&step(&host.name), Status::Running, ""));
        let waived = |findings| finding::group(waive(findings, &survey.spec, &self.options));

        let mut findings = finding::group(checks::cluster::guards(survey, scope));
        let in_files = super::review(&self.workspace, &self.options).findings;
        findings.extend(checks::cluster::weigh_unsupported(survey, scope, in_files));
        if !matches!(survey.cluster, Cluster::Down { .. } | Cluster::Split(_)) {
            let hosts = Scope::new(survey, Some(scope));
            findings.extend(waived([checks::cluster::drift(survey), checks::hosts::check(&hosts)].concat()));
            self.report(&findings);
            let on_result = |result: probe::Progress| {
                if let (probe::State::Pending, Some(host)) = (result.state, checked().next()) {
                    let message = format!("probing {}", result.subject.label());
                    self.reporter.emit(What::Progress { id: step(&host.name), message });
                }
                self.report(&waived(result.findings));
            };
            let pulls_images = subject.bundle.is_none() || survey.live().is_some_and(|live| !live.ours);
            let (probed, occupied, damaged) = tokio::join!(
                probe::run(&hosts, &self.session.pool, pulls_images, &on_result),
                self.endpoint_guard(survey),
                async { self.verify_bundle(subject.bundle.as_ref()?, &checked().next()?.name).await },
            );
            let unwaivable: Vec<Finding> = occupied.into_iter().chain(damaged).collect();
            self.report(&unwaivable);
            findings.extend(waived(probed).into_iter().chain(unwaivable));
        } else {
            self.report(&findings);
        }

        for (position, host) in checked().enumerate() {
            let blames = |f: &&Finding| {
                f.is_error() && (f.hosts.contains(&host.name) || (f.hosts.is_empty() && position == 0))
            };
            match findings.iter().find(blames) {
                Some(finding) => self.reporter.failed(&step(&host.name), Failure::from(finding.clone())),
                None => self.reporter.status(&step(&host.name), Status::AlreadyDone, ""),
            }
        }
        findings
    }

    /// Before a bootstrap: no API server of some other host's may answer at the endpoint.
    async fn endpoint_guard(&self, survey: &Survey) -> Option<Finding> {
        let (spec, layout) = (&survey.spec, &survey.layout);
        let serves = |facts: &crate::facts::HostFacts| {
            facts.listening.iter().any(|l| l.port == spec.control_plane.api_port)
        };
        let planes = || spec.control_planes().filter_map(|host| Some((host, survey.facts.get(&host.name)?)));
        if !matches!(survey.cluster, Cluster::Absent) || planes().any(|(_, facts)| serves(facts)) {
            return None;
        }
        // A VIP that anything answers on has a finding of its own, unless that has been waived.
        let vip_is_probed =
            spec.endpoint.vip().is_some() && self.options.waive.is_empty() && spec.waived.is_empty();
        let (host, _) = planes().next().filter(|_| !vip_is_probed)?;
        let address =
            spec.endpoint.address.map_or_else(|| layout.endpoint_host.clone(), |address| address.to_string());
        let script = phases::verify::answers_as_api(&address, layout.endpoint_port);
        self.session.pool.link(host).run(script).await.ok().filter(Output::ok)?;
        // After a reboot, the API server of an unfinished init may have started since its host's facts were read.
        for (host, _) in planes().filter(|(_, facts)| facts.kube.runs_control_plane()) {
            let look = Script::command(["ss", "-Hltn", &format!("sport = :{}", spec.control_plane.api_port)]);
            if self.session.pool.link(host).run(look).await.is_ok_and(|seen| !seen.stdout.trim().is_empty()) {
                return None;
            }
        }
        let message = format!("an API server already answers at {}", layout.endpoint());
        let finding = Finding::error("endpoint-has-cluster", message)
            .fix("list that cluster's control planes in the inventory, or choose another endpoint");
        Some(finding.at(spec.place("loadbalancer_apiserver")))
    }

    pub(super) async fn refuse_on_error(&self, survey: &Survey, subject: &Subject) -> Result<(), Ending> {
        let findings = self.unless_stopped(self.judge(survey, subject)).await?;
        if finding::any_error(&findings) { Err(refused(&findings)) } else { Ok(()) }
    }
}

/// Gives findings that name a setting the place where it is set.
pub fn place(findings: Vec<Finding>, spec: &Spec) -> Vec<Finding> {
    let placed = |finding: Finding| {
        let place = finding.place.clone().or_else(|| spec.place(finding.setting?));
        finding.at(place)
    };
    findings.into_iter().map(placed).collect()
}
