//! Moves a running cluster to another endpoint. The old one answers until nothing in the cluster uses it.

use std::sync::Arc;

use super::{haproxy, hosts_file, kube_vip, repoint};
use crate::checks::cluster::endpoint_move::name_fault;
use crate::engine::{Change, Done, Failure, Impact, Progress, Step};
use crate::facts::probe::{self, Question};
use crate::facts::{EndpointMove, Record};
use crate::finding::Finding;
use crate::phases::prepare::{firewall, packages};
use crate::phases::{ENDPOINT, bootstrap, reconfigure, step, verify};
use crate::render::{api_server, balancer, kubeadm};
use crate::spec::EndpointMode;
use crate::ssh::Script;
use crate::steps::files::Delta;
use crate::steps::rollout::{ChangeKind, HostChange, Rollout};
use crate::steps::test_pod::Proof;
use crate::steps::wait::{self, Poll};
use crate::steps::{Plan, Run, Scope, Target};
use crate::{kube, text};

/// For how long the run waits for a DNS record to be changed.
const DNS_SECONDS: u64 = 300;

pub fn plan(origin: &Arc<Run>, planned: &EndpointMove) -> Plan {
    let (mut plan, mut rollout) = (Plan::default(), Rollout::one_at_a_time());
    let (from, to) = (&planned.from, &planned.to);
    let during = origin.continued(planned.during(), origin.scope.clone());
    let mut left = planned.after.clone();
    plan.add(rollout.next(begin(origin, planned)));

    let mut part = Plan::default();
    during.our_members().for_each(|target| packages::plan_balancer(&during, &target, &mut part));
    firewall::plan(&during, &mut part);
    rollout.together(part, &mut plan);
    for target in during.our_members().filter(|target| target.node.roles.control_plane) {
        let endpoint = format!("{}:{}", from.host, from.port);
        match certificate(&during, &target, &endpoint, "certificate-for-both") {
            Ok(step) => plan.add(rollout.next(step)),
            Err(finding) => plan.findings.push(finding),
        }
    }
    for target in during.our_members().filter(|target| haproxy::is_concerned(&during, target)) {
        plan.add(rollout.next(haproxy::set_up(&during, &target, Proof::None)));
        let facts = left.facts.entry(target.name.to_owned()).or_default();
        for (unit, files) in balancer::services(during.spec(), during.layout(), target.node) {
            if !files.is_empty() {
                facts.active.insert(unit.to_owned());
                facts.enabled.insert(unit.to_owned());
            }
            Delta::of(facts, files).assume_written(facts);
        }
        ChangeKind::Balancer.assume_finished(facts);
    }
    if to.mode == EndpointMode::KubeVip {
        kube_vip_turn(&during, &mut rollout, &mut plan);
    }

    let lines = hosts_file_lines(origin, &during);
    for target in during.our_members() {
        plan.graph.steps.extend(lines.iter().map(|it| rollout.next(hosts_file::write(&during, &target, it))));
        plan.add(rollout.next(node(&during, &target, planned)));
    }
    plan.add(rollout.next(repoint::cluster(&during)));

    let after = origin.continued(left, Scope { verify_all: true, ..origin.scope.clone() });
    for target in after.our_members().filter(|target| haproxy::is_concerned(&after, target)) {
        let mut step = haproxy::set_up(&after, &target, Proof::None);
        "old-endpoint".clone_into(&mut step.id.step);
        plan.add(rollout.next(step));
    }
    if from.mode == EndpointMode::KubeVip && to.mode != EndpointMode::KubeVip {
        kube_vip_turn(&after, &mut rollout, &mut plan);
    }
    for target in after.our_members().filter(|target| target.node.roles.control_plane) {
        let step = certificate(&after, &target, &after.layout().endpoint(), "certificate-for-new");
        plan.graph.steps.extend(step.map(|step| rollout.next(step)));
    }
    plan.add(rollout.next(end(&after)));
    let mut tests = Plan::default();
    verify::plan(&after, &mut tests);
    rollout.together(tests, &mut plan);
    plan
}

fn kube_vip_turn(run: &Arc<Run>, rollout: &mut Rollout, plan: &mut Plan) {
    let mut part = Plan::default();
    kube_vip::plan(run, &mut part);
    rollout.together(part, plan);
}

/// From here on every run knows of both endpoints. A move back keeps the note of the move that it undoes.
fn begin(run: &Arc<Run>, planned: &EndpointMove) -> Step {
    let summary = format!("move the endpoint from {} to {}", planned.from, planned.to);
    let step =
        Step::new(&run.first, ENDPOINT, "move").changes([Change::new(summary).impact(Impact::Restart)]);
    let mut record = Record::of(run.spec());
    let noted = run.survey.live().and_then(|live| live.endpoint_move()).cloned();
    record.endpoint_move = Some(noted.unwrap_or_else(|| [planned.from.clone(), planned.to.clone()]));
    let run = run.clone();
    step.run(|_| async move {
        bootstrap::store_record(&run, &record).await?;
        Ok(Done::Changed("noted the move in the cluster's record".to_owned()))
    })
}

fn end(run: &Arc<Run>) -> Step {
    let (step, run) =
        (Step::new(&run.first, ENDPOINT, "moved").change("record the new endpoint"), run.clone());
    step.run(|_| async move {
        bootstrap::write_record(&run).await?;
        Ok(Done::Changed(format!("the endpoint is {}", run.layout().endpoint())))
    })
}

/// An API server rereads its certificate by itself. No other difference from the inventory rides along.
fn certificate(run: &Arc<Run>, target: &Target, endpoint: &str, name: &str) -> Result<Step, Finding> {
    let names = api_server::names(run.spec(), run.layout());
    let held = target.facts.texts.get(kubeadm::CLUSTER);
    let file = held.and_then(|held| kubeadm::cluster_file_with_endpoint(held, endpoint, &names)).ok_or_else(
        || {
            Finding::error("endpoint-move-blocked", format!("{} is missing or damaged", kubeadm::CLUSTER))
                .fix("run apply with the present endpoint first, which writes it anew")
                .host(target.name)
        },
    )?;
    let files = Delta { write: vec![file], remove: Vec::new() };
    let change =
        HostChange::new(ChangeKind::ControlPlane, target, files, [reconfigure::control_plane::CERTIFICATE]);
    let (change, run) = (HostChange { proof: Proof::None, ..change }, run.clone());
    let step = Step::new(target.name, ENDPOINT, name)
        .change(format!("issue the API server a certificate for {}", text::list(&names)));
    Ok(step.run(|progress| async move {
        change.carry_out(&run, &progress, |progress| serves_name(&run, progress)).await?;
        Ok(Done::Changed("the API server has its new certificate".to_owned()))
    }))
}

async fn serves_name(run: &Run, progress: Progress) -> Result<(), Failure> {
    let (target, name) = (run.target(&progress.id.host)?, &run.layout().endpoint_host);
    let ask = Script::new("serves-name", r#"kc --tls-server-name "$1" get --raw /readyz"#).using(kube::SHELL);
    wait::until(run, &progress, &format!("the API server's certificate to name {name}"), 90, || async {
        let output = target.link.run(ask.clone().arg(name)).await?;
        Ok(if output.ok() { Poll::Ready(()) } else { Poll::Not(text::tail(&output.stderr, 1).concat()) })
    })
    .await
}

/// The new name's line, and the old one's, which is in use until the end.
fn hosts_file_lines(origin: &Run, during: &Run) -> Option<String> {
    let new = during.survey.hosts_file_entry().filter(|_| during.spec().endpoint.write_hosts_file)?;
    let old = origin.survey.hosts_file_entry().filter(|(name, _)| *name != new.0);
    let lines: Vec<String> = [new].into_iter().chain(old).map(|(name, ip)| format!("{ip} {name}")).collect();
    Some(lines.join("\n"))
}

fn node(run: &Arc<Run>, target: &Target, planned: &EndpointMove) -> Step {
    let step = Step::new(target.name, ENDPOINT, "repoint").needs(step::HOSTS_FILE);
    let mut change = HostChange::new(ChangeKind::Node, target, Delta::default(), []);
    let has_moved =
        target.facts.kube.kubelet_server == Some(planned.to.url()) && planned.from.url() != planned.to.url();
    if has_moved && !target.node.roles.control_plane && !change.is_due(target) {
        return step;
    }
    let step = step.changes([repoint::kubeconfigs(run, target, &planned.from.url(), &mut change)]);
    let (step, run, to) =
        (step.changes(reconfigure::node::restarts(&change)), run.clone(), planned.to.clone());
    step.run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        if let Some(name) = to.name() {
            let what = format!("DNS to resolve {name}");
            let resolved = wait::if_needed(&run, &progress, &what, DNS_SECONDS, || async {
                let answers = probe::ask(target.link, &[Question::Name(name.to_owned())]).await?;
                let fault = answers.first().and_then(|answer| name_fault(to.address, answer));
                Ok(fault.map_or(Poll::Ready(()), |why| Poll::Stage(format!("it {why}"))))
            });
            resolved
                .await
                .map_err(|it| wait::advise(it, "change the DNS record; both addresses answer meanwhile"))?;
        }
        let fix = format!("allow TCP to {to} from this host; the old endpoint still answers");
        verify::await_api(&run, &target, &progress, (&to.host, to.port))
            .await
            .map_err(|it| wait::advise(it, &fix))?;
        change.carry_out(&run, &progress, |_| async { Ok(()) }).await?;
        Ok(Done::Changed(format!("uses {}", to.url())))
    })
}
