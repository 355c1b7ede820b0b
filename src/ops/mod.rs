//! The operations that the command line and the wizard offer. Each speaks only through events and questions.

mod adopt;
mod apply;
mod backup;
mod bundle;
mod doctor;
mod driver;
mod ending;
pub mod explain;
mod maintenance;
mod network_request;
mod operation;
mod procedure;
mod reboot;
mod remove;
mod renew;
pub mod report;
mod reset;
mod restore;
mod review;
mod session;
mod status;
#[cfg(test)]
mod tests;
mod upgrade;

pub use adopt::{Adopt, discover_hosts};
pub use apply::{Apply, check};
pub use backup::Backup;
pub use bundle::{Order, bundle};
pub use doctor::{certificates, doctor};
pub use driver::{PlannedChange, Preview};
use ending::Ending;
pub use ending::tally;
pub use network_request::network_request;
pub use operation::Operation;
pub use reboot::Reboot;
pub use remove::Remove;
pub use renew::Renew;
pub use reset::Reset;
pub use restore::{Drill, Restore, Source};
pub use review::review;
pub use session::{Connections, Options, Session};
pub use status::{Report, kubeconfig, status};
pub use upgrade::{Upgrade, possible_releases};
