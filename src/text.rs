//! Text that is about to be shown to a person.

use std::sync::LazyLock;

use regex::Regex;

static ESCAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])").ok()
});

/// Removes whatever could move the cursor, recolour the screen or reorder a line. Keeps newlines.
pub fn inert(text: &str) -> String {
    let text = match ESCAPES.as_ref() {
        Some(escapes) => escapes.replace_all(text, ""),
        None => text.into(),
    };
    text.chars()
        .filter_map(|c| match c {
            '\n' => Some(c),
            '\t' => Some(' '),
            '\r' => None,
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some('\u{fffd}'),
            c if c.is_control() => Some('\u{fffd}'),
            c => Some(c),
        })
        .collect()
}

/// Makes text from a host or a file fit for a screen or a log: inert, and without secrets.
pub fn safe(text: &str) -> String {
    crate::secret::redact(&inert(text))
}

/// `a, b, c`, cut to `a, b, c, d, e and 7 more` when long.
pub fn list<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// As [`list`], however many they are.
pub fn all<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

/// `1 host`, `2 hosts`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `3 min`, `24 days`.
pub fn duration(seconds: i64) -> String {
    match seconds.abs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", (seconds + 30) / 60),
        seconds @ 7200..172_800 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The last `n` lines that are not blank.
pub fn tail(text: &str, n: usize) -> Vec<String> {
    let mut lines: Vec<String> =
        text.lines().rev().filter(|line| !line.trim().is_empty()).take(n).map(str::to_owned).collect();
    lines.reverse();
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_a_host_cannot_drive_the_terminal() {
        assert_eq!(inert("\x1b[2J\x1b[31mred\x1b]0;title\x07\r\x08\u{9b}x\n"), "red\u{fffd}\u{fffd}x\n");
    }

    #[test]
    fn a_secret_split_by_colour_codes_is_still_removed() {
        assert_eq!(safe("abcdef.\x1b[0m0123456789abcdef"), "[redacted]");
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(list(["a", "b", "c", "d", "e", "f", "g"]), "a, b, c, d, e and 2 more");
    }
}
