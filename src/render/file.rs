//! A file as it should be on a host.

use serde::Serialize;

use crate::artifacts::sha256_hex;

/// The first line of every file in which `#` begins a comment.
pub const BANNER: &str = "# Written by Keelwright from the inventory. Change it there.\n";

#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub mode: u32,
    pub content: String,
}

impl File {
    pub fn new(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self { path: path.into(), mode: 0o644, content: content.into() }
    }

    /// `body` under the banner.
    pub fn config(path: impl Into<String>, body: &str) -> Self {
        Self::new(path, format!("{BANNER}{body}"))
    }

    /// YAML documents. The banner is inside the first, as kubeadm takes a lone comment for a document.
    pub fn yaml<T: Serialize>(path: impl Into<String>, documents: &[T]) -> Self {
        let text: String = documents.iter().map(yaml_document).collect();
        Self::new(path, text.replacen("---\n", &format!("---\n{BANNER}"), 1))
    }

    /// Readable by root alone, and never shown in a diff.
    pub fn private(self) -> Self {
        Self { mode: 0o600, ..self }
    }

    pub fn is_private(&self) -> bool {
        self.mode & 0o004 == 0
    }

    pub fn sha256(&self) -> String {
        sha256_hex(self.content.as_bytes())
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({:o})", self.path, self.mode)
    }
}

/// Kubernetes reads YAML 1.1, where a bare `on` or `0644` is no string, and the writer would leave
/// them bare. A document with such a text is written as JSON, which is YAML too.
fn yaml_document<T: Serialize>(document: &T) -> String {
    let value = serde_json::to_value(document).unwrap_or_default();
    let yaml = serde_yaml::to_string(&value).ok().filter(|_| !has_ambiguous_text(&value));
    format!("---\n{}", yaml.unwrap_or_else(|| format!("{value:#}\n")))
}

fn has_ambiguous_text(value: &serde_json::Value) -> bool {
    let ambiguous = |text: &str| {
        let bare = text.replace('_', "");
        ["y", "n", "yes", "no", "on", "off"].contains(&text.to_lowercase().as_str())
            || (bare != text && bare.parse::<f64>().is_ok())
            || (text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit()))
    };
    match value {
        serde_json::Value::String(text) => ambiguous(text),
        serde_json::Value::Array(items) => items.iter().any(has_ambiguous_text),
        serde_json::Value::Object(map) => {
            map.iter().any(|(key, value)| ambiguous(key) || has_ambiguous_text(value))
        }
        _ => false,
    }
}

/// One word of a systemd command line.
pub fn unit_word(word: &str) -> String {
    let escaped = word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace('%', "%%").replace('$', "$$"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_that_yaml_1_1_would_retype_stays_a_text() {
        assert!(File::yaml("f", &[json!({"value": "on"})]).content.contains("\"value\": \"on\""));
        assert!(File::yaml("f", &[json!({"value": "plain"})]).content.ends_with("\nvalue: plain\n"));
    }

    #[test]
    fn a_flag_cannot_leave_its_word_in_a_unit() {
        assert_eq!(unit_word("a\" $HOME %h\nExecStart=x"), r#""a\" $$HOME %%h\nExecStart=x""#);
    }
}
