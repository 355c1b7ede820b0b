//! Takes Kubernetes off a host, and with it only what we put there.

use std::sync::Arc;

use super::run::Target;
use super::{Run, cleanup};
use crate::engine::{Change, Done, Impact, Step};
use crate::spec::PodNetwork;
use crate::ssh::script;

pub const STEP: &str = "wipe";

/// The caller has matched the host's CA to the cluster that the operator confirmed.
pub fn step(run: &Arc<Run>, target: &Target, phase: &str) -> Step {
    let step = Step::new(target.name, phase, STEP);
    let facts = target.facts;
    if facts.owned.is_empty() && !facts.kube.touched() {
        return step;
    }
    let spec = run.spec();
    // An etcd on a host with no such role is somebody else's.
    let etcd_data = facts.kube.etcd_data.clone().filter(|_| target.host.roles.etcd).unwrap_or_default();
    let network = match spec.pod_network {
        PodNetwork::Calico(_) | PodNetwork::Flannel { .. } => "ours",
        PodNetwork::Own | PodNetwork::Later(_) => "theirs",
    };
    let moving = |address| {
        let in_pool =
            spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges).any(|range| range.contains(address));
        (in_pool || Some(address) == spec.endpoint.vip()) && address.to_string() != target.host.access.address
    };
    let addresses: Vec<String> = facts
        .addresses
        .iter()
        .map(|(_, net)| net.addr())
        .filter(|ip| moving(*ip))
        .map(|ip| ip.to_string())
        .collect();
    let script = script!("wipe.sh")
        .using(cleanup::SHELL)
        .using(super::prepare::firewall::SHELL)
        .args([&etcd_data, network])
        .args(addresses);
    let run = run.clone();
    step.changes([Change::new("remove Kubernetes and Keelwright's files").impact(Impact::Cleanup)]).run(
        |progress| async move {
            let target = run.target(&progress.id.host)?;
            // Detached, and under kubeadm's name, so that it never overlaps an init or a join.
            let output = target
                .link
                .job(super::kubeadm::JOB, &script.words(), 600, &|line| progress.log(line))
                .await?;
            super::run::succeeded(output)?;
            target.ask(crate::ssh::Script::new("forget", "rm -rf --one-file-system \"$state_dir\"")).await?;
            Ok(Done::Changed("wiped".to_owned()))
        },
    )
}
