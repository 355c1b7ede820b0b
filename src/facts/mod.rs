//! What is so now.

pub mod evidence;
pub mod probe;

mod adopt;
mod cluster;
mod endpoint_name;
mod host;
mod inherit;
mod layout;
mod leaver;
mod peer;
mod survey;

pub use adopt::Mismatch;
pub use cluster::{Cluster, Live, Record};
pub use host::{Family, HostFacts, KubeFacts, Listener, version_in};
pub use leaver::{Leaver, Presence};
pub use peer::{Peer, Peers};
pub use survey::{Standing, Survey};
