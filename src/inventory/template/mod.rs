//! Jinja, evaluated only for the values that are asked for.

mod collections;
mod context;
mod convert;
mod dialect;
mod engine;
mod members;
mod network;
mod scalars;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::{Error, ErrorKind, Value};

use self::context::Context;
use super::fault::{Fault, quoted};
use super::limits;
use super::located::Located;
use super::model::{GroupId, HostId, Inventory, Reach};
use super::node::{Name, Node};
use crate::finding::{Finding, Place};
use crate::hash::HashMap;

type Defaults = Box<dyn Fn(&str) -> Option<serde_json::Value> + Send + Sync>;

/// What has been evaluated for one inventory.
#[derive(Default)]
pub struct Templates {
    defaults: Option<Defaults>,
    /// By name, then by whom the outcome holds for.
    known: Mutex<HashMap<Name, HashMap<Audience, Outcome>>>,
    /// The hosts of each group that a template has asked for.
    groups: Mutex<HashMap<GroupId, Value>>,
    steps: AtomicU64,
}

/// A reach, and the host or lineage that it covers.
type Audience = (Reach, Option<usize>);

impl Templates {
    pub fn with_defaults(defaults: Defaults) -> Self {
        Self { defaults: Some(defaults), ..Self::default() }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Name, HashMap<Audience, Outcome>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
struct Outcome {
    value: Result<Value, Failure>,
    reach: Reach,
    secret: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", finding.message)]
struct Failure {
    finding: Arc<Finding>,
    /// Something is not set, so `default` may yet rescue whoever asked.
    is_undefined: bool,
}

impl Failure {
    fn new(finding: Finding) -> Self {
        Self { finding: Arc::new(finding), is_undefined: false }
    }

    /// A value that makes any template fail on touching it.
    fn to_value(&self) -> Value {
        Error::from(ErrorKind::InvalidOperation).with_source(self.clone()).into()
    }

    fn of(fault: Fault, name: &str, place: Option<Place>) -> Self {
        let message = format!("{}: {}", quoted(name), fault.message);
        Self::new(Finding::error(fault.id, message).fix(fault.fix).at(place))
    }

    fn too_large(name: &str, place: Option<Place>, what: &str, limit: usize) -> Self {
        let fix = "simplify the template, or write the value out";
        Self::of(Fault { fix, ..Fault::too_large(1, what, limit) }, name, place)
    }
}

/// The variable's value, and how far the same answer is bound to hold.
pub fn evaluate(
    inventory: &Inventory,
    host: Option<HostId>,
    name: &str,
) -> (Option<Result<Located, Finding>>, Reach) {
    let reach = reach_of_name(inventory, name);
    let Some(definition) = inventory.model.winner(host, name) else { return (None, reach) };
    if !definition.is_templated() && !definition.is_encrypted() {
        let value = definition.raw();
        return (Some(Ok(definition.locate(value, false))), reach);
    }
    let Some(outcome) = resolve(inventory, host, name, &[]) else { return (None, reach) };
    let value = outcome.value.and_then(|value| {
        let mut room = limits::TEMPLATE_BYTES * 2;
        convert::to_json(&value, &mut room).map_err(|_| {
            Failure::too_large(
                name,
                definition.place.clone(),
                "the value has too many bytes",
                limits::TEMPLATE_BYTES * 2,
            )
        })
    });
    let value = match value {
        Ok(value) if value == convert::OMIT => None,
        Ok(value) => Some(Ok(definition.locate(value, outcome.secret))),
        Err(failure) => {
            let finding = Arc::unwrap_or_clone(failure.finding);
            Some(Err(Finding { place: finding.place.clone().or(definition.place), ..finding }))
        }
    };
    (value, outcome.reach)
}

fn reach_of_name(inventory: &Inventory, name: &str) -> Reach {
    let is_extra = inventory.model.extra.iter().any(|layer| layer.vars.contains_key(name));
    inventory.model.names.get(name).copied().filter(|_| !is_extra).unwrap_or_default()
}

/// A variable that is being evaluated.
#[derive(Clone)]
struct Asker {
    host: Option<HostId>,
    name: Name,
    place: Option<Place>,
}

/// Evaluates a variable or a default, on behalf of the chain of `askers`.
fn resolve(inventory: &Inventory, host: Option<HostId>, name: &str, askers: &[Asker]) -> Option<Outcome> {
    let (model, templates) = (&inventory.model, &inventory.templates);
    let audience = |reach| match reach {
        Reach::Everyone => (reach, None),
        Reach::Lineage => (reach, host.map(|host| model.hosts[host].lineage)),
        Reach::Host => (reach, host),
    };
    if let Some(known) = templates.known().get(name)
        && let Some(outcome) = [Reach::Everyone, Reach::Lineage, Reach::Host]
            .iter()
            .find_map(|reach| known.get(&audience(*reach)))
    {
        return Some(outcome.clone());
    }
    let definition = model.winner(host, name);
    let node = match &definition {
        Some(definition) => definition.entry.node.clone(),
        None => Node::from_json(&templates.defaults.as_ref()?(name)?, 1),
    };
    let asker =
        Asker { host, name: name.into(), place: definition.as_ref().and_then(|found| found.place.clone()) };
    let reach = reach_of_name(inventory, name);
    if let Some(failure) = runaway(askers, &asker) {
        return Some(Outcome { value: Err(failure), reach, secret: false });
    }
    let context = Context::new(inventory, askers, asker, reach);
    let outcome = context.outcome(&node, definition.as_ref().map(|definition| definition.layer));
    // A cycle or a chain that is too long may be the askers' doing, and says nothing of this variable alone.
    if askers.is_empty() || !outcome.value.as_ref().is_err_and(|failure| !failure.is_undefined) {
        templates.known().entry(name.into()).or_default().insert(audience(outcome.reach), outcome.clone());
    }
    Some(outcome)
}

fn runaway(askers: &[Asker], next: &Asker) -> Option<Failure> {
    if let Some(start) = askers.iter().position(|asker| asker.host == next.host && asker.name == next.name) {
        let ring: Vec<&str> = askers[start..].iter().chain([next]).map(|asker| &*asker.name).collect();
        let finding =
            Finding::error("template-cycle", format!("a variable depends on itself: {}", ring.join(" → ")))
                .fix("give one of them a plain value")
                .at(next.place.clone());
        return Some(Failure::new(finding));
    }
    let first = askers.first().filter(|_| askers.len() >= limits::TEMPLATE_DEPTH)?;
    let what = "too many variables refer to one another in a row";
    Some(Failure::too_large(&first.name, first.place.clone(), what, limits::TEMPLATE_DEPTH))
}
