//! What is so now.

pub mod evidence;
pub mod health;
pub mod probe;
pub mod workloads;

mod boot;
mod cluster;
mod endpoint_name;
mod host;
mod inherit;
mod install_only;
mod kernel;
mod layout;
mod leaver;
mod login;
mod peer;
mod reboot;
mod record;
mod releases;
mod resolver;
mod snapshot;
mod static_pod;
mod storage;
mod survey;
mod survivors;

pub use boot::Boot;
pub use cluster::{Cluster, Live};
pub use host::{Family, HostFacts, KubeFacts, Listener, version_in};
pub use install_only::Mismatch;
pub use leaver::{Leaver, Presence};
pub use login::Login;
pub use peer::{Peer, Peers};
pub use reboot::RebootFacts;
pub use record::Record;
pub use releases::{image_version, split_image};
pub use resolver::is_local_server;
pub use snapshot::LastSnapshot;
pub use static_pod::StaticPod;
pub use storage::{Directory, Mount, Space, Storage};
pub use survey::{Standing, Survey};
pub use survivors::Survivors;
