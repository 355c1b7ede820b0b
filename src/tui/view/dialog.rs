//! Dialogs: a text that scrolls, and beneath it a line to type or a list to choose from.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};

use super::canvas::{Canvas, Lines, below, hanging, line, paragraph, row, span};
use super::form::{self, Form};
use super::text::{cut, pad, sentence, width};
use super::{entries, findings, review};
use crate::text;
use crate::tui::keys::{self, Context};
use crate::tui::state::{App, Body, Dialog, Input, Kind, Plan, Purpose, Target, Tone, host_list, search};

/// A search keeps its size while its hits come and go.
const SEARCH_ROWS: usize = 14;
/// Of a preview; the others are counted.
const MOST_HOSTS: usize = 200;

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect, dialog: &Dialog) {
    let theme = canvas.theme;
    let widest = match &dialog.body {
        _ if matches!(dialog.kind, Kind::Ask { purpose: Purpose::Search(_), .. }) => 110,
        Body::Text(lines) => {
            lines.iter().map(|line| width(line) + 4).max().unwrap_or(0).clamp(68, 110) as u16
        }
        Body::Diff(_) | Body::Plan(_) | Body::Start { .. } | Body::Preview(_) => 110,
        Body::Help(_) | Body::Finding(_) => 84,
    };
    let room = if widest + 8 > area.width { area.width } else { widest } - 4;
    let mut text = body(app, canvas, dialog, room);
    if width(&dialog.title) + 2 > room.into() {
        text.splice(0..0, paragraph(&dialog.title, theme.title, room));
    }
    let (choices, after) = controls(app, canvas, dialog, room);
    let needed = match &dialog.kind {
        Kind::Form { .. } => app.fields().len() + 9,
        Kind::Ask { purpose: Purpose::Search(_), .. } => SEARCH_ROWS,
        _ => choices.len() + usize::from(typed_line(app, dialog).is_some()) + after.len(),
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
        Kind::Form { host, .. } => {
            let form =
                Form { fields: &app.fields(), cursor: &dialog.cursor, host: host.as_deref(), focused: true };
            form::fields(app, canvas, lower, &form);
        }
        Kind::Ask { input, purpose, .. } => {
            canvas.input(row(lower, 0), input, purpose.is_masked());
            let rest = below(lower, 1);
            let height = choices.len().min(rest.height.into());
            list(canvas, Rect { height: height as u16, ..rest }, dialog, choices, true);
            canvas.lines(below(rest, height), after);
        }
        _ => {
            let (typed, room) = (typed_line(app, dialog), usize::from(lower.height));
            let input_rows = usize::from(typed.is_some());
            let height = room.saturating_sub(after.len() + input_rows).max(choices.len().min(3)).min(room);
            list(canvas, Rect { height: height as u16, ..lower }, dialog, choices, typed.is_none());
            if let Some(input) = typed {
                canvas.input(row(lower, height), input, false);
            }
            canvas.lines(below(lower, height + input_rows), after);
        }
    }
}

fn typed_line<'a>(app: &'a App, dialog: &'a Dialog) -> Option<&'a Input> {
    match &dialog.kind {
        Kind::Ask { input, .. } => Some(input),
        Kind::Entries(_) => app.typing.as_ref().map(|typing| &typing.input),
        _ => None,
    }
}

fn list(canvas: &mut Canvas, area: Rect, dialog: &Dialog, mut choices: Lines, focused: bool) {
    let len = choices.len();
    let shown = dialog.cursor.window(len, area.height.into());
    for (y, choice) in choices.drain(shown.clone()).enumerate() {
        canvas.put(row(area, y), choice);
        canvas.targets.push((row(area, y), Target::Row(shown.start + y)));
        if focused && shown.start + y == dialog.cursor.index(len) {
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
        Body::Diff(diff) => {
            let mut lines = Lines::new();
            for fault in app.document.findings().iter().take(1).filter(|_| app.document.is_broken()) {
                let place =
                    fault.place.as_ref().map_or("A file".to_owned(), |place| app.document.short_place(place));
                let text = format!("{place} does not parse: {}", text::safe(&fault.message));
                lines.extend(hanging(canvas.badge(Tone::Error, ""), &text, theme.error, room));
            }
            [lines, canvas.diff(diff, room)].concat()
        }
        Body::Start { details, diff } => {
            let mut lines = review::permanent_choices(app, canvas, room);
            lines.extend((!lines.is_empty()).then(Line::default));
            lines.extend(details.iter().flat_map(|text| paragraph(text, Style::new(), room)));
            if !diff.is_empty() {
                lines.extend([Line::default(), line("These changes are saved first:", theme.title)]);
                lines.extend(canvas.diff(diff, room));
            }
            lines
        }
        Body::Preview(Ok(plan)) => preview(canvas, plan, room),
        Body::Preview(Err(errors)) => {
            errors.iter().flat_map(|error| findings::describe(app, canvas, error, room)).collect()
        }
        Body::Help(contexts) => help(canvas, contexts, room),
        Body::Plan(host) => {
            let changes = app.plan.as_ref().and_then(|plan| plan.hosts.get(host));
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

fn preview(canvas: &Canvas, plan: &Plan, room: u16) -> Lines {
    let mut lines = Lines::new();
    for (host, changes) in plan.hosts.iter().take(MOST_HOSTS) {
        lines.push(line(host, canvas.theme.title));
        lines.extend(review::changes(canvas, changes, room, false));
    }
    let note = match plan.hosts.len() {
        0 => "Nothing would change.".to_owned(),
        hosts if hosts > MOST_HOSTS => format!("And {} more.", text::count(hosts - MOST_HOSTS, "host")),
        _ if plan.questions.is_empty() => String::new(),
        _ => "It checks again, and has you confirm before the first change.".to_owned(),
    };
    [lines, paragraph(&note, canvas.theme.muted, room)].concat()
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
        Kind::Entries(entries) => {
            let rows = entries::rows(app, canvas, entries, room);
            let remarks = entries::remarks(app, canvas, entries, rows.is_empty(), room);
            (rows, remarks)
        }
        Kind::Ask { purpose: Purpose::Search(contexts), input, .. } => {
            let words: Vec<_> =
                search::hits(app, contexts, &input.text()).iter().map(search::Hit::words).collect();
            let column = words
                .iter()
                .take(SEARCH_ROWS)
                .map(|(name, _)| width(name))
                .max()
                .unwrap_or(0)
                .clamp(12, (usize::from(room) / 2).max(12));
            let hit = |(name, meaning): &(String, String)| {
                let meaning = cut(meaning, usize::from(room).saturating_sub(column + 2));
                Line::from(vec![span(pad(name, column) + "  ", theme.title), span(meaning, theme.muted)])
            };
            let none = if words.is_empty() {
                remark(Tone::Unknown, "nothing fits; try another word")
            } else {
                Lines::new()
            };
            (words.iter().map(hit).collect(), none)
        }
        Kind::Ask { fault: Some(fault), .. } => (Vec::new(), remark(Tone::Error, fault)),
        Kind::Ask { purpose: Purpose::Word(word), .. } => (
            Vec::new(),
            vec![
                vec![span("Type ", theme.muted), span(word, theme.error), span(" to confirm.", theme.muted)]
                    .into(),
            ],
        ),
        Kind::Ask { purpose: Purpose::AddHosts, input, .. } => {
            let (tone, preview) = match host_list::parse(&input.text(), &app.ssh_aliases) {
                Ok(hosts) if hosts.is_empty() && app.ssh_aliases.is_empty() => {
                    return (Vec::new(), vec![Line::default()]);
                }
                Ok(hosts) if hosts.is_empty() => {
                    (Tone::Note, format!("In ~/.ssh/config: {}", text::list(&app.ssh_aliases)))
                }
                Ok(hosts) => {
                    let shown = |host: &host_list::NewHost| match &host.name {
                        Some(name) if *name != host.address => format!("{name}={}", host.address),
                        _ => host.address.clone(),
                    };
                    (
                        Tone::Good,
                        format!(
                            "{}: {}",
                            text::count(hosts.len(), "host"),
                            text::list(hosts.iter().map(shown))
                        ),
                    )
                }
                Err(why) => (Tone::Unknown, text::safe(&why)),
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

fn help(canvas: &Canvas, contexts: &[Context], room: u16) -> Lines {
    let theme = canvas.theme;
    let mut lines = Lines::new();
    for context in contexts {
        lines.extend((!lines.is_empty()).then(Line::default));
        lines.push(line(context.title(), theme.title));
        for binding in keys::bindings(std::slice::from_ref(context)) {
            let names = match binding.keys {
                [first, _, _, _, .., last] => {
                    let letters = binding
                        .keys
                        .iter()
                        .copied()
                        .filter(|key| !key.starts_with(|c: char| c.is_ascii_digit()));
                    format!("{first}-{last} {}", Vec::from_iter(letters).join(" "))
                }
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
