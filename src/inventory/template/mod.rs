//! Jinja, evaluated only for the values that are asked for.

use serde_json::Value;

use super::located::Located;
use super::model::{HostId, Inventory};
use crate::finding::Finding;

type Defaults = Box<dyn Fn(&str) -> Option<Value> + Send + Sync>;

#[derive(Default)]
pub struct Templates {
    defaults: Option<Defaults>,
}

impl Templates {
    pub fn with_defaults(defaults: Defaults) -> Self {
        Self { defaults: Some(defaults) }
    }
}

pub fn evaluate(
    inventory: &Inventory,
    host: Option<HostId>,
    name: &str,
) -> (Option<Result<Located, Finding>>, bool) {
    let value = inventory.model.winner(host, name).map(|definition| {
        let raw = definition.raw();
        Ok(definition.locate(raw, false))
    });
    (value, inventory.model.names.get(name) == Some(&true))
}
