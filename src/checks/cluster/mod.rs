//! The inventory against the cluster that is there, or is not. Every operation's guards are here.

mod adoption;
mod advice;
mod apply;
mod drains;
mod drift;
pub mod endpoint_move;
mod foreign;
mod honoured;
mod identity;
mod maintenance;
mod preconditions;
mod removal;
mod renewal;
mod reset;
mod restore;
mod static_pods;
#[cfg(test)]
mod tests;
mod unsupported;
mod upgrade;

pub use adoption::adoption;
pub use advice::{depends_on_builder, fit_advice};
pub use apply::{apply, unverified_nodes};
pub use drains::drains;
pub use drift::{drift, unreadable_record};
pub use honoured::{honoured, newly_honoured};
pub use identity::{identity, in_other_cluster};
pub use maintenance::{in_our_hands, maintenance, outages, unhealthy, would_not_return};
pub use preconditions::{ClusterNeed, preconditions};
pub use removal::{named_by_endpoint, removal};
pub use renewal::{renewal, stopped_hosts};
pub use reset::{lacks_control_plane, reset, serves_another_cluster};
pub use restore::{
    RESTORE_TURN, better_member, holders_of_data, is_being_restored_from, kubelet_too_new, lost_hosts,
    restore, restore_from_member, restore_onto, still_runs,
};
pub use static_pods::edited_static_pods;
pub use unsupported::{depends_on_cluster, is_for_new_cluster, weigh_unsupported};
pub use upgrade::{lack_of_space, removed_apis, upgrade};
