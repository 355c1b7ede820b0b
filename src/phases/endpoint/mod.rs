//! The VIP or load balancer in front of the API.

pub(super) mod haproxy;
mod hosts_file;
mod kube_vip;

use std::sync::Arc;

use super::{Plan, Run};
use crate::spec::EndpointMode;

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    hosts_file::plan(run, plan);
    kube_vip::plan(run, plan);
    if !run.is_ours() {
        return;
    }
    match run.spec().endpoint.mode {
        EndpointMode::Haproxy | EndpointMode::Localhost => haproxy::plan(run, plan),
        EndpointMode::Direct | EndpointMode::External | EndpointMode::KubeVip => {}
    }
}
