//! What views draw on, and the few widgets that they share.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use super::text::{cut, pad, width, wrap};
use crate::inventory::secret_start;
use crate::tui::state::{Input, Target, Tone};
use crate::tui::theme::Theme;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const ASCII_SPINNER: [&str; 4] = ["|", "/", "-", "\\"];

pub type Lines = Vec<Line<'static>>;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub tick: usize,
    /// What a click means where; later entries lie on top.
    pub targets: Vec<(Rect, Target)>,
    pub cursor: Option<Position>,
}

/// The `n`th row of `area`, or nothing where it has none.
pub fn row(area: Rect, n: usize) -> Rect {
    Rect { y: area.y.saturating_add(n as u16), height: u16::from(n < area.height.into()), ..area }
}

/// `area` without its first `n` rows.
pub fn below(area: Rect, n: usize) -> Rect {
    let n = n.min(area.height.into()) as u16;
    Rect { y: area.y + n, height: area.height - n, ..area }
}

/// `area` without its first `n` columns.
pub fn after(area: Rect, n: usize) -> Rect {
    let n = n.min(area.width.into()) as u16;
    Rect { x: area.x + n, width: area.width - n, ..area }
}

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn line(text: impl Into<String>, style: Style) -> Line<'static> {
    span(text, style).into()
}

pub fn paragraph(text: &str, style: Style, room: u16) -> Lines {
    wrap(text, room.into()).into_iter().map(|text| line(text, style)).collect()
}

/// `text` wrapped to the right of `label`.
pub fn hanging(label: Span<'static>, text: &str, style: Style, room: u16) -> Lines {
    let indent = label.width();
    let mut label = Some(label);
    let start =
        |text| vec![label.take().unwrap_or_else(|| " ".repeat(indent).into()), span(text, style)].into();
    wrap(text, usize::from(room).saturating_sub(indent)).into_iter().map(start).collect()
}

/// Keeps the first `rows`, and marks the cut.
pub fn shorten(lines: &mut Lines, rows: usize, room: u16) {
    if lines.len() <= rows {
        return;
    }
    lines.truncate(rows);
    let Some(line) = lines.last_mut() else { return };
    let spare = usize::from(room).saturating_sub(line.width());
    if let Some(last) = line.spans.last_mut() {
        last.content = cut(&format!("{} …", last.content), last.width() + spare).into();
    }
}

impl Canvas<'_> {
    pub fn style(&self, tone: Tone) -> Style {
        match tone {
            Tone::Good => self.theme.good,
            Tone::Warning => self.theme.warning,
            Tone::Error => self.theme.error,
            Tone::Busy | Tone::Note => self.theme.busy,
            Tone::Unknown => self.theme.muted,
        }
    }

    /// Each tone has a shape of its own, so that colour is never the only signal.
    pub fn glyph(&self, tone: Tone) -> &'static str {
        match tone {
            Tone::Good => "✔",
            Tone::Warning => "▲",
            Tone::Error => "✖",
            Tone::Note => "•",
            Tone::Unknown => "○",
            Tone::Busy if self.theme.ascii => ASCII_SPINNER[self.tick % ASCII_SPINNER.len()],
            Tone::Busy => SPINNER[self.tick % SPINNER.len()],
        }
    }

    pub fn badge(&self, tone: Tone, text: &str) -> Span<'static> {
        span(format!("{} {text}", self.glyph(tone)), self.style(tone))
    }

    pub fn put<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        line.into().render(area, self.buffer);
    }

    pub fn put_right<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) {
        let line = line.into();
        self.put(after(area, usize::from(area.width).saturating_sub(line.width())), line);
    }

    pub fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line<'static>>) {
        for (n, line) in lines.into_iter().take(area.height.into()).enumerate() {
            self.put(row(area, n), line);
        }
    }

    /// Draws a frame and returns the room inside, which has a margin of one column.
    pub fn pane(&mut self, area: Rect, title: &str, focused: bool) -> Rect {
        let (border, heading) = if focused {
            (self.theme.focus, self.theme.accent)
        } else {
            (self.theme.border, self.theme.title)
        };
        self.frame(area, span(title, heading), border)
    }

    pub fn frame(&mut self, area: Rect, title: Span<'static>, border: Style) -> Rect {
        Block::bordered().border_type(BorderType::Rounded).border_style(border).render(area, self.buffer);
        let top = row(area, 0).inner(Margin::new(1, 0));
        if !title.content.is_empty() {
            let text = cut(&title.content, usize::from(top.width).saturating_sub(2));
            self.put(
                top,
                span(format!(" {text} "), Style::reset().patch(self.theme.base).patch(title.style)),
            );
        }
        area.inner(Margin::new(2, 1))
    }

    /// A remark at the right of a frame's lower edge.
    pub fn footnote(&mut self, area: Rect, text: &str) {
        let edge = row(area, usize::from(area.height).saturating_sub(1)).inner(Margin::new(2, 0));
        if !text.is_empty() {
            let text = cut(text, usize::from(edge.width).saturating_sub(2));
            self.put_right(edge, span(format!(" {text} "), self.theme.muted));
        }
    }

    /// A thumb on the frame to the right of `inside`, if there is more than `shown`.
    pub fn scrollbar(&mut self, inside: Rect, shown: &Range<usize>, len: usize) {
        let height = usize::from(inside.height);
        if shown.len() >= len {
            return;
        }
        let size = (shown.len() * height / len).max(1);
        let first = (shown.start * height.saturating_sub(size)).div_ceil(len - shown.len());
        for n in first..first + size {
            self.put(Rect { x: inside.right() + 1, width: 1, ..row(inside, n) }, span("┃", self.theme.muted));
        }
    }

    /// Marks a row of a pane as the current one. Call it after drawing the row.
    pub fn select(&mut self, area: Rect, focused: bool) {
        let whole = Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area };
        self.put(
            Rect { width: 1, ..whole },
            span("▸", if focused { self.theme.accent } else { self.theme.muted }),
        );
        if focused {
            self.buffer.set_style(whole, self.theme.selected);
        }
    }

    pub fn input(&mut self, area: Rect, input: &Input, masked: bool) {
        let room = usize::from(area.width);
        let (before, rest) = input.halves();
        // A pasted host line may hold a password.
        let first = before.len().saturating_sub(room);
        let from = before[..first].iter().rposition(|c| *c == '\n').map_or(0, |at| at + 1);
        let text: String = before[from..].iter().chain(rest.iter().take(room)).collect();
        let mut shown = text
            .split_inclusive('\n')
            .flat_map(|line| {
                let secret = if masked { Some(0) } else { secret_start(line) }.unwrap_or(line.len());
                line.char_indices().map(move |(at, c)| {
                    if c == '\n' {
                        '↵'
                    } else if at >= secret {
                        '•'
                    } else {
                        c
                    }
                })
            })
            .skip(first - from);
        let mut before: String = shown.by_ref().take(before.len() - first).collect();
        while width(&before) >= room.max(1) {
            before.remove(0);
        }
        self.cursor = Some(Position::new(area.x + width(&before) as u16, area.y));
        before.extend(shown);
        self.put(
            area,
            span(pad(&before, room), Style::reset().patch(self.theme.base).patch(self.theme.input)),
        );
    }

    /// Lines in the middle of an otherwise empty pane.
    pub fn centre(&mut self, area: Rect, lines: Lines) {
        let area = below(area, usize::from(area.height).saturating_sub(lines.len()) / 2);
        self.lines(area, lines.into_iter().map(Line::centered));
    }

    pub fn diff(&self, diff: &str, room: u16) -> Lines {
        let styled = |text: &str| match text.chars().next() {
            _ if text.starts_with("+++ ") || text.starts_with("--- ") => self.theme.title,
            Some('+') => self.theme.good,
            Some('-') => self.theme.error,
            Some('@') => self.theme.busy,
            _ => self.theme.muted,
        };
        let wrapped = |text: &str| match text.split_at_checked(1) {
            Some((sign, rest)) if width(text) > room.into() => {
                hanging(span(sign, styled(text)), rest, styled(text), room)
            }
            _ => vec![line(text, styled(text))],
        };
        diff.lines().flat_map(wrapped).collect()
    }

    /// The last pass: nothing reorders a line, and in ASCII mode every cell is ASCII.
    pub fn finish(&mut self) {
        for cell in self.buffer.content.iter_mut().filter(|cell| !cell.symbol().is_ascii()) {
            if self.theme.ascii {
                cell.set_char(ascii(cell.symbol()));
            } else if cell
                .symbol()
                .contains(|c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
            {
                cell.set_char('\u{fffd}');
            }
        }
    }
}

fn ascii(symbol: &str) -> char {
    match symbol {
        "─" | "░" => '-',
        "│" => '|',
        "╭" | "╮" | "╰" | "╯" | "┬" | "┴" | "┼" | "├" | "┤" | "✔" => '+',
        "┃" | "█" | "■" => '#',
        "▓" | "▒" | "━" => '=',
        "✖" => 'x',
        "▲" => '!',
        "•" | "●" => '*',
        "○" => 'o',
        "·" => '.',
        "…" => '~',
        "▸" | "›" => '>',
        "‹" => '<',
        "↓" => 'v',
        "↵" => '$',
        _ => '?',
    }
}
