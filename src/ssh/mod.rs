//! Connections, sudo, uploads and long commands, with a deadline on everything.

mod askpass;
mod connection;
mod download;
mod error;
mod exec;
mod fence;
mod handshakes;
mod input;
mod job;
mod link;
mod local;
mod master;
mod pool;
mod reconnect;
mod route;
mod script;
mod upload;

pub use askpass::answer_ssh_if_asked;
pub use error::{Error, Fault};
pub use exec::Output;
pub use fence::Fence;
pub use input::{Input, Streamed};
pub use job::JobKind;
pub use link::Link;
pub use pool::Pool;
pub use script::Script;
pub(crate) use script::script;
pub use upload::UploadEvent;
