//! Tries the endpoint that a running cluster is to move to.

use serde_json::Value;

use super::Prober;
use crate::checks::cluster::endpoint_move as judge;
use crate::checks::hosts::{Scope, occupied};
use crate::facts::EndpointMove;
use crate::facts::probe::{self, Question};
use crate::finding::Finding;
use crate::spec::EndpointMode;
use crate::ssh::Pool;
use crate::steps::Run;

pub async fn endpoint_move(run: &Run, planned: &EndpointMove, pool: &Pool) -> Vec<Finding> {
    let (to, scope) = (&planned.to, Scope::new(&planned.after, None));
    let prober = Prober { scope: &scope, pool, sites: &Default::default(), progress: &|_| {} };
    let from_each_node = |question: Question| {
        let nodes = scope.hosts().filter(|seen| seen.host.is_node());
        prober.ask_each(nodes.map(|seen| (seen, question.clone())).collect())
    };
    let mut findings = Vec::new();
    if let Some(name) = to.name().filter(|_| !scope.spec.endpoint.write_hosts_file) {
        for (seen, answer) in from_each_node(Question::Name(name.to_owned())).await.0 {
            findings.extend(judge::judge_name(planned, &answer).map(|it| it.host(seen.name())));
        }
    }
    if to.mode == EndpointMode::External {
        let host = to.address.map_or_else(|| to.host.clone(), |address| address.to_string());
        for (seen, answer) in from_each_node(Question::Tls(host, to.port)).await.0 {
            findings.extend(judge::judge_balancer(planned, &answer).map(|it| it.host(seen.name())));
        }
    }
    let has_begun = run.survey.live().is_some_and(|live| live.endpoint_move().is_some());
    if let Some(vip) = to.vip().filter(|vip| !has_begun && planned.from.vip() != Some(*vip))
        && let Some(witness) = occupied::witness(&scope, vip)
        && let Ok(occupants) = probe::occupants(&pool.link(witness.host), &[vip]).await
    {
        findings.extend(occupied::judge_vip(&scope, witness, &occupants));
    }
    let (workloads, maps) = tokio::join!(
        run.kube.list::<Value>(&["daemonsets,deployments", "--all-namespaces"]),
        run.kube.list(&["configmaps", "-A", "--field-selector=metadata.name=kubernetes-services-endpoint"]),
    );
    match workloads.and_then(|workloads| Ok([workloads, maps?].concat())) {
        Ok(objects) => findings.extend(judge::users_of_old_endpoint(planned, &objects)),
        Err(error) => findings.push(
            Finding::error("api-unavailable", format!("the cluster's workloads cannot be listed: {error}"))
                .fix("run `keelwright doctor`"),
        ),
    }
    findings
}
