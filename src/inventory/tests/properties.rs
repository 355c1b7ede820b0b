//! `KEELWRIGHT_TEST_ROUNDS` multiplies the number of seeds.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::generate::Random;
use super::{listing, write};
use crate::edit::{Edit, Scope};
use crate::inventory::{Sources, Workspace};

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("KEELWRIGHT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

fn in_memory(files: &[(String, String)]) -> Workspace {
    let read = files.iter().filter(|(name, _)| !name.ends_with(".txt"));
    Workspace::from_texts(&read.map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>())
}

fn texts(workspace: &Workspace) -> String {
    workspace
        .files()
        .iter()
        .map(|path| format!("--- {}\n{}\n", path.display(), workspace.text(path).unwrap()))
        .collect()
}

/// Earlier versions sort the listing and type some values differently.
fn has_recent_ansible() -> bool {
    let version = Command::new("ansible-inventory")
        .arg("--version")
        .env("LC_ALL", "C.UTF-8")
        .stdin(Stdio::null())
        .output();
    let minor = |said: &str| said.split_once("[core 2.")?.1.split('.').next()?.parse::<u32>().ok();
    version.is_ok_and(|output| minor(&String::from_utf8_lossy(&output.stdout)) >= Some(19))
}

fn ansible(sources: &Sources) -> Value {
    let output = Command::new("ansible-inventory")
        .args(sources.inventories.iter().flat_map(|path| [Path::new("-i"), path]))
        .args(sources.extra_vars.iter().flat_map(|vars| ["-e", vars]))
        .arg("--list")
        .envs([
            ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "true"),
            ("LC_ALL", "C.UTF-8"),
            ("ANSIBLE_DUPLICATE_YAML_DICT_KEY", "ignore"),
        ])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(output.status.success(), "Ansible refuses: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn first_difference(ours: &Value, theirs: &Value) -> Option<String> {
    match (ours, theirs) {
        _ if ours == theirs => None,
        (Value::Object(a), Value::Object(b)) => {
            let key = a.keys().chain(b.keys()).find(|key| a.get(*key) != b.get(*key))?;
            Some(format!(
                "{key}: {}",
                first_difference(&ours[key], &theirs[key]).unwrap_or("only one has it".into())
            ))
        }
        _ => Some(format!("{ours}, but Ansible has {theirs}")),
    }
}

/// Ansible takes a second to start, so each run reads several folders, some of them edited here first.
/// Only the first shares its names with the second; the rest would otherwise hide one another's values.
#[test]
#[ignore = "needs Ansible: run tests/run"]
fn generated_and_edited_inventories_mean_the_same_to_ansible() {
    assert!(has_recent_ansible(), "ansible-core 2.19 or later is not on the PATH");
    for seed in seeds(4) {
        let (mut random, root) = (Random(seed), tempfile::tempdir().unwrap());
        let mut sources = Sources {
            extra_vars: vec!["e=1 f='a b' g={{ x }}".into(), "{h: [no]}".into()],
            ..Sources::default()
        };
        for number in 0..24 {
            let mut workspace = in_memory(&random.folder());
            for _ in 0..number % 2 * 8 {
                let edit = random.edit(&workspace.inventory().unwrap());
                let _ = workspace.apply(&[edit]);
            }
            let folder = root.path().join(number.to_string());
            let files: Vec<PathBuf> = workspace.files().into_iter().map(|path| folder.join(path)).collect();
            for (path, name) in files.iter().zip(workspace.files()) {
                write(path, own_variables(workspace.text(name).unwrap(), number.max(1)));
            }
            sources.inventories.push(if random.one_in(3) { folder } else { files[0].clone() });
        }
        sources.inventories.push("solo:2200,n2".into());
        let theirs = ansible(&sources);
        if let Some(difference) = first_difference(&listing(&Workspace::open(&sources).unwrap()), &theirs) {
            panic!("seed {seed}, kept in {}: {difference}", root.keep().display());
        }
    }
}

/// Gives the variables `v`, `w`, `x` and `y` a number.
fn own_variables(text: &str, number: usize) -> String {
    static NAME: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"(?m)((?:^|[ \t{])[vwxy])( *[:=])").unwrap());
    NAME.replace_all(text, format!("${{1}}{number}${{2}}")).into_owned()
}

/// Whether a value is shared through an anchor, or a YAML file has a host both alone and in a range.
fn is_tangled(workspace: &Workspace) -> bool {
    let text = texts(workspace);
    let has_both = |range, host| text.contains("all:") && text.contains(range) && text.contains(host);
    text.contains('&') || has_both("n[", "n2") || has_both("192.0.2.[", "192.0.2.8")
}

#[test]
fn edits_take_effect_and_lose_no_comment_or_line_end() {
    let mut refused = 0;
    for seed in seeds(150) {
        let mut random = Random(seed);
        let mut workspace = in_memory(&random.folder());
        for _ in 0..8 {
            let (before, edit) = (workspace.clone(), random.edit(&workspace.inventory().unwrap()));
            let context = || format!("seed {seed}, {edit:?} on\n{}", texts(&before));
            if let Err(refusal) = workspace.apply(std::slice::from_ref(&edit)) {
                let is_due =
                    ["through its child", "`ungrouped`"].iter().any(|why| refusal.message.contains(why));
                assert!(is_due || is_tangled(&before), "{}: {}", refusal.message, context());
                refused += usize::from(!is_due);
                continue;
            }
            let inventory = workspace.inventory().unwrap();
            let took_effect = match &edit {
                Edit::SetVar { scope: Scope::Host(host), name, value } => {
                    inventory.definition(host, name).unwrap().raw() == *value
                }
                Edit::SetVar { name, value, .. } => {
                    inventory.definitions().any(|found| found.name == name && found.raw() == *value)
                }
                Edit::UnsetVar { scope, name } => {
                    !inventory.definitions().any(|found| found.name == name && found.scope == *scope)
                }
                Edit::AddHost { name, groups, .. } => {
                    groups.iter().all(|group| inventory.group_hosts(group).contains(&&**name))
                }
                Edit::RenameHost { from, to } => {
                    inventory.host_groups(to) == before.inventory().unwrap().host_groups(from)
                }
                Edit::RemoveHost { name } => !inventory.has_host(name),
                Edit::AddToGroup { host, group } => inventory.host_groups(host).contains(&&**group),
                Edit::RemoveFromGroup { host, group } => {
                    inventory.has_host(host) && !inventory.host_groups(host).contains(&&**group)
                }
                Edit::AddChildGroup { parent, child } => {
                    inventory.group_hosts(parent) == inventory.group_hosts(child)
                }
            };
            assert!(took_effect, "{}", context());
            assert_eq!(
                texts(&workspace).matches(" keep").count(),
                texts(&before).matches(" keep").count(),
                "{}",
                context()
            );
            for text in workspace
                .files()
                .into_iter()
                .filter_map(|path| workspace.text(path))
                .filter(|text| text.contains('\r'))
            {
                assert_eq!(text.matches("\r\n").count(), text.matches('\n').count(), "{}", context());
            }
        }
    }
    assert!(refused < seeds(150).count() / 10, "{refused} edits were refused");
}

#[test]
fn an_edit_and_its_opposite_restore_every_byte() {
    let mut tried = 0;
    for seed in seeds(100) {
        let original = in_memory(&Random(seed).folder());
        let inventory = original.inventory().unwrap();
        let file = original.text(original.files()[0]).unwrap();
        for (host, scope) in
            [("a", Scope::Host("a".into())), ("b.example.com", Scope::Host("b.example.com".into()))]
        {
            // A bare name in `{ }` keeps the braces that it was given.
            if !inventory.has_host(host) || file.contains(&format!("\"{host}\"")) {
                continue;
            }
            let mut workspace = original.clone();
            let edits = [
                Edit::SetVar { scope: scope.clone(), name: "fresh".into(), value: "a b".into() },
                Edit::RenameHost { from: host.into(), to: "other".into() },
                Edit::RenameHost { from: "other".into(), to: host.into() },
                Edit::UnsetVar { scope, name: "fresh".into() },
            ];
            workspace.apply(&edits).unwrap();
            assert!(!workspace.is_dirty(), "seed {seed}:\n{}", workspace.diff());
            tried += 1;
        }
    }
    assert!(tried > 50);
}

#[test]
fn mutated_files_are_read_or_refused_with_a_place_and_never_cause_a_panic() {
    let pieces: Vec<&str> =
        "[|]|{|}|:|: |,|- |? |&a |*a|<<: |!vault |!|\"|'|\\|#|=|\n|\r|\t| |é|\u{feff}|{{|}}|{%|[1:|---\n|>|0"
            .split('|')
            .collect();
    let templates = include_str!("expressions.yml");
    for seed in seeds(1200) {
        let mut random = Random(seed);
        let mut files = random.folder();
        let template: Vec<String> = (0..3)
            .map(|n| format!("t{n}: {}", &random.pick(&templates.lines().skip(2).collect::<Vec<_>>())[2..]))
            .collect();
        files.truncate(2);
        files.push(("group_vars/all/t.yml".into(), template.join("\n") + "\nnet: 10.0.0.0/8\nports: [1]\n"));
        let target = random.below(files.len());
        let text = &mut files[target].1;
        for _ in 0..=random.below(3) {
            let start = text.floor_char_boundary(random.below(text.len() + 1));
            let end = text.floor_char_boundary(start + random.pick(&[0, 0, 1, 5, 40]));
            text.replace_range(start..end, random.pick(&pieces));
        }
        let mut workspace = in_memory(&files);
        match workspace.inventory() {
            Ok(inventory) => {
                listing(&workspace);
                let hosts = inventory.host_set(inventory.hosts().take(1));
                inventory.names().for_each(|name| drop(inventory.var_across(&hosts, name)));
                let _ = inventory.select(&(random.pick(&pieces).to_owned() + "a" + random.pick(&pieces)));
                let _ = workspace.apply(&[random.edit(&inventory)]);
                assert!(workspace.inventory().is_ok(), "seed {seed}");
            }
            Err(errors) => assert!(
                errors.iter().all(|error| error.place.is_some() && !error.fix.is_empty()),
                "{errors:?}"
            ),
        }
    }
}
