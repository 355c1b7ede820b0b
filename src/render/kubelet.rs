//! kubelet's unit, and each node's own configuration.

use serde_json::json;

use super::File;
use super::file::unit_word;
use crate::spec::Host;

/// kubelet lays these files over the cluster's configuration, so they survive `kubeadm upgrade`.
const DROP_INS: &str = "/etc/keelwright/kubelet.conf.d";

/// `resolved`: the host's `resolv.conf` may name a stub on loopback, which pods cannot reach.
pub fn files(host: &Host, resolved: bool) -> Vec<File> {
    let mut config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "resolvConf": if resolved { "/run/systemd/resolve/resolv.conf" } else { "/etc/resolv.conf" },
    });
    super::merge(&mut config, &host.kubelet_config);
    let flags: String = host
        .kubelet_args
        .iter()
        .map(|(name, value)| format!(" {}", unit_word(&format!("--{name}={value}"))))
        .collect();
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
    vec![
        File::yaml(format!("{DROP_INS}/50-inventory.conf"), &[config]),
        File::config("/etc/systemd/system/kubelet.service", &unit),
    ]
}
