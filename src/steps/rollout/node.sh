# shellcheck shell=bash disable=SC2154
# For change.sh. Tasks: containerd, kubelet-patches, kubelet, `upgrade` for what kubeadm does to a node's
# files in a new release, and `static-pods` where the other kubelet is going to replace them.

start_again() {
    if has_task containerd; then restart_containerd; fi
    if has_task static-pods; then
        systemctl stop kubelet
        end_control_plane
    fi
    if has_task kubelet || has_task kubelet-patches; then restart_kubelet; fi
    if has_task static-pods; then await 300 api_ready || die 'the API server does not come back'; fi
}

start() {
    local file files=(/var/lib/kubelet/{config.yaml,instance-config.yaml,kubeadm-flags.env} /etc/kubernetes/kubelet.conf)
    if has_task upgrade || has_task kubelet-patches; then
        for file in "${files[@]}"; do
            # kubeadm writes in place, so a power cut can leave a file empty.
            if [[ -s $dir/before$file ]]; then replace "$dir/before$file" "$file"; fi
            remember "$file"
        done
        mkdir -p /etc/keelwright/patches
        if has_task upgrade; then
            kubeadm upgrade node --skip-phases=preflight,control-plane"$(addon_phase)" --patches /etc/keelwright/patches
            # Only the kubeadm of 1.35 takes this flag away, and a node that has lagged may skip that release.
            [[ $(kubeadm version -o short) == v1.3[1-4].* ]] || sed -i -E 's/ ?--pod-infra-container-image=[^ "]*//' "${files[2]}"
        else
            kubeadm upgrade node phase kubelet-config --patches /etc/keelwright/patches
        fi
        for file in "${files[@]}"; do [[ ! -e $file ]] || flush "$file"; done
        # kubeadm leaves a copy of the old configuration at every run.
        rm -rf /etc/kubernetes/tmp/kubeadm-kubelet-config*
    fi
    start_again
}

# It came with 1.32.
addon_phase() {
    [[ $(kubeadm version -o short) == v1.31.* ]] || echo ,addon
}
