//! containerd's configuration, its limits and its proxy.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::leaves::{self, Leaves, Path};
use super::offer::{Homes, Needs};
use super::{Comparison, Member};
use crate::facts::Effective;
use crate::render::containerd;
use crate::spec::{Setting, setting};

const KUBESPRAYS_SPEC: &str = "/etc/containerd/cri-base.json";

pub fn compare(c: &mut Comparison, would_run: &BTreeMap<String, Effective>) {
    let nodes = c.nodes();
    let known = nodes.iter().filter_map(|member| Some((*member, &would_run.get(member.name)?.containerd)));
    let needs = known.map(|(member, ours)| needs(c, member, ours)).collect();
    c.offer_for_nodes(
        &Homes { all: setting::KEELWRIGHT_CONTAINERD_CONFIG, workers: None, feed: None },
        needs,
    );
    limits(c, &nodes);
    proxy(c, &nodes);
}

fn is_zero(value: &Value) -> bool {
    ["", "0", "false", "[]"].contains(&leaves::text(value).as_str())
}

fn needs<'a>(c: &mut Comparison, member: Member<'a>, ours: &Value) -> Needs<'a> {
    let mut needs = Needs { member, shareable: Leaves::new(), own: Leaves::new() };
    let arguments = member.setup.arguments.get("containerd");
    if !member.setup.effective.containerd.is_object() || arguments.is_none_or(|words| !words.is_empty()) {
        let why = format!("containerd is not a service that runs from {} alone", containerd::CONFIG);
        c.refuse([member.name], why, "move the arguments of its unit into that file");
        return needs;
    }
    let (mut running, ours) = (leaves::of(&member.setup.effective.containerd), leaves::of(ours));
    // A runtime's options have no defaults that would show.
    for path in ours.keys().filter(|path| path.last().is_some_and(|key| key == "SystemdCgroup")) {
        running.entry(path.clone()).or_insert(false.into());
    }
    for (path, value) in running {
        let is_kept = ours.get(&path).map_or(is_zero(&value), |ours| leaves::are_same(ours, &value));
        let runtime = path.iter().skip_while(|key| *key != "runtimes").nth(1).filter(|name| *name != "runc");
        if let Some(runtime) = runtime {
            c.not_inherited(member.name, format!("containerd's runtime {runtime}"));
        }
        if is_kept || is_settled_otherwise(c, member, &path, &value) {
            continue;
        }
        let text = leaves::text(&value);
        let is_own = runtime.is_some() || text.starts_with('/') || member.is_named_in(&text);
        let is_own = is_own || path.last().is_some_and(|key| key == "default_runtime_name");
        if is_own { &mut needs.own } else { &mut needs.shareable }.insert(path, value);
    }
    needs
}

/// False for a value that has to be copied.
fn is_settled_otherwise(c: &mut Comparison, member: Member, path: &Path, value: &Value) -> bool {
    let (keys, text) = (Vec::from_iter(path.iter().map(String::as_str)), leaves::text(value));
    match keys[..] {
        ["version" | "imports"] | ["plugins", _, "registry", "mirrors", ..] => {}
        ["root"] | ["grpc", "address"] => {
            let fix = "give every node containerd's usual socket, and the same root";
            c.refuse([member.name], format!("containerd's {} is {text}", keys.join(".")), fix);
        }
        ["plugins", _, "registry", "configs" | "auths", registry, ..] => {
            let fix = "give its login in containerd_registry_auth, from a vault, and its TLS settings in a hosts.toml";
            let why =
                format!("containerd has a login or TLS settings for {registry} that the inventory lacks");
            c.refuse([member.name], why, fix);
        }
        ["plugins", _, "config_path"] | ["plugins", _, "registry", "config_path"] => {
            if !text.is_empty() && text.split(':').next() != Some(containerd::REGISTRIES) {
                let fix = format!("move them to {}", containerd::REGISTRIES);
                c.refuse([member.name], format!("containerd reads its registries from {text}"), &fix);
            }
        }
        ["plugins", _, "sandbox_image"] | ["plugins", _, "pinned_images", "sandbox"] => {
            c.name_change(
                [member.name],
                format!("new pods get {} in place of {text}", containerd::sandbox_image(c.spec)),
            );
        }
        ["plugins", _, "cni", "bin_dir" | "bin_dirs"]
            if is_zero(value) || text.trim_matches(['[', ']', '"']) == "/opt/cni/bin" => {}
        [.., "runc", "options", "BinaryName"]
            if text == "runc" || text.ends_with("/bin/runc") || text.ends_with("/sbin/runc") => {}
        [.., "runc", "base_runtime_spec"] if base_spec_limit(member).is_some() => {
            c.name_change(
                [member.name],
                format!("the limits of containerd's unit take the place of {KUBESPRAYS_SPEC}"),
            );
        }
        _ => return false,
    }
    true
}

/// The limit on open files in Kubespray's base spec, if runc uses that, and it sets nothing else.
fn base_spec_limit(Member { setup, .. }: Member) -> Option<u64> {
    let is_runcs = |path: &Path| path.ends_with(&["runc", "base_runtime_spec"].map(str::to_owned));
    leaves::of(&setup.effective.containerd)
        .iter()
        .find(|(path, value)| is_runcs(path) && *value == KUBESPRAYS_SPEC)?;
    let file = setup.node.runtime_files.iter().find(|file| file.path == KUBESPRAYS_SPEC)?;
    let (mut spec, mut default) =
        (leaves::of(&serde_json::from_str(&file.content).ok()?), leaves::of(&setup.default_runtime_spec));
    let limits = spec.remove(&leaves::path("process.rlimits"))?;
    default.remove(&leaves::path("process.rlimits"));
    match limits.as_array()?.as_slice() {
        [limit] if limit["type"] == "RLIMIT_NOFILE" && spec == default => limit["soft"].as_u64(),
        _ => None,
    }
}

/// They are the same on every node of ours, so the highest wins.
fn limits(c: &mut Comparison, nodes: &[Member]) {
    let ours = c.spec.runtime.limits.clone();
    let rows: [(&Setting, &str, Option<u64>); 5] = [
        (setting::CONTAINERD_BASE_RUNTIME_SPEC_RLIMIT_NOFILE, "LimitNOFILESoft", Some(ours.pod_open_files)),
        (setting::CONTAINERD_LIMIT_OPEN_FILE_NUM, "LimitNOFILE", ours.open_files),
        (setting::CONTAINERD_LIMIT_PROC_NUM, "LimitNPROC", ours.processes),
        (setting::CONTAINERD_LIMIT_CORE, "LimitCORE", ours.core_size),
        (setting::CONTAINERD_LIMIT_MEM_LOCK, "LimitMEMLOCK", ours.locked_memory),
    ];
    for (row, property, ours) in rows {
        let (is_soft, ours) = (property.ends_with("Soft"), ours.unwrap_or(u64::MAX));
        let of = |member: &Member| {
            let of_unit = member.setup.node.limits.get(property)?.parse().unwrap_or(u64::MAX);
            // A soft limit has to be a number, and the kernel may allow no more than this.
            Some(if is_soft { base_spec_limit(*member).unwrap_or(of_unit.min(1 << 20)) } else { of_unit })
        };
        let Some(highest) = nodes.iter().filter_map(of).max() else { continue };
        if highest > ours {
            c.offer(row, None, if highest == u64::MAX { Value::from("infinity") } else { highest.into() });
            continue;
        }
        let shown = if ours == u64::MAX { "infinity".to_owned() } else { ours.to_string() };
        let lower: Vec<&str> =
            nodes.iter().filter(|it| of(it).is_some_and(|it| it < ours)).map(|it| it.name).collect();
        if !lower.is_empty() {
            c.name_change(lower, format!("new containers get a higher {property}: {shown}, from {row}"));
        }
    }
}

fn proxy(c: &mut Comparison, nodes: &[Member]) {
    let proxy = c.spec.supply.proxy.clone();
    for (row, ours) in [(setting::HTTP_PROXY, proxy.http), (setting::HTTPS_PROXY, proxy.https)] {
        let running = nodes.iter().filter_map(|it| it.setup.node.environment.get(row.name));
        let mut running: BTreeSet<&str> = running.map(|url| url.trim_end_matches('/')).collect();
        let is_kept = ours.is_some_and(|ours| running.remove(ours.trim_end_matches('/')));
        match Vec::from_iter(running)[..] {
            [] | [""] => {}
            [url] if !is_kept => c.offer(row, None, url),
            _ => c.refuse(
                None,
                format!("containerd's {row} differs from node to node"),
                "give all of them the same",
            ),
        }
    }
    let mut lost = BTreeSet::new();
    for Member { node, setup, .. } in
        nodes.iter().filter(|it| !containerd::proxy_variables(c.spec, it.node).is_empty())
    {
        let ours = containerd::no_proxy(c.spec, node);
        let running = setup.node.environment.get("no_proxy").into_iter().flat_map(|list| list.split(','));
        lost.extend(
            running.map(str::trim).filter(|it| !it.is_empty() && ours.split(',').all(|own| own != *it)),
        );
    }
    let row = if proxy.no_proxy.is_some() { setting::NO_PROXY } else { setting::ADDITIONAL_NO_PROXY };
    c.offer_items(row, None, lost.into_iter().map(Value::from).collect());
}
