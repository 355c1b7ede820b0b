//! A seed strikes a restore: back in time, from one member, or onto blank machines.

use super::fault::Fault;
use super::{ANY, Moment, PLANES, interrupt, seeds};
use crate::restore::{RESTORE, assert_witnesses_work, back_up_with_witnesses};
use crate::scale::assert_one_tidy_cluster;
use crate::support::Lab;

const FROM_MEMBER: [&str; 5] = ["restore", "--from-member", "cp1", "--yes", "--json"];
const CASES: [(Day, Moment); 5] = [
    (Day::BackInTime, (ANY, "swap", 300)),
    (Day::BackInTime, (ANY, "unpack", 1500)),
    (Day::OneSurvivor, ("cp1", "swap", 600)),
    (Day::BackInTime, (ANY, "start", 5000)),
    (Day::Blank, ("cp1", "init", 12000)),
];
const FAULTS: [Fault; 5] = [Fault::Kill, Fault::FullDisk, Fault::PowerCut, Fault::Partition, Fault::CutSsh];

#[derive(Clone, Copy)]
enum Day {
    BackInTime,
    OneSurvivor,
    Blank,
}

#[test]
#[ignore = "needs the lab, --slow: run tests/run"]
fn after_a_fault_the_same_command_finishes_the_restore() {
    let etcd_of = |seed: &u64| ["kubeadm", "host"][*seed as usize / 5 % 2];
    for seeds in seeds().chunk_by(|a, b| etcd_of(a) == etcd_of(b)) {
        let lab = Lab::up("--workers 1");
        lab.set_variable("etcd_deployment_type", etcd_of(&seeds[0]));
        lab.set_variable("kube_encrypt_secret_data", true);
        lab.apply();
        back_up_with_witnesses(&lab);
        for &seed in seeds {
            lab.stage(&format!("seed {seed}"), |lab| restore_through_a_fault(lab, seed));
        }
    }
}

fn restore_through_a_fault(lab: &Lab, seed: u64) {
    let number = seed as usize;
    let (day, moment) = CASES[number % 5];
    let command: &[&str] = match day {
        Day::BackInTime => {
            lab.kubectl(&["delete", "secret", "witness"]);
            &RESTORE
        }
        Day::OneSurvivor => {
            for host in &PLANES[1..] {
                lab.on(host, "systemctl stop kubelet; systemctl stop etcd || pkill -KILL -x etcd; rm -r /var/lib/etcd/member");
            }
            &FROM_MEMBER
        }
        Day::Blank => {
            PLANES.iter().for_each(|host| lab.reimage(host));
            &RESTORE
        }
    };
    interrupt(lab, command, FAULTS[(number + number / 5) % 5], moment, seed);
    let again = lab.keelwright(command);
    // A member is restored from only once, and the fault may not have stopped that.
    assert!(again.succeeded() || again.text().contains("restore-not-needed"), "{again}");
    assert_witnesses_work(lab);
    assert_one_tidy_cluster(lab, &["cp1", "cp2", "cp3", "w1"]);
}
