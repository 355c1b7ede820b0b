//! Spec and facts in, findings out.
