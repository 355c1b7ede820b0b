//! The age of the last scheduled snapshot, and hosts on which the schedule has stopped working.

use super::{Part, Symptom};
use crate::facts::health::Examination;
use crate::finding::Finding;
use crate::text;

/// After a boot, the timer waits this long.
const GRACE_MINUTES: i64 = 15;

pub fn check(exam: &Examination) -> Vec<Symptom> {
    let (mut found, mut newest) = (Vec::new(), Vec::new());
    for (host, health) in exam.hosts() {
        let Some(snapshots) = &health.snapshots else { continue };
        let age = snapshots.last.as_ref().map(|last| health.now.as_second() - last.taken.as_second());
        newest.extend(age.zip(snapshots.last.as_ref()).map(|(age, last)| (age, host, &last.path)));
        let message = match (&snapshots.failure, age) {
            (Some(why), _) => format!("the last scheduled snapshot failed: {why}"),
            (None, None) => "snapshots are scheduled, but the host has none".to_owned(),
            (None, Some(age)) if age > (2 * snapshots.minutes + GRACE_MINUTES) * 60 => {
                format!(
                    "a snapshot is due every {} min, but the last is {} old",
                    snapshots.minutes,
                    text::duration(age)
                )
            }
            _ => continue,
        };
        let finding = Finding::warning("etcd-snapshot-failing", message)
            .fix("fix the cause; `systemctl start keelwright-etcd-snapshot` then saves one");
        found.push(Symptom::on(host, finding).needs([Part::component(host, "etcd"), Part::Quorum]));
    }
    found.extend(newest.into_iter().min().map(|(age, host, path)| {
        let finding = Finding::note(
            "etcd-snapshot",
            format!("the last scheduled snapshot is {} old", text::duration(age)),
        );
        Symptom::on(host, finding.fix(format!("`keelwright restore {host}:{path}` would go back to it")))
    }));
    found
}
