//! kubelet's unit, and each node's own configuration.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::File;
use super::file::unit_word;
use crate::spec::{Host, Node, Spec};

/// kubelet lays these files over the cluster's configuration, so they survive `kubeadm upgrade`.
const DROP_INS: &str = "/etc/keelwright/kubelet.conf.d";
pub const DROP_IN: &str = "/etc/keelwright/kubelet.conf.d/50-inventory.conf";
pub const ADDRESS_FILTER: &str = "/etc/systemd/system/kubelet.service.d/keelwright-addresses.conf";
pub const UNIT: &str = "/etc/systemd/system/kubelet.service";

pub const HOST_RESOLV_CONF: &str = "/etc/resolv.conf";
/// systemd-resolved's upstream servers, without its stub on loopback.
pub const RESOLVED_RESOLV_CONF: &str = "/run/systemd/resolve/resolv.conf";

/// The `resolv.conf` that the inventory gives this host's kubelet in place of ours.
pub fn chosen_resolv_conf(host: &Host) -> Option<&str> {
    let flag = host.kubelet_args.get("resolv-conf").map(String::as_str);
    flag.or_else(|| host.kubelet_config.get("resolvConf")?.as_str())
}

/// A true-or-false setting of this host's kubelet, wherever the inventory gives it. As for kubelet, the
/// flag outranks the drop-in's field, and that outranks a kubeadm patch.
pub fn switch(spec: &Spec, host: &Host, field: &str, flag: &str) -> Option<bool> {
    if let Some(value) = host.kubelet_args.get(flag) {
        return Some(!["false", "f", "0"].contains(&value.to_lowercase().as_str()));
    }
    if let Some(value) = host.kubelet_config.get(field) {
        return value.as_bool();
    }
    let patches = spec.control_plane.patches.iter().filter(|patch| patch.target == "kubeletconfiguration");
    patches.rev().find_map(|patch| match patch.body.as_array() {
        Some(operations) => {
            operations.iter().rfind(|each| each["path"] == format!("/{field}"))?["value"].as_bool()
        }
        None => patch.body[field].as_bool(),
    })
}

/// Whether `kubeadm_patches` changes kubelet's configuration.
pub fn is_patched(spec: &Spec) -> bool {
    spec.control_plane.patches.iter().any(|patch| patch.target == "kubeletconfiguration")
}

pub fn runs_with_swap(spec: &Spec, host: &Host) -> bool {
    switch(spec, host, "failSwapOn", "fail-swap-on") == Some(false)
}

/// As the unit has it.
pub fn flag(name: &str, value: &str) -> String {
    unit_word(&format!("--{name}={value}"))
}

/// `resolv_conf` is for pods, unless the inventory names another.
pub fn drop_in(spec: &Spec, host: &Host, node: &Node, resolv_conf: &str) -> Value {
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "resolvConf": resolv_conf,
    });
    if host.kubelet_on_node_ip {
        config["address"] = json!(node.ip);
    }
    if let Some(cache) = spec.dns_cache() {
        config["clusterDNS"] = json!([cache]);
    }
    if spec.security.signs_kubelets {
        config["serverTLSBootstrap"] = true.into();
    }
    super::merge(&mut config, &host.kubelet_config);
    config
}

pub fn files(spec: &Spec, host: &Host, node: &Node, resolv_conf: &str) -> Vec<File> {
    let mut flags = host.kubelet_args.clone();
    // Before 1.32, kubelet ignores this field of a drop-in (kubernetes/kubernetes#126630), and any empty one.
    if spec.version.minor < 32 {
        if host.kubelet_config.get("staticPodPath").is_some_and(|path| path == "") {
            flags.insert("pod-manifest-path".to_owned(), String::new());
        }
        flags.insert("resolv-conf".to_owned(), chosen_resolv_conf(host).unwrap_or(resolv_conf).to_owned());
    }
    let flags: String = flags.iter().map(|(name, value)| format!(" {}", flag(name, value))).collect();
    let unit = format!(
        "[Unit]\n\
         Description=kubelet, the Kubernetes node agent\n\
         Wants=network-online.target containerd.service\n\
         After=network-online.target containerd.service\n\
         ConditionPathExists=/var/lib/kubelet/config.yaml\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\n\
         EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\n\
         ExecStart=/usr/bin/env kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
         --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
         --config-dir={DROP_INS} $KUBELET_KUBEADM_ARGS{flags}\n\
         SyslogIdentifier=kubelet\n\
         Restart=always\n\
         RestartSec=3\n\n\
         [Install]\n\
         WantedBy=multi-user.target\n"
    );
    vec![File::yaml(DROP_IN, &[drop_in(spec, host, node, resolv_conf)]), File::config(UNIT, &unit)]
}

/// `kubelet_systemd_hardening`. The filter holds both ways, so `needed` has whatever kubelet itself calls.
pub fn address_filter(allowed: &[String], needed: &BTreeSet<IpNet>) -> File {
    let all = ["localhost", "link-local"].into_iter().map(str::to_owned).chain(allowed.iter().cloned());
    let all = indexmap::IndexSet::<String>::from_iter(all.chain(needed.iter().map(ToString::to_string)));
    let lines: String = all.iter().map(|address| format!("IPAddressAllow={address}\n")).collect();
    File::config(ADDRESS_FILTER, &format!("[Service]\nIPAddressDeny=any\n{lines}"))
}
