//! The operations that both faces offer.

pub mod probe;
