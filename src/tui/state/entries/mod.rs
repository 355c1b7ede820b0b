//! A setting that is a list or a map, edited an entry at a time.

mod metallb;
mod patterns;

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use serde_json::{Map, Value};

pub use patterns::NodeNames;

use super::{Document, Reading, address};
use crate::edit::Edit;
use crate::inventory::is_template;
use crate::spec::{AddressRange, Field, Kind, Setting, Taint, names, setting};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Each entry, with the number of hosts that have it.
type Counted = Vec<(String, usize)>;

#[derive(Clone)]
pub struct Entries {
    pub setting: &'static Setting,
    /// None for a setting of the whole cluster.
    pub hosts: Vec<String>,
    /// Present where labels or taints are in viya's shape, which goes by the nodes' own names.
    pub nodes: Option<NodeNames>,
    /// The last list, and the state of the files that it is of. A thousand hosts take half a frame to list.
    listed: RefCell<(Weak<Reading>, Counted)>,
}

impl Entries {
    pub fn new(setting: &'static Setting, hosts: Vec<String>) -> Self {
        Self { setting, hosts, nodes: None, listed: RefCell::default() }
    }

    pub fn suit(field: &Field) -> bool {
        !field.secret && matches!(field.setting.kind, Kind::List | Kind::Map | Kind::Data)
    }

    /// Whether the field is labels or taints that are, or would be, a map from a name pattern to a list.
    pub fn goes_by_node_name(field: &Field, is_viya: bool) -> bool {
        [setting::NODE_LABELS, setting::NODE_TAINTS].contains(&field.setting)
            && match field.structure() {
                Some(Value::Object(map)) if !map.is_empty() => {
                    field.setting == setting::NODE_TAINTS || map.values().any(Value::is_array)
                }
                Some(Value::Array(items)) if !items.is_empty() => false,
                _ => is_viya,
            }
    }

    pub fn is_pools(&self) -> bool {
        [setting::METALLB_CONFIG, setting::KUBERNETES_LOADBALANCER_ADDRESSES].contains(&self.setting)
    }

    pub fn example(&self) -> &'static str {
        match self.setting {
            row if row == setting::NODE_LABELS => "A label, such as disk=ssd.",
            row if row == setting::NODE_TAINTS => "A taint, such as dedicated=batch:NoSchedule.",
            row if row == setting::METALLB_CONFIG => "A pool and a range, such as primary: 192.0.2.200-220.",
            _ if self.is_pools() => "A range such as 192.0.2.200-220, or a CIDR such as 192.0.2.224/28.",
            row if row.kind == Kind::Map => "A key and its value, such as name: value.",
            row if row.kind == Kind::Data => "Keys and their values, such as name: a, size: 2.",
            _ => "One item, or several with commas between them.",
        }
    }

    fn fields(&self, document: &Document) -> Vec<Field> {
        let field = |host| document.field(self.setting, host);
        match &self.hosts[..] {
            hosts if hosts.is_empty() || self.nodes.is_some() => field(None).into_iter().collect(),
            hosts => hosts.iter().filter_map(|host| field(Some(host))).collect(),
        }
    }

    pub fn list(&self, document: &Document) -> Counted {
        let (now, mut listed) = (Arc::downgrade(document.reading()), self.listed.borrow_mut());
        if !listed.0.ptr_eq(&now) {
            *listed = (now, self.count(document));
        }
        listed.1.clone()
    }

    fn count(&self, document: &Document) -> Counted {
        let fields = self.fields(document);
        let all = fields
            .iter()
            .flat_map(|field| self.nodes.as_ref().map_or_else(|| items(field), |nodes| nodes.items(field)));
        let mut counted: IndexMap<String, usize> = IndexMap::new();
        all.for_each(|entry| *counted.entry(entry).or_default() += 1);
        counted.into_iter().collect()
    }

    /// The name in front of a pool's entry, and its ranges if all of them parse.
    pub fn pool(entry: &str) -> Option<(Option<&str>, Vec<AddressRange>)> {
        let named = entry.split_once(':').filter(|(name, _)| !name.contains('['));
        let ranges = named.map_or(entry, |(_, ranges)| ranges).split(',').map(address::range);
        Some((named.map(|(name, _)| name.trim()), ranges.collect::<Option<_>>()?))
    }

    /// The edits that put `new` in the place of `old`; either may be absent.
    pub fn replace(
        &self,
        document: &Document,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<Vec<Edit>, String> {
        if new.is_some_and(is_template) && !old.is_some_and(is_template) {
            return Err("this would be read as a template: write it in the file itself".to_owned());
        }
        let new = new.map(|text| self.read(text)).transpose()?.unwrap_or_default();
        let mut edits = Vec::new();
        for field in self.fields(document) {
            if let Some(nodes) = &self.nodes {
                edits.extend(nodes.replace(&field, old, &new)?);
                continue;
            }
            let before = items(&field);
            let mut after = before.clone();
            let at = before.iter().position(|item| Some(item.as_str()) == old);
            let fresh =
                new.iter().filter(|item| !before.contains(item) || Some(item.as_str()) == old).cloned();
            after.splice(at.map_or(before.len()..before.len(), |at| at..at + 1), fresh);
            if after != before {
                edits.push(assemble(&field, &after)?);
            }
        }
        Ok(edits)
    }

    /// The entries that typed text stands for, as they are listed.
    fn read(&self, text: &str) -> Result<Vec<String>, String> {
        let words = || text.split([',', ' ']).filter(|word| !word.is_empty());
        let each =
            |is_fine: fn(&str) -> bool| words().map(|word| is_fine(word).then(|| word.to_owned())).collect();
        let read: Option<Vec<String>> = match self.setting {
            row if row == setting::NODE_LABELS => each(|word| {
                word.split_once('=').is_some_and(|(k, v)| names::is_label_key(k) && names::is_label_value(v))
            }),
            row if row == setting::NODE_TAINTS => {
                if words().filter_map(Taint::parse).any(|taint| !EFFECTS.contains(&&*taint.effect)) {
                    return Err(format!("a taint ends in one of {}", EFFECTS.join(", ")));
                }
                each(|word| {
                    Taint::parse(word).is_some_and(|taint| {
                        names::is_label_key(&taint.key)
                            && taint.value.is_none_or(|v| names::is_label_value(&v))
                    })
                })
            }
            _ if self.is_pools() => self.read_pool(text),
            row if row.kind == Kind::List => {
                let items = text.split(',').map(|item| address::expand(item.trim()));
                Some(items.collect::<Result<Vec<_>, _>>()?.concat())
            }
            _ => Some(vec![text.to_owned()]),
        };
        read.ok_or_else(|| format!("this does not fit yet. {}", self.example()))
    }

    fn read_pool(&self, text: &str) -> Option<Vec<String>> {
        let (name, ranges) = Self::pool(text)?;
        let ranges: Vec<String> = ranges.iter().map(ToString::to_string).collect();
        match name {
            Some(name) if names::dns_fault(name).is_some() => None,
            _ if self.setting == setting::METALLB_CONFIG => {
                Some(ranges.iter().map(|range| format!("{}: {range}", name.unwrap_or("primary"))).collect())
            }
            Some(name) => Some(vec![format!("{name}: {}", ranges.join(","))]),
            None => Some(ranges),
        }
    }

    /// A field's value in a line.
    pub fn summary(field: &Field) -> String {
        items(field).join(", ")
    }
}

fn has_plain_items(field: &Field) -> bool {
    field.setting.kind == Kind::List
        || ([setting::NODE_LABELS, setting::NODE_TAINTS].contains(&field.setting)
            && !field.effective().starts_with(['{', '[']))
}

fn items(field: &Field) -> Vec<String> {
    match field.structure() {
        _ if has_plain_items(field) => {
            field.effective().split(", ").filter(|item| !item.is_empty()).map(str::to_owned).collect()
        }
        _ if field.setting == setting::METALLB_CONFIG => metallb::items(field),
        Some(Value::Object(map)) => map.iter().map(|(key, value)| pair(key, value)).collect(),
        Some(Value::Array(items)) => items.iter().map(item).collect(),
        _ => Vec::new(),
    }
}

/// As YAML on one line, with quotes only where they are needed.
fn flow(value: &Value) -> String {
    let reads_back = |text: &str| {
        serde_yaml::from_str::<Vec<Value>>(&format!("[{text}]")).is_ok_and(|read| read == [text])
    };
    match value {
        Value::String(text) if reads_back(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(_) => format!("{{{}}}", item(value)),
        other => other.to_string(),
    }
}

fn pair(key: &str, value: &Value) -> String {
    format!("{}: {}", flow(&key.into()), flow(value))
}

/// A map goes without its braces.
fn item(value: &Value) -> String {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| pair(key, value)).collect::<Vec<_>>().join(", "),
        other => flow(other),
    }
}

fn read_map(text: &str) -> Option<Map<String, Value>> {
    let text = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let text = if text.contains(": ") { text.to_owned() } else { text.replacen('=', ": ", 1) };
    // One key may have a value with commas, which braces would split.
    let is_whole = |map: &Map<String, Value>| !map.values().any(Value::is_null);
    [format!("{{{text}}}"), text].iter().find_map(|yaml| serde_yaml::from_str(yaml).ok().filter(is_whole))
}

fn assemble(field: &Field, items: &[String]) -> Result<Edit, String> {
    let is_map = field.setting.kind == Kind::Map || field.structure().is_some_and(|value| value.is_object());
    let misfit = || "this is not `name: value`".to_owned();
    let value: Value = match items {
        _ if has_plain_items(field) => return field.parse(&items.join(", ")),
        _ if field.setting == setting::METALLB_CONFIG => return Ok(metallb::assemble(field, items)),
        [] => return Ok(field.unset()),
        _ if is_map => {
            let maps: Option<Vec<_>> = items.iter().map(|item| read_map(item)).collect();
            maps.ok_or_else(misfit)?.into_iter().flatten().collect()
        }
        _ => {
            let read = |item: &String| match item.contains(": ") {
                true => read_map(item).map(Value::from),
                false => serde_yaml::from_str(item).ok(),
            };
            items.iter().map(read).collect::<Option<_>>().ok_or_else(misfit)?
        }
    };
    Ok(field.set(value))
}
