//! Kernel settings, swap, SELinux and NetworkManager, now and after a reboot.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::facts::HostFacts;
use crate::phases::files::Delta;
use crate::phases::run::Target;
use crate::phases::{PREPARE, Run, step};
use crate::render;
use crate::spec::Host;
use crate::ssh::script;

/// What `system.sh` has to do, each with its line in the plan.
pub fn tasks(host: &Host, facts: &HostFacts, files: &Delta) -> Vec<(&'static str, &'static str)> {
    let keeps_swap = host.kubelet_config.get("failSwapOn") == Some(&false.into());
    let kernel_unset = render::system::SYSCTLS.iter().any(|key| !facts.sysctls_on.contains(*key));
    let tasks = [
        (
            "kernel",
            "turn on IP forwarding and bridge filtering",
            kernel_unset || files.touches("/etc/modules-load.d"),
        ),
        (
            "swap",
            "turn swap off, also at boot",
            !keeps_swap && (!facts.swap.is_empty() || facts.swap_at_boot),
        ),
        (
            "selinux",
            "make SELinux permissive, also at boot",
            facts.selinux_enforcing || facts.selinux_at_boot,
        ),
        (
            "network-manager",
            "keep NetworkManager off the pods' interfaces",
            files.touches("/etc/NetworkManager"),
        ),
    ];
    tasks.into_iter().filter(|(_, _, due)| *due).map(|(task, summary, _)| (task, summary)).collect()
}

pub fn step(run: &Arc<Run>, target: &Target) -> Step {
    let facts = target.facts;
    let files = Delta::of(facts, render::system::files(run.spec(), facts.active.contains("NetworkManager")));
    let mut tasks = tasks(target.host, facts, &files);
    // An operator who has made a working node enforcing again knows better than we do.
    tasks.retain(|(task, _)| *task != "selinux" || run.newcomers.contains(target.name));
    let step = Step::new(target.name, PREPARE, step::SYSTEM).changes(files.changes(facts));
    if files.is_empty() && tasks.is_empty() {
        return step;
    }
    let run = run.clone();
    tasks.iter().fold(step, |step, (_, summary)| step.change(*summary)).run(|progress| async move {
        let target = run.target(&progress.id.host)?;
        files.apply(&target).await?;
        let names: Vec<&str> = tasks.iter().map(|(task, _)| *task).collect();
        // Emptying a full swap device takes minutes.
        target.act(&progress, script!("system.sh").args(&names).deadline(600)).await?;
        Ok(Done::Changed(if names.is_empty() {
            "wrote settings".into()
        } else {
            format!("set up {}", names.join(", "))
        }))
    })
}
