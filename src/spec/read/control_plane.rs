//! Reads the control plane, etcd and kube-proxy.

use semver::Version;
use serde::Deserialize;
use serde_json::Value;

use super::{Reader, flags};
use crate::spec::groups::Membership;
use crate::spec::kind::truth;
use crate::spec::{
    Audit, ControlPlane, Etcd, EtcdMode, Feed, Kind, KubeProxy, Patch, PodNetwork, Setting, Volume, names,
    setting, versions,
};

const PATCH_TARGETS: &[&str] = &[
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "etcd",
    "kubeletconfiguration",
    "corednsdeployment",
];

pub fn read(r: &mut Reader) -> ControlPlane {
    let shared = flags::shared_flags(r);
    let mut args = |feed: Feed, setting| {
        let mut args = shared.clone();
        args.extend(flags::fed_flags(r, feed));
        args.extend(flags::from_map(r, setting));
        args
    };
    ControlPlane {
        apiserver_args: args(Feed::ApiServer, setting::KUBE_KUBEADM_APISERVER_EXTRA_ARGS),
        controller_manager_args: args(Feed::ControllerManager, setting::KUBE_KUBEADM_CONTROLLER_EXTRA_ARGS),
        scheduler_args: args(Feed::Scheduler, setting::KUBE_KUBEADM_SCHEDULER_EXTRA_ARGS),
        api_port: r.value(setting::KUBE_APISERVER_PORT),
        extra_sans: extra_sans(r),
        apiserver_volumes: volumes(r, setting::APISERVER_EXTRA_VOLUMES),
        controller_manager_volumes: volumes(r, setting::CONTROLLER_MANAGER_EXTRA_VOLUMES),
        scheduler_volumes: volumes(r, setting::SCHEDULER_EXTRA_VOLUMES),
        patches: patches(r),
        encryption: r
            .flag(setting::KUBE_ENCRYPT_SECRET_DATA)
            .then(|| r.text(setting::KUBE_ENCRYPTION_ALGORITHM)),
        audit: r.flag(setting::KUBERNETES_AUDIT).then(|| audit(r)),
        renew_certificates: r
            .flag(setting::AUTO_RENEW_CERTIFICATES)
            .then(|| r.text(setting::AUTO_RENEW_CERTIFICATES_SYSTEMD_CALENDAR)),
        coredns_image_tag: r.opt(setting::COREDNS_IMAGE_TAG),
    }
}

fn extra_sans(r: &mut Reader) -> Vec<String> {
    const SETTING: &Setting = setting::SUPPLEMENTARY_ADDRESSES_IN_SSL_KEYS;
    let mut sans: Vec<String> = r.list(SETTING).iter().map(|san| san.to_ascii_lowercase()).collect();
    sans.retain(|san| {
        let fault = names::dns_fault(san.strip_prefix("*.").unwrap_or(san));
        let Some(why) = fault.filter(|_| san.parse::<std::net::IpAddr>().is_err()) else { return true };
        let fix = "list bare names and addresses, without a scheme or a port";
        r.refuse(SETTING, "name-invalid", format!("has {san:?}, which {why}"), fix);
        false
    });
    sans
}

fn volumes(r: &mut Reader, setting: &'static Setting) -> Vec<Volume> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Item {
        name: String,
        host_path: String,
        mount_path: String,
        read_only: Option<bool>,
        writable: Option<bool>,
    }
    let mut volumes = Vec::new();
    for item in r.shaped::<Vec<Item>>(setting).unwrap_or_default() {
        let paths = [&item.host_path, &item.mount_path].map(|path| r.part(setting, Kind::Path, path));
        if let [Some(host_path), Some(mount_path)] = paths {
            let read_only = item.read_only.unwrap_or(item.writable != Some(true));
            volumes.push(Volume { name: item.name, host_path, mount_path, read_only });
        }
    }
    volumes
}

fn patches(r: &mut Reader) -> Vec<Patch> {
    const SETTING: &Setting = setting::KUBEADM_PATCHES;
    #[derive(Deserialize)]
    struct Item {
        target: String,
        #[serde(rename = "type")]
        kind: Option<String>,
        patch: Value,
    }
    if let Some(Value::Object(old)) = r.get(SETTING) {
        let enabled = old.get("enabled").and_then(crate::spec::kind::scalar).and_then(|on| truth(&on));
        return match (enabled, old.get("source_dir").and_then(Value::as_str)) {
            (Some(false), _) => Vec::new(),
            (Some(true), Some(folder)) => patch_files(r, folder),
            _ => {
                r.invalid(SETTING, "is a map without `enabled` and `source_dir`", "write a list of patches");
                Vec::new()
            }
        };
    }
    let items = r.shaped::<Vec<Item>>(SETTING).unwrap_or_default();
    items.into_iter().filter_map(|item| patch(r, &item.target, item.kind.as_deref(), item.patch)).collect()
}

/// The older shape names a folder of files called `target[suffix][+type].yaml`.
fn patch_files(r: &mut Reader, folder: &str) -> Vec<Patch> {
    const SETTING: &Setting = setting::KUBEADM_PATCHES;
    let files = match crate::spec::patch_folder::read(folder.as_ref()) {
        Ok(files) => files,
        Err(why) => {
            r.invalid(
                SETTING,
                format!("names patches that cannot be read: {why}"),
                "fix `source_dir` or the file",
            );
            return Vec::new();
        }
    };
    let mut patches = Vec::new();
    for (stem, body) in files {
        let (name, kind) = stem.split_once('+').map_or((&*stem, None), |(name, kind)| (name, Some(kind)));
        let target = PATCH_TARGETS.iter().copied().find(|target| name.starts_with(target)).unwrap_or(name);
        patches.extend(patch(r, target, kind, body));
    }
    patches
}

fn patch(r: &mut Reader, target: &str, kind: Option<&str>, body: Value) -> Option<Patch> {
    const SETTING: &Setting = setting::KUBEADM_PATCHES;
    let target = r.part(SETTING, Kind::Choice(PATCH_TARGETS), target)?;
    let kind = r.part(SETTING, Kind::Choice(&["strategic", "merge", "json"]), kind.unwrap_or("strategic"))?;
    let body = Kind::Data.accept(&body).ok().filter(|body| body.is_array() == (kind == "json"));
    if body.is_none() {
        let fix = "a json patch is a list of operations; the other types are maps";
        r.invalid(SETTING, format!("has a {kind} patch of the wrong shape for {target}"), fix);
    }
    Some(Patch { target, kind, body: body? })
}

fn audit(r: &mut Reader) -> Audit {
    Audit {
        log_dir: r.text(setting::AUDIT_LOG_HOSTPATH),
        log_file: r
            .text(setting::AUDIT_LOG_PATH)
            .rsplit('/')
            .find(|part| !part.is_empty())
            .unwrap_or("-")
            .to_owned(),
        max_age_days: r.value(setting::AUDIT_LOG_MAXAGE),
        max_backups: r.value(setting::AUDIT_LOG_MAXBACKUPS),
        max_size_mb: r.value(setting::AUDIT_LOG_MAXSIZE),
        rules: r
            .shaped::<Vec<serde_json::Map<String, Value>>>(setting::AUDIT_POLICY_CUSTOM_RULES)
            .map(Value::from),
    }
}

pub fn etcd(r: &mut Reader, members: &Membership, kubernetes: &Version) -> Etcd {
    let listed = members.hosts.iter().any(|(_, roles)| roles.etcd);
    let apart = listed && members.hosts.iter().any(|(_, roles)| roles.etcd != roles.control_plane);
    let service = match r.opt::<String>(setting::ETCD_DEPLOYMENT_TYPE) {
        _ if r.flag(setting::ETCD_KUBEADM_ENABLED) => false,
        Some(kind) => kind != "kubeadm",
        None => apart,
    };
    let mut extra_args = flags::fed_flags(r, Feed::Etcd);
    extra_args.extend(flags::from_map(r, setting::ETCD_EXTRA_VARS));
    let minutes: u32 = r.value(setting::KEELWRIGHT_ETCD_SNAPSHOT_MINUTES);
    Etcd {
        snapshots: (minutes > 0).then(|| crate::spec::SnapshotSchedule {
            minutes,
            kept: r.value(setting::KEELWRIGHT_ETCD_SNAPSHOTS_KEPT),
        }),
        mode: if service { EtcdMode::Service } else { EtcdMode::Stacked },
        version: r.opt(setting::ETCD_VERSION).unwrap_or_else(|| versions::etcd_for(kubernetes)),
        image_tag: r.opt(setting::ETCD_IMAGE_TAG),
        image_repo: None,
        data_dir: r.text(setting::ETCD_DATA_DIR),
        extra_args,
    }
}

pub fn kube_proxy(r: &mut Reader, pod_network: &PodNetwork, announces_with_arp: bool) -> KubeProxy {
    let replaced = pod_network.name() == "cilium" && {
        let word = r.text(setting::CILIUM_KUBE_PROXY_REPLACEMENT);
        word == "strict" || truth(&word) == Some(true)
    };
    let mode = r.text(setting::KUBE_PROXY_MODE);
    let mut extra = flags::fed_fields(r, Feed::KubeProxy);
    let gates = flags::own_feature_gates(r, setting::KUBE_PROXY_FEATURE_GATES);
    if !gates.is_empty() {
        extra.insert("featureGates".to_owned(), gates.into());
    }
    flags::merge(&mut extra, r.map(setting::KEELWRIGHT_KUBE_PROXY_CONFIG));
    KubeProxy {
        enabled: !r.flag(setting::KUBE_PROXY_REMOVE) && !replaced,
        strict_arp: r.opt(setting::KUBE_PROXY_STRICT_ARP).unwrap_or(mode == "ipvs" && announces_with_arp),
        mode,
        conntrack_max_per_core: r.opt(setting::KUBE_PROXY_CONNTRACK_MAX_PER_CORE),
        extra,
    }
}
