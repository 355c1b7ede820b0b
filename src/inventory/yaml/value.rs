//! From YAML's layout to its meaning: scalars typed, aliases followed, merge keys merged.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::ScalarStyle;

use super::scalar;
use super::syntax::{self, Form, Syntax};
use crate::inventory::fault::{Fault, quoted};
use crate::inventory::limits;
use crate::inventory::node::{Entry, Kind, Map, Node};

pub fn read(text: &str, warnings: &mut Vec<Fault>) -> Result<Node, Fault> {
    let Some(root) = syntax::parse(text)? else { return Ok(Node { line: 1, kind: Kind::Null }) };
    let json = text.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    Reader { anchors: HashMap::new(), size: Size::default(), json, verbatim: false, warnings }.node(root, 0)
}

/// Aliases share memory, but whoever walks the value pays for every copy.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

struct Reader<'a> {
    anchors: HashMap<usize, (Node, Size)>,
    size: Size,
    /// Ansible tries JSON first, in which `1e3` is a number.
    json: bool,
    /// Inside a value tagged `!unsafe`.
    verbatim: bool,
    warnings: &'a mut Vec<Fault>,
}

impl Reader<'_> {
    fn node(&mut self, syntax: Syntax<'_>, depth: usize) -> Result<Node, Fault> {
        let Syntax { line, anchor, tag, form, .. } = syntax;
        let (before, was_verbatim) = (self.size, self.verbatim);
        self.size.values += 1;
        self.size.depth = depth;
        self.verbatim |= tag.as_deref() == Some("!unsafe");
        let kind = match (form, tag.as_deref()) {
            (Form::Scalar(text, style), tag) => {
                self.size.bytes += text.len();
                self.scalar(&text, style, tag, line)?
            }
            (Form::Alias(anchor), _) => self.alias(anchor, line)?,
            (Form::List { items, .. }, None | Some("!unsafe" | "!!seq" | "!!omap" | "!!pairs")) => {
                Kind::List(
                    items.into_iter().map(|item| self.node(item, depth + 1)).collect::<Result<_, _>>()?,
                )
            }
            (Form::Map { pairs, .. }, None | Some("!unsafe" | "!!map" | "!!set")) => {
                self.map(pairs, depth)?
            }
            (_, Some(_)) => return Err(unknown_tag(line)),
        };
        let node = Node { line, kind };
        if anchor != 0 {
            let Size { values, bytes, depth: deepest } = self.size;
            let size =
                Size { values: values - before.values, bytes: bytes - before.bytes, depth: deepest - depth };
            self.anchors.insert(anchor, (node.clone(), size));
        }
        self.size.depth = self.size.depth.max(before.depth);
        self.verbatim = was_verbatim;
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: usize) -> Result<Kind, Fault> {
        let (node, size) = self.anchors.get(&anchor).ok_or_else(|| {
            Fault::syntax(
                line,
                "this alias is inside the value that it names",
                "move the alias out of its anchor",
            )
        })?;
        self.size.values += size.values;
        self.size.bytes += size.bytes;
        self.size.depth += size.depth;
        limits::check_expansion(self.size.values, self.size.bytes, line)?;
        if self.size.depth > limits::NESTING {
            return Err(Fault::too_large(line, "a value is nested too deeply", limits::NESTING));
        }
        Ok(node.kind.clone())
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&str>, line: usize) -> Result<Kind, Fault> {
        let plain = matches!(style, ScalarStyle::Plain { .. });
        let kind = match tag {
            None if plain && self.json && text.ends_with(|c: char| c.is_ascii_digit()) => {
                Kind::number(text.parse().ok(), text)
            }
            None if plain => scalar::resolve(text),
            None | Some("!!str" | "!!binary" | "!!python/unicode") => Kind::Text(text.into()),
            Some("!" | "!unsafe" | "!!timestamp") => scalar::resolve(text),
            Some("!!bool") => scalar::resolve(&text.to_lowercase()),
            Some("!!null") => Kind::Null,
            Some("!!int") => Kind::number(scalar::integer(text), text),
            Some("!!float") => Kind::number(scalar::float(text), text),
            Some("!vault" | "!vault-encrypted") => Kind::Vault(text.into()),
            Some(_) => return Err(unknown_tag(line)),
        };
        Ok(match kind {
            Kind::Text(text) if self.verbatim => Kind::Verbatim(text),
            kind => kind,
        })
    }

    fn map(&mut self, pairs: Vec<(Syntax<'_>, Syntax<'_>)>, depth: usize) -> Result<Kind, Fault> {
        let mut merged = Map::default();
        let mut own = Map::with_capacity_and_hasher(pairs.len(), Default::default());
        for (key, value) in pairs {
            let is_merge = matches!(&key.form, Form::Scalar(text, ScalarStyle::Plain { .. }) if text == "<<");
            let Node { line, kind: key } = self.node(key, depth + 1)?;
            let is_absent = value.span.is_empty();
            let mut node = self.node(value, depth + 1)?;
            if is_absent {
                node.line = line;
            }
            if is_merge {
                merge(&mut merged, &node)?;
                continue;
            }
            let name = key.as_key().ok_or_else(|| {
                Fault::syntax(
                    line,
                    format!("a key here is {}", key.noun()),
                    "put quotes around a value that starts with {{",
                )
            })?;
            let key_is_text = matches!(key, Kind::Text(_) | Kind::Verbatim(_));
            if let Some(lost) = own.insert(name.clone(), Entry { line, key_is_text, node })
                && self.warnings.len() < limits::WARNINGS
            {
                self.warnings.push(Fault::new(
                    "inventory-duplicate-key",
                    line,
                    format!("{} is also on line {}, and only this one counts", quoted(&name), lost.line),
                    "keep one of the two",
                ));
            }
        }
        if !merged.is_empty() {
            merged.extend(own);
            own = merged;
        }
        Ok(match own.first().map(|(key, entry)| (&**key, &entry.node.kind)) {
            Some(("__ansible_vault", Kind::Text(text))) if self.json => Kind::Vault(text.clone()),
            Some(("__ansible_unsafe", Kind::Text(text))) if self.json => Kind::Verbatim(text.clone()),
            _ => Kind::Map(Arc::new(own)),
        })
    }
}

/// In a list of mappings to merge, the earlier wins.
fn merge(into: &mut Map, from: &Node) -> Result<(), Fault> {
    let sources = match &from.kind {
        Kind::List(items) => items,
        _ => std::slice::from_ref(from),
    };
    for source in sources.iter().rev() {
        let Kind::Map(map) = &source.kind else {
            return Err(Fault::syntax(
                source.line,
                format!("`<<` merges mappings, and this is {}", source.kind.noun()),
                "give it an alias of a mapping, or a list of them",
            ));
        };
        into.extend(map.iter().map(|(key, entry)| (key.clone(), entry.clone())));
    }
    Ok(())
}

/// Does not quote the tag, which is most often an unquoted password that starts with `!`.
fn unknown_tag(line: usize) -> Fault {
    Fault::syntax(
        line,
        "a value here starts with `!`, but not with a YAML tag that Ansible knows for it",
        "put quotes around the value",
    )
}
