//! The API server's names, flags and mounted files, and the renewal of its certificates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Value, json};

use super::{File, security};
use crate::secret::Secret;
use crate::spec::{Layout, Spec};

pub const AUDIT_DIR: &str = "/etc/kubernetes/audit";
pub const ENCRYPTION_DIR: &str = "/etc/kubernetes/encryption";
pub const RENEWAL_TIMER: &str = "keelwright-renew-certificates.timer";

/// Beyond the names that kubeadm adds by itself: the node's own, and the `kubernetes` Service's.
pub fn names(spec: &Spec, layout: &Layout) -> BTreeSet<String> {
    let behind_nat =
        layout.control_planes().filter(|node| node.access_ip != node.ip).map(|node| node.access_ip);
    let addresses = spec.endpoint.address.into_iter().chain(behind_nat).map(|address| address.to_string());
    let second = spec.endpoint.second.iter();
    let second =
        second.flat_map(|it| it.address.map(|it| it.to_string()).into_iter().chain([it.host.clone()]));
    let fixed = ["localhost".to_owned(), "127.0.0.1".to_owned(), layout.endpoint_host.clone()];
    addresses
        .chain(fixed)
        .chain(second)
        .chain(spec.endpoint.name.clone())
        .chain(spec.control_plane.extra_sans.clone())
        .collect()
}

pub fn arguments(spec: &Spec) -> BTreeMap<String, String> {
    let mut flags = security::arguments(spec);
    if spec.control_plane.encryption.is_some() {
        flags.push(("encryption-provider-config", format!("{ENCRYPTION_DIR}/config.yaml")));
    }
    if let Some(audit) = &spec.control_plane.audit {
        flags.extend([
            ("audit-policy-file", format!("{AUDIT_DIR}/policy.yaml")),
            (
                "audit-log-path",
                if audit.log_file == "-" {
                    "-".into()
                } else {
                    format!("{}/{}", audit.log_dir, audit.log_file)
                },
            ),
            ("audit-log-maxage", audit.max_age_days.to_string()),
            ("audit-log-maxbackup", audit.max_backups.to_string()),
            ("audit-log-maxsize", audit.max_size_mb.to_string()),
        ]);
    }
    let ours = flags.into_iter().map(|(name, value)| (name.to_owned(), value));
    let mut all: BTreeMap<_, _> = ours.chain(spec.control_plane.apiserver_args.clone()).collect();
    if let Some(gate) = security::feature_gate(spec) {
        all.entry("feature-gates".to_owned()).and_modify(|gates| *gates += ",").or_default().push_str(gate);
    }
    all
}

pub fn volumes(spec: &Spec) -> Vec<Value> {
    let plane = &spec.control_plane;
    let folder = |name: &str, path: &str, read_only: bool| json!({ "name": name, "hostPath": path, "mountPath": path, "readOnly": read_only, "pathType": "DirectoryOrCreate" });
    let mut volumes = Vec::new();
    volumes.extend(plane.encryption.as_ref().map(|_| folder("encryption", ENCRYPTION_DIR, true)));
    if let Some(audit) = &plane.audit {
        volumes.extend([folder("audit-policy", AUDIT_DIR, true), folder("audit-log", &audit.log_dir, false)]);
    }
    if !security::files(spec).is_empty() {
        volumes.push(folder("security", security::DIRECTORY, true));
    }
    let is_mounted = |path: &&String| {
        let mounts = plane.apiserver_volumes.iter().map(|volume| volume.mount_path.as_str());
        mounts
            .chain(["/etc/kubernetes/pki", "/etc/ssl/certs"])
            .any(|mount| Path::new(path).starts_with(mount))
    };
    let issuers_ca =
        spec.security.oidc.as_ref().and_then(|oidc| oidc.ca_file.as_ref()).filter(|it| !is_mounted(it));
    volumes.extend(issuers_ca.map(|path| {
        json!({ "name": "oidc-ca", "hostPath": path, "mountPath": path, "readOnly": true, "pathType": "File" })
    }));
    volumes.extend(plane.apiserver_volumes.iter().map(super::kubeadm::volume));
    volumes
}

/// Ours records who did what, and what they sent, but never the contents of a Secret or a token.
pub fn audit_policy(spec: &Spec) -> Option<File> {
    let rules = spec.control_plane.audit.as_ref()?.rules.clone().unwrap_or_else(|| {
        json!([
            { "level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"] },
            { "level": "None", "resources": [
                { "group": "coordination.k8s.io", "resources": ["leases"] },
                { "group": "", "resources": ["events"] },
            ]},
            { "level": "Metadata", "resources": [
                { "group": "", "resources": ["secrets", "configmaps", "serviceaccounts/token"] },
                { "group": "authentication.k8s.io", "resources": ["tokenreviews"] },
            ]},
            { "level": "Request", "verbs": ["create", "update", "patch", "delete", "deletecollection"] },
            { "level": "Metadata" },
        ])
    });
    let policy = json!({ "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules });
    Some(File::yaml(format!("{AUDIT_DIR}/policy.yaml"), &[policy]))
}

/// Written once, at bootstrap; later control planes copy it.
pub fn encryption(provider: &str, base64_key: &Secret) -> File {
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{
            "resources": ["secrets"],
            "providers": [{ provider: { "keys": [{ "name": "key1", "secret": base64_key.expose() }] } }, { "identity": {} }],
        }],
    });
    File::yaml(format!("{ENCRYPTION_DIR}/config.yaml"), &[config]).private()
}

pub fn renewal(calendar: &str) -> Vec<File> {
    let script = "/etc/keelwright/renew-certificates.sh";
    let service = format!(
        "[Unit]\nDescription=Renew the control plane's certificates\n\n[Service]\nType=oneshot\nExecStart=/bin/bash {script}\n"
    );
    // The delay keeps control planes from restarting together.
    let timer = format!(
        "[Unit]\nDescription=Renew the control plane's certificates regularly\n\n\
         [Timer]\nOnCalendar={}\nRandomizedDelaySec=3h\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n",
        calendar.replace('\n', " ")
    );
    vec![
        File::new(script, include_str!("renew-certificates.sh")),
        File::config("/etc/systemd/system/keelwright-renew-certificates.service", &service),
        File::config(format!("/etc/systemd/system/{RENEWAL_TIMER}"), &timer),
    ]
}
