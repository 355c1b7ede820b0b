//! What the systemd units of kubelet, containerd and etcd say beyond ours.

use super::Comparison;
use crate::facts::Setup;
use crate::render::File;

/// Ours have these, or their like.
const USUAL: &str = "Description Documentation Type ExecStart Restart RestartSec StartLimitInterval StartLimitIntervalSec \
    StartLimitBurst TimeoutStartSec Delegate KillMode TasksMax OOMScoreAdjust LimitNOFILE LimitNPROC LimitCORE \
    LimitMEMLOCK NotifyAccess SyslogIdentifier CPUAccounting MemoryAccounting WantedBy ConditionPathExists";
const USUAL_UNITS: &str =
    "network.target network-online.target local-fs.target dbus.service containerd.service";
/// Their flags are read from the running process.
const USUAL_ENVIRONMENT_FILES: &str = "/etc/kubernetes/kubelet.env /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet \
    /etc/sysconfig/kubelet /etc/etcd.env /etc/keelwright/containerd.env";

pub fn compare(c: &mut Comparison) {
    for member in c.members() {
        for unit in member.setup.units.keys().filter(|unit| !unusual(member.setup, unit).is_empty()) {
            let what = format!("what {unit}'s unit says beyond ours, which moves to {},", carried_path(unit));
            c.not_inherited(member.name, what);
        }
        let drop_ins = member
            .setup
            .units
            .iter()
            .flat_map(|(unit, files)| files.iter().skip(1).map(move |it| (unit, it)));
        for (_, file) in drop_ins.filter(|(unit, it)| !is_replaced(unit, it) && !it.content.is_empty()) {
            if file.path.starts_with("/etc/") && !member.facts.owned.contains(&file.path) {
                c.not_inherited(member.name, format!("the drop-in {}", file.path));
            }
        }
    }
}

fn carried_path(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}.service.d/50-before-keelwright.conf")
}

/// A drop-in for each unit that says more than ours.
pub fn carried(setup: &Setup) -> Vec<File> {
    let units = setup.units.keys().map(|unit| (unit, unusual(setup, unit)));
    units
        .filter(|(_, text)| !text.is_empty())
        .map(|(unit, text)| File::new(carried_path(unit), text).private())
        .collect()
}

/// Empty files in the place of the drop-ins that would override our command line or our proxy.
pub fn masks(setup: &Setup) -> Vec<File> {
    let mut masks = Vec::new();
    for (unit, files) in setup.units.iter().filter(|(unit, _)| *unit != "etcd") {
        for file in files.iter().skip(1).filter(|file| is_replaced(unit, file)) {
            let name = file.path.rsplit('/').next().unwrap_or_default();
            masks.push(File::new(format!("/etc/systemd/system/{unit}.service.d/{name}"), ""));
        }
    }
    masks
}

fn is_replaced(unit: &str, drop_in: &File) -> bool {
    directives(drop_in).iter().any(|(_, key, value)| key == "ExecStart" || is_proxy(unit, key, value))
}

fn is_proxy(unit: &str, key: &str, value: &str) -> bool {
    let is_one =
        |word: &String| word.to_lowercase().split('=').next().is_some_and(|it| it.ends_with("_proxy"));
    unit == "containerd"
        && key == "Environment"
        && shlex::split(value).is_some_and(|words| words.iter().all(is_one))
}

/// As the text of a drop-in.
fn unusual(setup: &Setup, unit: &str) -> String {
    let files = &setup.units[unit];
    let has = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let is_usual = |key: &str, value: &str| match key {
        "After" | "Wants" | "Requires" => value.split_whitespace().all(|other| has(USUAL_UNITS, other)),
        "EnvironmentFile" => {
            let path = value.trim_start_matches('-');
            has(USUAL_ENVIRONMENT_FILES, path) && setup.kubelet_variable_files.iter().all(|it| it != path)
        }
        "Environment" => value.trim_start_matches('"').starts_with("KUBELET_") || is_proxy(unit, key, value),
        "ExecStartPre" => value.ends_with("modprobe overlay"),
        "User" => value == "root",
        _ => has(USUAL, key),
    };
    let replaced = files.iter().enumerate().filter(|(index, file)| *index == 0 || is_replaced(unit, file));
    let lines =
        replaced.flat_map(|(_, file)| directives(file)).filter(|(_, key, value)| !is_usual(key, value));
    lines.map(|(section, key, value)| format!("{section}\n{key}={value}\n")).collect()
}

/// Each with its section's heading.
fn directives(file: &File) -> Vec<(String, String, String)> {
    let (mut section, mut all) = ("", Vec::new());
    let text = file.content.replace("\\\n", " ");
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, value)) = line.split_once('=') {
            all.push((section.to_owned(), key.trim().to_owned(), value.trim().to_owned()));
        }
    }
    all
}
