//! Labels and taints as viya4-iac-k8s has them: one map for the cluster, from a name pattern to a list.

use regex::Regex;
use serde_json::{Map, Value};

use crate::edit::Edit;
use crate::spec::Field;
use crate::text;

/// The nodes' own names, which the patterns are searched in.
#[derive(Clone)]
pub struct NodeNames {
    pub chosen: Vec<String>,
    pub others: Vec<String>,
}

fn rules(field: &Field) -> Map<String, Value> {
    field.structure().and_then(|value| value.as_object().cloned()).unwrap_or_default()
}

fn matching<'a>(pattern: &str, nodes: &'a [String]) -> Vec<&'a String> {
    Regex::new(pattern)
        .map(|regex| nodes.iter().filter(|node| regex.is_match(node)).collect())
        .unwrap_or_default()
}

fn listed(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_else(|| Vec::from_iter((!value.is_null()).then(|| value.clone())))
}

impl NodeNames {
    /// Each entry once for every chosen node that gets it.
    pub fn items(&self, field: &Field) -> Vec<String> {
        let mut pairs = indexmap::IndexSet::new();
        for (pattern, list) in rules(field) {
            for node in matching(&pattern, &self.chosen) {
                pairs.extend(
                    listed(&list).iter().filter_map(Value::as_str).map(|entry| (entry.to_owned(), node)),
                );
            }
        }
        pairs.into_iter().map(|(entry, _)| entry).collect()
    }

    /// A new entry gets a pattern for its node alone. One that other nodes share is not taken from them.
    pub fn replace(&self, field: &Field, old: Option<&str>, new: &[String]) -> Result<Option<Edit>, String> {
        let (before, mut after) = (rules(field), rules(field));
        for (pattern, list) in
            before.iter().filter(|(pattern, _)| !matching(pattern, &self.chosen).is_empty())
        {
            let mut entries = listed(list);
            let Some(at) = entries.iter().position(|entry| old.is_some() && entry.as_str() == old) else {
                continue;
            };
            let others = matching(pattern, &self.others);
            if !others.is_empty() {
                let others = text::list(others);
                return Err(format!(
                    "the pattern {pattern} gives this to {others} too: mark them all, or edit the file"
                ));
            }
            entries.splice(at..=at, new.iter().map(|entry| entry.as_str().into()));
            match entries.is_empty() {
                true => after.shift_remove(pattern),
                false => after.insert(pattern.clone(), entries.into()),
            };
        }
        for node in &self.chosen {
            for entry in new.iter().map(|entry| Value::from(entry.as_str())) {
                let gives_it = |(pattern, list): (&String, &Value)| {
                    listed(list).contains(&entry) && !matching(pattern, std::slice::from_ref(node)).is_empty()
                };
                if !after.iter().any(gives_it) {
                    let own = after.entry(format!("^{}$", node.replace('.', "[.]"))).or_insert(Value::Null);
                    *own = [listed(own), vec![entry]].concat().into();
                }
            }
        }
        Ok((after != before).then(|| field.set(after)))
    }
}
