//! A running cluster's screen: its health, its nodes, and what can be done to it.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, hanging, row, shorten, span};
use super::text::{cut, pad, width};
use super::{WIDE, hosts, topology};
use crate::finding::{Severity, any_error};
use crate::text;
use crate::tui::state::live::Cluster;
use crate::tui::state::{App, Focus, Target, Tone};

/// Certificates are called out this long before they expire.
const WARNING_DAYS: i64 = 30;

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let side = if area.width >= WIDE { (area.width - 84).clamp(36, 52) } else { 0 };
    let [left, side] = Layout::horizontal([Fill(1), Length(side)]).areas(area);
    let mut health = health(app, canvas, left.width - 4);
    shorten(&mut health, usize::from(left.height / 4).max(1), left.width - 4);
    let share = if app.focus == Focus::Operations { left.height / 2 } else { left.height / 3 };
    let operations = (app.offered_operations().len() as u16 + 2).min(share.max(3));
    let [top, middle, bottom] =
        Layout::vertical([Length(health.len() as u16 + 2), Fill(1), Length(operations)]).areas(left);
    let inside = canvas.pane(top, "Cluster", false);
    canvas.lines(inside, health);
    if app.live.survey.is_some() {
        canvas.footnote(top, &app.live.seen_at.strftime("as of %T UTC").to_string());
    }
    hosts::table(app, canvas, middle, &app.host_rows());
    list(app, canvas, bottom);
    if side.width > 0 {
        topology::draw(app, canvas, side);
    }
}

fn health(app: &App, canvas: &Canvas, room: u16) -> Lines {
    let (tone, text) = match (&app.live.cluster, &app.live.down) {
        (Some(cluster), _) => return of_running(app, canvas, cluster, room),
        (None, Some(why)) => (Tone::Error, format!("The cluster is down: {}", text::safe(why))),
        _ if app.job.is_some() => (Tone::Busy, "Looking at the cluster".to_owned()),
        _ if app.live.survey.is_some() => {
            (Tone::Error, "No control plane shows a running cluster".to_owned())
        }
        _ => (Tone::Unknown, "Not connected".to_owned()),
    };
    let mut lines = hanging(canvas.badge(tone, ""), &text, Style::new(), room);
    lines.extend(last_snapshot(app, canvas));
    lines
}

/// Nothing where none are scheduled and none are left.
fn last_snapshot(app: &App, canvas: &Canvas) -> Option<Line<'static>> {
    let (survey, schedule) = (app.live.survey.as_ref()?, app.document.spec().etcd.snapshots);
    let Some((host, last)) = survey.last_snapshot() else {
        return schedule.map(|_| canvas.badge(Tone::Warning, "no etcd snapshot yet").into());
    };
    let age = app.now.as_second() - last.taken.as_second();
    let is_fresh = schedule.is_some_and(|schedule| age <= 120 * i64::from(schedule.minutes));
    let text = format!("last etcd snapshot {} ago, on {}", text::duration(age), text::inert(host));
    Some(canvas.badge(if is_fresh { Tone::Good } else { Tone::Warning }, &text).into())
}

fn of_running(app: &App, canvas: &Canvas, cluster: &Cluster, room: u16) -> Lines {
    let (theme, endpoint) = (canvas.theme, &app.document.spec().endpoint);
    let share = |good: usize, all: usize, what: &str| {
        canvas.badge(
            if good == all && all > 0 { Tone::Good } else { Tone::Error },
            &format!("{good}/{all} {what}  "),
        )
    };
    let mut first = vec![
        span(format!("Kubernetes {}  ", cluster.version), theme.title),
        share(cluster.nodes.iter().filter(|node| node.ready).count(), cluster.nodes.len(), "Ready"),
        share(cluster.etcd.0, cluster.etcd.1, "etcd"),
    ];
    let vip = endpoint.vip().map(|vip| match app.vip_holder() {
        Some(holder) => canvas.badge(Tone::Good, &format!("VIP {vip} on {holder}  ")),
        None => canvas.badge(Tone::Error, &format!("no host holds the VIP {vip}  ")),
    });
    let expiry =
        cluster.expiry.map(|expiry| match expiry.duration_since(app.now).as_hours().div_euclid(24) {
            ..0 => canvas.badge(Tone::Error, "certificates expired"),
            days => {
                let tone = if days < WARNING_DAYS { Tone::Warning } else { Tone::Good };
                canvas.badge(tone, &format!("certificates expire in {}", text::count(days as usize, "day")))
            }
        });
    first.push(match &app.examined {
        None => canvas.badge(Tone::Busy, "examining"),
        Some((_, found)) => match found.iter().filter(|finding| finding.severity > Severity::Note).count() {
            0 => canvas.badge(Tone::Good, "no faults"),
            faults => {
                let tone = if any_error(found) { Tone::Error } else { Tone::Warning };
                canvas.badge(tone, &text::count(faults, "fault"))
            }
        },
    });
    let mut lines = vec![Line::from(first), vip.into_iter().chain(expiry).collect()];
    lines.extend(last_snapshot(app, canvas));
    if !cluster.unlisted.is_empty() {
        let text = format!("In the cluster but not in the inventory: {}", text::list(&cluster.unlisted));
        lines.extend(hanging(canvas.badge(Tone::Warning, ""), &text, Style::new(), room));
    }
    lines
}

fn list(app: &App, canvas: &mut Canvas, area: Rect) {
    let (focused, offered) = (app.focus == Focus::Operations, app.offered_operations());
    let inside = canvas.pane(area, "Operations", focused);
    let titles: Vec<String> = offered.iter().map(|operation| text::inert(&operation.title())).collect();
    let column = titles.iter().map(|title| width(title)).max().unwrap_or(0).min(20);
    let shown = app.operations.cursor.window(offered.len(), inside.height.into());
    for (y, index) in shown.clone().enumerate() {
        let (tone, prospect) = app.prospect(&offered[index]);
        let style = if tone == Tone::Error { canvas.theme.muted } else { Style::new() };
        let prospect = cut(&prospect, usize::from(inside.width).saturating_sub(column + 4));
        let title = span(pad(&titles[index], column) + "  ", canvas.theme.title);
        canvas.put(row(inside, y), vec![title, canvas.badge(tone, ""), span(prospect, style)]);
        canvas.targets.push((row(inside, y), Target::Operation(index)));
        if focused && index == app.operations.cursor.index(offered.len()) {
            canvas.select(row(inside, y), true);
        }
    }
    canvas.scrollbar(inside, &shown, offered.len());
}
