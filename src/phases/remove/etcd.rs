//! Takes one member out of etcd.

use std::sync::Arc;

use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::kube::etcd::{Member, keeps_quorum};
use crate::phases::wait::{self, Poll};
use crate::phases::{ETCD, Run};

pub const STEP: &str = "remove-member";

pub fn step(run: &Arc<Run>, host: &str, member: &Member) -> Step {
    let summary = format!("after a snapshot, remove etcd member {}", member.label());
    let (run, member) = (run.clone(), member.clone());
    Step::new(host, ETCD, STEP)
        .changes([Change::new(summary).impact(Impact::Cleanup)])
        .run(|progress| async move { remove(&run, &progress, &member).await })
}

async fn remove(run: &Run, progress: &Progress, member: &Member) -> Result<Done, Failure> {
    progress.doing("saving an etcd snapshot");
    let snapshot = run.etcd.snapshot().await?;
    // Looks before every attempt: health may have changed, and a change whose answer was lost may have
    // been made. etcd itself refuses until all members have been connected for a few seconds.
    let removed = wait::until(progress, "etcd to have a quorum without the member", 60, || async {
        let members = match run.etcd.members().await {
            Ok(members) => members,
            Err(error) => return Ok(Poll::Not(error.to_string())),
        };
        if !keeps_quorum(&members, |other| other.id == member.id) {
            return Ok(Poll::Not("too few of the other members are healthy".to_owned()));
        }
        if members.iter().all(|other| other.id != member.id) {
            return Ok(Poll::Ready(()));
        }
        let refusal = run.etcd.remove(member).await.err();
        Ok(Poll::Not(refusal.map_or_else(|| "the member is removed".to_owned(), |error| error.to_string())))
    });
    removed.await.map_err(|failure| match failure.is_interruption() {
        true => failure,
        false => failure
            .id("etcd-quorum")
            .fix("`keelwright status` shows which members are unhealthy; mend those first"),
    })?;
    Ok(Done::Changed(format!("removed member {}; the snapshot is at {snapshot}", member.label())))
}
