//! The machine that answers is not the host that the inventory means.

use crate::support::Lab;

const NAME: &str = "w1.moved.test";

pub fn a_stale_record_stops_every_operation(lab: &Lab) {
    let (inventory, keys, cp3) = (lab.read("hosts.yaml"), lab.read("known_hosts"), lab.address("cp3"));
    lab.add_dns_record(NAME, &cp3);
    lab.write("known_hosts", &keys.replace(&format!("{cp3},"), &format!("{cp3},{NAME},")));
    lab.set_host_variable("w1", "ansible_host", NAME);
    let before = lab.cluster_processes("cp3");

    let waived = ["--yes", "--waive", "host-mismatch,host-duplicate,address-not-on-host"];
    for command in [&["remove", "w1"][..], &["apply"], &["reset"]] {
        let run = lab.keelwright(&[command, &waived].concat()).assert_status(1);
        run.assert_mentions("host-mismatch").assert_mentions("calls itself cp3");
    }
    lab.keelwright(&["status"]).assert_status(1).assert_mentions("host-mismatch");
    // With no `ip` to go by, the Node still tells.
    lab.edit_yaml("hosts.yaml", |file| file["all"]["hosts"]["w1"]["ip"] = "".into());
    lab.keelwright(&["remove", "w1", "--yes"]).assert_status(1).assert_mentions("it is the node cp3");

    assert_eq!(lab.cluster_processes("cp3"), before);
    lab.write("hosts.yaml", &inventory);
}
