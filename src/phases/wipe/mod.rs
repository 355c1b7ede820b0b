//! Takes Kubernetes off a host, and with it only what we put there.

use std::sync::Arc;

use ipnet::IpNet;

use crate::addons;
use crate::engine::{Change, Done, Failure, Impact, Step};
use crate::finding::Finding;
use crate::spec::Spec;
use crate::ssh::{JobKind, Script, script};
use crate::steps::{Run, TEARDOWN_SHELL, Target};

pub const STEP: &str = "wipe";
/// The directory may be a file system of its own.
const FORGET: &str = r#"empty "$state_dir"; rmdir "$state_dir" 2>/dev/null || true"#;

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
    let pod_cidr = addons::pod_network(spec).map(|_| spec.network.pods.to_string()).unwrap_or_default();
    let script = script!("wipe.sh")
        .using(TEARDOWN_SHELL)
        .using(include_str!("network.sh"))
        .using(super::prepare::firewall::SHELL)
        .args([etcd_data, pod_cidr])
        .args(leftovers(spec));
    let run = run.clone();
    step.changes([Change::new("remove Kubernetes and Keelwright's files").impact(Impact::Cleanup)]).run(
        |progress| async move {
            let target = run.target(&progress.id.host)?;
            let said = target.job(&progress, JobKind::Wipe, &script.words()).await?;
            let left: Vec<&str> = said.lines().filter_map(|line| line.strip_prefix("left ")).collect();
            if !left.is_empty() {
                let message = format!("Keelwright did not put these here, so they stay: {}", left.join(", "));
                let fix = "delete what you do not need: another tool's files may hold a join token or keys";
                progress.finding(Finding::warning("wipe-left-behind", message).fix(fix).host(target.name));
            }
            drop_floating_addresses(run.spec(), &target).await?;
            target.ask(Script::new("forget", FORGET).using(TEARDOWN_SHELL)).await?;
            Ok(Done::Changed("wiped".to_owned()))
        },
    )
}

/// As `network.sh` takes them.
fn leftovers(spec: &Spec) -> Vec<String> {
    let mut words = Vec::new();
    for (_, on_hosts) in addons::on_hosts(spec) {
        let left = on_hosts.leftovers;
        let kinds = [
            ("device", left.devices),
            ("file", left.files),
            ("directory", left.directories),
            ("rule", left.rules),
        ];
        words.extend(kinds.iter().flat_map(|(kind, all)| all.iter().map(move |it| format!("{kind}:{it}"))));
        words.extend(on_hosts.cni_config.map(|name| format!("file:/etc/cni/net.d/{name}")));
        words.extend(left.kept.map(|(path, why)| format!("kept:{path} ({why})")));
    }
    words
}

/// Looks afresh: as their holders are wiped, the VIP and Services' addresses move to the hosts that are left.
async fn drop_floating_addresses(spec: &Spec, target: &Target<'_>) -> Result<(), Failure> {
    let ranges: Vec<_> = spec.service_lb.pools().iter().flat_map(|pool| &pool.ranges).collect();
    if spec.endpoint.vip().is_none() && ranges.is_empty() {
        return Ok(());
    }
    for line in target.ask(Script::command(["ip", "-o", "-4", "addr", "show"])).await?.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [_, device, _, shown, ..] = words[..] else { continue };
        let Ok(address) = shown.parse::<IpNet>().map(|net| net.addr()) else { continue };
        let floats =
            Some(address) == spec.endpoint.vip() || ranges.iter().any(|range| range.contains(address));
        if floats && address != target.node.ip && address.to_string() != target.host.access.address {
            target.ask(Script::command(["ip", "addr", "delete", shown, "dev", device])).await?;
        }
    }
    Ok(())
}
