//! From the inventory to the typed cluster.

mod addons;
mod control_plane;
mod endpoint;
mod flags;
mod hosts;
mod items;
mod labels;
mod lookup;
mod network;
mod pools;
mod reader;
mod releases;
mod security;
mod sources;
mod supply;
mod system;
#[cfg(test)]
mod tests;

pub use flags::merge;
pub use hosts::Overrides;
pub(super) use lookup::split;
use reader::Reader;

use super::groups::{Membership, Role};
use super::{Component, EtcdMode, FirewallPolicy, KubeProxy, Spec, Timeouts};
use crate::finding::{self, Finding};
use crate::inventory::Inventory;
use crate::spec::setting;

/// Always gives a spec, with the default in place of each value that it refuses, so that the wizard can
/// draw while there are errors. Nothing may be run from a spec that came with an error.
pub fn read(inventory: &Inventory, overrides: &Overrides) -> (Spec, Vec<Finding>) {
    let members = Membership::of(inventory);
    let r = &mut Reader::new(inventory, &members);
    let version = r.kubernetes();
    let ignored = r.ignore_waived(&overrides.waived);
    let name = r.text(setting::CLUSTER_NAME);
    let etcd = control_plane::etcd(r, &members, &version);
    let mut control_plane = control_plane::read(r);
    let service_lb = pools::read(r);
    let control_planes = members.with(Role::ControlPlane).count();
    let (pod_network, helm) = (network::pod_network(r, &version), releases::helm(r));
    // With stacked etcd, only a drill may download it.
    let mut unneeded = Vec::from_iter((etcd.mode == EtcdMode::Stacked).then_some(Component::Etcd));
    let uses_helm = helm.is_installed || !helm.releases.is_empty() || pod_network.cilium().is_some();
    unneeded.extend((!uses_helm).then_some(Component::Helm));
    let mut spec = Spec {
        hosts: hosts::read(r, &members, etcd.mode, overrides),
        network: network::read(r, &name),
        endpoint: endpoint::read(r, control_planes, &mut control_plane, &service_lb),
        addons: addons::read(r, &version),
        unmanaged: addons::unmanaged(r),
        manifests: releases::manifests(r),
        security: security::read(r),
        time_service: system::time_service(r),
        sysctl_names: Default::default(),
        kube_proxy: KubeProxy::default(),
        runtime: supply::runtime(r),
        supply: supply::read(r, &unneeded),
        firewall: match r.text(setting::KEELWRIGHT_FIREWALL).as_str() {
            "configure" => FirewallPolicy::Configure,
            "disable" => FirewallPolicy::Disable,
            _ => FirewallPolicy::Leave,
        },
        timeouts: timeouts(r),
        ignore_preflight_errors: r.list(setting::KUBEADM_IGNORE_PREFLIGHT_ERRORS),
        // An inventory cannot consent to running its own commands.
        waived: r
            .list(setting::KEELWRIGHT_WAIVE)
            .into_iter()
            .filter(|id| id != "ssh-option-runs-command")
            .collect(),
        viya: r.viya,
        set: Default::default(),
        refused: Default::default(),
        ignored,
        name,
        version,
        etcd,
        control_plane,
        service_lb,
        pod_network,
        helm,
    };
    spec.kube_proxy = control_plane::kube_proxy(r, &spec.pod_network, spec.announces_with_arp());
    spec.sysctl_names = spec.nodes().flat_map(|host| &host.sysctls).map(|(name, _)| name.clone()).collect();
    spec.set = r.set();
    spec.refused = std::mem::take(&mut r.refused);
    (spec, finding::group(std::mem::take(&mut r.findings)))
}

fn timeouts(r: &mut Reader) -> Timeouts {
    Timeouts { scale: r.value(setting::KEELWRIGHT_TIMEOUT_SCALE) }
}
