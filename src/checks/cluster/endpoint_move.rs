//! What must hold before every node is moved to another endpoint.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use crate::checks::hosts::{self, Scope, Seen};
use crate::edit::Edit;
use crate::facts::probe::Answer;
use crate::facts::{EndpointMove, Survey};
use crate::finding::Finding;
use crate::kube::items;
use crate::spec::{Change, EndpointMode, ServedEndpoint, router_id, setting};
use crate::text;

/// What `drift` says of the endpoint, and a move makes untrue.
pub fn is_settled_by_move(finding: &Finding) -> bool {
    let row = finding.setting.and_then(setting::named);
    finding.id == "endpoint-single-host"
        || (finding.id == "setting-install-only" && row.is_some_and(|row| row.change == Change::EndpointMove))
}

/// For the operations that would rewrite what a move has half changed.
pub(super) fn unfinished_move(survey: &Survey) -> Option<Finding> {
    let [old, new] = survey.live()?.endpoint_move()?;
    Some(
        Finding::error("endpoint-move-unfinished", format!("the endpoint is on its way from {old} to {new}"))
            .fix("run `keelwright apply` with one of the two in the inventory"),
    )
}

/// They cannot be waived.
pub(super) fn guards(survey: &Survey, scope: &BTreeSet<String>) -> Vec<Finding> {
    let Some(planned) = survey.endpoint_move() else { return Vec::new() };
    if planned.unfinished.is_some() {
        return unfinished_move(survey).into_iter().collect();
    }
    let filtering = survey
        .facts
        .iter()
        .filter(|(_, facts)| facts.digests.contains_key(crate::render::kubelet::ADDRESS_FILTER));
    let filtering: Vec<&String> = filtering.map(|(host, _)| host).collect();
    if !filtering.is_empty() {
        let finding =
            Finding::error("endpoint-move-clash", "these kubelets may call only the present endpoint");
        return vec![
            finding.fix("first apply with kubelet_systemd_hardening off, then move").hosts(filtering),
        ];
    }
    let during = planned.during();
    let members = Scope::new(&during, None);
    let blame = |finding: Finding| members.blame(finding, hosts::VIP_SETTINGS);
    let mut findings = Vec::from_iter(clash(&planned.from, &planned.to).map(blame));
    let blocked = |why: &str, fix: &str| {
        Finding::error(
            "endpoint-move-blocked",
            format!("every node has to move to {}, but {why}", planned.to),
        )
        .fix(fix)
    };
    for node in survey.unlisted_nodes() {
        let fix = "list it, or take it out with `keelwright remove`";
        findings.push(blocked("the inventory does not list this one", fix).host(node.name()));
    }
    for host in during.spec.nodes() {
        let finding = if survey.unreachable.contains_key(&host.name) {
            blocked("this one is unreachable", "bring it back, or take it out with `keelwright remove`")
        } else if !scope.contains(&host.name) {
            blocked("--limit leaves this one out", "leave out --limit")
        } else {
            continue;
        };
        findings.push(finding.host(&host.name));
    }
    for seen in members.hosts() {
        let placed = hosts::vip_placement(&members, seen).filter(|_| planned.from.vip() != planned.to.vip());
        let found = placed.into_iter().chain(taken_balancer_ports(&members, seen));
        findings.extend(found.map(|finding| finding.host(seen.name())));
    }
    findings
}

/// The ports that HAProxy is to have on a member, and that another program has.
pub fn taken_balancer_ports(scope: &Scope, seen: Seen) -> Vec<Finding> {
    let ports = scope.spec.endpoint.haproxy_ports(seen.host.roles);
    let runs_ours = seen.facts.active.contains(crate::render::balancer::HAPROXY_UNIT);
    let holders =
        seen.facts.listening.iter().filter(|it| it.protocol == "tcp" && ports.contains_key(&it.port));
    holders
        .filter(|holder| !runs_ours || holder.process != "haproxy")
        .map(|holder| {
            let message = format!("{} listens on TCP {}, which HAProxy needs", holder.process, holder.port);
            Finding::error("port-in-use", message).fix("give the endpoint another port")
        })
        .collect()
}

/// Why the two cannot answer side by side.
fn clash(from: &ServedEndpoint, to: &ServedEndpoint) -> Option<Finding> {
    let two_moves = "move to `localhost` mode first, and from there to this endpoint";
    let id = |it: &ServedEndpoint| it.router_id.or(it.address.map(router_id));
    let both = |mode: EndpointMode| from.mode == mode && to.mode == mode;
    let (why, fix) = if from.mode != to.mode && from.address.is_some() && from.address == to.address {
        ("both have the same address", format!("choose another address, or {two_moves}"))
    } else if both(EndpointMode::KubeVip) && (from.address, from.port) != (to.address, to.port) {
        ("kube-vip serves one address and port at a time", two_moves.to_owned())
    } else if both(EndpointMode::Haproxy) && from.address != to.address && id(from) == id(to) {
        (
            "both have the same VRRP router id",
            format!("set {} to a free one", setting::KEELWRIGHT_VRRP_ROUTER_ID),
        )
    } else {
        return None;
    };
    let message = format!("{from} cannot keep answering while nodes move to {to}, as {why}");
    Some(Finding::error("endpoint-move-clash", message).fix(fix))
}

/// What a node makes of the new endpoint's name. One that stays may lead to the old address until the new one is up.
pub fn judge_name(planned: &EndpointMove, answer: &Answer) -> Option<Finding> {
    let (name, address) = (planned.to.name()?, planned.to.address);
    let why = name_fault(address, answer)?;
    let record = address.map_or_else(|| format!("for {name}"), |it| format!("that resolves {name} to {it}"));
    if planned.from.host == name {
        let fix =
            format!("change it to a record {record} once the run has raised that address; it waits there");
        return Some(Finding::warning("endpoint-resolves-elsewhere", format!("{name} {why}")).fix(fix));
    }
    let row = setting::KEELWRIGHT_WRITE_HOSTS_FILE;
    let finding = Finding::error("endpoint-unresolved", format!("the new endpoint {name} {why}"));
    Some(match address {
        Some(_) => finding.fix(format!("add a DNS record {record}, or set {row}")).edit(Edit::set(row, true)),
        None => finding.fix(format!("add a DNS record {record}")),
    })
}

pub fn name_fault(wanted: Option<IpAddr>, answer: &Answer) -> Option<String> {
    match (answer, wanted) {
        (Answer::Addresses(found), Some(wanted)) if !found.contains(&wanted) => {
            Some(format!("resolves to {answer} instead of {wanted}"))
        }
        (Answer::Addresses(_), _) => None,
        _ => Some("does not resolve".to_owned()),
    }
}

/// What a node hears from the operator's load balancer, which has to lead to this cluster already.
pub fn judge_balancer(planned: &EndpointMove, answer: &Answer) -> Option<Finding> {
    let ca = &planned.after.live()?.ca_pem;
    let why = match answer {
        Answer::Tls(Some(certificate)) if certificate.is_signed_by(ca) == Some(false) => {
            "its certificate is not this cluster's".to_owned()
        }
        Answer::Tls(_) => return None,
        other => other.to_string(),
    };
    Some(
        Finding::error("endpoint-unreachable", format!("{} does not lead to the API: {why}", planned.to))
            .fix(
                "have it pass TCP to the control planes; `keelwright haproxy-config` prints a configuration",
            ),
    )
}

/// Calico and Cilium can be told of the API's address, which they then keep. `objects` are workloads and ConfigMaps.
pub fn users_of_old_endpoint(planned: &EndpointMove, objects: &[Value]) -> Option<Finding> {
    const VARIABLE: &str = "KUBERNETES_SERVICE_HOST";
    let (from, to) = (&planned.from, &planned.to);
    let kept_names = crate::render::api_server::names(&planned.after.spec, &planned.after.layout);
    let is_old = |host: &Value| match from.mode {
        _ if from.url() == to.url() => false,
        // A control plane goes on answering, but a name leaves its certificate.
        EndpointMode::Direct => from.name().is_some_and(|name| *host == name && !kept_names.contains(name)),
        EndpointMode::Localhost => host == "127.0.0.1" || host == "localhost",
        _ => {
            *host == from.host
                || from.address.is_some_and(|it| *host == it.to_string() && Some(it) != to.address)
        }
    };
    let users = objects.iter().filter(|object| {
        let containers = items(&object["spec"]["template"]["spec"]["containers"]);
        let variables: Vec<&Value> = containers.flat_map(|container| items(&container["env"])).collect();
        let value = |name: &str| {
            let own = variables.iter().find(|variable| variable["name"] == name);
            own.map_or(&object["data"][name], |variable| &variable["value"])
        };
        is_old(value(VARIABLE))
            && value("KUBERNETES_SERVICE_PORT").as_str().and_then(|it| it.parse().ok()) == Some(from.port)
    });
    let name = |object: &Value| {
        let [kind, space, name] =
            [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
                .map(|it| it.as_str().unwrap_or_default());
        format!("{kind} {space}/{name}")
    };
    let users = text::list(users.map(name));
    (!users.is_empty()).then(|| {
        Finding::error(
            "endpoint-still-used",
            format!("{VARIABLE} names {from} in {users}, and it stops answering"),
        )
        .fix("point those at a control plane's own address until the move has ended, or waive this")
    })
}
