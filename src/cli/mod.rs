//! The command line: a thin face on `ops`.

mod adopt;
mod args;
mod ask;
mod backup;
mod bundle;
mod commands;
mod drive;
mod explain;
mod findings;
mod open;
mod out;
mod output;
mod person;
mod progress;
mod report;
mod tables;

use std::process::ExitCode;

use clap::Parser;

use crate::engine::Outcome;

/// The exit statuses, which are a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Fine = 0,
    Failed = 1,
    Usage = 2,
    Interrupted = 130,
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Fine,
            Outcome::Failed | Outcome::Declined => Self::Failed,
            Outcome::Unanswered => Self::Usage,
            Outcome::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

pub fn main() -> ExitCode {
    if let Some(status) = crate::ssh::answer_ssh_if_asked() {
        return status;
    }
    let status = run();
    let Some(error) = out::finish() else { return status };
    out::complain(&format!("cannot write to standard output: {error}"));
    if status == Exit::Fine.into() { Exit::Failed.into() } else { status }
}

fn run() -> ExitCode {
    let arguments = match args::Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(mistake) if mistake.use_stderr() => mistake.exit(),
        Err(help) => {
            out::remember(help.print());
            return Exit::Fine.into();
        }
    };
    // Before the wizard installs its own hook, so that the terminal is restored before a panic prints.
    drop(color_eyre::install());
    // As much as the main thread has. Unoptimised, a restore's nested futures need more than the default.
    match tokio::runtime::Builder::new_multi_thread().thread_stack_size(8 << 20).enable_all().build() {
        Ok(runtime) => {
            let status = runtime.block_on(commands::run(arguments));
            // A thread may still be waiting for a key or a resolver.
            runtime.shutdown_background();
            status
        }
        Err(error) => {
            out::complain(&format!("cannot start: {error}"));
            Exit::Failed.into()
        }
    }
}
