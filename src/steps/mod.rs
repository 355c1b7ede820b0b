//! What the steps of every phase are made of.

pub mod delivery;
pub mod drain;
pub mod etcd;
pub mod files;
pub mod kubeadm;
pub mod maintenance;
mod plan;
pub mod pods;
pub mod pulls;
pub mod rollout;
pub mod run;
pub mod scratch;
pub mod test_pod;
pub mod timer;
pub mod token;
pub mod turns;
pub mod wait;

pub use plan::Plan;
pub use run::{Rebooting, Run, Scope, Target};

/// Shell functions that start and watch a node's services.
pub const SERVICES_SHELL: &str = include_str!("services.sh");
/// Shell functions that take a node apart.
pub const TEARDOWN_SHELL: &str = include_str!("teardown.sh");
