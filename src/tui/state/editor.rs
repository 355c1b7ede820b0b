//! One file of the inventory as text.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use tui_textarea::{CursorMove, TextArea};

use super::cursor::moved;
use crate::tui::keys::Move;
use crate::tui::theme::Theme;

pub struct Editor {
    pub path: PathBuf,
    pub area: TextArea<'static>,
    /// The last key was a letter of a word, so the next one joins its undo step.
    pub in_word: bool,
    /// How many lines the view last showed.
    pub page: Cell<usize>,
    line_end: &'static str,
}

impl Editor {
    pub fn new(path: &Path, text: &str, line: usize, theme: &Theme) -> Self {
        // In a file with both kinds of line end, each carriage return stays a part of its line.
        let all_crlf = text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count();
        let line_end = if all_crlf { "\r\n" } else { "\n" };
        let mut area = TextArea::new(text.split(line_end).map(str::to_owned).collect());
        area.set_max_histories(0);
        area.set_tab_length(2);
        area.set_line_number_style(theme.muted);
        area.set_cursor_line_style(Default::default());
        area.set_selection_style(theme.selected);
        let mut editor =
            Self { path: path.to_owned(), area, in_word: false, page: Cell::default(), line_end };
        editor.go_to(line);
        editor
    }

    pub fn text(&self) -> String {
        self.area.lines().join(self.line_end)
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.area.cursor().0 + 1
    }

    pub fn go_to(&mut self, line: usize) {
        self.area.move_cursor(CursorMove::Jump(u16::try_from(line.saturating_sub(1)).unwrap_or(u16::MAX), 0));
        self.area.move_cursor(CursorMove::End);
    }

    /// The text area's own keys would scroll past the last line, and take Ctrl-End for End.
    pub fn go(&mut self, to: Move) {
        let last = self.area.lines().len() - 1;
        let line = moved(self.line() - 1, to, self.page.get(), last);
        let column = u16::try_from(self.area.cursor().1).unwrap_or(u16::MAX);
        self.area.cancel_selection();
        self.area.move_cursor(CursorMove::Jump(u16::try_from(line).unwrap_or(u16::MAX), column));
        match to {
            Move::Top => self.area.move_cursor(CursorMove::Head),
            Move::Bottom => self.area.move_cursor(CursorMove::End),
            _ => {}
        }
    }

    /// Takes a text that was changed elsewhere, and goes to the first line that differs.
    pub fn follow(&mut self, text: &str, theme: &Theme) {
        let old = self.text();
        if old != text {
            let same = old.lines().zip(text.lines()).take_while(|(old, new)| old == new).count();
            *self = Self::new(&self.path.clone(), text, same + 1, theme);
        }
    }
}
