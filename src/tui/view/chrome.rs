//! The two rows above every screen and the two below.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{Canvas, after, span};
use super::text::{clock, cut, width};
use crate::finding::Severity;
use crate::tui::keys::{self, Action, Binding};
use crate::tui::state::{App, Step, Target, Tone, Typed};

pub fn header(app: &App, canvas: &mut Canvas, area: Rect) {
    let theme = canvas.theme;
    let mut right: Vec<Span> = Vec::new();
    if app.step == Step::Run || app.is_running() {
        if let Some(run) = &app.run {
            let full = (run.fraction() * 16.0) as usize;
            let now = app.job.as_ref().and_then(|job| job.asked_at).unwrap_or(app.now);
            if run.ending.is_none() {
                right.extend([span("█".repeat(full), theme.busy), span("░".repeat(16 - full), theme.border)]);
                right.push(span(format!("  {}", clock(run.clock(now))), theme.title));
            }
        }
    } else {
        right.push(span(cut(&app.document.name(), usize::from(area.width) / 4), theme.muted));
        if app.document.is_unsaved() {
            right.push(span(" • unsaved", theme.warning));
        }
    }
    for severity in [Severity::Error, Severity::Warning] {
        let n = app.findings.iter().filter(|finding| finding.severity == severity).count();
        if n > 0 {
            right.extend(["  ".into(), canvas.badge(severity.into(), &n.to_string())]);
        }
    }
    right.push(" ".into());
    let right = Line::from(right);
    let room = usize::from(area.width).saturating_sub(right.width() + 18 + app.step.title().len());
    let left = vec![
        span(" keelwright ", theme.brand),
        span(format!(" {}", cut(&app.document.spec().name, room)), theme.title),
        span(format!(" ▸ {}", app.step.title()), theme.muted),
    ];
    canvas.put(area, left);
    canvas.put_right(area, right);
}

/// Short of room, the steps that are furthest from the current one show only their keys.
pub fn steps(app: &App, canvas: &mut Canvas, area: Rect) {
    let theme = canvas.theme;
    let (mut rest, steps) = (area, app.steps());
    let is_tight = usize::from(area.width) < steps.iter().map(|step| step.title().len() + 6).sum();
    let title = |step: Step| if is_tight && step == Step::LoadBalancers { "Pools" } else { step.title() };
    let (mut named, mut needed) = (steps.clone(), 3 * steps.len());
    named.sort_by_key(|step| (*step as usize).abs_diff(app.step as usize));
    named.retain(|step| {
        needed += title(*step).len() + 1;
        *step == app.step || needed <= area.width.into()
    });
    for &step in &steps {
        let (before, title) = if named.contains(&step) { (" ", title(step)) } else { ("", "") };
        let gap = if is_tight { "" } else { " " };
        let mark =
            app.step_tone(step).map_or(" ".into(), |tone| span(canvas.glyph(tone), canvas.style(tone)));
        let tab = Line::from(vec![
            span(format!(" {}{before}", step.key()), theme.muted),
            span(title, if step == app.step { theme.accent.underlined() } else { Style::new() }),
            gap.into(),
            mark,
            gap.into(),
        ]);
        let used = tab.width();
        canvas.targets.push((Rect { width: rest.width.min(used as u16), ..rest }, Target::Step(step)));
        canvas.put(rest, tab);
        rest = after(rest, used);
    }
}

/// A filter being typed, else what just happened, else what to do next.
pub fn status(app: &App, canvas: &mut Canvas, area: Rect) {
    let area = area.inner(Margin::new(1, 0));
    let room = usize::from(area.width).saturating_sub(2);
    match (&app.typing, &app.notice) {
        (Some(typing), _) if !matches!(typing.what, Typed::Value { .. }) => {
            canvas.put(area, span("/", canvas.theme.accent));
            canvas.input(after(area, 2), &typing.input, false);
        }
        (_, Some((tone, text))) => canvas.put(area, canvas.badge(*tone, &cut(text, room))),
        _ if app.dialogs.is_empty() => match app.advice() {
            Some((Tone::Note, text)) => {
                canvas.put(area, vec![span("› ", canvas.theme.accent), cut(&text, room).into()])
            }
            Some((tone, text)) => canvas.put(area, canvas.badge(tone, &cut(&text, room))),
            None => {}
        },
        _ => {}
    }
}

/// Short of room, keys that cannot be used now go first; the way on and the way out always stay.
pub fn hints(app: &App, canvas: &mut Canvas, area: Rect) {
    let contexts = app.contexts();
    let hinted: Vec<&Binding> = keys::bindings(&contexts)
        .filter(|binding| {
            !binding.hint.is_empty() && keys::action(&contexts, binding.keys[0]) == Some(binding.action)
        })
        .filter(|binding| binding.action != Action::Interrupt || app.is_running())
        .filter(|binding| binding.action != Action::Complete || app.can_complete())
        .collect();
    let keys_of =
        |same: &[&Binding]| same.iter().map(|binding| binding.keys[0]).collect::<Vec<_>>().join("/");
    let mut shown: Vec<Hint> = (hinted.chunk_by(|a, b| a.hint == b.hint))
        .map(|same| Hint {
            keys: keys_of(same),
            text: app.hint(same[0]),
            action: same[0].action,
            usable: app.refusal(same[0].action).is_none(),
            is_major: matches!(
                (app.step, same[0].action),
                (Step::Cluster, Action::NextPane | Action::Shell)
                    | (Step::Run, Action::Shell | Action::ShowAll)
            ),
        })
        .collect();
    while shown.iter().map(Hint::size).sum::<usize>() > area.width.into()
        && let Some(least) = (0..shown.len()).rev().min_by_key(|&index| shown[index].rank())
    {
        shown.remove(least);
    }
    let (theme, mut rest) = (canvas.theme, area);
    for hint in shown {
        let (key, text) =
            if hint.usable { (theme.accent, theme.muted) } else { (theme.border, theme.border) };
        canvas.put(rest, vec![span(format!(" {} ", hint.keys), key), span(hint.text, text)]);
        canvas.targets.push((Rect { width: hint.size() as u16, ..rest }, Target::Hint(hint.action)));
        rest = after(rest, hint.size());
    }
}

struct Hint {
    keys: String,
    text: &'static str,
    action: Action,
    usable: bool,
    /// Minor elsewhere, but not on this screen.
    is_major: bool,
}

impl Hint {
    fn size(&self) -> usize {
        width(&self.keys) + width(self.text) + 3
    }

    fn rank(&self) -> u8 {
        match self.action {
            Action::Help | Action::Interrupt | Action::Start => 4,
            _ if !self.usable => 0,
            Action::Quit | Action::Cancel => 4,
            _ if self.is_major => 3,
            Action::NextStep | Action::Connect | Action::Fix | Action::Search | Action::Add => 3,
            Action::Mark | Action::Delete | Action::EditFile | Action::Shell => 1,
            _ => 2,
        }
    }
}
