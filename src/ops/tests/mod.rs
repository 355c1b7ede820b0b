//! Whole operations, as far as their plans, on the made-up cluster.

mod drift;
mod endpoint_move;
mod maintenance;
mod plans;
mod restore;
mod rules;
mod settings;
mod speed;
mod upgrade;

use super::{Apply, Operation, Reboot, Remove, Renew, Reset, Upgrade};
use crate::engine::Impact;
use crate::steps::Plan;

const APPLY: Operation = Operation::Apply(Apply { host: None, from: None });
const RENEW: Operation = Operation::Renew(Renew);
const RESET: Operation = Operation::Reset(Reset { limit: None });

const HAPROXY: &str = "keelwright_endpoint_mode: haproxy\nloadbalancer_apiserver: {address: 192.0.2.100}\n";
const KUBE_VIP: &str = "keelwright_endpoint_mode: kube-vip\nkube_vip_address: 192.0.2.100\n";
const EXTERNAL: &str = "loadbalancer_apiserver: {address: 192.0.2.100, port: 6443}\n";
const EXTERNAL_ETCD: &str = "etcd_deployment_type: host\nloadbalancer_apiserver: {address: 192.0.2.100}\n";

fn upgrade() -> Operation {
    Operation::Upgrade(Upgrade::default())
}

fn reboot() -> Operation {
    Operation::Reboot(Reboot::default())
}

/// The steps that change something, as `host step`, in the order in which they were planned.
fn turns(plan: &Plan) -> Vec<String> {
    let mut steps: Vec<String> =
        plan.graph.changes().map(|(id, _)| format!("{} {}", id.host, id.step)).collect();
    steps.dedup();
    steps.retain(|step| !step.ends_with(" supplies"));
    steps
}

fn remove(host: &str) -> Operation {
    Operation::Remove(Remove::new(vec![host.to_owned()]))
}

/// Each as `id hosts`.
fn errors(plan: &Plan) -> Vec<String> {
    let errors = plan.findings.iter().filter(|finding| finding.is_error());
    errors.map(|finding| format!("{} {}", finding.id, finding.hosts.join(","))).collect()
}

/// Each restart and cleanup as `host: summary`.
fn disturbances(plan: &Plan) -> Vec<String> {
    let weighty = plan.graph.changes().filter(|(_, change)| change.impact != Impact::Safe);
    weighty.map(|(id, change)| format!("{}: {}", id.host, change.summary)).collect()
}
