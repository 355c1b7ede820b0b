//! The few tools that come from the host's own package manager.

use std::sync::Arc;
use std::time::Duration;

use crate::backoff::Backoff;
use crate::diagnose;
use crate::engine::{Done, Failure, Progress, Step};
use crate::facts::{Family, HostFacts};
use crate::finding::Finding;
use crate::phases::{PREPARE, step};
use crate::render::balancer;
use crate::spec::{Host, Roles, Spec};
use crate::ssh::{JobKind, Output, script};
use crate::steps::{Plan, Run, Target, wait};

/// For how long a package source may be away.
const RETRY_SECONDS: u64 = 120;

/// The families name some packages differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Debian,
    Rhel8,
    /// RHEL 9 and later, where `iptables` may mean the legacy programs from EPEL.
    Rhel,
}

impl Distribution {
    fn of(facts: &HostFacts) -> Self {
        match facts.family() {
            Some(Family::RedHat) if facts.release().is_some_and(|release| release <= 8) => Self::Rhel8,
            Some(Family::RedHat) => Self::Rhel,
            Some(Family::Debian) | None => Self::Debian,
        }
    }
}

/// Whether a download can be put in place before any package is installed.
pub fn can_unpack(facts: &HostFacts) -> bool {
    ["tar", "gzip", "find"].iter().all(|name| facts.commands.contains(*name))
}

/// Each command that a host needs, with the package that brings it.
pub fn needed(spec: &Spec, roles: Roles, distribution: Distribution) -> Vec<(&'static str, &'static str)> {
    let node = roles.control_plane || roles.worker;
    let holds_vip = roles.control_plane && !spec.endpoint.keepalived_vips().is_empty();
    // Only kubeadm before 1.32 insists on conntrack and ethtool.
    let old_kubeadm = node && spec.version.minor < 32;
    let needs = [
        ("tar", "tar", true),
        ("gzip", "gzip", true),
        ("find", "findutils", true),
        ("cmp", "diffutils", true),
        ("iptables", if distribution == Distribution::Rhel { "iptables-nft" } else { "iptables" }, node),
        (
            "conntrack",
            if distribution == Distribution::Debian { "conntrack" } else { "conntrack-tools" },
            old_kubeadm,
        ),
        ("ethtool", "ethtool", old_kubeadm),
        ("nft", "nftables", node && spec.kube_proxy.mode == "nftables"),
        ("ipset", "ipset", node && spec.kube_proxy.mode == "ipvs"),
        ("haproxy", "haproxy", !spec.endpoint.haproxy_ports(roles).is_empty()),
        ("keepalived", "keepalived", holds_vip),
    ];
    needs
        .into_iter()
        .filter(|(_, _, needed)| *needed)
        .map(|(command, package, _)| (command, package))
        .collect()
}

/// A package to install, and the command or `module:NAME` that proves it came.
#[derive(Clone)]
struct Missing {
    proof: String,
    package: String,
}

fn missing(spec: &Spec, host: &Host, facts: &HostFacts) -> Vec<Missing> {
    let mut missing: Vec<Missing> = needed(spec, host.roles, Distribution::of(facts))
        .into_iter()
        .filter(|(command, _)| !facts.commands.contains(*command))
        .map(|(command, package)| Missing { proof: command.to_owned(), package: package.to_owned() })
        .collect();
    if let Some(package) = facts.extra_modules_package().filter(|_| host.is_node()) {
        let absent =
            facts.missing_modules(spec).into_iter().filter(|it| !facts.disabled_modules.contains(&it.name));
        missing.extend(
            absent
                .map(|module| Missing { proof: format!("module:{}", module.name), package: package.clone() }),
        );
    }
    missing
}

fn packages(missing: &[Missing]) -> Vec<&str> {
    let mut packages: Vec<&str> = missing.iter().map(|each| each.package.as_str()).collect();
    packages.dedup();
    packages
}

pub fn to_install(spec: &Spec, host: &Host, facts: &HostFacts) -> Vec<String> {
    packages(&missing(spec, host, facts)).into_iter().map(str::to_owned).collect()
}

pub fn plan(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    plan_missing(run, target, missing(run.spec(), target.host, target.facts), plan);
}

/// For a member that is to start HAProxy or keepalived.
pub fn plan_balancer(run: &Arc<Run>, target: &Target, plan: &mut Plan) {
    let mut missing = missing(run.spec(), target.host, target.facts);
    let units = [("haproxy", balancer::HAPROXY_UNIT), ("keepalived", balancer::KEEPALIVED_UNIT)];
    missing.retain(|it| units.iter().any(|(name, unit)| it.proof == *name && !target.facts.runs(unit)));
    if !missing.is_empty() {
        plan_missing(run, target, missing, plan);
    }
}

/// A step of its own for the package that brings one command. The caller adds it.
pub fn one(
    run: &Arc<Run>,
    target: &Target,
    name: &str,
    (command, package): (&str, &str),
    plan: &mut Plan,
) -> Step {
    let missing = vec![Missing { proof: command.to_owned(), package: package.to_owned() }];
    refuse_with_bundle(run, target, &missing, plan);
    step(run, Step::new(target.name, PREPARE, name), missing)
}

fn plan_missing(run: &Arc<Run>, target: &Target, missing: Vec<Missing>, plan: &mut Plan) {
    refuse_with_bundle(run, target, &missing, plan);
    plan.add(step(run, Step::new(target.name, PREPARE, step::PACKAGES), missing));
}

fn refuse_with_bundle(run: &Run, target: &Target, missing: &[Missing], plan: &mut Plan) {
    if run.scope.bundle.is_some() && !missing.is_empty() {
        let names = packages(missing).join(" ");
        let message = format!("a bundle holds no OS packages, and these are not installed: {names}");
        let fix = "install them; or, if the hosts reach a package source, add --waive bundle-needs-packages";
        plan.findings.push(Finding::error("bundle-needs-packages", message).fix(fix).host(target.name));
    }
}

fn step(run: &Arc<Run>, step: Step, missing: Vec<Missing>) -> Step {
    if missing.is_empty() {
        return step;
    }
    let names = packages(&missing).join(", ");
    let run = run.clone();
    step.change(format!("install the packages {names}")).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        progress.doing(format!("installing {names}"));
        let mut backoff = Backoff::new(Duration::from_secs(2), run.spec().timeouts.duration(RETRY_SECONDS));
        let output = loop {
            let output = install(&run, &target, &progress, &missing).await?;
            let trouble = transient_error(&output.stdout).filter(|_| !output.ok());
            let Some((why, pause)) = trouble.zip(backoff.pause(Duration::ZERO)) else { break output };
            progress.doing(format!("trying again in {} s: {why}", pause.as_secs()));
            wait::pause(&progress, pause).await?;
        };
        if !output.ok() {
            let said = output.stdout + &output.stderr;
            let failure = crate::steps::run::explained(&format!("cannot install {names}"), &said);
            let modules = missing.iter().find(|each| each.proof.starts_with("module:"));
            // Repositories drop the packages of a kernel that has been superseded.
            return Err(match modules.filter(|each| crate::text::tail(&said, 3).concat().contains(&each.package)) {
                Some(Missing { package, .. }) => failure.fix(format!(
                    "if {package} is no longer offered, upgrade the kernel together with its extra modules, and reboot"
                )),
                None => failure,
            });
        }
        Ok(Done::Changed(format!("installed {names}")))
    })
}

async fn install(
    run: &Run,
    target: &Target<'_>,
    progress: &Progress,
    missing: &[Missing],
) -> Result<Output, Failure> {
    supply_proxy(run, target).await?;
    // Detached, as a package manager that is cut off half way leaves the host in need of repair.
    let script = script!("packages.sh")
        .using(ENVIRONMENT)
        .args(missing.iter().map(|Missing { proof, package }| format!("{proof}={package}")));
    Ok(target.link.job(JobKind::Packages, &script.words(), &|line| progress.log(line)).await?)
}

pub const ENVIRONMENT: &str = include_str!("package_environment.sh");

/// For [`ENVIRONMENT`]. The proxy's address may hold a password, so it travels in a private file.
pub async fn supply_proxy(run: &Run, target: &Target<'_>) -> Result<(), Failure> {
    let variables = crate::render::containerd::proxy_variables(run.spec(), target.node);
    let variables: String =
        variables.iter().map(|(name, value)| format!("{}={value}\n", name.to_lowercase())).collect();
    target
        .put(
            (!variables.is_empty())
                .then(|| crate::render::File::new("/run/keelwright/proxy", variables).private()),
        )
        .await
}

/// Only lines about a fetch count: apt also calls a held lock "temporarily unavailable".
pub(super) fn transient_error(said: &str) -> Option<&str> {
    let is_about_a_fetch = |line: &&str| {
        ["Failed to fetch", "Curl error", "Status code"].iter().any(|words| line.contains(words))
    };
    said.lines().filter(is_about_a_fetch).find(|line| diagnose::is_transient(line)).map(str::trim)
}
