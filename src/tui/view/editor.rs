//! A file's text, with its findings marked at their lines and its passwords masked.

use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::canvas::{Canvas, after, row, span};
use super::text::{cut, width};
use crate::inventory::secret_start;
use crate::tui::state::{App, Editor, Target};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect, editor: &Editor) {
    let inside = canvas.pane(area, &app.document.short_path(&editor.path), true);
    (&editor.area).render(inside, canvas.buffer);
    editor.page.set(inside.height.into());
    canvas.targets.push((inside, Target::Text));
    let (lines, (top, left)) = (editor.area.lines(), editor.area.scroll_offset());
    let shown =
        usize::from(top).min(lines.len())..lines.len().min(usize::from(top) + usize::from(inside.height));
    let column =
        |text: &str| (usize::from(editor.area.line_number_width()) + width(text)).saturating_sub(left.into());
    for (y, index) in shown.clone().enumerate() {
        let (text, cells) = (&lines[index], row(inside, y));
        let span_of = |from: usize| {
            let start = after(cells, column(&text[..from]));
            Rect { width: start.width.min((column(text) - column(&text[..from])).min(9999) as u16), ..start }
        };
        if let Some(comment) = text.find('#').filter(|&at| text[..at].trim().is_empty()) {
            canvas.buffer.set_style(span_of(comment), canvas.theme.muted);
        } else if let Some(colon) = text.find(": ").or(text.strip_suffix(':').map(str::len)) {
            let key = span_of(0);
            let width = key.width.min((column(&text[..colon]) - column("")).min(9999) as u16);
            canvas.buffer.set_style(Rect { width, ..key }, canvas.theme.focus);
        }
        if let Some(secret) = secret_start(text).map(span_of) {
            canvas.put(secret, "•".repeat(secret.width.into()));
        }
        let is_here = |place: &crate::finding::Place| *place.file == *editor.path && place.line == index + 1;
        if let Some(finding) = app.findings.iter().find(|finding| finding.place.as_ref().is_some_and(is_here))
        {
            let tone = finding.severity.into();
            canvas.put(Rect { x: cells.x - 1, width: 1, ..cells }, canvas.badge(tone, ""));
            let rest = after(cells, column(text) + 3);
            canvas.put(rest, span(cut(&finding.message, rest.width.into()), canvas.style(tone).italic()));
        }
    }
    canvas.scrollbar(inside, &shown, lines.len());
    canvas.footnote(area, &format!("{}:{}", editor.line(), editor.area.cursor().1 + 1));
}
