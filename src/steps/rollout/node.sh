# shellcheck shell=bash disable=SC2154
# For change.sh. Tasks: containerd, kubelet-patches, kubelet, `upgrade` for what kubeadm does to a node's
# files in a new release, and `static-pods` where the other kubelet is going to replace them. With a value:
# `kubelet-server=URL` and `admin-server=URL` for the kubeconfigs, and `flags=A,B` for kubeadm's file of flags.

task_value() {
    local task
    for task in "${tasks[@]}"; do
        if [[ $task == "$1="* ]]; then printf '%s\n' "${task#*=}"; fi
    done
}

server_of() {
    sed -n 's/^ *server: *//p' "$1" | tr -d '"' | sed -n 1p
}

# repoint KUBECONFIG OLD_URL NEW_URL
repoint() {
    [[ -f $1 && ! -L $1 ]] || return 0
    remember "$1"
    cp -p -- "$1" "$dir/new"
    OLD=$2 NEW=$3 awk '$1 == "server:" && ($2 == ENVIRON["OLD"] || $2 == "\"" ENVIRON["OLD"] "\"") {
        sub(/server:.*/, "server: "); $0 = $0 ENVIRON["NEW"] } 1' "$1" >"$dir/new"
    replace "$dir/new" "$1"
}

repoint_control_plane() {
    local name file old own port
    repoint /root/.kube/config "$(server_of /etc/kubernetes/admin.conf)" "$1"
    for file in /etc/kubernetes/{admin,super-admin}.conf; do
        if [[ -s $file ]]; then repoint "$file" "$(server_of "$file")" "$1"; fi
    done
    # kubeadm gives these two the host's own API server, but did not before 1.19.
    port=$(manifest_flag kube-apiserver secure-port)
    own=https://$(manifest_flag kube-apiserver advertise-address):$port
    for name in controller-manager scheduler; do
        old=$(server_of "/etc/kubernetes/$name.conf")
        if [[ $old == "$own" || $old =~ ^https://(127\.0\.0\.1|localhost):$port$ ]]; then continue; fi
        repoint "/etc/kubernetes/$name.conf" "$old" "$own"
        end_process 10 "$(process_of "kube-$name")"
    done
}

write_values() {
    local value flags=/var/lib/kubelet/kubeadm-flags.env
    value=$(task_value flags)
    if [[ $value ]]; then
        remember "$flags"
        printf 'KUBELET_KUBEADM_ARGS="%s"\n' "${value//,/ }" >"$dir/flags"
        replace "$dir/flags" "$flags"
    fi
    value=$(task_value kubelet-server)
    if [[ $value ]]; then repoint /etc/kubernetes/kubelet.conf "$(server_of /etc/kubernetes/kubelet.conf)" "$value"; fi
    value=$(task_value admin-server)
    if [[ $value ]]; then repoint_control_plane "$value"; fi
}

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
    write_values
    start_again
}

# It came with 1.32.
addon_phase() {
    [[ $(kubeadm version -o short) == v1.31.* ]] || echo ,addon
}
