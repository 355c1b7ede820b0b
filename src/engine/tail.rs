//! The end of an output that is too long to keep.

use std::collections::VecDeque;

/// Room for several of the longest lines that `ssh` hands over.
const BYTES: usize = 64 << 10;
/// What a line costs beside its text, in memory and in the journal.
const OVERHEAD: usize = 128;

pub fn cost(line: &str) -> usize {
    line.len() + OVERHEAD
}

pub struct Tail<T> {
    lines: VecDeque<(T, usize)>,
    bytes: usize,
    /// How many lines came before those that are kept.
    pub left_out: usize,
}

impl<T> Default for Tail<T> {
    fn default() -> Self {
        Self { lines: VecDeque::new(), bytes: 0, left_out: 0 }
    }
}

impl<T> Tail<T> {
    pub fn push(&mut self, line: T, cost: usize) {
        self.bytes += cost;
        while self.bytes > BYTES
            && let Some((_, oldest)) = self.lines.pop_front()
        {
            self.bytes -= oldest;
            self.left_out += 1;
        }
        self.lines.push_back((line, cost));
    }

    pub fn into_lines(self) -> impl Iterator<Item = T> {
        self.lines.into_iter().map(|(line, _)| line)
    }
}
