//! A script to run as root on a host, with its arguments and input.

use std::sync::Arc;

use super::download::Sink;
use super::input::Input;
use crate::artifacts::Piece;
use crate::spec::Timeouts;

/// Functions that every script can use.
const PRELUDE: &str = include_str!("prelude.sh");

/// The script in the file of that name, beside the calling source file.
macro_rules! script {
    ($file:literal) => {
        $crate::ssh::Script::new($file, include_str!($file))
    };
}
pub(crate) use script;

/// The text and the arguments travel on standard input, so they appear in no process list or sudo
/// log, and no login shell ever parses them. An argument may therefore be a secret.
#[derive(Clone)]
pub struct Script {
    pub(super) name: &'static str,
    text: &'static str,
    libraries: Vec<&'static str>,
    args: Vec<String>,
    pub(super) input: Input,
    pub(super) sink: Option<Arc<Sink>>,
    /// In seconds, before scaling.
    pub(super) deadline: u64,
    pub(super) timeouts: Timeouts,
    pub(super) is_urgent: bool,
    pub(super) attempt: Attempt,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    Only,
    First,
    /// The first may have outlived its connection, so this one waits for it to end.
    Second,
}

impl Script {
    pub fn new(file: &'static str, text: &'static str) -> Self {
        let name = file.rsplit('/').next().unwrap_or(file);
        Self {
            name,
            text,
            libraries: Vec::new(),
            args: Vec::new(),
            input: Input::default(),
            sink: None,
            deadline: 60,
            timeouts: Timeouts::default(),
            is_urgent: false,
            attempt: Attempt::Only,
        }
    }

    /// One program with its arguments. These do show in the host's process list.
    pub fn command<S: ToString>(words: impl IntoIterator<Item = S>) -> Self {
        Self::new("command", "\"$@\"").args(words)
    }

    /// Puts a file of shell functions before the script.
    pub fn using(mut self, library: &'static str) -> Self {
        self.libraries.push(library);
        self
    }

    /// The same, before the other such files too.
    pub(super) fn first_using(mut self, library: &'static str) -> Self {
        self.libraries.insert(0, library);
        self
    }

    pub fn arg(mut self, arg: impl ToString) -> Self {
        self.args.push(arg.to_string());
        self
    }

    pub fn args<S: ToString>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.to_string()));
        self
    }

    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input(Input::new(vec![Piece::Bytes(bytes.into())]))
    }

    pub(super) fn input(mut self, input: Input) -> Self {
        self.input = input;
        self
    }

    /// How long the script may neither read nor print, instead of one minute. The link scales it.
    pub fn deadline(mut self, seconds: u64) -> Self {
        self.deadline = seconds;
        self
    }

    /// Does not queue behind our other commands on the host.
    pub fn urgent(mut self) -> Self {
        self.is_urgent = true;
        self
    }

    /// Running it twice does no harm, so it is run again if the connection drops under it.
    pub fn repeatable(mut self) -> Self {
        self.attempt = Attempt::First;
        self
    }

    /// The program that the remote bash evaluates, ended by the NUL that it reads up to.
    pub(super) fn program(&self) -> Vec<u8> {
        let args: String = self.args.iter().map(|arg| format!(" {}", quote(arg))).collect();
        format!("timeout_scale={}\nset --{args}\n{}\n\0", self.timeouts.scale, self.source()).into_bytes()
    }

    /// The script as a command for [`super::Link::job`]. Here the arguments do show in the process list.
    pub fn words(&self) -> Vec<String> {
        let shell = ["bash", "-c", &self.source(), &format!("keelwright-{}", self.name)].map(str::to_owned);
        [&shell[..], &self.args].concat()
    }

    /// With its libraries, and without its arguments.
    pub fn source(&self) -> String {
        let marker: &[&str] = match self.attempt {
            Attempt::Only => &[],
            Attempt::First => &["mark_running"],
            Attempt::Second => &["mark_running after-the-others"],
        };
        [&[PRELUDE], marker, &self.libraries[..], &[self.text]].concat().join("\n")
    }
}

/// A NUL cannot be in a shell word, and would end the program early.
fn quote(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "\u{fffd}")).map(Into::into).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn arguments_and_input_arrive_as_text() {
        let words = ["a b", "$(exit 3)", "it's", "`x`;\n\"", "", "-n", "\\", "é!"];
        let script = Script::new("t", "printf '%s|' \"$@\"; cat").args(words);
        let mut shell = Command::new("sh")
            .args(["-c", &crate::ssh::exec::loader("t")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        shell.stdin.take().unwrap().write_all(&[script.program(), b"in\0put".to_vec()].concat()).unwrap();
        let out = String::from_utf8(shell.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(out.split_once('\n').unwrap().1, format!("{}|in\0put", words.join("|")));
    }
}
