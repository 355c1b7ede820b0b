//! The running cluster's screen: its refreshing, and its list of operations.

use semver::Version;

use super::{backups, edits, go_to, jobs};
use crate::edit::Edit;
use crate::finding::Finding;
use crate::ops::{Operation, Reboot, Upgrade, possible_releases};
use crate::spec::setting;
use crate::text;
use crate::tui::keys::Action;
use crate::tui::state::{
    App, BackupQuestion, Body, Dialog, Effect, Focus, Kind, Live, Next, Plan, Step, Task, Tone,
};

pub fn act(app: &mut App, action: Action) {
    let offered = app.offered_operations();
    match (action, app.operations.cursor.of(&offered)) {
        (Action::Move(to), _) => app.operations.cursor.go(to, offered.len()),
        (Action::Cancel, _) => app.focus = Focus::Step,
        (Action::Accept, Some(operation)) => preview(app, operation.clone()),
        _ => {}
    }
}

pub fn preview(app: &mut App, operation: Operation) {
    match (&operation, app.refusal(Action::Connect).filter(|_| !app.is_surveying())) {
        (Operation::Apply(_), _) => go_to(app, Step::Review),
        (_, Some(why)) => app.say(Tone::Warning, why),
        (Operation::Upgrade(_), None) if app.live.survey.is_some() => offer_releases(app),
        (Operation::Reboot(_), None) => offer_hosts(app),
        (Operation::Backup(_), None) => backups::ask(app, BackupQuestion::Output),
        (Operation::Restore(_), None) => backups::offer_sources(app),
        _ => jobs::start(app, Task::Preview(operation)),
    }
}

fn preview_of_upgrade() -> Task {
    Task::Preview(Operation::Upgrade(Upgrade::default()))
}

fn offer_releases(app: &mut App) {
    let Some(running) = app.live.survey.as_ref().map(|survey| survey.newest_release()) else { return };
    let wanted = app.document.spec();
    let named = if wanted.is_set(setting::KUBE_VERSION) { &wanted.version } else { &running };
    let mut choices = Vec::new();
    if *named <= running {
        choices.push((
            format!("{named:<8} bring every component to the inventory's release"),
            Next::Start(preview_of_upgrade()),
        ));
    }
    for release in possible_releases(wanted, &running) {
        let way = match release.minor - running.minor {
            0 => "a patch release".to_owned(),
            1 => "the next minor".to_owned(),
            minors => format!("{minors} minors, one after the other"),
        };
        choices.push(match release == *named {
            true => (format!("{release:<8} {way}, as the inventory says"), Next::Start(preview_of_upgrade())),
            false => (format!("{release:<8} {way}"), Next::UpgradeTo(release)),
        });
    }
    let at = choices.iter().position(|(_, next)| matches!(next, Next::Start(_))).unwrap_or(0);
    let mut dialog = Dialog::new(format!("Upgrade from {running} to"), Kind::Menu(choices));
    dialog.cursor.at = at;
    app.dialogs.push(dialog.text("A preview follows, which changes nothing."));
}

/// A digest that is written out belongs to the old release.
pub fn upgrade_to(app: &mut App, release: &Version) {
    let field = |row| app.document.field(row, None);
    let digests = [
        setting::KUBEADM_BINARY_CHECKSUM,
        setting::KUBELET_BINARY_CHECKSUM,
        setting::KUBECTL_BINARY_CHECKSUM,
    ];
    let outdated = digests.into_iter().filter_map(field).filter(|it| it.value.is_some() && !it.templated);
    let mut changes: Vec<Edit> = outdated.map(|digest| digest.unset()).collect();
    changes.extend(field(setting::KUBE_VERSION).map(|version| version.set(release.to_string())));
    edits::edit(app, changes, |app| jobs::start(app, preview_of_upgrade()));
}

fn offer_hosts(app: &mut App) {
    let chosen = app.chosen_hosts();
    let mut choices = vec![
        ("The hosts that an update has left in need of it".to_owned(), Reboot::if_needed()),
        ("All hosts".to_owned(), Reboot::default()),
    ];
    choices
        .extend((!chosen.is_empty()).then(|| (format!("Only {}", text::list(&chosen)), Reboot::of(&chosen))));
    let previews = choices
        .into_iter()
        .map(|(text, reboot)| (text, Next::Start(Task::Preview(Operation::Reboot(reboot)))));
    app.dialogs.push(
        Dialog::new("Reboot", Kind::Menu(previews.collect()))
            .text("A preview follows, which changes nothing."),
    );
}

pub fn previewed(app: &mut App, operation: Operation, plan: Option<Plan>) {
    let title = operation.title();
    let dialog = match plan {
        Some(plan) => Dialog::new(format!("Run {title}?"), Kind::Confirm(Next::Start(Task::Run(operation))))
            .body(Body::Preview(Ok(plan))),
        None => {
            let errors = app.survey.findings.iter().filter(|finding| finding.is_error()).cloned().collect();
            Dialog::new(format!("{title} cannot run"), Kind::Read).body(Body::Preview(Err(errors)))
        }
    };
    app.dialogs.push(dialog);
}

/// A job that has begun since knows better.
pub fn refreshed(app: &mut App, live: Live) {
    if app.job.is_none() {
        app.live = live;
        edits::changed(app);
    }
}

pub fn examined(app: &mut App, findings: Vec<Finding>) {
    if app.job.is_none() {
        app.examined = Some((app.now, findings));
        app.collect_findings();
    }
}

/// Has the guards asked again when the cluster or the selection has changed.
pub fn assess(app: &mut App) {
    if app.step != Step::Cluster || app.live.survey.is_none() {
        return;
    }
    let wanted = (app.live.seen_at, app.offered_operations());
    if app.operations.asked.as_ref() != Some(&wanted) {
        app.effects.push(Effect::Assess(wanted.1.clone()));
        app.operations.asked = Some(wanted);
    }
}
