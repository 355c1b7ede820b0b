//! minijinja, set up to behave as Jinja does under Ansible.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Rest};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::convert::{self, invalid};
use super::members::{self, Members};
use super::{collections, dialect, network, scalars};
use crate::inventory::ini::literal;
use crate::inventory::limits;
use crate::inventory::node::Kind;

/// Macros and loops inside one template. With `limits::TEMPLATE_DEPTH`, this bounds the stack.
const RECURSION: usize = 24;

pub struct Engine(Environment<'static>);

/// Engines that allow more and more steps.
pub fn by_degrees() -> &'static [Engine] {
    static ENGINES: LazyLock<[Engine; 5]> = LazyLock::new(|| {
        let environment = environment();
        [500, 4_000, 32_000, 250_000, limits::TEMPLATE_STEPS].map(|steps| {
            let mut environment = environment.clone();
            environment.set_fuel(Some(steps));
            Engine(environment)
        })
    });
    &*ENGINES
}

/// The last value that a template printed, and how many bytes it made.
struct Printed(Value, usize);

impl Engine {
    pub fn steps(&self) -> u64 {
        self.0.fuel().unwrap_or_default()
    }

    /// A template that prints one value and nothing else yields that value, with its type.
    pub fn render(&self, text: &str, variables: &Value) -> Result<Value, Error> {
        let source = dialect::translate(text)?;
        let rendered = self.0.template_from_str(&source)?.render_captured(variables)?;
        let mut output = match rendered.state().get_extension() {
            Some(Printed(value, bytes)) if *bytes == rendered.output().len() && !value.is_undefined() => {
                match value.as_str() {
                    Some(_) => rendered.into_output(),
                    None => return Ok(value.clone()),
                }
            }
            None if rendered.output().is_empty() => return Ok(().into()),
            _ => match collection(rendered.output()) {
                Some(collection) => return Ok(collection),
                None => rendered.into_output(),
            },
        };
        let newlines = |text: &str| text.len() - text.trim_end_matches('\n').len();
        output += &"\n".repeat(newlines(text).saturating_sub(newlines(&output)));
        Ok(output.into())
    }
}

/// Before 2.19, Ansible took output that spells a list or a mapping for one. Kubespray's samples rely on it.
fn collection(output: &str) -> Option<Value> {
    if !output.starts_with(['[', '{']) {
        return None;
    }
    let node = literal::read(output, 1, &mut 0).ok()?;
    matches!(node.kind, Kind::List(_) | Kind::Map(_)).then(|| convert::from_json(&node.to_json()))
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    if let Ok(syntax) = SyntaxConfig::builder().trim_blocks(true).build() {
        environment.set_syntax(syntax);
    }
    // Only in debug mode does an error say which name was undefined.
    environment.set_debug(true);
    environment.set_recursion_limit(RECURSION);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(method);
    environment.set_formatter(|output, state, value| {
        let text =
            if value.is_none() || value.is_undefined() { String::new() } else { convert::text(value)? };
        *state.get_or_insert_extension(Printed(Value::UNDEFINED, 0)) = Printed(value.clone(), text.len());
        Ok(output.write_str(&text)?)
    });
    environment.remove_global("debug");
    environment.add_function("lookup", |state: &State, plugin: &str, terms: Rest<Value>, options: Kwargs| {
        let mut found = lookup(state, plugin, &terms, &options)?;
        Ok::<_, Error>(match found.len() {
            1 => found.remove(0),
            _ => found.iter().map(convert::text).collect::<Result<Vec<_>, _>>()?.join(",").into(),
        })
    });
    for name in ["query", "q"] {
        environment.add_function(name, |state: &State, plugin: &str, terms: Rest<Value>, options: Kwargs| {
            lookup(state, plugin, &terms, &options)
        });
    }
    environment.add_filter(members::FOR_IN, members::for_in);
    scalars::register(&mut environment);
    collections::register(&mut environment);
    network::register(&mut environment);
    environment
}

fn method(state: &mut State, value: &Value, name: &str, args: &[Value]) -> Result<Value, Error> {
    match (name, args) {
        ("index", [item]) if value.as_object().is_some() => {
            let at = match value.downcast_object_ref::<Members>() {
                Some(members) => members.position(item),
                None => {
                    state.consume_fuel(value.len().unwrap_or(0) as u64 / 16)?;
                    value.try_iter()?.position(|other| other == *item)
                }
            };
            at.map(Value::from).ok_or_else(|| invalid("index() was given something that is not in the list"))
        }
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, name, args),
    }
}

/// Only lookups that neither run a command nor touch a file.
fn lookup(state: &State, plugin: &str, terms: &[Value], options: &Kwargs) -> Result<Vec<Value>, Error> {
    let default: Option<Value> = options.get("default")?;
    let find = |term: &Value| match (plugin.trim_start_matches("ansible.builtin."), convert::text(term)?) {
        ("env", name) => {
            Ok(std::env::var(name).ok().map(Value::from).or(default.clone()).unwrap_or("".into()))
        }
        ("vars", name) => state
            .lookup(&name)
            .or(default.clone())
            .ok_or_else(|| Error::new(ErrorKind::UndefinedError, format!("`{name}` is undefined"))),
        _ => Err(invalid(format!("lookup('{plugin}') is not run; only 'env' and 'vars' are"))),
    };
    terms.iter().map(find).collect()
}
