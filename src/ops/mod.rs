//! The operations that both faces offer. Each speaks only through events and questions.

mod apply;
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
mod survey;

pub use apply::{Planned, PlannedChange, apply, plan};
pub use job::{Job, Options, Session};
pub use preflight::{Checked, check, tally};
pub use remove::{Removal, remove};
pub use reset::reset;
pub use review::{Review, review};
pub use status::{HostStatus, Report, kubeconfig, status};
