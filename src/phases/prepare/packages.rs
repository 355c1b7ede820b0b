//! The few tools that come from the host's own package manager.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::facts::Family;
use crate::finding::Finding;
use crate::phases::run::Target;
use crate::phases::{PREPARE, Plan, Run, step};
use crate::spec::{EndpointMode, Roles, Spec};
use crate::ssh::script;

/// Each command that a host needs, with the package that brings it.
pub fn needed(spec: &Spec, roles: Roles, red_hat: bool) -> Vec<(&'static str, &'static str)> {
    let node = roles.control_plane || roles.worker;
    let holds_vip = roles.control_plane && spec.endpoint.mode == EndpointMode::Haproxy;
    let needs = [
        ("tar", "tar", true),
        ("gzip", "gzip", true),
        ("iptables", "iptables", node),
        ("conntrack", if red_hat { "conntrack-tools" } else { "conntrack" }, node),
        // kubeadm insists on it before 1.32.
        ("ethtool", "ethtool", node && spec.version.minor < 32),
        ("nft", "nftables", node && spec.kube_proxy.mode == "nftables"),
        ("ipset", "ipset", node && spec.kube_proxy.mode == "ipvs"),
        ("haproxy", "haproxy", holds_vip || (node && spec.endpoint.mode == EndpointMode::Localhost)),
        ("keepalived", "keepalived", holds_vip),
    ];
    needs
        .into_iter()
        .filter(|(_, _, needed)| *needed)
        .map(|(command, package, _)| (command, package))
        .collect()
}

pub fn plan(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    let mut missing = needed(run.spec(), target.host.roles, target.facts.family() == Some(Family::RedHat));
    missing.retain(|(command, _)| !target.facts.commands.contains(*command));
    if run.scope.bundle.is_some() && !missing.is_empty() {
        let names = missing.iter().map(|(_, package)| *package).collect::<Vec<_>>().join(" ");
        let message = format!("a bundle holds no OS packages, and these are not installed: {names}");
        let fix = "install them; or, if the hosts reach a package source, add --waive bundle-needs-packages";
        plan.findings.push(Finding::error("bundle-needs-packages", message).fix(fix).host(target.name));
    }
    plan.add(step(run, target, missing));
}

fn step(run: &Arc<Run>, target: &Target, missing: Vec<(&'static str, &'static str)>) -> Step {
    let step = Step::new(target.name, PREPARE, step::PACKAGES);
    if missing.is_empty() {
        return step;
    }
    let names = missing.iter().map(|(_, package)| *package).collect::<Vec<_>>().join(", ");
    let run = run.clone();
    step.change(format!("install the packages {names}")).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        progress.doing(format!("installing {names}"));
        // The proxy's address may hold a password, so it travels in a private file.
        let variables = crate::render::containerd::proxy_variables(run.spec(), target.node);
        let variables: String =
            variables.iter().map(|(name, value)| format!("{}={value}\n", name.to_lowercase())).collect();
        if !variables.is_empty() {
            target.put([crate::render::File::new("/run/keelwright/proxy", variables).private()]).await?;
        }
        // Detached, as a package manager that is cut off half way leaves the host in need of repair.
        let script = script!("packages.sh")
            .args(missing.iter().map(|(command, package)| format!("{command}={package}")));
        let output = target.link.job("packages", &script.words(), 900, &|line| progress.log(line)).await?;
        if !output.ok() {
            return Err(crate::phases::run::explained(
                &format!("cannot install {names}"),
                &(output.stdout + &output.stderr),
            ));
        }
        Ok(Done::Changed(format!("installed {names}")))
    })
}
