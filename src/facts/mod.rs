//! What is so now.
