//! What choosing a search's hit does.

use super::{form, go_to, operations};
use crate::tui::state::search::Hit;
use crate::tui::state::{App, Dialog, Kind, Tone};

pub fn choose(app: &mut App, hit: Hit) {
    match hit {
        Hit::Operation(operation) => operations::preview(app, operation),
        Hit::Step(step) => go_to(app, step),
        Hit::Key(binding, step) => {
            step.into_iter().for_each(|step| go_to(app, step));
            super::act(app, binding.action);
        }
        Hit::Setting(row) => {
            let is_hosts_own = crate::spec::is_hosts_own(row);
            let selected = || app.table.cursor.of(&app.host_rows()).map(|row| row.name.to_owned());
            let host = is_hosts_own.then(selected).flatten();
            let Some(field) =
                app.document.field(row, host.as_deref()).filter(|_| host.is_some() == is_hosts_own)
            else {
                return app.say(Tone::Warning, format!("{row} is set for one host, and there is none yet."));
            };
            let title =
                host.as_ref().map_or(field.name.to_owned(), |host| format!("{} of {host}", field.name));
            app.dialogs.push(Dialog::new(title, Kind::Form { host: host.clone(), only: Some(row) }));
            if row.kind.choices().is_empty() {
                form::open(app, field, host.into_iter().collect());
            }
        }
    }
}
