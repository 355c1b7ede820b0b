//! The cluster as a picture: endpoint, control planes, etcd and workers, each with its health.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Lines, line, span};
use super::text::{cut, width};
use crate::spec::{EndpointMode, Host, Spec};
use crate::text;
use crate::tui::state::{App, Tone};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let inside = canvas.pane(area, "Topology", false);
    if app.document.spec().hosts.is_empty() {
        return canvas.centre(inside, vec![line("No hosts yet.", canvas.theme.muted)]);
    }
    let picture = |boxed| Picture { app, canvas, room: inside.width.into(), boxed }.lines();
    let large = Some(picture(true)).filter(|lines| lines.len() <= inside.height.into() && inside.width >= 42);
    let lines = large.unwrap_or_else(|| picture(false));
    canvas.centre(inside, lines);
}

struct Picture<'a> {
    app: &'a App,
    canvas: &'a Canvas<'a>,
    room: usize,
    boxed: bool,
}

impl Picture<'_> {
    fn lines(&self) -> Lines {
        let spec = self.app.document.spec();
        let with =
            |wanted: fn(&Host) -> bool| spec.hosts.iter().filter(|host| wanted(host)).collect::<Vec<_>>();
        let mut lines = self.endpoint(spec);
        lines.extend(self.tier(&with(|host| host.roles.control_plane), "control plane"));
        lines.extend(self.tier(&with(|host| host.roles.etcd && !host.is_node()), "etcd host"));
        lines.extend(self.tier(&with(|host| host.roles.worker && !host.roles.control_plane), "worker"));
        lines
    }

    fn endpoint(&self, spec: &Spec) -> Lines {
        let (theme, endpoint) = (self.canvas.theme, &spec.endpoint);
        let how = match endpoint.mode {
            EndpointMode::Direct => "direct",
            EndpointMode::Haproxy => "HAProxy + keepalived",
            EndpointMode::KubeVip if endpoint.kube_vip.bgp.is_some() => "kube-vip (BGP)",
            EndpointMode::KubeVip => "kube-vip (ARP)",
            EndpointMode::External => "your load balancer",
            EndpointMode::Localhost => "a proxy on each node",
        };
        let address = match endpoint.mode {
            EndpointMode::Localhost => Some("localhost".to_owned()),
            EndpointMode::Direct => spec.control_planes().next().map(|host| self.app.address_text(host)),
            _ => endpoint.address.map(|address| address.to_string()),
        };
        let address =
            address.map_or("no address yet".to_owned(), |address| format!("{address}:{}", endpoint.port));
        let tone = self.app.endpoint_tone();
        let mut lines: Lines =
            endpoint.name.iter().map(|name| line(cut(name, self.room), theme.title)).collect();
        lines
            .push(vec![self.canvas.badge(tone, ""), span(cut(&address, self.room - 2), theme.accent)].into());
        lines.push(line(cut(how, self.room), theme.muted));
        lines
    }

    /// A row of hosts hanging from a bus; where they are too many, a glyph each.
    fn tier(&self, hosts: &[&Host], noun: &str) -> Lines {
        let theme = self.canvas.theme;
        let frame = if self.boxed { 2 } else { 0 };
        if hosts.is_empty() {
            return Vec::new();
        }
        if self.room / hosts.len() < 6 + frame {
            return self.crowd(hosts, noun);
        }
        let cards: Vec<Vec<Line>> = hosts.iter().map(|host| self.card(host)).collect();
        let wanted = cards.iter().flatten().map(Line::width).max().unwrap_or(0) + 2 * frame + 1;
        // An odd width gives each card a middle column for its stem.
        let pitch = ((wanted | 1) + 1).min(((self.room + 1) / hosts.len()) & !1);
        let inner = pitch - 1 - frame;
        let middle = (hosts.len() - 1) * pitch / 2;
        let bus: String = (0..=2 * middle)
            .map(|x| match (x % pitch == 0, x == middle) {
                _ if middle == 0 => '│',
                _ if x == 0 => '╭',
                _ if x == 2 * middle => '╮',
                (true, true) => '┼',
                (true, false) => '┬',
                (false, true) => '┴',
                (false, false) => '─',
            })
            .collect();
        let across = |cell: &dyn Fn(usize) -> Vec<Span<'static>>| -> Line<'static> {
            (0..hosts.len()).map(cell).collect::<Vec<_>>().join(&Span::from(" ")).into()
        };
        let edge = |text: String| across(&|_| vec![span(&text, theme.border)]);
        let half = "─".repeat(inner / 2);
        let mut lines = vec![line(bus, theme.border)];
        lines.extend(self.boxed.then(|| edge(format!("╭{half}┴{half}╮"))));
        for n in 0..cards.iter().map(Vec::len).max().unwrap_or(0) {
            let side = span(if self.boxed { "│" } else { "" }, theme.border);
            let text = |index: usize| centred(cards[index].get(n).cloned().unwrap_or_default(), inner);
            lines.push(across(&|index| [vec![side.clone()], text(index), vec![side.clone()]].concat()));
        }
        lines.extend(self.boxed.then(|| edge(format!("╰{half}─{half}╯"))));
        lines
    }

    fn card(&self, host: &Host) -> Lines {
        let theme = self.canvas.theme;
        let seen = self.app.live.hosts.get(&host.name);
        let tone = self.app.standing(&host.name).0;
        let mut lines = vec![Line::from(vec![self.canvas.badge(tone, ""), span(&host.name, Style::new())])];
        if self.boxed {
            lines.push(line(self.app.address_text(host), theme.muted));
        }
        let etcd = match seen.and_then(|seen| seen.etcd_healthy) {
            Some(false) => self.canvas.badge(Tone::Error, "etcd"),
            Some(true) => span("etcd", theme.good),
            None => span("etcd", theme.muted),
        };
        let notes: Vec<Span> = [
            host.roles.etcd.then_some(etcd),
            (host.roles.control_plane && host.roles.worker && self.boxed).then(|| span("pods", theme.muted)),
            seen.is_some_and(|seen| seen.holds_vip).then(|| span("VIP", theme.accent)),
        ]
        .into_iter()
        .flatten()
        .collect();
        if self.boxed && !notes.is_empty() {
            lines.push(notes.chunks(1).collect::<Vec<_>>().join(&Span::from(" ")).into());
        } else {
            lines.extend(notes.into_iter().map(Line::from));
        }
        lines
    }

    fn crowd(&self, hosts: &[&Host], noun: &str) -> Lines {
        let theme = self.canvas.theme;
        let mut tones: Vec<Tone> = hosts.iter().map(|host| self.app.standing(&host.name).0).collect();
        let mut lines = vec![line("│", theme.border), line(text::count(hosts.len(), noun), Style::new())];
        tones.sort_unstable_by(|a, b| b.cmp(a));
        let across = (self.room / 2).max(1);
        if tones.len() <= across * 3 {
            lines.extend(
                tones.chunks(across).map(|row| row.iter().map(|&tone| self.canvas.badge(tone, "")).collect()),
            );
        } else {
            let total = |same: &[Tone]| self.canvas.badge(same[0], &format!("{} ", same.len()));
            lines.push(tones.chunk_by(Tone::eq).map(total).collect());
        }
        lines
    }
}

/// Exactly `room` cells wide.
fn centred(line: Line<'static>, room: usize) -> Vec<Span<'static>> {
    let mut left = room;
    let mut spans: Vec<Span> = Vec::new();
    for each in line.spans {
        let text = cut(&each.content, left);
        left = left.saturating_sub(width(&text));
        spans.push(span(text, each.style));
    }
    spans.insert(0, " ".repeat(left / 2).into());
    spans.push(" ".repeat(left - left / 2).into());
    spans
}
