//! The steps of each phase.
