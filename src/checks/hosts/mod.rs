//! Checks on the hosts. Some need only facts; the others say what to probe and judge what came back.

pub mod certificates;
pub mod endpoint;
pub mod issuers;
pub mod name_servers;
pub mod needs;
pub mod occupied;
pub mod package_sources;
pub mod paths;
pub mod registries;
pub mod values;

mod addresses;
mod firewall;
mod hardening;
mod identity;
mod kernel;
mod login;
mod machine;
mod ports;
mod reboot;
mod scope;
pub mod sites;
mod software;
mod space;
mod storage;
#[cfg(test)]
mod tests;
mod vip;

pub use firewall::firewall_of;
pub use kernel::cgroup_v1;
pub use login::is_sudo_too_slow;
pub use scope::{Scope, Seen};
pub use vip::{VIP_SETTINGS, placement as vip_placement};

use crate::finding::{self, Finding};

/// The fix of a note on what `prepare` will change.
const APPLY_FIXES: &str = "nothing to do: apply fixes this";

/// Everything that the facts alone show.
pub fn check(scope: &Scope) -> Vec<Finding> {
    let each_host = [
        login::check,
        machine::check,
        storage::check,
        space::check,
        kernel::check,
        addresses::check,
        ports::check,
        software::check,
        vip::check,
        reboot::check,
        certificates::check,
        hardening::check,
    ];
    let mut findings: Vec<Finding> = Vec::new();
    for seen in scope.hosts() {
        let found = each_host.iter().flat_map(|check| check(scope, seen));
        findings.extend(found.map(|finding| finding.host(&seen.host.name)));
    }
    findings.extend(identity::check(scope));
    findings.extend(vip::check_pools(scope));
    scope.weigh(finding::group(findings))
}
