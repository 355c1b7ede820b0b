//! What can go wrong in the middle of a run.

use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use super::PLANES;
use crate::support::{Lab, wait_until};

/// Unless the run has ended by then.
const LASTS: Duration = Duration::from_secs(45);
/// Where Keelwright stages, logs, keeps and writes. The lab's hosts have no disk of their own to fill.
const DIRECTORIES: &str = "/var/lib/keelwright /var/backups /etc/keelwright";

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    CutSsh,
    PowerCut,
    /// The host hears no other control plane, but the jump host still reaches it.
    Partition,
    FullDisk,
    Reimage,
}

impl Fault {
    pub const ALL: [Self; 6] =
        [Self::Kill, Self::CutSsh, Self::PowerCut, Self::Partition, Self::FullDisk, Self::Reimage];

    pub fn prepare(self, lab: &Lab, host: &str) {
        if let Self::FullDisk = self {
            let small_disk = format!(
                "mount --mkdir -t tmpfs -o size=600M small /run/small
                 for dir in {DIRECTORIES}; do
                   mkdir -p $dir /run/small$dir; cp -a $dir/. /run/small$dir; mount --bind /run/small$dir $dir
                 done"
            );
            lab.on(host, &small_disk);
        }
    }

    /// Returns when the run has ended and the fault is over.
    pub fn strike(self, lab: &Lab, product: &mut Child, host: &str) {
        match self {
            Self::Kill => product.kill().unwrap(),
            Self::CutSsh => drop(lab.on(host, "pkill -KILL '^sshd-session' || true")),
            Self::PowerCut => {
                lab.stop(host);
                lab.start(host);
            }
            Self::Partition => {
                let others = PLANES.iter().filter(|other| **other != host).map(|other| lab.address(other));
                let routes = format!("for peer in {}; do ip route", others.collect::<Vec<_>>().join(" "));
                lab.on(host, &format!("{routes} add blackhole $peer; done"));
                let_it_last(product);
                lab.on(host, &format!("{routes} delete blackhole $peer; done"));
            }
            Self::FullDisk => {
                lab.on(host, "cat /dev/zero >/run/small/filler || true");
                let_it_last(product);
                lab.on(host, "rm /run/small/filler");
            }
            Self::Reimage => lab.reimage(host),
        }
        product.wait().unwrap();
    }

    /// Undoes [`Self::prepare`].
    pub fn tidy_up(self, lab: &Lab, host: &str) {
        if let Self::FullDisk = self {
            wait_until("our jobs to end", 600, || {
                !lab.try_on(host, "systemctl is-active --quiet 'keelwright-job-*'").succeeded()
            });
            let big_disk = format!(
                "for dir in {DIRECTORIES}; do
                   umount --lazy $dir; find $dir -mindepth 1 -delete; cp -a /run/small$dir/. $dir
                 done; umount --lazy /run/small"
            );
            lab.on(host, &big_disk);
        }
    }
}

fn let_it_last(product: &mut Child) {
    let began = Instant::now();
    while began.elapsed() < LASTS && product.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(200));
    }
}
