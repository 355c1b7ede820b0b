//! Topologies: kube-vip, service load balancers, pod networks, external etcd and an external balancer.

mod external;
mod kube_vip;
mod moves;
mod networks;

use serde_json::Value;

use crate::support::{Lab, Outcome, wait_for};

/// The one step that failed in an `apply --json`.
#[track_caller]
fn only_failure(run: &Outcome) -> Value {
    let mut failed: Vec<Value> =
        run.events().into_iter().filter(|event| event["status"] == "failed").collect();
    failed.retain(|event| event["kind"] == "step");
    assert_eq!(failed.len(), 1, "{run}");
    failed.remove(0)
}

#[track_caller]
fn assert_second_apply_changes_nothing(lab: &Lab, extra: &[&str]) {
    let processes = || lab.hosts().iter().map(|host| lab.cluster_processes(host)).collect::<Vec<_>>();
    let workloads = || {
        let columns = "custom-columns=NAME:.metadata.name,GENERATION:.metadata.generation";
        lab.kubectl(&["get", "daemonsets,deployments", "--all-namespaces", "-o", columns])
    };
    lab.wait_for_system_pods();
    let before = (processes(), workloads());
    let run = lab.keelwright(&[&["apply", "--yes", "--json"], extra].concat()).assert_success();
    assert!(run.events().iter().all(|event| event["status"] != "changed"), "{run}");
    assert_eq!((processes(), workloads()), before);
}

/// Gives the address of a new LoadBalancer Service, once its pod answers the jump host there.
#[track_caller]
fn serve_on_load_balancer(lab: &Lab, node: &str) -> String {
    let name = lab.start_web_service(node, "LoadBalancer");
    let address = wait_for("the Service's address", 60, || {
        let status = lab.get(&["service", &name])["status"].clone();
        status["loadBalancer"]["ingress"][0]["ip"].as_str().map(str::to_owned).ok_or(status.to_string())
    });
    let ask = format!("curl -fsS --max-time 2 http://{address}/");
    assert_eq!(wait_for("the Service to answer", 60, || lab.try_jump(&ask).result()), name);
    address
}

/// Cuts cp1's power. A pod then starts only if w1's kubelet reaches the other API server.
pub fn assert_worker_outlives_cp1(lab: &Lab) {
    lab.stop("cp1");
    wait_for("the other API server to be found", 120, || {
        lab.try_kubectl(&["get", "nodes", "--request-timeout=3s"]).result()
    });
    lab.start_pod("w1", "exec sleep 600");
}
