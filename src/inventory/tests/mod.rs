//! Tests through `Workspace` and `Inventory`, the way the rest of the program uses them.

mod bulk;
mod edits;
mod files;
mod generate;
mod properties;
mod reading;
mod templates;

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{Inventory, Sources, Workspace};
use crate::edit::{Edit, Scope};
use crate::finding::Finding;
use crate::secret::Secret;

fn read(texts: &[(&str, &str)]) -> Inventory {
    Workspace::from_texts(texts).inventory().unwrap()
}

fn value(inventory: &Inventory, host: &str, name: &str) -> Value {
    inventory.var(host, name).unwrap_or_else(|| panic!("{name} is not set")).unwrap().value
}

fn set_cluster(name: &str, value: impl Into<Value>) -> Edit {
    Edit::SetVar { scope: Scope::Cluster, name: name.into(), value: value.into() }
}

fn listing(workspace: &Workspace) -> Value {
    serde_json::to_value(workspace.inventory().unwrap().list_json()).unwrap()
}

/// `id file:line`
fn summary(finding: &Finding) -> String {
    format!("{} {}", finding.id, finding.place.as_ref().map(ToString::to_string).unwrap_or_default())
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn open(inventory: &Path, passwords: &[&str]) -> Workspace {
    let vault_passwords = passwords.iter().map(|password| Secret::new(*password)).collect();
    Workspace::open(&Sources { inventories: vec![inventory.into()], vault_passwords, ..Sources::default() })
        .unwrap()
}
