//! Secrets known by the name before them. A line that does not parse, or that means something else than
//! its writer thought, makes no `Secret` that could be redacted.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::secrecy::is_secret_name;
use crate::secret::MASK;

/// A name, up to where its value begins.
static ASSIGNMENT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"([\w.-]+)\\?["']?\s*[:=]\s*"#).ok());
/// A password's name that lacks its `:` or `=`, outside comments and templates.
static BARE_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)^[^#{]*?\w_(?:pas+(?:word|wd|phrase)?|pwd|secret|token)\s+([^\s:=])").ok()
});
/// Misspellings included.
static SURELY_SECRET: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?i)(?:pas+(?:w[ord]*|phrase)?|pwd|secret|token)$").ok());
/// A quoted text, with its value if it is a key in JSON.
static QUOTED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""((?:[^"\\]|\\.)*)"(:"(?:[^"\\]|\\.)*")?"#).ok());

/// Whether the name looks like that of a secret. `value` tells a switch such as `kube_oidc_auth` from one.
pub(super) fn names_a_secret(name: &str, value: &str) -> bool {
    let is_switch = ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value.trim()));
    // A taint or a selector has a `key`.
    let is_ordinary = name == "key" || ["file", "path", "dir"].iter().any(|end| name.ends_with(end));
    SURELY_SECRET.as_ref().is_some_and(|sure| sure.is_match(name))
        || (is_secret_name(name) && !is_switch && !is_ordinary)
}

/// Where a secret's name ends, whether or not a value follows on this line.
fn after_secret_name(line: &str) -> Option<usize> {
    let assigned = ASSIGNMENT.as_ref()?.captures_iter(line).find_map(|found| {
        let end = found.get(0)?.end();
        names_a_secret(&found[1], &line[end..]).then_some(end)
    });
    let bare = BARE_NAME.as_ref()?.captures(line).and_then(|found| found.get(1)).map(|value| value.start());
    assigned.into_iter().chain(bare).min()
}

/// Where in a line the value of a secret begins.
pub fn secret_start(line: &str) -> Option<usize> {
    let start = after_secret_name(line)?;
    // These only announce a value on the lines below. Any other word may be a password that lacks its quotes.
    let announces = |word| matches!(word, "!vault" | "!unsafe" | "|" | "|-" | "|+" | ">" | ">-" | ">+");
    (!line[start..].split_whitespace().all(announces)).then_some(start)
}

/// A piece of a line, cut where a secret begins.
pub fn mask(text: &str) -> String {
    match secret_start(text) {
        Some(start) => format!("{}{MASK}", &text[..start]),
        None => text.to_owned(),
    }
}

/// Masks each value that a message has in double quotes.
pub fn mask_quoted(message: &str) -> String {
    let Some(quoted) = QUOTED.as_ref() else { return message.to_owned() };
    let masked = |found: &Captures| match found.get(2).map(|value| value.as_str()) {
        Some(value) if names_a_secret(&found[1], value) => format!("\"{}\":\"{MASK}\"", &found[1]),
        Some(value) => format!("\"{}\"{}", mask(&found[1]), mask_quoted(value)),
        None => format!("\"{}\"", mask(&found[1])),
    };
    quoted.replace_all(message, masked).into_owned()
}

/// A file whose lines are to be shown. One that is indented under a secret's name is part of its value.
pub struct MaskedLines<'a>(Vec<(&'a str, bool)>);

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl<'a> MaskedLines<'a> {
    pub fn of(text: &'a str) -> Self {
        // The lines that the next may be indented under, and whether those below each are secret.
        let mut above: Vec<(usize, bool)> = Vec::new();
        let judge = |line: &'a str| {
            let parents = above.partition_point(|(depth, _)| *depth < indent(line));
            let is_secret = above[..parents].last().is_some_and(|(_, is_secret)| *is_secret);
            if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
                above.truncate(parents);
                above.push((indent(line), is_secret || after_secret_name(line).is_some()));
            }
            (line, is_secret)
        };
        Self(text.lines().map(judge).collect())
    }

    /// Counted from 1.
    pub fn line(&self, number: usize) -> Option<String> {
        let (line, is_secret) = *self.0.get(number.checked_sub(1)?)?;
        Some(if is_secret { format!("{}{MASK}", &line[..indent(line)]) } else { mask(line) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_its_name_or_value_is_mistyped() {
        let value = |line: &'static str| secret_start(line).map(|start| &line[start..]);
        assert_eq!(value("w1 ansible_pasword=sloe ip=192.0.2.1"), Some("sloe ip=192.0.2.1"));
        assert_eq!(value("ansible_password: !sloe"), Some("!sloe"));
        assert_eq!(value("'api_key' : !unsafe sloe"), Some("!unsafe sloe"));
        assert_eq!(value("w1 ansible_password sloe"), Some("sloe"));
        assert_eq!(value("db_password_prod:sloe"), Some("sloe"));
        for line in [
            "ansible_password: !vault |",
            "token: >-",
            "secret:",
            "ansible_user: ops",
            "bypass ansible_host=192.0.2.1",
            "a: '{{ vault_password }}'",
        ] {
            assert_eq!(value(line), None, "{line}");
        }
    }

    #[test]
    fn only_the_lines_below_a_secrets_name_belong_to_it() {
        let text = "all:\n  my_token: |\n    sloe\n      plum\n  ip: a\n";
        let lines = [3, 4, 5].map(|number| MaskedLines::of(text).line(number).unwrap());
        assert_eq!(lines, ["    [redacted]", "      [redacted]", "  ip: a"]);
    }
}
