//! Reads labels and taints, in Kubespray's shape and in viya's.

use std::collections::{BTreeMap, HashMap};

use regex::Regex;
use serde_json::Value;

use super::Reader;
use crate::spec::kind::scalar;
use crate::spec::{Host, NodeNameRule, Setting, Taint, setting};

/// Every host has the same patterns, and compiling one costs more than reading a host.
pub type Patterns = HashMap<String, Option<Regex>>;

pub fn read(r: &mut Reader, host: &mut Host, patterns: &mut Patterns) {
    for (key, value) in r.map(setting::NODE_LABELS) {
        match value {
            Value::Array(items) => {
                let labels = items.iter().filter_map(|item| label(r, item)).collect();
                host.by_node_name.extend(rule(r, setting::NODE_LABELS, &key, patterns, labels, Vec::new()));
            }
            Value::Object(_) => {
                r.invalid(setting::NODE_LABELS, format!("has a map under {key:?}"), "write `key: value`")
            }
            value => {
                host.labels.insert(key, scalar(&value).unwrap_or_default());
            }
        }
    }
    match r.get(setting::NODE_TAINTS) {
        Some(Value::Array(items)) => host.taints = taints(r, &items),
        Some(Value::Object(map)) => {
            for (key, value) in map {
                let taints = taints(r, value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice));
                host.by_node_name.extend(rule(
                    r,
                    setting::NODE_TAINTS,
                    &key,
                    patterns,
                    BTreeMap::new(),
                    taints,
                ));
            }
        }
        _ => {}
    }
}

fn rule(
    r: &mut Reader,
    setting: &'static Setting,
    pattern: &str,
    patterns: &mut Patterns,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
) -> Option<NodeNameRule> {
    let compiled = patterns.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok()).clone();
    if compiled.is_none() {
        let why = format!("has the key {pattern:?}, which is no regular expression");
        r.invalid(setting, why, "use a part of the nodes' names as the key");
    }
    Some(NodeNameRule { pattern: compiled?, labels, taints })
}

fn label(r: &mut Reader, item: &Value) -> Option<(String, String)> {
    let pair = item.as_str().and_then(|text| text.split_once('='));
    if pair.is_none() {
        r.refuse(
            setting::NODE_LABELS,
            "label-invalid",
            format!("has {item}, which is no label"),
            "write `key=value`",
        );
    }
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
}

fn taints(r: &mut Reader, items: &[Value]) -> Vec<Taint> {
    let mut taints = Vec::new();
    for item in items.iter().filter(|item| !item.is_null()) {
        match item.as_str().map_or_else(|| serde_json::from_value(item.clone()).ok(), Taint::parse) {
            Some(taint) => taints.push(taint),
            None => r.refuse(
                setting::NODE_TAINTS,
                "taint-invalid",
                format!("has {item}, which is no taint"),
                "write `key=value:NoSchedule` or `key:NoSchedule`",
            ),
        }
    }
    taints
}

impl Taint {
    /// From `key=value:Effect` or `key:Effect`.
    pub fn parse(text: &str) -> Option<Self> {
        let (pair, effect) = text.trim().rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let value = (!value.is_empty()).then(|| value.to_owned());
        Some(Self { key: key.to_owned(), value, effect: effect.to_owned() })
    }
}
