//! The rules' patterns: a tool's own words, with `*` for anything, `{name}` for a word to keep and
//! `{name..}` for the rest of the line.

use std::collections::HashMap;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

pub type Captured = HashMap<String, String>;

#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    /// The fixed parts. Looking for these first means that most patterns are never compiled.
    literals: Vec<String>,
    source: String,
    regex: OnceLock<Option<Regex>>,
}

impl From<String> for Pattern {
    fn from(pattern: String) -> Self {
        let (mut literals, mut source) = (Vec::new(), String::new());
        let mut rest = pattern.as_str();
        while !rest.is_empty() {
            let (literal, after) = rest.split_at(rest.find(['*', '{']).unwrap_or(rest.len()));
            source += &regex::escape(literal);
            literals.push(literal.to_owned());
            rest = match after.strip_prefix('{').and_then(|after| after.split_once('}')) {
                Some((name, after)) => {
                    source += &match name.strip_suffix("..") {
                        Some(name) => format!("(?<{name}>.+)"),
                        None => format!(r#"(?<{name}>[^ "',;]*[^ "',;:.])"#),
                    };
                    after
                }
                None if after.is_empty() => after,
                None => {
                    source += ".*?";
                    &after[1..]
                }
            };
        }
        Self { literals, source, regex: OnceLock::new() }
    }
}

impl Pattern {
    pub fn could_be_in(&self, text: &str) -> bool {
        self.literals.iter().all(|literal| text.contains(literal))
    }

    pub fn find(&self, text: &str) -> Option<Captured> {
        if !self.could_be_in(text) {
            return None;
        }
        let regex = self.regex()?;
        let found = regex.captures(text)?;
        let named = regex.capture_names().flatten();
        Some(named.filter_map(|name| Some((name.to_owned(), shorten(found.name(name)?.as_str())))).collect())
    }

    pub fn regex(&self) -> Option<&Regex> {
        self.regex.get_or_init(|| Regex::new(&self.source).ok()).as_ref()
    }
}

fn shorten(capture: &str) -> String {
    const LONGEST: usize = 240;
    let capture = capture.trim();
    let unpaired = capture.matches('"').count() % 2 == 1;
    let capture = if unpaired { capture.trim_end_matches(['"', ',', '}', ']']) } else { capture };
    capture.chars().take(LONGEST).collect()
}

/// Replaces `{name}` and `{name|words for when it was not captured}`.
pub fn fill(template: &str, captured: &Captured) -> String {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((slot, after)) = after.split_once('}')
    {
        let (name, otherwise) = slot.split_once('|').unwrap_or((slot, ""));
        filled += before;
        filled += captured.get(name).map_or(otherwise, String::as_str);
        rest = after;
    }
    filled + rest
}
