//! A finished command, and what a test may demand of it.

use std::fmt;
use std::process::Command;

use serde_json::Value;

pub struct Outcome {
    command: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs the command to its end, with no terminal and nothing on its standard input.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().expect("the command can be started");
        let words: Vec<_> = command.get_args().map(|a| a.to_string_lossy()).collect();
        Self {
            command: words.join(" "),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// The trimmed standard output, or the whole story of a failure; made for `wait_for`.
    pub fn result(&self) -> Result<String, String> {
        if self.succeeded() { Ok(self.stdout.trim().to_owned()) } else { Err(self.to_string()) }
    }

    /// Both streams together.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn assert_status(self, status: i32) -> Self {
        assert!(self.status == Some(status), "expected status {status}: {self}");
        self
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_status(0)
    }

    #[track_caller]
    pub fn assert_mentions(self, text: &str) -> Self {
        assert!(self.text().contains(text), "expected {text:?}: {self}");
        self
    }

    /// The trimmed standard output of a command that must have succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        self.assert_success().stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// The events of `apply --json`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    /// The findings of `check --json`.
    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        match self.json()["findings"].take() {
            Value::Array(findings) => findings,
            _ => panic!("expected a list of findings: {self}"),
        }
    }

    #[track_caller]
    pub fn finding(&self, id: &str) -> Value {
        let found = self.findings().into_iter().find(|f| f["id"] == id);
        found.unwrap_or_else(|| panic!("expected the finding {id}: {self}"))
    }

    #[track_caller]
    fn parse(&self, text: &str) -> Value {
        serde_json::from_str(text).unwrap_or_else(|error| panic!("expected JSON ({error}): {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => writeln!(f, "`{}` ended with status {status}", self.command)?,
            None => writeln!(f, "`{}` was killed", self.command)?,
        }
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}
