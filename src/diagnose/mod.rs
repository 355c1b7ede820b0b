//! Output and evidence in, cause and remedy out. The rules are the tables in `rules/`.

mod log;
mod noise;
mod pattern;
mod rule;
#[cfg(test)]
mod tests;
mod transient;

use crate::finding::Finding;
use crate::text;
pub use noise::is_noise;
use rule::{RULES, Weight};
pub use transient::{TRANSIENT, is_transient};

/// The id of the answer when no rule fits.
pub const UNKNOWN: &str = "cause-unknown";

const EVIDENCE_LINES: usize = 3;
const TAIL_LINES: usize = 15;
const LONGEST_EVIDENCE: usize = 400;
/// Three rows of a narrow screen.
const LONGEST_HEADLINE: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub id: &'static str,
    pub cause: String,
    pub fix: String,
    /// The lines that show it, fit for a screen.
    pub evidence: Vec<String>,
    /// So plain and so permanent that waiting any longer is pointless.
    pub certain: bool,
    /// The host that an Ansible log blames.
    pub host: Option<String>,
}

impl From<&Diagnosis> for Finding {
    fn from(diagnosis: &Diagnosis) -> Self {
        Self::error(diagnosis.id, &diagnosis.cause).fix(&diagnosis.fix).hosts(&diagnosis.host)
    }
}

/// The weightiest cause that the text shows, and of equally weighty ones the first to appear.
pub fn diagnose(text: &str) -> Option<Diagnosis> {
    let log = log::Log::read(text);
    let (rule, hits) = RULES
        .iter()
        .filter_map(|rule| Some((rule, rule.find(&log, EVIDENCE_LINES)?)))
        .min_by_key(|(rule, hits)| (rule.weight, hits.lines.first().copied()))?;
    let lines: Vec<&log::Line> = hits.lines.iter().filter_map(|&at| log.lines.get(at)).collect();
    Some(Diagnosis {
        id: &rule.id,
        cause: text::safe(&pattern::fill(&rule.cause, &hits.captures)),
        fix: text::safe(&pattern::fill(&rule.fix, &hits.captures)),
        evidence: lines.iter().map(|line| excerpt(&line.text)).collect(),
        certain: rule.weight == Weight::Certain,
        host: lines.first().and_then(|line| line.host.clone()),
    })
}

/// Whether one of kubeadm's waits ran out.
pub fn is_time_out(text: &str) -> bool {
    ["timed out waiting for the condition", "Initial timeout of", "is not healthy after", "context deadline"]
        .iter()
        .any(|words| text.contains(words))
}

/// A program's last words as one short line, without the escapes of a dump.
pub fn headline(symptom: &str) -> String {
    let whole = log::Log::read(symptom).whole;
    shortened(&whole.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_HEADLINE)
}

fn without_noise(text: &str) -> String {
    let telling: Vec<&str> = text.lines().filter(|line| !is_noise(line)).collect();
    if telling.is_empty() { text.to_owned() } else { telling.join("\n") }
}

/// Says that no rule fits, with the end of the text as its evidence.
pub fn unexplained(text: &str) -> Diagnosis {
    let log = log::Log::read(text);
    let (cause, fix) = if is_time_out(&log.whole) {
        (
            "no rule fits: the log shows a wait that timed out, but not what was missing",
            "on the host, collect `journalctl -u kubelet -u containerd` and the files under \
             /var/log/pods/kube-system_*, and run `keelwright explain` on those",
        )
    } else {
        (
            "no rule fits this log",
            "read its last lines, below; `keelwright check` examines the hosts themselves",
        )
    };
    Diagnosis {
        id: UNKNOWN,
        cause: cause.to_owned(),
        fix: fix.to_owned(),
        evidence: text::tail(&text::safe(&without_noise(&log.whole)), TAIL_LINES)
            .iter()
            .map(|line| excerpt(line))
            .collect(),
        certain: false,
        host: log.lines.iter().find_map(|line| line.host.clone()),
    }
}

fn excerpt(line: &str) -> String {
    shortened(line, LONGEST_EVIDENCE)
}

/// Keeps both ends of a long line, as Go programs put the root cause last.
fn shortened(line: &str, longest: usize) -> String {
    let chars: Vec<char> = text::safe(line.trim()).chars().collect();
    if chars.len() <= longest {
        return chars.into_iter().collect();
    }
    let (head, tail) = (longest / 3, chars.len() - longest * 2 / 3);
    chars[..head].iter().chain(&[' ', '…', ' ']).chain(&chars[tail..]).collect()
}
