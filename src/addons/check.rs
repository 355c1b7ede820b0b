//! The steps of an add-on's test, which `verify` carries out in its test namespace.

use serde_json::Value;

#[derive(Clone)]
pub enum Check {
    Create(Value),
    /// The API server would store the object.
    Accepts(Value),
    /// `KIND/NAME` gets this condition.
    Becomes(&'static str, &'static str),
    /// A pod of this name serves HTTP behind a Service, and has the label `app` with the same name.
    Serves(&'static str),
    Runs(Task),
    /// The list at this path of the API has an item for every Ready node.
    ListsNodes(&'static str),
    /// The volume of this claim is to go with it, whatever its class says.
    FreesVolume(&'static str),
    /// A LoadBalancer Service gets an address from the pool, and answers there.
    BalancesLoad,
}

/// A pod whose shell command has to succeed. It is repeated for half a minute.
#[derive(Clone)]
pub struct Task {
    /// Follows "waiting for".
    pub what: &'static str,
    pub command: String,
    /// Mounted at `/data`.
    pub claim: Option<&'static str>,
}

impl Check {
    pub(super) fn runs(what: &'static str, command: impl Into<String>) -> Self {
        Self::Runs(Task { what, command: command.into(), claim: None })
    }
}
