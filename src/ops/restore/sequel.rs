//! Once the cluster runs again: joins the hosts that are not part of it, and verifies them all.

use std::sync::Arc;

use crate::checks::cluster::{self, ClusterNeed};
use crate::engine::Outcome;
use crate::finding::{self, Finding};
use crate::ops::driver::{self, Locked};
use crate::ops::procedure::Procedure;
use crate::ops::{Apply, Ending};
use crate::phases::restore::{Recovery, SEED_TURN};
use crate::phases::{self, ORDER};
use crate::steps::{Plan, Run, Scope};

/// Gives the run of the last survey.
pub async fn carry_on(locked: Locked<'_>, recovery: &Recovery) -> Result<Arc<Run>, Ending> {
    let survey = &recovery.run.survey;
    // Those that are lost are no longer members, and must not hold up the others.
    let mut spec = survey.wanted.clone();
    spec.hosts.retain(|host| !cluster::lost_hosts(survey).any(|lost| lost.name == host.name));
    let inputs = locked.inputs.narrowed(&spec, &survey.facts.keys().cloned().collect());
    let locked = Locked { inputs: &inputs, ..locked };

    if !recovery.survivors.others(survey).is_empty()
        || survey.facts.values().any(|it| it.turns.contains_key(SEED_TURN))
    {
        let run = survey_again(locked, recovery, false).await?;
        let plan = Box::pin(plan_joins(locked, &run)).await?;
        carry_out(locked, &run, plan).await?;
    }
    let run = survey_again(locked, recovery, true).await?;
    let mut plan = Plan::default();
    if cluster::lost_hosts(survey).next().is_some() {
        phases::restore::plan_without_lost_hosts(&run, &mut plan);
    }
    // While hosts joined, the seed's was put off as drift.
    if run.survey.facts.values().any(|it| it.turns.contains_key(SEED_TURN)) {
        phases::snapshots::plan(&run, &mut plan);
    }
    phases::join::labels::plan(&run, &mut plan);
    phases::security::plan(&run, &mut plan);
    phases::verify::plan(&run, &mut plan);
    // An add-on that differs from the inventory is left to `apply`, and cannot be held to it.
    let mut drift = Plan::default();
    let unverified = phases::addons::plan(&phases::addons::survey(&run).await, &mut drift);
    let is_current = drift.graph.changes().next().is_none();
    phases::verify::addons::plan(&run, &mut plan, if is_current { unverified } else { Vec::new() });
    carry_out(locked, &run, plan).await?;
    Ok(run)
}

fn stopped(what: &str) -> Ending {
    Ending::new(Outcome::Failed, format!("the data is restored, but {what}"))
        .next("after fixing that, `keelwright apply --from prepare` finishes the work and keeps what has been written since")
}

async fn survey_again(
    Locked { session, inputs, lock }: Locked<'_>,
    recovery: &Recovery,
    verify_all: bool,
) -> Result<Arc<Run>, Ending> {
    let mut unreachable = recovery.run.survey.unreachable.clone();
    unreachable.retain(|host, _| inputs.spec.host(host).is_some());
    let surveying = session.survey_under_lock(inputs, lock, ClusterNeed::Running, unreachable);
    let survey = session.stop.run_until_cancelled(surveying).await.ok_or_else(interrupted)?;
    let findings = cluster::preconditions(&survey, ClusterNeed::Running);
    session.report(&findings);
    if finding::any_error(&findings) {
        return Err(stopped("the cluster cannot be surveyed"));
    }
    let run = session.run(survey.clone(), inputs, Some(lock));
    Ok(run.continued(survey, Scope { is_restored: true, verify_all, ..run.scope.clone() }))
}

fn interrupted() -> Ending {
    Ending { outcome: Outcome::Interrupted, ..stopped("the run was stopped") }
}

async fn plan_joins(Locked { session, inputs, .. }: Locked<'_>, run: &Arc<Run>) -> Result<Plan, Ending> {
    let apply = Apply::default();
    let mut guards: Vec<Finding> = apply.guards(&run.survey, &inputs.scope);
    guards.retain(Finding::is_error);
    let checking = apply.check(session, run, inputs, finding::group(guards));
    if finding::any_error(&session.stop.run_until_cancelled(checking).await.ok_or_else(interrupted)?) {
        return Err(stopped("the other hosts cannot join"));
    }
    let observed = apply.observe(session, run).await.map_err(|finding| {
        session.report(&[finding]);
        stopped("the other hosts cannot join")
    })?;
    Ok(apply.plan(run, &observed))
}

async fn carry_out(locked: Locked<'_>, run: &Arc<Run>, mut plan: Plan) -> Result<(), Ending> {
    let session = locked.session;
    let changes = driver::list_changes(run, &plan.graph, &ORDER);
    if driver::overwrite_question(&changes).is_some() && !session.options.overwrite_edits {
        return Err(stopped("finishing would discard edits that were made by hand"));
    }
    if !driver::check_plan(session, run, &mut plan, &mut Vec::new())
        || session.download(run, &plan).await.is_err()
    {
        return Err(stopped("the rest cannot be planned"));
    }
    let summary = locked.run_steps(plan.graph).await?;
    session.report(Apply::tidy(run).await.as_slice());
    match summary.failures.first() {
        _ if summary.succeeded() => Ok(()),
        None => Err(interrupted()),
        Some((id, failure)) => {
            let mut ending = stopped(&format!("{id} failed: {}", failure.cause));
            ending.next.splice(..0, Some(failure.fix.clone()).filter(|fix| !fix.is_empty()));
            Err(ending)
        }
    }
}
