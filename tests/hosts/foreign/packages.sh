#!/usr/bin/env bash
# Turns a host that node.sh has prepared into one whose Kubernetes and containerd came from apt, and are held.
set -euo pipefail
systemctl disable --now --quiet containerd kubelet
cd "$(mktemp -d -p /var/tmp)"
mkdir -p {kubelet,kubeadm,kubectl,containerd.io}/{DEBIAN,usr/bin,usr/lib/systemd/system}
for program in kubelet kubeadm kubectl; do mv "/usr/local/bin/$program" $program/usr/bin; done
mv /usr/local/bin/{containerd*,ctr,runc} containerd.io/usr/bin
sed s,/usr/local/bin,/usr/bin, /etc/systemd/system/containerd.service >containerd.io/usr/lib/systemd/system/containerd.service
rm /etc/systemd/system/{containerd,kubelet}.service

cat >kubelet/usr/lib/systemd/system/kubelet.service <<'END'
[Service]
Restart=always
RestartSec=2
ExecStart=/usr/bin/kubelet
[Install]
WantedBy=multi-user.target
END
install -D -m 644 /dev/stdin kubeadm/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
END
echo KUBELET_EXTRA_ARGS=--max-pods=77 >/etc/default/kubelet

packages=(*)
for package in "${packages[@]}"; do
  printf '%s\n' "Package: $package" 'Version: 1' 'Architecture: all' 'Maintainer: none' 'Description: theirs' >"$package/DEBIAN/control"
  dpkg-deb -Znone --build "$package" >/dev/null
done
dpkg --force-unsafe-io --install ./*.deb >/dev/null
apt-mark hold "${packages[@]}" >/dev/null
rm -r "$PWD"

hash -r
cd /
containerd config default | sed -E "s/(SystemdCgroup|restrict_oom_score_adj) = false/\1 = true/
  /\.registry\]/,/config_path/ s,config_path = .*,config_path = '/etc/containerd/certs.d',
  s,pause:[0-9.]+,pause:3.10.1," >/etc/containerd/config.toml
systemctl daemon-reload
systemctl enable --quiet containerd kubelet
systemctl start containerd
