//! Whether the ports that a new host needs are free.

use super::needs::{self, Need};
use super::{Scope, Seen};
use crate::facts::Listener;
use crate::finding::Finding;
use crate::spec::EtcdMode;

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    if !seen.is_new {
        return Vec::new();
    }
    let taken = |need: Need| {
        let holder = holders(seen, need).find(|holder| !is_ours(scope, seen, need, holder))?;
        let who = if holder.process.is_empty() { "the kernel" } else { &holder.process };
        let finding = Finding::error(
            "port-in-use",
            format!("{who} listens on {}, which {} needs", need.port, need.purpose),
        );
        Some(finding.fix(match who {
            "haproxy" | "nginx" => {
                "a load balancer on a control plane needs another port than the API server's"
            }
            _ => "stop and disable it, or move it to another port",
        }))
    };
    needs::of(scope.spec, seen.host.roles).into_iter().filter_map(taken).collect()
}

/// The listeners of another `check` that is running at this moment are left out.
pub(super) fn holders<'a>(seen: Seen<'a>, need: Need) -> impl Iterator<Item = &'a Listener> {
    let protocol = need.port.0.name();
    seen.facts.listening.iter().filter(move |listener| {
        listener.protocol == protocol
            && listener.port == need.port.1
            && !listener.process.starts_with("systemd-socket")
    })
}

/// An earlier attempt leaves the very programs that the port is meant for.
fn is_ours(scope: &Scope, seen: Seen, need: Need, holder: &Listener) -> bool {
    let we_wrote = |word: &str| seen.facts.owned.iter().any(|path| path.contains(word));
    holder.process == need.process
        && match need.process {
            "haproxy" => we_wrote("haproxy") || seen.facts.kube.touched(),
            "etcd" if scope.spec.etcd.mode == EtcdMode::Service => {
                we_wrote("etcd") || !scope.is_first_install()
            }
            _ => seen.facts.kube.touched() || we_wrote("kubelet"),
        }
}
