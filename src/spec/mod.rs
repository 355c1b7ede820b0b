//! The typed cluster, read from the inventory through one table of settings.

mod addons;
mod cluster;
mod endpoint;
mod host;
mod layout;
mod supply;

pub use addons::*;
pub use cluster::*;
pub use endpoint::*;
pub use host::*;
pub use layout::*;
pub use supply::*;
