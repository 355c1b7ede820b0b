//! etcd has the members that it should, and the VIP has one holder.

use std::net::IpAddr;
use std::sync::Arc;

use crate::engine::{Done, Failure, Progress, Step};
use crate::phases::{VERIFY, step};
use crate::spec::{EndpointMode, EtcdMode};
use crate::ssh::Script;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run};
use crate::{kube, text};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let settled = |name| {
        let step = Step::new(&run.first, VERIFY, name)
            .needs(step::INIT)
            .after_all(step::RECONFIGURE)
            .needs_all(step::ETCD_MEMBER);
        // As the join has left them.
        let step = if run.is_scale_out() { step.after_all(step::NODE_READY) } else { step };
        let planes = run.new_nodes().filter(|target| target.node.roles.control_plane);
        planes.fold(step, |step, plane| {
            step.needs_on(plane.name, step::JOIN).needs_on(plane.name, step::ENDPOINT_AFTER_JOIN)
        })
    };
    // Another's etcd may be out of our reach, and a worker's join does not depend on seeing it.
    if run.is_ours() || run.survey.live().is_some_and(|live| live.etcd.is_ok()) {
        let run = run.clone();
        plan.add(settled("etcd").run(|progress| async move { etcd(&run, &progress).await }));
    }
    if let Some(vip) = run.spec().endpoint.vip().filter(|_| run.is_ours()) {
        let run = run.clone();
        plan.add(
            settled("vip")
                .needs(step::HAND_OVER)
                .run(move |progress| async move { holder(&run, &progress, vip).await }),
        );
    }
}

async fn etcd(run: &Run, progress: &Progress) -> Result<Done, Failure> {
    let stacked = run.spec().etcd.mode == EtcdMode::Stacked;
    let expected: Vec<_> = run
        .targets()
        .filter(|target| target.node.roles.etcd)
        .filter(|target| !run.is_scale_out() || (stacked && run.newcomers.contains(target.name)))
        .collect();
    let healthy = wait::until(run, progress, "etcd's members to be healthy", 60, || async {
        let members = match run.etcd.members().await {
            Ok(members) => members,
            Err(kube::Error::Failed(why)) => return Ok(Poll::Not(why)),
            Err(error) => return Err(error.into()),
        };
        let is_healthy =
            |ips: [IpAddr; 2]| members.iter().any(|m| m.healthy && ips.iter().any(|ip| m.is_at(*ip)));
        Ok(match expected.iter().find(|target| !is_healthy([target.node.ip, target.node.access_ip])) {
            Some(target) => Poll::Not(format!("{} is not a healthy voter", target.name)),
            None if !kube::etcd::keeps_quorum(&members, |_| false) => {
                Poll::Not("there is no quorum".to_owned())
            }
            None => Poll::Ready((members.iter().filter(|member| member.healthy).count(), members.len())),
        })
    });
    let (healthy, all) = healthy.await.map_err(|failure| {
        wait::advise(failure, "read etcd's log on that host; `keelwright report` collects it")
    })?;
    Ok(Done::Already(format!("{healthy} of {} healthy", text::count(all, "etcd member"))))
}

async fn holder(run: &Run, progress: &Progress, vip: IpAddr) -> Result<Done, Failure> {
    let spec = run.spec();
    // Over BGP every control plane announces the address.
    let shared = spec.endpoint.mode == EndpointMode::KubeVip && spec.endpoint.kube_vip.bgp.is_some();
    let planes: Vec<_> = run.reachable().filter(|target| target.node.roles.control_plane).collect();
    let unseen = spec.control_planes().count() > planes.len();
    let what = format!("one holder of {vip}");
    let held = wait::until(run, progress, &what, 45, || async {
        let look = Script::command(["ip", "-o", "addr", "show", "to", &vip.to_string()]);
        let answers =
            futures::future::try_join_all(planes.iter().map(|plane| plane.ask(look.clone()))).await?;
        let holders: Vec<&str> = planes
            .iter()
            .zip(&answers)
            .filter(|(_, answer)| !answer.is_empty())
            .map(|(plane, _)| plane.name)
            .collect();
        Ok(match holders.len() {
            0 if unseen => Poll::Ready("no host that we can reach".to_owned()),
            0 => Poll::Not("no control plane holds it".to_owned()),
            n if n == 1 || shared => Poll::Ready(text::list(holders)),
            _ => Poll::Not(format!("{} all hold it, so they do not hear each other", text::list(holders))),
        })
    });
    let fix = "read the log of kube-vip or keepalived on the control planes; `keelwright report` collects it";
    let holder = held.await.map_err(|failure| wait::advise(failure, fix))?;
    Ok(Done::Already(format!("{vip} is held by {holder}")))
}
