//! The hosts of a group: a list in which each host of a fleet can look for itself without reading it all.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use crate::hash::HashMap;
use crate::inventory::node::Name;

/// The filter that `dialect` puts after the right side of `in`, where that may be a group.
pub const FOR_IN: &str = "keelwright_for_in";

#[derive(Debug)]
pub struct Members {
    names: Vec<Value>,
    positions: HashMap<Name, usize>,
}

impl Members {
    pub fn new<'a>(names: impl Iterator<Item = &'a Name>) -> Self {
        let mut members = Self { names: Vec::new(), positions: HashMap::default() };
        for name in names {
            members.positions.insert(name.clone(), members.names.len());
            members.names.push(name.into());
        }
        members
    }

    pub fn position(&self, name: &Value) -> Option<usize> {
        self.positions.get(name.as_str()?).copied()
    }
}

impl Object for Members {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.names.get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.names.len())
    }
}

/// The same as a map, which minijinja looks a key up in.
#[derive(Debug)]
struct ByName(Arc<Members>);

impl Object for ByName {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.position(key).map(Value::from)
    }
}

pub fn for_in(value: Value) -> Value {
    value.downcast_object().map_or(value, |members| Value::from_object(ByName(members)))
}
