//! Values together with where they were written.

use serde_json::Value;

use super::model::{Layer, Origin};
use super::node::{Entry, Kind, Node};
use super::secrecy;
use crate::edit::Scope;
use crate::finding::Place;
use crate::secret::Secret;

/// A variable's value, or a part of it, with templates evaluated and vaults opened.
#[derive(Clone, Debug)]
pub struct Located {
    pub value: Value,
    /// `None` for a value from the command line.
    pub place: Option<Place>,
    /// Whose definition won. `Scope::Cluster` stands for `-e` and viya's file.
    pub scope: Scope,
    /// Some of it is a secret that came out of a vault.
    pub secret: bool,
    /// `None` for a part that a template made, or that has no line of its own.
    pub(super) node: Option<Node>,
    pub(super) has_lines: bool,
}

impl Located {
    /// The value as it was spelt, if it is an unquoted number: `1.30` and not 1.3.
    pub fn source_text(&self) -> Option<&str> {
        match &self.node.as_ref()?.kind {
            Kind::Number(_, written) => Some(written),
            _ => None,
        }
    }

    /// Text, a number as it was spelt, or `true` or `false`. `None` for null, a list or a mapping.
    pub fn text(&self) -> Option<String> {
        match &self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => {
                Some(self.source_text().map_or_else(|| number.to_string(), str::to_owned))
            }
            Value::Bool(value) => Some(value.to_string()),
            _ => None,
        }
    }

    /// Whether Jinja had a hand in the value.
    pub fn is_templated(&self) -> bool {
        self.node.as_ref().is_none_or(Node::has_template)
    }

    /// The items of a list, each with its own place. Empty for anything else.
    pub fn items(&self) -> Vec<Self> {
        let nodes: &[Node] = match self.node.as_ref().map(|node| &node.kind) {
            Some(Kind::List(nodes)) => nodes,
            _ => &[],
        };
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(at, value)| self.part(value, nodes.get(at).map(|node| (node.line, node)))).collect()
    }

    /// One value of a mapping, at its key's line.
    pub fn get(&self, key: &str) -> Option<Self> {
        let entry = match self.node.as_ref().map(|node| &node.kind) {
            Some(Kind::Map(map)) => map.get(key),
            _ => None,
        };
        Some(self.part(self.value.get(key)?, entry.map(|entry| (entry.line, &entry.node))))
    }

    /// The keys and values of a mapping. Empty for anything else.
    pub fn entries(&self) -> Vec<(String, Self)> {
        let keys = self.value.as_object().into_iter().flat_map(|map| map.keys());
        keys.filter_map(|key| Some((key.clone(), self.get(key)?))).collect()
    }

    fn part(&self, value: &Value, written: Option<(usize, &Node)>) -> Self {
        let mut place = self.place.clone();
        if let (Some(place), Some((line, _)), true) = (&mut place, written, self.has_lines) {
            place.line = line;
        }
        let node = written.map(|(_, node)| node.clone());
        Self { value: value.clone(), place, scope: self.scope.clone(), node, ..*self }
    }
}

/// One place at which a variable is set, whether or not it wins for any host.
#[derive(Clone)]
pub struct Definition<'a> {
    pub name: &'a str,
    /// `Scope::Cluster` stands for `-e` and viya's file.
    pub scope: Scope,
    pub origin: Origin,
    /// `None` on the command line.
    pub place: Option<Place>,
    pub(super) layer: &'a Layer,
    pub(super) entry: &'a Entry,
}

impl<'a> Definition<'a> {
    pub(super) fn new(name: &'a str, scope: Scope, layer: &'a Layer, entry: &'a Entry) -> Self {
        Self { name, scope, origin: layer.origin, place: layer.place(entry.line), layer, entry }
    }

    /// As written: a template is its text, and an inline vault its ciphertext.
    pub fn raw(&self) -> Value {
        let value = self.entry.node.to_json();
        if self.layer.encrypted {
            secrecy::judge(self.name, &value, &mut |text, secret| drop(secret.then(|| Secret::new(text))));
        }
        value
    }

    pub fn is_templated(&self) -> bool {
        self.entry.node.has_template()
    }

    pub fn is_encrypted(&self) -> bool {
        self.layer.encrypted || self.entry.node.has_vault()
    }

    pub(super) fn locate(self, value: Value, secret: bool) -> Located {
        let Self { scope, place, layer, entry, .. } = self;
        Located { value, place, scope, secret, node: Some(entry.node.clone()), has_lines: !layer.encrypted }
    }
}
