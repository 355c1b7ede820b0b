# shellcheck shell=bash
# Lets another control plane take over this one's addresses at once, and prints what it stopped.

if systemctl is-active --quiet keelwright-keepalived; then
    systemctl disable --now --quiet keelwright-keepalived
    echo keepalived
fi
for manifest in /etc/kubernetes/manifests/kube-vip.{yaml,yml}; do
    [[ -e $manifest ]] || continue
    # kubelet ignores a hidden file. It ends the pod gently, so that the pod gives up its lease.
    mv "$manifest" "${manifest%/*}/.${manifest##*/}"
    await 45 kube_vip_has_ended || true
    echo kube-vip
done
