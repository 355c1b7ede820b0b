//! The cluster's end.

use super::{NODES, endpoint};
use crate::support::{Lab, VIP};

const OPERATORS_FILES: &str =
    "/etc/cni/net.d/10-lab.conflist /usr/local/bin/backup /etc/sysctl.d/50-site.conf";
const KEYS: [&str; 4] = ["pki/ca.key", "pki/sa.key", "pki/etcd/ca.key", "encryption/config.yaml"];

pub fn a_reset_keeps_the_data_with_its_keys_and_removes_only_what_is_ours(lab: &Lab) {
    let identity = || lab.get(&["namespace", "kube-system"])["metadata"]["uid"].clone();
    let old_cluster = identity();
    let keys = lab.on("cp1", &format!("cd /etc/kubernetes; sha256sum {}", KEYS.join(" ")));
    for node in NODES {
        lab.on(node, &format!("touch {OPERATORS_FILES}"));
        lab.on(node, "iptables -A INPUT -p tcp --dport 22 -m comment --comment site -j ACCEPT");
    }
    lab.on("w1", "echo mine >/etc/kubernetes/notes");

    lab.keelwright(&["reset"]).assert_status(2);
    assert!(lab.api_answers(&endpoint()), "a reset that nobody confirmed did harm");
    let mut reset = lab.terminal(&["reset"]);
    reset.wait_for_text("to go on", 60);
    // The VIP moves after the hosts have been looked at.
    lab.on("w1", &format!("ip address add {VIP}/32 dev lo"));
    reset.press("cluster.local\r");
    assert_eq!(reset.wait_for_exit(300), 0);

    let kept = "cd /var/backups/keelwright/etcd-*Z; test -s member/snap/db; cd etc/kubernetes";
    assert_eq!(lab.on("cp1", &format!("{kept}; sha256sum {}", KEYS.join(" "))), keys);
    assert!(reset.written().contains("so they stay: /etc/kubernetes/notes"), "{}", reset.written());
    lab.on("w1", "rm /etc/kubernetes/notes");
    assert_eq!(lab.holders_of(VIP), [""; 0]);
    for node in NODES {
        let ours = "^(containerd|kube|etcd|coredns|haproxy|keepalived|pause)";
        assert_eq!(lab.on(node, &format!("ps -e -o comm= | grep -E '{ours}' || true")), "", "on {node}");
        assert_eq!(lab.on(node, "find /etc -path '/etc/kubernetes/*' -type f"), "", "on {node}");
        lab.on(node, &format!("ls {OPERATORS_FILES}; iptables -S INPUT | grep site"));
        lab.jump(&format!("ssh -i id_ed25519 -o UserKnownHostsFile=known_hosts ops@{node} sudo true"));
    }

    lab.keelwright(&["apply", "--yes", "--limit", "cp1"]).assert_success();
    assert_ne!(identity(), old_cluster);
}
