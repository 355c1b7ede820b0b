//! Spec in, files out.
