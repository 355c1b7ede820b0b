//! Members of external etcd that start from restored data.

use std::sync::Arc;

use super::members::{self, Need};
use super::service::Service;
use super::steps::{self, LEFTOVERS, PROGRAMS};
use super::{CERTIFICATES, clients};
use crate::engine::{Done, Failure, Progress, Step};
use crate::kube::etcd::Etcd;
use crate::phases::{ETCD, step};
use crate::pki::{self, Pair};
use crate::render::File;
use crate::render::etcd::{self as render, ENVIRONMENT_PATH, Member, UNIT_PATH};
use crate::ssh::{Script, script};
use crate::steps::{Plan, Run, Target, etcd};

/// The host has all that a member needs, but for data.
pub const SET_UP: &str = "etcd-set-up";
const AUTHORITY: &str = "etcd-authority";

/// For the hosts in scope, from the CA on the members.
pub fn plan_certificates(run: &Arc<Run>, plan: &mut Plan) {
    let mut part = Plan::default();
    plan.findings.extend(clients::plan(run, &mut part).err());
    // The other control planes get their copies when they join.
    for step in
        part.graph.steps.into_iter().filter(|it| it.id.step == CERTIFICATES || it.id.host == run.first)
    {
        plan.add(step.needs_all(AUTHORITY));
    }
}

/// Sets up every etcd host, and the control planes in scope as their clients. Without `authority`, a new CA is made.
pub fn plan_new_members(run: &Arc<Run>, authority: Option<Pair>, plan: &mut Plan) {
    let mut survey = run.survey.clone();
    for (host, pair) in run.spec().etcd_hosts().zip(authority.iter().cycle()) {
        let Some(facts) = survey.facts.get_mut(&host.name) else { continue };
        facts
            .etcd_files
            .extend([(pki::CA_CERT.into(), pair.cert.clone()), (pki::CA_KEY.into(), String::new())]);
        let store =
            script!("store.sh").args(["replace", pki::CA_KEY, pair.key.expose(), pki::CA_CERT, &pair.cert]);
        let (step, run) =
            (Step::new(&host.name, ETCD, AUTHORITY).change("write etcd's CA from the backup"), run.clone());
        plan.add(step.run(|progress| async move {
            run.target(&progress.id.host)?.ask(store).await?;
            Ok(Done::Changed("wrote etcd's CA".to_owned()))
        }));
    }
    let hosts = run.scope.hosts.iter().chain(run.spec().etcd_hosts().map(|host| &host.name));
    let run = &run.narrowed(survey, hosts);
    plan_certificates(run, plan);
    for (member, need) in members::needs(&run.survey) {
        let Ok(target) = run.target(&member.host) else { continue };
        match need {
            Err(finding) => plan.findings.push(finding),
            Ok(need) => steps::prepare(run, &target, need == Need::Found { leftovers: true }, plan),
        }
        let environment = render::environment(run.spec(), &member, &members::founding_seed(&run.survey));
        let files = [File::new(UNIT_PATH, render::UNIT), File::new(ENVIRONMENT_PATH, environment)];
        let step = Step::new(target.name, ETCD, SET_UP).change(format!("set up etcd member {}", member.name));
        let run = run.clone();
        plan.add(step.needs_each(&[CERTIFICATES, PROGRAMS, LEFTOVERS, step::FIREWALL]).run(
            |progress| async move {
                run.target(&progress.id.host)?.put(files).await?;
                Ok(Done::Changed(format!("set up member {}", member.name)))
            },
        ));
    }
}

/// As a host that has no member yet will be set up.
pub fn new_member(run: &Run, target: &Target) -> Member {
    members::member(&run.survey, target.host, target.node)
}

pub async fn start(run: &Arc<Run>, progress: &Progress) -> Result<(), Failure> {
    let target = run.target(&progress.id.host)?;
    target.act(progress, Script::new("start-etcd", "restart_etcd").using(etcd::SHELL)).await?;
    let (member, link) = (new_member(run, &target), target.link.clone());
    let service = Service { run: run.clone(), member, link, cluster: Etcd::new(Vec::new()) };
    etcd::disarming(&target, service.until_healthy(progress)).await
}
