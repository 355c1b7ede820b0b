//! YAML as Ansible reads it: version 1.1, with merge keys and the `!vault` and `!unsafe` tags.

pub mod groups;
pub mod scalar;
pub mod syntax;
pub mod value;
