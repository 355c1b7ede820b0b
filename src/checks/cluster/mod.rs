//! The inventory against the cluster that is there, or is not.

mod drift;
mod guards;
mod removal;
#[cfg(test)]
mod tests;

pub use drift::drift;
pub use guards::{existence, guards};
pub use removal::removal;
