//! A cluster as viya4-iac-k8s builds it: from packages, behind kube-vip, with full host names for its nodes.

use serde_json::json;

use super::Site;
use crate::day_two::{NEW, UPGRADABLE};
use crate::foreign::{
    forget_node_settings, init, move_into_packages, place_kube_vip, prepare, wait_until_settled,
};
use crate::support::{Lab, VIP};

const NODE: &str = "cp1.lab.test";
const INVENTORY: &str =
    "[k8s_control_plane]\n10.77.0.11\n\n[k8s_node]\n\n[k8s:children]\nk8s_control_plane\nk8s_node\n";
const VARIABLES: &str = r#"
kubernetes_cluster_name : "theirs"
kubernetes_version      : "1.33.4"
kubernetes_vip_ip       : "10.77.0.100"
kubernetes_vip_fqdn     : "api.lab.test" # in DNS
"#;

fn cluster() -> Lab {
    let lab = Lab::up(&format!("--control-planes 1 --workers 0 --spare 1 {UPGRADABLE}"));
    lab.add_dns_record("api.lab.test", VIP);
    prepare(&lab, "cp1");
    move_into_packages(&lab, "cp1");
    place_kube_vip(&lab);
    init(
        &lab,
        NODE,
        json!({"controlPlaneEndpoint": "api.lab.test:6443", "apiServer": {"certSANs": [VIP, "localhost"]}}),
    );
    wait_until_settled(&lab, &[NODE], &[]);
    forget_node_settings(&lab);
    lab.write("inventory", INVENTORY);
    lab.write("ansible-vars.yaml", VARIABLES);
    lab
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn it_is_adopted_from_its_packages_and_then_grown_upgraded_and_rid_of_its_first_control_plane() {
    let lab = cluster();
    let site = Site { lab: &lab, files: &["-i", "inventory", "-e", "@ansible-vars.yaml"] };
    let replace = |file: &str, old: &str, new: &str| lab.write(file, &lab.read(file).replace(old, new));
    lab.stage("an adoption", |lab| {
        site.adopt_under_a_workload(NODE, || {
            site.run(&["adopt", "--yes"]).assert_success().assert_mentions("never run viya4-iac-k8s");
        });
        assert_eq!(lab.on("cp1", "readlink /proc/$(pidof kubelet)/exe"), "/usr/local/bin/kubelet");
        assert!(lab.read("ansible-vars.yaml").contains("\"api.lab.test\" # in DNS"));
    });
    lab.stage("a second control plane", |lab| {
        replace("inventory", "[k8s_control_plane]\n", "[k8s_control_plane]\nspare1\n");
        replace("inventory", "[k8s_node]\n", "[k8s_node]\nspare1\n");
        site.join_the_second_control_plane();
        lab.on("spare1", "grep -q theirs /etc/kubernetes/manifests/kube-vip.yaml");
        assert_eq!(lab.holders_of(VIP).len(), 1);
    });
    lab.stage("an upgrade", |_| {
        replace("ansible-vars.yaml", "1.33.4", &NEW[1..]);
        site.upgrade();
    });
    lab.stage("the first control plane's removal", |_| {
        site.remove_the_first_control_plane("10.77.0.11", &["spare1"])
    });
}
