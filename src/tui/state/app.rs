//! The wizard's state as a whole.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use ratatui::layout::Rect;

use super::document::Reading;
use super::hosts::HostTable;
use super::{
    Cursor, Dialog, Document, Editor, Effect, Input, Kind, Live, Log, LogReader, Next, Plan, Probe, Proposal,
    Run, Task, Verdict,
};
use crate::finding::{self, Finding, Severity};
use crate::prompt::Question;
use crate::spec::{self, Field};
use crate::tui::keys::{Action, Context};
use crate::tui::theme::Theme;

pub struct App {
    pub theme: Theme,
    pub now: Timestamp,
    pub document: Document,
    /// Present during a guided first install.
    pub proposal: Option<Proposal>,

    pub step: Step,
    pub focus: Focus,
    pub overlay: Overlay,
    /// The last is on top.
    pub dialogs: Vec<Dialog>,
    pub typing: Option<Typing>,
    /// What the last key did, or why it did nothing.
    pub notice: Option<(Tone, String)>,
    pub table: HostTable,
    pub grid: Grid,
    pub form_cursor: Cursor,
    pub plan_cursor: Cursor,
    pub finding_cursor: Cursor,
    /// Left by the view for the next click.
    pub targets: RefCell<Vec<(Rect, Target)>>,

    /// The files', the hosts' and the probes' together, worst first.
    pub findings: Vec<Finding>,
    /// Each host's worst finding, as an index into `findings`.
    pub blamed: HashMap<String, usize>,
    /// No connection is opened before this is set.
    pub may_connect: bool,
    pub live: Live,
    /// `live` may hold names and addresses that the files still lack.
    pub fresh_survey: bool,
    pub host_findings: Vec<Finding>,
    /// The reading of the files that `host_findings` and `plan` belong to.
    pub checked: Option<Arc<Reading>>,
    pub plan: Option<Plan>,
    /// Without a verdict while pending.
    pub probes: Vec<(Probe, Option<Verdict>)>,

    pub job: Option<Job>,
    /// Starts when the job in hand is over.
    pub queued: Option<Task>,
    pub after_save: Option<Next>,
    /// Held back while the operator types, so that no key meant for a field answers it.
    pub question: Option<Question>,
    pub survey: Run,
    pub run: Option<Run>,
    pub exit_status: u8,
    pub effects: Vec<Effect>,
}

pub struct Job {
    pub task: Task,
    pub reading: Arc<Reading>,
    pub stopping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Hosts,
    Access,
    Network,
    Endpoint,
    LoadBalancers,
    Review,
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    Step,
    Findings,
}

/// What is shown in the step's place.
pub enum Overlay {
    None,
    Editor(Box<Editor>),
    Log { host: String, reader: LogReader },
    Pictures,
}

pub struct Typing {
    pub input: Input,
    pub what: Typed,
}

pub enum Typed {
    /// Each key is tried on the files as they were at `before`.
    Field {
        field: Box<Field>,
        before: Arc<Reading>,
        fault: Option<String>,
    },
    Filter,
}

#[derive(Default)]
pub struct Grid {
    pub cursor: Cursor,
    pub filter: String,
    pub timeline: bool,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Good,
    Note,
    Unknown,
    Busy,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Step(Step),
    Hint(Action),
    Row(usize),
    Finding(usize),
    Text,
}

impl From<Severity> for Tone {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Note => Self::Note,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Error,
        }
    }
}

impl Step {
    pub const ALL: [Self; 7] = [
        Self::Hosts,
        Self::Access,
        Self::Network,
        Self::Endpoint,
        Self::LoadBalancers,
        Self::Review,
        Self::Run,
    ];

    pub fn title(self) -> &'static str {
        ["Hosts", "Access", "Network", "Endpoint", "Load balancers", "Review", "Run"][self as usize]
    }

    pub fn form(self) -> Option<spec::Step> {
        use spec::Step::*;
        [Hosts, Access, Network, Endpoint, LoadBalancers].get(self as usize).copied()
    }

    /// Where a finding is mended.
    pub fn of(finding: &Finding) -> Self {
        let form = finding.setting.and_then(spec::setting::named).and_then(|setting| setting.step);
        let begins = |starts: &[&str]| starts.iter().any(|start| finding.id.starts_with(start));
        match Self::ALL.into_iter().find(|step| form.is_some() && step.form() == form) {
            Some(step) => step,
            None if begins(&["ssh-", "sudo-"]) => Self::Access,
            None if begins(&["endpoint-", "vip-"]) => Self::Endpoint,
            None if begins(&["pool-"]) => Self::LoadBalancers,
            None if !finding.hosts.is_empty() || begins(&["etcd-", "control-plane-", "group-"]) => {
                Self::Hosts
            }
            None => Self::Review,
        }
    }
}

impl App {
    pub fn new(theme: Theme, document: Document, now: Timestamp) -> Self {
        Self {
            theme,
            now,
            document,
            proposal: None,
            step: Step::Hosts,
            focus: Focus::Step,
            overlay: Overlay::None,
            dialogs: Vec::new(),
            typing: None,
            notice: None,
            table: HostTable::default(),
            grid: Grid::default(),
            form_cursor: Cursor::default(),
            plan_cursor: Cursor::default(),
            finding_cursor: Cursor::default(),
            targets: RefCell::default(),
            findings: Vec::new(),
            blamed: HashMap::new(),
            may_connect: false,
            live: Live::default(),
            fresh_survey: false,
            host_findings: Vec::new(),
            checked: None,
            plan: None,
            probes: Vec::new(),
            job: None,
            queued: None,
            after_save: None,
            question: None,
            survey: Run::default(),
            run: None,
            exit_status: 0,
            effects: Vec::new(),
        }
    }

    /// Which rows of the key table hold now, innermost first.
    pub fn contexts(&self) -> Vec<Context> {
        use Context::*;
        let inner: &[Context] = match (self.dialogs.last().map(|dialog| &dialog.kind), &self.overlay) {
            (Some(Kind::Ask { .. }), _) => &[Typing],
            _ if self.typing.is_some() => &[Typing],
            (Some(Kind::Read), _) | (None, Overlay::Pictures) => &[Reading, Moving],
            (Some(Kind::Confirm(_)), _) => &[Question, Moving],
            (Some(Kind::Unsaved(_)), _) => &[Unsaved, Moving],
            (Some(Kind::Menu(_)), _) => &[Menu, Moving],
            (Some(Kind::Entries(_)), _) => &[Entries, Moving],
            (Some(Kind::Host(_)), _) => &[Form, Fields, Moving],
            (None, Overlay::Editor(_)) => &[Editor],
            (None, Overlay::Log { .. }) => &[Log, Wizard, Moving],
            (None, Overlay::None) => match self.step {
                Step::Run => &[Run, Wizard, Moving],
                _ if self.focus == Focus::Findings => &[Findings, Editing, Wizard, Moving],
                Step::Hosts => &[Hosts, Editing, Wizard, Moving],
                Step::Review => &[Review, Editing, Wizard, Moving],
                _ => &[Form, Editing, Wizard, Moving],
            },
        };
        [inner, &[Always]].concat()
    }

    /// A job that changes hosts is under way.
    pub fn is_running(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.task != Task::Survey)
    }

    pub fn is_surveying(&self) -> bool {
        self.job.is_some() && !self.is_running()
    }

    /// The hosts have been checked against the files as they are now.
    pub fn is_checked(&self) -> bool {
        self.checked.as_ref().is_some_and(|checked| Arc::ptr_eq(checked, self.document.reading()))
    }

    /// Whether the screen changes by itself, so that it needs a clock.
    pub fn is_animated(&self) -> bool {
        let waits = self.dialogs.iter().any(Dialog::is_question);
        (self.job.is_some() && !waits) || self.probes.iter().any(|(_, verdict)| verdict.is_none())
    }

    pub fn log_of(&self, host: &str) -> Option<&Log> {
        Some(&self.run.as_ref()?.hosts.get(host)?.log)
    }

    pub fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.notice = Some((tone, text.into()));
    }

    /// The form in view: a host's own, or the step's.
    pub fn fields(&self) -> Vec<Field> {
        let host = self.dialogs.iter().find_map(Dialog::host);
        match (host, self.step.form()) {
            (Some(host), _) => self.host_fields(host),
            (None, Some(form)) => self.document.fields(form, None),
            (None, None) => Vec::new(),
        }
    }

    pub fn host_fields(&self, host: &str) -> Vec<Field> {
        let forms = [spec::Step::Hosts, spec::Step::Access].into_iter();
        forms
            .flat_map(|form| self.document.fields(form, Some(host)))
            .filter(|field| field.setting.per_host)
            .collect()
    }

    /// Gathers `findings` again, and keeps the cursor on the one that it was on.
    pub fn collect_findings(&mut self) {
        let selected =
            self.finding_cursor.of(&self.findings).filter(|_| self.focus == Focus::Findings).cloned();
        // A first install has no faults to speak of before it has a host.
        let blank = self.proposal.is_some()
            && !self.document.is_broken()
            && self.document.inventory().hosts().len() == 0;
        let mut findings = if blank { Vec::new() } else { self.document.findings().to_vec() };
        findings.extend(self.host_findings.iter().cloned());
        for finding in self.probes.iter().filter_map(|(_, verdict)| verdict.as_ref()?.finding.as_ref()) {
            let known = findings.iter().any(|known| known.setting == finding.setting && known.is_error());
            if !known && !findings.iter().any(|known| known.id == finding.id) {
                findings.push(finding.clone());
            }
        }
        self.findings = finding::group(findings);
        for finding in &mut self.findings {
            finding.message = crate::text::safe(&finding.message);
            finding.fix = crate::text::safe(&finding.fix);
        }
        self.findings
            .sort_by_key(|finding| (std::cmp::Reverse(finding.severity), Step::of(finding) != self.step));
        self.blamed.clear();
        for (index, finding) in self.findings.iter().enumerate().rev() {
            self.blamed.extend(finding.hosts.iter().map(|host| (host.clone(), index)));
        }
        self.finding_cursor.at =
            self.findings.iter().position(|each| Some(each) == selected.as_ref()).unwrap_or(0);
        if self.findings.is_empty() {
            self.focus = Focus::Step;
        }
    }
}
