//! The pools of `metallb_config`, as one entry for each range.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::edit::Edit;
use crate::spec::{Field, Kind};

pub fn items(field: &Field) -> Vec<String> {
    let config = field.structure().unwrap_or_default();
    let mut items = Vec::new();
    for (name, pool) in config["address_pools"].as_object().into_iter().flatten() {
        let ranges = Kind::List.accept(&pool["ip_range"]).unwrap_or_default();
        let ranges = ranges.as_array().into_iter().flatten().filter_map(Value::as_str);
        items.extend(ranges.map(|range| format!("{name}: {range}")));
    }
    items
}

/// Keeps each pool's other options. A new pool is announced on layer 2, and an empty one goes.
pub fn assemble(field: &Field, items: &[String]) -> Edit {
    let mut config: Map<String, Value> =
        field.structure().and_then(|it| it.as_object().cloned()).unwrap_or_default();
    let old = config.get("address_pools").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut ranges: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (pool, range) in items.iter().filter_map(|item| item.split_once(':')) {
        ranges.entry(pool).or_default().push(range.trim());
    }
    let mut layer2 = config.get("layer2").and_then(Value::as_array).cloned().unwrap_or_default();
    layer2.retain(|name| name.as_str().is_some_and(|name| ranges.contains_key(name)));
    layer2.extend(ranges.keys().filter(|name| !old.contains_key(**name)).map(|name| json!(name)));
    let pool = |(name, ranges): (&str, Vec<&str>)| {
        let mut pool = old.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
        pool.insert("ip_range".to_owned(), ranges.into());
        (name.to_owned(), Value::from(pool))
    };
    config.insert("address_pools".to_owned(), ranges.into_iter().map(pool).collect());
    if !layer2.is_empty() || config.contains_key("layer2") {
        config.insert("layer2".to_owned(), layer2.into());
    }
    field.set(config)
}
