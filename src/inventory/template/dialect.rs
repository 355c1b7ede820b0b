//! Rewrites a template where Ansible's Jinja and minijinja would read it differently.
//!
//! - Inside `{{ }}`, a backslash in a string is a backslash, as regular expressions expect.
//! - `a.b.c | default(x)` holds even if `a` is undefined, while every other use of it is an error.
//! - A filter may be named with its collection, as in `ansible.utils.ipaddr`.
//! - `name in groups[...]` is a look-up, as every host of a fleet may ask it.

use std::sync::LazyLock;

use minijinja::Error;
use regex::Regex;

use super::convert::invalid;
use super::members::FOR_IN;

const COLLECTIONS: [&str; 4] =
    ["ansible.builtin.", "ansible.utils.", "ansible.netcommon.", "community.general."];

/// minijinja compiles a chain of operators or `elif`s by recursion, so its length must be bounded.
const MOST_OPERATORS: usize = 120;

static GUARD: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^\s*(\|\s*(default|d)|is\s+(not\s+)?(un)?defined)(?-u:\b)").ok());

pub fn translate(mut text: &str) -> Result<String, Error> {
    let mut out = String::with_capacity(text.len());
    if text.matches("elif").nth(MOST_OPERATORS).is_some() {
        return Err(too_long());
    }
    while let Some(at) = text.find('{') {
        let rest = &text[at..];
        out += &text[..at];
        let is_raw = rest
            .strip_prefix("{%")
            .is_some_and(|tag| tag.trim_start_matches(['-', '+', ' ']).starts_with("raw"));
        let verbatim = match rest.get(..2) {
            Some("{#") => rest.find("#}").unwrap_or(rest.len()),
            Some("{%") if is_raw => rest.find("endraw").unwrap_or(rest.len()),
            Some("{{" | "{%") => 2,
            _ => 1,
        };
        out += &rest[..verbatim];
        text = match &rest[..verbatim] {
            "{{" => code(&rest[2..], "}}", &mut out)?,
            "{%" => code(&rest[2..], "%}", &mut out)?,
            _ => &rest[verbatim..],
        };
    }
    Ok(out + text)
}

fn too_long() -> Error {
    invalid(format!("an expression has more than {MOST_OPERATORS} parts"))
}

/// Copies code up to `close`, and returns the text from there.
fn code<'a>(mut rest: &'a str, close: &str, out: &mut String) -> Result<&'a str, Error> {
    let (mut depth, mut operators, mut membership) = (0_usize, 0, Membership::default());
    while let Some(c) = rest.chars().next().filter(|_| depth > 0 || !rest.starts_with(close)) {
        let length = match c {
            '\'' | '"' => string_length(rest),
            c if is_word(c) => word_length(rest),
            c => c.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        membership.see(token, after, depth, out);
        match token {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        operators +=
            usize::from("([{.|+-*/%~".contains(token) || ["and", "or", "not", "if", "is"].contains(&token));
        if operators > MOST_OPERATORS {
            return Err(too_long());
        }
        let before = out.trim_end();
        let starts_value = c.is_alphabetic() || c == '_';
        if let Some(name) = COLLECTIONS.iter().find_map(|collection| rest.strip_prefix(collection)) {
            rest = name;
        } else if starts_value
            && !before.ends_with(['.', '|'])
            && let Some(steps) = guarded_steps(after)
        {
            operators += 2 * steps.len();
            *out += &"(".repeat(steps.len());
            *out += token;
            rest = after;
            for step in steps {
                out.extend(["|default({}))", step]);
                operators += step.matches(['(', '[', '.', '|', '+', '-', '~', ' ']).count();
                rest = &rest[step.len()..];
            }
        } else {
            let is_plain_string =
                close == "}}" && matches!(c, '\'' | '"') && !token.contains(&format!("\\{c}"));
            *out += &if is_plain_string { token.replace('\\', r"\\") } else { token.to_owned() };
            rest = after;
        }
    }
    membership.see(")", "", depth, out);
    Ok(rest)
}

/// Follows the tokens to the end of the right side of an `in` that begins with `groups`.
#[derive(Default)]
struct Membership {
    /// The next `in` is a loop's.
    is_in_for: bool,
    /// The depth of brackets at that `in`.
    open_at: Option<usize>,
}

impl Membership {
    fn see(&mut self, token: &str, after: &str, depth: usize, out: &mut String) {
        if self.open_at == Some(depth) {
            if [")", "]", "}", ",", ":", "and", "or", "if", "else"].contains(&token) {
                out.extend(["|", FOR_IN, " "]);
                self.open_at = None;
            } else if "+-*/%~=!<>".contains(token) || ["is", "in", "not"].contains(&token) {
                // A filter would take only the last part of it.
                self.open_at = None;
            }
        }
        if token == "for" {
            self.is_in_for = true;
        } else if token == "in"
            && !std::mem::take(&mut self.is_in_for)
            && after.trim_start().starts_with("groups")
        {
            // `x is in groups` and `x.in` are other things.
            let is_operator = !["is", "is not", ".", "|"].iter().any(|word| out.trim_end().ends_with(word));
            self.open_at = Some(depth).filter(|_| is_operator);
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

/// Of the string that `text` starts with, quotes included.
fn string_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() && bytes[at] != bytes[0] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}

/// The `.key` and `[key]` steps that `text` starts with, if a test for being defined follows them.
fn guarded_steps(mut text: &str) -> Option<Vec<&str>> {
    let mut steps = Vec::new();
    while steps.len() < MOST_OPERATORS {
        let length = match text.as_bytes().first()? {
            b'.' => 1 + word_length(&text[1..]),
            b'[' => subscript_length(text)?,
            _ => break,
        };
        let (step, rest) = text.split_at(length);
        steps.push(step);
        text = rest;
    }
    (!steps.is_empty() && GUARD.as_ref()?.is_match(text)).then_some(steps)
}

fn subscript_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (0, 0);
    loop {
        match text.as_bytes().get(at)? {
            b'[' => depth += 1,
            b']' if depth == 1 => return Some(at + 1),
            b']' => depth -= 1,
            b'\'' | b'"' => at += string_length(&text[at..]) - 1,
            _ => {}
        }
        at += 1;
    }
}
