//! CoreDNS, which kubeadm installs: its upstream servers, and its spread over the nodes.

use std::sync::Arc;

use serde_json::json;

use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::{ADDONS, step};
use crate::spec::setting;
use crate::steps::{Plan, Run};

/// What kubeadm's Corefile forwards to.
const NODES_OWN: &str = "/etc/resolv.conf";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let step = Step::new(&run.first, ADDONS, step::DNS).needs(step::INIT);
    let servers = run.spec().network.upstream_dns.join(" ");
    let corefile = run.survey.live().and_then(|live| live.config_maps.get("coredns")?.get("Corefile"));
    // With no servers set, a Corefile that the operator has edited is theirs.
    let due = match corefile {
        _ if servers.is_empty() && !run.spec().is_set(setting::UPSTREAM_DNS_SERVERS) => false,
        Some(corefile) => forwarding_to(corefile, &servers) != *corefile,
        None => !servers.is_empty(),
    };
    if !due {
        return plan.add(step);
    }
    let summary = format!("forward CoreDNS to {}", if servers.is_empty() { NODES_OWN } else { &servers });
    let shared = run.clone();
    let step =
        step.change(summary).run(|progress| async move { forward(&shared, &progress, &servers).await });
    plan.add_for_member(run, step);
}

async fn forward(run: &Run, progress: &Progress, servers: &str) -> Result<Done, Failure> {
    let object = ["-n", "kube-system", "configmap/coredns"];
    let corefile =
        run.kube.kubectl(&[&["get"], &object[..], &["-o=jsonpath={.data.Corefile}"]].concat()).await?;
    let patch = json!({ "data": { "Corefile": forwarding_to(&corefile, servers) } });
    run.kube.patch(&object, &patch).await?;
    if run.in_service() {
        progress.log("CoreDNS rereads its configuration within two minutes, without a restart");
    } else {
        run.kube
            .kubectl(&["delete", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "--wait=false"])
            .await?;
    }
    Ok(Done::Changed("set CoreDNS's upstream servers".to_owned()))
}

/// Changes the `forward` of the root zone only: blocks for other zones are the operator's.
fn forwarding_to(corefile: &str, servers: &str) -> String {
    let servers = if servers.is_empty() { NODES_OWN } else { servers };
    let mut in_root_zone = false;
    let lines = corefile.split_inclusive('\n').map(|line| {
        if !line.starts_with([' ', '\t', '\n']) {
            in_root_zone = line.starts_with('.');
        }
        match line.split_once("forward . ") {
            Some((indent, rest)) if in_root_zone && indent.trim().is_empty() => {
                format!(
                    "{indent}forward . {servers}{}\n",
                    if rest.trim_end().ends_with('{') { " {" } else { "" }
                )
            }
            _ => line.to_owned(),
        }
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_root_zone_is_forwarded_elsewhere() {
        let corefile =
            ".:53 {\n    forward . /etc/resolv.conf {\n    }\n}\ncorp:53 {\n    forward . 192.0.2.9\n}\n";
        assert_eq!(
            super::forwarding_to(corefile, "192.0.2.1 192.0.2.2"),
            corefile.replace("/etc/resolv.conf", "192.0.2.1 192.0.2.2")
        );
    }
}
