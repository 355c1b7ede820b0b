//! The kernel's version, modules and cgroups.

use semver::Version;

use super::{APPLY_FIXES, Scope, Seen};
use crate::edit::{self, Edit};
use crate::facts::{Family, HostFacts, version_in};
use crate::finding::Finding;
use crate::render::kernel::Module;
use crate::spec::{Setting, setting};

const IGNORED_ERRORS: &Setting = setting::KUBEADM_IGNORE_PREFLIGHT_ERRORS;
/// kubeadm's one name for its checks of the kernel and cgroups.
const SYSTEM_VERIFICATION: &str = "SystemVerification";

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    if !seen.is_new_node() {
        return Vec::new();
    }
    let mut findings = modules(scope, seen.facts);
    findings.extend(version(scope, seen.facts));
    findings.extend(controllers(seen.facts));
    findings.extend(cgroup_v1(scope, seen));
    findings
}

fn modules(scope: &Scope, facts: &HostFacts) -> Vec<Finding> {
    let (disabled, absent): (Vec<Module>, Vec<Module>) = facts
        .missing_modules(scope.spec)
        .into_iter()
        .partition(|module| facts.disabled_modules.contains(&module.name));
    let mut findings = Vec::new();
    if !disabled.is_empty() {
        let message = format!("the host forbids loading {}", describe(&disabled));
        findings.push(Finding::error("kernel-feature-missing", message).fix(
            "remove the module's `install` line from /etc/modprobe.d; \
             with kernel.modules_disabled, list it in /etc/modules-load.d and reboot",
        ));
    }
    if absent.is_empty() {
        return findings;
    }
    let lacks = format!("kernel {} has no {}", facts.kernel, describe(&absent));
    findings.push(if let Some(package) = facts.extra_modules_package() {
        Finding::note("kernel-feature-missing", format!("{lacks}; {package} will be installed"))
            .fix(APPLY_FIXES)
    } else {
        let package = match facts.family() {
            Some(Family::RedHat) => "kernel-modules-extra for the running kernel",
            _ => "the running kernel's extra modules",
        };
        Finding::error("kernel-feature-missing", lacks).fix(format!(
            "install {package}, or boot a kernel that has them; after a kernel upgrade, reboot first"
        ))
    });
    findings
}

/// `a, b (for X), c (for Y)`.
fn describe(modules: &[Module]) -> String {
    let describe_group = |group: &[Module]| {
        let names: Vec<&str> = group.iter().map(|module| module.name.as_str()).collect();
        format!("{} (for {})", names.join(", "), group[0].needed_by)
    };
    modules.chunk_by(|a, b| a.needed_by == b.needed_by).map(describe_group).collect::<Vec<_>>().join(", ")
}

fn version(scope: &Scope, facts: &HostFacts) -> Vec<Finding> {
    let (spec, kernel) = (scope.spec, &facts.kernel);
    let older_than = |major, minor| version_in(kernel).is_some_and(|it| it < Version::new(major, minor, 0));
    let mut findings = Vec::new();
    // kubeadm 1.31 accepts 3.10, and from 1.34 it only warns.
    if matches!(spec.version.minor, 32 | 33)
        && older_than(4, 19)
        && !scope.kubeadm_ignores(SYSTEM_VERIFICATION)
    {
        let message =
            format!("kubeadm 1.{} refuses a kernel before 4.19, such as {kernel}", spec.version.minor);
        let finding = Finding::error("kernel-too-old", message)
            .fix(format!("list {SYSTEM_VERIFICATION} in {IGNORED_ERRORS}, or upgrade the kernel"))
            .edit(ignore_system_verification(scope));
        findings.push(scope.blame(finding, &[IGNORED_ERRORS]));
    }
    if spec.kube_proxy.enabled && spec.kube_proxy.mode == "nftables" && older_than(5, 13) {
        let message = format!("kube_proxy_mode nftables needs kernel 5.13, not {kernel}");
        findings.push(Finding::error("kernel-too-old", message).fix("upgrade the kernel, or use iptables"));
    }
    for (addon, on_hosts) in crate::addons::on_hosts(spec) {
        if let Some((major, minor)) =
            on_hosts.oldest_kernel.filter(|(major, minor)| older_than(*major, *minor))
        {
            let message = format!("{addon} supports kernels from {major}.{minor}, not {kernel}");
            let fix = format!("upgrade the kernel, or set an earlier {}_version", addon.to_lowercase());
            findings.push(Finding::warning("kernel-too-old", message).fix(fix));
        }
    }
    findings
}

fn controllers(facts: &HostFacts) -> Option<Finding> {
    let mut missing = vec!["cpu", "cpuset", "memory", "pids"];
    missing.retain(|name| !facts.cgroup_controllers.contains(*name));
    if missing.is_empty() {
        return None;
    }
    let switches: Vec<String> = missing.iter().map(|name| format!("cgroup_enable={name}")).collect();
    Some(
        Finding::error(
            "cgroup-controller-missing",
            format!("cgroup controllers are off: {}", missing.join(", ")),
        )
        .fix(format!("add `{}` to the kernel's command line, and reboot", switches.join(" "))),
    )
}

/// kubeadm and kubelet each refuse it, and neither reads the other's setting.
pub fn cgroup_v1(scope: &Scope, Seen { host, facts, is_new, .. }: Seen) -> Option<Finding> {
    if facts.cgroup_v2 || scope.spec.version < Version::new(1, 35, 0) {
        return None;
    }
    let (mut refusers, mut steps, mut edits) = (Vec::new(), Vec::new(), Vec::new());
    // An upgrade does without kubeadm's preflight.
    if is_new && !scope.kubeadm_ignores(SYSTEM_VERIFICATION) {
        refusers.push("kubeadm");
        steps.push(format!("list {SYSTEM_VERIFICATION} in {IGNORED_ERRORS}"));
        edits.push(ignore_system_verification(scope));
    }
    if crate::render::kubelet::switch(scope.spec, host, "failCgroupV1", "fail-cgroupv1") != Some(false) {
        refusers.push("kubelet");
        steps.push("set failCgroupV1: false in kubelet_config_extra_args".to_owned());
        // The edit replaces the whole map, so it carries what the host has already.
        let mut config = host.kubelet_config.clone();
        config.insert("failCgroupV1".to_owned(), false.into());
        edits.push(Edit::SetVar {
            scope: edit::Scope::Host(host.name.clone()),
            name: setting::KUBELET_CONFIG_EXTRA_ARGS.name.to_owned(),
            value: config.into(),
        });
    }
    if refusers.is_empty() {
        return None;
    }
    let message =
        format!("the host uses cgroup v1, which from 1.35 is refused by {}", refusers.join(" and "));
    let fix = format!("{}; or boot with systemd.unified_cgroup_hierarchy=1", steps.join(" and "));
    Some(edits.into_iter().fold(Finding::error("cgroup-v1", message).fix(fix), Finding::edit))
}

fn ignore_system_verification(scope: &Scope) -> Edit {
    let mut ignored = scope.spec.ignore_preflight_errors.clone();
    ignored.push(SYSTEM_VERIFICATION.to_owned());
    Edit::set(IGNORED_ERRORS, ignored)
}
