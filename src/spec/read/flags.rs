//! Settings that are handed to a component as flags or as fields of its configuration.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::Reader;
use crate::spec::kind::{one_line, scalar, truth};
use crate::spec::{Feed, Setting, setting, settings};

pub type Flags = BTreeMap<String, String>;

fn fed(r: &mut Reader, feed: Feed) -> Vec<(&'static str, Value)> {
    static ROWS: LazyLock<Vec<(Feed, &Setting, &str)>> = LazyLock::new(|| {
        settings().filter_map(|row| row.feeds.map(|(feed, target)| (feed, row, target))).collect()
    });
    let rows = ROWS.iter().filter(|(to, ..)| *to == feed);
    rows.filter_map(|(_, row, target)| Some((*target, r.get(row)?))).collect()
}

pub fn fed_flags(r: &mut Reader, feed: Feed) -> Flags {
    fed(r, feed)
        .into_iter()
        .filter_map(|(flag, value)| Some((flag.to_owned(), flag_value(&value)?)))
        .collect()
}

/// A target `a.b` is the field `b` inside `a`.
pub fn fed_fields(r: &mut Reader, feed: Feed) -> Map<String, Value> {
    let mut fields = Map::new();
    for (target, value) in fed(r, feed) {
        let nested =
            target.rsplit('.').fold(value, |inner, key| Map::from_iter([(key.to_owned(), inner)]).into());
        if let Value::Object(nested) = nested {
            merge(&mut fields, nested);
        }
    }
    fields
}

/// Maps merge, and anything else replaces.
pub fn merge(into: &mut Map<String, Value>, from: Map<String, Value>) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(old, new),
            (_, value) => {
                into.insert(key, value);
            }
        }
    }
}

pub fn from_map(r: &mut Reader, setting: &'static Setting) -> Flags {
    let mut flags = Flags::new();
    for (key, value) in r.map(setting) {
        let name = match key.strip_prefix("ETCD_") {
            Some(variable) => variable.to_ascii_lowercase().replace('_', "-"),
            None => key,
        };
        match flag_value(&value) {
            Some(value) => add(r, setting, &mut flags, &name, &value),
            None => r.invalid(setting, format!("has a map under {name:?}"), "give each flag one value"),
        }
    }
    flags
}

pub fn from_list(r: &mut Reader, setting: &'static Setting) -> Flags {
    let mut flags = Flags::new();
    for item in r.list(setting) {
        let (name, value) = item.split_once(['=', ' ']).unwrap_or((&item, "true"));
        if value.trim().contains(|c: char| c.is_whitespace() || "\"\\$`".contains(c)) {
            // kubeadm joins the kubelet's flags with blanks, in one quoted line.
            let why = format!("gives {name:?} a value with a blank, a quote or a shell character");
            r.refuse(setting, "text-unsafe", why, "write one flag an item, without quotes");
        } else {
            add(r, setting, &mut flags, name, value.trim());
        }
    }
    flags
}

fn add(r: &mut Reader, setting: &'static Setting, flags: &mut Flags, name: &str, value: &str) {
    let name = name.trim_start_matches('-');
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        r.invalid(setting, format!("has {name:?}, which is no flag"), "use the flag's name, such as `v`");
    } else if let Err(fault) = one_line(value) {
        r.refuse(
            setting,
            fault.id,
            format!("gives {name} a value that {}", fault.why),
            "keep it to one line",
        );
    } else {
        flags.insert(name.to_owned(), value.to_owned());
    }
}

fn flag_value(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => Some(items.iter().map(scalar).collect::<Option<Vec<_>>>()?.join(",")),
        Value::Null => Some(String::new()),
        _ => scalar(value),
    }
}

/// A component's own, which replace those of all.
pub fn own_feature_gates(r: &mut Reader, own: &'static Setting) -> Map<String, Value> {
    let row = if r.has(own) { own } else { setting::KUBE_FEATURE_GATES };
    feature_gates(r, row)
}

fn feature_gates(r: &mut Reader, row: &'static Setting) -> Map<String, Value> {
    let mut gates = Map::new();
    for item in r.list(row) {
        match item.split_once('=').and_then(|(name, on)| Some((name, truth(on)?))) {
            Some((name, on)) => {
                gates.insert(name.to_owned(), on.into());
            }
            None => r.invalid(row, format!("has {item:?}"), "write `Name=true` or `Name=false`"),
        }
    }
    gates
}

/// What the API server, the controller manager and the scheduler all get.
pub fn shared_flags(r: &mut Reader) -> Flags {
    let gates: Vec<String> = feature_gates(r, setting::KUBE_FEATURE_GATES)
        .iter()
        .map(|(name, on)| format!("{name}={on}"))
        .collect();
    [
        ("feature-gates", gates.join(",")),
        ("profiling", r.text(setting::KUBE_PROFILING)),
        ("tls-min-version", r.text(setting::TLS_MIN_VERSION)),
        ("tls-cipher-suites", r.list(setting::TLS_CIPHER_SUITES).join(",")),
    ]
    .into_iter()
    .filter(|(_, value)| !value.is_empty())
    .map(|(flag, value)| (flag.to_owned(), value))
    .collect()
}

pub fn shared_kubelet_config(r: &mut Reader) -> Map<String, Value> {
    let gates = feature_gates(r, setting::KUBE_FEATURE_GATES);
    [
        ("featureGates", (!gates.is_empty()).then(|| gates.into())),
        ("tlsMinVersion", r.get(setting::TLS_MIN_VERSION)),
        ("tlsCipherSuites", r.get(setting::TLS_CIPHER_SUITES)),
    ]
    .into_iter()
    .filter_map(|(field, value)| Some((field.to_owned(), value?)))
    .collect()
}
