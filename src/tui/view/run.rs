//! The Run screen: the grid, how the run ended, and the selected host's diagnosis and log.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Line;

use super::canvas::{Canvas, Lines, below, hanging, line, paragraph, shorten, span};
use super::text::{clock, cut, sentence};
use super::{WIDE, findings, grid, log, timeline, wording};
use crate::engine::{Failure, Outcome, Status};
use crate::text;
use crate::tui::state::{App, Ending, HostRun, LogReader, Run, Tone, status_word};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let Some(run) = &app.run else {
        let inside = canvas.pane(area, "Run", true);
        let theme = canvas.theme;
        let lines = vec![
            line("Nothing has run yet.", theme.title),
            Line::default(),
            line("A run checks every host first, and asks before it changes one.", theme.muted),
        ];
        return canvas.centre(inside, lines);
    };
    let rows = run.rows(&app.grid.filter);
    let selected = app.grid.cursor.of(&rows);
    let diagnosed = selected.is_some_and(|(_, host)| host.failure().is_some())
        && run.outcome() != Some(Outcome::Succeeded);
    let ending = run
        .ending
        .as_ref()
        .map(|ending| (ending, last_words(app, canvas, run, ending, diagnosed, area.width - 4)));
    // The diagnosis matters more than the summary of a failed run.
    let most = if diagnosed { (area.height / 5).max(3) } else { area.height * 3 / 5 };
    let end_height = ending.as_ref().map_or(0, |(_, lines)| (lines.len().min(99) as u16 + 2).min(most));
    let top_height = (rows.len().clamp(1, 999) as u16 + 4).min(area.height / 2).min(area.height - end_height);
    let [top, end, bottom] = Layout::vertical([Length(top_height), Length(end_height), Fill(1)]).areas(area);

    let title = if app.grid.timeline { "Timeline".to_owned() } else { sentence(&run.operation) };
    let inside = canvas.pane(top, &title, true);
    if app.grid.timeline {
        timeline::draw(app, canvas, inside, run, &rows);
    } else {
        grid::draw(app, canvas, inside, run, &rows);
    }
    canvas.footnote(top, &totals(app, run, rows.len()));
    if let Some((ending, lines)) = ending {
        let (tone, word) = verdict(ending.outcome);
        let title = canvas.badge(tone, &format!("{word} after {}", clock(run.seconds)));
        let inside = canvas.frame(end, title.clone().patch_style(Style::new().bold()), title.style);
        canvas.lines(inside, lines);
    }
    if let Some((name, host)) = selected.filter(|_| bottom.height >= 3) {
        detail(canvas, bottom, name, host, run.earlier.get(*name));
    }
}

fn verdict(outcome: Outcome) -> (Tone, &'static str) {
    match outcome {
        Outcome::Succeeded => (Tone::Good, "Succeeded"),
        Outcome::Failed => (Tone::Error, "Failed"),
        Outcome::Interrupted => (Tone::Warning, "Interrupted"),
        Outcome::Declined | Outcome::Unanswered => (Tone::Warning, "Not started"),
    }
}

/// The next move is left to the diagnosis where there is one in view.
fn last_words(app: &App, canvas: &Canvas, run: &Run, ending: &Ending, diagnosed: bool, room: u16) -> Lines {
    let mut lines = paragraph(&sentence(&ending.message), canvas.theme.title, room);
    let errors = run.findings.iter().filter(|finding| finding.is_error());
    lines.extend(errors.take(20).flat_map(|finding| findings::describe(app, canvas, finding, room)));
    lines.extend(ending.next.iter().filter(|_| !diagnosed).flat_map(|next| {
        hanging(span("› ", canvas.theme.accent), &wording::in_the_wizard(next), Style::new(), room)
    }));
    lines
}

fn totals(app: &App, run: &Run, shown: usize) -> String {
    let statuses: Vec<Status> = run.hosts.values().map(HostRun::status).collect();
    let mut parts = vec![match app.grid.filter.as_str() {
        "" => text::count(run.hosts.len(), "host"),
        filter => format!("/{filter}: {shown} of {}", run.hosts.len()),
    }];
    for wanted in [Status::Running, Status::Failed, Status::Blocked] {
        let n = statuses.iter().filter(|&&status| status == wanted).count();
        parts.extend((n > 0).then(|| format!("{n} {}", status_word(wanted))));
    }
    parts.join(" · ")
}

fn detail(canvas: &mut Canvas, area: Rect, name: &str, host: &HostRun, earlier: Option<&Failure>) {
    let theme = canvas.theme;
    let step = host.foremost().filter(|step| !step.status.is_success());
    let title = step.map_or(name.to_owned(), |step| format!("{name} ▸ {}", step.name));
    if let Some(failure) = host.failure() {
        let [left, right] = Layout::horizontal([Fill(1), Fill(u16::from(area.width >= WIDE))]).areas(area);
        let left = if area.width >= WIDE { left } else { area };
        let inside = canvas.frame(left, span(title, theme.error), theme.border);
        let lines = diagnosis(canvas, failure, earlier, inside);
        canvas.lines(inside, lines);
        if area.width >= WIDE {
            let inside = canvas.pane(right, "Log", false);
            log::window(canvas, inside, &host.log, &LogReader::default());
        }
        return;
    }
    let inside = canvas.pane(area, &title, false);
    let room = usize::from(inside.width).saturating_sub(2);
    let waits: Lines = (host.steps.iter())
        .filter(|step| step.status == Status::Running && !step.message.is_empty())
        .map(|step| canvas.badge(Tone::Busy, &cut(&step.message, room)).into())
        .take(2)
        .collect();
    let rest = below(inside, waits.len());
    canvas.lines(inside, waits);
    log::window(canvas, rest, &host.log, &LogReader::default());
}

fn diagnosis(canvas: &Canvas, failure: &Failure, earlier: Option<&Failure>, area: Rect) -> Lines {
    let (theme, room) = (canvas.theme, area.width);
    let mut lines = hanging(span("Cause  ", theme.error), &failure.cause, theme.title, room);
    let next = hanging(span("Next   ", theme.accent), &wording::advice(&failure.fix), Style::new(), room);
    shorten(&mut lines, usize::from(area.height).saturating_sub(next.len()).max(1), room);
    lines.extend(next);
    if let Some(earlier) = earlier.filter(|earlier| earlier.cause != failure.cause) {
        lines.extend(hanging(span("Before ", theme.muted), &earlier.cause, theme.muted, room));
    }
    lines.extend(hanging(span("Seen   ", theme.muted), &failure.evidence.join("\n"), theme.muted, room));
    lines
}
