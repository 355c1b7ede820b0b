//! The manual lists exactly the ids that the source uses.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ID: &str = "[a-z][a-z0-9]*(?:-[a-z0-9]+)+";

/// The text of each file below `folder`, without its tests.
fn sources(folder: &Path) -> Vec<String> {
    let mut texts = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.file_stem().unwrap().to_string_lossy().ends_with("tests") {
            continue;
        } else if path.is_dir() {
            texts.extend(sources(&path));
        } else if path.extension().is_some_and(|end| end == "rs" || end == "toml") {
            let text = fs::read_to_string(path).unwrap();
            texts.push(text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned());
        }
    }
    texts
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    // Compiling one for each file would take most of the test's time.
    thread_local!(static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        let regex = compiled.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).unwrap());
        regex.captures_iter(text).map(|found| found[1].to_owned()).collect()
    })
}

fn ids_in(text: &str) -> Vec<String> {
    let made = r"Finding::(?:error\(|warning\(|note\(|new\([^,]*,)\s*";
    let mut leads = vec![format!(r"{made}|Fault::new\(\s*|\bid(?::| =) |\.refuse\([^,]*,\s*")];
    // Ids that are chosen together with their words, and made into a finding afterwards.
    if text.contains("let (id, ") {
        leads.push(r"(?:=> |\{\s+|Some\()\(\s*".to_owned());
    }
    leads.extend(
        captures(&format!(r"{made}(?:\w+::)?([A-Z_]+),"), text)
            .iter()
            .map(|name| format!("const {name}: &str = ")),
    );
    captures(&format!("(?:{})\"({ID})\"", leads.join("|")), text)
}

fn documented() -> BTreeSet<String> {
    let read = |name| fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap();
    let page = ["findings", "explain", "doctor"].map(read).concat();
    let first_cells = captures(r"(?m)^\|([^|]*)\|", &page).concat();
    captures(&format!("`({ID})`"), &first_cells).into_iter().collect()
}

#[test]
fn every_id_is_documented() {
    let used: BTreeSet<String> =
        sources(&Path::new(ROOT).join("src")).iter().flat_map(|text| ids_in(text)).collect();
    assert!(used.len() > 100, "the search no longer finds ids: {used:?}");
    let missing: Vec<String> = used.difference(&documented()).cloned().collect();
    assert!(missing.is_empty(), "the manual lacks {missing:?}");
}

#[test]
fn every_documented_id_is_in_the_source() {
    let source = sources(&Path::new(ROOT).join("src")).concat();
    let stale: Vec<String> =
        documented().into_iter().filter(|id| !source.contains(&format!("\"{id}\""))).collect();
    assert!(stale.is_empty(), "nothing reports {stale:?}");
}
