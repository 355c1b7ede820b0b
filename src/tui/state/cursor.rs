//! A place in a list, and a place in a text.

use std::cell::Cell;
use std::ops::Range;

use crate::tui::keys::Move;

/// Only the view knows how many rows fit, so it leaves the window here for the next key.
#[derive(Clone, Debug, Default)]
pub struct Cursor {
    pub at: usize,
    top: Cell<usize>,
    page: Cell<usize>,
}

impl Cursor {
    pub fn index(&self, len: usize) -> usize {
        self.at.min(len.saturating_sub(1))
    }

    pub fn of<'a, T>(&self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.index(items.len()))
    }

    pub fn go(&mut self, to: Move, len: usize) {
        self.at = moved(self.index(len), to, self.page.get(), len.saturating_sub(1));
    }

    /// The rows to draw, scrolled no further than it takes to show the cursor.
    pub fn window(&self, len: usize, height: usize) -> Range<usize> {
        let at = self.index(len);
        let top = self.top.get().max((at + 1).saturating_sub(height)).min(at).min(len.saturating_sub(height));
        self.top.set(top);
        self.page.set(height);
        top..len.min(top + height)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Scroll {
    top: usize,
    last: Cell<usize>,
    page: Cell<usize>,
}

impl Scroll {
    pub fn go(&mut self, to: Move) {
        self.top = moved(self.top.min(self.last.get()), to, self.page.get(), self.last.get());
    }

    pub fn window(&self, len: usize, height: usize) -> Range<usize> {
        self.last.set(len.saturating_sub(height));
        self.page.set(height);
        let top = self.top.min(self.last.get());
        top..len.min(top + height)
    }
}

pub fn moved(at: usize, to: Move, page: usize, last: usize) -> usize {
    let page = page.saturating_sub(1).max(1);
    match to {
        Move::Up => at.saturating_sub(1),
        Move::Down => at + 1,
        Move::PageUp => at.saturating_sub(page),
        Move::PageDown => at + page,
        Move::Top => 0,
        Move::Bottom => last,
    }
    .min(last)
}
