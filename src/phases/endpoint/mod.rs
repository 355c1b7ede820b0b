//! The VIP or load balancer in front of the API.

pub(super) mod haproxy;
pub(super) mod hosts_file;
pub(super) mod kube_vip;
pub mod moving;
pub(super) mod repoint;

use std::sync::Arc;

use crate::steps::{Plan, Run};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    hosts_file::plan(run, plan);
    kube_vip::plan(run, plan);
    haproxy::plan(run, plan, run.new_nodes().any(|target| target.node.roles.control_plane));
}
