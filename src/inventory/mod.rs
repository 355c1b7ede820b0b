//! Ansible's inventory formats and precedence.
//!
//! A [`Workspace`] holds the text of the user's files, and is the only thing that edits or saves them.
//! An [`Inventory`] is what that text means: hosts, groups, and variables that know their place.

mod build;
mod document;
mod edit;
mod encoding;
mod extra;
mod fault;
mod hierarchy;
mod hostnames;
mod ini;
mod limits;
mod listing;
mod located;
mod masking;
mod model;
mod node;
mod pattern;
mod save;
mod secrecy;
mod sources;
mod template;
#[cfg(test)]
mod tests;
mod variables;
mod vars_files;
mod vault;
mod workspace;
mod yaml;

pub use encoding::decode;
pub use ini::host_line;
pub use located::{Definition, Located};
pub use masking::{MaskedLines, mask, mask_quoted, secret_start};
pub use model::Inventory;
pub use node::is_template;
pub use secrecy::is_secret_name;
pub use sources::{Sources, discover};
pub use variables::HostSet;
pub use workspace::Workspace;
