//! Tests through `Workspace` and `Inventory`, the way the rest of the program uses them.

mod edits;
mod templates;

use serde_json::Value;

use super::{Inventory, Workspace};
use crate::finding::Finding;

fn read(texts: &[(&str, &str)]) -> Inventory {
    Workspace::from_texts(texts).inventory().unwrap()
}

fn value(inventory: &Inventory, host: &str, name: &str) -> Value {
    inventory.var(host, name).unwrap_or_else(|| panic!("{name} is not set")).unwrap().value
}

/// `id file:line`
fn summary(finding: &Finding) -> String {
    format!("{} {}", finding.id, finding.place.as_ref().map(ToString::to_string).unwrap_or_default())
}
