//! What is so now.

pub mod evidence;
