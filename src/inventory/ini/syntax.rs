//! The lines of an INI inventory, with the bytes that each part occupies.

use std::borrow::Cow;
use std::ops::Range;

use crate::inventory::fault::{Fault, quoted};
use crate::inventory::{encoding, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Hosts,
    Children,
    Vars,
}

/// A line that is neither blank nor a comment.
pub struct Line<'a> {
    pub number: usize,
    /// Without the white space around it.
    pub span: Range<usize>,
    pub group: &'a str,
    pub section: Section,
    pub content: Content<'a>,
}

pub enum Content<'a> {
    Header(&'a str, Section),
    Host { pattern: Word<'a>, vars: Vec<Word<'a>> },
    Child(&'a str),
    Var { name: &'a str, value: Range<usize> },
}

/// A word of a host's line, with its shell quoting removed.
#[derive(Clone)]
pub struct Word<'a> {
    pub text: Cow<'a, str>,
    pub span: Range<usize>,
}

pub fn lines(text: &str) -> impl Iterator<Item = Result<Line<'_>, Fault>> {
    let (mut group, mut section) = ("ungrouped", Section::Hosts);
    encoding::lines(text).zip(1..).filter_map(move |(span, number)| {
        let span = trimmed(text, span);
        if span.is_empty() || text[span.clone()].starts_with(['#', ';']) {
            return None;
        }
        Some(content(text, span.clone(), section, number).map(|content| {
            if let Content::Header(name, kind) = content {
                (group, section) = (name, kind);
            }
            Line { number, span, group, section, content }
        }))
    })
}

fn trimmed(text: &str, span: Range<usize>) -> Range<usize> {
    let rest = text[span.clone()].trim_start();
    let start = span.end - rest.len();
    start..start + rest.trim_end().len()
}

/// Messages quote no more than a line's first word, because the rest may hold a password.
fn content(text: &str, span: Range<usize>, section: Section, number: usize) -> Result<Content<'_>, Fault> {
    let line = &text[span.clone()];
    if let Some(header) = header(line, number)? {
        return Ok(header);
    }
    match section {
        Section::Hosts => {
            let mut words = words(line, span.start, number)?.into_iter();
            let pattern = words.next().unwrap_or(Word { text: "".into(), span });
            let vars: Vec<Word> = words.collect();
            match vars.iter().position(|word| !word.text.contains('=')) {
                None => Ok(Content::Host { pattern, vars }),
                Some(_) if pattern.text.starts_with("FIXME") => Err(Fault::syntax(
                    number,
                    "this FIXME placeholder was never filled in",
                    "replace the line with a host's name or address, or remove it",
                )),
                Some(at) => Err(Fault::syntax(
                    number,
                    format!(
                        "expected key=value after the host {}, but word {} has no `=`",
                        quoted(&pattern.text),
                        at + 2
                    ),
                    "write one host a line, with no spaces around `=`, and quote a value that holds spaces",
                )),
            }
        }
        Section::Vars => match line.split_once('=') {
            Some((name, _)) => Ok(Content::Var {
                name: name.trim(),
                value: trimmed(text, span.start + name.len() + 1..span.end),
            }),
            None => Err(Fault::syntax(
                number,
                "expected key=value in a :vars section",
                "write the variable as key=value, or put a [group] line above if this is a host",
            )),
        },
        Section::Children => {
            let (name, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
            match name.split_once('#') {
                _ if is_group_name(name) && is_comment(rest) => Ok(Content::Child(name)),
                Some((name, _)) if is_group_name(name) => Ok(Content::Child(name)),
                _ => Err(Fault::syntax(
                    number,
                    format!("expected only a group's name in a :children section, at {}", quoted(name)),
                    "write one group a line; hosts go in a section without :children",
                )),
            }
        }
    }
}

fn header(line: &str, number: usize) -> Result<Option<Content<'_>>, Fault> {
    const FIX: &str = "write [name], [name:children] or [name:vars], without spaces";
    let Some((title, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) else {
        return Ok(None);
    };
    let (name, kind) = title.split_once(':').unwrap_or((title, "hosts"));
    let is_word = !kind.is_empty() && kind.chars().all(|c| c.is_alphanumeric() || c == '_');
    if !(is_group_name(name) && is_word && is_comment(rest)) {
        return match line.ends_with(']') {
            true => Err(Fault::syntax(number, format!("{} is not a section's title", quoted(title)), FIX)),
            false => Ok(None),
        };
    }
    let section = match kind {
        "hosts" => Section::Hosts,
        "children" => Section::Children,
        "vars" => Section::Vars,
        _ => return Err(Fault::syntax(number, format!("{} is not a kind of section", quoted(kind)), FIX)),
    };
    Ok(Some(Content::Header(name, section)))
}

pub fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| matches!(c, ':' | ']') || c.is_whitespace())
}

fn is_comment(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|c| c == '#')
}

/// Splits as Python's `shlex` does, which unlike a shell also sees a comment in the middle of a word.
fn words(line: &str, offset: usize, number: usize) -> Result<Vec<Word<'_>>, Fault> {
    let unfinished = |what: &str| {
        Fault::syntax(
            number,
            format!("this line ends {what}"),
            "close the quote, and keep each host on one line",
        )
    };
    let mut words = Vec::new();
    let mut rest = line;
    while !rest.is_empty() && !rest.starts_with('#') {
        let start = offset + line.len() - rest.len();
        let mut text = Cow::Borrowed("");
        loop {
            let (plain, tail) =
                rest.split_at(rest.find([' ', '\t', '#', '\'', '"', '\\']).unwrap_or(rest.len()));
            text += plain;
            rest = tail;
            let mut chars = tail.chars();
            match chars.next() {
                Some('\\') => text.to_mut().push(chars.next().ok_or_else(|| unfinished("in a backslash"))?),
                Some(quote @ ('\'' | '"')) => loop {
                    match chars.next().ok_or_else(|| unfinished("inside quotes"))? {
                        c if c == quote => break,
                        '\\' if quote == '"' && chars.as_str().starts_with(['"', '\\']) => {
                            text.to_mut().extend(chars.next());
                        }
                        c => text.to_mut().push(c),
                    }
                },
                _ => break,
            }
            rest = chars.as_str();
        }
        words.push(Word { text, span: start..offset + line.len() - rest.len() });
        limits::check_expansion(words.len(), 0, number)?;
        rest = rest.trim_start_matches([' ', '\t']);
    }
    Ok(words)
}
