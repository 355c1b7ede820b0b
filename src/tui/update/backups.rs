//! The questions before a backup or a restore: which file, and which key.

use super::jobs;
use crate::backup::{Encryption, Key};
use crate::checks::cluster::holders_of_data;
use crate::ops::{Backup, Drill, Operation, Restore, Source};
use crate::secret::Secret;
use crate::spec::local_file;
use crate::text;
use crate::tui::state::{App, BackupQuestion as Asked, Dialog, Kind, Next, Purpose, Task};

pub fn ask(app: &mut App, asked: Asked) {
    let name = format!("{}-{}.tar.age", app.document.spec().name, app.now.strftime("%Y%m%dT%H%MZ"));
    let (title, help, proposed) = match &asked {
        Asked::Output => {
            ("Back up to", "A file on this machine. The data in volumes will not be in it.", name.as_str())
        }
        Asked::Encryption(_) => {
            ("Encrypt it to", "A passphrase, or age public keys (age1…) with blanks between them.", "")
        }
        Asked::Again(..) => ("The same again", "Without it, nobody can open the backup.", ""),
        Asked::File { .. } => {
            ("Which file?", "A backup or an etcd snapshot on this machine, or a snapshot as HOST:PATH.", "")
        }
        Asked::Key { .. } => {
            ("What opens it?", "Its passphrase, or an AGE-SECRET-KEY. A bare snapshot needs nothing.", "")
        }
    };
    app.dialogs.push(Dialog::new(title, Kind::ask(Purpose::Backup(asked), proposed)).text(help));
}

fn preview(app: &mut App, source: Source, is_drill: bool) {
    let operation =
        if is_drill { Operation::Drill(Drill(source)) } else { Operation::Restore(Restore(source)) };
    jobs::start(app, Task::Preview(operation));
}

pub fn answer(app: &mut App, asked: Asked, typed: &str) -> Result<(), String> {
    let located = || local_file::locate(typed.trim(), "".as_ref());
    let mut back_up =
        |output, encryption| jobs::start(app, Task::Run(Operation::Backup(Backup { output, encryption })));
    match asked {
        Asked::Key { path, is_drill } => {
            let key = match typed.trim() {
                "" => None,
                key if key.starts_with("AGE-SECRET-KEY-") => Some(Key::identities(key)),
                _ => Some(Key::Passphrase(Secret::new(typed))),
            };
            preview(app, Source::File { path, key }, is_drill);
        }
        _ if typed.trim().is_empty() => return Err("Type something, or press esc.".to_owned()),
        Asked::Output => ask(app, Asked::Encryption(located())),
        Asked::Encryption(output) if typed.trim().starts_with("age1") => {
            let keys: Result<Vec<String>, &str> =
                typed.split_whitespace().map(Encryption::recipient).collect();
            back_up(output, Encryption::Recipients(keys.or(Err("That is not an age public key."))?));
        }
        Asked::Encryption(output) => ask(app, Asked::Again(output, Secret::new(typed))),
        Asked::Again(output, first) if first.expose() == typed => {
            back_up(output, Encryption::Passphrase(first))
        }
        Asked::Again(..) => return Err("That differs from the first. Press esc to begin again.".to_owned()),
        Asked::File { is_drill } => match Source::on_host(typed.trim()) {
            Some(source) => preview(app, source, is_drill),
            None => ask(app, Asked::Key { path: located(), is_drill }),
        },
    }
    Ok(())
}

/// While the cluster is down, its members come first: they lose least.
pub fn offer_sources(app: &mut App) {
    let from = |source| Next::Start(Task::Preview(Operation::Restore(Restore(source))));
    let mut choices = Vec::new();
    if let Some(survey) = &app.live.survey {
        for host in holders_of_data(survey).into_iter().filter(|_| survey.live().is_none()) {
            choices.push((
                format!("The data on {}, to regain etcd's quorum", text::inert(host)),
                from(Source::Member(host.to_owned())),
            ));
        }
        choices.extend(survey.last_snapshot().map(|(host, last)| {
            let age = text::duration(app.now.as_second() - last.taken.as_second());
            (
                format!("The last snapshot, {age} old"),
                from(Source::OnHost { host: host.to_owned(), path: last.path.clone() }),
            )
        }));
    }
    choices.push(("A backup, or another snapshot".to_owned(), Next::Ask(Asked::File { is_drill: false })));
    choices
        .push(("Only try a backup, in a scratch etcd".to_owned(), Next::Ask(Asked::File { is_drill: true })));
    app.dialogs.push(
        Dialog::new("Restore from", Kind::Menu(choices)).text("A preview follows, which changes nothing."),
    );
}
