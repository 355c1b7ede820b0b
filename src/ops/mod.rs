//! The operations that both faces offer.
