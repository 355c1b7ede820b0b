//! Keelwright installs and scales kubeadm clusters over SSH.
//!
//! The command line is the interface; `docs/architecture.md` describes the inside.

mod backoff;
mod edit;
mod finding;
mod hash;
mod output;
mod prompt;
mod secret;
mod text;

mod inventory;
mod spec;

mod addons;
mod artifacts;
mod backup;
mod pki;
mod render;

mod facts;
mod kube;
mod ssh;

mod checks;
mod diagnose;

mod engine;
mod ops;
mod phases;
mod steps;
#[cfg(test)]
mod testing;

mod cli;
mod tui;

/// Runs the `keelwright` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
