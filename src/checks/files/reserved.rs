//! kubelet's reservations and eviction thresholds, which it parses only after the point up to which its binary can be asked.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Files;
use crate::finding::{Finding, Place};
use crate::spec::{Host, Parser, PassedOn, Setting, Spec, settings};

#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Resources,
    Levels,
    Periods,
}

/// Each as a field and as a flag.
const SOFT: [&str; 2] = ["evictionSoft", "eviction-soft"];
const GRACE: [&str; 2] = ["evictionSoftGracePeriod", "eviction-soft-grace-period"];
const MAPS: [([&str; 2], Holds); 6] = [
    (["kubeReserved", "kube-reserved"], Holds::Resources),
    (["systemReserved", "system-reserved"], Holds::Resources),
    (["evictionHard", "eviction-hard"], Holds::Levels),
    (["evictionMinimumReclaim", "eviction-minimum-reclaim"], Holds::Levels),
    (SOFT, Holds::Levels),
    (GRACE, Holds::Periods),
];
const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];

pub fn check(files: &mut Files) {
    let is_kubelets = |value: &PassedOn| matches!(value.parser, Parser::Kubelet | Parser::KubeletConfig);
    for value in files.spec.passed_on().into_iter().filter(is_kubelets) {
        let Some((_, holds)) = MAPS.iter().find(|(names, _)| names.contains(&value.name.as_str())) else {
            continue;
        };
        for (key, amount) in entries(&value.value) {
            if let Some(finding) = refusal(files.spec, &value, *holds, key, amount) {
                let (row, place) =
                    own_row(files.spec, &value, key).unwrap_or((value.setting, value.place.clone()));
                files.blame(finding.at(place), row);
            }
        }
    }
}

/// Those of a field, or of a flag such as `memory.available<1Gi,nodefs.available<5%`.
fn entries(value: &Value) -> Vec<(&str, &str)> {
    if let Some(flag) = value.as_str() {
        let pairs = flag.split(',').filter_map(|entry| entry.split_once(['<', '=']));
        return pairs.map(|(key, amount)| (key.trim(), amount.trim())).collect();
    }
    let fields = value.as_object().into_iter().flatten();
    fields.filter_map(|(key, amount)| Some((key.as_str(), amount.as_str()?))).collect()
}

fn refusal(spec: &Spec, value: &PassedOn, holds: Holds, key: &str, amount: &str) -> Option<Finding> {
    static QUANTITY: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^\+?(\d+\.?\d*|\.\d+)([numkMGTPE]|[KMGTPE]i|[eE][+-]?\d+)?$").ok());
    static DURATION: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^\+?(0|((\d+\.?\d*|\.\d+)([nuµm]?s|m|h))+)$").ok());
    let name = &value.name;
    let refused = |message: String| Finding::error("value-refused", message);
    if holds != Holds::Resources && !SIGNALS.contains(&key) {
        let finding = refused(format!("kubelet knows no signal {key:?} in {name}"));
        return Some(finding.fix(format!("use one of {}", SIGNALS.join(", "))).hosts(&value.hosts));
    }
    let (pattern, number, examples) = match holds {
        Holds::Resources => (&QUANTITY, amount, "500m, 512Mi or 1G"),
        Holds::Levels => (&QUANTITY, amount.strip_suffix('%').unwrap_or(amount), "512Mi, 1G or 10%"),
        Holds::Periods => (&DURATION, amount, "90s or 1m30s"),
    };
    if !pattern.as_ref()?.is_match(number) {
        let finding = refused(format!("kubelet takes no {amount:?} as {key} in {name}"));
        return Some(
            finding.fix(format!("write it as Kubernetes does, such as {examples}")).hosts(&value.hosts),
        );
    }
    // These two turn a threshold off.
    if !SOFT.contains(&name.as_str()) || ["0%", "100%"].contains(&amount) {
        return None;
    }
    let lacks_it = |name: &&String| spec.host(name).is_some_and(|host| !has_grace_period(spec, host, key));
    let hosts: Vec<&String> = value.hosts.iter().filter(lacks_it).collect();
    (!hosts.is_empty()).then(|| {
        refused(format!("kubelet does not start with a soft threshold for {key} that has no grace period"))
            .fix(format!("add `{}: {{{key}: 1m30s}}` to kubelet_config_extra_args", GRACE[0]))
            .hosts(hosts)
    })
}

fn has_grace_period(spec: &Spec, host: &Host, signal: &str) -> bool {
    let [field, flag] = GRACE;
    let flag = host.kubelet_args.get(flag).map(|text| Value::from(text.as_str()));
    let given = flag.as_ref().or(host.kubelet_config.get(field));
    given.is_some_and(|periods| entries(periods).iter().any(|(key, _)| *key == signal))
        || spec.control_plane.patches.iter().any(|patch| patch.body.to_string().contains(field))
}

/// Such as `kube_memory_reserved`, which fills one key of a field.
fn own_row(spec: &Spec, value: &PassedOn, key: &str) -> Option<(&'static Setting, Option<Place>)> {
    let target = format!("{}.{key}", value.name);
    let row = settings().find(|row| row.feeds.is_some_and(|(_, fed)| fed == target))?;
    let place = spec.host(value.hosts.first()?)?.places.get(row).cloned().or(spec.place(row))?;
    Some((row, Some(place)))
}
