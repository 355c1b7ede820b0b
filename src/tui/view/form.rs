//! A form from the table of settings, with the step's picture beside it.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, after, below, hanging, line, paragraph, row, span};
use super::text::{cut, pad, sentence, width};
use super::{WIDE, address_map, ranges, sources, topology};
use crate::spec::{Change, Field, SOURCE_KIND};
use crate::tui::state::{App, Cursor, Entries, Focus, Step, Subject, Target, Tone, Typed, Typing};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let side = match area.width {
        ..76 => 0,
        76..WIDE => (area.width / 3).max(27),
        _ => (area.width * 2 / 5).clamp(52, 74),
    };
    let [left, right] = Layout::horizontal([Fill(1), Length(side)]).areas(area);
    let title = match app.step {
        Step::Access => "SSH and sudo",
        Step::Sources => "Where binaries and images come from",
        Step::Network => "Cluster and network",
        Step::Endpoint => "API endpoint",
        Step::Addons => "Add-ons",
        Step::Security => "Authentication and hardening",
        _ => "Service load balancers",
    };
    let focused = app.focus == Focus::Step;
    let inside = canvas.pane(left, title, focused);
    let all = app.step_fields(app.step);
    fields(app, canvas, inside, &Form { fields: &all, cursor: &app.form_cursor, host: None, focused });
    let [upper, lower] =
        Layout::vertical([Fill(1), Length(if right.height >= 30 { 13 } else { 0 })]).areas(right);
    match app.step {
        _ if side == 0 => return,
        Step::Access => return connections(app, canvas, right),
        Step::Sources => return sources::draw(app, canvas, right),
        Step::LoadBalancers => return address_map::draw(app, canvas, right),
        Step::Addons => return super::summary::addons(app, canvas, right),
        Step::Security => return super::summary::security(app, canvas, right),
        Step::Network => ranges::draw(app, canvas, upper),
        _ => topology::draw(app, canvas, upper),
    }
    if lower.height > 0 {
        address_map::draw(app, canvas, lower);
    }
}

pub struct Form<'a> {
    pub fields: &'a [Field],
    pub cursor: &'a Cursor,
    pub host: Option<&'a str>,
    pub focused: bool,
}

pub fn fields(app: &App, canvas: &mut Canvas, area: Rect, form: &Form) {
    let (theme, len) = (canvas.theme, form.fields.len());
    let Some(selected) = form.cursor.of(form.fields) else { return };
    let typing = match &app.typing {
        Some(Typing { input, what: Typed::Value { subject: subject @ Subject::Field(..), fault, .. } }) => {
            Some((input, subject, fault))
        }
        _ => None,
    };
    let fault = typing.and_then(|(_, _, fault)| fault.as_deref());
    let list = Rect { height: (len as u16).min(area.height.saturating_sub(5).max(area.height / 2)), ..area };
    let label = form.fields.iter().map(|field| width(field.setting.label)).max().unwrap_or(0) + 2;
    let shown = form.cursor.window(len, list.height.into());
    let widest =
        form.fields[shown.clone()].iter().map(|field| width(field.effective()) + 4).max().unwrap_or(0);
    for (y, index) in shown.clone().enumerate() {
        let (field, whole) = (&form.fields[index], row(list, y));
        let input = typing.filter(|(_, subject, _)| subject.setting() == field.setting);
        let verdict = match (input, fault) {
            (Some(_), Some(_)) => Some((Tone::Error, String::new())),
            _ => app.verdict_on(field, form.host),
        };
        let verdict = verdict.map(|(tone, word)| canvas.badge(tone, &word)).unwrap_or_default();
        let room = usize::from(whole.width).saturating_sub(label);
        // The verdicts form a column, which gives way to a long value or a long verdict.
        let wanted = if input.is_some() { 40 } else { widest.max(16) };
        let least = (room / 2).min(width(field.effective()) + 1).max(8);
        let value_room = wanted.min(room.saturating_sub(verdict.width() + 1).max(least));
        canvas.put(whole, pad(field.setting.label, label));
        canvas.put(after(whole, label), value(canvas, field, value_room));
        canvas.put(after(whole, label + value_room + 1), verdict);
        canvas.targets.push((whole, Target::Row(index)));
        if index == form.cursor.index(len) {
            canvas.select(whole, form.focused && input.is_none());
        }
        if let Some((input, subject, _)) = input {
            canvas.input(
                Rect { width: value_room as u16, ..after(whole, label) },
                input,
                subject.is_masked(),
            );
        }
    }
    canvas.scrollbar(list, &shown, len);
    canvas.put(row(area, list.height.into()), line("─".repeat(area.width.into()), theme.border));
    let rest = below(area, usize::from(list.height) + 1);
    let mut lines = fault.map_or(Vec::new(), |fault| {
        hanging(canvas.badge(Tone::Error, ""), &sentence(fault), theme.error, rest.width)
    });
    lines.extend(help(app, canvas, selected, rest));
    canvas.lines(rest, lines);
}

fn value(canvas: &Canvas, field: &Field, room: usize) -> Line<'static> {
    let theme = canvas.theme;
    let style = if field.value.is_some() { theme.title } else { theme.muted };
    let text = match field.effective() {
        _ if field.secret && field.value.is_some() => "••••••".to_owned(),
        text if text.starts_with(['{', '[']) && Entries::suit(field) => {
            crate::text::safe(&Entries::summary(field))
        }
        "" if field.setting.derived.is_empty() || field.setting.derived.starts_with("none") => {
            "(none)".to_owned()
        }
        "" => "(automatic)".to_owned(),
        text => crate::text::safe(text),
    };
    if field.setting.kind.choices().is_empty() {
        return line(cut(&text, room), style);
    }
    vec![span("‹ ", theme.focus), span(cut(&text, room.saturating_sub(4)), style), span(" ›", theme.focus)]
        .into()
}

/// What the field means, its default, and the file that sets it.
fn help(app: &App, canvas: &Canvas, field: &Field, area: Rect) -> Lines {
    let (theme, setting) = (canvas.theme, field.setting);
    let default = [setting.default, setting.derived, "none"]
        .into_iter()
        .find(|text| !text.is_empty())
        .unwrap_or_default();
    // A flag cannot be typed here.
    let default =
        default.split_once(", else ").filter(|_| default.starts_with("`-")).map_or(default, |(_, rest)| rest);
    let source = match (&field.place, &field.value) {
        (Some(place), Some(_)) => {
            app.document.short_place(place) + if field.templated { ", by a template" } else { "" }
        }
        (None, Some(_)) => "the command line".to_owned(),
        (_, None) => String::new(),
    };
    let later = match setting.change {
        _ if setting.by_upgrade => "upgrade brings the cluster to a later release",
        Change::NewHosts => "a change goes only to new hosts",
        Change::Live | Change::NextRun => "can be changed at any time",
        Change::Rolling => "a change restarts things, one host at a time",
        Change::EndpointMove => "a change moves every node to the new endpoint",
        Change::InstallOnly => "fixed once the cluster exists",
    };
    let (is_permanent, choices) =
        (setting.change == Change::InstallOnly && !setting.by_upgrade, setting.kind.choices());
    let choices = if choices.len() > 2 { choices.join(", ") } else { String::new() };
    let mut facts =
        vec![("Choices", &*choices), ("Set in", &*source), ("Default", default), ("Name", field.name)];
    facts.insert(if is_permanent { 1 } else { facts.len() }, ("Later", later));
    if setting == SOURCE_KIND {
        facts.truncate(1);
    }
    let of_choice = setting.choice_help.iter().find(|(choice, _)| *choice == field.effective());
    let mut lines = paragraph(
        &of_choice.map_or(setting.help, |(_, help)| help).replace('`', ""),
        Style::new(),
        area.width,
    );
    lines.extend((area.height >= 10).then(Line::default));
    for (label, text) in facts {
        lines.extend(hanging(
            span(pad(label, 9), theme.muted),
            &text.replace('`', ""),
            theme.muted,
            area.width,
        ));
    }
    lines
}

fn connections(app: &App, canvas: &mut Canvas, area: Rect) {
    let inside = canvas.pane(area, "Connections", false);
    let hosts = &app.document.spec().hosts;
    let mut rows: Vec<(&str, (Tone, &str))> =
        hosts.iter().map(|host| (&*host.name, app.connection(&host.name))).collect();
    rows.sort_by_key(|(_, (tone, _))| *tone != Tone::Error);
    let room = usize::from(inside.width);
    let name = rows.iter().map(|(name, _)| width(name)).max().unwrap_or(0).min(room / 2);
    let describe = |(host, (tone, word)): &(&str, (Tone, &str))| {
        hanging(
            span(pad(host, name) + " ", Style::new()),
            &canvas.badge(*tone, word).content,
            canvas.style(*tone),
            inside.width,
        )
    };
    let mut lines = Lines::new();
    let mut shown = 0;
    for each in rows.iter().map(describe) {
        if lines.len() + each.len() > inside.height.into() {
            break;
        }
        lines.extend(each);
        shown += 1;
    }
    if shown < rows.len() {
        canvas.footnote(area, &format!("{} more", rows.len() - shown));
    }
    canvas.lines(inside, lines);
}
