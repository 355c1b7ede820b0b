//! Spec and facts in, findings out.

mod files;

pub use files::files;
