//! The groups, hosts and variables of a YAML inventory.

use std::sync::Arc;

use crate::inventory::document::Statement;
use crate::inventory::fault::{Fault, quoted};
use crate::inventory::node::{Entry, Kind, Map, Name, Node};
use crate::inventory::{hostnames, limits};

pub fn statements(root: &Node, warnings: &mut Vec<Fault>) -> Result<Vec<Statement>, Fault> {
    let Kind::Map(groups) = &root.kind else {
        return Err(Fault::syntax(
            root.line,
            format!("a YAML inventory is a mapping of groups, and this is {}", root.kind.noun()),
            "start with `all:`, and put `hosts:` and `children:` under it",
        ));
    };
    if let Some(plugin) = groups.get("plugin").filter(|plugin| !plugin.node.kind.is_empty()) {
        return Err(crate::inventory::document::unsupported(
            plugin.line,
            "the settings of an inventory plugin",
        ));
    }
    let mut reader =
        Reader { statements: Vec::new(), warnings, no_vars: Arc::default(), hosts: 0, name_bytes: 0 };
    for (name, entry) in groups.iter() {
        reader.group(name, entry)?;
    }
    Ok(reader.statements)
}

struct Reader<'a> {
    statements: Vec<Statement>,
    warnings: &'a mut Vec<Fault>,
    no_vars: Arc<Map>,
    hosts: usize,
    name_bytes: usize,
}

impl Reader<'_> {
    fn group(&mut self, name: &Name, entry: &Entry) -> Result<(), Fault> {
        let sections = match &entry.node.kind {
            Kind::Map(sections) => sections.clone(),
            Kind::Null => self.no_vars.clone(),
            other => {
                self.ignore(
                    entry.line,
                    format!("{} is ignored: it is {}, not a group", quoted(name), other.noun()),
                );
                return Ok(());
            }
        };
        check_name(name, entry)?;
        self.statements.push(Statement::Group { name: name.clone(), line: entry.line, declares: true });
        for (key, section) in sections.iter() {
            match &**key {
                "vars" => {
                    let vars = self.section(name, key, section)?;
                    self.statements.push(Statement::Vars { group: name.clone(), vars });
                }
                "children" => {
                    for (child, entry) in self.section(name, key, section)?.iter() {
                        self.group(child, entry)?;
                        let (parent, child) = (name.clone(), child.clone());
                        self.statements.push(Statement::Child { parent, child, line: entry.line });
                    }
                }
                "hosts" => {
                    for (pattern, entry) in self.section(name, key, section)?.iter() {
                        self.hosts(name, pattern, entry)?;
                    }
                }
                _ => self.ignore(
                    section.line,
                    format!(
                        "{} in the group {} is ignored: it is not hosts, children or vars",
                        quoted(key),
                        quoted(name)
                    ),
                ),
            }
        }
        Ok(())
    }

    /// Ansible takes text here for a mapping with that one key.
    fn section(&self, group: &str, key: &str, section: &Entry) -> Result<Arc<Map>, Fault> {
        let line = section.node.line;
        match &section.node.kind {
            Kind::Map(map) => Ok(map.clone()),
            Kind::Null => Ok(self.no_vars.clone()),
            Kind::Text(name) | Kind::Verbatim(name) => {
                Ok(Arc::new(Map::from_iter([(name.clone(), Entry::new(Node { line, kind: Kind::Null }))])))
            }
            other => Err(Fault::syntax(
                line,
                format!("`{key}` of the group {} must be a mapping, and is {}", quoted(group), other.noun()),
                "write each entry as `name:` on a line of its own, with no dash before it",
            )),
        }
    }

    fn hosts(&mut self, group: &Name, pattern: &Name, entry: &Entry) -> Result<(), Fault> {
        let line = entry.line;
        check_name(pattern, entry)?;
        let vars = match &entry.node.kind {
            Kind::Map(vars) => vars.clone(),
            other if other.is_empty() => self.no_vars.clone(),
            other => {
                return Err(Fault::syntax(
                    line,
                    format!(
                        "the variables of the host {} must be a mapping, and are {}",
                        quoted(pattern),
                        other.noun()
                    ),
                    "write each variable as `name: value` on its own line under the host",
                ));
            }
        };
        let (names, port) = hostnames::expand(pattern, line)?;
        self.hosts += names.len();
        self.name_bytes += names.len() * pattern.len();
        limits::check_expansion(self.hosts, self.name_bytes, line)?;
        self.statements.push(Statement::Hosts { group: group.clone(), names, port, vars, line });
        Ok(())
    }

    fn ignore(&mut self, line: usize, message: String) {
        if self.warnings.len() < limits::WARNINGS {
            let fix = "check its indentation: hosts go under `hosts:`, groups under `children:`, variables under `vars:`";
            self.warnings.push(Fault::new("inventory-key-ignored", line, message, fix));
        }
    }
}

fn check_name(name: &str, entry: &Entry) -> Result<(), Fault> {
    if entry.key_is_text && !name.is_empty() {
        return Ok(());
    }
    let message = format!("YAML reads this name as {}, which cannot name a host or a group", quoted(name));
    Err(Fault::syntax(entry.line, message, "put quotes around the name"))
}
