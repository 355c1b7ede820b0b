//! What each site replied, to this machine and to the nodes.

use indexmap::IndexMap;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, Lines, hanging, line, paragraph};
use crate::checks::hosts::sites::Reply;
use crate::text;
use crate::tui::state::{App, Step, Tone};

pub fn draw(app: &App, canvas: &mut Canvas, area: Rect) {
    let inside = canvas.pane(area, "Live result", false);
    let mut lines = Lines::new();
    for (title, of_nodes) in [("From this machine", false), ("From the nodes", true)] {
        lines.push(line(title, canvas.theme.title));
        lines.extend(results(app, canvas, of_nodes, inside.width));
    }
    canvas.lines(inside, lines);
}

fn results(app: &App, canvas: &Canvas, of_nodes: bool, room: u16) -> Lines {
    let remark = |tone, text| hanging(canvas.badge(tone, ""), text, canvas.theme.muted, room);
    if !app.is_tested(Step::Sources) {
        return if app.is_surveying() {
            remark(Tone::Busy, "testing")
        } else {
            remark(Tone::Unknown, "not tested yet")
        };
    }
    // For each site, the worst that each node has had from it.
    let mut sites: IndexMap<&str, IndexMap<Option<&str>, Reply>> = IndexMap::new();
    for check in app.sites.iter().filter(|check| check.node.is_some() == of_nodes) {
        let worst = sites.entry(&check.site).or_default().entry(check.node.as_deref()).or_insert(check.reply);
        *worst = check.reply.max(*worst);
    }
    sites.sort_keys();
    if sites.is_empty() {
        return match () {
            () if of_nodes && app.bundle().is_some() => remark(Tone::Good, "nothing is pulled"),
            () if app.plan.is_some() => remark(Tone::Note, "nothing is needed now"),
            () => remark(Tone::Unknown, "not tested, for the errors of other steps"),
        };
    }
    let describe = |(site, replies): (&&str, &IndexMap<Option<&str>, Reply>)| {
        let worst = replies.values().copied().max().unwrap_or(Reply::Fails);
        let (tone, word) = match worst {
            Reply::Cached => (Tone::Note, "not asked: cached"),
            Reply::Serves => (Tone::Good, "serves"),
            Reply::Answers => (Tone::Warning, "only answers"),
            Reply::Lacks => (Tone::Error, "lacks images"),
            Reply::Fails => (Tone::Error, "fails"),
        };
        let alike = replies.values().filter(|reply| **reply == worst).count();
        let detail = match (of_nodes, worst) {
            (true, _) => format!("  {word}: {alike} of {}", replies.len()),
            (false, Reply::Cached) => format!("  {word}"),
            (false, _) => String::new(),
        };
        let name = text::inert(site.rsplit('/').next().unwrap_or(site));
        [
            hanging(canvas.badge(tone, ""), &name, Style::new(), room),
            paragraph(&detail, canvas.theme.muted, room),
        ]
        .concat()
    };
    sites.iter().flat_map(describe).collect()
}
