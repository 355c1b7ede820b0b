//! A plain kubeadm cluster that has neither an inventory nor an endpoint.

use rustix::process::Signal;
use serde_json::json;

use super::Site;
use crate::foreign::{init, prepare, wait_until_settled};
use crate::support::Lab;

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn one_address_is_enough_to_write_the_inventory_and_to_finish_a_killed_adoption() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    ["cp1", "w1"].iter().for_each(|host| prepare(&lab, host));
    init(&lab, "cp1", json!({}));
    let join =
        lab.on("cp1", "kubeadm token create --print-join-command --kubeconfig /etc/kubernetes/admin.conf");
    lab.on("w1", &format!("{join} --ignore-preflight-errors=all"));
    wait_until_settled(&lab, &["cp1", "w1"], &[]);
    lab.jump("rm -r hosts.yaml group_vars");

    let known_hosts = json!({"ansible_ssh_common_args": format!("-o UserKnownHostsFile={}", lab.path("known_hosts").display())});
    let login =
        ["-i", "10.77.0.11,", "-u", "ops", "--private-key", "id_ed25519", "-e", &known_hosts.to_string()];
    let seed = Site { lab: &lab, files: &login };
    seed.run_without_a_change(&["cp1", "w1"], &["adopt", "--dry-run"]).assert_success();
    Site { lab: &lab, files: &[] }.adopt_under_a_workload("w1", || {
        seed.interrupt_adoption(Signal::KILL, "w1", "reconfigure", "applying the new settings");
        seed.run(&["adopt", "--yes"]).assert_success();
    });
    assert!(lab.read("hosts.yaml").contains(&lab.address("w1")));
}
