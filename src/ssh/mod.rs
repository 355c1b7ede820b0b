//! Connections, sudo, uploads and long commands, with a deadline on everything.

mod askpass;
mod error;
mod exec;
mod handshakes;
mod input;
mod job;
mod link;
mod master;
mod pool;
mod script;

pub use askpass::answer_ssh_if_asked;
pub use error::{Error, Fault};
pub use exec::Output;
pub use input::Input;
pub use link::Link;
pub use pool::Pool;
pub use script::Script;
pub(crate) use script::script;
