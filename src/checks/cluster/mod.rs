//! The inventory against the cluster that is there, or is not. Every operation's guards are here.

mod apply;
mod drift;
mod foreign;
mod identity;
mod preconditions;
mod removal;
mod reset;
mod static_pods;
#[cfg(test)]
mod tests;
mod unsupported;

pub use apply::{apply, unverified_nodes};
pub use drift::{drift, unreadable_record};
pub use identity::identity;
pub use preconditions::{ClusterNeed, preconditions};
pub use removal::{named_by_endpoint, removal};
pub use reset::{lacks_control_plane, reset, serves_another_cluster};
pub use static_pods::edited_static_pods;
pub use unsupported::{depends_on_cluster, is_for_new_cluster, weigh_unsupported};
