//! What the operator can do now, what they cannot, and why.

use super::{App, Focus, Overlay, Step, Tone};
use crate::engine::Outcome;
use crate::finding::{Finding, any_error};
use crate::spec::EndpointMode;
use crate::text::count;
use crate::tui::keys::{Action, Binding, Context};

const MEND: &str = "Press tab for the findings; enter then goes to the cause of one.";

impl App {
    /// The errors that stand in a run's way. Those of an outdated check do not: the run checks again.
    pub fn blockers(&self) -> Vec<&Finding> {
        let of_hosts = self.host_findings.iter().filter(|_| self.is_checked() && self.step != Step::Run);
        self.document.findings().iter().chain(of_hosts).filter(|finding| finding.is_error()).collect()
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
            NextPane if self.findings.is_empty() => "There are no findings.",
            Fix => match self.finding_cursor.of(&self.findings) {
                None => "There are no findings.",
                Some(finding) if finding.edits.is_empty() => {
                    "The fix for this finding is not an edit that Keelwright can make."
                }
                Some(_) => return None,
            },
            Connect | Start | RetryFrom | Reload if self.is_running() => "A run is under way.",
            Connect if self.is_surveying() => "The hosts are being checked.",
            // Either key then asks for the password.
            Connect | Start if self.document.locked().is_some() => return None,
            Connect | Start if self.document.is_broken() => "A file does not parse. Press e to mend it.",
            Connect | Start if no_hosts => "There are no hosts yet.",
            Connect if any_error(self.document.findings()) => {
                "No host is contacted while the files have an error."
            }
            Start | RetryFrom => match self.blockers()[..] {
                [] => return None,
                ref all @ [first, ..] => {
                    return Some(format!("Cannot run, {}: {}", count(all.len(), "error"), first.message));
                }
            },
            ShowLog | Timeline | Filter if innermost == Context::Run && self.run.is_none() => {
                "Nothing has run yet."
            }
            Add | Move(_) | Cancel | Help | Quit | Interrupt => return None,
            Accept | Mark | MarkAll | ToggleControlPlane | ToggleWorker | ToggleEtcd | Labels | Taints
            | Rename | Delete | Filter | Sort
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
            Action::Start if failed && self.step == Step::Run => "retry",
            Action::Connect if self.may_connect => "check",
            Action::NextPane if self.focus == Focus::Findings => "step",
            Action::Timeline if self.grid.timeline => "grid",
            Action::Interrupt if self.job.as_ref().is_some_and(|job| job.stopping) => "leave at once",
            _ => binding.hint,
        }
    }

    pub fn step_tone(&self, step: Step) -> Option<Tone> {
        let worst = self
            .findings
            .iter()
            .filter(|finding| Step::of(finding) == step)
            .map(|f| Tone::from(f.severity))
            .max();
        match step {
            Step::Run if self.is_running() => Some(Tone::Busy),
            Step::Run => match self.run.as_ref()?.outcome()? {
                Outcome::Succeeded => Some(Tone::Good),
                Outcome::Failed => Some(Tone::Error),
                Outcome::Interrupted => Some(Tone::Warning),
                Outcome::Declined | Outcome::Unanswered => None,
            },
            Step::Review if self.is_surveying() => Some(Tone::Busy),
            _ if worst >= Some(Tone::Warning) => worst,
            _ if self.document.spec().hosts.is_empty() => None,
            Step::Access => (!self.live.hosts.is_empty()).then_some(Tone::Good),
            Step::Review => (self.is_checked() && self.plan.is_some()).then_some(Tone::Good),
            _ => Some(Tone::Good),
        }
    }

    /// The next move, in a line.
    pub fn advice(&self) -> Option<(Tone, String)> {
        if self.question.is_some() {
            return Some((Tone::Warning, "A question is waiting until you finish typing.".to_owned()));
        }
        if self.job.as_ref().is_some_and(|job| job.stopping) {
            return Some((Tone::Busy, "Stopping at a safe point. Ctrl-C again leaves at once.".to_owned()));
        }
        if self.is_surveying() {
            let done = self.survey.hosts.values().filter(|host| host.status().is_final()).count();
            return Some((
                Tone::Busy,
                format!("Checking the hosts: {done} of {}", self.document.spec().hosts.len()),
            ));
        }
        if !matches!(self.overlay, Overlay::None) || self.typing.is_some() || self.is_running() {
            return None;
        }
        let (spec, guided) = (self.document.spec(), self.proposal.is_some());
        let text = match self.step {
            _ if self.document.locked().is_some() => "The vault is locked. Press c to give its password.",
            _ if self.document.is_broken() => {
                "A file does not parse; this is its last good state. Press e to mend it."
            }
            Step::Hosts if spec.hosts.is_empty() => return None,
            Step::Hosts if self.live.cluster.is_some() => {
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
            Step::Access if self.step_tone(Step::Access) == Some(Tone::Error) => {
                "Mend the access, then press c to try again."
            }
            step if step.form().is_some() && self.step_tone(step) == Some(Tone::Error) => MEND,
            Step::Endpoint if guided && spec.endpoint.mode == EndpointMode::Localhost => {
                "This needs no spare address. If you have one, haproxy gives kubectl a VIP."
            }
            Step::LoadBalancers if guided => "This step is optional. Press n to review the plan.",
            Step::Review if !self.blockers().is_empty() => MEND,
            Step::Review if !self.is_checked() => "Press c to connect and plan. That changes nothing.",
            Step::Review => "Press r to run.",
            Step::Run => match self.run.as_ref().and_then(|run| run.outcome()) {
                Some(Outcome::Succeeded) => "Press t for the timeline, or 1 for the state of the cluster.",
                Some(Outcome::Failed) if any_error(&self.findings) => {
                    "Press 6 to go through the findings, or r to try again."
                }
                Some(Outcome::Failed) => "Mend the cause, on the host or with e, then press r to carry on.",
                Some(Outcome::Interrupted) => "Press r to carry on. Finished steps are kept.",
                _ => "Press r to run.",
            },
            _ if guided => "Change what you need, then press n.",
            _ => return None,
        };
        Some((Tone::Note, text.to_owned()))
    }
}
