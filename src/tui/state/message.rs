//! What comes into the wizard, and what it asks to have done.

use std::path::PathBuf;

use super::{Live, Plan, Probe, Run, Verdict};
use crate::engine::Event;
use crate::finding::Finding;
use crate::inventory::Workspace;
use crate::ops::{Apply, Operation};
use crate::prompt::{Answer, Question};

pub enum Message {
    Terminal(crossterm::event::Event),
    Opened(Result<Opened, Vec<Finding>>),
    Saved(Result<(), Finding>),
    Event(Event),
    Asked(Question),
    /// The job is over. A survey brings what it saw, and a plan if no error stood in the way.
    Done(Option<(Live, Option<Plan>)>),
    Probed(Probe, Verdict),
}

pub struct Opened {
    pub workspace: Workspace,
    /// There was no inventory, so this is a first install.
    pub is_new: bool,
    pub last_run: Option<Run>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Checks the hosts and plans; changes nothing.
    Survey,
    Run(Operation),
}

impl Task {
    pub const APPLY: Self = Self::Run(Operation::Apply(Apply { host: None, from: None }));
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    /// This inventory, or without one those of the command line, or a new one.
    Open(Option<PathBuf>),
    Save,
    Start(Task),
    Stop,
    Answer(Answer),
    /// Replaces the probes that are under way.
    Probe(Vec<Probe>),
    Redraw,
    Quit(u8),
}
