//! Variables given on the command line with `-e`, other than `@file`.

use std::sync::Arc;

use super::document;
use super::ini::literal;
use super::node::{Entry, Kind, Map, Node};
use crate::finding::Finding;

/// The message never repeats the argument, which may hold a password.
pub fn parse(argument: &str) -> Result<Arc<Map>, Finding> {
    let invalid = |why: &str| {
        Finding::error("extra-vars-invalid", format!("an argument of -e cannot be read: {why}"))
            .fix("write -e key=value, -e '{\"key\": \"value\"}' or -e @FILE")
    };
    if argument.starts_with(['{', '[']) {
        return document::vars(argument)
            .map(|parsed| parsed.content)
            .map_err(|fault| invalid(&fault.message));
    }
    if argument.starts_with(['/', '.']) {
        return Err(invalid("a file's name needs @ before it"));
    }
    let mut vars = Map::default();
    for word in words(argument).ok_or_else(|| invalid("a quote or a template is not closed"))? {
        let word = unescape(word);
        let (name, value) = word
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| invalid("a word in it is not key=value"))?;
        let value = ['"', '\'']
            .into_iter()
            .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
            .unwrap_or(value);
        vars.insert(name.into(), Entry::new(Node { line: 1, kind: Kind::Text(value.into()) }));
    }
    Ok(Arc::new(vars))
}

/// Splits at white space outside quotes and templates.
fn words(text: &str) -> Option<Vec<&str>> {
    let mut words = Vec::new();
    let (mut start, mut quote, mut depth, mut previous) = (0, None, 0_usize, ' ');
    for (at, c) in text.char_indices() {
        match (previous, c) {
            ('\\', '"' | '\'') => {}
            (_, '"' | '\'') if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => {}
            ('{', '{' | '%' | '#') => depth += 1,
            ('}' | '%' | '#', '}') => depth = depth.saturating_sub(1),
            (_, ' ' | '\n') if depth == 0 => {
                words.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        previous = c;
    }
    words.push(&text[start..]);
    words.retain(|word| !word.is_empty());
    (quote.is_none() && depth == 0).then_some(words)
}

fn unescape(word: &str) -> String {
    let mut text = String::new();
    let mut chars = word.chars();
    while let Some(c) = chars.next() {
        let mut after = chars.clone();
        let is_escape = c == '\\' && !chars.as_str().starts_with(|c: char| c.is_ascii_digit());
        if is_escape && literal::escape(&mut after, &mut text).is_some() {
            chars = after;
        } else {
            text.push(c);
        }
    }
    text
}
