//! What a template can see: variables, `hostvars`, `groups` and Ansible's other own names.

use std::collections::BTreeSet;
use std::error::Error as _;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind, Value};

use super::members::Members;
use super::{Asker, Failure, Outcome, convert, engine, reach_of_name, resolve};
use crate::finding::{Finding, Place};
use crate::inventory::fault::quoted;
use crate::inventory::masking::{names_a_secret, secret_start};
use crate::inventory::model::{ALL, HostId, Inventory, Layer, Reach};
use crate::inventory::node::{Kind, Name, Node, is_template};
use crate::inventory::{hostnames, limits};

/// Small templates are free: their number is bounded by the size of the inventory.
const FREE_BYTES: usize = 1024;

/// The evaluation of one variable for one host.
pub struct Context {
    inventory: Inventory,
    me: Asker,
    /// Ends with `me`.
    askers: Vec<Asker>,
    trace: Mutex<Trace>,
}

#[derive(Default)]
struct Trace {
    reach: Reach,
    secret: bool,
    /// Variables that seemed undefined because something that they need is.
    undefined: Vec<(Name, Failure)>,
    /// minijinja looks variables up again to describe an error, which would double the work at each level.
    failed: Option<Failure>,
}

/// Jinja's errors quote the template, which may be a password that happens to hold braces.
fn may_quote_secret(error: &Error, template: &str, has_secret_name: bool) -> bool {
    let has_login = template.contains("://") && template.contains('@');
    let is_reference = template.starts_with("{{ ")
        && template.ends_with(" }}")
        && (error.kind() == ErrorKind::UndefinedError || template.starts_with("{{ lookup("));
    (has_secret_name || has_login || secret_start(template).is_some()) && !is_reference
}

impl Context {
    pub(super) fn new(inventory: &Inventory, askers: &[Asker], me: Asker, reach: Reach) -> Arc<Self> {
        let askers = askers.iter().chain([&me]).cloned().collect();
        Arc::new(Self {
            inventory: inventory.clone(),
            me,
            askers,
            trace: Mutex::new(Trace { reach, ..Trace::default() }),
        })
    }

    fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `layer` is `None` for a default.
    pub(super) fn outcome(self: &Arc<Self>, node: &Node, layer: Option<&Layer>) -> Outcome {
        let value = self.value(node, layer, names_a_secret(&self.me.name, ""));
        if layer.is_some_and(|layer| layer.encrypted) {
            let evaluated = value.as_ref().ok().filter(|_| node.has_template());
            let seen =
                evaluated.and_then(|value| convert::json(value).ok()).unwrap_or_else(|| node.to_json());
            let secret = self.inventory.model.keyring.conceal_within(&self.me.name, &seen);
            self.trace().secret |= secret;
        }
        let trace = self.trace();
        Outcome { value, reach: trace.reach, secret: trace.secret }
    }

    /// `secret` says that the variable, or a key on the way to this node, has a secret's name.
    fn value(self: &Arc<Self>, node: &Node, layer: Option<&Layer>, secret: bool) -> Result<Value, Failure> {
        let place = || layer.and_then(|layer| layer.place(node.line));
        Ok(match &node.kind {
            Kind::Text(text) if is_template(text) => self.render(text, place(), secret)?,
            Kind::Vault(ciphertext) => {
                self.trace().secret = true;
                let opened = self.inventory.model.keyring.open(ciphertext, node.line);
                Value::from(
                    &opened.map_err(|fault| Failure::of(fault, &self.me.name, self.me.place.clone()))?.text,
                )
            }
            Kind::List(items) => items
                .iter()
                .map(|item| self.value(item, layer, secret))
                .collect::<Result<Vec<_>, _>>()?
                .into(),
            Kind::Map(map) => {
                let pairs = map.iter().map(|(key, entry)| {
                    Ok((key, self.value(&entry.node, layer, secret || names_a_secret(key, ""))?))
                });
                Value::from_pairs(pairs.collect::<Result<Vec<_>, _>>()?)
            }
            _ => convert::from_json(&node.to_json()),
        })
    }

    /// minijinja does not tell what a failed template cost, so each gets more steps by degrees, and
    /// the inventory is charged for what was granted.
    fn render(self: &Arc<Self>, text: &str, place: Option<Place>, secret: bool) -> Result<Value, Failure> {
        let too_large = |what, limit| Failure::too_large(&self.me.name, place.clone(), what, limit);
        if text.len() > limits::TEMPLATE_BYTES {
            return Err(too_large("the template has too many bytes", limits::TEMPLATE_BYTES));
        }
        let (base, each_host) = limits::ALL_TEMPLATE_STEPS;
        let allowance = base + each_host * self.inventory.model.hosts.len() as u64;
        let charge = |steps: u64| match self.inventory.templates.steps.fetch_add(steps, Ordering::Relaxed) {
            spent if steps > 0 && spent > allowance => {
                Err(too_large("the inventory's templates take too many steps in all", allowance as usize))
            }
            _ => Ok(()),
        };
        let variables =
            Value::from_object(Variables { context: self.clone(), host: self.me.host, own: true });
        for (degree, engine) in engine::by_degrees().iter().enumerate() {
            charge(if degree == 0 { 0 } else { engine.steps() })?;
            let mut room = limits::TEMPLATE_BYTES;
            match engine.render(text, &variables).and_then(|value| convert::to_json(&value, &mut room)) {
                Ok(value) => {
                    charge((limits::TEMPLATE_BYTES - room).saturating_sub(FREE_BYTES) as u64 / 8)?;
                    if self.trace().secret {
                        self.inventory.model.keyring.conceal_derived(&self.me.name, &value);
                    }
                    return Ok(convert::from_json(&value));
                }
                Err(error) if error.detail() == Some(convert::TOO_LARGE) => {
                    return Err(too_large("the result has too many bytes", limits::TEMPLATE_BYTES));
                }
                Err(error) if error.kind() == ErrorKind::OutOfFuel => {}
                Err(error) => {
                    return Err(self.explain(&error, place, may_quote_secret(&error, text, secret)));
                }
            }
        }
        Err(too_large("the template takes too many steps", limits::TEMPLATE_STEPS as usize))
    }

    /// The first failure is the one to report, not that of each variable that depends on it.
    fn explain(&self, error: &Error, place: Option<Place>, hide_detail: bool) -> Failure {
        if let Some(first) = std::iter::successors(error.source(), |error| (*error).source())
            .find_map(|error| error.downcast_ref::<Failure>())
        {
            return first.clone();
        }
        let why = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        let is_undefined = error.kind() == ErrorKind::UndefinedError;
        let mut words = why.split(|c: char| !c.is_alphanumeric() && c != '_');
        if is_undefined
            && let Some((_, first)) =
                self.trace().undefined.iter().find(|(name, _)| words.clone().any(|word| word == &**name))
        {
            return first.clone();
        }
        let fix = match is_undefined {
            _ if hide_detail => {
                "if the braces are part of a password, write `!unsafe` before it in a YAML file"
            }
            true if why.contains("play_hosts") || why.contains("ansible_play_batch") => {
                "there is no play here; name the group that is meant, as in groups['kube_control_plane']"
            }
            true if why.contains("playbook_dir") => "there is no playbook here; start from inventory_dir",
            true if why.contains("ansible_env") => "for this machine's environment, use lookup('env', NAME)",
            true if words.any(|word| word.starts_with("ansible_")) => {
                "templates cannot see facts gathered from hosts; write the value out"
            }
            true => "set what is missing, or give it a `| default(...)`",
            false => "fix the template, or write the value out",
        };
        let why = if hide_detail { error.kind().to_string() } else { why };
        let message = format!("the template in {} cannot be evaluated: {why}", quoted(&self.me.name));
        Failure {
            is_undefined,
            ..Failure::new(Finding::error("template-failed", message).fix(fix).at(place))
        }
    }

    fn lookup(self: &Arc<Self>, host: Option<HostId>, name: &str) -> (Option<Value>, Reach) {
        if let Some(failure) = &self.trace().failed {
            return (Some(failure.to_value()), Reach::Everyone);
        }
        if let Some(special) = self.special(host, name) {
            return special;
        }
        let Some(outcome) = resolve(&self.inventory, host, name, &self.askers) else {
            return (None, reach_of_name(&self.inventory, name));
        };
        let mut trace = self.trace();
        trace.secret |= outcome.secret;
        let value = match outcome.value {
            Ok(value) => Some(value),
            Err(failure) if failure.is_undefined => {
                trace.undefined.retain(|(known, _)| **known != *name);
                trace.undefined.push((name.into(), failure));
                None
            }
            Err(failure) => Some(trace.failed.insert(failure).to_value()),
        };
        (value, outcome.reach)
    }

    fn special(self: &Arc<Self>, host: Option<HostId>, name: &str) -> Option<(Option<Value>, Reach)> {
        let model = &self.inventory.model;
        let host_name = host.map(|host| &**model.host_name(host));
        let path = |path: &Path| Value::from(std::path::absolute(path).unwrap_or_default().to_string_lossy());
        let file = host.map(|host| &*model.hosts[host].place.file);
        Some(match name {
            "omit" => (Some(convert::OMIT.into()), Reach::Everyone),
            "groups" => (Some(Value::from_object(Groups(self.clone()))), Reach::Everyone),
            "hostvars" => (Some(Value::from_object(HostVars(self.clone()))), Reach::Everyone),
            "inventory_hostname" => (host_name.map(Value::from), Reach::Host),
            "inventory_hostname_short" => {
                let short = host_name.and_then(|name| {
                    if hostnames::is_ip(name) { Some(name) } else { name.split('.').next() }
                });
                (short.map(Value::from), Reach::Host)
            }
            "inventory_file" => (file.map(path), Reach::Host),
            "inventory_dir" => (
                file.map(|file| path(&file.with_file_name(".").components().collect::<PathBuf>())),
                Reach::Host,
            ),
            "group_names" => {
                let groups =
                    host.into_iter().flat_map(|host| &model.lineages[model.hosts[host].lineage].groups);
                let names: BTreeSet<&Name> =
                    groups.filter(|id| **id != ALL).map(|id| model.group_name(*id)).collect();
                (Some(names.into_iter().collect()), Reach::Lineage)
            }
            _ => return None,
        })
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.me.name)
    }
}

/// One host's variables.
#[derive(Debug)]
struct Variables {
    context: Arc<Context>,
    host: Option<HostId>,
    /// A host reached through `hostvars` is the same whoever asks, so it does not narrow the reach.
    own: bool,
}

impl Object for Variables {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (value, reach) = self.context.lookup(self.host, key.as_str()?);
        if self.own {
            let mut trace = self.context.trace();
            trace.reach = trace.reach.max(reach);
        }
        value
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let model = &self.context.inventory.model;
        let names: BTreeSet<&Name> =
            model.names.keys().filter(|name| model.winner(self.host, name).is_some()).collect();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }
}

#[derive(Debug)]
struct HostVars(Arc<Context>);

impl Object for HostVars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let host = Some(self.0.inventory.model.hosts.get_index_of(key.as_str()?)?);
        Some(Value::from_object(Variables { context: self.0.clone(), host, own: false }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.inventory.model.hosts.keys().map(Value::from).collect())
    }
}

#[derive(Debug)]
struct Groups(Arc<Context>);

impl Object for Groups {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Inventory { model, templates } = &self.0.inventory;
        let group = model.groups.get_index_of(key.as_str()?)?;
        let members = || {
            let hosts = model.members_with_implied(group);
            Value::from_object(Members::new(hosts.iter().map(|host| model.host_name(*host))))
        };
        Some(
            templates
                .groups
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(group)
                .or_insert_with(members)
                .clone(),
        )
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.inventory.model.groups.keys().map(Value::from).collect())
    }
}
