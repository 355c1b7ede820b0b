//! The operations that both faces offer. Each speaks only through events and questions.

mod apply;
mod bundle;
mod conduct;
pub mod explain;
mod job;
mod lock;
mod preflight;
pub mod probe;
mod remove;
pub mod report;
mod reset;
mod review;
mod settle;
mod status;
mod supply;
mod survey;

pub use apply::{PlannedChange, apply, plan};
pub use bundle::{Order, bundle};
pub use job::{Job, Options, Session};
pub use preflight::{check, tally};
pub use remove::{Removal, remove};
pub use reset::reset;
pub use review::review;
pub use status::{Report, kubeconfig, status};
