//! What the operator can do now, what they cannot, and why.

use super::{App, Focus, Kind, Overlay, Purpose, Run, Step, Subject, Tone, Typed};
use crate::checks::hosts::sites::Reply;
use crate::engine::{Outcome, Status};
use crate::finding::{Finding, any_error};
use crate::spec::{self, EndpointMode, setting};
use crate::text::count;
use crate::tui::keys::{Action, Binding, Context};

const SEE_FINDINGS: &str = "Press tab for the findings; enter then goes to the cause of one.";

impl App {
    /// The errors that stand in a run's way. Those of an outdated check do not: the run checks again.
    pub fn blockers(&self) -> Vec<&Finding> {
        let of_hosts = self.host_findings.iter().filter(|_| self.is_checked() && self.step != Step::Run);
        self.document.findings().iter().chain(of_hosts).filter(|finding| finding.is_error()).collect()
    }

    /// The selected host if it has failed, else the first that has.
    pub fn host_to_retry(&self) -> Option<&str> {
        let rows = self.run.as_ref()?.rows(&self.grid.filter);
        let mut candidates = self.grid.cursor.of(&rows).into_iter().chain(rows.first());
        candidates.find(|(_, host)| host.status() == Status::Failed).map(|(name, _)| *name)
    }

    pub fn can_complete(&self) -> bool {
        match (
            self.dialogs.last().map(|dialog| &dialog.kind),
            self.typing.as_ref().map(|typing| &typing.what),
        ) {
            (Some(Kind::Ask { purpose: Purpose::AddHosts, .. }), _) => !self.ssh_aliases.is_empty(),
            (Some(Kind::Ask { purpose, .. }), _) => *purpose == Purpose::Inventory,
            (_, Some(Typed::Value { subject: Subject::Field(field, _), .. })) => {
                field.setting.kind == spec::Kind::LocalFile
            }
            _ => false,
        }
    }

    pub fn can_fix(&self) -> bool {
        self.contexts().contains(&Context::Editing)
    }

    /// Why a key that is in force does nothing now.
    pub fn refusal(&self, action: Action) -> Option<String> {
        use Action::*;
        let innermost = self.contexts()[0];
        let no_hosts = self.document.inventory().hosts().len() == 0;
        let why = match action {
            Undo if !self.document.can_undo() => "There is nothing to undo.",
            Redo if !self.document.can_redo() => "There is nothing to redo.",
            Save if !self.document.is_unsaved() => "There is nothing to save.",
            NextStep if self.step == Step::Run => "This is the last step.",
            NextPane if self.findings.is_empty() && self.step != Step::Cluster => "There are no findings.",
            Complete if !self.can_complete() => "There is nothing to complete in this field.",
            Fix => match self.selected_finding() {
                None => "This step has no findings.",
                Some(finding) if finding.edits.is_empty() => {
                    "The fix for this finding is not an edit that Keelwright can make."
                }
                Some(_) => return None,
            },
            Start if self.is_running() && self.step == Step::Run => match self.host_to_retry() {
                Some(_) => return None,
                None => "A run is under way. On a host that has failed, r retries it.",
            },
            Connect | Start | RetryFrom | Reload if self.is_running() => "A run is under way.",
            Connect if self.is_surveying() => "The hosts are being checked.",
            // Either key then asks for the password.
            Connect | Start if self.document.locked().is_some() => return None,
            Connect | Start if self.document.is_broken() => "A file does not parse. Press e to fix it.",
            Connect | Start if no_hosts => "There are no hosts yet.",
            Connect | Shell if any_error(self.document.findings()) => {
                "No host is contacted while the files have an error."
            }
            Start | RetryFrom => match self.blockers()[..] {
                [] => return None,
                ref all @ [first, ..] => {
                    return Some(format!("Cannot run, {}: {}", count(all.len(), "error"), first.message));
                }
            },
            NetworkRequest if no_hosts => "There are no hosts yet.",
            ShowLog | Timeline | Filter | Shell
                if matches!(innermost, Context::Run | Context::Log) && self.run.is_none() =>
            {
                "Nothing has run yet."
            }
            Add | Move(_) | Cancel | Help | Quit | Interrupt => return None,
            Accept | Mark | MarkAll | ToggleControlPlane | ToggleWorker | ToggleEtcd | Labels | Taints
            | Rename | Delete | Filter | Sort | Shell
                if innermost == Context::Hosts && no_hosts =>
            {
                "There are no hosts yet. Press a to add some."
            }
            _ => return None,
        };
        Some(why.to_owned())
    }

    pub fn hint(&self, binding: &Binding) -> &'static str {
        let failed = matches!(
            self.run.as_ref().and_then(|run| run.outcome()),
            Some(Outcome::Failed | Outcome::Interrupted)
        );
        match binding.action {
            Action::Start if (failed || self.is_running()) && self.step == Step::Run => "retry",
            Action::NextPane if self.step == Step::Cluster && self.focus == Focus::Step => "operations",
            Action::NextPane
                if self.step == Step::Cluster
                    && self.focus == Focus::Operations
                    && self.findings.is_empty() =>
            {
                "nodes"
            }
            Action::ShowAll if matches!(&self.overlay, Overlay::Log { reader, .. } if reader.shows_all) => {
                "fewer lines"
            }
            Action::Accept
                if binding.context == Context::Form
                    && self
                        .selected_field()
                        .is_some_and(|field| !field.setting.kind.choices().is_empty()) =>
            {
                "change"
            }
            Action::Connect if self.may_connect => "check",
            Action::NextPane if self.focus == Focus::Findings => "step",
            Action::Timeline if self.grid.timeline => "grid",
            Action::Interrupt if self.job.as_ref().is_some_and(|job| job.stopping) => "leave at once",
            _ => binding.hint,
        }
    }

    pub fn worst_of(&self, step: Step) -> Option<Tone> {
        self.findings
            .iter()
            .filter(|finding| Step::of(finding) == step)
            .map(|it| Tone::from(it.severity))
            .max()
    }

    /// The hosts have answered for the step's settings as they are now.
    pub fn is_tested(&self, step: Step) -> bool {
        self.found_in.is_some() && !self.has_changed(step, None)
    }

    /// A tick says that the operator has seen the step, and that nothing is known against it.
    pub fn step_tone(&self, step: Step) -> Option<Tone> {
        let worst = self.worst_of(step);
        match step {
            Step::Run if self.is_running() => Some(Tone::Busy),
            Step::Run => match self.run.as_ref()?.outcome()? {
                Outcome::Succeeded => Some(Tone::Good),
                Outcome::Failed => Some(Tone::Error),
                Outcome::Interrupted => Some(Tone::Warning),
                Outcome::Declined | Outcome::Unanswered => None,
            },
            Step::Cluster => None,
            Step::Review if self.is_surveying() => Some(Tone::Busy),
            _ if worst >= Some(Tone::Warning) => worst,
            _ if self.document.spec().hosts.is_empty() || !self.visited.contains(&step) => None,
            Step::Access => self.is_tested(step).then_some(Tone::Good),
            Step::Sources => {
                let works =
                    !self.sites.is_empty() && self.sites.iter().all(|check| check.reply < Reply::Lacks);
                (self.is_tested(step) && works).then_some(Tone::Good)
            }
            Step::Review => (self.is_checked() && self.plan.is_some()).then_some(Tone::Good),
            _ => Some(Tone::Good),
        }
    }

    /// Trying half a login could lock the account.
    pub fn lacks_source_password(&self) -> bool {
        let is_set = |row| self.document.field(row, None).is_some_and(|field| field.value.is_some());
        is_set(setting::KEELWRIGHT_MIRROR_USER) && !is_set(setting::KEELWRIGHT_MIRROR_PASSWORD)
            || is_set(setting::KEELWRIGHT_PROXY_USER) && !is_set(setting::KEELWRIGHT_PROXY_PASSWORD)
    }

    pub fn vip_is_proposed(&self) -> bool {
        let vip = self.proposal.as_ref().zip(self.document.spec().endpoint.vip());
        vip.is_some_and(|(proposal, vip)| proposal.is_ours(setting::LOADBALANCER_ADDRESS, &vip.to_string()))
    }

    /// The next move, in a line.
    pub fn advice(&self) -> Option<(Tone, String)> {
        if self.question.is_some() {
            return Some((Tone::Warning, "A question is waiting until you finish typing.".to_owned()));
        }
        if self.job.as_ref().is_some_and(|job| job.stopping) {
            return Some((Tone::Busy, "Stopping at a safe point. Ctrl-C again leaves at once.".to_owned()));
        }
        if self.run.as_ref().is_some_and(Run::waits_for_its_lock) {
            let text = "Paused until the control planes renew the lock. Check the link to them.";
            return Some((Tone::Warning, text.to_owned()));
        }
        if let Some(host) = self.job.as_ref().and_then(|job| job.retries.first()) {
            return Some((Tone::Busy, format!("{host} is retried when the other hosts have finished.")));
        }
        if self.is_running()
            && self.step == Step::Run
            && let Some(host) = self.host_to_retry()
        {
            let text = format!("Fix the cause (! opens a shell), then press r to retry {host}.");
            return Some((Tone::Note, text));
        }
        if self.is_surveying() {
            let done = self.survey.hosts.values().filter(|host| host.status().is_final()).count();
            return Some((
                Tone::Busy,
                match self.document.spec().hosts.len() {
                    all if done < all && self.survey.hosts.values().any(|host| host.steps.len() < 2) => {
                        format!("Checking the hosts: {done} of {all}")
                    }
                    _ => "Checking the hosts, their network and the sources".to_owned(),
                },
            ));
        }
        if !matches!(self.overlay, Overlay::None) || self.typing.is_some() || self.is_running() {
            return None;
        }
        let (spec, guided) = (self.document.spec(), self.proposal.is_some());
        let text = match self.step {
            _ if self.document.locked().is_some() => "The vault is locked. Press c to give its password.",
            _ if self.document.is_broken() => {
                "A file does not parse; this is its last good state. Press e to fix it."
            }
            Step::Hosts if spec.hosts.is_empty() => return None,
            _ if self.focus == Focus::Operations => "Press enter for its preview. That changes nothing.",
            Step::Cluster | Step::Hosts if self.has_cluster && self.may_connect && !self.is_checked() => {
                "The inventory has changed. Press 6 to review the difference."
            }
            Step::Cluster if !self.may_connect => "Press c to connect. That changes nothing.",
            Step::Cluster => "Press a to add hosts, : to find a setting, or tab for the operations.",
            Step::Hosts if self.has_cluster => {
                "Add hosts with a or remove them with d, then review the difference at 6."
            }
            Step::Hosts if guided && !self.may_connect => {
                "These roles are a proposal: C, W and E change them. Then press n."
            }
            Step::Hosts if !self.may_connect => {
                "Press c to connect and check the hosts. That changes nothing."
            }
            Step::Access if !self.may_connect => {
                "Say how you log in, then press c to connect. Passwords are asked for."
            }
            Step::Access if self.worst_of(Step::Access) == Some(Tone::Error) => {
                "Fix the access, then press c to try again."
            }
            Step::Access if !self.is_tested(Step::Access) => "Press c to try these settings.",
            Step::Access if guided && self.worst_of(Step::Hosts) != Some(Tone::Error) => {
                "Every host answers. Press n."
            }
            Step::Sources if !self.may_connect => "Press c to test the source from here and from the nodes.",
            Step::Sources if self.lacks_source_password() => {
                "Give the password too, and the source is tested."
            }
            Step::Sources
                if self.worst_of(Step::Sources) == Some(Tone::Error) && self.source() == "internet" =>
            {
                "No way to the internet? Choose another source with the right arrow."
            }
            Step::Sources if self.worst_of(Step::Sources) == Some(Tone::Error) => {
                "Each change is tested. c tests again, and tab shows every finding."
            }
            step if step.form().is_some() && self.step_tone(step) == Some(Tone::Error) => SEE_FINDINGS,
            Step::Endpoint if self.vip_is_proposed() => {
                "Nothing answers on this VIP. Have it kept out of DHCP, or type your own."
            }
            Step::Endpoint
                if guided && spec.endpoint.mode == EndpointMode::Localhost && self.live.hosts.is_empty() =>
            {
                "Press c to connect, and a free address is proposed as the VIP."
            }
            Step::LoadBalancers | Step::Addons if guided => "This step is optional. Press n for the next.",
            Step::Security if guided => "This step is optional. Press n to review the plan.",
            Step::Review if !self.blockers().is_empty() => SEE_FINDINGS,
            Step::Review if !self.is_checked() => "Press c to connect and plan. That changes nothing.",
            Step::Review if guided => "Press r to run, or w for a request to your network team.",
            Step::Review => "Press r to run.",
            Step::Run => match self.run.as_ref().and_then(|run| run.outcome()) {
                Some(Outcome::Succeeded) if self.has_cluster => {
                    "Press 0 for the cluster, or t for the timeline."
                }
                Some(Outcome::Failed) if any_error(&self.findings) => {
                    "Press 6 to go through the findings, or r to try again."
                }
                Some(Outcome::Failed) => "Fix the cause (! opens a shell, e the inventory), then press r.",
                Some(Outcome::Interrupted) => "Press r to carry on. Finished steps are kept.",
                _ => "Press r to run.",
            },
            _ if guided => "Change what you need, then press n.",
            _ => return None,
        };
        Some((Tone::Note, text.to_owned()))
    }
}
