//! A cluster from viya4-iac-k8s's two files, with kube-vip holding the API's address and the Services'.

use serde_json::json;

use super::{assert_second_apply_changes_nothing, only_failure, serve_on_load_balancer};
use crate::support::{Lab, VIP, wait_until};

const INVENTORY: &str = "\
[k8s_control_plane]
10.77.0.11
10.77.0.12
10.77.0.13

[k8s_node]
w1

[k8s:children]
k8s_control_plane
k8s_node

[nfs_server]
nfs.lab.test
";

const VARIABLES: &str = r#"
prefix                  : "lab"
kubernetes_cluster_name : "{{ prefix }}-oss"
kubernetes_loadbalancer : "kube_vip"
kubernetes_vip_ip       : "10.77.0.100"
kubernetes_vip_fqdn     : "api.lab.test" # in DNS
kubernetes_loadbalancer_addresses :
  - "range-global: 10.77.0.200-10.77.0.203"
node_labels:
  w1:
    - workload.sas.com/class=cas
node_taints:
  w1:
    - workload.sas.com/class=cas:NoSchedule
"#;

const FILES: [&str; 4] = ["-i", "inventory", "-e", "@ansible-vars.yaml"];

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_crashing_provider_fails_the_run_and_a_sound_one_gives_a_cluster_that_outlives_the_vips_holder() {
    let lab = Lab::up("--control-planes 3 --workers 1");
    lab.remove_variable("keelwright_endpoint_mode");
    lab.remove_variable("loadbalancer_apiserver");
    lab.write("inventory", INVENTORY);
    lab.write("ansible-vars.yaml", VARIABLES);
    lab.add_dns_record("api.lab.test", VIP);
    let apply = |extra: &[&str]| lab.keelwright(&[&["apply", "--yes", "--json"], &FILES[..], extra].concat());

    let faulty = apply(&["-e", "kubernetes_kube_vip_cloud_provider_version=v0.0.9"]).assert_status(1);
    let failed = only_failure(&faulty);
    assert_eq!(failed["phase"], "addons");
    assert!(
        failed["message"].as_str().unwrap().contains(r#"panic: version string "" doesn't match"#),
        "{failed}"
    );

    apply(&[]).assert_success();
    lab.wait_for_ready_nodes(&["cp1", "cp2", "cp3", "w1"]);
    let worker = lab.get(&["node", "w1"]);
    assert_eq!(worker["metadata"]["labels"]["workload.sas.com/class"], "cas");
    assert_eq!(
        worker["spec"]["taints"],
        json!([{"key": "workload.sas.com/class", "value": "cas", "effect": "NoSchedule"}])
    );
    assert!(!lab.on("cp1", "cat /etc/kubernetes/manifests/kube-vip.yaml").contains("super-admin"));
    assert!(!lab.kubectl(&["get", "services", "--all-namespaces"]).contains("LoadBalancer"));
    for name in [VIP, "api.lab.test"] {
        lab.on(
            "cp2",
            &format!(
                "kubectl --kubeconfig /etc/kubernetes/admin.conf -s https://{name}:6443 get --raw /readyz"
            ),
        );
    }
    assert_second_apply_changes_nothing(&lab, &FILES);

    let address = serve_on_load_balancer(&lab, "w1");
    assert!(("10.77.0.200"..="10.77.0.203").contains(&address.as_str()), "{address}");

    let holders = lab.holders_of(VIP);
    assert_eq!(holders.len(), 1, "{holders:?}");
    lab.stop(&holders[0]);
    wait_until("the API to answer at the VIP again", 45, || lab.api_answers("api.lab.test:6443"));
    wait_until("the Service to answer again", 45, || {
        lab.try_jump(&format!("curl -f -m 1 http://{address}/")).succeeded()
    });
}
