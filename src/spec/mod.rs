//! The typed cluster, read from the inventory through one table of settings.

mod addons;
mod cluster;
mod endpoint;
pub mod foreign;
mod form;
pub mod groups;
mod host;
mod jinja;
mod kind;
mod layout;
pub mod local_file;
mod manifest_file;
pub mod names;
mod passed_on;
mod patch_folder;
mod read;
mod releases;
mod security;
mod supply;
mod table;
mod timeouts;
pub mod versions;

#[cfg(test)]
mod fixture;

pub use addons::*;
pub use cluster::*;
pub use endpoint::*;
#[cfg(test)]
pub use fixture::*;
pub use form::{Field, fields};
pub use groups::Role;
pub use host::*;
pub use jinja::with_defaults;
pub use kind::{Kind, word};
pub use layout::*;
pub use passed_on::{Parser, PassedOn};
pub use read::{Overrides, merge, read};
pub use releases::*;
pub use security::*;
pub use supply::*;
pub use table::{Change, Feed, Fixed, SOURCE_KIND, Setting, Step, is_hosts_own, setting, settings};
pub use timeouts::Timeouts;
