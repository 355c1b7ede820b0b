//! containerd's registry mirrors.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Comparison, Member, leaves};
use crate::kube::items;
use crate::render::File;
use crate::render::containerd::{self, AUTHORITIES, REGISTRIES};
use crate::spec::{Setting, setting};

const MIRRORS: &Setting = setting::CONTAINERD_REGISTRIES_MIRRORS;

/// By prefix, each as an item of that setting. Keys that it has no place for are under `other`.
type Registries = BTreeMap<String, Value>;

pub fn compare(c: &mut Comparison) {
    let (nodes, ours) = (c.nodes(), in_files(&containerd::registry_files(c.spec)));
    let running: Vec<Registries> = nodes.iter().map(|member| of_node(*member)).collect();
    let mut new = Vec::new();
    for prefix in BTreeSet::from_iter(running.iter().flat_map(BTreeMap::keys)) {
        let differs = |own: &Registries| own.get(prefix).is_some_and(|item| ours.get(prefix) != Some(item));
        let holders: Vec<&Member> =
            nodes.iter().zip(&running).filter(|(_, own)| differs(own)).map(|it| it.0).collect();
        let shared =
            running[0].get(prefix).filter(|item| running.iter().all(|own| own.get(prefix) == Some(item)));
        let has_file = |member: &&Member| in_files(&member.setup.node.runtime_files).contains_key(prefix);
        match shared.filter(|item| item.get("other").is_none()) {
            _ if holders.is_empty() => {}
            Some(item) => new.push(item.clone()),
            None if !ours.contains_key(prefix) && holders.iter().all(has_file) => {
                holders
                    .iter()
                    .for_each(|it| c.not_inherited(it.name, format!("{REGISTRIES}/{prefix}/hosts.toml")));
            }
            None => {
                let why = format!(
                    "containerd's settings for {prefix} are not the inventory's, and cannot be copied to it"
                );
                let fix = format!("make {MIRRORS} say what every node has, or leave the registry out of it");
                c.refuse(holders.iter().map(|it| it.name), why, &fix);
            }
        }
    }
    if !new.is_empty() {
        let held = c.field(MIRRORS, None).structure().unwrap_or_default();
        let others = items(&held).filter(|item| new.iter().all(|it| it["prefix"] != item["prefix"]));
        c.offer_part(MIRRORS, None, others.chain(&new).cloned().collect(), &json!(new));
    }
}

fn of_node(Member { setup, .. }: Member) -> Registries {
    let mut registries = in_files(&setup.node.runtime_files);
    for (path, urls) in leaves::of(&setup.effective.containerd) {
        if let [_, _, section, list, prefix, _] = &path[..]
            && [section, list] == ["registry", "mirrors"]
        {
            let hosts: Value = items(&urls).filter_map(Value::as_str).map(|url| (url, json!({}))).collect();
            let prefix = prefix.replace('*', "_default");
            registries.insert(prefix.clone(), item(&prefix, json!({ "host": hosts })));
        }
    }
    registries
}

fn in_files(files: &[File]) -> Registries {
    let registry = |file: &File| {
        let prefix = file.path.strip_prefix(REGISTRIES)?.strip_suffix("/hosts.toml")?.trim_start_matches('/');
        Some((prefix.to_owned(), item(prefix, toml::from_str(&file.content).ok()?)))
    };
    files.iter().filter_map(registry).collect()
}

/// One form for the many ways in which a `hosts.toml` can say the same.
fn item(prefix: &str, table: Value) -> Value {
    let mut item = json!({ "prefix": prefix });
    let list = |value: &Value| -> Vec<Value> {
        let all = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
        all.into_iter().filter(|it| it != AUTHORITIES).collect()
    };
    for (key, value) in table.as_object().into_iter().flatten() {
        match key.as_str() {
            "host" => {}
            "server" if *value == format!("https://{prefix}") => {}
            "server" => item[key] = value.clone(),
            _ if list(value).is_empty() => {}
            _ => item["other"][key] = value.clone(),
        }
    }
    let mut mirrors = Vec::new();
    for (url, options) in table["host"].as_object().into_iter().flatten() {
        let url = if url.contains("://") { url.clone() } else { format!("https://{url}") };
        let mut mirror = json!({ "host": url.trim_end_matches('/'), "capabilities": ["pull", "resolve"] });
        for (key, value) in options.as_object().into_iter().flatten() {
            match key.as_str() {
                _ if *value == false || list(value).is_empty() => {}
                "capabilities" | "ca" => mirror[key] = list(value).into(),
                "skip_verify" | "override_path" => mirror[key] = value.clone(),
                "client" if items(value).all(Value::is_array) => mirror[key] = value.clone(),
                "header" => {
                    let headers = value.as_object().into_iter().flatten();
                    item["other"][&url] = headers.map(|(name, it)| (name.as_str(), list(it))).collect();
                }
                _ => item["other"][key] = value.clone(),
            }
        }
        mirrors.push(mirror);
    }
    item["mirrors"] = mirrors.into();
    item
}
