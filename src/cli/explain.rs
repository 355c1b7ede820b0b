//! `keelwright explain`.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use super::{Exit, findings, out};
use crate::ops::explain::{Explanation, explain};

pub fn run(file: Option<&Path>, json: bool) -> Result<Exit, Exit> {
    let file = file.filter(|file| *file != Path::new("-"));
    let log = read(file).map_err(|error| {
        let name = file.map_or("standard input".into(), Path::to_string_lossy);
        out::complain(&format!("cannot explain {name}: {error}"));
        Exit::Usage
    })?;
    let explanations = explain(&log);
    if json {
        out::print_json(&serde_json::json!({ "findings": explanations }));
    } else if explanations.is_empty() {
        out::print("no step of this run failed\n");
    } else {
        out::print(&explanations.iter().map(render).collect::<Vec<_>>().join("\n"));
    }
    Ok(if explanations.iter().any(|each| each.finding.is_error()) { Exit::Failed } else { Exit::Fine })
}

fn read(file: Option<&Path>) -> io::Result<Vec<u8>> {
    let mut log = Vec::new();
    match file {
        Some(file) => log = std::fs::read(file)?,
        None => {
            if io::stdin().is_terminal() {
                out::print_error("Paste the log, then press Ctrl-D on a line of its own.\n");
            }
            io::stdin().read_to_end(&mut log)?;
        }
    }
    match log.trim_ascii() {
        [] => Err(io::Error::other("it is empty; kubeadm prints its errors on standard error, so add 2>&1")),
        [0x1f, 0x8b, ..] => Err(io::Error::other(
            "it is compressed; unpack it first, as with `zcat FILE | keelwright explain`",
        )),
        _ => Ok(log),
    }
}

fn render(Explanation { finding, evidence }: &Explanation) -> String {
    let lines: String = evidence.iter().map(|line| format!("   {}\n", out::paint("2", line))).collect();
    let label = if lines.is_empty() { "" } else { " = evidence:\n" };
    format!(
        "{}\n{label}{lines}",
        findings::render(finding, &mut findings::SourceLines::of(None), out::has_colour()).trim_end()
    )
}
