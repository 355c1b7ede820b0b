#!/usr/bin/env bash
# kubespray.sh ADDRESS: turns a host that node.sh has prepared into one as Kubespray lays it out.
set -euo pipefail
mkdir /etc/kubernetes/ssl
ln -s /etc/kubernetes/ssl /etc/kubernetes/pki

# kubelet reads nothing of what kubeadm writes for it.
cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
Restart=always
RestartSec=2
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/local/bin/kubelet $KUBELET_ARGS
[Install]
WantedBy=multi-user.target
END
cat >/etc/kubernetes/kubelet.env <<END
KUBELET_ARGS="--v=2 --node-ip=$1 --hostname-override=$HOSTNAME --config=/etc/kubernetes/kubelet-config.yaml \\
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
END

echo net.ipv4.ip_local_reserved_ports=30000-32767 >>/etc/sysctl.d/theirs.conf
xargs sysctl -qw </etc/sysctl.d/theirs.conf
ctr oci spec | sed -E 's/"(hard|soft)": 1024/"\1": 4096/' >/etc/containerd/cri-base.json
sed -i '/runtime_type/a \  base_runtime_spec = "/etc/containerd/cri-base.json"' /etc/containerd/config.toml
sed -i '/^Type=/a LimitNOFILE=8192' /etc/systemd/system/containerd.service
systemctl daemon-reload
systemctl restart containerd
