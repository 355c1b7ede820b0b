//! The timer that saves snapshots on the etcd hosts.

use std::sync::Arc;

use super::{JOIN, step};
use crate::engine::{Done, Step};
use crate::kube::etcd::with_snapshots;
use crate::render::File;
use crate::spec::{SnapshotSchedule, Spec};
use crate::ssh::{Script, script};
use crate::steps::files::Delta;
use crate::steps::{Plan, Run, Target};

pub const TIMER: &str = "keelwright-etcd-snapshot.timer";
const SERVICE: &str = "keelwright-etcd-snapshot.service";
const SCRIPT: &str = "/etc/keelwright/etcd-snapshot.sh";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    for target in run.targets().filter(|target| target.host.roles.etcd && run.is_ours()) {
        match step(run, &target) {
            Some(step) if run.survey.belongs(target.host) => plan.add_for_member(run, step),
            Some(step) => plan.add(step),
            None => {}
        }
    }
}

pub fn files(spec: &Spec) -> Vec<File> {
    let Some(SnapshotSchedule { minutes, kept }) = spec.etcd.snapshots else { return Vec::new() };
    let service = format!(
        "[Unit]\nDescription=Save a snapshot of etcd\n\n\
         [Service]\nType=oneshot\nEnvironment=timeout_scale={}\nExecStart=/bin/bash {SCRIPT} {kept}\n",
        spec.timeouts.scale
    );
    let timer = format!(
        "[Unit]\nDescription=Save snapshots of etcd regularly\n\n\
         [Timer]\nOnBootSec=10min\nOnUnitActiveSec={minutes}min\nOnUnitInactiveSec={minutes}min\nAccuracySec=10s\n\n\
         [Install]\nWantedBy=timers.target\n"
    );
    vec![
        File::new(SCRIPT, with_snapshots(script!("save.sh")).source()).private(),
        File::config(format!("/etc/systemd/system/{SERVICE}"), &service),
        File::config(format!("/etc/systemd/system/{TIMER}"), &timer),
    ]
}

fn step(run: &Arc<Run>, target: &Target) -> Option<Step> {
    let (files, is_wanted) =
        (Delta::of(target.facts, files(run.spec())), run.spec().etcd.snapshots.is_some());
    if files.is_empty() && target.facts.runs(TIMER) == is_wanted {
        return None;
    }
    let (verb, summary) = match is_wanted {
        true => ("enable", "save a snapshot of etcd, and schedule more"),
        false => ("disable", "stop saving snapshots of etcd; those that are there stay"),
    };
    let step = Step::new(target.name, JOIN, "snapshots").changes(files.changes(target.facts)).change(summary);
    // An etcd that holds no cluster yet gives a snapshot that is of no use.
    let step =
        step.needs_all(step::INIT).needs(step::JOIN).needs(step::ETCD_MEMBER).after_all(step::RECONFIGURE);
    let run = run.clone();
    Some(step.run(move |progress| async move {
        let target = run.target(&progress.id.host)?;
        files.apply(&target).await?;
        if is_wanted {
            let first = "systemctl start \"$1\" || die \"$(journalctl --unit \"$1\" --identifier bash --lines 3 --output cat)\"";
            target.act(&progress, Script::new("first-snapshot", first).arg(SERVICE).deadline(660)).await?;
        }
        target.act(&progress, Script::command(["systemctl", verb, "--now", "--quiet", TIMER])).await?;
        Ok(Done::Changed(format!("{verb}d scheduled snapshots")))
    }))
}
