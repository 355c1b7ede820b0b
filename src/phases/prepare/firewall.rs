//! Opens the cluster's ports in firewalld or ufw, or turns them off, as `keelwright_firewall` says.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::checks::hosts::firewall_of;
use crate::checks::hosts::needs::{self, Callers};
use crate::engine::{Done, Step};
use crate::phases::{PREPARE, step};
use crate::render::File;
use crate::spec::{FirewallPolicy, Roles, Spec};
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::rollout::Rollout;
use crate::steps::test_pod::{self, Proof};
use crate::steps::{Plan, Run, Target};

/// The shell function `close_firewall`, for `reset`.
pub const SHELL: &str = include_str!("firewall_rules.sh");
/// firewalld allows a zone's name 17 characters, and a policy's 18.
const POD_ZONE: &str = "keelwright-pods";

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    let mut rollout = Rollout::one_at_a_time();
    for target in run.targets() {
        let joins_as_etcd =
            !target.host.is_node() && (run.survey.live().is_none() || target.facts.kube.etcd_data.is_none());
        let is_new = run.newcomers.contains(target.name) || joins_as_etcd;
        match step(run, &target, is_new) {
            Some(step) if is_new => plan.add(step),
            Some(step) if run.is_ours() => plan.add_for_member(run, rollout.next(step)),
            _ => {}
        }
    }
}

/// `None` for a host that has no firewall, or whose firewall is the operator's business.
fn step(run: &Arc<Run>, target: &Target, is_new: bool) -> Option<Step> {
    let (spec, firewall) = (run.spec(), firewall_of(target.facts)?);
    let (verb, files) = match spec.firewall {
        FirewallPolicy::Leave => return None,
        FirewallPolicy::Disable => ("disable", Vec::new()),
        FirewallPolicy::Configure if firewall == "ufw" => ("configure", ufw_files(spec, target.host.roles)),
        FirewallPolicy::Configure => ("configure", firewalld_files(spec, target.host.roles)),
    };
    let files = Delta::of(target.facts, files);
    // Until `system` has made SELinux permissive, its policy may keep firewalld from answering.
    let step = Step::new(target.name, PREPARE, step::FIREWALL)
        .needs(step::SYSTEM)
        .changes(files.changes(target.facts));
    // On a host that has yet to join, the files do not prove that an earlier run loaded them.
    if verb == "configure" && files.is_empty() && !is_new {
        return Some(step);
    }
    let run = run.clone();
    Some(step.change(format!("{verb} {firewall}")).run(move |progress| async move {
        let target = run.target(&progress.id.host)?;
        files.apply(&target).await?;
        target
            .act(&progress, script!("firewall.sh").using(SHELL).args([verb, firewall]).deadline(180))
            .await?;
        test_pod::prove(&run, &target, &progress, Proof::Pod).await?;
        Ok(Done::Changed(format!("{verb}d {firewall}")))
    }))
}

/// Port or range, and protocol. Open to any source, so that adding a host changes nothing on the others.
fn ports(spec: &Spec, roles: Roles) -> BTreeSet<(String, String)> {
    let called = needs::of(spec, roles).into_iter().filter(|need| need.callers != Callers::Nobody);
    let mut ports: BTreeSet<_> =
        called.map(|need| (need.port.1.to_string(), need.port.0.name().to_owned())).collect();
    // Elsewhere a NodePort's packets are forwarded; with IPVS they are delivered to the host first.
    if spec.kube_proxy.mode == "ipvs" && (roles.control_plane || roles.worker) {
        let range = spec.control_plane.apiserver_args.get("service-node-port-range");
        let range = range.filter(|range| range.chars().all(|c| c.is_ascii_digit() || c == '-'));
        ports.extend(
            ["tcp", "udp"].map(|protocol| {
                (range.map_or("30000-32767", String::as_str).to_owned(), protocol.to_owned())
            }),
        );
    }
    ports
}

/// Files of our own, so that none of the operator's zones is edited and removing them undoes it all.
fn firewalld_files(spec: &Spec, roles: Roles) -> Vec<File> {
    let document = |path: String, element: &str, target: &str, lines: Vec<String>| {
        let body: String = lines.iter().map(|line| format!("  {line}\n")).collect();
        File::new(
            path,
            format!(
                "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<{element} target=\"{target}\">\n{body}</{element}>\n"
            ),
        )
    };
    let policy = |name: &str, target, to: &str, rules: Vec<String>| {
        let zones =
            vec![r#"<ingress-zone name="ANY"/>"#.to_owned(), format!(r#"<egress-zone name="{to}"/>"#)];
        document(
            format!("/etc/firewalld/policies/keelwright-{name}.xml"),
            "policy",
            target,
            [zones, rules].concat(),
        )
    };
    let ports = ports(spec, roles)
        .into_iter()
        .map(|(port, protocol)| format!(r#"<port port="{port}" protocol="{protocol}"/>"#));
    let protocols = needs::protocols(spec, roles)
        .into_iter()
        .map(|(number, _)| format!(r#"<protocol value="{number}"/>"#));
    let mut files = vec![policy("ports", "CONTINUE", "HOST", ports.chain(protocols).collect())];
    if roles.control_plane || roles.worker {
        let sources =
            [spec.network.pods, spec.network.services].map(|range| format!(r#"<source address="{range}"/>"#));
        let zone = [&sources[..], &["<forward/>".to_owned()]].concat();
        files.push(document(format!("/etc/firewalld/zones/{POD_ZONE}.xml"), "zone", "ACCEPT", zone));
        files.push(policy("to-pods", "ACCEPT", POD_ZONE, Vec::new()));
    }
    files
}

/// ufw keeps its rules in one shared file, so ours are listed beside it: its commands, a line each.
fn ufw_files(spec: &Spec, roles: Roles) -> Vec<File> {
    let mut lines: Vec<String> = ports(spec, roles)
        .iter()
        .map(|(port, protocol)| format!("allow {}/{protocol}", port.replace('-', ":")))
        .collect();
    if roles.control_plane || roles.worker {
        let pods = spec.network.pods;
        lines.extend([
            format!("allow from {pods}"),
            format!("route allow from {pods}"),
            format!("route allow to {pods}"),
        ]);
    }
    lines.extend(needs::protocols(spec, roles).iter().map(|(number, _)| format!("protocol {number}")));
    vec![File::new("/etc/ufw/keelwright.list", lines.join("\n") + "\n")]
}
