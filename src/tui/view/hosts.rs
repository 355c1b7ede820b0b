//! The host table, and the selected host beneath.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, below, hanging, line, row, span};
use super::text::{cut, pad, width};
use super::{WIDE, address_map, topology};
use crate::spec::groups;
use crate::text;
use crate::tui::state::{App, Focus, HostRow, Order, Seen, Step, Target, Tone};

const ROLES: usize = 21;

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    if app.document.inventory().hosts().len() == 0 {
        return welcome(app, canvas, area);
    }
    let side = if area.width >= WIDE { (area.width - 80).clamp(46, 52) } else { 0 };
    let [left, side] = Layout::horizontal([Fill(1), Length(side)]).areas(area);
    let rows = app.host_rows();
    let detail = app.table.cursor.of(&rows).map(|row| (row.name, detail(app, canvas, row, left.width - 4)));
    let spare = left.height.saturating_sub(rows.len().min(8) as u16 + 3);
    let detail_height = if spare >= 5 { spare.min(7) } else { 0 };
    let [middle, bottom] = Layout::vertical([Fill(1), Length(detail_height)]).areas(left);
    table(app, canvas, middle, &rows);
    if let Some((name, lines)) = detail.filter(|_| detail_height > 0) {
        let inside = canvas.pane(bottom, name, false);
        canvas.lines(inside, lines);
    }
    if side.width > 0 {
        let [upper, lower] =
            Layout::vertical([Fill(1), Length(if side.height >= 30 { 12 } else { 0 })]).areas(side);
        topology::draw(app, canvas, upper);
        if lower.height > 0 {
            address_map::draw(app, canvas, lower);
        }
    }
}

fn welcome(app: &App, canvas: &mut Canvas, area: Rect) {
    let inside = canvas.pane(area, "Hosts", true);
    let theme = canvas.theme;
    if !app.document.is_open() || app.document.is_broken() {
        return;
    }
    let lines = vec![
        line("Let's build a Kubernetes cluster.", theme.title),
        Line::default(),
        vec![
            "Press ".into(),
            span("a", theme.accent),
            " to add your machines, or paste their addresses.".into(),
        ]
        .into(),
        Line::default(),
        line("Each needs Debian, Ubuntu or a RHEL-family system,", theme.muted),
        line("and an SSH login that is root or may use sudo.", theme.muted),
        line("Nothing is changed until you have seen the plan.", theme.muted),
    ];
    canvas.centre(inside, lines);
}

pub fn table(app: &App, canvas: &mut Canvas, area: Rect, rows: &[HostRow]) {
    let (theme, focused) = (canvas.theme, app.focus == Focus::Step);
    let inside = canvas.pane(area, if app.step == Step::Cluster { "Nodes" } else { "Hosts" }, focused);
    let room = usize::from(inside.width);
    let name = rows.iter().map(|row| width(row.name)).max().unwrap_or(0).clamp(6, (room / 4).max(6)) + 2;
    let address = |row: &HostRow| row.host.map(|host| app.address_text(host)).unwrap_or_default();
    let addresses =
        rows.iter().map(|row| width(&address(row))).max().unwrap_or(0).clamp(9, (room / 5).max(15)) + 2;
    let states = rows.iter().map(|row| width(app.standing(row.name).1)).max().unwrap_or(0).clamp(13, 26) + 4;
    let state = states.min(room.saturating_sub(name + addresses + ROLES + 2));
    let rest = room.saturating_sub(2 + name + addresses + ROLES + state);
    let heading = |text: &str, order, room| {
        let arrow = if app.table.order == order { " ↓" } else { "" };
        span(pad(&format!("{text}{arrow}"), room), theme.muted)
    };
    let headings = vec![
        "  ".into(),
        heading("name", Order::Name, name),
        heading("address", Order::Address, addresses),
        heading("roles", Order::Role, ROLES),
        heading("state", Order::State, state),
        span(if rest >= 10 { "details" } else { "" }, theme.muted),
    ];
    canvas.put(inside, headings);
    let list = below(inside, 1);
    let shown = app.table.cursor.window(rows.len(), list.height.into());
    for (y, index) in shown.clone().enumerate() {
        let host = &rows[index];
        let marked = app.table.marked.contains(host.name);
        let mut spans = vec![
            span(if marked { "● " } else { "  " }, theme.special),
            span(pad(host.name, name - 2) + "  ", if marked { theme.special } else { theme.title }),
            span(pad(&address(host), addresses - 2) + "  ", Style::new()),
        ];
        for ((has, word), style) in host.role_words().into_iter().zip([theme.focus, theme.busy, theme.good]) {
            spans.push(if has {
                span(format!("{word} "), style)
            } else {
                span(pad("·", word.len() + 1), theme.border)
            });
        }
        let (tone, word) = match host.host {
            None if is_bastion(app, host.name) => (Tone::Unknown, "the way in"),
            None if host.roles == Default::default() => (Tone::Unknown, "left alone"),
            _ => app.standing(host.name),
        };
        spans.extend([" ".into(), canvas.badge(tone, &pad(word, state.saturating_sub(2)))]);
        if rest >= 10 {
            let node = app.live.hosts.get(host.name).and_then(|seen| seen.node.as_ref());
            let facts = app.live.hosts.get(host.name).filter(|seen| seen.cpus > 0).map(size);
            let details = [node.map(|node| node.version.clone()).or(facts), Some(host.labels(app))];
            spans.push(span(
                cut(details.into_iter().flatten().collect::<Vec<_>>().join(" ").trim(), rest),
                theme.muted,
            ));
        }
        canvas.put(row(list, y), spans);
        canvas.targets.push((row(list, y), Target::Row(index)));
        if index == app.table.cursor.index(rows.len()) {
            canvas.select(row(list, y), focused);
        }
    }
    canvas.scrollbar(list, &shown, rows.len());
    let all = app.document.inventory().hosts().len();
    let mut note = match app.table.filter.as_str() {
        "" => text::count(all, "host"),
        filter => format!("/{filter}: {} of {all}", rows.len()),
    };
    if !app.table.marked.is_empty() {
        note += &format!(" · {} marked", app.table.marked.len());
    }
    canvas.footnote(area, &note);
}

fn is_bastion(app: &App, name: &str) -> bool {
    groups::bastion(app.document.inventory()) == Some(name)
}

fn size(seen: &Seen) -> String {
    format!("{} CPU {:.0} GB", seen.cpus, seen.memory_mb as f64 / 1024.0)
}

fn detail(app: &App, canvas: &Canvas, row: &HostRow, room: u16) -> Lines {
    let theme = canvas.theme;
    let Some(host) = row.host else {
        let text = if is_bastion(app, row.name) {
            "The other hosts are reached through this bastion. Nothing is changed on it."
        } else if row.roles == Default::default() {
            "Outside the cluster's groups, so never contacted."
        } else {
            ""
        };
        return vec![line(text, theme.muted)];
    };
    let mut facts = vec![("SSH", host.access.login())];
    facts.extend(app.finding_of(row.name).map(|finding| ("Fault", finding.message.clone())));
    if let Some(seen) = app.live.hosts.get(row.name).filter(|seen| seen.cpus > 0) {
        facts.push((
            "System",
            format!("{}, {}, {} GB free", seen.system, size(seen), seen.disk_free_mb / 1024),
        ));
        let network =
            seen.interface.as_ref().zip(seen.subnet).map(|(name, net)| format!("{name} in {}", net.trunc()));
        facts.extend(network.map(|network| ("Network", network)));
        facts.extend(
            seen.node.as_ref().map(|node| ("Node", format!("{}, kubelet {}", node.name, node.version))),
        );
    }
    facts.push(("Labels", row.labels(app)));
    facts
        .into_iter()
        .flat_map(|(label, text)| hanging(span(pad(label, 9), theme.muted), &text, Style::new(), room))
        .collect()
}
