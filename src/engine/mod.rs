//! Runs a graph of (host, step) with bounded concurrency. Knows nothing of Kubernetes or terminals.

mod event;
mod graph;
pub mod journal;
mod meter;
mod report;
mod run;
mod tail;
#[cfg(test)]
mod tests;
mod throttle;

pub use event::{Event, Failure, Outcome, Status, StepId, What};
pub use graph::{Change, Done, Graph, Impact, Step};
pub use meter::Meter;
pub use report::{Events, Progress, Reporter};
pub use run::{Retries, Summary, run};
