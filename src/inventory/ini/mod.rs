//! Ansible's own dialect of INI.

pub mod literal;
pub mod syntax;

use std::sync::Arc;

use self::syntax::{Content, Section};
use super::document::Statement;
use super::fault::{Fault, quoted};
use super::node::{Entry, Map, Name};
use super::{hostnames, limits};

pub fn statements(text: &str, warnings: &mut Vec<Fault>) -> Result<Vec<Statement>, Fault> {
    let mut statements = Vec::new();
    let mut group: Name = "ungrouped".into();
    let mut values = 0;
    let mut name_bytes = 0;
    for line in syntax::lines(text) {
        let syntax::Line { number: line, content, .. } = line?;
        values += 1;
        match content {
            Content::Header(name, section) => {
                group = name.into();
                statements.push(Statement::Group {
                    name: group.clone(),
                    line,
                    declares: section != Section::Vars,
                });
            }
            Content::Child(child) => {
                statements.push(Statement::Child { parent: group.clone(), child: child.into(), line });
            }
            Content::Var { name, value } => {
                let value = &text[value];
                let entry = Entry::new(literal::read(value, line, &mut values)?);
                if warnings.len() < limits::WARNINGS && has_comment_inside(value) {
                    warnings.push(Fault::new(
                        "inventory-comment-in-value",
                        line,
                        format!(
                            "in a :vars section, the comment after {} is part of its value",
                            quoted(name)
                        ),
                        "move the comment to a line of its own, or put quotes around the value",
                    ));
                }
                match statements.last_mut() {
                    Some(Statement::Vars { vars, .. }) => {
                        drop(Arc::make_mut(vars).insert(name.into(), entry))
                    }
                    _ => statements.push(Statement::Vars {
                        group: group.clone(),
                        vars: Arc::new(Map::from_iter([(name.into(), entry)])),
                    }),
                }
            }
            Content::Host { pattern, vars: words } => {
                let (names, port) = hostnames::expand(&pattern.text, line)?;
                if pattern.text.ends_with(':') || pattern.text == "---" {
                    return Err(Fault::syntax(
                        line,
                        format!("{} is not a host; it looks like YAML", quoted(&pattern.text)),
                        "write a host as NAME or NAME:PORT, and keep YAML in a file of its own",
                    ));
                }
                let mut vars = Map::with_capacity_and_hasher(words.len(), Default::default());
                for (name, value) in words.iter().filter_map(|word| word.text.split_once('=')) {
                    vars.insert(name.into(), Entry::new(literal::read(value, line, &mut values)?));
                }
                values += names.len();
                name_bytes += names.len() * pattern.text.len();
                statements.push(Statement::Hosts {
                    group: group.clone(),
                    names,
                    port,
                    vars: Arc::new(vars),
                    line,
                });
            }
        }
        limits::check_expansion(values, name_bytes, line)?;
    }
    Ok(statements)
}

/// Only a Python literal can be followed by a comment.
fn has_comment_inside(value: &str) -> bool {
    [" #", "\t#", " ; "].iter().any(|mark| value.contains(mark)) && literal::length(value).is_none()
}

/// What one line of a group says.
pub struct HostLine {
    pub names: Vec<String>,
    pub port: Option<u64>,
    pub vars: Vec<(String, serde_json::Value)>,
}

/// `None` for a line that names no host, such as a comment.
pub fn host_line(line: &str) -> Result<Option<HostLine>, String> {
    let read = statements(line, &mut Vec::new()).map_err(|fault| super::mask_quoted(&fault.message))?;
    let Some(Statement::Hosts { names, port, vars, .. }) = read.into_iter().next() else { return Ok(None) };
    Ok(Some(HostLine {
        names: names.iter().map(ToString::to_string).collect(),
        port,
        vars: vars.iter().map(|(name, entry)| (name.to_string(), entry.node.to_json())).collect(),
    }))
}
