//! Standard output and error. A reader that has gone away must not stop a run half way, so writes never fail.

use std::io::{IsTerminal, Write};

use serde::Serialize;

pub fn print(text: &str) {
    let mut out = std::io::stdout().lock();
    drop(out.write_all(text.as_bytes()).and_then(|()| out.flush()));
}

pub fn print_error(text: &str) {
    drop(std::io::stderr().write_all(text.as_bytes()));
}

pub fn complain(message: &str) {
    print_error(&format!("error: {}\n", crate::text::safe(message)));
}

pub fn print_json(value: &impl Serialize) {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    drop(serde_json::to_writer_pretty(&mut out, value).map(|()| writeln!(out).and_then(|()| out.flush())));
}

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `code` is an ANSI graphic rendition, such as `31` for red.
pub fn paint(code: &str, text: &str) -> String {
    if has_colour() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
}
