//! A setting that is a list, edited an entry at a time: labels, taints, names and address pools.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Document;
use crate::edit::Edit;
use crate::spec::{AddressRange, Field, Kind, Setting, Taint, names, setting};

#[derive(Clone)]
pub struct Entries {
    pub setting: &'static Setting,
    /// None for a setting of the whole cluster.
    pub hosts: Vec<String>,
}

impl Entries {
    /// Whether a field has a shape that can be taken apart and put together again without loss.
    pub fn suit(field: &Field) -> bool {
        let is_list = field.setting.kind == Kind::List
            || [setting::NODE_LABELS, setting::NODE_TAINTS].contains(&field.setting);
        let plain = !field.effective().starts_with(['{', '[']);
        !field.secret && (field.setting == setting::METALLB_CONFIG || (is_list && plain))
    }

    pub fn is_pools(&self) -> bool {
        [setting::METALLB_CONFIG, setting::KUBERNETES_LOADBALANCER_ADDRESSES].contains(&self.setting)
    }

    pub fn example(&self) -> &'static str {
        match self.setting {
            row if row == setting::NODE_LABELS => "A label, such as disk=ssd.",
            row if row == setting::NODE_TAINTS => "A taint, such as dedicated=batch:NoSchedule.",
            row if row == setting::METALLB_CONFIG => {
                "A pool and a range, such as primary: 192.0.2.200-192.0.2.220."
            }
            _ if self.is_pools() => {
                "A range such as 192.0.2.200-192.0.2.220, or a CIDR such as 192.0.2.224/28."
            }
            _ => self.setting.help,
        }
    }

    pub fn fields(&self, document: &Document) -> Vec<Field> {
        let field = |host| document.field(self.setting, host);
        match &self.hosts[..] {
            [] => field(None).into_iter().collect(),
            hosts => hosts.iter().filter_map(|host| field(Some(host))).collect(),
        }
    }

    /// Each entry, with the number of hosts that have it.
    pub fn list(&self, document: &Document) -> Vec<(String, usize)> {
        let mut counted: IndexMap<String, usize> = IndexMap::new();
        for entry in self.fields(document).iter().flat_map(items) {
            *counted.entry(entry).or_default() += 1;
        }
        counted.into_iter().collect()
    }

    /// The ranges that an entry of a pool stands for, if all of them parse.
    pub fn ranges(entry: &str) -> Option<Vec<AddressRange>> {
        let ranges = entry.split_once(':').map_or(entry, |(_, ranges)| ranges);
        ranges.split(',').map(|range| AddressRange::parse(range.trim()).ok()).collect()
    }

    /// The edits that put `new` in the place of `old`; either may be absent.
    pub fn replace(
        &self,
        document: &Document,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<Vec<Edit>, String> {
        if let Some(new) = new.filter(|new| !self.accepts(new)) {
            return Err(format!("{new:?} does not fit. {}", self.example()));
        }
        let mut edits = Vec::new();
        for field in self.fields(document) {
            let before = items(&field);
            let mut after = before.clone();
            match (before.iter().position(|item| Some(item.as_str()) == old), new) {
                (Some(at), Some(new)) => new.clone_into(&mut after[at]),
                (Some(at), None) => drop(after.remove(at)),
                (None, Some(new)) if !before.iter().any(|item| item == new) => after.push(new.to_owned()),
                (None, _) => {}
            }
            if after != before {
                edits.push(if self.setting == setting::METALLB_CONFIG {
                    metallb(&field, &after)
                } else {
                    field.parse(&after.join(", "))?
                });
            }
        }
        Ok(edits)
    }

    fn accepts(&self, entry: &str) -> bool {
        match self.setting {
            row if row == setting::NODE_LABELS => {
                entry.split_once('=').is_some_and(|(k, v)| names::is_label_key(k) && names::is_label_value(v))
            }
            row if row == setting::NODE_TAINTS => Taint::parse(entry).is_some(),
            row if row == setting::METALLB_CONFIG
                && entry.split_once(':').is_none_or(|(pool, _)| names::dns_fault(pool).is_some()) =>
            {
                false
            }
            _ => !self.is_pools() || Self::ranges(entry).is_some(),
        }
    }
}

fn items(field: &Field) -> Vec<String> {
    if field.setting != setting::METALLB_CONFIG {
        return field.effective().split(", ").filter(|item| !item.is_empty()).map(str::to_owned).collect();
    }
    let config: Value = serde_json::from_str(field.effective()).unwrap_or_default();
    let mut items = Vec::new();
    for (name, pool) in config["address_pools"].as_object().into_iter().flatten() {
        let ranges = Kind::List.accept(&pool["ip_range"]).unwrap_or_default();
        let ranges = ranges.as_array().into_iter().flatten().filter_map(Value::as_str);
        items.extend(ranges.map(|range| format!("{name}: {range}")));
    }
    items
}

/// Keeps each pool's other options. A new pool is announced on layer 2, and an empty one goes.
fn metallb(field: &Field, items: &[String]) -> Edit {
    let mut config: serde_json::Map<String, Value> =
        serde_json::from_str(field.effective()).unwrap_or_default();
    let old = config.get("address_pools").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut ranges: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (pool, range) in items.iter().filter_map(|item| item.split_once(':')) {
        ranges.entry(pool).or_default().extend(range.split(',').map(str::trim));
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
