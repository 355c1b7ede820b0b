//! A systemd timer that a host should have, or should not.

use std::sync::Arc;

use super::files::Delta;
use super::{Run, Target};
use crate::engine::{Done, Step};
use crate::render::File;
use crate::ssh::Script;

/// Without `files`, the timer is turned off. `purpose` is for people.
pub fn step(
    run: &Arc<Run>,
    target: &Target,
    (phase, name): (&str, &str),
    (unit, purpose): (&'static str, &'static str),
    files: Option<Vec<File>>,
) -> Step {
    let (step, is_wanted) = (Step::new(target.name, phase, name), files.is_some());
    let files = Delta::of(target.facts, files.unwrap_or_default());
    if files.is_empty() && target.facts.runs(unit) == is_wanted {
        return step;
    }
    let (run, verb) = (run.clone(), if is_wanted { "enable" } else { "disable" });
    step.changes(files.changes(target.facts)).change(format!("{verb} {purpose}")).run(
        move |progress| async move {
            let target = run.target(&progress.id.host)?;
            files.apply(&target).await?;
            target.act(&progress, Script::command(["systemctl", verb, "--now", "--quiet", unit])).await?;
            Ok(Done::Changed(format!("{verb}d {purpose}")))
        },
    )
}
