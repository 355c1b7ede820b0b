//! The operations that both faces offer.

pub mod explain;
pub mod probe;
