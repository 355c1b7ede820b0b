//! One host through its life: an awkward start, a setting that breaks it, one that works, and a reset.

use serde_json::json;

use crate::support::Lab;

const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn a_setting_that_breaks_a_host_is_taken_back_and_reset_restores_the_rest() {
    let lab = Lab::up("--control-planes 1 --workers 0");
    lab.on("cp1", "echo '/swapfile none swap sw 0 0' >>/etc/fstab && swapon /swapfile");
    lab.on("cp1", "mkdir -p /etc/selinux /etc/kubernetes/pki && echo SELINUX=enforcing >/etc/selinux/config");
    lab.on("cp1", "echo mine >/etc/kubernetes/pki/oidc.crt");
    lab.apply();
    assert_eq!(lab.on("cp1", "wc -l </proc/swaps").trim(), "1");
    assert_eq!(lab.on("cp1", "cat /etc/selinux/config").trim(), "SELINUX=permissive");
    assert!(!lab.try_on("cp1", "grep '^/swapfile' /etc/fstab").succeeded());

    lab.set_variable("kube_pods_subnet", "10.200.0.0/16");
    lab.keelwright(&["apply", "--yes"]).assert_status(1).assert_mentions("error[setting-install-only]");
    lab.set_variable("kube_pods_subnet", "10.244.0.0/16");

    let before = lab.on("cp1", &format!("cat {API_SERVER}"));
    lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({ "no-such-flag": "1" }));
    lab.keelwright(&["plan"]).assert_success().assert_mentions("! restart the control plane's pods");
    lab.keelwright(&["apply"]).assert_status(2);
    lab.keelwright(&["apply", "--yes"])
        .assert_status(1)
        .assert_mentions("--no-such-flag")
        .assert_mentions("the old ones are back");
    assert_eq!(lab.on("cp1", &format!("cat {API_SERVER}")), before);
    assert!(lab.api_answers("10.77.0.11:6443"));

    lab.set_variable("kube_kubeadm_apiserver_extra_args", json!({ "event-ttl": "2h" }));
    lab.apply();
    lab.on("cp1", "grep -qa -- --event-ttl=2h /proc/$(pidof kube-apiserver)/cmdline");
    lab.keelwright(&["plan"]).assert_success().assert_mentions("nothing to change");

    lab.keelwright(&["reset", "--yes"]).assert_success();
    assert_eq!(lab.on("cp1", "find /etc/kubernetes -type f").trim(), "/etc/kubernetes/pki/oidc.crt");
    assert_eq!(lab.on("cp1", "cat /etc/selinux/config").trim(), "SELINUX=enforcing");
    lab.on("cp1", "grep '^/swapfile' /etc/fstab");
}
