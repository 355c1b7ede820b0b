//! A value as written in a file, before any template or vault in it is opened.

use std::sync::Arc;

use serde_json::{Number, Value};

use crate::hash::IndexMap;

pub type Name = Arc<str>;
pub type Map = IndexMap<Name, Entry>;

/// Equality is of meaning: lines and the spelling of numbers do not count.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    Bool(bool),
    /// With its spelling, because `1.30` is a version more often than it is 1.3.
    Number(Number, Name),
    Text(Name),
    /// Text tagged `!unsafe`, which is never a template.
    Verbatim(Name),
    /// The ciphertext of a `!vault` value.
    Vault(Name),
    List(Arc<[Node]>),
    Map(Arc<Map>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    /// The key's line.
    pub line: usize,
    /// Keys are kept as text, but Ansible refuses a number or a boolean as the name of a host or group.
    pub key_is_text: bool,
    pub node: Node,
}

impl Entry {
    pub fn new(node: Node) -> Self {
        Self { line: node.line, key_is_text: true, node }
    }
}

impl Kind {
    /// JSON has no infinity and no integer past 64 bits, so those stay text.
    pub fn number(number: Option<Number>, written: &str) -> Self {
        match number {
            Some(number) => Self::Number(number, written.into()),
            None => Self::Text(written.into()),
        }
    }

    /// The text that JSON would use for this as a key.
    pub fn as_key(&self) -> Option<Name> {
        match self {
            Self::Null => Some("null".into()),
            Self::Bool(value) => Some(value.to_string().into()),
            Self::Number(number, _) => Some(number.to_string().into()),
            Self::Text(text) | Self::Verbatim(text) => Some(text.clone()),
            Self::Vault(_) | Self::List(_) | Self::Map(_) => None,
        }
    }

    /// Python's idea of false, by which Ansible takes a value for absent.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Bool(true) | Self::Vault(_) => false,
            Self::Number(number, _) => number.as_f64() == Some(0.0),
            Self::Text(text) | Self::Verbatim(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Map(map) => map.is_empty(),
        }
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Null => "empty",
            Self::Bool(_) => "a boolean",
            Self::Number(..) => "a number",
            Self::Text(_) | Self::Verbatim(_) | Self::Vault(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }
}

pub fn is_template(text: &str) -> bool {
    text.contains('{') && ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark))
}

impl Node {
    pub fn from_json(value: &Value, line: usize) -> Self {
        let kind = match value {
            Value::Null => Kind::Null,
            Value::Bool(value) => Kind::Bool(*value),
            Value::Number(number) => Kind::Number(number.clone(), number.to_string().into()),
            Value::String(text) => Kind::Text(text.as_str().into()),
            Value::Array(items) => Kind::List(items.iter().map(|item| Self::from_json(item, line)).collect()),
            Value::Object(map) => Kind::Map(Arc::new(
                map.iter()
                    .map(|(key, value)| (key.as_str().into(), Entry::new(Self::from_json(value, line))))
                    .collect(),
            )),
        };
        Self { line, kind }
    }

    /// Templates stay as text, and vault values as ciphertext.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Bool(value) => Value::Bool(*value),
            Kind::Number(number, _) => Value::Number(number.clone()),
            Kind::Text(text) | Kind::Verbatim(text) | Kind::Vault(text) => Value::String(text.to_string()),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(map) => {
                map.iter().map(|(key, entry)| (key.to_string(), entry.node.to_json())).collect()
            }
        }
    }

    /// Whether any scalar in it passes the test.
    pub fn any(&self, test: &impl Fn(&Kind) -> bool) -> bool {
        match &self.kind {
            Kind::List(items) => items.iter().any(|item| item.any(test)),
            Kind::Map(map) => map.values().any(|entry| entry.node.any(test)),
            scalar => test(scalar),
        }
    }

    pub fn has_template(&self) -> bool {
        self.any(&|kind| matches!(kind, Kind::Text(text) if is_template(text)))
    }

    pub fn has_vault(&self) -> bool {
        self.any(&|kind| matches!(kind, Kind::Vault(_)))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::Null, Kind::Null) => true,
            (Kind::Bool(a), Kind::Bool(b)) => a == b,
            (Kind::Number(a, _), Kind::Number(b, _)) => a == b,
            (Kind::Text(a), Kind::Text(b))
            | (Kind::Verbatim(a), Kind::Verbatim(b))
            | (Kind::Vault(a), Kind::Vault(b)) => a == b,
            (Kind::List(a), Kind::List(b)) => a == b,
            (Kind::Map(a), Kind::Map(b)) => Arc::ptr_eq(a, b) || a == b,
            _ => false,
        }
    }
}
