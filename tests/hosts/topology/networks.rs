//! The add-ons that have no double. Without their images, a real API server still takes every object,
//! and the run must fail on the pull.

use serde_json::json;

use super::{assert_second_apply_changes_nothing, has_real_images, only_failure, serve_on_load_balancer};
use crate::support::Lab;

pub(super) const METALLB_CONFIGURATION: &str = include_str!(
    "../../../src/render/addons/snapshots/keelwright__render__addons__tests__metallb_pools_and_peers.snap"
);
const KUBE_VIP_WITH_BGP: &str =
    include_str!("../../../src/render/snapshots/keelwright__render__kube_vip__tests__in_bgp_mode.snap");

#[track_caller]
fn assert_fails_on_pull(lab: &Lab, image: &str) {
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
#[ignore = "needs the lab: run tests/run"]
fn calico_is_accepted_and_a_failed_pull_fails_the_run() {
    let lab = Lab::up("--control-planes 1 --workers 0 --network-plugin calico");
    lab.set_variable("quay_image_repo", "quay.io/absent");
    assert_fails_on_pull(&lab, "quay.io/absent/calico/cni:v3.32.1");
    lab.kubectl(&["get", "-n", "kube-system", "daemonset/calico-node", "deployment/calico-kube-controllers"]);
    assert_api_accepts(&lab, KUBE_VIP_WITH_BGP);
}

#[test]
#[ignore = "needs the lab: run tests/run"]
fn flannel_and_metallb_carry_traffic_or_without_their_images_are_accepted() {
    let workers = u8::from(has_real_images());
    let lab = Lab::up(&format!("--control-planes 1 --workers {workers} --network-plugin flannel"));
    let pool = |range| json!({"address_pools": {"lab": {"ip_range": [range]}}, "layer2": ["lab"]});
    lab.set_variable("metallb_enabled", true);
    lab.set_variable("metallb_config", pool("10.77.0.210-10.77.0.213"));
    if !has_real_images() {
        eprintln!("SKIPPED in part: Flannel and MetalLB run only with KEELWRIGHT_LAB_IMAGES");
        assert_fails_on_pull(&lab, "ghcr.io/flannel-io/flannel-cni-plugin");
        return;
    }
    lab.apply();
    lab.assert_pod_reaches_service("cp1", "w1");
    assert_second_apply_changes_nothing(&lab, &[]);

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
