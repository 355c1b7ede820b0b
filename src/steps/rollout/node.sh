# shellcheck shell=bash disable=SC2154
# For change.sh. Tasks: containerd, kubelet-patches, kubelet.

start_again() {
    if has_task containerd; then restart_containerd; fi
    if has_task kubelet || has_task kubelet-patches; then restart_kubelet; fi
}

start() {
    if has_task kubelet-patches; then
        remember /var/lib/kubelet/config.yaml
        kubeadm upgrade node phase kubelet-config --patches /etc/keelwright/patches
        flush /var/lib/kubelet/config.yaml
    fi
    start_again
}
