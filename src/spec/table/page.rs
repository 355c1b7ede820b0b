//! Writes `docs/settings.md` from the table, and keeps it current.

use std::fmt::Write;

use super::{Change, SECTIONS, Setting, setting, settings};
use crate::spec::{Kind, Role, foreign};

const INTRODUCTION: &str = "\
# Settings

<!-- Made from src/spec/table. To write it again: KEELWRIGHT_UPDATE_DOCS=1 cargo test --lib spec::table -->

Settings are Ansible variables, under Kubespray's names where it has one. They can stand wherever Ansible
reads a variable, and may use Jinja. An empty value counts as unset. `a.b` means the key `b` of the map `a`.

A setting is one value for the whole cluster unless it is marked *per host*. **Change** says what a new
value means for a running cluster:

| Change | A new value |
|---|---|
| next run | Is used from the next run on, and changes nothing on members |
| live | Is applied, and restarts nothing |
| rolling | Restarts something, on one host at a time |
| new hosts | Goes only to hosts that join later |
| upgrade | Is reached by [`upgrade`](upgrades.md#upgrade). `apply` refuses it with `setting-install-only`; for the runtime it notes `runtime-version-differs`, and for external etcd it warns with `etcd-version-differs` |
| move | Has `apply` [move the endpoint](topologies.md#moving-the-endpoint). If `setting-install-only` is waived, or the setting is deleted, the running value stays |
| install | Is refused with `setting-install-only`; `ip` gives `node-address-differs`. If the finding is waived, or the setting is deleted, the running value stays |

## Groups

Hosts in none of these groups are never contacted, except that a host or group called `bastion` is the
way to all the others. A control plane that is also a worker runs ordinary pods.

| Role | Group | Also read |
|---|---|---|
";

const UNSUPPORTED: &str = "
## What is not supported

Switching one of these on gives the finding `setting-unsupported`. To go ahead without it, add
`setting-unsupported:VARIABLE` to `keelwright_waive`. Other variables of Kubespray's samples have no effect
here, and any that is unknown is reported.

| Variables | Severity | Without support |
|---|---|---|
";

fn code<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn line(row: &Setting) -> String {
    let mut meaning = row.help.to_owned();
    let others = code(row.old.iter().copied().chain(row.viya));
    for (shown, text) in [
        (!others.is_empty(), format!(" Also {others}.")),
        (row.per_host, " *Per host.*".into()),
        (row.secret, " *Secret.*".into()),
    ] {
        if shown {
            meaning.push_str(&text);
        }
    }
    let kind = match row.kind {
        Kind::Choice(choices) => code(choices.iter().copied()),
        Kind::Version | Kind::KubeVersion => "version".to_owned(),
        Kind::Cidr => "CIDR".to_owned(),
        Kind::Number(..) if row.kind != Kind::PORT => "number".to_owned(),
        other => other.describe().trim_start_matches("an ").trim_start_matches("a ").replace(" a ", " "),
    };
    let default = if row.default.is_empty() { row.derived.to_owned() } else { code([row.default]) };
    let change = match row.change {
        _ if row.by_upgrade => "upgrade",
        Change::NextRun => "next run",
        Change::NewHosts => "new hosts",
        Change::Live => "live",
        Change::Rolling => "rolling",
        Change::EndpointMove => "move",
        Change::InstallOnly => "install",
    };
    format!("| `{}` | {kind} | {default} | {change} | {meaning} |\n", row.name)
}

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (role, title) in Role::ALL.into_iter().zip(["Control plane", "Worker", "etcd member"]) {
        let groups = role.groups();
        writeln!(page, "| {title} | `{}` | {} |", groups[0], code(groups[1..].iter().copied())).unwrap();
    }
    for (title, rows) in SECTIONS {
        write!(
            page,
            "\n## {title}\n\n| Variable | Type | Default | Change | Meaning |\n|---|---|---|---|---|\n"
        )
        .unwrap();
        page.extend(rows.iter().copied().map(line));
    }
    page.push_str(UNSUPPORTED);
    let mut alike: indexmap::IndexMap<_, Vec<&str>> = indexmap::IndexMap::new();
    for row in foreign::UNSUPPORTED {
        alike.entry((if row.is_error { "error" } else { "warning" }, row.effect)).or_default().push(row.name);
    }
    for ((severity, effect), names) in alike {
        writeln!(page, "| {} | {severity} | {effect} |", code(names)).unwrap();
    }
    page
}

#[test]
fn the_settings_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md");
    if std::env::var_os("KEELWRIGHT_UPDATE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    let current = std::fs::read_to_string(path).unwrap() == page();
    assert!(current, "run: KEELWRIGHT_UPDATE_DOCS=1 cargo test --lib spec::table");
}

#[test]
fn every_spelling_belongs_to_one_setting_and_every_default_has_its_type() {
    for row in settings() {
        for name in row.spellings() {
            assert_eq!(setting::named(name).unwrap().name, row.name);
            assert!(foreign::unsupported(name).is_none() && !foreign::is_named_harmless(name), "{name}");
        }
        assert_eq!(settings().filter(|other| other.name == row.name).count(), 1, "{}", row.name);
        assert!(row.default.is_empty() || row.accept(&row.default.into()).is_ok(), "{}", row.name);
        assert!(row.default.is_empty() || row.derived.is_empty(), "{}", row.name);
    }
}
