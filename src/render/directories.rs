//! Every directory that is written to or run from on a host. One table drives the facts and the checks.

use crate::spec::{EtcdMode, Host, Setting, Spec, setting};

/// What `mkfs` leaves at the top of a new ext4 file system.
pub const LOST_AND_FOUND: &str = "lost+found";
/// Where a restore unpacks its data, in etcd's directory. One that was killed leaves it there.
pub const RESTORED_MEMBER: &str = "member.restored";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Binaries,
    CniPlugins,
    Images,
    Kubelet,
    Etcd,
    /// Whatever else has to outlast a reboot.
    Files,
    /// Logs, sockets and temporary files.
    Transient,
    /// A pod mounts it, so kubelet has to be able to create it.
    HostPath,
}

#[derive(Clone, Debug)]
pub struct Usage {
    pub path: String,
    pub content: Content,
    /// What an install puts there. The room for images has a check of its own.
    pub megabytes: u64,
    /// The setting that moves it.
    pub setting: Option<&'static Setting>,
}

pub fn of(spec: &Spec, host: &Host) -> Vec<Usage> {
    use Content::*;
    let fixed =
        |path: &str, content, megabytes| Usage { path: path.into(), content, megabytes, setting: None };
    let movable = |path: &str, content, megabytes, setting| Usage {
        setting: Some(setting),
        ..fixed(path, content, megabytes)
    };
    let mut all = vec![
        fixed("/usr/local/bin", Binaries, if host.is_node() { 300 } else { 80 }),
        fixed("/etc/systemd/system", Files, 1),
        // Downloads lie here until they are whole.
        fixed("/var/lib/keelwright", Files, if host.is_node() { 200 } else { 80 }),
        fixed("/run/keelwright", Transient, 1),
        fixed("/tmp", Transient, 1),
    ];
    if host.roles.etcd {
        // etcd allocates two write-ahead log files of 64 MB as it starts.
        all.push(movable(&spec.etcd.data_dir, Etcd, 200, setting::ETCD_DATA_DIR));
        all.push(fixed("/var/backups/keelwright", Files, 10));
    }
    if spec.etcd.mode == EtcdMode::Service && (host.roles.etcd || host.roles.control_plane) {
        all.push(fixed(crate::pki::FOLDER, Files, 1));
    }
    if host.is_node() {
        let kubelet = host.kubelet_args.get("root-dir").map_or("/var/lib/kubelet", String::as_str);
        let logs = host.kubelet_config.get("podLogsDir").and_then(|path| path.as_str());
        all.extend([
            fixed("/usr/local/sbin", Binaries, 15),
            fixed("/opt/cni/bin", CniPlugins, 100),
            movable(&spec.runtime.storage_dir, Images, 0, setting::CONTAINERD_STORAGE_DIR),
            fixed("/run/containerd", Transient, 1),
            fixed(kubelet, Kubelet, 10),
            fixed(logs.unwrap_or("/var/log/pods"), Transient, 10),
            fixed("/var/log/containers", Transient, 0),
        ]);
        let others =
            ["/etc/kubernetes", "/etc/keelwright", "/etc/containerd", "/etc/cni/net.d", "/var/lib/cni"];
        all.extend(others.map(|path| fixed(path, Files, 1)));
        all.extend(host.kubelet_args.get("root-dir").map(|_| fixed("/var/lib/kubelet", Files, 1)));
        let of_addons = crate::addons::on_hosts(spec).flat_map(|(_, on_hosts)| on_hosts.directories);
        all.extend(of_addons.map(|path| fixed(&path, Files, 1)));
    }
    if host.roles.control_plane {
        all.push(fixed("/usr/libexec/kubernetes/kubelet-plugins/volume/exec", HostPath, 0));
        let audit = spec.control_plane.audit.iter();
        all.extend(audit.map(|audit| movable(&audit.log_dir, Transient, 10, setting::AUDIT_LOG_HOSTPATH)));
    }
    all.retain(|usage| usage.path.starts_with('/') && !usage.path.contains(['\t', '\n']));
    all
}
