//! Kernel settings, swap, SELinux and NetworkManager, now and after a reboot.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::facts::HostFacts;
use crate::phases::{PREPARE, step};
use crate::render::kernel::{self, Sysctl};
use crate::render::{File, kubelet, system};
use crate::ssh::script;
use crate::steps::files::Delta;
use crate::steps::test_pod::{self, Proof};
use crate::steps::{Run, Target};

/// One part of `system.sh`.
#[derive(Clone)]
struct Task {
    name: &'static str,
    /// Its line in the plan.
    summary: &'static str,
    operands: Vec<String>,
}

#[derive(Default)]
struct Work {
    files: Delta,
    tasks: Vec<Task>,
}

impl Work {
    fn write(&mut self, facts: &HostFacts, files: Vec<File>) -> bool {
        let changed = Delta::of(facts, files).write;
        let any = !changed.is_empty();
        self.files.write.extend(changed);
        any
    }

    fn task(&mut self, name: &'static str, summary: &'static str, operands: Vec<String>) {
        self.tasks.push(Task { name, summary, operands });
    }

    fn set_sysctls(&mut self, summary: &'static str, sysctls: &[Sysctl]) {
        if !sysctls.is_empty() {
            self.task(
                "sysctls",
                summary,
                sysctls.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            );
        }
    }
}

pub fn step(run: &Arc<Run>, target: &Target) -> Step {
    let (facts, mut work) = (target.facts, Work::default());
    modules(run, facts, &mut work);
    sysctls(run, target, &mut work);
    inotify(target, &mut work);
    additional_sysctls(target, &mut work);
    swap(run, target, &mut work);
    // An operator who has made a working node enforcing again knows better than we do.
    if (facts.selinux_enforcing || facts.selinux_at_boot) && run.newcomers.contains(target.name) {
        work.task("selinux", "make SELinux permissive, also at boot", Vec::new());
    }
    if facts.active.contains("NetworkManager") && work.write(facts, vec![system::network_manager()]) {
        work.task("network-manager", "keep NetworkManager off the pods' interfaces", Vec::new());
    }

    let Work { files, tasks } = work;
    let mut step = Step::new(target.name, PREPARE, step::SYSTEM).changes(files.changes(facts));
    if files.is_empty() && tasks.is_empty() {
        return step;
    }
    if !facts.missing_modules(run.spec()).is_empty() {
        step = step.needs(step::PACKAGES);
    }
    let run = run.clone();
    tasks.iter().fold(step, |step, task| step.change(task.summary)).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        files.apply(&target).await?;
        let words = tasks.iter().flat_map(|task| [task.name.to_owned(), task.operands.join(" ")]);
        // Emptying a full swap device takes minutes.
        target.act(&progress, script!("system.sh").args(words).deadline(600)).await?;
        test_pod::prove(&run, &target, &progress, Proof::Pod).await?;
        let mut names: Vec<&str> = tasks.iter().map(|task| task.name).collect();
        names.dedup();
        Ok(Done::Changed(if names.is_empty() {
            "wrote settings".into()
        } else {
            format!("set up {}", names.join(", "))
        }))
    })
}

fn modules(run: &Run, facts: &HostFacts, work: &mut Work) {
    let preloaded = kernel::modules(run.spec()).into_iter().filter(|module| module.preload);
    let names: Vec<String> = preloaded.map(|module| module.name).collect();
    let some_unloaded = names.iter().any(|name| facts.unloaded_modules.contains(name));
    if work.write(facts, vec![system::modules(run.spec())]) || some_unloaded {
        work.task("modules", "load the kernel modules, also at boot", names);
    }
}

fn sysctls(run: &Run, target: &Target, work: &mut Work) {
    let mut set = |path, summary, wanted: &[Sysctl]| {
        work.write(target.facts, vec![system::sysctls(path, wanted)]);
        let mut differing = wanted.to_vec();
        differing.retain(|(key, value)| target.facts.sysctls.get(*key) != Some(value));
        work.set_sysctls(summary, &differing);
    };
    set(system::NETWORK_SYSCTLS, "turn on IP forwarding and bridge filtering", &kernel::NETWORK);
    if protects_kernel_defaults(run, target) {
        set(system::KUBELET_SYSCTLS, "set the sysctls that protectKernelDefaults demands", &kernel::KUBELET);
    }
}

/// One that is taken out of the inventory keeps its value until a reboot.
fn additional_sysctls(target: &Target, work: &mut Work) {
    let (facts, wanted) = (target.facts, &target.host.sysctls);
    let file = (!wanted.is_empty()).then(|| system::sysctls(system::INVENTORY_SYSCTLS, wanted));
    let delta = Delta::exactly(facts, Vec::from_iter(file), system::INVENTORY_SYSCTLS);
    work.files = std::mem::take(&mut work.files).and(delta);
    if wanted.iter().any(|(name, value)| facts.sysctl_texts.get(name) != Some(value)) {
        work.task(
            "sysctl-file",
            "set the sysctls of additional_sysctl",
            vec![system::INVENTORY_SYSCTLS.to_owned()],
        );
    }
}

/// A running cluster hands its own kubelet configuration to every node that joins.
fn protects_kernel_defaults(run: &Run, target: &Target) -> bool {
    let shared = run.survey.live().and_then(|live| live.config_maps.get("kubelet-config")?.get("kubelet"));
    kubelet::switch(run.spec(), target.host, "protectKernelDefaults", "protect-kernel-defaults")
        .unwrap_or_else(|| shared.is_some_and(|text| text.contains("protectKernelDefaults: true")))
}

/// Only limits that are too low are touched. A host that is a container cannot change them, and works without.
fn inotify(Target { facts, host, .. }: &Target, work: &mut Work) {
    let is_low = |(key, least): &Sysctl| {
        facts.sysctls.get(*key).is_some_and(|now| now < least) && !facts.read_only_sysctls.contains(*key)
    };
    let raised_before = facts.texts.get(system::INOTIFY_SYSCTLS).map_or("", String::as_str);
    let ours: Vec<Sysctl> = kernel::INOTIFY
        .into_iter()
        .filter(|limit| host.sysctls.iter().all(|(name, _)| name != limit.0))
        .filter(|limit| is_low(limit) || raised_before.contains(limit.0))
        .collect();
    if !ours.is_empty() {
        work.write(facts, vec![system::sysctls(system::INOTIFY_SYSCTLS, &ours)]);
    }
    work.set_sysctls("raise the inotify limits", &ours.into_iter().filter(is_low).collect::<Vec<_>>());
}

fn swap(run: &Run, target: &Target, work: &mut Work) {
    let facts = target.facts;
    if kubelet::runs_with_swap(run.spec(), target.host) {
        work.files
            .remove
            .extend(facts.digests.keys().filter(|path| path.ends_with(system::SWAP_DROP_IN)).cloned());
        return;
    }
    let mut drop_ins: Vec<File> = facts.swap_units.iter().map(|unit| system::swap_off_in(unit)).collect();
    if !facts.swap.is_empty() || facts.swap_at_boot || !drop_ins.is_empty() {
        drop_ins.push(system::swap_off_before_kubelet());
    }
    if work.write(facts, drop_ins) || !facts.swap.is_empty() || facts.swap_at_boot {
        work.task("swap", "turn swap off, also at boot", Vec::new());
    }
}
