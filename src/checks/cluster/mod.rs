//! The inventory against the cluster that is there, or is not.

mod drift;
mod foreign;
mod guards;
mod removal;
#[cfg(test)]
mod tests;
mod unsupported;

pub use drift::drift;
pub use guards::{existence, guards};
pub use removal::removal;
pub use unsupported::{depends_on_cluster, weigh_unsupported};
