//! Dialogs as data: what each shows, and what follows from its answer.

use std::path::PathBuf;

use super::{Cursor, Entries, Input, Plan, Program, Scroll, Step, Task};
use crate::finding::Finding;
use crate::prompt::Question;
use crate::secret::Secret;
use crate::spec::Setting;
use crate::tui::keys::Context;

pub struct Dialog {
    pub title: String,
    pub body: Body,
    pub kind: Kind,
    pub scroll: Scroll,
    pub cursor: Cursor,
}

pub enum Body {
    Text(Vec<String>),
    /// The unsaved changes.
    Diff(String),
    /// What a run's question tells, and the unsaved changes.
    Start {
        details: Vec<String>,
        diff: String,
    },
    /// An operation's plan for every host, or else what stands in its way.
    Preview(Result<Plan, Vec<Finding>>),
    Help(Vec<Context>),
    Finding(Box<Finding>),
    /// Of this host.
    Plan(String),
}

pub enum Kind {
    Read,
    Confirm(Next),
    /// Unsaved work stands in the way of this.
    Unsaved(Next),
    Ask {
        input: Input,
        purpose: Purpose,
        fault: Option<String>,
    },
    Menu(Vec<(String, Next)>),
    Entries(Entries),
    /// One host's settings, or only one setting.
    Form {
        host: Option<String>,
        only: Option<&'static Setting>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Nothing,
    /// Says yes to the job's question.
    Agree,
    Open(Option<PathBuf>),
    AskForInventory,
    Save(Box<Next>),
    Start(Task),
    /// Runs `apply`, and says yes to these questions if it asks the very same.
    Approve(Vec<Question>),
    /// Puts this release in the inventory, and previews the upgrade.
    UpgradeTo(semver::Version),
    Ask(BackupQuestion),
    Show(Step),
    Launch(Program),
    Write {
        path: PathBuf,
        text: String,
    },
    /// Takes hosts out of the inventory.
    Forget(Vec<String>),
    EditFile(PathBuf),
    Quit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    /// The job's question.
    Secret,
    /// The job's question, answered by typing this.
    Word(String),
    VaultPassword,
    Inventory,
    AddHosts,
    Rename(String),
    Backup(BackupQuestion),
    /// For a setting or an action, among the keys of these contexts and those of the steps.
    Search(Vec<Context>),
}

/// Each holds the answers so far.
#[derive(Clone, Debug, PartialEq)]
pub enum BackupQuestion {
    Output,
    Encryption(PathBuf),
    Again(PathBuf, Secret),
    File { is_drill: bool },
    Key { path: PathBuf, is_drill: bool },
}

impl Purpose {
    pub fn is_masked(&self) -> bool {
        use BackupQuestion::{Again, Encryption, Key};
        matches!(
            self,
            Self::Secret | Self::VaultPassword | Self::Backup(Encryption(_) | Again(..) | Key { .. })
        )
    }
}

impl Kind {
    pub fn ask(purpose: Purpose, text: &str) -> Self {
        let input = if purpose == Purpose::AddHosts { Input::of_lines() } else { Input::default() };
        Self::Ask { input: input.with(text), purpose, fault: None }
    }
}

impl Dialog {
    pub fn new(title: impl Into<String>, kind: Kind) -> Self {
        let (scroll, cursor) = Default::default();
        Self { title: title.into(), body: Body::Text(Vec::new()), kind, scroll, cursor }
    }

    pub fn host_form(host: &str) -> Self {
        Self::new(host, Kind::Form { host: Some(host.to_owned()), only: None })
    }

    pub fn body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.body(Body::Text(vec![text.into()]))
    }

    pub fn host(&self) -> Option<&str> {
        if let Kind::Form { host, .. } = &self.kind { host.as_deref() } else { None }
    }

    /// Whether a job waits for its answer.
    pub fn is_question(&self) -> bool {
        matches!(
            self.kind,
            Kind::Confirm(Next::Agree) | Kind::Ask { purpose: Purpose::Secret | Purpose::Word(_), .. }
        )
    }
}

impl From<Question> for Dialog {
    fn from(question: Question) -> Self {
        let (title, details, kind) = match question {
            Question::Confirm { title, details } => (title, details, Kind::Confirm(Next::Agree)),
            Question::Typed { title, details, word } | Question::Attest { title, details, word, .. } => {
                (title, details, Kind::ask(Purpose::Word(word), ""))
            }
            Question::HostKeys { mut details } => {
                details.insert(
                    0,
                    "Compare them with the hosts' own. ssh remembers those that you accept.\n ".to_owned(),
                );
                ("Accept these unknown host keys?".to_owned(), details, Kind::Confirm(Next::Agree))
            }
            Question::Secret { title, why } => (
                title,
                vec![format!("{why}\nIt is kept in memory until you quit.").trim_start().to_owned()],
                Kind::ask(Purpose::Secret, ""),
            ),
        };
        let details = details.iter().map(|line| crate::text::safe(line)).collect();
        Self::new(crate::text::safe(&title), kind).body(Body::Text(details))
    }
}
