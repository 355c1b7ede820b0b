//! Converts the hosts of another tool's cluster, mostly by the steps that keep a cluster of ours in line.
//!
//! The record is written last. Until then the cluster is another's, and a second run compares it afresh.

mod hosts;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::endpoint::{haproxy, kube_vip, repoint};
use super::prepare::packages;
use super::{ADDONS, ENDPOINT, ETCD, PREFLIGHT, PREPARE, VERIFY, backup, reconfigure};
use crate::checks::adoption::Found;
use crate::engine::{Done, Step};
use crate::facts::Effective;
use crate::spec::EndpointMode;
use crate::steps::rollout::Rollout;
use crate::steps::test_pod::{self, Proof};
use crate::steps::{Plan, Run, Scope, kubeadm};

const CONVERT: &str = "convert";
const RECORD: &str = "record";
pub const ORDER: [&str; 9] =
    [PREFLIGHT, backup::BACKUP, PREPARE, ENDPOINT, ETCD, CONVERT, ADDONS, VERIFY, RECORD];

/// What a comparison that has nothing left to edit or refuse has read.
pub struct Conversion {
    /// Of the cluster as ours, with the edited inventory.
    pub run: Arc<Run>,
    pub found: Found,
    pub would_run: BTreeMap<String, Effective>,
    pub kube_proxy_changes: bool,
}

/// `first` holds the backup, and the edit of the inventory.
pub fn plan(conversion: &Conversion, first: Plan) -> Plan {
    let run = &hosts::with_their_static_pods(conversion);
    let (mut plan, mut rollout) = (Plan::default(), Rollout::one_at_a_time());
    plan.add(rollout.next(first_pod(run)));
    rollout.together(first, &mut plan);
    let mut part = |fill: &dyn Fn(&mut Plan)| {
        let mut part = Plan::default();
        fill(&mut part);
        rollout.together(part, &mut plan);
    };
    part(&|plan| run.our_members().for_each(|target| packages::plan_balancer(run, &target, plan)));
    part(&|plan| run.targets().for_each(|target| plan.add(hosts::lay_out(run, &target, &conversion.found))));
    part(&|plan| plan.add(shared_kubelet_configuration(run, &conversion.found)));
    part(&|plan| super::prepare::plan(run, plan));
    part(&|plan| proxies(run, &conversion.found, plan));
    part(&|plan| super::etcd::plan(run, plan));
    part(&|plan| {
        reconfigure::plan_adapted(run, plan, &|target, change| hosts::adapt(conversion, target, change));
        super::join::labels::plan(run, plan);
        super::snapshots::plan(run, plan);
        plan.graph.steps.iter_mut().for_each(|step| CONVERT.clone_into(&mut step.id.phase));
    });
    part(&|plan| {
        super::endpoint::hosts_file::plan(run, plan);
        kube_vip::plan(run, plan);
        plan.graph.steps.extend(is_endpoint_new(run).then(|| repoint::cluster(run)));
        plan.graph.steps.iter_mut().for_each(|step| CONVERT.clone_into(&mut step.id.phase));
    });
    part(&|plan| super::addons::dns::plan(run, plan));
    let everywhere = run.continued(run.survey.clone(), Scope { verify_all: true, ..run.scope.clone() });
    part(&|plan| super::verify::plan(&everywhere, plan));
    part(&|plan| run.targets().for_each(|target| plan.add(hosts::take_over(run, &target))));
    part(&|plan| plan.add(record(run)));
    part(&|plan| plan_marks(run, plan));
    plan
}

/// Every change is proved by a pod, so one has to start before the first.
fn first_pod(run: &Arc<Run>) -> Step {
    let (step, run) = (Step::new(&run.first, PREFLIGHT, "first-pod"), run.clone());
    step.run(|progress| async move {
        test_pod::start(&run, &run.target(&progress.id.host)?, &progress, Proof::PodWithNetwork).await?;
        Ok(Done::Already("a test pod starts, and reaches DNS".to_owned()))
    })
}

/// New nodes get their configuration from here, and have no other path to the certificates than kubeadm's.
fn shared_kubelet_configuration(run: &Arc<Run>, found: &Found) -> Step {
    let step = Step::new(&run.first, PREPARE, "kubelet-config");
    let held = run.survey.live().and_then(|live| live.config_maps.get("kubelet-config")?.get("kubelet"));
    let usual = held.zip(found.setups.get(&run.first)).map(|(text, setup)| setup.with_usual_paths(text));
    let Some(usual) = usual.filter(|usual| Some(usual) != held) else { return step };
    let run = run.clone();
    step.change("name /etc/kubernetes/pki in the ConfigMap kubelet-config").run(|_| async move {
        let object = ["-n", "kube-system", "configmap/kubelet-config"];
        run.kube.patch(&object, &json!({ "data": { "kubelet": usual } })).await?;
        Ok(Done::Changed("changed the ConfigMap kubelet-config".to_owned()))
    })
}

fn proxies(run: &Arc<Run>, found: &Found, plan: &mut Plan) {
    let mut rollout = Rollout::one_at_a_time();
    for target in run.our_members().filter(|target| haproxy::is_concerned(run, target)) {
        let theirs = found.setups.get(target.name).into_iter().flat_map(|setup| &setup.node.proxy_files);
        let manifests = theirs.map(|file| file.path.clone()).filter(|path| path.contains("/manifests/"));
        plan.add(rollout.next(haproxy::set_up_in_place_of(run, &target, Proof::None, manifests.collect())));
    }
}

/// Nodes' proxies are new even where an earlier run has told kube-proxy of them, and may not have restarted it.
fn is_endpoint_new(run: &Run) -> bool {
    let kubeconfig =
        run.survey.live().and_then(|live| live.config_maps.get("kube-proxy")?.get("kubeconfig.conf"));
    run.spec().endpoint.mode == EndpointMode::Localhost
        || kubeconfig.is_none_or(|text| !text.contains(&repoint::url(run)))
}

fn record(run: &Arc<Run>) -> Step {
    let (step, run) = (Step::new(&run.first, RECORD, RECORD), run.clone());
    step.change("write the ConfigMap kube-system/keelwright, which makes the cluster Keelwright's").run(
        |_| async move {
            super::bootstrap::write_record(&run).await?;
            Ok(Done::Changed("the cluster is Keelwright's".to_owned()))
        },
    )
}

/// By these, a host is known as ours while the cluster is down. They are all that may be left once the record exists.
pub fn plan_marks(run: &Arc<Run>, plan: &mut Plan) {
    for target in run.our_members().filter(|target| !target.facts.kube.built_by_us) {
        let run = run.clone();
        plan.add(Step::new(target.name, RECORD, "mark").change("mark the host as adopted").run(
            |progress| async move {
                kubeadm::mark_built(&run.target(&progress.id.host)?).await?;
                Ok(Done::Changed("adopted".to_owned()))
            },
        ));
    }
}
