//! Everything that the wizard knows. `update` changes it and `view` draws it.

mod advice;
mod app;
mod cursor;
mod dialog;
mod document;
mod editor;
mod entries;
pub mod host_list;
mod hosts;
mod input;
pub mod live;
mod log;
mod message;
mod probe;
mod proposal;
mod run;

pub use app::{App, Focus, Job, Overlay, Step, Target, Tone, Typed, Typing};
pub use cursor::{Cursor, Scroll};
pub use dialog::{Body, Dialog, Kind, Next, Purpose};
pub use document::Document;
pub use editor::Editor;
pub use entries::Entries;
pub use hosts::{HostRow, Order};
pub use input::Input;
pub use live::{Live, Plan, Seen};
pub use log::{Log, LogLine, LogReader};
pub use message::{Effect, Message, Opened, Task};
pub use probe::{Probe, Verdict};
pub use proposal::{Proposal, overlap};
pub use run::{Ending, HostRun, Run, StepRun, word as status_word};
