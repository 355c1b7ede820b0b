//! A configuration as the paths of its plain values, so that two can be compared.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Map, Value};

pub type Path = Vec<String>;
/// A list is one value.
pub type Leaves = BTreeMap<Path, Value>;

pub fn of(value: &Value) -> Leaves {
    let Value::Object(map) = value else { return Leaves::from([(Path::new(), value.clone())]) };
    let below = |(key, value): (&String, &Value)| {
        let leaves = of(value).into_iter();
        leaves.map(|(path, leaf)| ([vec![key.clone()], path].concat(), leaf)).collect::<Vec<_>>()
    };
    map.iter().flat_map(below).collect()
}

pub fn of_flags(flags: &BTreeMap<String, String>) -> Leaves {
    flags.iter().map(|(name, value)| (vec![name.clone()], value.as_str().into())).collect()
}

pub fn path(dotted: &str) -> Path {
    dotted.split('.').map(str::to_owned).collect()
}

/// Lays `leaves` over the map that `base` is, if it is one.
pub fn laid_over(base: Option<Value>, leaves: &Leaves) -> Value {
    let mut map = base.and_then(|base| base.as_object().cloned()).unwrap_or_default();
    for (path, value) in leaves {
        let nested =
            path.iter().rfold(value.clone(), |inner, key| Map::from_iter([(key.clone(), inner)]).into());
        crate::spec::merge(&mut map, nested.as_object().cloned().unwrap_or_default());
    }
    map.into()
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A number and its digits are one value, and so are `True` and `true`.
pub fn are_same(a: &Value, b: &Value) -> bool {
    let (a, b) = (text(a), text(b));
    a == b || (a.eq_ignore_ascii_case(&b) && ["true", "false"].contains(&a.to_lowercase().as_str()))
}

/// Whether the value means what leaving the field out does. `component` is a key of `defaults.yaml`.
pub fn is_default(component: &str, path: &Path, value: &Value) -> bool {
    static DEFAULTS: LazyLock<Value> =
        LazyLock::new(|| serde_yaml::from_str(include_str!("defaults.yaml")).unwrap_or_default());
    match DEFAULTS[component][path.join(".")].as_array() {
        _ if value.is_null() || value == "" => true,
        Some(defaults) => defaults.iter().any(|default| are_same(default, value)),
        // kubeadm writes every duration that is not set so.
        None => value == "0s",
    }
}
