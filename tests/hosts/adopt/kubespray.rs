//! A cluster laid out as Kubespray does it.

use rustix::process::Signal;

use super::Site;
use crate::day_two::{NEW, UPGRADABLE};
use crate::foreign::kubespray_layout::{NODE_LOCAL_DNS, SCHEDULER_CONFIG, cluster};
use crate::support::{Apply, Lab, wait_for, wait_until};

const SCHEDULER: &str = "/etc/kubernetes/manifests/kube-scheduler.yaml";

#[test]
#[ignore = "needs the lab: run tests/run"]
fn it_is_adopted_after_a_refusal_and_a_ctrl_c_and_then_grown_upgraded_and_rid_of_its_first_control_plane() {
    let lab = cluster(UPGRADABLE);
    let site = Site { lab: &lab, files: &[] };
    lab.stage("a flag and a layout that cannot be kept", |_| what_cannot_be_kept_is_refused(site));
    lab.stage("an adoption that is interrupted, and the next", |_| {
        site.adopt_under_a_workload("w1", || {
            site.interrupt_adoption(Signal::INT, "cp1", "reconfigure", "kube-apiserver to come back");
            site.run(&["apply", "--yes"]).assert_status(1).assert_mentions("adopt-unfinished");
            site.run(&["adopt", "--yes"]).assert_success().assert_mentions("never run Kubespray");
        });
    });
    lab.stage("a second control plane", |lab| {
        lab.add_host("spare1", &["kube_control_plane", "etcd"]);
        site.join_the_second_control_plane();
    });
    lab.stage("an upgrade", |lab| {
        lab.set_variable("kube_version", &NEW[1..]);
        site.upgrade();
    });
    lab.stage("the first control plane's removal", |_| {
        site.remove_the_first_control_plane("cp1", &["spare1", "w1"])
    });
    what_ran_before_still_runs(&lab);
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn a_power_cut_while_the_certificates_move_costs_neither_path() {
    let lab = cluster("");
    // cp1 is left without `ssl`, and w1 without `pki`.
    let hangs = [("cp1", "ln"), ("w1", "mv")];
    for (host, command) in hangs {
        let wrapper = format!(
            "#!/bin/sh\ncase $* in *' /etc/kubernetes/ssl'*) rm $0; touch /run/hangs; exec sleep infinity; esac\n\
             exec /bin/{command} \"$@\"\n"
        );
        lab.on(host, &format!("install /dev/stdin /usr/local/sbin/{command} <<'END'\n{wrapper}END"));
    }
    let mut adoption = Apply::follow(&lab, &["adopt", "--yes", "--json"]);
    for (host, _) in hangs {
        adoption.wait_for_step(host, "lay-out", "running");
        wait_until("the renames to hang", 60, || lab.try_on(host, "test -e /run/hangs").succeeded());
        assert_eq!(lab.on(host, "ls /etc/kubernetes | grep -cxE 'pki|ssl'"), "1");
    }
    adoption.signal(Signal::KILL);
    hangs.iter().for_each(|(host, _)| lab.stop(host));
    hangs.iter().for_each(|(host, _)| lab.start(host));
    wait_for("the cluster to recover", 240, || lab.keelwright(&["adopt", "--dry-run"]).result());

    lab.keelwright(&["adopt", "--yes"]).assert_success();
    for (host, _) in hangs {
        lab.on(
            host,
            "cd /etc/kubernetes; test ! -L pki; test ssl -ef pki; test ! -e /etc/tmpfiles.d/keelwright*",
        );
    }
}

fn what_cannot_be_kept_is_refused(site: Site) {
    let lab = site.lab;
    let own = format!("s/--bind-address=.*/--bind-address={}/", lab.address("cp1"));
    lab.on("cp1", &format!("cp {SCHEDULER} /root; sed -i '{own}' {SCHEDULER}"));
    let refused = || site.run_without_a_change(&["cp1", "w1"], &["adopt", "--yes"]).assert_status(1);
    refused().assert_mentions("kube-scheduler's --bind-address names the host itself");
    lab.on("cp1", &format!("mv /root/kube-scheduler.yaml {SCHEDULER}; mv /etc/kubernetes/ssl/ca.key /root"));
    refused().assert_mentions("the CA's key is kept elsewhere");
    lab.on("cp1", "mv /root/ca.key /etc/kubernetes/ssl");
    site.run_without_a_change(&["cp1", "w1"], &["adopt", "--dry-run"])
        .assert_success()
        .assert_mentions("DaemonSet kube-system/nodelocaldns stays as it is, and is yours")
        .assert_mentions("etcd loses ETCD_ENABLE_V2");
}

/// On a control plane that the old tool never saw, and on a worker that has been converted and upgraded.
fn what_ran_before_still_runs(lab: &Lab) {
    let flags = lab.on("spare1", "ps -ww -o args= -C kube-apiserver,kube-scheduler");
    for flag in ["--profiling=False", "--event-ttl=3h0m0s", &format!("--config={SCHEDULER_CONFIG}")] {
        assert!(flags.contains(flag), "{flag} is missing from {flags}");
    }
    lab.on("spare1", "grep -qa ETCD_ELECTION_TIMEOUT=2000 /proc/$(pidof etcd)/environ");
    lab.on(
        "spare1",
        "openssl x509 -noout -text -in /etc/kubernetes/pki/apiserver.crt | grep -q their-name.example",
    );
    for node in ["spare1", "w1"] {
        let config =
            lab.try_kubectl(&["get", "--raw", &format!("/api/v1/nodes/{node}/proxy/configz")]).json();
        let config = &config["kubeletconfig"];
        assert_eq!(
            serde_json::json!([
                config["address"],
                config["clusterDNS"],
                config["kubeReserved"]["pid"],
                config["maxPods"]
            ]),
            serde_json::json!([lab.address(node), [NODE_LOCAL_DNS], "1000", 77])
        );
    }
}
