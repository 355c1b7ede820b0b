//! What a reader objects to, before it is known in which file.

use std::path::Path;
use std::sync::Arc;

use crate::finding::{Finding, Place, Severity};

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub id: &'static str,
    pub line: usize,
    pub message: String,
    pub fix: &'static str,
}

impl Fault {
    const TOO_LARGE: &str = "inventory-too-large";

    pub fn new(id: &'static str, line: usize, message: impl Into<String>, fix: &'static str) -> Self {
        Self { id, line, message: message.into(), fix }
    }

    pub fn syntax(line: usize, message: impl Into<String>, fix: &'static str) -> Self {
        Self::new("inventory-syntax", line, message, fix)
    }

    pub fn too_large(line: usize, what: impl std::fmt::Display, limit: usize) -> Self {
        Self::new(
            Self::TOO_LARGE,
            line,
            format!("{what}: the limit is {limit}"),
            "look for a mistyped range or a runaway alias, or split the inventory",
        )
    }

    pub fn is_too_large(&self) -> bool {
        self.id == Self::TOO_LARGE
    }

    pub fn error(&self, file: &Arc<Path>) -> Finding {
        self.finding(Severity::Error, file)
    }

    pub fn warning(&self, file: &Arc<Path>) -> Finding {
        self.finding(Severity::Warning, file)
    }

    pub fn unplaced(&self) -> Finding {
        Finding::error(self.id, &self.message).fix(self.fix)
    }

    fn finding(&self, severity: Severity, file: &Arc<Path>) -> Finding {
        Finding::new(severity, self.id, &self.message)
            .fix(self.fix)
            .at(Place { file: file.clone(), line: self.line })
    }
}

/// The user's own words in a message, cut so that a runaway line cannot flood it, and without secrets.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let text = super::mask(text);
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
