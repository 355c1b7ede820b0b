//! Changes to the text of an INI inventory.

use std::ops::Range;
use std::sync::Arc;

use super::editor::{InventoryEditor, Mention, Splices};
use crate::inventory::encoding::{line_end, line_start};
use crate::inventory::hostnames;
use crate::inventory::ini::literal;
use crate::inventory::ini::syntax::{self, Content, Line, Section, Word};
use crate::inventory::node::{Kind, Map, Name, Node};

pub struct Editor<'a> {
    text: &'a str,
    lines: Vec<Line<'a>>,
    pub splices: Splices,
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        Some(Self {
            text,
            lines: syntax::lines(text).collect::<Result<_, _>>().ok()?,
            splices: Splices::default(),
        })
    }

    /// The whole line, its first word, and the other words.
    fn host_line(&self, mention: &Mention) -> Option<(Range<usize>, Word<'a>, Vec<Word<'a>>)> {
        let line = &self.lines[self.lines.binary_search_by_key(&mention.line, |line| line.number).ok()?];
        let Content::Host { pattern, vars } = &line.content else { return None };
        let whole = line_start(self.text, line.span.start)..line_end(self.text, line.span.end);
        Some((whole, pattern.clone(), vars.clone()))
    }

    fn last_line(&self, group: &str, section: Section) -> Option<&Line<'a>> {
        let is_member = |line: &&Line| !matches!(line.content, Content::Header(..));
        let mut lines = self.lines.iter().rev().filter(|line| line.group == group && line.section == section);
        lines.clone().find(is_member).or_else(|| lines.next())
    }

    /// Adds lines after the last of the section, or in a new section at the end.
    fn add(&mut self, group: &str, section: Section, lines: impl IntoIterator<Item = String>) {
        if let Some(last) = self.last_line(group, section) {
            let indent = &self.text[line_start(self.text, last.span.start)..last.span.start];
            let lines: Vec<String> = lines.into_iter().map(|line| format!("{indent}{line}")).collect();
            return self.splices.insert_below(self.text, last.span.end, &lines);
        }
        let title = match section {
            Section::Hosts => format!("[{group}]"),
            Section::Children => format!("[{group}:children]"),
            Section::Vars => format!("[{group}:vars]"),
        };
        let needs_gap = self.text.lines().next_back().is_some_and(|line| !line.trim().is_empty());
        let lines: Vec<String> =
            needs_gap.then(String::new).into_iter().chain([title]).chain(lines).collect();
        self.splices.append(self.text, &lines);
    }

    /// Hosts above the first section serve as the list of all hosts in a file that has no `[all]`.
    fn list_of_all(&self) -> Option<&'static str> {
        ["all", "ungrouped"].into_iter().find(|group| self.last_line(group, Section::Hosts).is_some())
    }
}

impl InventoryEditor for Editor<'_> {
    fn isolate(&mut self, mention: &Mention) -> Option<()> {
        let (whole, pattern, _) = self.host_line(mention)?;
        let (before, after) =
            (&self.text[whole.start..pattern.span.start], &self.text[pattern.span.end..whole.end]);
        let patterns = hostnames::isolate(&pattern.text, &mention.host)?;
        let lines: Vec<String> = patterns.iter().map(|pattern| format!("{before}{pattern}{after}")).collect();
        self.splices.replace(whole, lines.join("\n"));
        Some(())
    }

    fn rename(&mut self, mention: &Mention, to: &str) -> Option<()> {
        let (_, pattern, _) = self.host_line(mention)?;
        self.splices.replace(
            pattern.span,
            if mention.has_port { hostnames::renamed(&pattern.text, to) } else { to.into() },
        );
        Some(())
    }

    fn remove(&mut self, mention: &Mention) -> Option<()> {
        let (whole, ..) = self.host_line(mention)?;
        self.splices.remove_lines(self.text, whole);
        Some(())
    }

    fn copy_to_all(&mut self, mention: &Mention) -> Option<()> {
        let (whole, ..) = self.host_line(mention)?;
        self.add(
            self.list_of_all().unwrap_or("all"),
            Section::Hosts,
            [self.text[whole].trim_start().to_owned()],
        );
        Some(())
    }

    fn set_host_var(&mut self, mention: &Mention, name: &str, new: Option<&Node>) -> Option<()> {
        let (_, pattern, vars) = self.host_line(mention)?;
        let prefix = format!("{name}=");
        let words: Vec<&Word> = [&pattern].into_iter().chain(&vars).collect();
        let mut setting = words.windows(2).filter(|pair| pair[1].text.starts_with(&prefix));
        let Some(new) = new else {
            setting.for_each(|pair| self.splices.replace(pair[0].span.end..pair[1].span.end, ""));
            return Some(());
        };
        match setting.next_back() {
            Some(pair) => {
                let quote =
                    self.text[pair[1].span.clone()].chars().next_back().filter(|c| matches!(c, '"' | '\''));
                self.splices.replace(pair[1].span.clone(), assignment(name, new, quote)?);
            }
            None => self.splices.insert(words.last()?.span.end, format!(" {}", assignment(name, new, None)?)),
        }
        Some(())
    }

    fn set_group_var(&mut self, group: &str, name: &str, _: Option<&Node>, new: Option<&Node>) -> Option<()> {
        let mut settings =
            self.lines.iter().filter(|line| line.group == group).filter_map(|line| match &line.content {
                Content::Var { name: other, value } if *other == name => Some(value.clone()),
                _ => None,
            });
        let Some(new) = new else {
            settings.for_each(|value| self.splices.remove_lines(self.text, value));
            return Some(());
        };
        let Some(old) = settings.next_back() else {
            self.add(group, Section::Vars, [format!("{name}={}", value(new)?)]);
            return Some(());
        };
        // A comment can follow a literal, but after anything else it would become part of the value.
        let written = &self.text[old.clone()];
        let length = literal::length(written).unwrap_or(written.len());
        let text = match written.chars().next() {
            Some(quote @ ('"' | '\'')) => python(new, quote)?,
            _ if length < written.len() => python(new, '"')?,
            _ => value(new)?,
        };
        self.splices.replace(old.start..old.start + length, text);
        Some(())
    }

    fn add_hosts(&mut self, group: &str, hosts: &[(Name, Arc<Map>)]) -> Option<()> {
        let line = |(host, vars): &(Name, Arc<Map>)| {
            vars.iter().try_fold(host.to_string(), |line, (name, entry)| {
                Some(line + " " + &assignment(name, &entry.node, None)?)
            })
        };
        let group = self.list_of_all().filter(|_| group == "all").unwrap_or(group);
        self.add(group, Section::Hosts, hosts.iter().map(line).collect::<Option<Vec<_>>>()?);
        Some(())
    }

    fn add_child(&mut self, parent: &str, child: &str) -> Option<()> {
        self.add(parent, Section::Children, [child.to_owned()]);
        Some(())
    }

    fn lists_all(&self) -> bool {
        self.list_of_all().is_some()
    }
}

/// `name=value` as one word of a host's line, in `quote`s if it had them.
fn assignment(name: &str, node: &Node, quote: Option<char>) -> Option<String> {
    let value = value(node)?;
    let is_bare = quote.is_none() && !value.contains(|c: char| c.is_whitespace() || "\"'\\#".contains(c));
    Some(match quote {
        _ if is_bare => format!("{name}={value}"),
        Some('\'') if !value.contains('\'') => format!("{name}='{value}'"),
        _ => format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"")),
    })
}

/// Text stands bare only where Python could not take it for a literal.
fn value(node: &Node) -> Option<String> {
    if let Kind::Text(text) = &node.kind
        && (text.starts_with(|c: char| c.is_alphabetic() || c == '/' || c == '~')
            && !text.contains(['(', '\'', '"'])
            || text.starts_with(|c: char| c.is_ascii_digit())
                && text.matches('.').count() >= 2
                && !text.contains([',', '+', '-', '#']))
        && text.trim() == &**text
        && !text.contains(needs_escape)
        && literal::length(text).is_none()
    {
        return Some(text.to_string());
    }
    python(node, '\'')
}

/// Python ends a line at the last two.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}

/// `None` for what INI cannot say: `!vault` and `!unsafe`.
fn python(node: &Node, quote: char) -> Option<String> {
    let string = |text: &str| {
        let escaped = text.chars().map(|c| match c {
            '\n' => r"\n".to_owned(),
            c if c == quote || c == '\\' => format!("\\{c}"),
            c if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
            c => c.to_string(),
        });
        format!("{quote}{}{quote}", escaped.collect::<String>())
    };
    Some(match &node.kind {
        Kind::Null => "None".into(),
        Kind::Bool(true) => "True".into(),
        Kind::Bool(false) => "False".into(),
        Kind::Number(number, _) => number.to_string(),
        Kind::Text(text) => string(text),
        Kind::Verbatim(_) | Kind::Vault(_) => return None,
        Kind::List(items) => format!(
            "[{}]",
            items.iter().map(|item| python(item, quote)).collect::<Option<Vec<_>>>()?.join(", ")
        ),
        Kind::Map(map) => {
            let pairs = map
                .iter()
                .map(|(key, entry)| Some(format!("{}: {}", string(key), python(&entry.node, quote)?)));
            format!("{{{}}}", pairs.collect::<Option<Vec<_>>>()?.join(", "))
        }
    })
}
