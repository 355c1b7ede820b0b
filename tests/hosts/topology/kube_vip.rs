//! A cluster from viya4-iac-k8s's two files, with kube-vip holding the API's address and the Services'.

use serde_json::json;

use super::{assert_second_apply_changes_nothing, only_failure, serve_on_load_balancer};
use crate::support::{Lab, Outcome, VIP, wait_for_end, wait_until};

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

const PLANES: [&str; 3] = ["cp1", "cp2", "cp3"];
const FILES: [&str; 4] = ["-i", "inventory", "-e", "@ansible-vars.yaml"];

#[test]
#[ignore = "needs the lab, upstream's manifests, --slow: run tests/run"]
fn a_crashing_provider_fails_the_run_and_a_sound_one_gives_a_cluster_that_outlives_the_vips_holder() {
    let lab = Lab::up("--control-planes 3 --workers 1 --spare 1");
    lab.remove_variable("keelwright_endpoint_mode");
    lab.remove_variable("loadbalancer_apiserver");
    lab.write("inventory", INVENTORY);
    lab.write("ansible-vars.yaml", VARIABLES);
    lab.add_dns_record("api.lab.test", VIP);
    lab.stages(&[
        ("a crashing provider", a_crashing_provider_fails_the_run),
        ("a sound provider", the_next_run_gives_the_cluster_that_the_files_describe),
        ("a second apply", |lab| assert_second_apply_changes_nothing(lab, &FILES)),
        ("doctor", |lab| lab.assert_doctor_finds_nothing("cp1")),
        ("a worker from the wizard", the_wizard_adds_a_labelled_worker_in_viyas_own_shape),
        ("a bad setting", a_setting_that_stops_kube_vip_is_rolled_back),
        ("a restart on the VIP's holder", the_holder_gives_up_the_vip_while_its_api_server_restarts),
        ("a power cut", the_api_and_a_service_outlive_the_vips_holder),
    ]);
}

fn apply(lab: &Lab, extra: &[&str]) -> Outcome {
    lab.keelwright(&[&["apply", "--yes", "--json"], &FILES[..], extra].concat())
}

fn a_crashing_provider_fails_the_run(lab: &Lab) {
    let faulty = apply(lab, &["-e", "kubernetes_kube_vip_cloud_provider_version=v0.0.9"]).assert_status(1);
    let failed = only_failure(&faulty);
    assert_eq!(failed["phase"], "addons");
    assert!(
        failed["message"].as_str().unwrap().contains(r#"panic: version string "" doesn't match"#),
        "{failed}"
    );
}

fn the_next_run_gives_the_cluster_that_the_files_describe(lab: &Lab) {
    apply(lab, &[]).assert_success();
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
}

fn the_wizard_adds_a_labelled_worker_in_viyas_own_shape(lab: &Lab) {
    let mut wizard = lab.terminal(&FILES);
    wizard.wait_for_text("Nothing to change", 120);
    wizard.press_until("aspare1\rc", "• new", 120);
    wizard.press_until("Lworkload.sas.com/class=compute\rq6", "Ready to run", 120);
    wizard.press_until("r", "Add spare1 to cluster lab-oss?", 120);
    wizard.press("y");
    wait_for_end(&wizard, "Succeeded");
    let class = |node| lab.get(&["node", node])["metadata"]["labels"]["workload.sas.com/class"].clone();
    assert_eq!([class("w1"), class("spare1")], ["cas", "compute"]);
    let variables: serde_json::Value = serde_yaml::from_str(&lab.read("ansible-vars.yaml")).unwrap();
    assert_eq!(variables["node_labels"]["^spare1$"], json!(["workload.sas.com/class=compute"]));
    assert!(lab.read("inventory").contains("w1\nspare1 ip=10.77.0.71\n"));
}

fn a_setting_that_stops_kube_vip_is_rolled_back(lab: &Lab) {
    let manifests = || PLANES.map(|host| lab.on(host, "cat /etc/kubernetes/manifests/kube-vip.yaml"));
    let before = manifests();
    let bad = ["-e", "kube_vip_services_interface=absent0", "--waive", "vip-interface-missing"];
    let failed = only_failure(&apply(lab, &bad).assert_status(1));
    assert!(failed["message"].as_str().unwrap().contains("the old ones are back, and work"), "{failed}");
    assert_eq!(manifests(), before);
    wait_until("the API to answer at the VIP", 120, || lab.api_answers("api.lab.test:6443"));
}

fn the_holder_gives_up_the_vip_while_its_api_server_restarts(lab: &Lab) {
    let holder = lab.holders_of(VIP).remove(0);
    let change = r#"{"kube_kubeadm_apiserver_extra_args": {"event-ttl": "2h"}}"#;
    apply(lab, &["-e", change, "--limit", &lab.address(&holder)]).assert_success();
    lab.on(&holder, "grep -qa -- --event-ttl=2h /proc/$(pidof kube-apiserver)/cmdline");
    lab.on(&holder, "test -s /etc/kubernetes/manifests/kube-vip.yaml");
    assert!(matches!(&lab.holders_of(VIP)[..], [now] if *now != holder));
}

fn the_api_and_a_service_outlive_the_vips_holder(lab: &Lab) {
    let address = serve_on_load_balancer(lab, "w1");
    assert!(("10.77.0.200"..="10.77.0.203").contains(&address.as_str()), "{address}");

    let holders = lab.holders_of(VIP);
    assert_eq!(holders.len(), 1, "{holders:?}");
    lab.stop(&holders[0]);
    wait_until("the API to answer at the VIP again", 120, || lab.api_answers("api.lab.test:6443"));
    wait_until("the Service to answer again", 120, || {
        lab.try_jump(&format!("curl -f -m 1 http://{address}/")).succeeded()
    });
}
