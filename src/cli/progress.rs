//! A run's events as lines of text, with a line at the bottom of a terminal for what is going on now.

use std::collections::HashSet;
use std::time::Instant;

use indexmap::IndexMap;

use super::{findings, out};
use crate::engine::{Event, Outcome, Status, StepId, What};
use crate::inventory::Workspace;
use crate::text;

/// The journal has the whole line.
const EVIDENCE_WIDTH: usize = 240;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Only the line at the bottom: the command prints its own result.
    Quiet,
    /// Findings as they come, and no steps.
    Findings,
    Steps,
    StepsAndLogs,
    Json,
}

pub struct Printer<'a> {
    style: Style,
    workspace: &'a Workspace,
    began: Instant,
    host_width: usize,
    /// When each running step began, and what it last said.
    running: IndexMap<StepId, (Instant, String)>,
    /// Hosts for which a blocked step has been shown; the rest follow from it.
    blocked: HashSet<String>,
    bottom_line_shown: bool,
}

impl<'a> Printer<'a> {
    pub fn new(style: Style, workspace: &'a Workspace) -> Self {
        Self {
            style,
            workspace,
            began: Instant::now(),
            host_width: 0,
            running: IndexMap::new(),
            blocked: HashSet::new(),
            bottom_line_shown: false,
        }
    }

    pub fn event(&mut self, event: &Event) {
        if self.style == Style::Json {
            return out::print(&format!("{}\n", serde_json::json!(event)));
        }
        let steps = matches!(self.style, Style::Steps | Style::StepsAndLogs);
        match &event.what {
            What::Started { hosts, .. } => {
                self.host_width = hosts.iter().map(String::len).max().unwrap_or(0).min(24)
            }
            What::Step { id, status: Status::Running, .. } => {
                drop(self.running.insert(id.clone(), (Instant::now(), String::new())))
            }
            What::Step { id, status, message, failure } => {
                let took = self.running.shift_remove(id).map(|(since, _)| since.elapsed().as_secs());
                let took = took
                    .filter(|seconds| *seconds > 0)
                    .map(|seconds| format!(" ({seconds} s)"))
                    .unwrap_or_default();
                let word = match status {
                    Status::Changed => out::paint("33", "changed"),
                    Status::AlreadyDone if !message.is_empty() => out::paint("32", "ok     "),
                    Status::Failed => out::paint("1;31", "FAILED "),
                    Status::Blocked if self.blocked.insert(id.host.clone()) => out::paint("2", "blocked"),
                    _ => return,
                };
                if steps {
                    self.line(id, &word, &format!("{message}{took}"));
                }
                // Preflight's failures are findings, which say the rest.
                if let Some(failure) =
                    failure.as_ref().filter(|_| steps && id.phase != crate::phases::PREFLIGHT)
                {
                    let evidence =
                        failure.evidence.iter().map(|line| format!("        | {line:.EVIDENCE_WIDTH$}\n"));
                    let fix = (!failure.fix.is_empty()).then(|| format!("        = fix: {}\n", failure.fix));
                    out::print(&evidence.chain(fix).collect::<String>());
                }
            }
            What::Progress { id, message } => {
                self.running.entry(id.clone()).and_modify(|(_, said)| said.clone_from(message));
                if steps && !out::is_terminal() {
                    self.line(id, "...    ", message);
                }
            }
            What::Log { id, message } if self.style == Style::StepsAndLogs => {
                self.line(id, "      |", message)
            }
            What::Finding(finding) if self.style != Style::Quiet => {
                self.clear();
                findings::print(std::slice::from_ref(finding), Some(self.workspace));
            }
            What::Finished { status, message, next } if self.style != Style::Quiet => {
                self.clear();
                let colour = if *status == Outcome::Succeeded { "1;32" } else { "1;31" };
                let next: String = next.iter().map(|line| format!("  {line}\n")).collect();
                out::print(&format!(
                    "{}{}\n{next}",
                    if steps { "\n" } else { "" },
                    out::paint(colour, message)
                ));
            }
            What::Log { .. } | What::Finding(_) | What::Finished { .. } => {}
        }
    }

    /// Redraws the bottom line: the step that has run longest, and how many others run.
    pub fn tick(&mut self) {
        let Some((id, (since, said))) =
            self.running.first().filter(|_| self.style != Style::Json && out::is_terminal())
        else {
            return self.clear();
        };
        let others = if self.running.len() > 1 {
            format!(" (+{} running)", self.running.len() - 1)
        } else {
            String::new()
        };
        let line =
            text::inert(&format!("{} {id}{others}, {} s: {said}", self.clock(), since.elapsed().as_secs()))
                .replace('\n', " ");
        let width = crossterm::terminal::size().map_or(80, |(columns, _)| usize::from(columns));
        let line: String = line.trim_end_matches([':', ' ']).chars().take(width.saturating_sub(2)).collect();
        out::print(&format!("\r\x1b[K{}", out::paint("2", &line)));
        self.bottom_line_shown = true;
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.bottom_line_shown) {
            out::print("\r\x1b[K");
        }
    }

    fn line(&mut self, id: &StepId, word: &str, message: &str) {
        self.clear();
        let (host, step, width) =
            (text::inert(&id.host), format!("{}/{}", id.phase, id.step), self.host_width);
        out::print(&format!("{} {host:width$}  {step:20} {word} {message}\n", self.clock()));
    }

    fn clock(&self) -> String {
        let seconds = self.began.elapsed().as_secs();
        format!("{:2}:{:02}", seconds / 60, seconds % 60)
    }
}
