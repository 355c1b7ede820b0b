//! The pod network, DNS and the service load balancer.

mod dns;

use std::sync::Arc;

use super::{Plan, Run};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    if run.is_ours() {
        dns::plan(run, plan);
    }
}
