//! Spec and facts in, findings out.

pub mod hosts;

mod files;

pub use files::files;
