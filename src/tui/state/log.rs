//! One host's log, within a budget of memory, and a reader's place in it.

use std::cell::Cell;
use std::collections::VecDeque;

use super::cursor::moved;
use crate::engine::Status;
use crate::tui::keys::Move;

const LONGEST_LINE: usize = 2000;
/// What a line costs beside its text.
const OVERHEAD: usize = 64;

#[derive(Clone, Debug)]
pub struct LogLine {
    /// Since the run began.
    pub seconds: f64,
    /// Set on the lines that tell of a step; the others are what its commands printed.
    pub status: Option<Status>,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub lines: VecDeque<LogLine>,
    /// How many lines have been forgotten, which is also the number of the first one kept.
    pub dropped: usize,
    bytes: usize,
}

impl Log {
    /// Forgotten lines included.
    pub fn total(&self) -> usize {
        self.dropped + self.lines.len()
    }

    pub fn push(&mut self, seconds: f64, status: Option<Status>, text: &str, budget: usize) {
        for line in text.lines() {
            let (kept, rest) = line.split_at(line.floor_char_boundary(LONGEST_LINE));
            let text = [kept, if rest.is_empty() { "" } else { " [cut]" }].concat();
            self.bytes += text.len() + OVERHEAD;
            self.lines.push_back(LogLine { seconds, status, text });
        }
        while self.bytes > budget
            && let Some(oldest) = self.lines.pop_front()
        {
            self.bytes -= oldest.text.len() + OVERHEAD;
            self.dropped += 1;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LogReader {
    /// The number of the last line shown; `None` follows the log.
    bottom: Option<usize>,
    /// The number of the line that the search last found.
    pub found: Option<usize>,
    pub search: String,
    /// Known harmless lines are shown too.
    pub shows_all: bool,
    /// How many lines the view last showed.
    pub page: Cell<usize>,
}

impl LogReader {
    pub fn follows(&self) -> bool {
        self.bottom.is_none()
    }

    /// The index in `log.lines` of the last line shown.
    pub fn bottom(&self, log: &Log) -> usize {
        let last = log.lines.len().saturating_sub(1);
        self.bottom.map_or(last, |number| number.saturating_sub(log.dropped).min(last))
    }

    /// The two logs number their lines differently, so the reader starts at the end again.
    pub fn toggle_harmless(&mut self) {
        (self.shows_all, self.bottom, self.found) = (!self.shows_all, None, None);
    }

    pub fn toggle_follow(&mut self, log: &Log) {
        self.bottom = self.follows().then(|| log.dropped + self.bottom(log));
    }

    pub fn go(&mut self, to: Move, log: &Log) {
        let (page, last) = (self.page.get(), log.lines.len().saturating_sub(1));
        let bottom = moved(self.bottom(log), to, page, last).max(page.saturating_sub(1));
        self.bottom = (bottom < last).then_some(log.dropped + bottom);
    }

    /// Goes to the next or previous match, round the ends. False if there is none.
    pub fn find(&mut self, log: &Log, forward: bool) -> bool {
        let (len, wanted) = (log.lines.len(), self.search.to_ascii_lowercase());
        let from =
            self.found.map_or(self.bottom(log) + 1, |number| number.saturating_sub(log.dropped)).min(len);
        let found = (1..=len).map(|n| if forward { (from + n) % len } else { (from + len - n) % len }).find(
            |&index| !wanted.is_empty() && log.lines[index].text.to_ascii_lowercase().contains(&wanted),
        );
        self.found = found.map(|index| log.dropped + index);
        self.bottom = self.found.or(self.bottom);
        found.is_some()
    }
}
