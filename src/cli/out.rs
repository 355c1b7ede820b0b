//! Standard output and error. A failed write must not stop a run half way, so it is reported at the end.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;

use serde::Serialize;

static FIRST_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Takes the result of a write to standard output. A closed pipe is no failure: its reader has had enough.
pub fn remember(written: io::Result<()>) {
    if let Err(error) = written
        && error.kind() != ErrorKind::BrokenPipe
    {
        FIRST_FAILURE.get_or_init(|| error);
    }
}

/// Why some of the output is lost, if it is.
pub fn finish() -> Option<&'static io::Error> {
    remember(io::stdout().flush());
    FIRST_FAILURE.get()
}

pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    let mut out = io::BufWriter::new(io::stdout().lock());
    remember(content(&mut out).and_then(|()| out.flush()));
}

pub fn print(text: &str) {
    write(|out| out.write_all(text.as_bytes()));
}

pub fn print_error(text: &str) {
    drop(io::stderr().write_all(text.as_bytes()));
}

pub fn complain(message: &str) {
    print_error(&format!("error: {}\n", crate::text::safe(message)));
}

pub fn print_json(value: &impl Serialize) {
    write(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    });
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `code` is an ANSI graphic rendition, such as `31` for red.
pub fn paint(code: &str, text: &str) -> String {
    if has_colour() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
}
