//! The checks and probes that hosts go through before anything is installed on them.

use super::probes::{self, Registries};
use super::{Inputs, Session};
use crate::artifacts::Artifact;
use crate::checks::hosts::sites::{Reply, SiteCheck};
use crate::checks::{self, hosts::Scope};
use crate::engine::{Failure, Progress, Status, StepId, What};
use crate::facts::{Cluster, Survey};
use crate::finding::{self, Finding};
use crate::ops::review::{review, waive};
use crate::phases::{self, PREFLIGHT};
use crate::spec::setting;
use crate::ssh::{Output, Script};

impl Session {
    /// For an operation that writes the control planes from the inventory, and probes nothing else.
    pub async fn probe_issuers(&self, survey: &Survey, inputs: &Inputs) -> Vec<Finding> {
        probes::issuers(&Scope::new(survey, Some(&inputs.scope)), &self.connections.pool, &inputs.sites).await
    }

    /// Reports findings as they come, beginning with those of the `guards`, and returns them all.
    pub async fn check_hosts(
        &self,
        survey: &Survey,
        inputs: &Inputs,
        guards: Vec<Finding>,
        downloads: &[Artifact],
        will_run: bool,
    ) -> Vec<Finding> {
        let scope = &inputs.scope;
        let step = |host: &str| StepId::new(host, PREFLIGHT, "checks");
        let checked = || survey.spec.hosts.iter().filter(|host| survey.facts.contains_key(&host.name));
        checked().for_each(|host| self.reporter.status(&step(&host.name), Status::Running, ""));
        let waived = |findings| finding::group(waive(findings, &survey.spec, &self.options));

        let mut findings = guards;
        let in_files = review(&self.workspace, &self.options).findings;
        let for_new_cluster = in_files.iter().filter(|finding| checks::cluster::is_for_new_cluster(finding));
        findings.extend(for_new_cluster.filter(|_| survey.live().is_none()).cloned());
        findings.extend(checks::cluster::weigh_unsupported(survey, scope, in_files));
        let hosts = Scope::new(survey, Some(scope));
        let mut drift = [
            checks::cluster::drift(survey),
            checks::cluster::edited_static_pods(survey),
            checks::cluster::honoured(survey),
        ]
        .concat();
        if survey.endpoint_move().is_some() {
            drift.retain(|finding| !checks::cluster::endpoint_move::is_settled_by_move(finding));
        }
        findings.extend(waived([drift, checks::hosts::check(&hosts)].concat()));
        self.report(&findings);
        let on_result = |result: probes::Progress| {
            let message = match result.state {
                probes::State::Pending => Some(format!("probing {}", result.subject.label())),
                probes::State::Retrying(why) => Some(why),
                _ => None,
            };
            if let (Some(message), Some(host)) = (message, checked().next()) {
                self.reporter.emit(What::Progress { id: step(&host.name), message });
            }
            self.report(&waived(result.findings));
        };
        let pulls_images = inputs.bundle.is_none() || survey.live().is_some_and(|live| !live.ours);
        if !pulls_images {
            let warned = waived(Vec::from_iter(checks::pulls_despite_a_bundle(hosts.spec)));
            self.report(&warned);
            findings.extend(warned);
        }
        let registries = match (pulls_images, will_run) {
            (false, _) => Registries::Skip,
            (true, false) => Registries::Ask,
            (true, true) => Registries::AskAndWait,
        };
        let is_prompt = |name: &&String| {
            hosts.host(name).is_none_or(|seen| !checks::hosts::is_sudo_too_slow(&hosts, seen))
        };
        let is_stopped = findings.iter().any(|finding| finding.id == "sudo-slow" && finding.is_error());
        let prompt = scope.iter().filter(|name| !is_stopped || is_prompt(name)).cloned().collect();
        let to_probe = Scope::new(survey, Some(&prompt));
        let asking = async {
            let Some(host) = checked().next() else { return Vec::new() };
            let progress = Progress::new(step(&host.name), &self.reporter, &self.stop);
            let refused = waived(
                probes::ask_binaries(
                    hosts.spec,
                    checks::hosts::values::to_ask(&hosts),
                    inputs.bundle.as_ref(),
                    &progress,
                )
                .await,
            );
            self.report(&refused);
            refused
        };
        let (refused, probed, occupied, damaged, mut unavailable) = tokio::join!(
            asking,
            probes::run(&to_probe, &self.connections.pool, registries, &inputs.sites, &on_result),
            self.endpoint_guard(survey),
            async { self.verify_bundle(inputs.bundle.as_ref()?, &checked().next()?.name).await },
            super::downloads::probe_sites(&survey.spec, downloads, &inputs.sites),
        );
        inputs.sites.add(inputs.bundle.iter().map(|bundle| SiteCheck {
            site: bundle.path.display().to_string(),
            node: None,
            reply: if damaged.is_some() { Reply::Fails } else { Reply::Serves },
        }));
        findings.extend(refused);
        findings.extend(waived(probed));
        let may_pass = |finding: &Finding| finding.site.as_ref().is_some_and(|site| site.may_pass);
        if will_run && !finding::any_error(&findings) && unavailable.iter().all(may_pass) {
            // The downloads themselves wait for a site that is away.
            unavailable.clear();
        }
        let unwaivable: Vec<Finding> = occupied.into_iter().chain(damaged).chain(unavailable).collect();
        self.report(&unwaivable);
        findings.extend(unwaivable);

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
        self.connections.pool.link(host).run(script).await.ok().filter(Output::ok)?;
        // After a reboot, the API server of an unfinished init may have started since its host's facts were read.
        for (host, _) in planes().filter(|(_, facts)| facts.kube.runs_control_plane()) {
            let look = Script::command(["ss", "-Hltn", &format!("sport = :{}", spec.control_plane.api_port)]);
            if self
                .connections
                .pool
                .link(host)
                .run(look)
                .await
                .is_ok_and(|seen| !seen.stdout.trim().is_empty())
            {
                return None;
            }
        }
        let message = format!("an API server already answers at {}", layout.endpoint());
        let finding = Finding::error("endpoint-has-cluster", message)
            .fix("list that cluster's control planes in the inventory, or choose another endpoint");
        Some(finding.at(spec.place(setting::LOADBALANCER_ADDRESS)))
    }
}
