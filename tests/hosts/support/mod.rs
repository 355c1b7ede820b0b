//! What every scenario is written with.

// Each scenario file uses its own part of this.
#![allow(dead_code, unused_imports)]

mod cluster;
mod inventory;
mod lab;
mod outcome;
mod shared;
mod terminal;
mod wait;

pub use lab::{Lab, VIP};
pub use outcome::Outcome;
pub use shared::{SharedLab, shared};
pub use terminal::{Terminal, key};
pub use wait::{wait_for, wait_until};
