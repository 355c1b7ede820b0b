//! One file: its text, and what that text says, worked out once.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::encoding::Encoding;
use super::fault::Fault;
use super::node::{Kind, Map, Name};
use super::{ini, limits, vault, yaml};
use crate::secret::Secret;

/// What INI and YAML inventories have in common, in the order in which Ansible acts on it.
#[derive(Debug)]
pub enum Statement {
    /// `[name:vars]` mentions a group without declaring it.
    Group {
        name: Name,
        line: usize,
        declares: bool,
    },
    Child {
        parent: Name,
        child: Name,
        line: usize,
    },
    Hosts {
        group: Name,
        names: Vec<Name>,
        port: Option<u64>,
        vars: Arc<Map>,
        line: usize,
    },
    Vars {
        group: Name,
        vars: Arc<Map>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Ini,
    Yaml,
}

pub struct Parsed<T> {
    pub content: T,
    pub format: Format,
    pub warnings: Vec<Fault>,
}

type Cached<T> = OnceLock<Result<Parsed<T>, Fault>>;

pub struct File {
    /// As on disk, so ciphertext if the file is a vault.
    pub text: Result<Arc<str>, Fault>,
    pub encoding: Encoding,
    hosts: Cached<Vec<Statement>>,
    vars: Cached<Arc<Map>>,
}

impl File {
    pub fn new(text: Result<Arc<str>, Fault>, encoding: Encoding) -> Arc<Self> {
        Arc::new(Self { text, encoding, hosts: OnceLock::new(), vars: OnceLock::new() })
    }

    pub fn is_encrypted(&self) -> bool {
        self.text.as_deref().is_ok_and(vault::is_encrypted)
    }

    pub fn as_inventory(&self, path: &Path, passwords: &[Secret]) -> Result<&Parsed<Vec<Statement>>, &Fault> {
        self.hosts.get_or_init(|| self.read(passwords, |text| inventory(path, text))).as_ref()
    }

    pub fn as_vars(&self, passwords: &[Secret]) -> Result<&Parsed<Arc<Map>>, &Fault> {
        self.vars.get_or_init(|| self.read(passwords, vars)).as_ref()
    }

    fn read<T>(
        &self,
        passwords: &[Secret],
        parse: impl FnOnce(&str) -> Result<Parsed<T>, Fault>,
    ) -> Result<Parsed<T>, Fault> {
        let text = self.text.as_ref().map_err(Fault::clone)?;
        if text.len() > limits::FILE_BYTES {
            return Err(Fault::too_large(1, "the file has too many bytes", limits::FILE_BYTES));
        }
        let mut parsed = if self.is_encrypted() {
            parse(&vault::decrypt(text, passwords, 1)?.text).map_err(|fault| Fault {
                message: format!("line {} of the decrypted text cannot be read", fault.line),
                line: 1,
                ..fault
            })?
        } else {
            parse(text)?
        };
        let foreign = match (self.encoding, parsed.format) {
            (Encoding::Utf16 { .. }, _) => "is UTF-16",
            (Encoding::Utf8WithMark, Format::Ini) => "starts with a byte-order mark",
            (Encoding::Latin1, Format::Yaml) => "is not UTF-8",
            _ => return Ok(parsed),
        };
        parsed.warnings.push(not_for_ansible(foreign, "save it as UTF-8 without a byte-order mark"));
        Ok(parsed)
    }
}

fn not_for_ansible(why: &str, fix: &'static str) -> Fault {
    Fault::new(
        "inventory-not-ansible",
        1,
        format!("this file {why}: it is read here, but Ansible would refuse it"),
        fix,
    )
}

pub fn unsupported(line: usize, what: &str) -> Fault {
    Fault::new(
        "inventory-unsupported",
        line,
        format!("this is {what}, and only INI and YAML inventories are read"),
        "write it out with `ansible-inventory -i SOURCE --list --export --yaml > hosts.yaml`, and use that",
    )
}

pub fn has_yaml_name(path: &Path) -> bool {
    path.extension().is_none_or(|extension| ["yml", "yaml", "json"].iter().any(|known| extension == *known))
}

pub fn vars(text: &str) -> Result<Parsed<Arc<Map>>, Fault> {
    let mut warnings = Vec::new();
    let root = yaml::value::read(text, &mut warnings)?;
    let content = match root.kind {
        Kind::Map(vars) => vars,
        other if other.is_empty() => Arc::default(),
        other => {
            return Err(Fault::syntax(
                root.line,
                format!("variables must be a YAML mapping, and this is {}", other.noun()),
                "write each variable as `name: value`, with a space after the colon",
            ));
        }
    };
    Ok(Parsed { content, format: Format::Yaml, warnings })
}

/// Like Ansible, tries YAML where the name allows it and then INI. Unlike it, tries YAML under any name.
fn inventory(path: &Path, text: &str) -> Result<Parsed<Vec<Statement>>, Fault> {
    if path.extension().is_some_and(|extension| extension == "toml") {
        return Err(unsupported(1, "a TOML inventory"));
    }
    let as_ini = || {
        let mut warnings = Vec::new();
        ini::statements(text, &mut warnings).map(|content| Parsed { content, format: Format::Ini, warnings })
    };
    let as_yaml = || {
        let mut warnings = Vec::new();
        let content = yaml::groups::statements(&yaml::value::read(text, &mut warnings)?, &mut warnings)?;
        Ok::<_, Fault>(Parsed { content, format: Format::Yaml, warnings })
    };
    if !has_yaml_name(path) {
        return match as_ini() {
            Err(fault) if looks_like_yaml(text) => {
                let mut parsed = as_yaml()?;
                parsed
                    .warnings
                    .push(not_for_ansible("is YAML under another name", "rename it to end in .yaml"));
                if parsed.content.is_empty() { Err(fault) } else { Ok(parsed) }
            }
            read => read,
        };
    }
    match as_yaml() {
        Err(fault) if looks_like_yaml(text) && fault.is_too_large() => Err(fault),
        Err(fault) if looks_like_yaml(text) => as_ini().map_err(|_| fault),
        Err(fault) if path.extension().is_some() && !text.lines().any(|line| line.starts_with('[')) => {
            as_ini().map_err(|_| fault)
        }
        Err(_) => as_ini(),
        read => read,
    }
}

/// Decides whose complaint to pass on when a file is neither.
fn looks_like_yaml(text: &str) -> bool {
    let mut lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'));
    let first = lines.find_map(|line| line.split_whitespace().next());
    first.is_some_and(|word| word.starts_with(['-', '{', '%']) || word.ends_with(':'))
}
