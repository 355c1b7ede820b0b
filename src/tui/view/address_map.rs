//! The node subnet, a cell an address, on which two claims to one address stand out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, Lines, hanging, line, span};
use crate::spec::EndpointMode;
use crate::tui::state::{App, Tone};

struct Claim {
    addresses: RangeInclusive<u32>,
    owner: String,
    look: Span<'static>,
}

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let subnet = app.node_subnets().first().map(|subnet| format!("Subnet {subnet}"));
    let inside = canvas.pane(area, subnet.as_deref().unwrap_or("Subnet"), false);
    let lines = lines(app, canvas, inside);
    canvas.lines(inside, lines);
}

pub fn lines(app: &App, canvas: &Canvas, area: Rect) -> Lines {
    let theme = canvas.theme;
    let claims = claims(app, canvas);
    if claims.is_empty() {
        return vec![line("No addresses yet.", theme.muted)];
    }
    let (single, ranges): (Vec<&Claim>, Vec<&Claim>) =
        claims.iter().partition(|claim| claim.addresses.start() == claim.addresses.end());
    let mut at: BTreeMap<u32, Vec<&Claim>> = BTreeMap::new();
    single.into_iter().for_each(|claim| at.entry(*claim.addresses.start()).or_default().push(claim));
    let owners = |address: u32| -> Vec<&Claim> {
        let around = ranges.iter().filter(|claim| claim.addresses.contains(&address));
        at.get(&address).into_iter().flatten().chain(around).copied().collect()
    };
    let ends: BTreeSet<u32> =
        claims.iter().flat_map(|claim| [*claim.addresses.start(), *claim.addresses.end()]).collect();
    let clashes: Vec<u32> = ends.iter().copied().filter(|&address| owners(address).len() > 1).collect();

    let mut notes = legend(canvas, &claims, area.width.into());
    for &address in clashes.iter().take(2) {
        let names: Vec<&str> = owners(address).iter().map(|claim| claim.owner.as_str()).collect();
        let text = format!("{}: {}", Ipv4Addr::from(address), names.join(" and "));
        notes.extend(hanging(canvas.badge(Tone::Error, ""), &text, theme.error, area.width));
    }
    let blocks: BTreeSet<u32> = ends.iter().map(|address| address & !0xff).collect();
    let label = |first: u32| match (blocks.len(), Ipv4Addr::from(first).octets()) {
        (1, [.., last]) => format!("{:>4} ", format!(".{last}")),
        (_, [.., third, last]) => format!("{:>8} ", format!(".{third}.{last}")),
    };
    let (room, height) = (usize::from(area.width).saturating_sub(label(0).len()), usize::from(area.height));
    let height = height.saturating_sub(notes.len() + 1);
    let (across, gap) = match room {
        64.. => (32, " "),
        31.. if height >= 16 => (16, " "),
        32.. => (32, ""),
        _ => (16, ""),
    };
    let rows = rows(&blocks, &ends, &clashes, across, height);
    let cell = |address: u32| match owners(address)[..] {
        [] => span(format!("·{gap}"), theme.border),
        [only] => span(format!("{}{gap}", only.look.content), only.look.style),
        _ => span(format!("✖{gap}"), theme.error),
    };
    let draw = |first: u32| -> Line<'static> {
        std::iter::once(span(label(first), theme.muted))
            .chain((first..=first + (across - 1)).map(cell))
            .collect()
    };
    rows.into_iter().map(draw).chain([Line::default()]).chain(notes).collect()
}

/// The first address of each row. Short of room, clashes stay longest and empty rows go first.
fn rows(
    blocks: &BTreeSet<u32>,
    ends: &BTreeSet<u32>,
    clashes: &[u32],
    across: u32,
    height: usize,
) -> Vec<u32> {
    let mut rows: Vec<u32> =
        blocks.iter().flat_map(|&block| (block..=block + 255).step_by(across as usize)).collect();
    rows.sort_by_cached_key(|&first| {
        let row = first..=first + (across - 1);
        (!clashes.iter().any(|address| row.contains(address)), ends.range(row).next().is_none())
    });
    rows.truncate(height);
    rows.sort_unstable();
    rows
}

fn claims(app: &App, canvas: &Canvas) -> Vec<Claim> {
    let (spec, theme) = (app.document.spec(), canvas.theme);
    let mut claims = Vec::new();
    let mut claim = |first: IpAddr, last: IpAddr, owner: String, look: Span<'static>| {
        if let (IpAddr::V4(first), IpAddr::V4(last)) = (first, last) {
            claims.push(Claim { addresses: first.into()..=last.into(), owner, look });
        }
    };
    for (host, address) in spec.hosts.iter().filter_map(|host| Some((host, app.address_of(host)?))) {
        let look = match (host.roles.control_plane, host.roles.worker) {
            (true, _) => span("C", theme.accent),
            (_, true) => span("W", theme.good),
            _ => span("E", theme.busy),
        };
        claim(address, address, host.name.clone(), look);
    }
    let balancer = spec.endpoint.address.filter(|_| spec.endpoint.mode == EndpointMode::External);
    if let Some(address) = spec.endpoint.vip().or(balancer) {
        claim(address, address, "the endpoint".to_owned(), span("V", theme.warning));
    }
    for pool in spec.service_lb.pools() {
        for range in &pool.ranges {
            claim(range.first(), range.last(), format!("pool {}", pool.name), span("▒", theme.special));
        }
    }
    claims
}

fn legend(canvas: &Canvas, claims: &[Claim], room: usize) -> Lines {
    let mut lines = vec![Line::default()];
    for (glyph, meaning) in [("C", "control"), ("W", "worker"), ("E", "etcd"), ("V", "VIP"), ("▒", "pool")]
    {
        let Some(claim) = claims.iter().find(|claim| claim.look.content == glyph) else { continue };
        let entry =
            [claim.look.clone(), span(format!(" {meaning}"), canvas.theme.muted), span("  ", Style::new())];
        match lines.last_mut().filter(|last| last.width() + meaning.len() + 2 <= room) {
            Some(last) => last.extend(entry),
            None => lines.push(entry.to_vec().into()),
        }
    }
    lines
}
