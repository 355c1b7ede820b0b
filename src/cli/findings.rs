//! Findings as text, with their source lines, and as JSON.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::out;
use crate::finding::{Finding, Severity};
use crate::inventory::{Workspace, secret_start};
use crate::text;

pub fn render(finding: &Finding, workspace: Option<&Workspace>, colour: bool) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut group =
        Group::with_title(level.primary_title(text::safe(&finding.message)).id(finding.id.as_str()));
    if let Some(place) = &finding.place {
        let path = text::inert(&place.file.display().to_string());
        let readable = workspace.filter(|workspace| !workspace.is_encrypted(&place.file));
        let line = readable
            .and_then(|workspace| workspace.text(&place.file)?.lines().nth(place.line.checked_sub(1)?));
        group = match line.filter(|line| line.len() < 400 && !line.trim().is_empty()).map(shown) {
            Some(line) => {
                let span = line.len() - line.trim_start().len()..line.trim_end().len();
                group.element(
                    Snippet::source(line)
                        .path(path)
                        .line_start(place.line)
                        .annotation(AnnotationKind::Primary.span(span)),
                )
            }
            None => group.element(Origin::path(path).line(place.line)),
        };
    }
    if !finding.hosts.is_empty() {
        let label = if finding.hosts.len() == 1 { "host" } else { "hosts" };
        group = group.element(Level::NOTE.with_name(label).message(text::inert(&text::list(&finding.hosts))));
    }
    if !finding.fix.is_empty() {
        group = group.element(Level::HELP.with_name("fix").message(text::safe(&finding.fix)));
    }
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    format!("{}\n\n", renderer.render(&[group]))
}

/// A line that does not parse has given no secret to redact, so what looks like one is cut off too.
fn shown(line: &str) -> String {
    let line = text::safe(line);
    match secret_start(&line) {
        Some(start) => format!("{} [redacted]", line[..start].trim_end()),
        None => line,
    }
}

/// For commands whose output is something else.
pub fn complain(findings: &[Finding], workspace: Option<&Workspace>) {
    findings.iter().for_each(|finding| out::print_error(&render(finding, workspace, false)));
}

pub fn print(findings: &[Finding], workspace: Option<&Workspace>) {
    findings.iter().for_each(|finding| out::print(&render(finding, workspace, out::has_colour())));
}

pub fn redacted(findings: &[Finding]) -> Vec<Finding> {
    let safe = |finding: &Finding| Finding {
        message: text::safe(&finding.message),
        fix: text::safe(&finding.fix),
        ..finding.clone()
    };
    findings.iter().map(safe).collect()
}

pub fn print_json(findings: &[Finding]) {
    out::print_json(&serde_json::json!({ "findings": redacted(findings) }));
}
