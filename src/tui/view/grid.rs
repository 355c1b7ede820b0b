//! The host-by-phase grid.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::canvas::{Canvas, below, row, span};
use super::text::{brief, pad, width};
use crate::engine::Status;
use crate::tui::state::{App, HostRun, Run, Target, Tone};

/// Wide enough for `blocked` and a gap.
const ROOMY: usize = 8;
/// Wide enough for `✔ 22s` and a gap.
const NARROWEST: usize = 6;

pub fn draw(app: &App, canvas: &mut Canvas, inside: Rect, run: &Run, rows: &[(&str, &HostRun)]) {
    let theme = canvas.theme;
    let phases = phases(run);
    let room = usize::from(inside.width);
    let name = rows.iter().map(|(name, _)| width(name)).max().unwrap_or(0).clamp(4, (room / 4).max(4)) + 2;
    let columns = columns(run, &phases, (room + 1).saturating_sub(name));
    let cells = |first: Span<'static>, cell: &dyn Fn(usize) -> Span<'static>| -> Vec<Span> {
        let fit = |cell: Span<'static>, column: usize| span(pad(&cell.content, column - 1) + " ", cell.style);
        let rest = phases.iter().zip(&columns).map(|(&phase, &column)| fit(cell(phase), column));
        std::iter::once(fit(first, name)).chain(rest).collect()
    };
    canvas.put(
        row(inside, 0),
        cells(span("host", theme.muted), &|phase| span(&run.phases[phase], theme.muted)),
    );
    let totals = cells(span("all", theme.muted), &|phase| total(canvas, run, phase));
    canvas.put(row(inside, 1), totals);

    let (list, now) = (below(inside, 2), run.clock(app.now));
    let shown = app.grid.cursor.window(rows.len(), list.height.into());
    for (y, index) in shown.clone().enumerate() {
        let (host, steps) = rows[index];
        let style = if steps.status() == Status::Failed { theme.error } else { Style::new() };
        let spans =
            cells(span(host, style), &|phase| cell(canvas, steps.phase(phase), steps.seconds(phase, now)));
        canvas.put(row(list, y), spans);
        canvas.targets.push((row(list, y), Target::Row(index)));
        if index == app.grid.cursor.index(rows.len()) {
            canvas.select(row(list, y), true);
        }
    }
    canvas.scrollbar(list, &shown, rows.len());
}

/// Short of room, the cells give way before the headings do.
fn columns(run: &Run, phases: &[usize], room: usize) -> Vec<usize> {
    let each = |room: usize| room / phases.len().max(1);
    let fitting = (NARROWEST..=ROOMY).rev().find_map(|least| {
        let columns = phases.iter().map(|&phase| least.max(width(&run.phases[phase]) + 1));
        let spare = room.checked_sub(columns.clone().sum())?;
        Some(columns.map(|column| column + each(spare).min(5)).collect())
    });
    fitting.unwrap_or_else(|| vec![each(room).max(2); phases.len()])
}

/// Once the plan is known, phases that no host has are left out.
pub fn phases(run: &Run) -> Vec<usize> {
    let mut used = vec![false; run.phases.len()];
    run.hosts.values().flat_map(|host| &host.steps).for_each(|step| used[step.phase] = true);
    let planned = used.iter().skip(1).any(|&used| used);
    (0..used.len()).filter(|&phase| used[phase] || !planned).collect()
}

fn total(canvas: &Canvas, run: &Run, phase: usize) -> Span<'static> {
    let all: Vec<Status> = run.hosts.values().filter_map(|host| host.phase(phase)).collect();
    let done = all.iter().filter(|status| status.is_success()).count();
    match all.iter().filter(|&&status| status == Status::Failed).count() {
        _ if all.is_empty() => "".into(),
        0 if done == all.len() && done > 99 => span(format!("{done}"), canvas.theme.muted),
        0 => span(format!("{done}/{}", all.len()), canvas.theme.muted),
        failed => canvas.badge(Tone::Error, &failed.to_string()),
    }
}

fn cell(canvas: &Canvas, status: Option<Status>, seconds: f64) -> Span<'static> {
    let theme = canvas.theme;
    let Some(status) = status else { return span("·", theme.border) };

    let time = if seconds < 1.0 { String::new() } else { brief(seconds) };
    match status {
        Status::Pending => span("…", theme.muted),
        Status::Running => canvas.badge(Tone::Busy, &time),
        Status::AlreadyDone if time.is_empty() => span("✔", theme.muted),
        Status::AlreadyDone | Status::Changed => canvas.badge(Tone::Good, &time),
        Status::Failed => canvas.badge(Tone::Error, &time),
        Status::Blocked => span("blocked", theme.warning),
        Status::Cancelled => span("■", theme.muted),
    }
}
