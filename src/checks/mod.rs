//! Spec and facts in, findings out.

pub mod adoption;
pub mod cluster;
pub mod health;
pub mod hosts;

mod clocks;
mod eviction;
mod files;

pub use files::{files, pulls_despite_a_bundle};
