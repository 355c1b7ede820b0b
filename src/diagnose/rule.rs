//! One row of the tables, and how it is matched.

use std::sync::LazyLock;

use serde::Deserialize;

use super::log::Log;
use super::pattern::{Captured, Pattern};

pub const TABLES: [&str; 6] = [
    include_str!("rules/access.toml"),
    include_str!("rules/host.toml"),
    include_str!("rules/runtime.toml"),
    include_str!("rules/settings.toml"),
    include_str!("rules/endpoint.toml"),
    include_str!("rules/cluster.toml"),
];

/// A unit test proves that every table parses.
pub static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    TABLES
        .iter()
        .filter_map(|table| toml::from_str::<Table>(table).ok())
        .flat_map(|table| table.rule)
        .collect()
});

#[derive(Deserialize)]
pub struct Table {
    rule: Vec<Rule>,
}

/// The lower wins, wherever in the log it stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Weight {
    /// Never printed during a healthy start, and never passes by itself.
    Certain,
    #[default]
    Cause,
    /// Often follows from something else, so it is the answer only when nothing else is.
    Effect,
    /// As `Effect`, and healthy hosts print it too while they start.
    Weak,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    #[serde(default)]
    pub weight: Weight,
    /// One of these must be on a line.
    pub lines: Vec<Pattern>,
    /// A line with one of these does not count.
    #[serde(default)]
    pub except: Vec<Pattern>,
    /// If there are any, one of these must be somewhere in the log too.
    #[serde(default)]
    pub with: Vec<Pattern>,
    /// None of these may be anywhere in the log.
    #[serde(default)]
    pub unless: Vec<Pattern>,
    pub cause: String,
    pub fix: String,
}

pub struct Hits {
    /// Where in the log, at most one for each pattern, as a failing loop repeats itself.
    pub lines: Vec<usize>,
    pub captures: Captured,
}

impl Rule {
    pub fn find(&self, log: &Log, most: usize) -> Option<Hits> {
        let mut hits = Hits { lines: Vec::new(), captures: Captured::new() };
        for pattern in self.lines.iter().filter(|pattern| pattern.could_be_in(&log.whole)) {
            let mut matching = log
                .lines
                .iter()
                .enumerate()
                .filter_map(|(at, line)| Some((at, line, pattern.find(&line.text)?)));
            let first = matching
                .find(|(_, line, _)| self.except.iter().all(|except| except.find(&line.text).is_none()));
            if let Some((at, _, captures)) = first {
                hits.lines.push(at);
                hits.keep_new(captures);
            }
        }
        if hits.lines.is_empty() || self.unless.iter().any(|pattern| pattern.find(&log.whole).is_some()) {
            return None;
        }
        if !self.with.is_empty() {
            hits.keep_new(self.with.iter().find_map(|pattern| pattern.find(&log.whole))?);
        }
        hits.lines.sort_unstable();
        hits.lines.dedup();
        hits.lines.truncate(most);
        Some(hits)
    }
}

impl Hits {
    fn keep_new(&mut self, captures: Captured) {
        for (name, value) in captures {
            self.captures.entry(name).or_insert(value);
        }
    }
}
