//! Gathers the findings of the files, the hosts and the probes into the one list that the screens show.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{App, Focus, Overlay, Step};
use crate::checks::cluster::{fit_advice, is_for_new_cluster};
use crate::finding::{self, Finding};
use crate::spec::{self, Setting, setting};

/// Settings of other steps that change what is fetched, or from where.
const DECIDE_DOWNLOADS: [&Setting; 10] = [
    setting::KUBE_VERSION,
    setting::KUBE_NETWORK_PLUGIN,
    setting::ETCD_DEPLOYMENT_TYPE,
    setting::KUBERNETES_LOADBALANCER,
    setting::CONTAINERD_REGISTRIES_MIRRORS,
    setting::CONTAINERD_REGISTRY_AUTH,
    setting::KUBE_IMAGE_REPO,
    setting::DL_K8S_IO_URL,
    setting::GITHUB_URL,
    setting::KEELWRIGHT_GITHUB_RAW_URL,
];

impl App {
    /// Gathers `findings` again, and keeps the cursor on the one that it was on.
    pub fn collect_findings(&mut self) {
        let selected =
            self.finding_cursor.of(&self.findings).filter(|_| self.focus == Focus::Findings).cloned();
        // A first install has no faults to speak of before it has a host.
        let blank = self.proposal.is_some()
            && !self.document.is_broken()
            && self.document.inventory().hosts().len() == 0;
        let mut findings = if blank { Vec::new() } else { self.document.findings().to_vec() };
        findings.retain(|finding| !(self.has_cluster && is_for_new_cluster(finding)));
        if let Some(survey) = &self.live.survey {
            findings = findings.into_iter().filter_map(|finding| fit_advice(survey, finding)).collect();
        }
        findings.extend(self.host_findings.iter().filter(|finding| !self.is_outdated(finding)).cloned());
        let probed = self.probes.iter().filter_map(|(_, verdict)| verdict.as_ref()?.finding.clone());
        for finding in probed.chain(self.off_link_finding()) {
            let known = findings.iter().any(|known| known.setting == finding.setting && known.is_error());
            if !known && !findings.iter().any(|known| known.id == finding.id) {
                findings.push(finding);
            }
        }
        if let Some((_, examined)) = self.examined.as_ref().filter(|_| self.step == Step::Cluster) {
            findings.retain(|finding| !examined.iter().any(|cause| cause.covers(finding)));
            findings.extend(examined.iter().cloned());
        }
        let mut findings: Vec<Finding> = finding::group(findings).iter().map(Finding::safe).collect();
        findings.sort_by_key(|finding| (!self.is_here(finding), Reverse(finding.severity)));
        self.findings = findings;
        self.blamed.clear();
        let mut of_hosts: Vec<(usize, &Finding)> = self.findings.iter().enumerate().rev().collect();
        of_hosts.retain(|(_, finding)| matches!(Step::of(finding), Step::Hosts | Step::Access));
        of_hosts.sort_by_key(|(_, finding)| finding.severity);
        for (index, finding) in of_hosts {
            self.blamed.extend(finding.hosts.iter().map(|host| (host.clone(), index)));
        }
        self.finding_cursor.at =
            self.findings.iter().position(|each| Some(each) == selected.as_ref()).unwrap_or(0);
        if self.findings.is_empty() && self.focus == Focus::Findings {
            self.focus = Focus::Step;
        }
    }

    /// A step with a form shows its own findings, and the others show all.
    fn is_here(&self, finding: &Finding) -> bool {
        let own = Step::of(finding);
        own == self.step
            || self.step.form().is_none()
            || (self.step, own) == (Step::Hosts, Step::Access)
            || self.document.is_broken()
            || matches!(self.overlay, Overlay::Editor(_))
    }

    /// With the focus, the pane lists those of the other steps too.
    pub fn shown_findings(&self) -> &[Finding] {
        let is_shown = |finding: &&Finding| self.focus == Focus::Findings || self.is_here(finding);
        &self.findings[..self.findings.iter().take_while(is_shown).count()]
    }

    /// In a form, the pane shows the finding of the field under the cursor.
    pub fn follow_field(&mut self) {
        if self.focus == Focus::Step
            && self.dialogs.is_empty()
            && matches!(self.overlay, Overlay::None)
            && self.step != Step::Hosts
        {
            let name = self.selected_field().map(|field| field.setting.name);
            let own =
                self.shown_findings().iter().position(|finding| name.is_some() && finding.setting == name);
            self.finding_cursor.at = own.unwrap_or(self.finding_cursor.at);
        }
    }

    pub fn selected_finding(&self) -> Option<&Finding> {
        self.finding_cursor.of(self.shown_findings())
    }

    /// A setting that it may depend on has changed since the hosts gave it.
    fn is_outdated(&self, finding: &Finding) -> bool {
        let (step, host) = (Step::of(finding), finding.hosts.first().map(String::as_str));
        let mut blamed = finding.setting.and_then(spec::setting::named).into_iter();
        // Most findings about a host are about the machine, which no other field of its form changes.
        blamed.any(|row| self.differs(row, host)) || (step != Step::Hosts && self.has_changed(step, host))
    }

    /// Whether a field of the step is other than when the hosts were last asked.
    pub fn has_changed(&self, step: Step, host: Option<&str>) -> bool {
        let counts = |row: &&Setting| {
            (row.step.is_some() && row.step == step.form())
                || (step == Step::Sources && DECIDE_DOWNLOADS.contains(row))
        };
        spec::settings().filter(counts).any(|row| self.differs(row, host))
    }

    fn differs(&self, setting: &'static Setting, host: Option<&str>) -> bool {
        let now = self.document.reading();
        let then = self.found_in.as_ref().filter(|then| !Arc::ptr_eq(then, now));
        let both = then.and_then(|then| then.field(setting, host).zip(now.field(setting, host)));
        both.is_some_and(|(then, now)| then.value != now.value)
    }
}
