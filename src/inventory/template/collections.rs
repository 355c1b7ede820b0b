//! Ansible's filters and tests for lists and mappings.

use indexmap::IndexSet;
use minijinja::value::{Kwargs, Rest, ValueKind};
use minijinja::{Environment, Error, State, Value};
use serde_json::{Map, Value as Json, json};

use super::convert::{self, defined, from_json, invalid};
use crate::inventory::limits;

type Set = IndexSet<Json>;
type SetOperation = fn(&Set, &Set) -> Json;

pub fn register(environment: &mut Environment<'static>) {
    environment.add_filter("join", join);
    environment.add_filter("combine", combine);
    environment.add_filter("extract", extract);
    environment.add_filter("dict2items", dict2items);
    environment.add_filter("items2dict", items2dict);
    environment.add_filter(
        "flatten",
        |state: &State, value: &Value, levels: Option<usize>, options: Kwargs| {
            let levels = levels.or(options.get("levels")?).unwrap_or(usize::MAX);
            options.assert_all_used()?;
            Ok::<_, Error>(from_json(&flatten(list(state, value)?, levels).into()))
        },
    );
    let operations: [(_, SetOperation); 4] = [
        ("union", |a, b| a.union(b).cloned().collect()),
        ("intersect", |a, b| a.intersection(b).cloned().collect()),
        ("difference", |a, b| a.difference(b).cloned().collect()),
        ("symmetric_difference", |a, b| a.symmetric_difference(b).cloned().collect()),
    ];
    for (name, operation) in operations {
        environment.add_filter(name, move |state: &State, a: &Value, b: &Value| {
            Ok::<_, Error>(from_json(&operation(&set(state, a)?, &set(state, b)?)))
        });
    }
    environment.add_test("subset", |state: &State, a: &Value, b: &Value| {
        Ok::<_, Error>(set(state, a)?.is_subset(&set(state, b)?))
    });
    environment.add_test("superset", |state: &State, a: &Value, b: &Value| {
        Ok::<_, Error>(set(state, a)?.is_superset(&set(state, b)?))
    });
    environment.add_test("contains", |state: &mut State, whole: Value, part: Value| {
        state.perform_test("in", &[part, whole])
    });
}

/// A copy to work on, paid for in steps.
fn copy(state: &State, value: &Value) -> Result<Json, Error> {
    let mut room = limits::TEMPLATE_BYTES;
    let copy = convert::to_json(value, &mut room)?;
    state.consume_fuel((limits::TEMPLATE_BYTES - room) as u64 / 16)?;
    Ok(copy)
}

fn list(state: &State, value: &Value) -> Result<Vec<Json>, Error> {
    match copy(state, value)? {
        Json::Array(items) => Ok(items),
        Json::Object(map) => Ok(map.into_iter().map(|(key, _)| key.into()).collect()),
        _ => Err(invalid(format!("a list is needed, not a {}", value.kind()))),
    }
}

fn set(state: &State, value: &Value) -> Result<Set, Error> {
    list(state, value).map(Set::from_iter)
}

fn mapping(value: Json) -> Result<Map<String, Json>, Error> {
    match value {
        Json::Object(map) => Ok(map),
        _ => Err(invalid("a mapping is needed")),
    }
}

/// minijinja's own takes an undefined item for empty text.
fn join(state: &State, value: &Value, separator: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let attribute: Option<&str> = options.get("attribute")?;
    options.assert_all_used()?;
    let mut joined = String::new();
    for (at, item) in defined(value)?.try_iter()?.enumerate() {
        state.consume_fuel(1)?;
        joined += separator.filter(|_| at > 0).unwrap_or("");
        joined += &convert::text(&attribute.map_or(Ok(item.clone()), |name| item.get_attr(name))?)?;
        if joined.len() > limits::TEMPLATE_BYTES {
            return Err(invalid(convert::TOO_LARGE));
        }
    }
    Ok(joined)
}

fn flatten(items: Vec<Json>, levels: usize) -> Vec<Json> {
    let flat = items.into_iter().flat_map(|item| match item {
        Json::Array(inner) if levels > 0 => flatten(inner, levels - 1),
        Json::Null => Vec::new(),
        item => vec![item],
    });
    flat.collect()
}

fn combine(state: &State, maps: Rest<Value>, options: Kwargs) -> Result<Value, Error> {
    let recursive = options.get::<Option<bool>>("recursive")?.unwrap_or(false);
    let append = match options.get::<Option<&str>>("list_merge")? {
        None | Some("replace") => false,
        Some("append") => true,
        Some(other) => return Err(invalid(format!("list_merge='{other}' is not supported"))),
    };
    options.assert_all_used()?;
    let mut combined = Map::new();
    for map in flatten(list(state, &maps.to_vec().into())?, 1) {
        merge(&mut combined, mapping(map)?, recursive, append);
    }
    Ok(from_json(&combined.into()))
}

fn merge(into: &mut Map<String, Json>, from: Map<String, Json>, recursive: bool, append: bool) {
    for (key, value) in from {
        match (into.entry(key).or_insert(Json::Null), value) {
            (Json::Object(old), Json::Object(new)) if recursive => merge(old, new, recursive, append),
            (Json::Array(old), Json::Array(new)) if append => old.extend(new),
            (old, new) => *old = new,
        }
    }
}

fn extract(key: &Value, container: &Value, more: Option<Value>) -> Result<Value, Error> {
    let more: Vec<Value> = match more {
        Some(keys) if keys.kind() == ValueKind::Seq => keys.try_iter()?.take(limits::NESTING).collect(),
        key => key.into_iter().collect(),
    };
    let first = defined(container)?.get_item(defined(key)?)?;
    more.iter().try_fold(
        first,
        |value, key| if value.is_undefined() { Ok(value) } else { defined(&value)?.get_item(key) },
    )
}

fn field_names(options: &Kwargs) -> Result<(&str, &str), Error> {
    let name = |option, default| Ok::<_, Error>(options.get::<Option<&str>>(option)?.unwrap_or(default));
    Ok((name("key_name", "key")?, name("value_name", "value")?))
}

fn dict2items(state: &State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(&options)?;
    let items = mapping(copy(state, value)?)?
        .into_iter()
        .map(|(key, value)| json!({key_name: key, value_name: value}));
    Ok(from_json(&items.collect()))
}

fn items2dict(state: &State, value: &Value, options: Kwargs) -> Result<Value, Error> {
    let (key_name, value_name) = field_names(&options)?;
    let pair = |item: &Json| Some((from_json(item.get(key_name)?), from_json(item.get(value_name)?)));
    let pairs: Option<Vec<_>> = list(state, value)?.iter().map(pair).collect();
    pairs
        .map(Value::from_pairs)
        .ok_or_else(|| invalid(format!("each item needs `{key_name}` and `{value_name}`")))
}
