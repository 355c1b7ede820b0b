//! Where the inventory and a running cluster disagree in ways that no run changes.

use serde_json::Value;

use crate::edit::{Edit, Scope};
use crate::facts::{HostFacts, Mismatch, Record, Standing, Survey};
use crate::finding::Finding;
use crate::spec::{Change, EndpointMode, Fixed, Kind, Spec, setting};

/// Certificates that end sooner than this get a warning.
const EXPIRY_WARNING_DAYS: i64 = 30;

pub fn drift(survey: &Survey) -> Vec<Finding> {
    let Some(live) = survey.live() else { return Vec::new() };
    let spec = &survey.spec;
    let mut findings: Vec<Finding> =
        survey.mismatches.iter().map(|mismatch| install_only(&survey.wanted, mismatch)).collect();

    let unlisted = survey.unlisted_nodes();
    if !unlisted.is_empty() {
        findings.push(
            Finding::warning(
                "node-not-in-inventory",
                "the cluster has nodes that the inventory does not list; they are left alone",
            )
            .fix("add them to the inventory, or take them out with `keelwright remove`")
            .hosts(unlisted.iter().map(|node| node.name())),
        );
    }
    for member in live.etcd_members().iter().filter(|member| !member.healthy && !member.learner) {
        findings.push(
            Finding::warning("etcd-member-unhealthy", format!("etcd member {} is unhealthy", member.label()))
                .fix("bring its host back, or take it out with `keelwright remove`"),
        );
    }
    if live.ours && spec.endpoint.mode == EndpointMode::Direct && spec.control_planes().count() > 1 {
        let message = format!(
            "the cluster's endpoint is one control plane, {}, and fails with it",
            survey.layout.endpoint()
        );
        findings.push(
            Finding::warning("endpoint-single-host", message)
                .fix("give it a VIP or a load balancer in the inventory; apply then moves every node to it"),
        );
    }
    for host in spec.nodes().filter(|host| survey.standing(&host.name) == Standing::Member) {
        let (Some(facts), Some(layout)) = (survey.facts.get(&host.name), survey.layout.node(&host.name))
        else {
            continue;
        };
        let mut report = |finding: Finding| findings.push(finding.host(&host.name));
        if let Some(node) = survey.node_of(&host.name).filter(|node| !node.is_ready() && node.is_verified()) {
            let message = format!("the node is not Ready: {}", node.complaint());
            report(Finding::warning("node-not-ready", message).fix("`keelwright doctor` names the cause"));
        }
        if let Some(wanted) = host.ip.filter(|ip| *ip != layout.ip) {
            let message =
                format!("the node joined with the address {}, but the inventory says {wanted}", layout.ip);
            let fix =
                "correct the inventory; to change the address, `keelwright remove` the host and add it again";
            report(
                Finding::warning("node-address-differs", message)
                    .fix(fix)
                    .setting(setting::IP)
                    .at(host.place_of(setting::IP)),
            );
        }
        for (row, binary, wanted) in [
            (setting::CONTAINERD_VERSION, "containerd", &spec.runtime.containerd),
            (setting::RUNC_VERSION, "runc", &spec.runtime.runc),
        ] {
            if let Some(installed) =
                facts.versions.get(binary).filter(|version| *version != wanted && spec.is_set(row))
            {
                let message = format!("the node runs {binary} {installed}; {wanted} goes only on new hosts");
                let fix = "`keelwright upgrade` brings the nodes to a later release";
                report(
                    Finding::note("runtime-version-differs", message)
                        .fix(fix)
                        .setting(row)
                        .at(spec.place(row)),
                );
            }
        }
        api_certificate(facts).into_iter().for_each(report);
    }
    findings
}

/// A warning, as other control planes may serve.
pub(super) fn api_certificate(facts: &HostFacts) -> Option<Finding> {
    let end = facts.kube.api_certificate_expiry()?;
    let finding = match end.as_second() - jiff::Timestamp::now().as_second() {
        ..0 => Finding::warning(
            "certificate-expired",
            format!("the API server's certificate expired on {}", end.strftime("%F")),
        ),
        left if left / 86_400 < EXPIRY_WARNING_DAYS => Finding::warning(
            "certificate-expiring",
            format!("the API server's certificate expires in {} days", left / 86_400),
        ),
        _ => return None,
    };
    Some(finding.fix("run `keelwright certs renew`; auto_renew_certificates keeps them renewed"))
}

/// Without the record, a run would take the inventory's word for settings that cannot change.
pub fn unreadable_record(survey: &Survey) -> Option<Finding> {
    let why = survey.live()?.record.as_ref()?.as_ref().err()?;
    let message = format!("the cluster's record, ConfigMap kube-system/{}, {why}", Record::NAME);
    let fix = "use the Keelwright that wrote it, or a later one; if it was edited, restore its cluster.json";
    Some(Finding::error("record-unreadable", message).fix(fix))
}

/// If this is waived, the cluster's value is the one that is used.
pub(super) fn install_only(spec: &Spec, mismatch: &Mismatch) -> Finding {
    let &Mismatch { setting: row, ref host, ref inventory, ref cluster } = mismatch;
    let shown = |value: &Value| match value {
        Value::Null => "none".to_owned(),
        value => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
    };
    let message = format!("{row} gives {}, but the running cluster has {}", shown(inventory), shown(cluster));
    let back = if cluster.is_null() {
        format!("remove {row}")
    } else {
        format!("make the inventory say {}", shown(cluster))
    };
    let fix = match row.by_upgrade {
        true => format!("run `keelwright upgrade`, or {back}"),
        false if row.change == Change::EndpointMove => {
            format!("{back}; on a running cluster of Keelwright's, `keelwright apply` moves the endpoint")
        }
        false => format!("{back}: this is fixed at install"),
    };
    let (scope, place) = match host.as_ref().and_then(|host| spec.host(host)) {
        Some(host) => (Scope::Host(host.name.clone()), host.place_of(row)),
        None => (Scope::Cluster, spec.place(row)),
    };
    let finding = Finding::error("setting-install-only", message).fix(fix).setting(row).at(place).hosts(host);
    // A key of a map cannot be set alone, and a switch may be only one of several that decide.
    let is_switch = row.kind == Kind::Bool && matches!(row.fixed, Some(Fixed::Implied(_)));
    if cluster.is_null() || row.name.contains('.') || is_switch {
        return finding;
    }
    finding.edit(Edit::SetVar { scope, name: row.name.to_owned(), value: cluster.clone() })
}
