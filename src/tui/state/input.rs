//! One line of text being typed. It has no `Debug` and no history, so it may hold a password.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// Enough for a pasted list of several thousand hosts.
const LONGEST: usize = 1_000_000;

#[derive(Clone, Default)]
pub struct Input {
    chars: Vec<char>,
    cursor: usize,
    /// A paste keeps its line ends.
    has_lines: bool,
}

impl Input {
    pub fn new(text: &str) -> Self {
        Self::default().with(text)
    }

    pub fn of_lines() -> Self {
        Self { has_lines: true, ..Self::default() }
    }

    pub fn with(mut self, text: &str) -> Self {
        self.insert(text);
        self
    }

    pub fn replace(&mut self, text: &str) {
        self.cut(0, self.chars.len());
        self.insert(text);
    }

    pub fn text(&self) -> String {
        self.chars.iter().collect()
    }

    /// The characters before the cursor, and the rest.
    pub fn halves(&self) -> (&[char], &[char]) {
        self.chars.split_at(self.cursor)
    }

    /// Unless they are kept, the lines of a paste become items of a list.
    pub fn insert(&mut self, text: &str) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', " ");
        let items = || text.lines().filter(|line| !line.is_empty()).collect::<Vec<_>>().join(", ");
        let text = if self.has_lines { text.clone() } else { items() };
        let room = LONGEST.saturating_sub(self.chars.len());
        let new: Vec<char> = text.chars().filter(|&c| c == '\n' || !c.is_control()).take(room).collect();
        let at = self.cursor;
        self.cursor += new.len();
        self.chars.splice(at..at, new);
    }

    /// Readline's keys.
    pub fn key(&mut self, key: KeyEvent) {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let (at, end) = (self.cursor, self.chars.len());
        match (key.code, control) {
            (KeyCode::Left, _) | (KeyCode::Char('b'), true) => self.cursor = at.saturating_sub(1),
            (KeyCode::Right, _) | (KeyCode::Char('f'), true) => self.cursor = end.min(at + 1),
            (KeyCode::Home, _) | (KeyCode::Char('a'), true) => self.cursor = 0,
            (KeyCode::End, _) | (KeyCode::Char('e'), true) => self.cursor = end,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => self.cut(at.saturating_sub(1), at),
            (KeyCode::Delete, _) | (KeyCode::Char('d'), true) => self.cut(at, end.min(at + 1)),
            (KeyCode::Char('k'), true) => self.cut(at, end),
            (KeyCode::Char('w'), true) => {
                let before = self.chars[..at].iter().rev();
                self.cut(before.skip_while(|c| **c == ' ').skip_while(|c| **c != ' ').count(), at);
            }
            (KeyCode::Char(c), false) => self.insert(c.encode_utf8(&mut [0; 4])),
            _ => {}
        }
    }

    fn cut(&mut self, from: usize, to: usize) {
        self.chars.drain(from..to);
        self.cursor = from;
    }
}
