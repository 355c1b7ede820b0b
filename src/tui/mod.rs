//! The wizard. `state` holds what it knows, `update` changes that, `view` draws it, and `shell` does all I/O.

mod keys;
mod shell;
mod state;
#[cfg(test)]
mod tests;
mod theme;
mod update;
mod view;

pub use shell::run;
