//! Live probes of names, addresses, ports and registries. None of them changes a host.

mod ask;
mod jump;
mod listen;
mod manifest;
mod neighbours;
mod tls;

pub use ask::{Answer, Question, ask};
pub use jump::resolve;
pub use listen::{Heard, Listener, Port, Protocol};
pub use manifest::Manifest;
pub use neighbours::{Occupant, occupants};
pub use tls::Certificate;
