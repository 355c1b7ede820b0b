//! What the INI and the YAML editor have in common.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::inventory::encoding::{self, line_end, line_start, next_line};
use crate::inventory::node::{Map, Name, Node};

/// A line that puts a host in a group.
#[derive(Clone)]
pub struct Mention {
    pub file: Arc<Path>,
    pub line: usize,
    pub group: Name,
    pub host: Name,
    /// The line stands for other hosts too.
    pub is_range: bool,
    pub has_port: bool,
    pub vars: Arc<Map>,
}

/// What is done to a [`Mention`], by the method of [`InventoryEditor`] of that name.
#[derive(Clone)]
pub enum Change {
    Isolate,
    Rename(Name),
    Remove,
    CopyToAll,
    SetVar(Name, Option<Node>),
}

/// Each method gives `None` where the file's layout does not allow the change. One that finds nothing to
/// change succeeds, because an alias may be changed through its anchor; reading back decides.
pub trait InventoryEditor {
    /// Splits a range so that the host has a line of its own.
    fn isolate(&mut self, mention: &Mention) -> Option<()>;
    fn rename(&mut self, mention: &Mention, to: &str) -> Option<()>;
    fn remove(&mut self, mention: &Mention) -> Option<()>;
    /// Lists the host under `all` as it is written here, comments included.
    fn copy_to_all(&mut self, mention: &Mention) -> Option<()>;
    /// `None` unsets.
    fn set_host_var(&mut self, mention: &Mention, name: &str, new: Option<&Node>) -> Option<()>;
    /// Changes the last definition or adds one; `None` removes them all.
    fn set_group_var(
        &mut self,
        group: &str,
        name: &str,
        old: Option<&Node>,
        new: Option<&Node>,
    ) -> Option<()>;
    /// Declares the group if need be.
    fn add_hosts(&mut self, group: &str, hosts: &[(Name, Arc<Map>)]) -> Option<()>;
    fn add_child(&mut self, parent: &str, child: &str) -> Option<()>;
    /// Whether hosts are listed under `all`, as Kubespray does to give them their addresses.
    fn lists_all(&self) -> bool;
}

/// Replacements in one text. What they insert has `\n` for the text's own line end.
#[derive(Default)]
pub struct Splices(Vec<(Range<usize>, String)>);

impl Splices {
    pub fn replace(&mut self, range: Range<usize>, with: impl Into<String>) {
        self.0.push((range, with.into()));
    }

    pub fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.replace(at..at, text);
    }

    /// Inserts lines below the one that holds `at`. A text with no final newline stays without.
    pub fn insert_below(&mut self, text: &str, at: usize, lines: &[String]) {
        self.insert(line_end(text, at), lines.iter().flat_map(|line| ["\n", line]).collect::<String>());
    }

    pub fn append(&mut self, text: &str, lines: &[String]) {
        if text.is_empty() || text.ends_with(['\n', '\r']) {
            self.insert(text.len(), lines.iter().flat_map(|line| [line, "\n"]).collect::<String>());
        } else {
            self.insert_below(text, text.len(), lines);
        }
    }

    /// Removes the lines that `span` touches, with the line end before them.
    pub fn remove_lines(&mut self, text: &str, span: Range<usize>) {
        let start = line_start(text, span.start);
        match start.checked_sub(if text[..start].ends_with("\r\n") { 2 } else { 1 }) {
            Some(above) => self.replace(above..line_end(text, span.end), ""),
            None => self.replace(0..next_line(text, span.end), ""),
        }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    /// Whether any two of them replace the same bytes.
    pub fn overlap(&self) -> bool {
        let mut ranges: Vec<_> = self.0.iter().map(|(range, _)| (range.start, range.end)).collect();
        ranges.sort_unstable();
        ranges.windows(2).any(|pair| pair[1].0 < pair[0].1)
    }

    pub fn first_line(&self, text: &str) -> usize {
        let at = self.0.first().map_or(0, |(range, _)| range.start);
        encoding::lines(text).take_while(|line| line.start <= at).count().max(1)
    }

    pub fn apply(mut self, text: &str) -> Option<String> {
        self.0.sort_by_key(|(range, _)| (range.start, range.end));
        let newline = encoding::newline(text);
        let (mut out, mut done) = (String::with_capacity(text.len()), 0);
        for (range, with) in self.0 {
            out += text.get(done..range.start.max(done))?;
            out += &with.replace('\n', newline);
            done = range.end.max(done);
        }
        Some(out + text.get(done..)?)
    }
}

/// The lines of a piece of the text, without their ends.
pub fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    encoding::lines(text).map(|line| &text[line])
}
