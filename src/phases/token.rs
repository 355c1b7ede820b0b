//! Makes this run's token, if any host is to join.

use std::sync::Arc;

use super::{TOKEN, step};
use crate::engine::{Done, Step};
use crate::steps::{Plan, Run, token};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let joiners: Vec<_> = run.new_nodes().filter(|target| target.name != run.first).collect();
    if joiners.is_empty() {
        return;
    }
    let planes = joiners.iter().any(|target| target.node.roles.control_plane);
    let what = if planes { "a join token and a certificate key" } else { "a join token" };
    let step = Step::new(&run.first, TOKEN, step::TOKEN).needs(step::INIT).needs(step::HAND_OVER);
    let run = run.clone();
    plan.add(step.change(format!("create {what}, and revoke at the end")).run(move |_| async move {
        token::create(&run, planes).await?;
        Ok(Done::Changed(format!("created {what}")))
    }));
}
