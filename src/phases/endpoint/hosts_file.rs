//! The endpoint's name in a marked block of `/etc/hosts`.

use std::sync::Arc;

use crate::engine::{Done, Step};
use crate::phases::{ENDPOINT, step};
use crate::ssh::script;
use crate::steps::{Plan, Run, Target};

pub fn plan(run: &Arc<Run>, plan: &mut Plan) {
    // A line is never taken away here: a running node may depend on it.
    let Some((name, address)) = run.survey.hosts_file_entry() else { return };
    let line = format!("{address} {name}");
    for target in run.new_nodes() {
        plan.add(write(run, &target, &line));
    }
    for target in run.our_members().filter(|_| run.spec().endpoint.write_hosts_file) {
        plan.add_for_member(run, write(run, &target, &line));
    }
}

/// `lines` become the whole block.
pub fn write(run: &Arc<Run>, target: &Target, lines: &str) -> Step {
    let step = Step::new(target.name, ENDPOINT, step::HOSTS_FILE);
    let held = target.facts.texts.get("/etc/hosts").map_or("", String::as_str);
    let Some(line) = lines.lines().find(|line| held.lines().all(|has| has != *line)) else { return step };
    let (run, line, lines) = (run.clone(), line.to_owned(), lines.to_owned());
    step.change(format!("add `{line}` to /etc/hosts")).run(|progress| async move {
        run.target(&progress.id.host)?.act(&progress, script!("hosts_file.sh").arg(&lines)).await?;
        Ok(Done::Changed(format!("added `{line}` to /etc/hosts")))
    })
}
