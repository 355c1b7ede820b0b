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

pub fn write(run: &Arc<Run>, target: &Target, line: &str) -> Step {
    let step = Step::new(target.name, ENDPOINT, step::HOSTS_FILE);
    if target.facts.texts.get("/etc/hosts").is_some_and(|text| text.lines().any(|has| has == line)) {
        return step;
    }
    let (run, line) = (run.clone(), line.to_owned());
    step.change(format!("add `{line}` to /etc/hosts")).run(|progress| async move {
        run.target(&progress.id.host)?.act(&progress, script!("hosts_file.sh").arg(&line)).await?;
        Ok(Done::Changed(format!("added `{line}` to /etc/hosts")))
    })
}
