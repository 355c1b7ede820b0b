//! What is so now.

pub mod evidence;

mod adopt;
mod cluster;
mod host;
mod layout;
mod survey;

pub use adopt::Mismatch;
pub use cluster::{Cluster, Live, Record};
pub use host::{Family, HostFacts, KubeFacts, Listener, version_in};
pub use survey::{Standing, Survey};
