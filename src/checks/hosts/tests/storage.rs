use super::*;
use crate::render::directories;

const ROOMY: &str = "4096 10000000 8000000 1000000 900000";

/// cp1 has a roomy root, and below it one more file system: `POINT TYPE OPTIONS`.
/// `space` is its block size, blocks, free blocks, inodes and free inodes.
fn mounted(variables: &str, mount: &str, space: &str, more: &str) -> World {
    let world = World::new(1, 0, variables);
    let [point, kind, options] = mount.split(' ').collect::<Vec<_>>()[..] else { panic!("{mount}") };
    let mut lines = format!(
        "mount 1 0 8:1 / / rw - ext4 /dev/sda1 rw\nmount 2 1 8:17 / {point} {options} - {kind} /dev/sdb1 rw\n"
    );
    for directories::Usage { path, .. } in directories::of(&world.spec, &world.spec.hosts[0]) {
        let space = if path.starts_with(point) { space } else { ROOMY };
        lines += &format!("directory {path}\t{path}\t{path}\texists\nspace {space} {path}\n");
    }
    world.saying("cp1", &(lines + more))
}

fn verdict(world: &World) -> String {
    world.findings().concat().replace(" cp1", "")
}

#[test]
fn each_file_system_is_judged_by_what_it_is_to_hold() {
    for (mount, more, expected) in [
        ("/var xfs rw,nosuid,nodev", "", ""),
        ("/tmp tmpfs rw,noexec", "", ""),
        ("/var/log ext4 rw,noexec", "", ""),
        ("/var/lib/containerd ext4 rw,noexec", "", ""),
        ("/var/lib/containerd zfs rw", "zfs 2.2.2-0ubuntu9", ""),
        ("/var/lib/containerd zfs rw", "zfs 2.1.5-1ubuntu6", "error filesystem-unsuitable"),
        ("/var xfs rw", "xfs_without_ftype /var", "error filesystem-unsuitable"),
        ("/var/lib/containerd nfs4 rw", "", "error filesystem-unsuitable"),
        ("/var/lib/etcd nfs4 rw", "", "warning filesystem-unsuitable"),
        ("/var/lib/kubelet vfat rw", "", "error filesystem-unsuitable"),
        ("/opt ext4 rw,noexec", "", "error mount-noexec"),
        ("/var ext4 rw,noexec", "", "warning mount-noexec"),
        ("/usr ext4 ro", "", "error directory-unwritable"),
        ("/opt ext4 rw", "fstab /opt defaults,noexec", "warning mount-not-persistent"),
        ("/opt ext4 rw", "fstab /var/lib/etcd defaults", "warning mount-not-persistent"),
        ("/opt ext4 rw", "fstab /var/lib/etcd noauto", ""),
    ] {
        assert_eq!(verdict(&mounted("", mount, ROOMY, more)), expected, "{mount} {more}");
    }
}

#[test]
fn a_directory_that_a_setting_has_moved_is_followed() {
    let moved = mounted("containerd_storage_dir: /data/containerd", "/data nfs rw", ROOMY, "");
    assert_eq!(verdict(&moved), "error filesystem-unsuitable");
    assert_eq!(verdict(&mounted("", "/data nfs rw", ROOMY, "")), "");
}

#[test]
fn a_disk_that_was_mounted_after_the_boot_must_be_in_fstab_or_a_unit() {
    let with = |mounted_at: u32, state: &str, fstab: &str| {
        let more = format!(
            "mount_unit Id=multi-user.target\tActiveEnterTimestampMonotonic=50\n\
             mount_unit Where=/var/lib/etcd\tUnitFileState={state}\tActiveEnterTimestampMonotonic={mounted_at}\n{fstab}"
        );
        verdict(&mounted("", "/var/lib/etcd ext4 rw", ROOMY, &more))
    };
    assert_eq!(with(90, "", ""), "warning mount-not-persistent");
    assert_eq!(
        [with(10, "", ""), with(90, "enabled", ""), with(90, "", "fstab /var/lib/etcd/ defaults")],
        [""; 3]
    );
}

#[test]
fn room_is_counted_for_each_file_system_and_against_kubelets_eviction_levels() {
    let lenient = "kubelet_config_extra_args: {evictionHard: {imagefs.available: 5Gi}}";
    for (variables, point, space, expected) in [
        ("", "/usr/local", "4096 50000 25000 9000 8000", "error disk-full"),
        ("", "/var/lib/etcd", "4096 500000 400000 9000 20", "error inodes-exhausted"),
        ("", "/var/lib/etcd", "4096 500000 400000 0 0", ""),
        ("", "/var/lib/containerd", "4096 25000000 3000000 900000 800000", "error disk-under-eviction-level"),
        (
            "",
            "/var/lib/containerd",
            "4096 25000000 4000000 900000 800000",
            "warning disk-under-eviction-level",
        ),
        (
            "eviction_hard: {memory.available: 500Mi}",
            "/var/lib/containerd",
            "4096 25000000 3000000 900000 800000",
            "error disk-under-eviction-level",
        ),
        (lenient, "/var/lib/containerd", "4096 25000000 3000000 900000 800000", ""),
        (
            lenient,
            "/var/lib/containerd",
            "4096 25000000 1200000 900000 800000",
            "error disk-under-eviction-level",
        ),
    ] {
        assert_eq!(
            verdict(&mounted(variables, &format!("{point} ext4 rw"), space, "")),
            expected,
            "{point} {space}"
        );
    }
}

#[test]
fn etcds_directory_may_hold_only_lost_and_found_and_what_a_restore_left() {
    let holding = |variables, name| {
        verdict(&mounted(variables, "/var/lib/etcd ext4 rw", ROOMY, &format!("etcd_entry {name}")))
    };
    assert_eq!(holding("", "lost+found"), "");
    assert_eq!(holding("", "member.restored"), "");
    assert_eq!(holding("", "backup.db"), "error etcd-directory-not-empty");
    assert_eq!(holding("kubeadm_ignore_preflight_errors: [DirAvailable--var-lib-etcd]", "backup.db"), "");
}

#[test]
fn a_members_file_systems_stop_no_run() {
    let world =
        mounted("", "/usr ext4 ro,noexec", "4096 100 1 100 1", "").running(&["cp1"], "192.0.2.11:6443");
    assert_eq!(verdict(&world), "");
}
