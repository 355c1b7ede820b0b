//! The one gate before any etcd member is restarted, added or removed, and the snapshot that goes with it.

use std::time::Duration;

use super::wait::{self, Poll};
use super::{Run, Target};
use crate::engine::{Failure, Progress};
use crate::kube::etcd::{Etcd, Member, keeps_quorum, with_snapshots};
use crate::spec::{EtcdMode, Node};
use crate::ssh::Script;
use crate::text;

/// Shell functions for a member of external etcd.
pub const SHELL: &str = include_str!("etcd.sh");

#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Restart(&'a Node),
    Add(&'a Node),
    Remove(&'a Member),
}

impl Intent<'_> {
    fn objection(self, members: &[Member]) -> Option<String> {
        let mut unhealthy: Vec<&Member> = members.iter().filter(|member| !member.healthy).collect();
        match self {
            Self::Remove(leaving) => {
                let is_safe = keeps_quorum(members, |member| member.id == leaving.id);
                return (!is_safe).then(|| "too few of the other members are healthy".to_owned());
            }
            // One that is down already costs nothing.
            Self::Restart(node) if unhealthy.iter().any(|member| member.is_on(node)) => return None,
            Self::Restart(_) => unhealthy.retain(|member| !member.learner),
            Self::Add(node) => unhealthy.retain(|member| !member.is_on(node)),
        }
        let names = text::list(unhealthy.iter().map(|member| member.label()));
        (!unhealthy.is_empty()).then(|| format!("{names} is not a healthy voter"))
    }
}

/// Waits until `intent` is safe, as a member that has just changed takes a moment. Gives the members.
pub async fn gate(
    run: &Run,
    etcd: &Etcd,
    progress: &Progress,
    intent: Intent<'_>,
) -> Result<Vec<Member>, Failure> {
    let safe = wait::until(run, progress, "etcd's other members to be healthy", 60, || async {
        Ok(match members(etcd).await? {
            Ok(members) => intent.objection(&members).map_or(Poll::Ready(members), Poll::Not),
            Err(why) => Poll::Not(why),
        })
    });
    safe.await.map_err(|failure| advise(run, intent, failure))
}

/// The inner error may pass.
async fn members(etcd: &Etcd) -> Result<Result<Vec<Member>, String>, Failure> {
    match etcd.members().await {
        Err(crate::kube::Error::Failed(why)) => Ok(Err(why)),
        other => Ok(Ok(other?)),
    }
}

fn advise(run: &Run, intent: Intent, failure: Failure) -> Failure {
    if !wait::is_time_out(&failure) {
        return failure;
    }
    let id = match (intent, run.spec().etcd.mode) {
        (Intent::Remove(_), _) | (Intent::Restart(_), EtcdMode::Stacked) => "etcd-quorum",
        _ => "etcd-unhealthy",
    };
    wait::advise(failure, "bring that member back, or take it out with `keelwright remove`").id(id)
}

/// Runs `work`, which starts the target's member on restored data. A snapshot keeps etcd's alarms, under which
/// nothing can be written, so they are disarmed as soon as it answers. One whose cause is still there is raised again.
pub async fn disarming<T>(target: &Target<'_>, work: impl Future<Output = T>) -> T {
    let disarm = with_snapshots(Script::new("disarm", "use_tools_of_running_etcd; own_member alarm disarm"));
    let (mut work, disarm) = (std::pin::pin!(work), async || target.ask(disarm.clone()).await.is_ok());
    loop {
        if let Ok(done) = tokio::time::timeout(Duration::from_secs(3), &mut work).await {
            disarm().await;
            return done;
        }
        if disarm().await {
            return work.await;
        }
    }
}

/// Gives `host:path`.
pub async fn snapshot(etcd: &Etcd, progress: &Progress) -> Result<String, Failure> {
    progress.doing("saving an etcd snapshot");
    let place = etcd.snapshot().await?;
    progress.log(&format!("the snapshot is at {place}"));
    Ok(place)
}

/// One will do for all of a run's restarts.
pub async fn snapshot_once<'a>(run: &'a Run, progress: &Progress) -> Result<&'a String, Failure> {
    run.restart_snapshot.get_or_try_init(|| snapshot(&run.etcd, progress)).await
}

/// Waits until the node's own member votes again.
pub async fn await_member(run: &Run, progress: &Progress, node: &Node) -> Result<(), Failure> {
    let is_back = |member: &Member| member.healthy && member.is_on(node);
    let back = wait::until(run, progress, "its etcd member to be healthy", 180, || async {
        Ok(match members(&run.etcd).await? {
            Ok(members) if members.iter().any(is_back) => Poll::Ready(()),
            Ok(_) => Poll::Not("it is not a healthy voter".to_owned()),
            Err(why) => Poll::Not(why),
        })
    });
    back.await.map_err(|failure| wait::advise(failure, "`keelwright doctor` names the cause"))
}

/// Gives the place of the snapshot that was taken first.
pub async fn remove_member(
    run: &Run,
    etcd: &Etcd,
    progress: &Progress,
    member: &Member,
) -> Result<String, Failure> {
    let intent = Intent::Remove(member);
    gate(run, etcd, progress, intent).await?;
    let place = snapshot(etcd, progress).await?;
    // Looks before every attempt: health may have changed, and a change whose answer was lost may have
    // been made. etcd itself refuses until all members have been connected for a few seconds.
    let removed = wait::until(run, progress, "etcd to let the member go", 60, || async {
        let members = match members(etcd).await? {
            Ok(members) => members,
            Err(why) => return Ok(Poll::Not(why)),
        };
        if members.iter().all(|other| other.id != member.id) {
            return Ok(Poll::Ready(()));
        }
        if let Some(objection) = intent.objection(&members) {
            return Ok(Poll::Not(objection));
        }
        let refusal = etcd.remove(member).await.err();
        Ok(Poll::Not(refusal.map_or_else(|| "the member is removed".to_owned(), |error| error.to_string())))
    });
    removed.await.map_err(|failure| advise(run, intent, failure))?;
    Ok(place)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::World;

    #[test]
    fn while_one_member_is_down_only_that_one_may_be_touched() {
        let mut world = World::running(3, 0, "");
        world.members()[0].healthy = false;
        let (members, layout) = (world.members().clone(), world.survey().layout);
        let allowed = |n: usize| {
            let node = &layout.nodes[n];
            [Intent::Restart(node), Intent::Add(node), Intent::Remove(&members[n])]
                .map(|intent| intent.objection(&members).is_none())
        };
        assert_eq!([allowed(0), allowed(1)], [[true; 3], [false; 3]]);
    }

    #[test]
    fn a_learner_holds_up_a_new_member_but_no_restart() {
        let mut world = World::running(3, 0, "");
        world.members().push(Member { id: 9, learner: true, ..Member::default() });
        let (members, layout) = (world.members().clone(), world.survey().layout);
        assert!(Intent::Restart(&layout.nodes[0]).objection(&members).is_none());
        assert!(Intent::Add(&layout.nodes[0]).objection(&members).is_some());
    }
}
