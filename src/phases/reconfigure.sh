# shellcheck shell=bash disable=SC2154
# reconfigure.sh TASK...: puts the staged files in place and restarts what reads them.
# If that does not come back healthy, the old files return.
manifests=/etc/kubernetes/manifests
pki=/etc/kubernetes/pki

kubelet_ready() {
    local answer
    # shellcheck disable=SC2016
    answer=$(timeout 3 bash -c 'exec 3<>/dev/tcp/127.0.0.1/10248 && printf "GET /healthz HTTP/1.0\r\n\r\n" >&3 && head -n 1 <&3' 2>/dev/null)
    [[ $answer == *' 200 '* ]]
}

restart_kubelet() {
    systemctl reset-failed kubelet
    systemctl restart kubelet && await 40 kubelet_ready
}

# The ids of a static pod's running containers.
running() {
    ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" { print $1 }' 2>/dev/null |
        grep -xFf <(ctr -n k8s.io containers ls -q "labels.\"io.kubernetes.container.name\"==$1") || true
}

# replaced COMPONENT OLD_ID: another container runs, and still does a moment later.
replaced() {
    local now
    now=$(running "$1")
    [[ -n $now && $now != "$2" ]] && sleep 3 && [[ $(running "$1") == "$now" ]]
}

# hopeless COMPONENT: since our change it has refused its flags, or has been started four times.
hopeless() {
    find /var/log/pods/kube-system_"$1"-*/"$1" -name '*.log' 2>/dev/null | sort | comm -23 - "$stage/logs" >>"$stage/new-$1"
    [[ -n $(sort -u "$stage/new-$1" | xargs -r grep -lsE ' F (Error: |flag provided but not defined)') ]] ||
        (($(sort -u "$stage/new-$1" | wc -l) >= 4))
}

settled() {
    hopeless "$1" || replaced "$@"
}

renew_control_plane() {
    local config component
    declare -A before
    config=$(whole_config)
    cp -a "$manifests" "$stage/manifests"
    cp -a "$pki"/apiserver.{crt,key} "$stage"
    find /var/log/pods -name '*.log' | sort >"$stage/logs"
    for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
        before[$component]=$(running "$component")
    done
    # kubeadm keeps a certificate that exists, even one that lacks a new name.
    rm "$pki"/apiserver.{crt,key}
    kubeadm init phase certs apiserver --config "$config" || return
    kubeadm init phase control-plane all --config "$config" || return
    if [[ -e $manifests/etcd.yaml ]] && ! cmp -s <(etcd_settings "$stage/etc/keelwright/cluster.yaml.before") <(etcd_settings /etc/keelwright/cluster.yaml) ||
        grep -q '/patches/etcd' "$stage/list"; then
        kubeadm init phase etcd local --config "$config" || return
    fi
    # The audit policy is read only at start, and a change to it leaves the manifest as it was.
    if cmp -s {"$manifests","$stage/manifests"}/kube-apiserver.yaml && [[ -n ${before[kube-apiserver]} ]]; then
        ctr -n k8s.io tasks kill "${before[kube-apiserver]}"
    fi
    for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do
        [[ -e $manifests/$component.yaml ]] || continue
        if [[ $component == kube-apiserver ]] || ! cmp -s {"$manifests","$stage/manifests"}/"$component.yaml"; then
            echo "waiting for $component to come back"
            await 150 settled "$component" "${before[$component]}" && ! hopeless "$component" || return
        fi
    done
    await 120 api_ready && kubeadm init phase upload-config kubeadm --config "$config"
}

etcd_settings() {
    if [[ -e $1 ]]; then sed -n '/^etcd:/,/^---/p; /^  "etcd":/,/^---/p' "$1"; else etcd_settings /etc/keelwright/cluster.yaml; fi
}

renew_kube_proxy() {
    local version=(get -n kube-system configmap/kube-proxy -o 'jsonpath={.metadata.resourceVersion}') before
    before=$(kc "${version[@]}") || return
    kubeadm init phase addon kube-proxy --config "$(whole_config)" || return
    [[ $(kc "${version[@]}") != "$before" ]] || return 0
    kc -n kube-system rollout restart daemonset/kube-proxy && kc -n kube-system rollout status daemonset/kube-proxy --timeout 5m
}

perform() {
    case $1 in
    containerd) systemctl restart containerd && await 40 cri_ready ;;
    kubelet) restart_kubelet ;;
    kubelet-patches) kubeadm upgrade node phase kubelet-config --patches /etc/keelwright/patches && restart_kubelet ;;
    control-plane) renew_control_plane ;;
    kube-proxy) renew_kube_proxy ;;
    esac
}

last_words() {
    case $1 in
    control-plane) find /var/log/pods/kube-system_{etcd,kube-apiserver,kube-controller-manager,kube-scheduler}-* -name '*.log' -size -16k -mmin -4 -exec tail -qn 3 {} + 2>/dev/null ;;
    containerd | kubelet*) journalctl --unit "${1%-patches}" --lines 8 --no-pager --output cat | cut -c -400 ;;
    esac
}

go_back() {
    revert_staged
    # The control plane first: a kubelet that starts with no API server replaces no static pod.
    if [[ -d $stage/manifests ]]; then
        cp -a "$stage"/apiserver.{crt,key} "$pki"
        for manifest in "$stage"/manifests/*; do
            cp -p "$manifest" "$manifests/.part" && mv -f "$manifests/.part" "$manifests/${manifest##*/}"
        done
        await 60 api_ready || { restart_kubelet && await 120 api_ready; } || return
    fi
    for task in "$@"; do
        if [[ $task != control-plane ]]; then perform "$task" || return; fi
    done
}

commit_staged
begun=()
for task in "$@"; do
    begun+=("$task")
    if ! perform "$task"; then
        last_words "$task" || true
        go_back "${begun[@]}" || die "$task failed with the new settings, and did not come back with the old ones"
        die "$task failed with the new settings; the old ones are back, and work"
    fi
done
