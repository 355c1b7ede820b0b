//! The file systems under the directories that a cluster writes to or runs from.

use indexmap::IndexMap;
use semver::Version;

use super::{APPLY_FIXES, Scope, Seen};
use crate::facts::{Directory, Mount, Storage};
use crate::finding::Finding;
use crate::render::directories::{self, Content, LOST_AND_FOUND, RESTORED_MEMBER, Usage};
use crate::spec::{EtcdMode, setting};
use crate::text;

const NETWORK: [&str; 10] =
    ["nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs", "vboxsf", "ceph", "lustre", "fuse.glusterfs"];
const IN_MEMORY: [&str; 2] = ["tmpfs", "ramfs"];
const WITHOUT_PERMISSIONS: [&str; 4] = ["vfat", "msdos", "exfat", "vboxsf"];
/// Besides those above and FUSE, these cannot be overlayfs' upper layer.
const NO_UPPER_LAYER: [&str; 6] = ["overlay", "aufs", "ecryptfs", "ramfs", "ntfs", "ntfs3"];
const ZFS_WITH_OVERLAYFS: Version = Version::new(2, 2, 0);

/// A directory in use, as the host has it.
pub(super) struct Located<'a> {
    pub usage: Usage,
    pub directory: &'a Directory,
    pub mount: &'a Mount,
}

pub(super) fn locate<'a>(scope: &Scope, seen: Seen<'a>) -> Vec<Located<'a>> {
    let storage = &seen.facts.storage;
    let locate = |usage: Usage| {
        let directory = storage.directories.get(&usage.path)?;
        Some(Located { usage, directory, mount: storage.mount_of(directory)? })
    };
    directories::of(scope.spec, seen.host).into_iter().filter_map(locate).collect()
}

pub(super) fn check(scope: &Scope, seen: Seen) -> Vec<Finding> {
    if !seen.is_new {
        return Vec::new();
    }
    let storage = &seen.facts.storage;
    // One mount that is wrong for several directories is one finding.
    let mut faults: IndexMap<(String, String), (Finding, Vec<String>)> = IndexMap::new();
    for place in locate(scope, seen) {
        let fault = unwritable(scope, seen, &place)
            .or_else(|| noexec(&place))
            .or_else(|| unfit_for_images(scope, storage, &place))
            .or_else(|| unfit_for_data(&place))
            .or_else(|| changed_by_reboot(storage, &place));
        if let Some(fault) = fault {
            let key = (fault.id.clone(), fault.message.clone());
            let fault = scope.blame(fault, place.usage.setting.as_slice());
            faults.entry(key).or_insert((fault, Vec::new())).1.push(place.usage.path);
        }
    }
    let with_paths = |(finding, paths): (Finding, Vec<String>)| Finding {
        message: format!("{}: {}", text::list(paths), finding.message),
        ..finding
    };
    faults.into_values().map(with_paths).chain(etcd_directory(scope, seen)).collect()
}

/// `fix`, and the setting that would move the directory.
pub(super) fn or_move(fix: &str, usage: &Usage) -> String {
    match usage.setting {
        Some(setting) => format!("{fix}, or point {setting} elsewhere"),
        None => fix.to_owned(),
    }
}

fn is_written_to(scope: &Scope, seen: Seen, place: &Located) -> bool {
    let (spec, facts) = (scope.spec, seen.facts);
    let has = |name: &str, version: &Version| facts.versions.get(name) == Some(version);
    match place.usage.content {
        Content::HostPath => !place.directory.exists,
        Content::Binaries => !(has("kubelet", &spec.version) && has("containerd", &spec.runtime.containerd)),
        Content::CniPlugins => spec.pod_network.name() != "cni" || facts.cni_plugins.is_empty(),
        _ => true,
    }
}

fn unwritable(scope: &Scope, seen: Seen, place: &Located) -> Option<Finding> {
    let Located { usage, directory, mount } = place;
    let (why, fix) = if directory.is_blocked {
        let why = format!("{} is a file, or a link to nothing", directory.nearest);
        (why, "remove it, or create the directory that it links to".to_owned())
    } else if !is_written_to(scope, seen, place) {
        return None;
    } else if mount.has("ro") {
        let fix = format!("run `mount -o remount,rw {}` once `dmesg` shows no disk errors", mount.point);
        (format!("{} is mounted read-only", mount.point), fix)
    } else if !directory.is_writable {
        let why = format!("even root may not write to {}", directory.nearest);
        (
            why,
            "clear its immutable attribute with `chattr -i`; on NFS, export it with no_root_squash"
                .to_owned(),
        )
    } else {
        return None;
    };
    Some(Finding::error("directory-unwritable", why).fix(or_move(&fix, usage)))
}

/// Containers run from overlay mounts, which do not inherit `noexec`, `nosuid` or `nodev` from their layers.
fn noexec(Located { usage, mount, .. }: &Located) -> Option<Finding> {
    let fact = format!("{} is mounted noexec", mount.point);
    let finding = match usage.content {
        _ if !mount.has("noexec") => return None,
        Content::Binaries | Content::CniPlugins => {
            Finding::error("mount-noexec", format!("{fact}, so the binaries there cannot run"))
        }
        Content::Kubelet => Finding::warning(
            "mount-noexec",
            format!("{fact}, so pods cannot run files from emptyDir volumes"),
        ),
        _ => return None,
    };
    Some(
        finding
            .fix(format!("run `mount -o remount,exec {}`, and take noexec out of /etc/fstab", mount.point)),
    )
}

fn unfit_for_images(scope: &Scope, storage: &Storage, place: &Located) -> Option<Finding> {
    let runtime = &scope.spec.runtime;
    // From containerd 2 the snapshotter is set in another section, which the inventory does not reach.
    let chosen = runtime.extra_args.get("containerd").and_then(|section| section["snapshotter"].as_str());
    let uses_overlayfs = runtime.containerd.major > 1 || chosen.is_none_or(|name| name == "overlayfs");
    if place.usage.content != Content::Images || !uses_overlayfs {
        return None;
    }
    let (point, kind) = (&place.mount.point, place.mount.kind.as_str());
    let is_listed = [&NO_UPPER_LAYER[..], &NETWORK, &WITHOUT_PERMISSIONS].concat().contains(&kind);
    let what = match kind {
        "xfs" if storage.xfs_without_ftype.contains(point) => "XFS made with ftype=0".to_owned(),
        "zfs" => format!("ZFS {}", storage.zfs.as_ref().filter(|zfs| **zfs < ZFS_WITH_OVERLAYFS)?),
        _ if is_listed || kind.starts_with("fuse") => kind.to_owned(),
        _ => return None,
    };
    let message = format!("{point} is {what}, which cannot hold containerd's overlayfs layers");
    let fix = or_move("mount ext4, XFS with ftype=1, or ZFS 2.2 or later there", &place.usage);
    Some(Finding::error("filesystem-unsuitable", message).fix(fix))
}

fn unfit_for_data(Located { usage, mount, .. }: &Located) -> Option<Finding> {
    const ID: &str = "filesystem-unsuitable";
    let kind = mount.kind.as_str();
    let fact = format!("{} is {kind}", mount.point);
    let finding = match usage.content {
        Content::Transient | Content::HostPath => return None,
        _ if WITHOUT_PERMISSIONS.contains(&kind) => {
            Finding::error(ID, format!("{fact}, which has no Unix permissions or sockets"))
        }
        Content::Etcd if IN_MEMORY.contains(&kind) => {
            Finding::warning(ID, format!("{fact}, so a reboot erases etcd's data"))
        }
        _ if IN_MEMORY.contains(&kind) => Finding::warning(ID, format!("{fact}, which a reboot empties")),
        Content::Etcd if NETWORK.contains(&kind) || kind.starts_with("fuse") => Finding::warning(
            ID,
            format!("{fact}; etcd waits for every write, and loses its leader when a server is slow"),
        ),
        Content::Kubelet if NETWORK.contains(&kind) => {
            Finding::warning(ID, format!("{fact}, whose disk use kubelet cannot measure"))
        }
        _ => return None,
    };
    Some(finding.fix(or_move("mount a local disk there", usage)))
}

fn changed_by_reboot(storage: &Storage, Located { usage, directory, mount }: &Located) -> Option<Finding> {
    if matches!(usage.content, Content::Transient | Content::HostPath) {
        return None;
    }
    let at_boot =
        storage.fstab.iter().filter(|entry| entry.mounts_at_boot() && directory.is_below(&entry.point));
    let entry = at_boot.max_by_key(|entry| entry.point.len());
    let runs = matches!(usage.content, Content::Binaries | Content::CniPlugins);
    let (message, fix) = match entry {
        _ if storage.is_lost_at_reboot(mount) => (
            format!("{} was mounted by hand, and is in neither /etc/fstab nor an enabled unit", mount.point),
            "add it to /etc/fstab, or the next boot starts with an empty directory",
        ),
        Some(entry) if entry.point.len() > mount.point.len() => (
            format!(
                "/etc/fstab lists {}, which is not mounted, and will hide what is installed",
                entry.point
            ),
            "mount it now, or remove its line",
        ),
        Some(entry) if entry.point == mount.point && (entry.has("ro") || (runs && entry.has("noexec"))) => (
            format!(
                "/etc/fstab will mount {} {}",
                entry.point,
                if entry.has("ro") { "ro" } else { "noexec" }
            ),
            "take that option out of /etc/fstab",
        ),
        _ => return None,
    };
    Some(Finding::warning("mount-not-persistent", message).fix(fix))
}

/// kubeadm wants the directory empty. A member's data there is for the guards to judge.
fn etcd_directory(scope: &Scope, Seen { host, facts, .. }: Seen) -> Option<Finding> {
    let (etcd, entries) = (&scope.spec.etcd, &facts.storage.etcd_entries);
    if !host.roles.etcd
        || etcd.mode != EtcdMode::Stacked
        || !facts.storage.directories.contains_key(&etcd.data_dir)
    {
        return None;
    }
    let path = &etcd.data_dir;
    let others: Vec<&String> = entries
        .iter()
        .filter(|name| ![LOST_AND_FOUND, "member", "member.kept", RESTORED_MEMBER].contains(&name.as_str()))
        .collect();
    let finding = if !others.is_empty()
        && !scope.kubeadm_ignores(&crate::render::kubeadm::empty_directory_check(path))
    {
        let message = format!("{path} holds {}, and kubeadm wants it empty", text::list(others));
        Finding::error("etcd-directory-not-empty", message)
            .fix("move that away, or point etcd_data_dir at a directory below it")
    } else if entries.contains(LOST_AND_FOUND) {
        let message = format!("{path} holds {LOST_AND_FOUND}, which kubeadm will be told to accept");
        Finding::note("etcd-directory-not-empty", message).fix(APPLY_FIXES)
    } else {
        return None;
    };
    Some(scope.blame(finding, &[setting::ETCD_DATA_DIR]))
}
