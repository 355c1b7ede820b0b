//! The add-ons that have no double. Only the `--slow` scenarios, with real images, show any traffic.
//! The others show that a real API server takes every object, and that a missing image fails the run.

use serde_json::json;

use super::{assert_second_apply_changes_nothing, only_failure, serve_on_load_balancer};
use crate::support::{Lab, wait_until};

pub(super) const METALLB_CONFIGURATION: &str =
    include_str!("../../../src/addons/snapshots/keelwright__addons__tests__metallb_pools_and_peers.snap");
const KUBE_VIP_WITH_BGP: &str =
    include_str!("../../../src/render/snapshots/keelwright__render__kube_vip__tests__in_bgp_mode.snap");

#[track_caller]
fn assert_fails_on_pull(lab: &Lab, image: &str) {
    // Images that take a login are left to kubelet, so the run gets as far as the manifest.
    let login = json!({"registry": "10.77.0.1:5000", "username": "ops", "password": "not-asked-for"});
    lab.set_variable("containerd_registry_auth", json!([login]));
    // Preflight would otherwise find the image missing before anything is installed.
    let run = lab.keelwright(&["apply", "--yes", "--json", "--waive", "image-unavailable"]);
    let failed = only_failure(&run.assert_status(1));
    assert_eq!((&failed["phase"], &failed["failure"]["id"]), (&json!("addons"), &json!("pod-image-pull")));
    assert!(failed["message"].as_str().unwrap().contains(image), "{failed}");
}

#[track_caller]
pub(super) fn assert_api_accepts(lab: &Lab, snapshot: &str) {
    let objects = snapshot.splitn(3, "---\n").last().unwrap();
    let create =
        "kubectl --kubeconfig /etc/kubernetes/admin.conf create --dry-run=server --validate=strict -f -";
    lab.on("cp1", &format!("{create} <<'END'\n{objects}\nEND"));
}

#[test]
#[ignore = "needs the lab, upstream's manifests, --slow: run tests/run"]
fn a_missing_calico_image_fails_the_run_and_its_objects_are_valid() {
    let lab = Lab::up("--control-planes 1 --workers 0 --network-plugin calico");
    lab.set_variable("quay_image_repo", "quay.io/absent");
    let run = lab.keelwright(&["apply", "--yes", "--json", "--waive", "image-unavailable"]).assert_status(1);
    let failed = only_failure(&run);
    assert_eq!((&failed["step"], &failed["failure"]["id"]), (&json!("images"), &json!("image-unavailable")));
    assert!(
        failed["message"].as_str().unwrap().contains("absent/calico/")
            && !run.text().contains("trying again"),
        "{run}"
    );

    assert_fails_on_pull(&lab, "quay.io/absent/calico/cni:v3.32.1");
    lab.kubectl(&["get", "-n", "kube-system", "daemonset/calico-node", "deployment/calico-kube-controllers"]);
    assert_api_accepts(&lab, KUBE_VIP_WITH_BGP);
    lab.stage("reset", a_reset_takes_calicos_routes_but_not_the_operators_and_crosses_no_mount_point);
}

fn a_reset_takes_calicos_routes_but_not_the_operators_and_crosses_no_mount_point(lab: &Lab) {
    lab.on(
        "cp1",
        "for net in 10.244.70.0/26 198.51.100.0/24; do ip route add blackhole $net proto bird; done
         mount --mkdir -t tmpfs volume /var/lib/kubelet/data; echo precious >/var/lib/kubelet/data/file",
    );
    lab.keelwright(&["reset", "--yes"]).assert_status(1).assert_mentions("/var/lib/kubelet/data is mounted");
    lab.on("cp1", "grep precious /var/lib/kubelet/data/file; umount /var/lib/kubelet/data");
    lab.keelwright(&["reset", "--yes"]).assert_success();
    assert_eq!(lab.on("cp1", "ip route show proto bird"), "blackhole 198.51.100.0/24");
}

#[test]
#[ignore = "needs the lab, upstream's manifests, --slow: run tests/run"]
fn a_missing_flannel_image_fails_the_run_and_its_objects_are_valid() {
    let lab = Lab::up("--control-planes 1 --workers 0 --network-plugin flannel");
    lab.set_variable("github_image_repo", "ghcr.io/absent");
    assert_fails_on_pull(&lab, "ghcr.io/absent/flannel-io/flannel-cni-plugin");
    lab.kubectl(&["get", "-n", "kube-flannel", "daemonset/kube-flannel-ds"]);
}

#[test]
#[ignore = "needs the lab, upstream's manifests, Calico's images, --slow: run tests/run"]
fn calico_carries_traffic_and_enforces_a_policy() {
    let lab = Lab::up("--control-planes 1 --workers 1 --network-plugin calico");
    lab.apply();
    assert_second_apply_changes_nothing(&lab, &[]);
    lab.assert_doctor_finds_nothing("cp1");
    let (service, client) =
        (lab.start_web_service("w1", "ClusterIP"), lab.start_pod("cp1", "exec sleep 600"));
    let answers =
        || lab.try_kubectl(&["exec", &client, "--", "wget", "-T", "2", "-qO-", &service]).succeeded();
    wait_until("the Service to answer", 60, answers);
    let deny_all = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "deny-all"},
        "spec": {"podSelector": {}, "policyTypes": ["Ingress"]},
    });
    lab.create(&deny_all);
    wait_until("the policy to block", 60, || !answers());
    lab.kubectl(&["delete", "networkpolicy", "deny-all"]);
    wait_until("the Service to answer again", 60, answers);
    lab.stage("reset", a_reset_leaves_nothing_of_calico);
}

fn a_reset_leaves_nothing_of_calico(lab: &Lab) {
    // Only cp1 has the tools; on w1 the wipe has to use Calico's own.
    lab.install_packages("cp1", "ipset nftables");
    lab.on("cp1", "ipset list -name | grep ^cali; ipset create site hash:ip");
    lab.keelwright(&["reset", "--yes"]).assert_success();
    lab.install_packages("w1", "ipset nftables");
    let traces = "{ ipset list -name; nft list ruleset; ip link; ip route; cat /proc/mounts; ps -e -o comm=
                    find /etc/cni /opt/cni /var/lib/calico /run/calico -type f; } 2>/dev/null |
                  grep -E 'cali|KUBE-|shim|10\\.244\\.' || true";
    assert_eq!(["cp1", "w1"].map(|host| lab.on(host, traces)), ["", ""]);
    assert_eq!(lab.on("cp1", "ipset list -name"), "site");
}

#[test]
#[ignore = "needs the lab, upstream's manifests, Flannel's images, MetalLB's images, --slow: run tests/run"]
fn flannel_and_metallb_carry_traffic() {
    let lab = Lab::up("--control-planes 1 --workers 1 --network-plugin flannel");
    let pool = |range| json!({"address_pools": {"lab": {"ip_range": [range]}}, "layer2": ["lab"]});
    lab.set_variable("metallb_enabled", true);
    lab.set_variable("metallb_config", pool("10.77.0.210-10.77.0.213"));
    lab.apply();
    lab.assert_pod_reaches_service("cp1", "w1");
    assert_second_apply_changes_nothing(&lab, &[]);
    lab.assert_doctor_finds_nothing("cp1");

    let mut renamed = pool("10.77.0.220/30");
    renamed["address_pools"]["later"] =
        renamed["address_pools"].as_object_mut().unwrap().remove("lab").unwrap();
    renamed["layer2"] = json!(["later"]);
    lab.set_variable("metallb_config", renamed);
    lab.apply();
    assert_eq!(
        lab.kubectl(&["get", "-A", "ipaddresspools", "-o", "jsonpath={.items[*].metadata.name}"]),
        "later"
    );
    assert!(serve_on_load_balancer(&lab, "w1").starts_with("10.77.0.22"));
    assert_api_accepts(&lab, METALLB_CONFIGURATION);
}
