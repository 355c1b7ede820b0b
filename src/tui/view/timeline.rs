//! Where a run's time went, host by host.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::canvas::{Canvas, after, below, row, span};
use super::grid;
use super::text::{brief, pad, width};
use crate::engine::Status;
use crate::tui::state::{App, HostRun, Run, StepRun, Target};

pub fn draw(app: &App, canvas: &mut Canvas, inside: Rect, run: &Run, rows: &[(&str, &HostRun)]) {
    let theme = canvas.theme;
    let name = rows.iter().map(|(name, _)| width(name)).max().unwrap_or(0).clamp(4, 14) + 2;
    let columns = usize::from(inside.width).saturating_sub(name).max(1);
    let now = run.clock(app.now).max(1.0);
    let phases = grid::phases(run);
    // Neighbouring phases differ in shading as well as in colour.
    let look = |phase: usize| {
        let nth = phases.iter().position(|&shown| shown == phase).unwrap_or(0);
        let colours = [
            theme.muted,
            theme.focus,
            theme.busy,
            theme.special,
            theme.warning,
            theme.base,
            theme.good,
            theme.special,
            theme.busy,
        ];
        span(["▒", "█", "▓"][nth % 3], colours[phase % colours.len()])
    };
    let key =
        phases.iter().flat_map(|&phase| [look(phase), span(format!("{} ", run.phases[phase]), theme.muted)]);
    canvas.put(row(inside, 0), key.collect::<Vec<_>>());

    let rounds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
    let every =
        rounds.into_iter().find(|&every| every as f64 / now * columns as f64 >= 8.0).unwrap_or(usize::MAX);
    for second in (0..now as usize).step_by(every) {
        let (at, label) =
            ((second as f64 / now * columns as f64) as usize, format!("│{}", brief(second as f64)));
        if at + width(&label) <= columns {
            canvas.put(after(row(inside, 1), name + at), span(label, theme.muted));
        }
    }

    let list = below(inside, 2);
    let shown = app.grid.cursor.window(rows.len(), list.height.into());
    for (y, index) in shown.clone().enumerate() {
        let (host, steps) = rows[index];
        let mut bar: Vec<Span> = vec![span("·", theme.border); columns];
        let column = |second: f64| ((second / now * columns as f64) as usize).min(columns - 1);
        let mut timed: Vec<(&StepRun, f64, f64)> = steps
            .steps
            .iter()
            .filter_map(|step| Some((step, step.began?, step.ended.unwrap_or(now))))
            .collect();
        // Short steps and failures go on top, so that a long step hides neither.
        timed.sort_by_key(|(step, began, ended)| {
            (step.status == Status::Failed, ((began - ended) * 1e3) as i64)
        });
        for (step, began, ended) in timed {
            let failed = step.status == Status::Failed;
            bar[column(began)..=column(ended.max(began))].fill(if failed {
                span("✖", theme.error)
            } else {
                look(step.phase)
            });
        }
        canvas.put(row(list, y), span(pad(host, name - 1), Style::new()));
        if index == app.grid.cursor.index(rows.len()) {
            canvas.select(Rect { width: name as u16 - 2, ..row(list, y) }, true);
        }
        canvas.put(after(row(list, y), name), bar);
        canvas.targets.push((row(list, y), Target::Row(index)));
    }
    canvas.scrollbar(list, &shown, rows.len());
}
