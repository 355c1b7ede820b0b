//! Dialogs as data: what each shows, and what follows from its answer.

use std::path::PathBuf;

use super::{Cursor, Entries, Input, Scroll, Task};
use crate::finding::Finding;
use crate::prompt::Question;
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
    Diff(String),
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
    /// One host's form.
    Host(String),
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
    ShowRun,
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
    /// An entry of the list beneath, replacing this one.
    Entry(Option<String>),
}

impl Purpose {
    pub fn is_masked(&self) -> bool {
        matches!(self, Self::Secret | Self::VaultPassword)
    }
}

impl Kind {
    pub fn ask(purpose: Purpose, text: &str) -> Self {
        Self::Ask { input: Input::new(text), purpose, fault: None }
    }
}

impl Dialog {
    pub fn new(title: impl Into<String>, kind: Kind) -> Self {
        let (scroll, cursor) = Default::default();
        Self { title: title.into(), body: Body::Text(Vec::new()), kind, scroll, cursor }
    }

    pub fn body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.body(Body::Text(vec![text.into()]))
    }

    pub fn host(&self) -> Option<&str> {
        if let Kind::Host(host) = &self.kind { Some(host) } else { None }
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
            Question::Secret { title } => (
                title,
                vec!["It is kept in memory until you quit.".to_owned()],
                Kind::ask(Purpose::Secret, ""),
            ),
        };
        let details = details.iter().map(|line| crate::text::safe(line)).collect();
        Self::new(crate::text::safe(&title), kind).body(Body::Text(details))
    }
}
