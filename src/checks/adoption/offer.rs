//! Turns values that run into edits of the inventory.

use serde_json::Value;

use super::leaves::{self, Leaves, Path};
use super::{Comparison, Member};
use crate::edit::{Edit, Scope};
use crate::finding::Finding;
use crate::inventory::is_template;
use crate::secret;
use crate::spec::{Feed, Field, Kind, Setting, settings};

/// The settings in which what nodes need can be written.
pub struct Homes {
    pub all: &'static Setting,
    pub workers: Option<&'static Setting>,
    /// The settings that stand for single values, and are preferred.
    pub feed: Option<Feed>,
}

/// What one node runs with, and the inventory does not give it.
pub struct Needs<'a> {
    pub member: Member<'a>,
    pub shareable: Leaves,
    /// Values that would break another host.
    pub own: Leaves,
}

impl Comparison<'_> {
    pub(super) fn field(&self, row: &'static Setting, host: Option<&str>) -> Field {
        Field::new(self.inventory, self.spec, row, host)
    }

    pub(super) fn offer(&mut self, row: &'static Setting, host: Option<&str>, value: impl Into<Value>) {
        let value = value.into();
        self.offer_part(row, host, value.clone(), &value);
    }

    /// `new` is the part of `whole` that comes from the cluster.
    pub(super) fn offer_part(
        &mut self,
        row: &'static Setting,
        host: Option<&str>,
        whole: Value,
        new: &Value,
    ) {
        let field = self.field(row, host);
        if let Some(why) = unfit_for_a_file("", new) {
            let fix = format!("give it in {} yourself, from a vault or marked !unsafe", field.name);
            return self.refuse(
                host,
                format!("a value that runs, and belongs in {}, {why}", field.name),
                &fix,
            );
        }
        if field.encrypted {
            let why = format!("{} lacks {}, and comes from a vault", field.name, leaves::text(new));
            return self.refuse(host, why, "add that there yourself");
        }
        let mut edit = field.set(whole);
        // In viya's file it would outrank a host's own value.
        if let Edit::SetVar { scope: scope @ Scope::Cluster, name, .. } = &mut edit
            && self.spec.viya
            && row.per_host
            && !self.inventory.is_defined(name)
        {
            *scope = Scope::Group("all".to_owned());
        }
        let verb = if new.is_object() || new.is_array() { "gains" } else { "becomes" };
        self.offer_edit(host, format!("{} {verb} {}", field.name, leaves::text(new)), edit);
        if let Some(finding) = self.findings.last_mut() {
            finding.place = field.place;
        }
    }

    pub(super) fn offer_edit(&mut self, host: Option<&str>, what: String, edit: Edit) {
        let finding = Finding::note("adopt-edit", format!("to match what runs, {what}"));
        self.findings.push(finding.fix("adopt makes this edit").hosts(host).edit(edit));
    }

    pub(super) fn offer_to_unset(&mut self, row: &'static Setting) {
        let field = self.field(row, None);
        if field.value.is_some() {
            self.offer_edit(None, format!("{} is removed", field.name), field.unset());
        }
    }

    /// Adds to a list.
    pub(super) fn offer_items(&mut self, row: &'static Setting, host: Option<&str>, items: Vec<Value>) {
        if items.is_empty() {
            return;
        }
        let field = self.field(row, host);
        let typed = || Kind::List.accept(&field.value.as_deref()?.into()).ok();
        let held = field.structure().or_else(typed).and_then(|it| it.as_array().cloned()).unwrap_or_default();
        self.offer_part(row, host, [held, items.clone()].concat().into(), &items.into());
    }

    /// Adds to a map, or to a list of flags.
    fn offer_leaves(&mut self, row: &'static Setting, host: Option<&str>, new: &Leaves) {
        if row.kind == Kind::List {
            let flag = |(path, value): (&Path, &Value)| {
                format!("--{}={}", path.concat(), leaves::text(value)).into()
            };
            self.offer_items(row, host, new.iter().map(flag).collect());
        } else if !new.is_empty() {
            let whole = leaves::laid_over(self.field(row, host).structure(), new);
            self.offer_part(row, host, whole, &leaves::laid_over(None, new));
        }
    }

    /// Each value in the setting that stands for it, and the rest in the map `row`.
    pub(super) fn offer_for_all(&mut self, row: &'static Setting, feed: Option<Feed>, mut new: Leaves) {
        let held = leaves::of(&self.field(row, None).structure().unwrap_or_default());
        new.retain(|path, value| {
            let target = path.join(".");
            let own = settings().find(|own| own.feeds.is_some_and(|it| Some(it.0) == feed && it.1 == target));
            let own =
                own.filter(|_| !held.contains_key(path)).and_then(|own| Some((own, own.accept(value).ok()?)));
            own.map(|(own, value)| self.offer(own, None, value)).is_none()
        });
        self.offer_leaves(row, None, &new);
    }

    /// As widely as it can be: for all nodes, else for all workers, else host by host. A narrower value replaces a
    /// wider one whole, so it waits for the round after.
    pub(super) fn offer_for_nodes(&mut self, homes: &Homes, needs: Vec<Needs>) {
        let shared_by = |group: Vec<&Needs>| {
            let mut shared = group.first().map(|first| first.shareable.clone()).unwrap_or_default();
            shared.retain(|path, value| group.iter().all(|other| other.shareable.get(path) == Some(value)));
            shared
        };
        let of_all = shared_by(needs.iter().collect());
        if !of_all.is_empty() {
            return self.offer_for_all(homes.all, homes.feed, of_all);
        }
        let of_workers = shared_by(needs.iter().filter(|it| it.member.host.roles.worker).collect());
        if let Some(row) = homes.workers.filter(|_| !of_workers.is_empty()) {
            return self.offer_leaves(row, None, &of_workers);
        }
        for Needs { member, mut shareable, own } in needs {
            shareable.extend(own);
            let row = homes.workers.filter(|_| member.host.roles.worker).unwrap_or(homes.all);
            self.offer_leaves(row, Some(member.name), &shareable);
        }
    }
}

/// Many flags have `token` or `key` in their names, and hold a path or a duration.
const SECRET_ENDINGS: &str = "pass password secret token authorization access_key api_key apikey secret_key";

/// Why `value`, under the key `name`, must not be copied into a plain file that Ansible evaluates.
fn unfit_for_a_file(name: &str, value: &Value) -> Option<&'static str> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| unfit_for_a_file(name, item)),
        Value::Object(map) => map.iter().find_map(|(key, item)| {
            let variable = value["name"].as_str().filter(|_| key == "value");
            unfit_for_a_file(variable.unwrap_or(key), item)
        }),
        Value::String(text) if is_template(text) => Some("would be read as a template"),
        Value::String(text) => {
            let name = text
                .split_once('=')
                .filter(|_| text.starts_with("--"))
                .map_or(name, |it| it.0)
                .to_lowercase();
            let has_login = text.split_once('@').is_some_and(|(before, after)| {
                before.rsplit('/').next().is_some_and(|it| it.contains(':')) && !after.starts_with("sha256:")
            });
            let is_named_so = SECRET_ENDINGS.split(' ').any(|end| name.replace('-', "_").ends_with(end));
            let is_secret = has_login || (is_named_so && !text.is_empty()) || secret::redact(text) != *text;
            is_secret.then_some("is a secret")
        }
        _ => None,
    }
}
