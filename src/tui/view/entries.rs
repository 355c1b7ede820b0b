//! A list being edited: its entries, the line being typed, and what the checks say at each key.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, hanging, line, paragraph, span};
use super::text::{pad, sentence, width};
use super::{address_map, findings};
use crate::spec::AddressRange;
use crate::text;
use crate::tui::state::{App, Entries, Tone, Typed, Typing};

fn size(range: &AddressRange) -> usize {
    match (range.first(), range.last()) {
        (std::net::IpAddr::V4(first), std::net::IpAddr::V4(last)) => {
            (u32::from(last) as usize + 1).saturating_sub(u32::from(first) as usize)
        }
        _ => 0,
    }
}

pub fn rows(app: &App, canvas: &Canvas, entries: &Entries, room: u16) -> Lines {
    let entry = |(text, hosts): (String, usize)| -> Line<'static> {
        let remark = match Entries::pool(&text).filter(|_| entries.is_pools()) {
            Some((_, ranges)) => format!("{} in all", ranges.iter().map(size).sum::<usize>()),
            None if hosts < entries.hosts.len() => format!("on {hosts} of {}", entries.hosts.len()),
            None => String::new(),
        };
        let text = pad(
            &crate::inventory::mask(&text::safe(&text)),
            usize::from(room).saturating_sub(width(&remark)),
        );
        vec![text.into(), span(remark, canvas.theme.muted)].into()
    };
    entries.list(&app.document).into_iter().map(entry).collect()
}

/// What goes beneath the entries and the line being typed.
pub fn remarks(app: &App, canvas: &Canvas, entries: &Entries, is_empty: bool, room: u16) -> Lines {
    let theme = canvas.theme;
    let mut lines = match &app.typing {
        Some(Typing { what: Typed::Value { fault: Some(fault), .. }, .. }) => {
            hanging(canvas.badge(Tone::Error, ""), &sentence(fault), Style::new(), room)
        }
        Some(_) => paragraph(entries.example(), theme.muted, room),
        None if is_empty => vec![line("None yet. Press a to add one.", theme.muted)],
        None => Lines::new(),
    };
    if entries.hosts.is_empty() && !entries.is_pools() {
        lines.extend(paragraph(&entries.setting.help.replace('`', ""), theme.muted, room));
    }
    let about = app.findings.iter().find(|finding| finding.setting == Some(entries.setting.name));
    let is_due = |finding: &&crate::finding::Finding| app.typing.is_none() || finding.id != "pool-missing";
    lines.extend(
        about.filter(is_due).into_iter().flat_map(|finding| findings::describe(app, canvas, finding, room)),
    );
    if entries.is_pools() {
        lines.push(Line::default());
        lines.extend(address_map::lines(app, canvas, Rect::new(0, 0, room, 11)));
    }
    lines
}
