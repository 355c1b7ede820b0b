//! Dialogs: a text that scrolls, and beneath it a line to type or a list to choose from.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};

use super::canvas::{Canvas, Lines, below, hanging, line, paragraph, row, span};
use super::form::{self, Form};
use super::text::{cut, pad, sentence, width};
use super::{address_map, findings, review};
use crate::text;
use crate::tui::keys::{self, Context};
use crate::tui::state::{App, Body, Dialog, Entries, Kind, Purpose, Target, Tone, host_list};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect, dialog: &Dialog) {
    let theme = canvas.theme;
    let widest = match &dialog.body {
        Body::Text(lines) => {
            lines.iter().map(|line| width(line) + 4).max().unwrap_or(0).clamp(68, 110) as u16
        }
        Body::Diff(_) | Body::Plan(_) => 110,
        Body::Help(_) | Body::Finding(_) => 84,
    };
    let room = if widest + 8 > area.width { area.width } else { widest } - 4;
    let mut text = body(app, canvas, dialog, room);
    if width(&dialog.title) + 2 > room.into() {
        text.splice(0..0, paragraph(&dialog.title, theme.title, room));
    }
    let (choices, after) = controls(app, canvas, dialog, room);
    let needed = match &dialog.kind {
        Kind::Host(host) => app.host_fields(host).len() + 7,
        Kind::Ask { .. } => 1 + after.len(),
        _ => choices.len() + after.len(),
    };
    let gap = usize::from(needed > 0 && !text.is_empty());
    let height = (text.len() + gap + needed + 2).min(area.height.into()) as u16;
    let frame = area.centered(Length(room + 4), Length(height));

    canvas.buffer.set_style(area, Style::reset().patch(theme.base).patch(theme.border));
    Clear.render(frame, canvas.buffer);
    canvas.buffer.set_style(frame, theme.base);
    canvas.targets.clear();
    canvas.cursor = None;
    let inside = canvas.pane(frame, &dialog.title, true);
    let lower = (needed as u16).min(inside.height.saturating_sub(text.len().min(3) as u16 + gap as u16));
    let [upper, _, lower] = Layout::vertical([Fill(1), Length(gap as u16), Length(lower)]).areas(inside);
    let (len, shown) = (text.len(), dialog.scroll.window(text.len(), upper.height.into()));
    canvas.lines(upper, text.drain(shown.clone()));
    canvas.scrollbar(upper, &shown, len);
    if shown.end < len {
        canvas.footnote(frame, &format!("↓ {} more", text::count(len - shown.end, "line")));
    }
    match &dialog.kind {
        Kind::Host(host) => {
            let form = Form {
                fields: &app.host_fields(host),
                cursor: &dialog.cursor,
                host: Some(host),
                focused: true,
            };
            form::fields(app, canvas, lower, &form);
        }
        Kind::Ask { input, purpose, .. } => {
            canvas.input(row(lower, 0), input, purpose.is_masked());
            canvas.lines(below(lower, 1), after);
        }
        _ => {
            let least = choices.len().min(3);
            let height =
                usize::from(lower.height).saturating_sub(after.len()).max(least).min(lower.height.into());
            list(canvas, Rect { height: height as u16, ..lower }, dialog, choices);
            canvas.lines(below(lower, height), after);
        }
    }
}

fn list(canvas: &mut Canvas, area: Rect, dialog: &Dialog, mut choices: Lines) {
    let len = choices.len();
    let shown = dialog.cursor.window(len, area.height.into());
    for (y, choice) in choices.drain(shown.clone()).enumerate() {
        canvas.put(row(area, y), choice);
        canvas.targets.push((row(area, y), Target::Row(shown.start + y)));
        if shown.start + y == dialog.cursor.index(len) {
            canvas.select(row(area, y), true);
        }
    }
    canvas.scrollbar(area, &shown, len);
}

fn body(app: &App, canvas: &Canvas, dialog: &Dialog, room: u16) -> Lines {
    let theme = canvas.theme;
    match &dialog.body {
        Body::Text(lines) => (lines.iter())
            .flat_map(|text| paragraph(if text.is_empty() { " " } else { text }, Style::new(), room))
            .collect(),
        Body::Diff(diff) => canvas.diff(diff, room),
        Body::Help(contexts) => help(canvas, contexts, room),
        Body::Plan(host) => {
            let changes = app.plan.as_ref().and_then(|plan| plan.0.get(host));
            review::changes(canvas, changes.map_or(&[], Vec::as_slice), room, true)
        }
        Body::Finding(finding) => {
            let mut lines = findings::describe(app, canvas, finding, room);
            let place =
                finding.place.as_ref().map(|place| app.document.short_place(place)).unwrap_or_default();
            for (label, text) in [("  Hosts  ", finding.hosts.join(", ")), ("  File   ", place)] {
                lines.extend(hanging(span(label, theme.muted), &text, Style::new(), room));
            }
            lines
        }
    }
}

/// The rows that can be chosen, and the lines that follow them or the input.
fn controls(app: &App, canvas: &Canvas, dialog: &Dialog, room: u16) -> (Lines, Lines) {
    let theme = canvas.theme;
    let remark =
        |tone, text: &str| hanging(canvas.badge(tone, ""), &sentence(text), canvas.style(tone), room);
    match &dialog.kind {
        Kind::Menu(choices) => {
            (choices.iter().map(|(text, _)| cut(text, room.into()).into()).collect(), Vec::new())
        }
        Kind::Entries(entries) => entry_lines(app, canvas, entries, room),
        Kind::Ask { fault: Some(fault), .. } => (Vec::new(), remark(Tone::Error, fault)),
        Kind::Ask { purpose: Purpose::Word(word), .. } => (
            Vec::new(),
            vec![
                vec![span("Type ", theme.muted), span(word, theme.error), span(" to confirm.", theme.muted)]
                    .into(),
            ],
        ),
        Kind::Ask { purpose: Purpose::AddHosts, input, .. } => {
            let (tone, preview) = match host_list::parse(&input.text()) {
                Ok(hosts) if hosts.is_empty() => return (Vec::new(), vec![Line::default()]),
                Ok(hosts) => {
                    let addresses = text::list(hosts.iter().map(|host| &host.address));
                    (Tone::Good, format!("{}: {addresses}", text::count(hosts.len(), "host")))
                }
                Err(why) => (Tone::Unknown, why),
            };
            (Vec::new(), vec![canvas.badge(tone, &cut(&preview, usize::from(room) - 2)).into()])
        }
        Kind::Confirm(_) | Kind::Unsaved(_) => {
            let context =
                if matches!(dialog.kind, Kind::Confirm(_)) { Context::Question } else { Context::Unsaved };
            let key = |key: &keys::Binding| {
                [span(format!(" {} ", key.keys[0]), theme.brand), format!(" {}   ", key.hint).into()]
            };
            (Vec::new(), vec![keys::bindings(&[context]).flat_map(key).collect()])
        }
        _ => Default::default(),
    }
}

fn entry_lines(app: &App, canvas: &Canvas, entries: &Entries, room: u16) -> (Lines, Lines) {
    let theme = canvas.theme;
    let entry = |(text, hosts): (String, usize)| -> Line<'static> {
        let size = |range: &crate::spec::AddressRange| match (range.first(), range.last()) {
            (std::net::IpAddr::V4(first), std::net::IpAddr::V4(last)) => {
                (u32::from(last) as usize + 1).saturating_sub(u32::from(first) as usize)
            }
            _ => 0,
        };
        let remark = match Entries::ranges(&text).filter(|_| entries.is_pools()) {
            Some(ranges) => format!("{} in all", ranges.iter().map(size).sum::<usize>()),
            None if hosts < entries.hosts.len() => format!("on {hosts} of {}", entries.hosts.len()),
            None => String::new(),
        };
        vec![
            pad(&text::safe(&text), usize::from(room).saturating_sub(width(&remark))).into(),
            span(remark, theme.muted),
        ]
        .into()
    };
    let rows: Lines = entries.list(&app.document).into_iter().map(entry).collect();
    let mut after =
        if rows.is_empty() { vec![line("None yet. Press a to add one.", theme.muted)] } else { Vec::new() };
    let about = app.findings.iter().find(|finding| finding.setting == Some(entries.setting.name));
    after.extend(about.into_iter().flat_map(|finding| findings::describe(app, canvas, finding, room)));
    if entries.is_pools() {
        after.push(Line::default());
        after.extend(address_map::lines(app, canvas, Rect::new(0, 0, room, 11)));
    }
    (rows, after)
}

fn help(canvas: &Canvas, contexts: &[Context], room: u16) -> Lines {
    let theme = canvas.theme;
    let mut lines = Lines::new();
    for context in contexts {
        lines.extend((!lines.is_empty()).then(Line::default));
        lines.push(line(context.title(), theme.title));
        for binding in keys::bindings(std::slice::from_ref(context)) {
            let names = match binding.keys {
                [first, _, _, _, .., last] => format!("{first}-{last}"),
                all => all.join(" "),
            };
            lines.extend(hanging(
                span(pad(&format!(" {names}"), 18), theme.accent),
                binding.help,
                Style::new(),
                room,
            ));
        }
    }
    lines
}
