//! The files that a control plane reads, as its manifests name them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::backup::key;
use crate::facts::health::Manifest;

/// How the flags begin whose files kubeadm makes for each host, or which are among the keys.
const KUBEADMS_OWN: [&str; 13] = [
    "client-ca-file",
    "root-ca-file",
    "tls-cert-file",
    "tls-private-key-file",
    "etcd-",
    "kubelet-",
    "proxy-client-",
    "requestheader-client-ca-file",
    "service-account-",
    "cluster-signing-",
    "kubeconfig",
    "authentication-kubeconfig",
    "authorization-kubeconfig",
];

#[derive(Debug, Default, PartialEq)]
pub struct Needs {
    /// The path of each on the host, by the names of [`key`].
    pub keys: BTreeMap<&'static str, String>,
    /// The other files and directories.
    pub mounted: BTreeSet<String>,
}

/// The API server's manifest comes first.
pub fn of(manifests: &[Manifest]) -> Needs {
    let (mut files, mut own, mut mounted) = (BTreeMap::new(), Vec::new(), BTreeSet::new());
    for manifest in manifests {
        for (flag, value) in manifest.flags() {
            let is_output = flag.contains("log-") || flag.ends_with("-dir");
            let Some(path) = manifest.host_path(&value).filter(|_| !is_output) else { continue };
            if KUBEADMS_OWN.iter().any(|start| flag.starts_with(start)) {
                own.push(path.clone());
            } else {
                mounted.insert(path.clone());
            }
            files.entry(flag).or_insert(path);
        }
    }
    let volumes = manifests.iter().flat_map(Manifest::read_only_host_paths);
    let is_trust_store = |path: &String| path.ends_with("/ca-certificates");
    mounted.extend(
        volumes
            .filter(|path| !is_trust_store(path) && !own.iter().any(|own| Path::new(own).starts_with(path))),
    );

    let named = |flag: &str| files.get(flag).cloned();
    let keys = [
        (key::CA_CERT, named("client-ca-file")),
        (key::CA_KEY, named("cluster-signing-key-file")),
        (key::FRONT_PROXY_CERT, named("requestheader-client-ca-file")),
        (key::FRONT_PROXY_KEY, named("requestheader-client-ca-file").map(|path| key_beside(&path))),
        (key::TOKEN_SIGNER, named("service-account-signing-key-file")),
        (key::TOKEN_VERIFIER, named("service-account-key-file")),
        (key::ETCD_CERT, named("etcd-cafile")),
        (key::ETCD_KEY, named("etcd-cafile").map(|path| key_beside(&path))),
        (key::ENCRYPTION, named("encryption-provider-config")),
    ];
    Needs { keys: keys.into_iter().filter_map(|(name, path)| Some((name, path?))).collect(), mounted }
}

/// As kubeadm names it, or as Kubespray does.
pub fn key_beside(certificate: &str) -> String {
    match certificate.strip_suffix(".pem") {
        Some(stem) => format!("{stem}-key.pem"),
        None => format!("{}.key", certificate.trim_end_matches(".crt")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_found_by_their_flags_and_a_hosts_own_files_are_not_taken_for_mounted_ones() {
        let manifest = "
            kind: Pod
            spec:
              containers:
              - command: [kube-apiserver, --client-ca-file=/etc/kubernetes/ssl/ca.crt, --etcd-cafile=/etcd/ca.pem,
                  --tls-cert-file=/etc/kubernetes/ssl/apiserver.crt, --oidc-ca-file=/etc/kubernetes/ssl/oidc.crt,
                  --encryption-provider-config=/enc/by-hand.yaml, --audit-log-path=/logs/audit.log]
                volumeMounts:
                - {name: certs, mountPath: /etc/kubernetes/ssl, readOnly: true}
                - {name: etcd, mountPath: /etcd, readOnly: true}
                - {name: enc, mountPath: /enc, readOnly: true}
                - {name: logs, mountPath: /logs}
              volumes:
              - {name: certs, hostPath: {path: /etc/kubernetes/ssl}}
              - {name: etcd, hostPath: {path: /etc/ssl/etcd/ssl}}
              - {name: enc, hostPath: {path: /srv/enc}}
              - {name: logs, hostPath: {path: /srv/logs}}";
        let needs = of(&[Manifest::parse("kube-apiserver.yaml", manifest)]);
        assert_eq!(needs.keys[key::ETCD_KEY], "/etc/ssl/etcd/ssl/ca-key.pem");
        assert_eq!(needs.keys[key::ENCRYPTION], "/srv/enc/by-hand.yaml");
        assert_eq!(
            Vec::from_iter(needs.mounted),
            ["/etc/kubernetes/ssl/oidc.crt", "/srv/enc", "/srv/enc/by-hand.yaml"]
        );
    }
}
