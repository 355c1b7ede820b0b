//! Findings as text, with their source lines, and as JSON.

use std::collections::HashMap;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::out;
use crate::finding::{Finding, Place, Severity};
use crate::inventory::{MaskedLines, Workspace};
use crate::text;

const MOST_CONSEQUENCES: usize = 8;

/// The lines that findings point to. Each file is gone through once, however many findings it has.
pub struct SourceLines<'a> {
    workspace: Option<&'a Workspace>,
    files: HashMap<PathBuf, MaskedLines<'a>>,
}

impl<'a> SourceLines<'a> {
    pub fn of(workspace: Option<&'a Workspace>) -> Self {
        Self { workspace, files: HashMap::new() }
    }

    fn at(&mut self, place: &Place) -> Option<String> {
        let text =
            self.workspace.filter(|workspace| !workspace.is_encrypted(&place.file))?.text(&place.file)?;
        self.files.entry(place.file.to_path_buf()).or_insert_with(|| MaskedLines::of(text)).line(place.line)
    }
}

pub fn render(finding: &Finding, lines: &mut SourceLines, colour: bool) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut group =
        Group::with_title(level.primary_title(text::safe(&finding.message)).id(finding.id.as_str()));
    if let Some(place) = &finding.place {
        let path = text::inert(&place.file.display().to_string());
        let line = lines.at(place);
        group = match line
            .filter(|line| line.len() < 400 && !line.trim().is_empty())
            .map(|line| text::safe(&line))
        {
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
    for line in &finding.evidence {
        group = group.element(Level::NOTE.with_name("evidence").message(text::safe(line)));
    }
    for consequence in finding.consequences.iter().take(MOST_CONSEQUENCES) {
        group = group.element(Level::NOTE.with_name("so").message(text::safe(&consequence.headline())));
    }
    if let Some(more @ 1..) = finding.consequences.len().checked_sub(MOST_CONSEQUENCES) {
        group =
            group.element(Level::NOTE.with_name("so").message(format!("{more} more, which --json lists")));
    }
    if !finding.fix.is_empty() {
        group = group.element(Level::HELP.with_name("fix").message(text::safe(&finding.fix)));
    }
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    format!("{}\n\n", renderer.render(&[group]))
}

/// For commands whose output is something else.
pub fn complain(findings: &[Finding], workspace: Option<&Workspace>) {
    let lines = &mut SourceLines::of(workspace);
    findings.iter().for_each(|finding| out::print_error(&render(finding, lines, false)));
}

pub fn print(findings: &[Finding], workspace: Option<&Workspace>) {
    let lines = &mut SourceLines::of(workspace);
    findings.iter().for_each(|finding| out::print(&render(finding, lines, out::has_colour())));
}

pub fn redacted(findings: &[Finding]) -> Vec<Finding> {
    findings.iter().map(Finding::safe).collect()
}

pub fn print_json(findings: &[Finding]) {
    out::print_json(&serde_json::json!({ "findings": redacted(findings) }));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Options, review};

    const HOSTS: &str = "[kube_control_plane]\ncp1 ansible_host=192.0.2.11\n[kube_node]\ncp1\n";

    /// The findings as text and as JSON. The first file is the inventory.
    fn checked(files: &[(&str, &str)]) -> String {
        let workspace = Workspace::from_texts(files);
        let findings = review(&workspace, &Options::default()).findings;
        let text: String = findings
            .iter()
            .map(|finding| render(finding, &mut SourceLines::of(Some(&workspace)), false))
            .collect();
        text + &serde_json::json!(redacted(&findings)).to_string()
    }

    #[test]
    fn a_mistyped_line_never_shows_its_secret() {
        const YAML: &str =
            "kube_node: {children: {kube_control_plane: }}\nkube_control_plane:\n  hosts:\n    cp1:\n";
        let mistakes = [
            "NAME=SEKRET1",
            "NAME = SEKRET1",
            "NAME:SEKRET1",
            "NAME SEKRET1",
            "NAME=SEKRET1:",
            "NAME=[SEKRET1",
            "[NAME=SEKRET1]",
            "NAME: SEKRET1",
            "NAME: 'SEKRET1",
            "NAME: *SEKRET1",
            "NAME: a: SEKRET1",
            "NAME: \"a{{SEKRET1}}b\"",
            "NAME=a{{1|SEKRET1}}b",
            "NAME: \"{%SEKRET1%}\"",
            "NAME:\n        SEKRET1: a: b",
        ];
        let places = [
            ("hosts.ini", HOSTS.to_owned()),
            ("hosts.ini", format!("{HOSTS}w1 ")),
            ("hosts.ini", format!("{HOSTS}[kube_node:children]\n")),
            ("hosts.ini", format!("{HOSTS}[all:vars]\n")),
            ("hosts.ini", format!("{HOSTS}[all:vars]\nansible_user=ops ")),
            ("hosts.yaml", format!("{YAML}  ")),
            ("hosts.yaml", format!("{YAML}    ")),
            ("hosts.yaml", format!("{YAML}      ")),
            ("hosts.yaml", format!("{YAML}  vars:\n    ")),
            ("hosts.yaml", format!("{YAML}  children:\n    ")),
            ("group_vars/all.yml", String::new()),
            ("group_vars/all.yml", "ansible_user: ops\n  ".to_owned()),
            ("group_vars/all.yml", "node_taints:\n  - ".to_owned()),
            ("group_vars/all.yml", "loadbalancer_apiserver:\n  ".to_owned()),
        ];
        let mut leaks = Vec::new();
        for (file, before) in &places {
            for (mistake, name) in
                mistakes.iter().flat_map(|each| [(each, "ansible_password"), (each, "my_api_token")])
            {
                let text = format!("{before}{}\n", mistake.replace("NAME", name));
                let files = [("hosts.ini", HOSTS), (file, &text)];
                let printed = checked(if file.starts_with("hosts") { &files[1..] } else { &files });
                if printed.to_uppercase().contains("SEKRET") {
                    leaks.push(format!("{text}{printed}"));
                }
            }
        }
        assert!(leaks.is_empty(), "{}", leaks.join("\n"));
    }
}
