//! The node, pod and Service ranges: what each holds, and whether they keep apart.

use ipnet::IpNet;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, hanging, span};
use crate::text::count;
use crate::tui::state::{App, Tone, overlap};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let inside = canvas.pane(area, "Ranges", false);
    let (spec, theme) = (app.document.spec(), canvas.theme);
    let network = &spec.network;
    let slots =
        |from: u8, to: u8| to.checked_sub(from).and_then(|bits| 1usize.checked_shl(bits.into())).unwrap_or(0);
    let nodes = slots(network.pods.prefix_len(), network.node_prefix);
    let services = slots(network.services.prefix_len(), 32).saturating_sub(2);
    let mut ranges: Vec<(&str, IpNet, String)> = vec![
        ("Pods", network.pods, format!("room for {}", count(nodes, "node"))),
        ("Services", network.services, format!("room for {services}")),
    ];
    for subnet in app.node_subnets().into_iter().take(3) {
        let within =
            spec.hosts.iter().filter(|host| app.address_of(host).is_some_and(|a| subnet.contains(&a)));
        ranges.push(("Nodes", subnet, count(within.count(), "host")));
    }
    let mut lines = Lines::new();
    for (name, range, holds) in &ranges {
        let clash = ranges.iter().find(|(other, net, _)| other != name && overlap(range, net));
        let (tone, remark, style) = match clash {
            Some((other, ..)) => (Tone::Error, format!("overlaps {}", other.to_lowercase()), theme.error),
            None => (Tone::Good, holds.clone(), theme.muted),
        };
        lines.push(vec![canvas.badge(tone, ""), span(*name, theme.title)].into());
        lines.push(span(format!("  {range}"), Style::new()).into());
        lines.extend(hanging("  ".into(), &remark, style, inside.width));
        lines.extend((usize::from(inside.height) + 1 >= ranges.len() * 4).then(Line::default));
    }
    canvas.lines(inside, lines);
}
