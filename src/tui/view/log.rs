//! A host's log: its tail under the grid, or all of it on a screen of its own.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Lines, span};
use super::text::{clock, wrap};
use crate::engine::Status;
use crate::tui::state::{App, Log, LogLine, LogReader, Tone};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect, host: &str, reader: &LogReader) {
    let inside = canvas.pane(area, &format!("{host} ▸ log"), true);
    let Some(log) = app.log_of(host, reader) else { return };
    let bottom = reader.bottom(log);
    let shown = window(canvas, inside, log, reader);
    reader.page.set(shown.len());
    canvas.scrollbar(inside, &shown, log.lines.len());
    let all = app.run.as_ref().and_then(|run| run.hosts.get(host)).map_or(0, |steps| steps.whole_log.total());
    let notes = [
        (all > log.total())
            .then(|| format!("{} hidden", crate::text::count(all - log.total(), "harmless line"))),
        (!reader.search.is_empty()).then(|| format!("/{}", reader.search)),
        (log.dropped > 0).then(|| format!("{} older lines not kept", log.dropped)),
        Some(if reader.follows() {
            "following".to_owned()
        } else {
            format!("{} of {}", bottom + 1, log.lines.len())
        }),
    ];
    canvas.footnote(area, &notes.into_iter().flatten().collect::<Vec<_>>().join(" · "));
}

/// Fills `area` with the lines up to the reader's last, and further ones if there is room. Says which it drew.
pub fn window(canvas: &mut Canvas, area: Rect, log: &Log, reader: &LogReader) -> Range<usize> {
    let (height, end) = (usize::from(area.height), log.lines.len().min(reader.bottom(log) + 1));
    let (mut rows, mut shown) = (Lines::new(), end..end);
    let wrapped = |index: usize| {
        rows_of(
            canvas,
            &log.lines[index],
            area.width,
            &reader.search,
            reader.found == Some(log.dropped + index),
        )
    };
    for index in (0..end).rev() {
        if rows.len() >= height {
            break;
        }
        rows.splice(0..0, wrapped(index));
        shown.start = index;
    }
    rows.drain(..rows.len().saturating_sub(height));
    while rows.len() < height && shown.end < log.lines.len() {
        rows.extend(wrapped(shown.end));
        shown.end += 1;
    }
    canvas.lines(area, rows);
    shown
}

fn rows_of(canvas: &Canvas, entry: &LogLine, room: u16, search: &str, found: bool) -> Lines {
    let theme = canvas.theme;
    let (mark, style) = match entry.status {
        None => ("  ".into(), theme.muted),
        Some(Status::Running) => (span("› ", theme.busy), Style::new()),
        Some(Status::Failed) => (canvas.badge(Tone::Error, ""), theme.error),
        Some(Status::Changed | Status::AlreadyDone) => (canvas.badge(Tone::Good, ""), Style::new()),
        Some(_) => (span("■ ", theme.warning), theme.muted),
    };
    let time = span(format!("{:>5} ", clock(entry.seconds)), if found { theme.brand } else { theme.border });
    let mut start = Some(vec![time, mark]);
    let row = |text: String| {
        let mut spans = start.take().unwrap_or_else(|| vec![" ".repeat(8).into()]);
        spans.extend(highlight(&text, search, style, theme.brand));
        Line::from(spans)
    };
    wrap(&entry.text, usize::from(room).saturating_sub(8)).into_iter().map(row).collect()
}

fn highlight(text: &str, search: &str, plain: Style, marked: Style) -> Vec<Span<'static>> {
    let (lower, search) = (text.to_ascii_lowercase(), search.to_ascii_lowercase());
    let (mut spans, mut done) = (Vec::new(), 0);
    for (at, found) in lower.match_indices(&search).filter(|_| !search.is_empty()) {
        spans.extend([span(&text[done..at], plain), span(&text[at..at + found.len()], marked)]);
        done = at + found.len();
    }
    spans.push(span(&text[done..], plain));
    spans
}
