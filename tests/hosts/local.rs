//! `ansible_connection: local`: Keelwright runs on the cluster's own control plane.

use crate::support::Lab;

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_control_plane_installs_itself_and_a_worker_without_its_own_sshd() {
    let lab = Lab::up("--control-planes 1 --workers 1");
    lab.set_host_variable("cp1", "ansible_connection", "local");
    lab.set_variable("ansible_ssh_private_key_file", "/home/ops/site/id_ed25519");
    lab.set_variable("ansible_ssh_common_args", "-o UserKnownHostsFile=/home/ops/site/known_hosts");
    lab.jump("tar -chf ../jump/mirror/site.tar * -C \"$(dirname \"$(command -v keelwright)\")\" keelwright");
    lab.on(
        "cp1",
        "install -d -o ops /home/ops/site; curl -fsS http://10.77.0.1:8080/site.tar | tar -x -C /home/ops/site
        chown -R ops /home/ops/site; systemctl disable --now ssh",
    );
    let run =
        |words: &str| lab.run_on("cp1", &["su", "-", "ops", "-c", &format!("cd site; ./keelwright {words}")]);

    run("apply --yes").assert_success().assert_mentions("2 nodes verified");
    lab.assert_pod_reaches_service("w1", "cp1");
    run("apply --yes").assert_success().assert_mentions("nothing needed changing");
    run("reboot --yes").assert_status(1).assert_mentions("reboot-own-host");
    run("reset --yes").assert_success();
    assert_eq!(lab.on("cp1", "find /etc/kubernetes -type f 2>/dev/null || true"), "");
}
