//! The findings, under every step that edits.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, hanging, row, span};
use super::text::{cut, sentence, width};
use crate::finding::Finding;
use crate::text;
use crate::tui::state::{App, Focus, Step, Target, Tone};

pub fn height(app: &App, canvas: &Canvas, body: Rect) -> u16 {
    let most = match app.focus {
        // Without a plan to show, the findings are what there is to review.
        _ if app.step == Step::Review && !app.blockers().is_empty() && app.can_fix() => body.height - 7,
        Focus::Findings => body.height / 2,
        Focus::Step => (body.height / 4).max(6),
    };
    let open = app
        .finding_cursor
        .of(&app.findings)
        .map_or(2, |open| describe(app, canvas, open, body.width - 4).len());
    (app.findings.len() + open + 1).min(most.into()) as u16
}

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let focused = app.focus == Focus::Findings;
    let inside = canvas.pane(area, "Findings", focused);
    let Some(selected) = app.finding_cursor.of(&app.findings) else {
        let (tone, text) = match (app.document.spec().hosts.is_empty(), app.is_checked()) {
            (true, _) => (Tone::Unknown, "Nothing to check yet."),
            (_, true) => (Tone::Good, "No fault in the files or on the hosts."),
            (_, false) => (Tone::Good, "No fault in the files."),
        };
        return canvas.put(inside, canvas.badge(tone, text));
    };
    let (len, at) = (app.findings.len(), app.finding_cursor.index(app.findings.len()));
    let mut open = describe(app, canvas, selected, inside.width);
    open.truncate(inside.height.into());
    let shown = app.finding_cursor.window(len, usize::from(inside.height) + 1 - open.len().max(1));
    let mut y = 0;
    for index in shown.clone() {
        let (finding, first) = (&app.findings[index], row(inside, y));
        canvas.targets.push((first, Target::Finding(index)));
        if index == at {
            for line in open.drain(..) {
                canvas.put(row(inside, y), line);
                y += 1;
            }
            canvas.select(first, focused);
        } else {
            let tone = finding.severity.into();
            canvas.put(
                first,
                vec![canvas.badge(tone, ""), cut(&headline(finding), usize::from(inside.width) - 2).into()],
            );
            y += 1;
        }
    }
    canvas.scrollbar(inside, &shown, len);
    let place = selected.place.as_ref().map(|place| format!("{}  ", app.document.short_place(place)));
    canvas.footnote(area, &format!("{}{} of {len}", place.unwrap_or_default(), at + 1));
}

/// The message, with the hosts where it does not name them itself.
pub fn headline(finding: &Finding) -> String {
    if finding.hosts.iter().all(|host| finding.message.contains(host.as_str())) {
        finding.message.clone()
    } else {
        format!("{}: {}", text::list(&finding.hosts), finding.message)
    }
}

pub fn describe(app: &App, canvas: &Canvas, finding: &Finding, room: u16) -> Lines {
    let theme = canvas.theme;
    let mut lines =
        hanging(canvas.badge(finding.severity.into(), ""), &headline(finding), Style::new(), room);
    lines.extend(hanging("  ".into(), &sentence(&finding.fix), theme.muted, room));
    if !finding.edits.is_empty() && app.can_fix() {
        let offer = [span("  f", theme.accent), span(" does it", theme.muted)];
        match lines.last_mut().filter(|last| last.width() + width("  f does it") <= room.into()) {
            Some(last) => last.extend(offer),
            None => lines.push(Line::from(offer.to_vec())),
        }
    }
    lines
}
