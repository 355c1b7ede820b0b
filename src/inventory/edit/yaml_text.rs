//! Values as YAML 1.1 text.

use crate::inventory::node::{Kind, Map, Node};
use crate::inventory::yaml::scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Block,
    /// Inside `[ ]` or `{ }`.
    Flow,
    Json,
}

/// The value on one line. Text goes in `quote`s if it had them.
pub fn inline(node: &Node, style: Style, quote: Option<char>) -> String {
    let inner = if style == Style::Json { style } else { Style::Flow };
    match &node.kind {
        Kind::Null => "null".into(),
        Kind::Bool(value) => value.to_string(),
        Kind::Number(_, written)
            if style != Style::Json && *node == (Node { line: 0, kind: scalar::resolve(written) }) =>
        {
            written.to_string()
        }
        // YAML 1.1 wants a dot and a signed exponent, which JSON does not mind.
        Kind::Number(number, _) => match number.to_string().split_once('e') {
            Some((digits, exponent)) => {
                let dot = if digits.contains('.') { "" } else { ".0" };
                format!("{digits}{dot}e{}{exponent}", if exponent.starts_with(['-', '+']) { "" } else { "+" })
            }
            None => number.to_string(),
        },
        Kind::Text(value) => text(value, style, quote),
        Kind::Verbatim(value) if style == Style::Json => {
            format!("{{\"__ansible_unsafe\": {}}}", double_quoted(value))
        }
        Kind::Vault(value) if style == Style::Json => {
            format!("{{\"__ansible_vault\": {}}}", double_quoted(value))
        }
        Kind::Verbatim(value) => format!("!unsafe {}", text(value, style, quote)),
        Kind::Vault(value) => format!("!vault {}", double_quoted(value)),
        Kind::List(items) => {
            format!("[{}]", items.iter().map(|item| inline(item, inner, None)).collect::<Vec<_>>().join(", "))
        }
        Kind::Map(map) => format!("{{{}}}", flow_pairs(map, inner)),
    }
}

pub fn flow_pairs(map: &Map, style: Style) -> String {
    let pairs = map
        .iter()
        .map(|(key, entry)| format!("{}: {}", text(key, style, None), inline(&entry.node, style, None)));
    pairs.collect::<Vec<_>>().join(", ")
}

pub fn text(text: &str, style: Style, quote: Option<char>) -> String {
    match quote {
        None if style != Style::Json && is_plain(text, style) => text.to_owned(),
        Some('\'') if !text.contains(needs_escape) => format!("'{}'", text.replace('\'', "''")),
        _ => double_quoted(text),
    }
}

/// Errs on the side of quotes: of what starts with a digit, only addresses and three-part versions go without.
fn is_plain(text: &str, style: Style) -> bool {
    let also = if style == Style::Block { "_./@+=~-:[], " } else { "_./@+=~-" };
    let starts_well = text.starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '_')
        || text.starts_with("~/")
        || text.starts_with(|c: char| c.is_ascii_digit())
            && (text.matches('.').count() >= 2 || text.contains('/'));
    starts_well
        && text.chars().all(|c| c.is_alphanumeric() || also.contains(c))
        && !text.ends_with([':', ' '])
        && !text.contains(": ")
        && matches!(scalar::resolve(text), Kind::Text(_))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn double_quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '\n' => r"\n".to_owned(),
        '"' | '\\' => format!("\\{c}"),
        c if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Writes block style, `step` spaces to a level.
#[derive(Clone, Copy)]
pub struct Block {
    pub step: usize,
}

impl Block {
    /// What follows a key at `indent`: the rest of its line, and the lines below.
    pub fn value(self, node: &Node, indent: usize, quote: Option<char>) -> (String, Vec<String>) {
        let indent = indent + self.step;
        match &node.kind {
            Kind::Null => (String::new(), Vec::new()),
            Kind::Map(map) if !map.is_empty() => (String::new(), self.pairs(map, indent)),
            Kind::List(items) if !items.is_empty() => (String::new(), self.items(items, indent)),
            Kind::Vault(text) if text.ends_with('\n') => {
                ("!vault |".into(), text.lines().map(|line| format!("{:indent$}{line}", "")).collect())
            }
            _ => (inline(node, Style::Block, quote), Vec::new()),
        }
    }

    pub fn pairs(self, map: &Map, indent: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, entry) in map {
            let (rest, below) = self.value(&entry.node, indent, None);
            lines.push(
                format!("{:indent$}{}: {rest}", "", text(key, Style::Block, None)).trim_end().to_owned(),
            );
            lines.extend(below);
        }
        lines
    }

    pub fn items(self, items: &[Node], indent: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for item in items {
            let mut own = match &item.kind {
                Kind::Map(map) if !map.is_empty() => self.pairs(map, indent + 2),
                _ => vec![format!("{:indent$}  {}", "", inline(item, Style::Block, None))],
            };
            own[0].replace_range(indent..=indent, "-");
            lines.extend(own);
        }
        lines
    }
}
