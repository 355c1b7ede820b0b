//! A change to the inventory, as data: findings carry these and `inventory` carries them out.

use serde_json::Value;

/// A row of one of `spec`'s tables. Asking for one instead of a name keeps a wrong name from compiling.
pub trait Variable {
    fn name(&self) -> &'static str;
}

/// Whose variable it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// The cluster's: wherever the winning value is defined, else among the variables of `all`.
    Cluster,
    Group(String),
    Host(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    SetVar {
        scope: Scope,
        name: String,
        value: Value,
    },
    UnsetVar {
        scope: Scope,
        name: String,
    },
    AddHost {
        name: String,
        groups: Vec<String>,
        vars: Vec<(String, Value)>,
    },
    RenameHost {
        from: String,
        to: String,
    },
    RemoveHost {
        name: String,
    },
    /// Creates the group if need be.
    AddToGroup {
        host: String,
        group: String,
    },
    RemoveFromGroup {
        host: String,
        group: String,
    },
    /// Makes `child`'s hosts members of `parent`, creating `parent` if need be.
    AddChildGroup {
        parent: String,
        child: String,
    },
}

impl Edit {
    /// Sets a cluster-wide variable.
    pub fn set(variable: &impl Variable, value: impl Into<Value>) -> Self {
        Self::SetVar { scope: Scope::Cluster, name: variable.name().to_owned(), value: value.into() }
    }
}
