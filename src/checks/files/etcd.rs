//! The members of etcd: how many, and whether their hosts fit the way in which it runs.

use super::Files;
use super::groups::add;
use crate::edit::Edit;
use crate::finding::Finding;
use crate::spec::groups::Membership;
use crate::spec::{EtcdMode, Role, Setting, setting};
use crate::text::list;

const GROUP: &str = "etcd";
const MODE: &Setting = setting::ETCD_DEPLOYMENT_TYPE;

pub fn check(files: &mut Files, members: &Membership) {
    let (inventory, spec) = (files.inventory, files.spec);
    let stacked = spec.etcd.mode == EtcdMode::Stacked;
    let listed = members.with(Role::Etcd).count();
    let chosen = spec.is_set(MODE) || spec.is_set(setting::ETCD_KUBEADM_ENABLED);
    let finding = if listed == 0 && (!stacked || (inventory.has_group(GROUP) && !chosen)) {
        let mut finding = Finding::error("etcd-group-empty", "no host is in the etcd group")
            .fix("list the control planes in it, or three hosts of its own")
            .at(inventory.group_place(GROUP).or_else(|| spec.place(MODE)));
        finding.edits.extend(members.with(Role::ControlPlane).map(|host| add(host, GROUP)));
        Some(finding)
    } else if stacked && listed > 0 {
        misplaced(files, members).or_else(|| count(files))
    } else {
        count(files)
    };
    files.findings.extend(finding);
}

fn misplaced(files: &Files, members: &Membership) -> Option<Finding> {
    let hosts = |etcd: bool| -> Vec<&str> {
        let odd = members.hosts.iter().filter(|(_, roles)| roles.etcd == etcd && roles.control_plane != etcd);
        odd.map(|(host, _)| *host).collect()
    };
    let (extra, absent) = (hosts(true), hosts(false));
    let start = "kubeadm runs etcd on each control plane and nowhere else, but the etcd group";
    let mut finding;
    if let Some(first) = extra.first() {
        finding = Finding::error("etcd-host-misplaced", format!("{start} has {}", list(&extra)))
            .at(files.inventory.membership_place(first, GROUP))
            .hosts(extra);
        finding = files.mend(finding, MODE, "host");
        finding.fix.push_str(", or list exactly the control planes in the etcd group");
        if files.text(setting::ETCD_KUBEADM_ENABLED).as_deref() == Some("true") {
            finding.edits.push(Edit::set(setting::ETCD_KUBEADM_ENABLED, false));
        }
    } else {
        absent.first()?;
        finding = Finding::error("etcd-host-misplaced", format!("{start} lacks {}", list(&absent)))
            .fix(format!("add {} to the etcd group, or set {MODE} to host", list(&absent)))
            .at(files.inventory.group_place(GROUP));
        finding.edits.extend(absent.iter().map(|host| add(host, GROUP)));
        finding = finding.hosts(absent);
    }
    Some(finding.setting(MODE))
}

fn count(files: &Files) -> Option<Finding> {
    let (inventory, spec) = (files.inventory, files.spec);
    let members: Vec<&str> = spec.etcd_hosts().map(|host| host.name.as_str()).collect();
    let n = members.len();
    // One that keeps another role when it leaves.
    let last = &spec.etcd_hosts().max_by_key(|host| host.is_node())?.name;
    let planes = Role::ControlPlane.group(inventory);
    let listed = !inventory.group_hosts(GROUP).is_empty();
    let finding = if n.is_multiple_of(2) {
        let why = if n == 2 {
            "losing either one stops the cluster".to_owned()
        } else {
            format!("it survives no more failures than {}", n - 1)
        };
        let finding = Finding::error("etcd-member-count", format!("etcd has {n} members, so {why}"));
        let spare =
            spec.control_planes().chain(&spec.hosts).find(|host| !host.roles.etcd).map(|host| &host.name);
        match (spec.etcd.mode, spare) {
            (EtcdMode::Service, Some(spare)) => finding
                .fix(format!("add {spare} to the etcd group, or take {last} out of it"))
                .edit(add(spare, GROUP)),
            (EtcdMode::Service, None) => finding
                .fix(format!("take {last} out of the etcd group"))
                .edit(Edit::RemoveFromGroup { host: last.to_string(), group: GROUP.to_owned() }),
            // Which machine is to be a control plane is not for one key press to decide.
            (EtcdMode::Stacked, _) => {
                let groups = if listed { format!("{planes} and etcd") } else { planes.to_owned() };
                finding.fix(format!("add a host to {groups}, or take {last} out"))
            }
        }
    } else if n > 7 {
        let message = format!("etcd has {n} members, and each write waits for most of them");
        Finding::warning("etcd-member-count", message).fix("keep three, five or seven in the etcd group")
    } else {
        return None;
    };
    Some(finding.at(inventory.group_place(if listed { GROUP } else { planes })).hosts(members))
}
